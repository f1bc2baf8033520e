#include "cluster/health.h"

#include <errno.h>
#include <stdio.h>

#include "cluster/certificate.h"
#include "cluster/network.h"
#include "cluster/process.h"
#include "etcd/maintenance.h"

enum {
	STATUS_TIMEOUT_MS = 3000
};

static char *secured_path(const struct eb_plan *plan, const char *folder, const char *file)
{
	return plan->secured ? eb_format("%s/%s", folder, file) : NULL;
}

static int connect_to(const struct eb_plan *plan, size_t member, int64_t timeout_ms,
		      struct eb_etcd **etcd, struct eb_error *err)
{
	EB_AUTO_FREE char *cacert = secured_path(plan, plan->ca_folder, "ca.crt");
	EB_AUTO_FREE char *cert = secured_path(plan, plan->folder, "client.crt");
	EB_AUTO_FREE char *key = secured_path(plan, plan->folder, "client.key");
	EB_AUTO_FREE char *endpoint = NULL;
	int r = eb_plan_endpoint(plan, member, &endpoint, err);
	const struct eb_etcd_config config = {
		.endpoints = endpoint,
		.cacert = cacert,
		.cert = cert,
		.key = key,
		.timeout_ms = timeout_ms,
	};

	return r < 0 ? r : eb_etcd_open(&config, etcd, err);
}

static void note_problem(struct eb_member_status *status, const char *problem)
{
	(void)snprintf(status->problem, sizeof(status->problem), "%s", problem);
}

int eb_member_examine(const struct eb_ctx *ctx, const struct eb_plan *plan, size_t member,
		      int64_t timeout_ms, struct eb_member_status *status)
{
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = NULL;
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_etcd_status own = { 0 };
	struct eb_error err = { 0 };
	int r = connect_to(plan, member, timeout_ms, &etcd, &err);

	status->healthy = false;
	if (r == 0)
		r = eb_etcd_status(ctx, etcd, 0, &own, &err);
	if (r < 0) {
		note_problem(status, eb_error_message(&err).text);
		return r;
	}
	(void)snprintf(status->version, sizeof(status->version), "%s", own.version);
	status->leader = own.leader == own.member_id;
	status->size = own.db_size;
	status->size_in_use = own.db_size_in_use;
	if (own.leader == 0) {
		note_problem(status, "it has no leader: too few members are running");
		return 0;
	}
	/* The member catches up with the leader before it reads, or even checks a role. */
	r = eb_etcd_get(ctx, etcd, (struct eb_get){ .key = "health", .count_only = true }, &reply,
			&err);
	status->healthy = r == 0 || r == -EACCES;
	note_problem(status, status->healthy ? own.errors : eb_error_message(&err).text);
	return 0;
}

static int describe_member(const struct eb_ctx *ctx, const struct eb_plan *plan, const char *host,
			   size_t member, struct eb_cluster_status *cluster, struct eb_error *err)
{
	struct eb_member_status *status = &cluster->members[member];
	const char *folder = plan->member_folders[member];

	(void)snprintf(status->name, sizeof(status->name), "m%u", (unsigned)member + 1);
	status->log = eb_format("%s/" EB_ETCD_LOG, folder);
	status->pid = eb_process_find(folder);
	if (status->pid)
		(void)eb_member_examine(ctx, plan, member, STATUS_TIMEOUT_MS, status);
	else
		note_problem(status, "not running");
	if (!plan->secured)
		return eb_plan_endpoint(plan, member, &status->endpoint, err);

	int64_t server = eb_certificate_expires_ns(folder, "server");
	int64_t peer = eb_certificate_expires_ns(folder, "peer");

	status->expires_ns = EB_MIN(server, peer);
	status->endpoint = eb_https_url(host, eb_plan_client_port(plan, member));
	return 0;
}

static enum eb_cluster_health overall_health(const struct eb_cluster_status *status)
{
	size_t running = 0;
	size_t healthy = 0;
	size_t troubled = 0;

	for (size_t i = 0; i < status->member_count; i++) {
		running += status->members[i].pid != 0;
		healthy += status->members[i].healthy;
		troubled += status->members[i].problem[0] != '\0';
	}
	if (healthy == 0)
		return running ? EB_CLUSTER_UNAVAILABLE : EB_CLUSTER_STOPPED;
	return troubled ? EB_CLUSTER_DEGRADED : EB_CLUSTER_HEALTHY;
}

int eb_cluster_status(const struct eb_ctx *ctx, const char *name, struct eb_cluster_status *status,
		      struct eb_error *err)
{
	EB_PLAN(plan);
	EB_CLEANUP(eb_reach_clear) struct eb_reach reach = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf endpoints = { 0 };
	int r = eb_plan_locate(&plan, name, err);

	if (r == 0)
		r = eb_plan_load(&plan, err);
	if (r < 0)
		return r;
	if (plan.secured) {
		(void)eb_reach_resolve(plan.listen, &reach, NULL);
		status->ca_expires_ns = eb_certificate_expires_ns(plan.ca_folder, "ca");
		status->client_expires_ns = eb_certificate_expires_ns(plan.folder, "client");
	}
	status->folder = eb_strdup(plan.folder);
	status->cacert = secured_path(&plan, plan.ca_folder, "ca.crt");
	status->cert = secured_path(&plan, plan.folder, "client.crt");
	status->key = secured_path(&plan, plan.folder, "client.key");
	status->quota = plan.quota;
	status->member_count = plan.member_count;
	for (size_t i = 0; i < plan.member_count; i++) {
		EB_AUTO_FREE char *endpoint = NULL;

		r = eb_plan_endpoint(&plan, i, &endpoint, err);
		if (r == 0)
			r = describe_member(ctx, &plan,
					    reach.advertised ? reach.advertised : plan.listen, i,
					    status, err);
		if (r < 0)
			return r;
		eb_buf_printf(&endpoints, "%s%s", i ? "," : "", endpoint);
	}
	status->endpoints = eb_strdup(eb_buf_text(&endpoints));
	status->health = overall_health(status);
	return 0;
}

void eb_cluster_status_clear(struct eb_cluster_status *status)
{
	for (size_t i = 0; i < status->member_count; i++) {
		free(status->members[i].endpoint);
		free(status->members[i].log);
	}
	free(status->folder);
	free(status->endpoints);
	free(status->cacert);
	free(status->cert);
	free(status->key);
	*status = (struct eb_cluster_status){ 0 };
}
