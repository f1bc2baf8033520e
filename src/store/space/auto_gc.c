/* auto_gc.c - run the collector when it is worth a pass. */
#include "store/space/auto_gc.h"

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "proto/upkeep.pb-c.h"
#include "store/format/protobuf.h"
#include "store/internal.h"
#include "store/namespace/admin.h"
#include "store/space/compact.h"

/* A pass reads in proportion to what is kept, so it waits for garbage in proportion too. */
#define WORTH_LEAST (2 * EB_MIB)
#define WORTH_MOST (32 * EB_MIB)
#define WORTH_SHARE 8
#define TICKETS_READ 64
#define TICKETS_DELETED 100

#define SECONDS(n) ((n)*EB_NS_PER_SECOND)
#define INTERVAL_LEAST_NS SECONDS(2)
#define INTERVAL_MOST_NS SECONDS(3600) /* finds what writers left when they died */
#define BUSY_RETRY_NS SECONDS(30)
#define CLAIM_NS SECONDS(30)
#define FAILURE_RETRY_MS 60000
#define RECORD_MAX 256

/* A private cluster's own timer compacts it too, but not as fast as large saves can fill it. */
#define WORTH_COMPACTING (64 * EB_MIB)

struct state {
	Etcdblob__LastPass last;
	int64_t last_revision;
	uint64_t retired;
};

/* A name that is removed after a pass cannot expire sooner than this after it. */
static int64_t interval_ns(const struct eb_settings *settings)
{
	int64_t ms = EB_MIN(settings->keep_removed_ms, INTERVAL_MOST_NS / EB_NS_PER_MS);

	return EB_MAX(ms * EB_NS_PER_MS, INTERVAL_LEAST_NS);
}

static Etcdblob__LastPass pass_at(const struct eb_settings *settings, int64_t time_ns)
{
	Etcdblob__LastPass pass = ETCDBLOB__LAST_PASS__INIT;

	pass.due = EB_MIN(time_ns, INT64_MAX - INTERVAL_MOST_NS) + interval_ns(settings);
	pass.keep = settings->keep;
	pass.keep_removed_ms = settings->keep_removed_ms;
	return pass;
}

static uint64_t sum_tickets(const struct eb_result *tickets)
{
	uint64_t sum = tickets->more ? WORTH_MOST : 0;

	for (size_t i = 0; i < tickets->kv_count; i++) {
		EB_AUTO_MESSAGE Etcdblob__Ticket *ticket = eb_message_unpack(
			&etcdblob__ticket__descriptor, tickets->kvs[i].value, RECORD_MAX);

		sum += ticket ? EB_MIN(ticket->bytes, WORTH_MOST) : 0;
	}
	return sum;
}

static void take_last_pass(const struct eb_kv *kv, struct state *state)
{
	EB_AUTO_MESSAGE Etcdblob__LastPass *last =
		eb_message_unpack(&etcdblob__last_pass__descriptor, kv->value, RECORD_MAX);

	state->last_revision = kv->mod_revision;
	state->last.due = 0;
	if (!last)
		return;
	state->last.not_before = last->not_before;
	state->last.due = last->due;
	state->last.kept_bytes = last->kept_bytes;
	state->last.keep = last->keep;
	state->last.keep_removed_ms = last->keep_removed_ms;
}

static int read_state(const struct eb_ctx *ctx, struct eb_store *store,
		      struct eb_settings *settings, struct state *state, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const struct eb_root *root = &store->root;
	size_t own =
		eb_txn_get(&txn, (struct eb_get){ .key = eb_key(root, EB_AREA_SETTINGS).text });
	size_t last =
		eb_txn_get(&txn, (struct eb_get){ .key = eb_key(root, EB_AREA_LAST_PASS).text });
	size_t tickets = eb_txn_get(&txn, (struct eb_get){ .key = eb_key(root, EB_AREA_TICKET).text,
							   .prefix = true,
							   .limit = TICKETS_READ });
	int r = eb_etcd_txn(ctx, store->etcd, &txn, &reply, err);

	if (r == 0)
		r = eb_store_learn_settings(store, eb_reply_kv(reply, own), err);
	if (r < 0)
		return r;

	eb_store_settings(store, settings);
	*state = (struct state){ .last = pass_at(settings, settings->created_ns) };
	/* With no pass on record, only settings that were never changed are known to be applied. */
	if (eb_reply_kv(reply, own)->version > 1)
		state->last.due = 0;
	if (eb_reply_kv(reply, last))
		take_last_pass(eb_reply_kv(reply, last), state);
	state->retired = sum_tickets(&reply->results[tickets]) + atomic_load(&store->retired);
	return 0;
}

static bool is_due(const struct state *state, const struct eb_settings *settings, int64_t now)
{
	const Etcdblob__LastPass *last = &state->last;
	uint64_t worth = EB_MIN(EB_MAX(last->kept_bytes / WORTH_SHARE, WORTH_LEAST), WORTH_MOST);

	/* A client whose clock runs ahead must not stop everyone from collecting. */
	if (EB_MAX(last->due, last->not_before) > now + 2 * INTERVAL_MOST_NS)
		return true;
	if (now < last->not_before)
		return false;
	return now >= last->due || state->retired >= worth || settings->keep < last->keep ||
	       settings->keep_removed_ms < last->keep_removed_ms;
}

