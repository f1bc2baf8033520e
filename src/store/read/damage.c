#include "store/read/damage.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "store/space/quota.h"

#define BATCH 100

/* A reader is waiting to report the damage. */
#define CALL_MS 5000

/* What etcd's database spends on a key beyond its bytes, with pages half full. */
#define KEY_OVERHEAD 256

struct marking {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	struct eb_id batch[BATCH];
	size_t count;
	uint64_t spent; /* counted here, since etcd reports its size late */
};

static struct eb_key key_of(const struct marking *marking, size_t index)
{
	return eb_key_chunk(&marking->meta->ns->keys, EB_AREA_DAMAGED, &marking->batch[index]);
}

static int admit(struct marking *marking, const struct eb_txn *txn, struct eb_error *err)
{
	struct eb_quota_status quota;
	int r = eb_quota_read(marking->ctx, marking->meta->space, false, &quota, err);

	marking->spent += 2 * eb_txn_bytes(txn) + KEY_OVERHEAD * eb_txn_ops(txn);
	if (r == 0 && (quota.alarm || marking->spent > quota.headroom))
		return eb_error_set(err, -ENOSPC, "etcd is too full");
	return r;
}

static int mark_batch(struct marking *marking, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn counts = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn puts = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_namespace *ns = marking->meta->ns;

	for (size_t i = 0; i < marking->count; i++)
		eb_txn_get(&counts,
			   (struct eb_get){ .key = key_of(marking, i).text, .count_only = true });

	int r = eb_etcd_txn(marking->ctx, ns->etcd, &counts, &reply, err);

	for (size_t i = 0; r == 0 && i < marking->count; i++)
		if (reply->results[i].count == 0)
			eb_txn_put(&puts, key_of(marking, i).text, eb_span_text(""), 0);
	if (r < 0 || !eb_txn_has_puts(&puts))
		return r;
	eb_txn_if_exists(&puts, eb_key(&ns->keys, EB_AREA_SETTINGS).text);
	r = admit(marking, &puts, err);
	return r < 0 ? r : eb_etcd_txn(marking->ctx, ns->etcd, &puts, NULL, err);
}

bool eb_damage_mark(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_map *ids)
{
	struct marking marking = { .ctx = EB_CTX_WITH_TIMEOUT(ctx, CALL_MS), .meta = meta };
	struct eb_error why = { 0 };
	size_t left = ids->count;
	int r = 0;

	for (struct eb_map_cursor cursor = { 0 }; r == 0 && eb_map_next(ids, &cursor);) {
		memcpy(marking.batch[marking.count++].bytes, cursor.key.data, EB_ID_SIZE);
		if (--left > 0 && marking.count < BATCH)
			continue;
		r = mark_batch(&marking, &why);
		marking.count = 0;
	}
	if (r < 0)
		eb_log(EB_LOG_DEBUG, "damage is not marked: %s", eb_error_message(&why).text);
	/* A save through this store may be under way. */
	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(ids, &cursor);)
		eb_namespace_add_damage(meta->ns, cursor.key, r == 0);
	return r == 0;
}
