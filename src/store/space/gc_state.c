#include "store/space/gc_state.h"

#include "base/system.h"
#include "base/text.h"
#include "proto/upkeep.pb-c.h"
#include "store/format/protobuf.h"
#include "store/format/record_other.h"
#include "store/space/quota.h"

#define TICKETS_READ 64
#define TICKETS_DELETED 100
#define CLAIM_NS (30 * EB_NS_PER_SECOND)
#define RECORD_MAX 256
#define READ_AHEAD_MS 5000

static uint64_t sum_tickets(const struct eb_result *tickets)
{
	uint64_t sum = tickets->more ? EB_GARBAGE_ENOUGH : 0;

	for (size_t i = 0; i < tickets->kv_count; i++) {
		EB_AUTO_MESSAGE Etcdblob__Ticket *ticket = eb_message_unpack(
			&etcdblob__ticket__descriptor, tickets->kvs[i].value, RECORD_MAX);

		sum += ticket ? EB_MIN(ticket->bytes, EB_GARBAGE_ENOUGH) : 0;
	}
	return sum;
}

/* An unreadable record makes a pass due. */
static struct eb_gc_schedule decode(const struct eb_kv *kv)
{
	EB_AUTO_MESSAGE Etcdblob__LastPass *last =
		eb_message_unpack(&etcdblob__last_pass__descriptor, kv->value, RECORD_MAX);

	if (!last)
		return (struct eb_gc_schedule){ 0 };
	return (struct eb_gc_schedule){ last->not_before, last->due, last->kept_bytes };
}

/* The compare keeps a late copy from leaving a key in a namespace that was removed. */
static void put_schedule(struct eb_namespace *ns, const struct eb_settings *settings,
			 const struct eb_gc_schedule *schedule, struct eb_txn *txn)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	Etcdblob__LastPass pass = ETCDBLOB__LAST_PASS__INIT;

	pass.not_before = schedule->not_before_ns;
	pass.due = schedule->due_ns;
	pass.kept_bytes = schedule->kept_bytes;

	eb_message_pack(&pass.base, &value);
	eb_txn_if_revision(txn, eb_key(&ns->keys, EB_AREA_SETTINGS).text, settings->revision);
	eb_txn_put(txn, eb_key(&ns->keys, EB_AREA_LAST_PASS).text, eb_buf_span(&value), 0);
}

/* False only if another client got in first. */
static bool claim(const struct eb_ctx *ctx, struct eb_space *space,
		  const struct eb_settings *settings, struct eb_gc_schedule last, int64_t revision)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	if (!eb_quota_fits_record(ctx, space))
		return true;
	last.not_before_ns = last.due_ns = eb_wall_ns() + CLAIM_NS;
	eb_txn_if_revision(&txn, eb_key(&space->ns->keys, EB_AREA_LAST_PASS).text, revision);
	put_schedule(space->ns, settings, &last, &txn);
	return eb_etcd_txn(ctx, space->ns->etcd, &txn, &reply, NULL) < 0 || reply->succeeded ||
	       reply->resent;
}

enum {
	SETTINGS,
	LAST_PASS,
	TICKETS
};

static int read_schedule(const struct eb_ctx *ctx, const struct eb_space *space,
			 struct eb_reply **reply, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	const struct eb_keyspace *keys = &space->ns->keys;

	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_SETTINGS).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_LAST_PASS).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_TICKET).text,
					  .prefix = true,
					  .limit = TICKETS_READ });
	return eb_etcd_txn(ctx, space->ns->etcd, &txn, reply, err);
}

void eb_gc_read_ahead(const struct eb_ctx *ctx, struct eb_space *space)
{
	struct eb_reply *reply = NULL;

	(void)read_schedule(ctx, space, &reply, NULL);
	EB_LOCK_SCOPE(&space->mutex);
	space->schedule = reply;
	space->schedule_ms = eb_monotonic_ms();
}

