#include "store/space/stamps.h"

#include "proto/upkeep.pb-c.h"
#include "store/format/protobuf.h"
#include "store/format/record_other.h"

#define PAGE 4096
#define TRIES 3
#define RECORD_MAX 64
/* Fewer are read in less time than keeping a tally takes. */
#define TALLY_FROM_STAMPS 256

struct walk {
	struct eb_namespace *ns;
	eb_stamp_visitor *visit;
	void *context;
};

static int visit_key(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	const struct walk *walk = context;
	const char *name = eb_key_within(&walk->ns->keys, EB_AREA_STAMP, kv->key);
	struct eb_stamp stamp = { .revision = kv->mod_revision };

	if (!name || !eb_id_parse(name, &stamp.id))
		return 0;
	if (eb_stamp_decode(kv->value, &stamp.stored_size, NULL) < 0)
		stamp.stored_size = 0;
	return walk->visit(&stamp, walk->context, err);
}

int eb_stamps_each(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t revision,
		   eb_stamp_visitor *visit, void *context, struct eb_error *err)
{
	struct walk walk = { ns, visit, context };

	return eb_etcd_scan(ctx, ns->etcd, eb_key(&ns->keys, EB_AREA_STAMP).text, PAGE, &revision,
			    visit_key, &walk, err);
}

struct tally {
	uint64_t bytes;
	uint64_t chunks;
};

static int add_size(const struct eb_stamp *stamp, void *context, struct eb_error *err)
{
	struct tally *tally = context;

	(void)err;
	tally->bytes += stamp->stored_size;
	tally->chunks++;
	return 0;
}

static int take_tally(const struct eb_ctx *ctx, struct eb_namespace *ns, struct tally *tally,
		      struct eb_error *err)
{
	int r = EB_E_COMPACTED;

	for (int try = 0; r == EB_E_COMPACTED && try < TRIES; try++) {
		*tally = (struct tally){ 0 };
		r = eb_stamps_each(ctx, ns, 0, add_size, tally, err);
	}
	return r;
}

int eb_stamps_total(const struct eb_ctx *ctx, struct eb_namespace *ns, uint64_t *bytes,
		    struct eb_error *err)
{
	struct tally tally;
	int r = take_tally(ctx, ns, &tally, err);

	*bytes = tally.bytes;
	return r;
}

/* Replaces the key if it has this revision. Returns its new one, or 0. */
static int64_t put_tally(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t revision,
			 struct tally tally)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	Etcdblob__Tally record = ETCDBLOB__TALLY__INIT;
	struct eb_key key = eb_key(&ns->keys, EB_AREA_TALLY);

	record.bytes = tally.bytes;
	record.chunks = tally.chunks;
	eb_message_pack(&record.base, &value);
	eb_txn_if_revision(&txn, eb_key(&ns->keys, EB_AREA_SETTINGS).text,
			   eb_namespace_settings(ns).revision);
	eb_txn_if_revision(&txn, key.text, revision);
	eb_txn_put(&txn, key.text, eb_buf_span(&value), 0);
	return eb_etcd_txn(ctx, ns->etcd, &txn, &reply, NULL) == 0 && reply->succeeded
		       ? reply->revision
		       : 0;
}

/* Each chunk that the tally lacks counts as the largest there can be. A missing or unreadable tally
 * is an empty one. */
static uint64_t bound_of(const struct eb_kv *kv, uint64_t chunks)
{
	EB_AUTO_MESSAGE Etcdblob__Tally *record =
		kv ? eb_message_unpack(&etcdblob__tally__descriptor, kv->value, RECORD_MAX) : NULL;

	if (!record || record->chunks > chunks || record->bytes > chunks * EB_CHUNK_STORED_MAX)
		return chunks * EB_CHUNK_STORED_MAX;
	return record->bytes + (chunks - record->chunks) * EB_CHUNK_STORED_MAX;
}

/* The collector deletes the tally along with any chunk. An empty one is put before the count, so
 * that a delete during the count is noticed too. */
int eb_stamps_bound(const struct eb_ctx *ctx, struct eb_namespace *ns, uint64_t enough,
		    uint64_t *bytes, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct tally tally = { 0 };

	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(&ns->keys, EB_AREA_TALLY).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(&ns->keys, EB_AREA_STAMP).text,
					  .prefix = true,
					  .count_only = true });
	int r = eb_etcd_txn(ctx, ns->etcd, &txn, &reply, err);

	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(reply, 0);
	uint64_t chunks = (uint64_t)reply->results[1].count;

	*bytes = bound_of(kv, chunks);
	if (*bytes <= enough)
		return 0;

	bool is_kept = chunks >= TALLY_FROM_STAMPS && eb_namespace_settings(ns).format == EB_FORMAT;
	int64_t revision = is_kept ? put_tally(ctx, ns, kv ? kv->mod_revision : 0, tally) : 0;

	r = take_tally(ctx, ns, &tally, err);
	if (r == 0 && revision)
		(void)put_tally(ctx, ns, revision, tally);
	*bytes = tally.bytes;
	return r;
}
