#include "etcd/maintenance.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "etcd/call.h"

size_t eb_etcd_endpoint_count(const struct eb_etcd *etcd)
{
	return etcd->endpoints.count;
}

const struct eb_endpoint *eb_etcd_endpoint(const struct eb_etcd *etcd, size_t endpoint)
{
	assert(endpoint < etcd->endpoints.count);
	return &etcd->endpoints.items[endpoint];
}

const char *eb_etcd_endpoint_name(const struct eb_etcd *etcd, size_t endpoint)
{
	return eb_etcd_endpoint(etcd, endpoint)->name;
}

static struct eb_request member_request(const struct eb_etcd *etcd, const char *method,
					size_t endpoint)
{
	assert(endpoint == EB_ANY_ENDPOINT || endpoint < etcd->endpoints.count);
	(void)etcd;
	return (struct eb_request){
		.method = method,
		.endpoint = endpoint,
		.pinned = endpoint != EB_ANY_ENDPOINT,
		.leaderless = true,
	};
}

/* The usual advice on a denial is about prefixes, which have no part in these calls. */
static int needs_root(int r, const char *action, struct eb_error *err)
{
	if (r == -EACCES && err && strstr(err->cause, "permission denied"))
		return eb_error_set(err, r,
				    "permission denied: etcd lets only root %s; use --user root",
				    action);
	return r;
}

static void read_status(const Etcdserverpb__StatusResponse *response, struct eb_etcd_status *status)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf errors = { 0 };

	for (size_t i = 0; i < response->n_errors; i++)
		eb_buf_printf(&errors, "%s%s", i > 0 ? "; " : "", eb_trim(response->errors[i]));
	(void)snprintf(status->errors, sizeof(status->errors), "%s", eb_buf_text(&errors));
	(void)snprintf(status->version, sizeof(status->version), "%s", response->version);
	status->no_space = strstr(eb_buf_text(&errors), "NOSPACE") != NULL;
	if (response->header) {
		status->cluster_id = response->header->cluster_id;
		status->member_id = response->header->member_id;
		status->revision = response->header->revision;
	}
	status->leader = response->leader;
	status->db_size = (uint64_t)EB_MAX(response->db_size, 0);
	status->db_size_in_use = (uint64_t)EB_MAX(response->db_size_in_use, 0);
	status->db_size_quota =
		response->db_size_quota < 0 ? EB_NO_QUOTA : (uint64_t)response->db_size_quota;
}

int eb_etcd_status(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
		   struct eb_etcd_status *status, struct eb_error *err)
{
	EB_CLEANUP(eb_wire_free_auto) Etcdserverpb__StatusResponse *response = NULL;
	EB_CLEANUP(eb_call_clear) struct eb_call call;
	struct eb_request request =
		member_request(etcd, EB_METHOD("Maintenance", "Status"), endpoint);

	request.response_type = &etcdserverpb__status_response__descriptor;
	eb_call_init(&call, etcd, request);

	int r = eb_call_complete(ctx, &call, &response, err);

	if (r < 0)
		return needs_root(r, "read its status", err);
	*status = (struct eb_etcd_status){ .endpoint = call.attempt.endpoint };
	read_status(response, status);
	return 0;
}

int eb_etcd_member_count(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t *count,
			 struct eb_error *err)
{
	EB_CLEANUP(eb_wire_free_auto) Etcdserverpb__MemberListResponse *response = NULL;
	struct eb_request request = {
		.method = EB_METHOD("Cluster", "MemberList"),
		.response_type = &etcdserverpb__member_list_response__descriptor,
	};
	int r = eb_call_run(ctx, etcd, request, NULL, &response, err);

	if (r == 0)
		*count = response->n_members;
	return needs_root(r, "list its members", err);
}

int eb_etcd_compact(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t revision,
		    struct eb_error *err)
{
	Etcdserverpb__CompactionRequest body = ETCDSERVERPB__COMPACTION_REQUEST__INIT;
	struct eb_request request = { .method = EB_METHOD("KV", "Compact"), .slow = true };
	struct eb_error why = { 0 };

	body.revision = revision;
	body.physical = true;

	int r = eb_call_run(ctx, etcd, request, &body.base, NULL, &why);

	if (r == 0 || (r == EB_E_COMPACTED && strstr(why.cause, "has been compacted")))
		return 0;
	return needs_root(eb_error_copy(err, r, &why), "compact", err);
}

int eb_etcd_defragment(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
		       struct eb_error *err)
{
	struct eb_request request =
		member_request(etcd, EB_METHOD("Maintenance", "Defragment"), endpoint);

	request.slow = true;
	return needs_root(eb_call_run(ctx, etcd, request, NULL, NULL, err), "defragment", err);
}

static int call_alarm(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		      const Etcdserverpb__AlarmRequest *body,
		      Etcdserverpb__AlarmResponse **response, struct eb_error *err)
{
	struct eb_request request = {
		.method = EB_METHOD("Maintenance", "Alarm"),
		.response_type = &etcdserverpb__alarm_response__descriptor,
	};

	return needs_root(eb_call_run(ctx, etcd, request, &body->base, response, err),
			  "manage its alarms", err);
}

int eb_etcd_alarms(const struct eb_ctx *ctx, struct eb_etcd *etcd, struct eb_alarm **alarms,
		   size_t *count, struct eb_error *err)
{
	EB_CLEANUP(eb_wire_free_auto) Etcdserverpb__AlarmResponse *response = NULL;
	Etcdserverpb__AlarmRequest body = ETCDSERVERPB__ALARM_REQUEST__INIT;
	int r = call_alarm(ctx, etcd, &body, &response, err);

	if (r < 0)
		return r;
	*count = response->n_alarms;
	*alarms = eb_alloc(*count, sizeof(**alarms));
	for (size_t i = 0; i < *count; i++)
		(*alarms)[i] = (struct eb_alarm){ response->alarms[i]->member_id,
						  (enum eb_alarm_kind)response->alarms[i]->alarm };
	return 0;
}

int eb_etcd_disarm(const struct eb_ctx *ctx, struct eb_etcd *etcd, struct eb_alarm alarm,
		   struct eb_error *err)
{
	Etcdserverpb__AlarmRequest body = ETCDSERVERPB__ALARM_REQUEST__INIT;

	body.action = ETCDSERVERPB__ALARM_REQUEST__ACTION__DEACTIVATE;
	body.member_id = alarm.member_id;
	body.alarm = (int32_t)alarm.kind;
	return call_alarm(ctx, etcd, &body, NULL, err);
}
