/* watch.c - one stream after another, each with one of etcd's watches.
 *
 * W1  A stream that resumes starts at the last revision that it has seen, and skips that one. Older
 *     etcds lose a delete at the compacted revision, and would not say so.
 * W2  After a restore from a snapshot, the same revision numbers stand for other changes. So a
 *     watch resumes only if the cluster is the same, its revision and term have not gone back, and
 *     the last event is still in its history.
 */
#include "etcd/watch.h"

#include <errno.h>

#include "base/pool.h"
#include "base/system.h"
#include "etcd/attempt.h"
#include "etcd/wire.h"
#include "proto/watch.pb-c.h"

#define STEADY_MS 1000
#define MAX_BATCH_BYTES (256 * EB_MIB)

struct last_event {
	char *key;	  /* NULL: there was none */
	int64_t revision; /* 0: it was a deletion */
	struct eb_buf value;
};

struct eb_watch {
	struct eb_etcd *etcd;
	char *first;
	struct eb_buf end;
	struct eb_watch_handler handler;
	void (*resumed)(void *context); /* NULL: each stream starts at the newest revision */
	void *context;
	pthread_t thread;
	atomic_bool stopping;
	pthread_mutex_t lock;
	struct eb_rpc *stream; /* lock */

	/* The rest is changed only by the thread. */
	atomic_bool live;
	_Atomic int64_t revision; /* all is delivered up to here; 0: start at the newest */
	uint64_t cluster_id;
	uint64_t term;
	struct last_event last;
	bool loss_told;
	unsigned failures; /* in a row */
	unsigned silences;
};

/* The fragments of one response. */
struct batch {
	Etcdserverpb__WatchResponse **fragments;
	size_t fragment_count;
	struct eb_event *events;
	size_t event_count;
	size_t bytes;
};

static void batch_clear(struct batch *batch)
{
	for (size_t i = 0; i < batch->fragment_count; i++)
		eb_wire_free_auto(&batch->fragments[i]);
	free(batch->fragments);
	free(batch->events);
	*batch = (struct batch){ 0 };
}

static void batch_adopt(struct batch *batch, Etcdserverpb__WatchResponse *fragment, int64_t after)
{
	batch->fragments = eb_grow(batch->fragments, batch->fragment_count, sizeof(void *));
	batch->fragments[batch->fragment_count++] = fragment;
	batch->bytes += protobuf_c_message_get_packed_size(&fragment->base);
	for (size_t i = 0; i < fragment->n_events; i++) {
		const Etcdserverpb__Event *wire = fragment->events[i];
		struct eb_event event = { .deleted =
						  wire->type == ETCDSERVERPB__EVENT__TYPE__DELETE };

		if (wire->kv && wire->kv->mod_revision > after && eb_kv_view(wire->kv, &event.kv))
			EB_PUSH(batch->events, batch->event_count, event);
	}
}

/* A long replay comes in many fragments, which need not all be held at once. */
static bool batch_ends_before(const struct batch *batch, const Etcdserverpb__WatchResponse *next)
{
	return batch->event_count > 0 && next->n_events > 0 && next->events[0]->kv &&
	       next->events[0]->kv->mod_revision >
		       batch->events[batch->event_count - 1].kv.mod_revision;
}

static void last_event_clear(struct last_event *last)
{
	free(last->key);
	eb_buf_clear(&last->value);
	*last = (struct last_event){ 0 };
}

static void start_afresh(struct eb_watch *watch)
{
	watch->revision = 0;
	last_event_clear(&watch->last);
}

static void deliver(struct eb_watch *watch, struct batch *batch)
{
	if (batch->event_count > 0) {
		const struct eb_event *last = &batch->events[batch->event_count - 1];

		watch->handler.events(batch->events, batch->event_count, watch->context);
		watch->revision = last->kv.mod_revision;
		last_event_clear(&watch->last);
		watch->last.key = eb_strdup(last->kv.key);
		watch->last.revision = last->deleted ? 0 : last->kv.mod_revision;
		eb_buf_append(&watch->last.value, last->kv.value.data, last->kv.value.size);
	}
	batch_clear(batch);
}

