#include "etcd/attempt.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/system.h"
#include "etcd/credentials.h"
#include "etcd/diagnose.h"
#include "etcd/identity.h"
#include "etcd/maintenance.h"
#include "etcd/poller.h"
#include "proto/etcd.pb-c.h"

/* Together these leave a frozen member in three seconds, well within a lease. */
#define PROBE_AFTER_MS 1000
#define PROBE_TIMEOUT_MS 2000

#define FLOW_AFTER_MS 250
#define PATIENT_FAILURES 3

#define STREAM_TICK_MS 500
#define STREAM_PROBE_AFTER_MS 1500
#define DIAGNOSIS_MS 3000
#define FIRST_BACKOFF_MS 20
#define MAX_BACKOFF_MS 640

int64_t eb_backoff_ms(const struct eb_etcd *etcd, unsigned failures)
{
	size_t rounds = failures > 0 ? (failures - 1) / etcd->endpoints.count : 0;
	uint64_t ceiling_ms = FIRST_BACKOFF_MS;

	if (rounds == 0)
		return 0;
	while (--rounds > 0 && ceiling_ms < MAX_BACKOFF_MS)
		ceiling_ms *= 2;
	return (int64_t)(ceiling_ms / 2 + eb_random_u64() % (ceiling_ms / 2));
}

static void start_health_probe(struct eb_attempt *attempt)
{
	size_t endpoints = attempt->etcd->endpoints.count;
	/* With nowhere else to turn, or when all are slow, a hasty failure gains nothing. */
	size_t doublings = attempt->silences / endpoints + (endpoints == 1);

	eb_health_probe_clear(&attempt->health_probe);
	attempt->health_probe = (struct eb_health_probe){
		.interval_ms = attempt->flowing ? STREAM_PROBE_AFTER_MS : PROBE_AFTER_MS,
		.timeout_ms = PROBE_TIMEOUT_MS << EB_MIN(doublings, 2),
		.since_ms = eb_monotonic_ms(),
	};
}

static int64_t deadline_of(const struct eb_attempt *attempt)
{
	if (attempt->flowing || (attempt->request->slow && attempt->rpc))
		return EB_NO_DEADLINE;
	return attempt->started_ms + eb_etcd_call_timeout_ms(attempt->ctx, attempt->etcd);
}

static int64_t next_tick(const struct eb_attempt *attempt)
{
	int64_t tick_ms = eb_monotonic_ms() + (attempt->flowing ? STREAM_TICK_MS : EB_TICK_MS);
	int64_t deadline_ms = deadline_of(attempt);

	return EB_MIN(tick_ms, deadline_ms);
}

static bool fail(struct eb_attempt *attempt, enum eb_cause cause, const char *remedy,
		 const char *reason)
{
	attempt->status = eb_status_make(cause, -ETIMEDOUT, remedy, "%s", reason);
	attempt->status.may_have_applied = attempt->rpc != NULL;
	return false;
}

/* The functions that return a bool leave a status when they return false. */
static bool has_time(struct eb_attempt *attempt)
{
	if (eb_ctx_cancelled(attempt->ctx) || eb_ctx_expired(attempt->ctx) ||
	    eb_monotonic_ms() >= deadline_of(attempt))
		return fail(attempt, EB_CAUSE_GAVE_UP, REMEDY_WAIT, "no answer");
	return true;
}

static bool may_send(struct eb_attempt *attempt)
{
	if (!attempt->connection->retired)
		return has_time(attempt);
	attempt->status = attempt->connection->fate;
	return false;
}

static bool is_patient(const struct eb_attempt *attempt)
{
	return attempt->ctx->call_timeout_ms == 0 && !attempt->etcd->hurried &&
	       attempt->failures < attempt->etcd->endpoints.count + PATIENT_FAILURES;
}

static int64_t last_flow_ms(const struct eb_attempt *attempt)
{
	struct eb_connection *connection = attempt->connection;

	if (attempt->flowing || eb_monotonic_ms() - attempt->started_ms < FLOW_AFTER_MS)
		return 0;
	return eb_flow_look(&connection->flow, &connection->target).moved_ms;
}

