/* maintenance.h - the state of an etcd cluster, and the operations that give its space back.
 *
 * Errors are those of client.h, except that none is EB_E_OUTCOME_UNKNOWN. With roles on, etcd may
 * keep any of these for root (-EACCES), depending on its version.
 *
 * A call to a named endpoint is made once: a member that is down is an answer (-ETIMEDOUT).
 */
#pragma once
#include "etcd/client.h"
#include "etcd/endpoint.h"

/* In place of an endpoint's index: whichever member answers, with the usual retries. */
#define EB_ANY_ENDPOINT SIZE_MAX

size_t eb_etcd_endpoint_count(const struct eb_etcd *etcd);

const struct eb_endpoint *eb_etcd_endpoint(const struct eb_etcd *etcd, size_t endpoint);

/* Such as "https://etcd1:2379". Valid until the client is closed. */
const char *eb_etcd_endpoint_name(const struct eb_etcd *etcd, size_t endpoint);

struct eb_etcd_status {
	size_t endpoint; /* the one that answered */
	char version[32];
	uint64_t cluster_id;
	uint64_t member_id;
	uint64_t leader; /* a member id; 0: this member knows of none */
	int64_t revision;
	uint64_t db_size; /* of the file, which is what the quota bounds */
	uint64_t db_size_in_use;
	uint64_t db_size_quota; /* 0: not told, as before etcd 3.6 */
	bool no_space;		/* the NOSPACE alarm is up */
	char errors[256];	/* alarms and the like, in etcd's words; empty if all is well */
};

/* Works without a quorum. */
int eb_etcd_status(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
		   struct eb_etcd_status *status, struct eb_error *err);

/* Learners included. */
int eb_etcd_member_count(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t *count,
			 struct eb_error *err);

/* Reads a gauge or counter, as a whole number, from the HTTP /metrics page of one endpoint; "any"
 * is the one in use. The first takes some tens of milliseconds, so remember the result.
 * -ENODATA: the page is not served there, or does not say. */
int eb_etcd_metric(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
		   const char *name, uint64_t *value, struct eb_error *err);

#define EB_NO_QUOTA ((uint64_t)INT64_MAX)

/* The same for the quota, which is EB_NO_QUOTA if etcd runs with none. */
int eb_etcd_metrics_quota(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
			  uint64_t *bytes, struct eb_error *err);

/* Drops the history of every key in the cluster before `revision`, and returns once its pages
 * are free. A revision that is compacted already is no error. */
int eb_etcd_compact(const struct eb_ctx *ctx, struct eb_etcd *etcd, int64_t revision,
		    struct eb_error *err);

/* Shrinks one member's file. The member serves nothing meanwhile. This and compaction may outlast
 * the client's timeout, for as long as the member stays connected. */
int eb_etcd_defragment(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
		       struct eb_error *err);

enum eb_alarm_kind {
	EB_ALARM_NO_SPACE = 1,
	EB_ALARM_CORRUPT = 2,
};

struct eb_alarm {
	uint64_t member_id;
	enum eb_alarm_kind kind;
};

/* The caller frees *alarms. */
int eb_etcd_alarms(const struct eb_ctx *ctx, struct eb_etcd *etcd, struct eb_alarm **alarms,
		   size_t *count, struct eb_error *err);
int eb_etcd_disarm(const struct eb_ctx *ctx, struct eb_etcd *etcd, struct eb_alarm alarm,
		   struct eb_error *err);