/* `unseen` is garbage that the reply's tickets do not count. */
static bool is_due(const struct eb_settings *settings, const struct eb_reply *reply,
		   uint64_t unseen, struct eb_gc_schedule *last)
{
	const struct eb_kv *record = eb_reply_kv(reply, LAST_PASS);

	*last = record ? decode(record) : eb_gc_schedule_at(settings, settings->created_ns);
	return eb_gc_is_due(last, sum_tickets(&reply->results[TICKETS]) + unseen, eb_wall_ns());
}

static bool predates_upgrade(const struct eb_reply *reply, const struct eb_settings *settings)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings seen = { 0 };
	const struct eb_kv *kv = eb_reply_kv(reply, SETTINGS);

	return !kv || eb_settings_decode(kv->value, &seen, NULL) < 0 ||
	       seen.format != settings->format;
}

static bool is_known_not_due(struct eb_space *space)
{
	struct eb_settings settings = eb_namespace_settings(space->ns);
	EB_LOCK_SCOPE(&space->mutex);
	EB_AUTO(eb_reply_free) struct eb_reply *reply = EB_TAKE(space->schedule);

	return reply && !predates_upgrade(reply, &settings) &&
	       eb_monotonic_ms() - space->schedule_ms < READ_AHEAD_MS &&
	       !is_due(&settings, reply, space->garbage + space->ticketed,
		       &(struct eb_gc_schedule){ 0 });
}

int eb_gc_claim_if_due(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_gc_schedule last;

	if (is_known_not_due(space))
		return 0;

	int r = read_schedule(ctx, space, &reply, err);

	if (r == 0)
		r = eb_namespace_learn_settings(space->ns, eb_reply_kv(reply, SETTINGS), err);
	if (r < 0)
		return r;

	struct eb_settings settings = eb_namespace_settings(space->ns);
	const struct eb_kv *record = eb_reply_kv(reply, LAST_PASS);

	return is_due(&settings, reply, space->garbage, &last) &&
	       claim(ctx, space, &settings, last, record ? record->mod_revision : 0);
}

struct served {
	const struct eb_ctx *ctx;
	struct eb_space *space;
	int64_t revision;
	struct eb_txn txn;
};

static int delete_served(struct served *served)
{
	int r = eb_txn_has_writes(&served->txn) ? eb_etcd_txn(served->ctx, served->space->ns->etcd,
							      &served->txn, NULL, NULL)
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

static int delete_tickets(const struct eb_ctx *ctx, struct eb_space *space, int64_t up_to)
{
	struct served served = { .ctx = ctx, .space = space, .revision = up_to };
	int64_t revision = 0;
	int r = eb_etcd_scan(ctx, space->ns->etcd, eb_key(&space->ns->keys, EB_AREA_TICKET).text,
			     1024, &revision, add_if_served, &served, NULL);

	if (r == 0)
		r = delete_served(&served);
	eb_txn_clear(&served.txn);
	return r;
}

void eb_gc_record(const struct eb_ctx *ctx, struct eb_space *space,
		  const struct eb_pass_summary *pass)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	if (delete_tickets(ctx, space, pass->revision) < 0)
		return;
	if (!eb_quota_fits_record(ctx, space)) {
		space->collect_after_ms = eb_monotonic_ms() + EB_GC_RETRY_MS;
		return;
	}

	struct eb_settings settings = eb_namespace_settings(space->ns);
	struct eb_gc_schedule next = eb_gc_schedule_after(&settings, pass, eb_wall_ns());

	put_schedule(space->ns, &settings, &next, &txn);
	eb_etcd_txn(ctx, space->ns->etcd, &txn, NULL, NULL);
	space->collect_after_ms = 0;
}

void eb_gc_touch(const struct eb_ctx *ctx, struct eb_space *space)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_key key = eb_key(&space->ns->keys, EB_AREA_LAST_PASS);

	if (!eb_quota_fits_record(ctx, space))
		return;
	eb_txn_if_exists(&txn, key.text);
	eb_txn_touch(&txn, key.text);
	eb_etcd_txn(ctx, space->ns->etcd, &txn, NULL, NULL);
}
