#include "etcd/identity.h"

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/system.h"
#include "etcd/wire.h"

#define CENSUS_TIMEOUT_MS 2000
#define CENSUS_POLL_MS 2
#define EMPTY_REVISION 1

#define REMEDY_REJOIN "add that member to its cluster again, or take it out of --endpoints"
#define REMEDY_ONE_CLUSTER "name the members of one cluster in --endpoints"
#define REMEDY_TOO_FEW "bring back the other endpoints, or take them out of --endpoints"
#define REMEDY_RESTORE                                                                             \
	"restore etcd from a snapshot, or restart this program to use the new cluster"

struct voter {
	struct eb_connection *connection;
	struct eb_rpc *rpc; /* NULL once it has ended */
	struct eb_vote vote;
};

struct eb_census {
	struct eb_etcd *etcd;
	size_t own;
	size_t count;
	struct voter voters[EB_MAX_ENDPOINTS];
};

uint64_t eb_cluster_id_of(const void *response)
{
	const ProtobufCMessage *message = response;
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(message->descriptor, "header");
	const Etcdserverpb__ResponseHeader *header =
		field ? *(void *const *)((const char *)response + field->offset) : NULL;

	return header ? header->cluster_id : 0;
}

bool eb_identity_settle(struct eb_etcd *etcd, uint64_t cluster_id)
{
	uint64_t ours = 0;

	return atomic_compare_exchange_strong(&etcd->cluster_id, &ours, cluster_id) ||
	       ours == cluster_id;
}

static struct eb_attempt_status foreign(struct eb_etcd *etcd, size_t endpoint, uint64_t cluster_id,
					const char *remedy)
{
	struct eb_attempt_status status =
		eb_status_make(EB_CAUSE_FOREIGN, -ETIMEDOUT, remedy,
			       "it belongs to another cluster, %" PRIx64 " and not %" PRIx64,
			       cluster_id, (uint64_t)etcd->cluster_id);

	if (atomic_exchange(&etcd->reported_cluster_id, cluster_id) != cluster_id)
		eb_log(EB_LOG_WARNING, "not using etcd at %s: %s; %s",
		       etcd->endpoints.items[endpoint].name, status.reason, remedy);
	return status;
}

struct eb_attempt_status eb_identity_foreign(struct eb_etcd *etcd, size_t endpoint,
					     uint64_t cluster_id)
{
	return foreign(etcd, endpoint, cluster_id, REMEDY_REJOIN);
}

void eb_identity_note_keys(struct eb_etcd *etcd, const struct eb_reply *reply)
{
	EB_LOCK_SCOPE(&etcd->lock);

	for (size_t i = 0; i < reply->result_count; i++) {
		for (size_t k = 0; k < reply->results[i].kv_count; k++) {
			const struct eb_kv *kv = &reply->results[i].kvs[k];

			if (kv->lease ||
			    (etcd->oldest_key && kv->create_revision >= etcd->oldest_key_revision))
				continue;
			free(etcd->oldest_key);
			etcd->oldest_key = eb_strdup(kv->key);
			etcd->oldest_key_revision = kv->create_revision;
		}
	}
}

struct eb_request eb_greeting(void)
{
	return (struct eb_request){
		.method = EB_METHOD("KV", "Txn"),
		.response_type = &etcdserverpb__header_response__descriptor,
		.leaderless = true,
	};
}

struct eb_census *eb_census_start(struct eb_etcd *etcd, size_t own_endpoint)
{
	struct eb_census *census = EB_NEW(struct eb_census);
	struct eb_request greeting = eb_greeting();
	struct eb_rpc_options options = {
		.method = greeting.method,
		.deadline_ms = eb_monotonic_ms() + EB_MIN(CENSUS_TIMEOUT_MS, etcd->timeout_ms / 2),
	};

	census->etcd = etcd;
	census->own = own_endpoint;
	census->count = etcd->endpoints.count;
	for (size_t i = 0; i < census->count; i++) {
		struct voter *voter = &census->voters[i];

		if (i == own_endpoint)
			continue;
		voter->connection = eb_connection_open(etcd, i);
		voter->rpc = eb_rpc_start(voter->connection->main, &greeting.message, &options);
	}
	return census;
}

void eb_census_free(struct eb_census *census)
{
	if (!census)
		return;
	for (size_t i = 0; i < census->count; i++) {
		eb_rpc_free(census->voters[i].rpc);
		eb_connection_release(census->voters[i].connection);
	}
	free(census);
}

static void take_vote(struct voter *voter)
{
	EB_CLEANUP(eb_wire_free_auto) Etcdserverpb__HeaderResponse *response = NULL;
	const char *text;
	size_t size;

	if (eb_rpc_status(voter->rpc, &text) == EB_RPC_OK)
		response = eb_rpc_take(voter->rpc, eb_greeting().response_type, &size);
	if (response && response->header)
		voter->vote = (struct eb_vote){ response->header->cluster_id,
						response->header->revision };
	eb_rpc_free(EB_TAKE(voter->rpc));
}

