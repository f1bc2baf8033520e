#include "etcd/attempt.h"

#include <ctype.h>
#include <errno.h>

#include "base/system.h"
#include "etcd/diagnose.h"
#include "etcd/maintenance.h"
#include "etcd/poller.h"
#include "proto/etcd.pb-c.h"

/* Together these leave a frozen member in three seconds, well within a lease. */
#define PROBE_AFTER_MS 1000
#define PROBE_PATIENCE_MS 2000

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

static void start_pulse(struct eb_try *try)
{
	size_t endpoints = try->etcd->endpoints.count;
	/* With nowhere else to turn, or when all are slow, a hasty verdict gains nothing. */
	size_t doublings = try->silences / endpoints + (endpoints == 1);

	eb_pulse_clear(&try->pulse);
	try->pulse = (struct eb_pulse){
		.interval_ms = try->flowing ? STREAM_PROBE_AFTER_MS : PROBE_AFTER_MS,
		.patience_ms = PROBE_PATIENCE_MS << EB_MIN(doublings, 2),
		.since_ms = eb_monotonic_ms(),
	};
}

static int64_t deadline_of(const struct eb_try *try)
{
	if (try->flowing || (try->request->slow && try->rpc))
		return EB_NO_DEADLINE;
	return try->started_ms + eb_etcd_call_timeout_ms(try->ctx, try->etcd);
}

static int64_t next_tick(const struct eb_try *try)
{
	int64_t tick_ms = eb_monotonic_ms() + (try->flowing ? STREAM_TICK_MS : EB_TICK_MS);
	int64_t deadline_ms = deadline_of(try);

	return EB_MIN(tick_ms, deadline_ms);
}

static bool fail(struct eb_try *try, enum eb_cause cause, const char *remedy, const char *reason)
{
	try->verdict = eb_verdict_make(cause, -ETIMEDOUT, remedy, "%s", reason);
	try->verdict.may_have_applied = try->rpc != NULL;
	return false;
}

/* The functions that return a bool leave a verdict when they return false. */
static bool has_time(struct eb_try *try)
{
	if (eb_ctx_cancelled(try->ctx) || eb_monotonic_ms() >= deadline_of(try))
		return fail(try, EB_CAUSE_GAVE_UP, REMEDY_WAIT, "no answer");
	return true;
}

static bool may_send(struct eb_try *try)
{
	if (!try->link->retired)
		return has_time(try);
	try->verdict = try->link->fate;
	return false;
}

/* T2 */
static bool worth_waiting(struct eb_try *try)
{
	if (!has_time(try))
		return false;
	if (try->request->slow && try->rpc)
		return true;

	enum eb_health health = eb_pulse_check(&try->pulse, try->link);

	if (health == EB_HEALTH_SILENT)
		return fail(try, EB_CAUSE_SILENT, REMEDY_WAIT, "no answer");
	if (try->request->leaderless || try->request->stream)
		return true;
	if (health == EB_HEALTH_LEADERLESS)
		return fail(try, EB_CAUSE_NO_LEADER, REMEDY_QUORUM, "no leader");

	/* etcd would keep us waiting seven seconds for a proposal that the old leader lost. */
	if (try->rpc && try->term && try->term != try->etcd->term &&
	    eb_monotonic_ms() - try->sent_ms >= PROBE_AFTER_MS)
		return fail(try, EB_CAUSE_STALLED, REMEDY_WAIT, "leader changed");
	return true;
}

static bool start_rpc(struct eb_try *try, const char *token)
{
	const struct eb_request *request = try->request;
	struct eb_channel *channel =
		request->upkeep ? eb_link_quiet_channel(try->link) : try->link->main;
	struct eb_rpc_options options = {
		.method = request->method,
		.token = token,
		.needs_leader = !request->leaderless,
		.stream = request->stream,
		.slow = request->slow,
		.background = try->background,
	};

	start_pulse(try);
	while (may_send(try)) {
		/* A little later than ours, so that it ends only calls that nobody attends to. */
		options.deadline_ms = request->stream || request->slow
					      ? EB_NO_DEADLINE
					      : deadline_of(try) + EB_TICK_MS;
		try->term = try->etcd->term;
		try->rpc = eb_rpc_start(channel, &request->message, &options);
		if (try->rpc) {
			try->sent_ms = eb_monotonic_ms();
			start_pulse(try);
			/* Nothing is ahead of a renewal, so it can ask after its own connection,
			 * which a firewall may have dropped while the member is well. */
			try->pulse.channel = request->upkeep ? channel : NULL;
			return true;
		}
		if (!eb_transport_wait_for_room(try->etcd->transport, next_tick(try)) &&
		    !worth_waiting(try))
			break;
	}
	return false;
}

