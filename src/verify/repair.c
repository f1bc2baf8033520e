#include "verify/repair.h"

#include "store/format/record_other.h"
#include "store/read/damage.h"
#include "store/space/quota.h"
#include "store/space/stamps.h"

#define BATCH 100
#define DATA_PAGE 8

struct strays {
	struct eb_checker *checker;
	struct eb_map stamped;
	struct eb_id doubtful[BATCH];
	size_t doubtful_count;
	int64_t paired; /* stamps that have their data */
	uint64_t found;
};

static bool may_put(const struct eb_ctx *ctx, struct eb_meta *meta)
{
	return !meta->ns->config.read_only && eb_quota_fits_record(ctx, meta->space);
}

static int look_for_data(struct strays *strays, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_checker *checker = strays->checker;
	size_t count = strays->doubtful_count;

	strays->doubtful_count = 0;
	for (size_t i = 0; i < count; i++) {
		struct eb_key key =
			eb_key_chunk(&checker->meta->ns->keys, EB_AREA_DATA, &strays->doubtful[i]);

		eb_txn_get(&txn, (struct eb_get){ .key = key.text,
						  .revision = checker->revision,
						  .count_only = true });
	}

	int r = count ? eb_etcd_txn(checker->ctx, checker->meta->ns->etcd, &txn, &reply, err) : 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		struct eb_span id = eb_id_span(&strays->doubtful[i]);

		strays->paired += reply->results[i].count;
		if (reply->results[i].count > 0 || eb_map_has(&checker->damaged, id))
			continue;
		eb_map_put(&checker->damaged, id, NULL);
		strays->found++;
	}
	return r;
}

static int visit_stamp(const struct eb_stamp *stamp, void *context, struct eb_error *err)
{
	struct strays *strays = context;

	eb_map_put(&strays->stamped, eb_id_span(&stamp->id), NULL);
	if (eb_map_has(&strays->checker->whole, eb_id_span(&stamp->id)))
		strays->paired++;
	else
		strays->doubtful[strays->doubtful_count++] = stamp->id;
	return strays->doubtful_count < BATCH ? 0 : look_for_data(strays, err);
}

static int visit_data(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct strays *strays = context;
	struct eb_meta *meta = strays->checker->meta;
	const char *name = eb_key_within(&meta->ns->keys, EB_AREA_DATA, kv->key);
	struct eb_id id;

	(void)err;
	if (!name || !eb_id_parse(name, &id) || eb_map_has(&strays->stamped, eb_id_span(&id)))
		return 0;
	strays->found++;
	if (!may_put(strays->checker->ctx, meta))
		return 0;

	struct eb_key stamp = eb_key_chunk(&meta->ns->keys, EB_AREA_STAMP, &id);

	eb_stamp_encode(kv->value.size, &value);
	eb_txn_if_revision(&txn, kv->key, kv->mod_revision);
	eb_txn_if_revision(&txn, stamp.text, 0);
	eb_txn_put(&txn, stamp.text, eb_buf_span(&value), 0);
	/* Its bytes are unchecked unless a file needs it, so no save may rely on them. */
	if (!eb_map_has(&strays->checker->whole, eb_id_span(&id)))
		eb_txn_put(&txn, eb_key_chunk(&meta->ns->keys, EB_AREA_DAMAGED, &id).text,
			   eb_span_text(""), 0);
	eb_etcd_txn(strays->checker->ctx, meta->ns->etcd, &txn, NULL, NULL);
	return 0;
}

int eb_repair_strays(struct eb_checker *checker, uint64_t *found, struct eb_error *err)
{
	struct strays strays = { .checker = checker };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_meta *meta = checker->meta;
	struct eb_key data = eb_key(&meta->ns->keys, EB_AREA_DATA);
	int r = eb_stamps_each(checker->ctx, meta->ns, checker->revision, visit_stamp, &strays,
			       err);

	if (r == 0)
		r = look_for_data(&strays, err);
	if (r == 0)
		r = eb_etcd_get(checker->ctx, meta->ns->etcd,
				(struct eb_get){ .key = data.text,
						 .prefix = true,
						 .revision = checker->revision,
						 .count_only = true },
				&reply, err);
	/* Listing the data makes etcd load it all, so do that only if the counts differ. */
	if (r == 0 && reply->results[0].count > strays.paired)
		r = eb_etcd_scan(checker->ctx, meta->ns->etcd, data.text, DATA_PAGE,
				 &checker->revision, visit_data, &strays, err);
	*found = strays.found;
	eb_map_clear(&strays.stamped);
	return r;
}

/* The delete fails if the mark has been put again meanwhile. */
static int unmark_if_untrue(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_checker *checker = context;
	const struct eb_keyspace *keys = &checker->meta->ns->keys;
	const char *name = eb_key_within(keys, EB_AREA_DAMAGED, kv->key);
	struct eb_id id;

	if (!name || !eb_id_parse(name, &id) || eb_map_has(&checker->damaged, eb_id_span(&id)))
		return 0;
	if (!eb_map_has(&checker->whole, eb_id_span(&id))) {
		if (checker->options->name)
			return 0;
		/* No file needs it. While it has a stamp, a save might still rely on it. */
		eb_txn_if_revision(&txn, eb_key_chunk(keys, EB_AREA_STAMP, &id).text, 0);
	}
	eb_txn_if_revision(&txn, kv->key, kv->mod_revision);
	eb_txn_delete(&txn, kv->key);
	return eb_etcd_txn(checker->ctx, checker->meta->ns->etcd, &txn, NULL, err);
}

bool eb_repair_marks(struct eb_checker *checker)
{
	struct eb_meta *meta = checker->meta;

	/* A mark that stays by mistake costs one chunk stored twice, so a failure here is no
	 * matter. */
	if (!meta->ns->config.read_only)
		eb_etcd_scan(checker->ctx, meta->ns->etcd,
			     eb_key(&meta->ns->keys, EB_AREA_DAMAGED).text, 1024,
			     &checker->revision, unmark_if_untrue, checker, NULL);
	return checker->damaged.count > 0 && eb_damage_mark(checker->ctx, meta, &checker->damaged);
}