static size_t votes_for(const struct eb_census *census, uint64_t cluster_id)
{
	size_t votes = 0;

	for (size_t i = 0; i < census->count; i++)
		votes += census->voters[i].vote.cluster_id == cluster_id;
	return votes;
}

/* The id that most endpoints have, or 0. */
static uint64_t majority_of(const struct eb_census *census)
{
	for (size_t i = 0; i < census->count; i++) {
		uint64_t id = census->voters[i].vote.cluster_id;

		if (id && 2 * votes_for(census, id) > census->count)
			return id;
	}
	return 0;
}

bool eb_census_wait(struct eb_census *census, struct eb_vote own, int64_t deadline_ms)
{
	census->voters[census->own].vote = own;
	do {
		struct eb_rpc *pending = NULL;

		for (size_t i = 0; i < census->count; i++) {
			struct voter *voter = &census->voters[i];

			if (voter->rpc && eb_rpc_wait(voter->rpc, 0))
				take_vote(voter);
			pending = pending ? pending : voter->rpc;
		}
		if (!pending || majority_of(census))
			return true;
		/* Only briefly, since this one may be frozen while another answers. */
		(void)eb_rpc_wait(pending, eb_monotonic_ms() + CENSUS_POLL_MS);
	} while (eb_monotonic_ms() < deadline_ms);
	return false;
}

/* I2 */
static bool admit_minority(const struct eb_census *census, eb_asker *ask, void *context,
			   struct eb_attempt_status *status)
{
	struct eb_vote own = census->voters[census->own].vote;
	size_t votes = votes_for(census, own.cluster_id);
	size_t silent = votes_for(census, 0);

	if (votes + silent < census->count) {
		/* Those that are silent may yet make a majority. */
		*status = eb_status_make(silent ? EB_CAUSE_FOREIGN : EB_CAUSE_MISMATCH,
					 silent ? -ETIMEDOUT : -EPROTO, REMEDY_ONE_CLUSTER,
					 "the endpoints belong to different clusters, and only %zu "
					 "of %zu to this one's, %" PRIx64,
					 votes, census->count, own.cluster_id);
		return false;
	}
	if (own.revision > EMPTY_REVISION && census->count <= 2 * votes + 1)
		return true;

	EB_CLEANUP(eb_wire_free_auto)
	Etcdserverpb__MemberListResponse *list =
		ask((struct eb_request){ .method = EB_METHOD("Cluster", "MemberList"),
					 .response_type =
						 &etcdserverpb__member_list_response__descriptor,
					 .leaderless = true },
		    context);

	if (list && list->n_members > votes)
		return true;
	if (list)
		*status = eb_status_make(EB_CAUSE_FOREIGN, -ETIMEDOUT, REMEDY_TOO_FEW,
					 "its cluster is too small to include the other endpoints, "
					 "so it may be a member that lost its data");
	return false;
}

/* A transaction that succeeds where our oldest key is, or anywhere if we have read none. */
static struct eb_message oldest_key_test(struct eb_etcd *etcd)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_LOCK_SCOPE(&etcd->lock);

	if (etcd->oldest_key)
		eb_txn_if(&txn, etcd->oldest_key, EB_CREATE_REVISION, EB_EQUAL,
			  etcd->oldest_key_revision);
	return eb_txn_encode(&txn);
}

/* I3 */
static bool follow_restore(const struct eb_census *census, uint64_t id, eb_asker *ask,
			   void *context, struct eb_attempt_status *status)
{
	struct eb_etcd *etcd = census->etcd;
	EB_CLEANUP(eb_message_clear) struct eb_message test = oldest_key_test(etcd);
	EB_CLEANUP(eb_wire_free_auto)
	Etcdserverpb__TxnResponse *response =
		ask((struct eb_request){ .method = EB_METHOD("KV", "Txn"),
					 .response_type = &etcdserverpb__txn_response__descriptor,
					 .message = test },
		    context);

	if (!response)
		return false;
	if (!response->succeeded || eb_cluster_id_of(response) != id) {
		*status = foreign(etcd, census->own, id, REMEDY_RESTORE);
		return false;
	}

	EB_LOCK_SCOPE(&etcd->lock);

	if (etcd->cluster_id == id)
		return true;
	eb_log(EB_LOG_WARNING,
	       "etcd's cluster id has changed from %" PRIx64 " to %" PRIx64
	       ", as after a restore from a snapshot; carrying on with the new one",
	       (uint64_t)etcd->cluster_id, id);
	etcd->connection_count++;
	etcd->cluster_id = id;
	return true;
}

bool eb_census_admit(struct eb_census *census, eb_asker *ask, void *context,
		     struct eb_attempt_status *status)
{
	struct eb_etcd *etcd = census->etcd;
	uint64_t own = census->voters[census->own].vote.cluster_id;
	uint64_t majority = majority_of(census);

	if (!etcd->cluster_id && !majority && !admit_minority(census, ask, context, status))
		return false;
	(void)eb_identity_settle(etcd, majority ? majority : own);
	if (own == etcd->cluster_id)
		return true;
	if (own == majority)
		return follow_restore(census, own, ask, context, status);
	*status = eb_identity_foreign(etcd, census->own, own);
	return false;
}