/* T2, T4 */
static bool worth_waiting(struct eb_attempt *attempt)
{
	int64_t moved_ms = last_flow_ms(attempt);

	if (is_patient(attempt) && moved_ms > attempt->waiting_ms + FLOW_AFTER_MS)
		attempt->started_ms = EB_MAX(attempt->started_ms, moved_ms);
	if (!has_time(attempt))
		return false;
	if (attempt->request->slow && attempt->rpc)
		return true;

	enum eb_health health = eb_health_probe_check(&attempt->health_probe, attempt->connection);

	if (health == EB_HEALTH_SILENT)
		return fail(attempt, EB_CAUSE_SILENT, REMEDY_WAIT, "no answer");
	if (attempt->request->leaderless || attempt->request->stream)
		return true;
	if (health == EB_HEALTH_LEADERLESS)
		return fail(attempt, EB_CAUSE_NO_LEADER, REMEDY_QUORUM, "no leader");

	/* etcd would keep us waiting seven seconds for a proposal that the old leader lost. */
	if (attempt->rpc && attempt->term && attempt->term != attempt->etcd->term &&
	    eb_monotonic_ms() - attempt->sent_ms >= PROBE_AFTER_MS)
		return fail(attempt, EB_CAUSE_STALLED, REMEDY_WAIT, "leader changed");
	return true;
}

static bool start_rpc(struct eb_attempt *attempt, const char *token)
{
	const struct eb_request *request = attempt->request;
	struct eb_channel *channel = request->upkeep
					     ? eb_connection_quiet_channel(attempt->connection)
					     : attempt->connection->main;
	struct eb_rpc_options options = {
		.method = request->method,
		.token = token,
		.needs_leader = !request->leaderless,
		.stream = request->stream,
		.slow = request->slow,
		.background = attempt->background,
	};

	attempt->waiting_ms = eb_monotonic_ms();
	start_health_probe(attempt);
	while (may_send(attempt)) {
		/* A little later than ours, so that it ends only calls that nobody attends to.
		 * Where ours can move, those end with their connection. */
		options.deadline_ms = request->stream || request->slow || is_patient(attempt)
					      ? EB_NO_DEADLINE
					      : deadline_of(attempt) + EB_TICK_MS;
		attempt->term = attempt->etcd->term;
		attempt->rpc = eb_rpc_start(channel, &request->message, &options);
		if (attempt->rpc) {
			attempt->sent_ms = eb_monotonic_ms();
			start_health_probe(attempt);
			/* Nothing is ahead of a renewal, so it can ask after its own connection,
			 * which a firewall may have dropped while the member is well. */
			attempt->health_probe.channel = request->upkeep ? channel : NULL;
			return true;
		}
		if (!eb_transport_wait_for_capacity(attempt->etcd->transport, next_tick(attempt)) &&
		    !worth_waiting(attempt))
			break;
	}
	return false;
}

static bool came_from_etcd(enum eb_cause cause)
{
	return cause == EB_CAUSE_NONE || cause == EB_CAUSE_NO_LEADER ||
	       cause == EB_CAUSE_CREDENTIALS || cause == EB_CAUSE_REFUSED;
}

/* T3 */
static bool needs_our_cluster(const struct eb_request *request)
{
	return !request->prelude && (!request->pinned || request->slow);
}

/* gRPC can connect again by itself, so each answer is checked and not only the first. */
static void check_origin(struct eb_attempt *attempt)
{
	uint64_t id = eb_cluster_id_of(attempt->response);

	if (id && !attempt->request->upkeep)
		attempt->connection->cluster_id = id;
	if (!id || !needs_our_cluster(attempt->request) || eb_identity_settle(attempt->etcd, id))
		return;
	attempt->status = eb_identity_foreign(attempt->etcd, attempt->endpoint, id);
	eb_wire_free_auto(&attempt->response);
	attempt->response = NULL;
}

static void decode(struct eb_attempt *attempt)
{
	size_t size = 0;

	attempt->response = eb_rpc_take(attempt->rpc, attempt->request->response_type, &size);
	if (!attempt->request->prelude)
		attempt->etcd->bytes_received += size;
	if (attempt->response) {
		check_origin(attempt);
		return;
	}
	attempt->status = eb_status_make(EB_CAUSE_MISMATCH, -EPROTO, REMEDY_NOT_ETCD,
					 "its reply cannot be decoded");
	attempt->status.may_have_applied = true;
}

/* As one step, or another thread could hand on an answer from a connection not yet counted. */
static void count_connection(struct eb_attempt *attempt)
{
	EB_LOCK_SCOPE(&attempt->etcd->lock);

	if (eb_rpc_changed_connection(attempt->rpc))
		attempt->etcd->connection_count++;
}