static bool came_from_etcd(enum eb_cause cause)
{
	return cause == EB_CAUSE_NONE || cause == EB_CAUSE_NO_LEADER ||
	       cause == EB_CAUSE_CREDENTIALS || cause == EB_CAUSE_REFUSED;
}

static void decode(struct eb_try *try)
{
	size_t size = 0;

	try->response = eb_rpc_take(try->rpc, try->request->response_type, &size);
	if (!try->request->prelude)
		try->etcd->bytes_received += size;
	if (try->response)
		return;
	try->verdict = eb_verdict_make(EB_CAUSE_MISMATCH, -EPROTO, REMEDY_NOT_ETCD,
				       "its reply cannot be decoded");
	try->verdict.may_have_applied = true;
}

/* As one step, or another thread could hand on an answer from a connection not yet counted. */
static void count_connection(struct eb_try *try)
{
	EB_GUARD(&try->etcd->lock);

	if (eb_rpc_changed_connection(try->rpc))
		try->etcd->connections++;
}

static void judge(struct eb_try *try)
{
	struct eb_link *link = try->link;
	const char *text;
	enum eb_rpc_code status = eb_rpc_status(try->rpc, &text);

	try->verdict = eb_verdict_of(status, text);
	if (status == EB_RPC_CANCELLED && !has_time(try))
		return; /* by us, which is nothing against the link */
	if (status == EB_RPC_DEADLINE_EXCEEDED && link->retired &&
	    link->fate.cause == EB_CAUSE_SILENT)
		try->verdict.cause = EB_CAUSE_SILENT;
	if (!came_from_etcd(try->verdict.cause))
		return;
	link->heard_ms = eb_monotonic_ms();

	/* A renewal may have gone by the side channel, and reports on the cluster do not count. */
	if (!try->request->upkeep || eb_channel_connected(link->main))
		link->proven = true;
	if (!try->request->upkeep && !try->request->pinned)
		count_connection(try);
	if (status == EB_RPC_OK)
		decode(try);
}

static void wait_and_judge(struct eb_try *try)
{
	while (!eb_rpc_wait(try->rpc, next_tick(try)))
		if (!worth_waiting(try))
			return;
	judge(try);
}

/* Makes a call that prepares the link for `try`, and returns its response or NULL. */
static void *run_prelude(struct eb_try *try, struct eb_request request)
{
	EB_CLEANUP(eb_try_clear)
	struct eb_try inner = { .ctx = try->ctx,
				.etcd = try->etcd,
				.request = &request,
				.started_ms = try->started_ms,
				.silences = try->silences,
				.link = try->link };

	request.pinned = try->request->pinned;
	request.prelude = true;
	if (start_rpc(&inner, NULL))
		wait_and_judge(&inner);
	inner.link = NULL;
	try->verdict = inner.verdict;
	try->verdict.may_have_applied = false;
	return EB_TAKE(inner.response);
}

/* T1. Any answer will do, even a refusal. */
static bool greet(struct eb_try *try)
{
	EB_CLEANUP(eb_wire_free_auto)
	Etcdserverpb__HeaderResponse *response = run_prelude(
		try, (struct eb_request){
			     .method = EB_METHOD("Maintenance", "Status"),
			     .response_type = &etcdserverpb__header_response__descriptor,
			     .leaderless = true,
		     });

	if (response && response->header)
		try->etcd->term = response->header->raft_term;
	return came_from_etcd(try->verdict.cause);
}

static bool fits_a_header(const char *text)
{
	while (isgraph((unsigned char)*text) && isascii(*text))
		text++;
	return !*text;
}

/* *token stays NULL if etcd has authentication turned off. */
static bool fetch_token(struct eb_try *try, char **token)
{
	Etcdserverpb__AuthenticateRequest login = ETCDSERVERPB__AUTHENTICATE_REQUEST__INIT;
	EB_CLEANUP(eb_message_clear) struct eb_message message = { 0 };

	login.name = try->etcd->user;
	login.password = try->etcd->password;
	eb_message_add(&message, &login.base);

	EB_CLEANUP(eb_wire_free_auto)
	Etcdserverpb__AuthenticateResponse *response = run_prelude(
		try, (struct eb_request){
			     .method = EB_METHOD("Auth", "Authenticate"),
			     .response_type = &etcdserverpb__authenticate_response__descriptor,
			     .message = message,
		     });

	if (!response)
		return try->verdict.code == -ENOTSUP;
	if (!fits_a_header(response->token)) {
		try->verdict = eb_verdict_make(EB_CAUSE_MISMATCH, -EPROTO, REMEDY_NOT_ETCD,
					       "its token is not text");
		return false;
	}
	*token = eb_strdup(response->token);
	return true;
}

/* Each login costs etcd a tenth of a second of bcrypt. So one thread logs in for all, and a
 * refusal stands for a while: a mount whose password was changed would ask without end. */