static void take_header(struct eb_watch *watch, const Etcdserverpb__WatchResponse *response)
{
	const Etcdserverpb__ResponseHeader *header = response->header;
	bool resumes = watch->revision > 0;

	watch->cluster_id = header->cluster_id;
	watch->term = header->raft_term;
	/* etcd tells an idle watch of its progress, but only one that has caught up. */
	if (response->created ? !resumes : response->n_events == 0)
		watch->revision = EB_MAX(watch->revision, header->revision);
	if (!response->created)
		return;
	watch->live = true;
	watch->loss_told = false;
	if (resumes)
		watch->resumed(watch->context);
	else
		watch->handler.live(header->revision, watch->context);
}

/* etcd ends a watch within the stream, and calls an expired token "permission denied" there. */
static struct eb_attempt_status explain_cancel(struct eb_attempt *attempt,
					       const Etcdserverpb__WatchResponse *last)
{
	if (last->compact_revision > 0)
		return eb_status_make(EB_CAUSE_STALLED, EB_E_COMPACTED, NULL,
				      "the watch fell behind a compaction");

	struct eb_attempt_status status = eb_status_classify(EB_RPC_UNKNOWN, last->cancel_reason);

	if (status.code == -EACCES) {
		eb_connection_forget_token(attempt->connection, attempt->login);
		eb_connection_outdated(attempt->connection);
	}
	return status;
}

/* Passes on what the stream says until it ends, which leaves a status. */
static void follow(struct eb_watch *watch, struct eb_attempt *attempt)
{
	EB_CLEANUP(batch_clear) struct batch batch = { 0 };

	for (eb_attempt_await(attempt); attempt->status.cause == EB_CAUSE_NONE && !watch->stopping;
	     eb_attempt_await(attempt)) {
		Etcdserverpb__WatchResponse *response = EB_TAKE(attempt->response);

		if (batch_ends_before(&batch, response))
			deliver(watch, &batch);
		batch_adopt(&batch, response, watch->revision); /* W1 */
		if (response->canceled) {
			attempt->status = explain_cancel(attempt, response);
			return;
		}
		if (batch.bytes > MAX_BATCH_BYTES) {
			attempt->status = eb_status_make(EB_CAUSE_STALLED, -E2BIG, NULL,
							 "the watch fell too far behind");
			return;
		}
		if (response->header)
			take_header(watch, response);
		if (!response->fragment)
			deliver(watch, &batch);
	}
}

static void publish_stream(struct eb_watch *watch, struct eb_rpc *stream)
{
	EB_LOCK_SCOPE(&watch->lock);

	watch->stream = stream;
}

static void tell_loss(struct eb_watch *watch, const struct eb_error *why)
{
	watch->live = false;
	if (!watch->loss_told)
		watch->handler.lost(why, watch->context);
	watch->loss_told = true;
}

/* Returns how long to wait before the next stream. */
static int64_t account_for_loss(struct eb_watch *watch, const struct eb_attempt *attempt)
{
	const struct eb_endpoints *endpoints = &watch->etcd->endpoints;
	const struct eb_attempt_status *status = &attempt->status;

	if (watch->live && eb_monotonic_ms() - attempt->started_ms >= STEADY_MS)
		watch->failures = watch->silences = 0;
	watch->failures++;
	watch->silences += status->cause == EB_CAUSE_SILENT;

	/* One that has never been live gets a turn at each endpoint before it is called lost. */
	bool persistent = watch->failures > endpoints->count;

	if (watch->live || persistent) {
		struct eb_error why = { 0 };

		eb_status_report(status, endpoints->items[attempt->endpoint].name, &why);
		tell_loss(watch, &why);
	}
	if (!watch->resumed || status->code == EB_E_COMPACTED || status->code == -E2BIG)
		start_afresh(watch);
	if (persistent && status->code == -EACCES && status->cause != EB_CAUSE_MISMATCH)
		return EB_REFUSAL_PAUSE_MS;
	return eb_backoff_ms(watch->etcd, watch->failures);
}

static bool has_last_event(const struct last_event *last, const struct eb_kv *kv)
{
	if (!last->key)
		return true;
	return kv ? kv->mod_revision == last->revision &&
			       eb_span_equal(kv->value, eb_buf_span(&last->value))
		  : last->revision == 0;
}

