#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "cluster/cluster.h"
#include "config/contexts.h"

static const char *const health_names[] = {
	[EB_CLUSTER_STOPPED] = "stopped",
	[EB_CLUSTER_UNAVAILABLE] = "unavailable",
	[EB_CLUSTER_DEGRADED] = "degraded",
	[EB_CLUSTER_HEALTHY] = "healthy",
};

/* Contexts ignore letter case, so the clusters behind them do too. */
static char *cluster_name(const struct eb_cli *cli)
{
	const char *given = eb_cli_argument(cli, 0);
	char *name = eb_strdup(given ? given : EB_LOCAL_CLUSTER);

	for (char *letter = name; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return name;
}

static bool is_local(const char *name)
{
	return strcmp(name, EB_LOCAL_CLUSTER) == 0;
}

/* -EEXIST if the context of this name leads to some other etcd. */
static int check_context(const char *name, struct eb_error *err)
{
	EB_CLEANUP(eb_contexts_clear) struct eb_contexts contexts = { 0 };
	EB_AUTO_FREE char *clusters = NULL;
	int r = eb_contexts_load(&contexts, err);

	if (r == 0)
		r = eb_state_folder("clusters", &clusters, err);
	if (r < 0)
		return r;

	const struct eb_context *context = eb_contexts_find(&contexts, name);

	if (!context || !context->values.of[EB_SETTING_ENDPOINTS])
		return 0;

	const char *cert = context->values.of[EB_SETTING_CERT];
	EB_AUTO_FREE char *ours = eb_format("%s/%s/client.crt", clusters, name);
	EB_AUTO_FREE char *ending = eb_format("/etcdblob/clusters/%s/client.crt", name);

	/* The second case is a state folder that has been moved. */
	if (cert && (strcmp(cert, ours) == 0 || (strstr(cert, ending) && access(cert, F_OK) < 0)))
		return 0;
	return eb_error_set(err, -EEXIST,
			    "the context %s (%s, line %d) leads to another etcd; choose another "
			    "name for the cluster, or remove that context",
			    name, contexts.path, context->line);
}

static int register_context(const char *name, const struct eb_cluster_status *status,
			    struct eb_error *err)
{
	struct eb_short_text quota = eb_number_text(status->quota);
	const struct eb_setting_values values = { {
		[EB_SETTING_ENDPOINTS] = status->endpoints,
		[EB_SETTING_CACERT] = status->cacert,
		[EB_SETTING_CERT] = status->cert,
		[EB_SETTING_KEY] = status->key,
		[EB_SETTING_QUOTA] = quota.text,
		[EB_SETTING_PRIVATE] = "true",
	} };

	return eb_context_register(name, &values, err);
}

static void describe_member(json_t *object, const struct eb_member_status *member)
{
	eb_json_text(object, "name", member->name);
	eb_json_text(object, "endpoint", member->endpoint);
	eb_json_bool(object, "running", member->pid != 0);
	json_object_set_new(object, "pid", member->pid ? json_integer(member->pid) : json_null());
	eb_json_bool(object, "healthy", member->healthy);
	eb_json_bool(object, "leader", member->leader);
	eb_json_text(object, "version", member->version[0] ? member->version : NULL);
	eb_json_number(object, "size", member->size);
	eb_json_number(object, "size_in_use", member->size_in_use);
	eb_json_time(object, "expires", member->expires_ns);
	eb_json_text(object, "problem", member->problem[0] ? member->problem : NULL);
	eb_json_text(object, "log", member->log);
}

static void describe(json_t *object, const char *name, const struct eb_cluster_status *status)
{

	eb_json_text(object, "name", name);
	eb_json_text(object, "health", health_names[status->health]);
	eb_json_text(object, "folder", status->folder);
	eb_json_text(object, "endpoints", status->endpoints);
	eb_json_text(object, "cacert", status->cacert);
	eb_json_text(object, "cert", status->cert);
	eb_json_text(object, "key", status->key);
	eb_json_number(object, "quota", status->quota);
	eb_json_time(object, "ca_expires", status->ca_expires_ns);
	eb_json_time(object, "client_expires", status->client_expires_ns);
	json_t *members = eb_json_array(object, "members");
	for (size_t i = 0; i < status->member_count; i++)
		describe_member(eb_json_append(members), &status->members[i]);
}

static struct eb_short_text expiry(int64_t ns)
{
	return ns ? eb_text_time(ns) : (struct eb_short_text){ "-" };
}

static void print_members(const struct eb_cluster_status *status)
{
	EB_CLEANUP(eb_table_clear)
	struct eb_table table =
		eb_table_new("MEMBER\tHEALTH\tROLE\t>SIZE\tEXPIRES\t>PID\tENDPOINT");

	for (size_t i = 0; i < status->member_count; i++) {
		const struct eb_member_status *member = &status->members[i];
		const char *trouble = member->pid ? "unhealthy" : "stopped";
		const char *role = member->leader ? "leader" : "follower";
		bool answered = member->version[0] != '\0';

		EB_TABLE_ROW(&table, member->name, member->healthy ? "healthy" : trouble,
			     answered ? role : NULL,
			     answered ? eb_text_size(member->size).text : NULL,
			     expiry(member->expires_ns).text,
			     member->pid ? eb_number_text((uint64_t)member->pid).text : NULL,
			     member->endpoint);
	}
	eb_table_print(&table);
	for (size_t i = 0; i < status->member_count; i++)
		if (status->members[i].pid && status->members[i].problem[0])
			eb_print("%s: %s", status->members[i].name, status->members[i].problem);
}

static void report(const struct eb_cli *cli, const char *name,
		   const struct eb_cluster_status *status)
{
	if (eb_cli_has(cli, "json")) {
		EB_AUTO(json_decref) json_t *object = json_object();

		describe(object, name, status);
		eb_json_print(object);
		return;
	}

	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new("\t");

	eb_table_field(&table, "Cluster", "%s", name);
	eb_table_field(&table, "Health", "%s", health_names[status->health]);
	eb_table_field(&table, "Use with", "%s%s", is_local(name) ? "--" : "--context ", name);
	eb_table_field(&table, "Quota", "%s", eb_text_size(status->quota).text);
	eb_table_field(&table, "Folder", "%s", status->folder);
	if (status->cert) {
		eb_table_field(&table, "CA expires", "%s", expiry(status->ca_expires_ns).text);
		eb_table_field(&table, "Client expires", "%s",
			       expiry(status->client_expires_ns).text);
	}
	eb_table_print(&table);
	eb_print("%s", "");
	print_members(status);
}

static int read_options(const struct eb_cli *cli, struct eb_cluster_options *options,
			struct eb_error *err)
{
	uint64_t members = 0;
	int r = eb_cli_number(cli, "members", 1, EB_CLUSTER_MAX_MEMBERS, &members, err);

	if (r == 0)
		r = eb_cli_size(cli, "quota", &options->quota, err);
	if (r == 0 && options->quota == 0 && eb_cli_has(cli, "quota"))
		return eb_error_set(err, -EINVAL, "--quota cannot be 0; give a size such as 2GiB");
	options->members = members;
	options->listen = eb_cli_value(cli, "listen");
	options->renew = eb_cli_has(cli, "renew");
	return r;
}

static int run_up(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO_FREE char *name = cluster_name(cli);
	EB_CLEANUP(eb_cluster_status_clear) struct eb_cluster_status status = { 0 };
	struct eb_cluster_options options = { 0 };
	int r = read_options(cli, &options, err);

	if (r == 0 && !is_local(name))
		r = check_context(name, err);
	if (r == 0)
		r = eb_cluster_up(eb_cli_ctx, name, &options, err);
	if (r == 0)
		r = eb_cluster_status(eb_cli_ctx, name, &status, err);
	if (r == 0 && !is_local(name))
		r = register_context(name, &status, err);
	if (r == 0)
		report(cli, name, &status);
	return r;
}

static int run_status(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO_FREE char *name = cluster_name(cli);
	EB_CLEANUP(eb_cluster_status_clear) struct eb_cluster_status status = { 0 };
	int r = eb_cluster_status(eb_cli_ctx, name, &status, err);

	if (r < 0)
		return r;
	report(cli, name, &status);
	return status.health == EB_CLUSTER_HEALTHY ? 0 : EB_EXIT_FAILED;
}

static int run_down(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO_FREE char *name = cluster_name(cli);

	if (!eb_cli_has(cli, "delete"))
		return eb_cluster_down(eb_cli_ctx, name, err);

	int r = eb_cluster_exists(name, err);

	if (r == 0)
		r = eb_cli_confirm(cli, err, "Delete cluster %s and every file in it?", name);
	if (r == 0)
		r = eb_cluster_delete(eb_cli_ctx, name, err);
	if (r < 0 || is_local(name))
		return r;
	r = check_context(name, err);
	if (r == 0)
		r = eb_context_remove(name, err);
	if (r < 0 && r != -EEXIST)
		return eb_error_wrap(err, r, "the cluster is deleted, but its context remains");
	return 0;
}

static void list_one(const char *name, json_t *array, struct eb_table *table)
{
	EB_CLEANUP(eb_cluster_status_clear) struct eb_cluster_status status = { 0 };
	struct eb_error err = { 0 };

	if (eb_cluster_status(eb_cli_ctx, name, &status, &err) < 0) {
		eb_log(EB_LOG_WARNING, "%s", eb_error_message(&err).text);
		return;
	}
	describe(eb_json_append(array), name, &status);
	EB_TABLE_ROW(table, name, health_names[status.health],
		     eb_number_text(status.member_count).text, status.endpoints);
}

static int run_ls(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_table_clear)
	struct eb_table table = eb_table_new("NAME\tHEALTH\t>MEMBERS\tENDPOINTS");
	EB_AUTO(json_decref) json_t *array = json_array();
	EB_AUTO_FREE char **names = NULL;
	size_t count = 0;
	int r = eb_cluster_list(&names, &count, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++) {
		list_one(names[i], array, &table);
		free(names[i]);
	}
	if (eb_cli_has(cli, "json"))
		eb_json_print(array);
	else
		eb_table_print(&table);
	return json_array_size(array) == count ? 0 : EB_EXIT_FAILED;
}