static bool log_in(struct eb_try *try)
{
	struct eb_etcd *etcd = try->etcd;
	struct eb_link *link = try->link;
	char *token = NULL;
	EB_GUARD(&etcd->lock);

	while (link->logging_in) {
		if (!may_send(try))
			return false;
		eb_cond_wait_until(&etcd->login_ended, &etcd->lock, next_tick(try));
	}
	if (link->logged_in)
		return true;
	if (eb_monotonic_ms() < etcd->next_login_ms) {
		try->verdict = etcd->login_refusal;
		return false;
	}
	link->logging_in = true;
	pthread_mutex_unlock(&etcd->lock);

	bool fetched = fetch_token(try, &token);

	pthread_mutex_lock(&etcd->lock);
	if (fetched) {
		free(link->token);
		link->token = token;
		link->logins++;
	} else if (try->verdict.cause == EB_CAUSE_REFUSED) {
		etcd->login_refusal = try->verdict;
		etcd->next_login_ms = eb_monotonic_ms() + EB_REFUSAL_PAUSE_MS;
	}
	link->logged_in = fetched;
	link->logging_in = false;
	pthread_cond_broadcast(&etcd->login_ended);
	return fetched;
}

static void reconsider_credentials(struct eb_try *try)
{
	struct eb_verdict *verdict = &try->verdict;

	if (!try->etcd->user) {
		/* The certificate names the user, and a newer one may name another. */
		if (eb_link_outdated(try->link))
			verdict->cause = EB_CAUSE_CREDENTIALS;
		return;
	}
	/* Authentication has been turned on since the login, which gave no token. */
	if (try->tokenless)
		verdict->cause = EB_CAUSE_CREDENTIALS;
	if (verdict->cause == EB_CAUSE_CREDENTIALS)
		eb_link_forget_token(try->link, try->login);
}

/* Passes on what the verdict has taught us about the link and the cluster. */
static void conclude(struct eb_try *try)
{
	struct eb_etcd *etcd = try->etcd;
	struct eb_link *link = try->link;
	enum eb_cause cause = try->verdict.cause;

	if (!link->proven && (cause == EB_CAUSE_UNREACHABLE || cause == EB_CAUSE_BROKEN ||
			      cause == EB_CAUSE_MISMATCH)) {
		int64_t limit_ms = eb_monotonic_ms() + DIAGNOSIS_MS;
		int64_t deadline_ms = try->started_ms + eb_etcd_call_timeout_ms(try->ctx, etcd);

		eb_diagnose(try->ctx, &etcd->endpoints.items[link->endpoint], &link->tls,
			    EB_MIN(limit_ms, deadline_ms), &try->verdict);
	} else if (try->verdict.code == -EACCES && came_from_etcd(cause)) {
		reconsider_credentials(try);
	}
	if (cause != EB_CAUSE_NONE)
		eb_link_blame(link, &try->verdict);
	if (cause == EB_CAUSE_NONE || cause == EB_CAUSE_REFUSED)
		etcd->failed_ms = 0;
	else if (!try->request->pinned && cause != EB_CAUSE_CREDENTIALS &&
		 !eb_ctx_cancelled(try->ctx))
		etcd->failed_ms = eb_monotonic_ms();
}

static bool prepare_and_start(struct eb_try *try)
{
	const struct eb_request *request = try->request;

	if (try->etcd->user && !log_in(try))
		return false;
	if ((request->writes || request->slow) && !try->link->proven && !greet(try))
		return false;

	EB_AUTO_FREE char *token = eb_link_token(try->link, &try->login);

	try->tokenless = !token;
	return start_rpc(try, token);
}

void eb_try_send(struct eb_try *try)
{
	const struct eb_request *request = try->request;
	struct eb_etcd *etcd = try->etcd;

	if (!has_time(try))
		return;
	try->link = eb_link_acquire(etcd, request->pinned ? request->endpoint : EB_ANY_ENDPOINT);
	try->endpoint = try->link->endpoint;
	if (!prepare_and_start(try)) {
		conclude(try);
		return;
	}
	etcd->calls++;
	etcd->bytes_sent += request->message.size;
}

void eb_try_await(struct eb_try *try)
{
	if (!try->rpc)
		return;
	wait_and_judge(try);
	conclude(try);
	if (try->request->stream && try->verdict.cause == EB_CAUSE_NONE) {
		try->flowing = true;
		start_pulse(try);
	}
}

void eb_try_clear(struct eb_try *try)
{
	eb_wire_free_auto(&try->response);
	try->response = NULL;
	eb_pulse_clear(&try->pulse);
	eb_rpc_free(EB_TAKE(try->rpc));
	eb_link_release(EB_TAKE(try->link));
}
