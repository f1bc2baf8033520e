/* watch.c - each stream starts at the newest revision rather than where the last one ended.
 *
 * Resuming would save the handler a re-read, but after a restore from a snapshot the same revision
 * numbers stand for other changes, and older etcds lose a delete at the compacted revision.
 */
#include "etcd/watch.h"

#include <errno.h>

#include "base/pool.h"
#include "base/system.h"
#include "etcd/attempt.h"
#include "etcd/wire.h"

#define STEADY_MS 1000
#define MAX_BATCH_BYTES (256 * EB_MIB)

struct eb_watch {
	struct eb_etcd *etcd;
	struct eb_request request;
	struct eb_watch_handler handler;
	void *context;
	pthread_t thread;
	atomic_bool stopping;
	pthread_mutex_t lock;
	struct eb_rpc *stream; /* lock */

	/* The rest is the thread's own. */
	bool live;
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

static void batch_adopt(struct batch *batch, Etcdserverpb__WatchResponse *fragment)
{
	batch->fragments = eb_grow(batch->fragments, batch->fragment_count, sizeof(void *));
	batch->fragments[batch->fragment_count++] = fragment;
	batch->bytes += protobuf_c_message_get_packed_size(&fragment->base);
	for (size_t i = 0; i < fragment->n_events; i++) {
		const Etcdserverpb__Event *wire = fragment->events[i];
		struct eb_event event = { .deleted =
						  wire->type == ETCDSERVERPB__EVENT__TYPE__DELETE };

		if (wire->kv && eb_kv_view(wire->kv, &event.kv))
			EB_PUSH(batch->events, batch->event_count, event);
	}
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

		batch_adopt(&batch, response);
		if (response->canceled) {
			attempt->status = explain_cancel(attempt, response);
			return;
		}
		if (batch.bytes > MAX_BATCH_BYTES) {
			attempt->status = eb_status_make(EB_CAUSE_STALLED, -E2BIG, NULL,
							 "the watch fell too far behind");
			return;
		}
		if (response->created && response->header) {
			watch->live = true;
			watch->loss_told = false;
			watch->handler.live(response->header->revision, watch->context);
		}
		if (response->fragment)
			continue;
		if (batch.event_count > 0)
			watch->handler.events(batch.events, batch.event_count, watch->context);
		batch_clear(&batch);
	}
}

static void publish_stream(struct eb_watch *watch, struct eb_rpc *stream)
{
	EB_LOCK_SCOPE(&watch->lock);

	watch->stream = stream;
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

	if (!watch->loss_told && (watch->live || persistent)) {
		struct eb_error why = { 0 };

		eb_status_report(status, endpoints->items[attempt->endpoint].name, &why);
		watch->handler.lost(&why, watch->context);
		watch->loss_told = true;
	}
	watch->live = false;
	if (persistent && status->code == -EACCES && status->cause != EB_CAUSE_MISMATCH)
		return EB_REFUSAL_PAUSE_MS;
	return eb_backoff_ms(watch->etcd, watch->failures);
}

static void *run(void *argument)
{
	struct eb_watch *watch = argument;
	const struct eb_ctx *ctx = EB_CTX_CANCELLED_BY(&watch->stopping);

	while (!watch->stopping) {
		struct eb_attempt attempt = { .ctx = ctx,
					      .etcd = watch->etcd,
					      .request = &watch->request,
					      .started_ms = eb_monotonic_ms(),
					      .silences = watch->silences };

		eb_attempt_send(&attempt);
		publish_stream(watch, attempt.rpc);
		follow(watch, &attempt);
		publish_stream(watch, NULL);
		eb_attempt_clear(&attempt);
		if (!watch->stopping)
			eb_ctx_sleep(ctx, account_for_loss(watch, &attempt), NULL);
	}
	return NULL;
}

static struct eb_watch *start(struct eb_etcd *etcd, const char *first, struct eb_span end,
			      const struct eb_watch_handler *handler, void *context)
{
	Etcdserverpb__WatchCreateRequest create = ETCDSERVERPB__WATCH_CREATE_REQUEST__INIT;
	Etcdserverpb__WatchRequest body = ETCDSERVERPB__WATCH_REQUEST__INIT;
	struct eb_watch *watch = EB_NEW(struct eb_watch);

	create.key = eb_wire_bytes(eb_span_text(first));
	create.range_end = eb_wire_bytes(end);
	create.fragment = true;
	body.create_request = &create;

	watch->etcd = etcd;
	watch->request.method = EB_METHOD("Watch", "Watch");
	watch->request.response_type = &etcdserverpb__watch_response__descriptor;
	watch->request.stream = true;
	eb_message_add(&watch->request.message, &body.base);
	watch->handler = *handler;
	watch->context = context;
	pthread_mutex_init(&watch->lock, NULL);
	watch->thread = eb_thread_start("etcd-watch", run, watch);
	return watch;
}

struct eb_watch *eb_watch_start(struct eb_etcd *etcd, const char *prefix,
				const struct eb_watch_handler *handler, void *context)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf end = { 0 };

	eb_wire_prefix_end(prefix, &end);
	return start(etcd, prefix, eb_buf_span(&end), handler, context);
}

struct eb_watch *eb_watch_range(struct eb_etcd *etcd, const char *first, const char *end,
				const struct eb_watch_handler *handler, void *context)
{
	return start(etcd, first, eb_span_text(end), handler, context);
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
	eb_message_clear(&watch->request.message);
	free(watch);
}