static void classify(struct eb_attempt *attempt)
{
	struct eb_connection *connection = attempt->connection;
	const char *text;
	enum eb_rpc_code rpc_code = eb_rpc_status(attempt->rpc, &text);

	attempt->status = eb_status_classify(rpc_code, text);
	if (rpc_code == EB_RPC_CANCELLED && !has_time(attempt))
		return; /* by us, which is nothing against the connection */
	if (rpc_code == EB_RPC_DEADLINE_EXCEEDED && connection->retired &&
	    connection->fate.cause == EB_CAUSE_SILENT)
		attempt->status.cause = EB_CAUSE_SILENT;
	if (!came_from_etcd(attempt->status.cause))
		return;
	connection->heard_ms = eb_monotonic_ms();

	/* A renewal may have gone by the side channel, and reports on the cluster do not count. */
	if (!attempt->request->upkeep || eb_channel_connected(connection->main))
		connection->proven = true;
	if (!attempt->request->upkeep && !attempt->request->pinned)
		count_connection(attempt);
	if (rpc_code == EB_RPC_OK)
		decode(attempt);
}

static void wait_and_classify(struct eb_attempt *attempt)
{
	while (!eb_rpc_wait(attempt->rpc, next_tick(attempt)))
		if (!worth_waiting(attempt))
			return;
	classify(attempt);
}

/* Makes a call that prepares the connection for `attempt`, and returns its response or NULL. */
static void *run_prelude(struct eb_attempt *attempt, struct eb_request request, const char *token)
{
	EB_CLEANUP(eb_attempt_clear)
	struct eb_attempt inner = { .ctx = attempt->ctx,
				    .etcd = attempt->etcd,
				    .request = &request,
				    .started_ms = attempt->started_ms,
				    .silences = attempt->silences,
				    .failures = attempt->failures,
				    .connection = attempt->connection };

	request.pinned = attempt->request->pinned;
	request.prelude = true;
	if (start_rpc(&inner, token))
		wait_and_classify(&inner);
	inner.connection = NULL;
	attempt->status = inner.status;
	attempt->status.may_have_applied = false;
	return EB_TAKE(inner.response);
}

/* T1. Any answer will do, even a refusal; that leaves *vote as it is. */
static bool greet(struct eb_attempt *attempt, struct eb_vote *vote)
{
	EB_CLEANUP(eb_wire_free_auto)
	Etcdserverpb__HeaderResponse *response = run_prelude(attempt, eb_greeting(), NULL);

	if (response && response->header) {
		attempt->etcd->term = response->header->raft_term;
		*vote = (struct eb_vote){ response->header->cluster_id,
					  response->header->revision };
	}
	return came_from_etcd(attempt->status.cause);
}

static bool fits_a_header(const char *text)
{
	while (isgraph((unsigned char)*text) && isascii(*text))
		text++;
	return !*text;
}

/* *token stays NULL if etcd has authentication turned off. */
static bool fetch_token(struct eb_attempt *attempt, char *password, char **token)
{
	Etcdserverpb__AuthenticateRequest login = ETCDSERVERPB__AUTHENTICATE_REQUEST__INIT;
	EB_CLEANUP(eb_message_clear) struct eb_message message = { 0 };

	login.name = attempt->etcd->user;
	login.password = password;
	eb_message_add(&message, &login.base);

	EB_CLEANUP(eb_wire_free_auto)
	Etcdserverpb__AuthenticateResponse *response = run_prelude(
		attempt,
		(struct eb_request){
			.method = EB_METHOD("Auth", "Authenticate"),
			.response_type = &etcdserverpb__authenticate_response__descriptor,
			.message = message,
		},
		NULL);

	if (!response)
		return attempt->status.code == -ENOTSUP;
	if (!fits_a_header(response->token)) {
		attempt->status = eb_status_make(EB_CAUSE_MISMATCH, -EPROTO, REMEDY_NOT_ETCD,
						 "its token is not text");
		return false;
	}
	*token = eb_strdup(response->token);
	return true;
}

/* The file may be half written, or ahead of etcd, so the password that worked remains the fallback.
 * Replaces *password if etcd takes a newer one. */