/* The compare keeps a late copy from leaving a key in a namespace that was removed. */
static void put_last_pass(struct eb_store *store, const struct eb_settings *settings,
			  const Etcdblob__LastPass *pass, struct eb_txn *txn)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };

	eb_message_pack(&pass->base, &value);
	eb_txn_if_revision(txn, eb_key(&store->root, EB_AREA_SETTINGS).text, settings->revision);
	eb_txn_put(txn, eb_key(&store->root, EB_AREA_LAST_PASS).text, eb_buf_span(&value), 0);
}

/* Tells other clients to leave this pass to us. False only if another got in first. */
static bool claim(const struct eb_ctx *ctx, struct eb_store *store,
		  const struct eb_settings *settings, struct state *state)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	if (!eb_room_for_record(ctx, store))
		return true;
	state->last.not_before = state->last.due = eb_wall_ns() + CLAIM_NS;
	eb_txn_if_revision(&txn, eb_key(&store->root, EB_AREA_LAST_PASS).text,
			   state->last_revision);
	put_last_pass(store, settings, &state->last, &txn);
	return eb_etcd_txn(ctx, store->etcd, &txn, &reply, NULL) < 0 || reply->succeeded ||
	       reply->resent;
}

static int run_pass(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err)
{
	struct eb_collect_report report;
	int r = eb_collect(ctx, store, NULL, &report, err);

	if (r < 0)
		return r;
	eb_log(report.deleted_chunks ? EB_LOG_INFO : EB_LOG_DEBUG,
	       "collected %" PRIu64 " chunks (%s)", report.deleted_chunks,
	       eb_text_size(report.deleted_bytes).text);
	if (store->config.private_cluster && report.deleted_bytes >= WORTH_COMPACTING)
		r = eb_reclaim_private(ctx, store, false, err);
	return r < 0 ? r : 1;
}

int eb_collect_if_due(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	struct eb_error why = { 0 };
	struct state state;

	if (store->config.read_only || eb_monotonic_ms() < atomic_load(&store->collect_after_ms))
		return 0;

	int r = read_state(ctx, store, &settings, &state, &why);

	if (r == 0 && is_due(&state, &settings, eb_wall_ns()) &&
	    claim(ctx, store, &settings, &state))
		r = run_pass(ctx, store, &why);
	if (r >= 0)
		return r;

	bool passing = eb_unanswered(r);

	if (!passing)
		atomic_store(&store->collect_after_ms, eb_monotonic_ms() + FAILURE_RETRY_MS);
	eb_log(passing || r == -EACCES || r == EB_E_NAMESPACE_GONE ? EB_LOG_DEBUG : EB_LOG_WARNING,
	       "automatic collection: %s", eb_error_message(&why).text);
	return eb_error_copy(err, r, &why);
}

struct served {
	const struct eb_ctx *ctx;
	struct eb_store *store;
	int64_t revision;
	struct eb_txn txn;
};

static int delete_served(struct served *served)
{
	int r = eb_txn_has_writes(&served->txn)
			? eb_etcd_txn(served->ctx, served->store->etcd, &served->txn, NULL, NULL)
			: 0;

	eb_txn_clear(&served->txn);
	return r;
}

static int add_if_served(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct served *served = context;

	(void)err;
	if (kv->mod_revision <= served->revision)
		eb_txn_delete(&served->txn, kv->key);
	return eb_txn_ops(&served->txn) < TICKETS_DELETED ? 0 : delete_served(served);
}

static int delete_tickets(const struct eb_ctx *ctx, struct eb_store *store, int64_t up_to)
{
	struct served served = { .ctx = ctx, .store = store, .revision = up_to };
	int64_t revision = 0;
	int r = eb_etcd_scan(ctx, store->etcd, eb_key(&store->root, EB_AREA_TICKET).text, 1024,
			     &revision, add_if_served, &served, NULL);

	if (r == 0)
		r = delete_served(&served);
	eb_txn_clear(&served.txn);
	return r;
}

void eb_schedule_record(const struct eb_ctx *ctx, struct eb_store *store,
			const struct eb_pass_summary *pass)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	if (delete_tickets(ctx, store, pass->revision) < 0)
		return;
	if (!eb_room_for_record(ctx, store)) {
		/* Nothing in etcd can say that this pass has run. */
		atomic_store(&store->collect_after_ms, eb_monotonic_ms() + FAILURE_RETRY_MS);
		return;
	}
	eb_store_settings(store, &settings);

	int64_t now = eb_wall_ns();
	Etcdblob__LastPass next = pass_at(&settings, now - pass->duration_ns);

	next.kept_bytes = pass->report->kept_bytes;
	next.due = EB_MIN(next.due, pass->next_expiry_ns);
	if (pass->report->busy_bytes > 0)
		next.due = EB_MIN(next.due, now + BUSY_RETRY_NS);
	/* However often names expire, passes that only time asks for take a small part of it. */
	next.due = EB_MAX(next.due, now + EB_MIN(50 * pass->duration_ns, INTERVAL_MOST_NS));
	put_last_pass(store, &settings, &next, &txn);
	eb_etcd_txn(ctx, store->etcd, &txn, NULL, NULL);
	atomic_store(&store->collect_after_ms, 0);
}

void eb_schedule_touch(const struct eb_ctx *ctx, struct eb_store *store)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_key key = eb_key(&store->root, EB_AREA_LAST_PASS);

	if (!eb_room_for_record(ctx, store))
		return;
	eb_txn_if_exists(&txn, key.text);
	eb_txn_touch(&txn, key.text);
	eb_etcd_txn(ctx, store->etcd, &txn, NULL, NULL);
}