#define NAME_ARGUMENT EB_ARGUMENTS({ "NAME", "The cluster; the default is local", EB_OPTIONAL })

static const struct eb_option up_options[] = {
	{ "members", 0, "N", "Members of a new cluster; the default is 3", EB_PLAIN },
	{ "listen", 0, "HOST", "Also serve on this name or address of this host", EB_PLAIN },
	{ "quota", 0, "SIZE", "The most that each member may store; 8GiB at first", EB_PLAIN },
	{ "renew", 0, NULL, "Issue the cluster's certificates again now", EB_PLAIN },
	{ 0 },
};

const struct eb_command eb_cmd_cluster[] = {
	{
		.name = "cluster",
		.summary = "Run private etcd clusters on this host",
		.description = "The cluster named local is one member on a unix socket, and "
			       "--local starts it on demand. Any other has mutual TLS, and is "
			       "reached by a context of its name.",
	},
	{
		.name = "cluster up",
		.summary = "Start a cluster, or bring it up to date",
		.description =
			"Makes the certificates and configs that are missing, renews "
			"certificates that have under 30 days left, starts etcd, waits until "
			"every member is healthy, and registers a context.\n"
			"It is safe to run again. Options that are left out keep their "
			"values. Only members whose inputs changed are restarted, one at a "
			"time.",
		.arguments = NAME_ARGUMENT,
		.options = up_options,
		.examples = EB_EXAMPLES(
			{ "cluster up main", "Start three members on loopback" },
			{ "cluster up main --listen 0.0.0.0", "Let other hosts reach them" }),
		.flags = EB_COMMAND_JSON | EB_COMMAND_SERVICE | EB_COMMAND_OWN_SIGNALS,
		.run = run_up,
	},
	{
		.name = "cluster status",
		.summary = "Show a cluster's health, leader, size and expiry",
		.description = "Exits with 0 only if every member is healthy. Starts nothing.",
		.arguments = NAME_ARGUMENT,
		.examples = EB_EXAMPLES({ "cluster status main", "See how a cluster is" }),
		.flags = EB_COMMAND_JSON | EB_COMMAND_OWN_SIGNALS,
		.run = run_status,
	},
	{
		.name = "cluster down",
		.summary = "Stop a cluster",
		.description = "Keeps the data, unless --delete is given. That also removes the "
			       "cluster's context, and the CA if no other cluster uses it.",
		.arguments = NAME_ARGUMENT,
		.options = EB_OPTIONS({ "delete", 0, NULL, "Remove its data for good", EB_PLAIN }),
		.examples = EB_EXAMPLES({ "cluster down local", "Stop the etcd behind --local" }),
		.flags = EB_COMMAND_CONFIRMS | EB_COMMAND_OWN_SIGNALS,
		.run = run_down,
	},
	{
		.name = "cluster ls",
		.summary = "List the private clusters",
		.description = "Shows each cluster under $XDG_STATE_HOME/etcdblob, running or not.",
		.examples = EB_EXAMPLES({ "cluster ls", "See which clusters run" }),
		.flags = EB_COMMAND_JSON | EB_COMMAND_DEFAULT | EB_COMMAND_OWN_SIGNALS,
		.run = run_ls,
	},
	{ 0 },
};
