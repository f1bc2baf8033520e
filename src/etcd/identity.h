/* identity.h - which cluster is ours, when a member that lost its data may have started another.
 *
 * I1  At first, ours is the one that most endpoints belong to. A lone endpoint is not asked: its
 *     first answer decides.
 * I2  If too few answer for that, they must agree, and their cluster must be no member that
 *     started alone: it has more members, or it has data and about half of the endpoints.
 * I3  From then on we keep to that id. A restore from a snapshot changes it, so we follow a new one
 *     if most endpoints have it and it has the oldest key that we have read.
 */
#pragma once
#include "etcd/connection.h"
#include "etcd/state.h"

/* From the header of any decoded response; 0 if it has none. */
uint64_t eb_cluster_id_of(const void *response);

/* Makes this cluster ours if none is yet. Returns whether it is ours. */
bool eb_identity_settle(struct eb_etcd *etcd, uint64_t cluster_id);

/* The status for an endpoint of another cluster, of which the log warns once. */
struct eb_attempt_status eb_identity_foreign(struct eb_etcd *etcd, size_t endpoint,
					     uint64_t cluster_id);

/* I3 */
void eb_identity_note_keys(struct eb_etcd *etcd, const struct eb_reply *reply);

/* An empty transaction, which a member answers alone. Unlike its status, that needs no rights. */
struct eb_request eb_greeting(void);

/* What an endpoint answered to a greeting; all zeros if nothing. */
struct eb_vote {
	uint64_t cluster_id;
	int64_t revision;
};

struct eb_census;

/* Greets all endpoints at once, but for the caller's own. */
struct eb_census *eb_census_start(struct eb_etcd *etcd, size_t own_endpoint);

/* Whether enough have answered or failed by the deadline. */
bool eb_census_wait(struct eb_census *census, struct eb_vote own, int64_t deadline_ms);

/* Makes one call to the caller's own endpoint. Returns the response, or NULL with a status. */
typedef void *eb_asker(struct eb_request request, void *context);

/* Whether the caller's own endpoint is of our cluster, which this may decide or change. If not,
 * *status says why; it must be the one that `ask` sets. */
bool eb_census_admit(struct eb_census *census, eb_asker *ask, void *context,
		     struct eb_attempt_status *status);

/* Accepts NULL. */
void eb_census_free(struct eb_census *census);
EB_DEFINE_AUTO(struct eb_census, eb_census_free)