/* W2. The read also brings a member that lags up to date. */
static int check_position(const struct eb_ctx *ctx, struct eb_watch *watch, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_get get = { .key = watch->last.key ? watch->last.key : watch->first,
			      .revision = watch->revision };
	int r = eb_etcd_get(ctx, watch->etcd, get, &reply, err);

	if (r < 0 && r != EB_E_COMPACTED)
		return r;
	if (r < 0 || (watch->cluster_id && reply->cluster_id != watch->cluster_id) ||
	    watch->etcd->term < watch->term || !has_last_event(&watch->last, eb_reply_kv(reply, 0)))
		start_afresh(watch);
	return 0;
}

static struct eb_request request_of(const struct eb_watch *watch)
{
	Etcdserverpb__WatchStart create = ETCDSERVERPB__WATCH_START__INIT;
	Etcdserverpb__WatchStartRequest body = ETCDSERVERPB__WATCH_START_REQUEST__INIT;
	struct eb_request request = { .method = EB_METHOD("Watch", "Watch"),
				      .response_type = &etcdserverpb__watch_response__descriptor,
				      .stream = true };

	create.key = eb_wire_bytes(eb_span_text(watch->first));
	create.range_end = eb_wire_bytes(eb_buf_span(&watch->end));
	create.start_revision = watch->revision; /* W1 */
	create.progress_notify = watch->resumed != NULL;
	create.fragment = true;
	body.create_request = &create;
	eb_message_add(&request.message, &body.base);
	return request;
}

/* Returns how long to wait before the next. */
static int64_t run_stream(const struct eb_ctx *ctx, struct eb_watch *watch)
{
	struct eb_error why = { 0 };

	if (watch->revision > 0 && check_position(ctx, watch, &why) < 0) {
		if (!watch->stopping)
			tell_loss(watch, &why);
		return eb_unanswered(why.code) ? 0 : EB_REFUSAL_PAUSE_MS;
	}

	struct eb_request request = request_of(watch);
	struct eb_attempt attempt = { .ctx = ctx,
				      .etcd = watch->etcd,
				      .request = &request,
				      .started_ms = eb_monotonic_ms(),
				      .silences = watch->silences };

	eb_attempt_send(&attempt);
	publish_stream(watch, attempt.rpc);
	follow(watch, &attempt);
	publish_stream(watch, NULL);
	eb_attempt_clear(&attempt);
	eb_message_clear(&request.message);
	return watch->stopping ? 0 : account_for_loss(watch, &attempt);
}

static void *run(void *argument)
{
	struct eb_watch *watch = argument;
	const struct eb_ctx *ctx = EB_CTX_CANCELLED_BY(&watch->stopping);

	while (!watch->stopping)
		eb_ctx_sleep(ctx, run_stream(ctx, watch), NULL);
	return NULL;
}

struct eb_watch *eb_watch_resuming(struct eb_etcd *etcd, const struct eb_resuming_watch *what)
{
	struct eb_watch *watch = EB_NEW(struct eb_watch);

	watch->etcd = etcd;
	watch->first = eb_strdup(what->first);
	if (what->end)
		eb_buf_printf(&watch->end, "%s", what->end);
	else
		eb_wire_prefix_end(what->first, &watch->end);
	watch->revision = what->after;
	watch->handler = what->handler;
	watch->resumed = what->resumed;
	watch->context = what->context;
	pthread_mutex_init(&watch->lock, NULL);
	watch->thread = eb_thread_start("etcd-watch", run, watch);
	return watch;
}

struct eb_watch *eb_watch_start(struct eb_etcd *etcd, const char *prefix,
				const struct eb_watch_handler *handler, void *context)
{
	return eb_watch_resuming(etcd, &(struct eb_resuming_watch){ .first = prefix,
								    .handler = *handler,
								    .context = context });
}

int64_t eb_watch_revision(const struct eb_watch *watch)
{
	return watch->live ? watch->revision : 0;
}

void eb_watch_stop(struct eb_watch *watch)
{
	if (!watch)
		return;
	pthread_mutex_lock(&watch->lock);
	watch->stopping = true;
	if (watch->stream)
		eb_rpc_cancel(watch->stream);
	pthread_mutex_unlock(&watch->lock);
	pthread_join(watch->thread, NULL);
	pthread_mutex_destroy(&watch->lock);
	last_event_clear(&watch->last);
	eb_buf_clear(&watch->end);
	free(watch->first);
	free(watch);
}