static bool fetch_token_with_newest(struct eb_attempt *attempt, char **password, char **token)
{
	const char *path = attempt->etcd->password_file;
	char *newer = NULL;

	if (path && eb_file_can_reread(path))
		eb_password_read(path, &newer, NULL);

	bool changed = newer && strcmp(newer, *password) != 0;
	bool fetched = fetch_token(attempt, changed ? newer : *password, token);

	if (changed && fetched) {
		eb_log(EB_LOG_INFO, "the password file has changed; using the new password");
		eb_secret_set(password, newer);
	} else if (changed && attempt->status.cause == EB_CAUSE_REFUSED) {
		fetched = fetch_token(attempt, *password, token);
		if (fetched)
			eb_log(EB_LOG_WARNING,
			       "keeping the earlier password: etcd refuses the one in %s", path);
	}
	eb_secret_set(&newer, NULL);
	return fetched;
}

/* Each login costs etcd a tenth of a second of bcrypt. So one thread logs in for all, and a
 * refusal stands for a while: a mount whose password was changed would ask without end. */
static bool log_in(struct eb_attempt *attempt)
{
	struct eb_etcd *etcd = attempt->etcd;
	struct eb_connection *connection = attempt->connection;
	char *password = NULL;
	char *token = NULL;
	EB_LOCK_SCOPE(&etcd->lock);

	while (connection->logging_in) {
		if (!may_send(attempt))
			return false;
		eb_cond_wait_until(&etcd->login_ended, &etcd->lock, next_tick(attempt));
	}
	if (connection->logged_in)
		return true;
	if (eb_monotonic_ms() < etcd->next_login_ms) {
		attempt->status = etcd->login_refusal;
		return false;
	}
	connection->logging_in = true;
	eb_secret_set(&password, etcd->password);
	pthread_mutex_unlock(&etcd->lock);

	bool fetched = fetch_token_with_newest(attempt, &password, &token);

	pthread_mutex_lock(&etcd->lock);
	if (fetched) {
		eb_secret_set(&etcd->password, password);
		free(connection->token);
		connection->token = token;
		connection->logins++;
	} else if (attempt->status.cause == EB_CAUSE_REFUSED) {
		etcd->login_refusal = attempt->status;
		etcd->next_login_ms = eb_monotonic_ms() + EB_REFUSAL_PAUSE_MS;
	}
	eb_secret_set(&password, NULL);
	connection->logged_in = fetched;
	connection->logging_in = false;
	pthread_cond_broadcast(&etcd->login_ended);
	return fetched;
}

static void reconsider_credentials(struct eb_attempt *attempt)
{
	struct eb_attempt_status *status = &attempt->status;

	if (!attempt->etcd->user) {
		/* The certificate names the user, and a newer one may name another. */
		if (eb_connection_outdated(attempt->connection))
			status->cause = EB_CAUSE_CREDENTIALS;
		return;
	}
	/* Authentication has been turned on since the login, which gave no token. */
	if (attempt->tokenless)
		status->cause = EB_CAUSE_CREDENTIALS;
	if (status->cause == EB_CAUSE_CREDENTIALS)
		eb_connection_forget_token(attempt->connection, attempt->login);
}

/* Only what needs a quorum tells whether the cluster serves. */
static void note_service(const struct eb_attempt *attempt)
{
	const struct eb_request *request = attempt->request;
	enum eb_cause cause = attempt->status.cause;
	struct eb_etcd *etcd = attempt->etcd;
	int64_t none = 0;

	if (request->pinned || request->leaderless || request->upkeep)
		return;
	if (cause == EB_CAUSE_NONE || cause == EB_CAUSE_REFUSED) {
		etcd->answered_ms = eb_monotonic_ms();
		etcd->failing_since_ms = 0;
	} else if (cause != EB_CAUSE_CREDENTIALS && !eb_ctx_cancelled(attempt->ctx)) {
		int64_t answered_ms = etcd->answered_ms;

		atomic_compare_exchange_strong(&etcd->failing_since_ms, &none,
					       EB_MAX(attempt->started_ms, answered_ms));
	}
}

/* Passes on what the status has taught us about the connection and the cluster. */
static void conclude(struct eb_attempt *attempt)
{
	struct eb_etcd *etcd = attempt->etcd;
	struct eb_connection *connection = attempt->connection;
	enum eb_cause cause = attempt->status.cause;

	if (!connection->proven && (cause == EB_CAUSE_UNREACHABLE || cause == EB_CAUSE_BROKEN ||
				    cause == EB_CAUSE_MISMATCH)) {
		int64_t limit_ms = eb_monotonic_ms() + DIAGNOSIS_MS;
		int64_t deadline_ms =
			attempt->started_ms + eb_etcd_call_timeout_ms(attempt->ctx, etcd);

		eb_diagnose(attempt->ctx, &connection->target, &connection->tls,
			    EB_MIN(limit_ms, deadline_ms), &attempt->status);
	} else if (attempt->status.code == -EACCES && came_from_etcd(cause)) {
		reconsider_credentials(attempt);
	}
	/* A hasty caller that gives up behind others' bytes has learned nothing about etcd. */
	if (cause == EB_CAUSE_GAVE_UP && attempt->ctx->call_timeout_ms > 0 &&
	    eb_monotonic_ms() - last_flow_ms(attempt) < PROBE_AFTER_MS)
		return;
	note_service(attempt);
	if (cause != EB_CAUSE_NONE)
		eb_connection_blame(connection, &attempt->status);
	if (cause == EB_CAUSE_NONE || cause == EB_CAUSE_REFUSED)
		etcd->failed_ms = 0;
	else if (!attempt->request->pinned && cause != EB_CAUSE_CREDENTIALS &&
		 !eb_ctx_cancelled(attempt->ctx))
		etcd->failed_ms = eb_monotonic_ms();
}

/* Logs in if need be. The caller frees *token. */
static bool get_token(struct eb_attempt *attempt, char **token)
{
	if (attempt->etcd->user && !log_in(attempt))
		return false;
	*token = eb_connection_token(attempt->connection, &attempt->login);
	attempt->tokenless = !*token;
	return true;
}

static void *ask_as_user(struct eb_request request, void *attempt)
{
	EB_AUTO_FREE char *token = NULL;

	return get_token(attempt, &token) ? run_prelude(attempt, request, token) : NULL;
}

/* T3 */
static bool confirm_cluster(struct eb_attempt *attempt)
{
	struct eb_etcd *etcd = attempt->etcd;
	uint64_t ours = etcd->cluster_id;
	struct eb_vote own = { 0 };

	if (ours ? attempt->connection->cluster_id == ours : etcd->endpoints.count == 1)
		return true;

	EB_AUTO(eb_census_free)
	struct eb_census *census = ours ? NULL : eb_census_start(etcd, attempt->endpoint);

	if (!greet(attempt, &own) || attempt->status.cause != EB_CAUSE_NONE)
		return false;
	if (own.cluster_id == etcd->cluster_id)
		return true;
	if (!census)
		census = eb_census_start(etcd, attempt->endpoint);
	while (!eb_census_wait(census, own, next_tick(attempt)))
		if (!has_time(attempt))
			return false;
	return eb_census_admit(census, ask_as_user, attempt, &attempt->status);
}

static bool prepare_and_start(struct eb_attempt *attempt)
{
	const struct eb_request *request = attempt->request;
	EB_AUTO_FREE char *token = NULL;

	if ((needs_our_cluster(request) && !confirm_cluster(attempt)) ||
	    !get_token(attempt, &token))
		return false;
	if ((request->writes || request->slow) && !attempt->connection->proven &&
	    !greet(attempt, &(struct eb_vote){ 0 }))
		return false;
	return start_rpc(attempt, token);
}

void eb_attempt_send(struct eb_attempt *attempt)
{
	const struct eb_request *request = attempt->request;
	struct eb_etcd *etcd = attempt->etcd;

	if (!has_time(attempt))
		return;
	attempt->connection =
		eb_connection_acquire(etcd, request->pinned ? request->endpoint : EB_ANY_ENDPOINT);
	attempt->endpoint = attempt->connection->endpoint;
	if (!prepare_and_start(attempt)) {
		conclude(attempt);
		return;
	}
	etcd->calls++;
	etcd->bytes_sent += request->message.size;
}

void eb_attempt_await(struct eb_attempt *attempt)
{
	if (!attempt->rpc)
		return;
	wait_and_classify(attempt);
	conclude(attempt);
	if (attempt->request->stream && attempt->status.cause == EB_CAUSE_NONE) {
		attempt->flowing = true;
		start_health_probe(attempt);
	}
}

void eb_attempt_clear(struct eb_attempt *attempt)
{
	eb_wire_free_auto(&attempt->response);
	attempt->response = NULL;
	eb_health_probe_clear(&attempt->health_probe);
	eb_rpc_free(EB_TAKE(attempt->rpc));
	eb_connection_release(EB_TAKE(attempt->connection));
}
