#include "verify/check.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "chunk/patch.h"
#include "store/format/record_file.h"
#include "store/namespace/fetch.h"
#include "store/read/manifest.h"

#define BATCH 16 /* chunks, of up to 1 MiB each */
#define TOO_DEEP "its manifests are nested too deeply"

/* Two items with one key are the same bytes made the same way. */
struct item_key {
	uint64_t kind;
	uint64_t size;
	struct eb_id ids[3];
};

static struct item_key key_of(const struct eb_item *item)
{
	return (struct item_key){ item->kind, item->size, { item->id, item->base, item->patch } };
}

struct verdict {
	uint64_t pieces;
	unsigned height; /* of the manifests from here down */
	char reason[];	 /* empty: it is whole */
};

/* NULL if the item has not been checked. */
static const struct verdict *verdict_of(const struct eb_checker *checker,
					const struct eb_item *item)
{
	struct item_key key = key_of(item);

	return eb_map_get(&checker->items, eb_span_of(&key, sizeof(key)));
}

/* The first verdict stands, since callers hold on to its reason. */
static void set_verdict(struct eb_checker *checker, const struct eb_item *item, uint64_t pieces,
			unsigned height, const char *reason)
{
	struct item_key key = key_of(item);

	if (verdict_of(checker, item))
		return;

	struct verdict *verdict = eb_alloc(1, sizeof(*verdict) + strlen(reason) + 1);

	verdict->pieces = pieces;
	verdict->height = height;
	memcpy(verdict->reason, reason, strlen(reason) + 1);
	eb_map_put(&checker->items, eb_span_of(&key, sizeof(key)), verdict);
}

void eb_checker_clear(struct eb_checker *checker)
{
	eb_map_clear_with(&checker->items, free);
	eb_map_clear(&checker->whole);
	eb_map_clear(&checker->damaged);
}

static void note_damaged(struct eb_checker *checker, const struct eb_id *id)
{
	eb_map_remove(&checker->whole, eb_id_span(id));
	eb_map_put(&checker->damaged, eb_id_span(id), NULL);
}

static int fetch(struct eb_checker *checker, struct eb_wanted *chunks, size_t count,
		 struct eb_error *err)
{
	int r = eb_fetch(checker->ctx, checker->meta->ns, chunks, count, checker->revision, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++) {
		struct eb_span id = eb_id_span(&chunks[i].id);

		if (eb_map_has(&checker->whole, id) || eb_map_has(&checker->damaged, id))
			continue;
		checker->bytes += chunks[i].stored_size;
		/* A chunk of a newer format is not ours to overwrite. */
		if (chunks[i].status == 0 || chunks[i].status == EB_E_TOO_NEW)
			eb_map_put(&checker->whole, id, NULL);
		else
			note_damaged(checker, &chunks[i].id);
	}
	if (checker->options->progress)
		checker->options->progress(checker->bytes, checker->options->context);
	return 0;
}

static int judge_patch(struct eb_checker *checker, const struct eb_item *item,
		       const struct eb_wanted *chunks, struct eb_error *why)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf result = { 0 };

	if (chunks[1].status < 0)
		return eb_wanted_error(&chunks[1], why);

	int r = eb_patch_apply(eb_buf_span(&chunks[0].plain), eb_buf_span(&chunks[1].plain),
			       (size_t)item->size, &result, NULL);
	struct eb_id id = eb_id_of(checker->meta->ns->keys.coding.cipher, EB_CHUNK_DATA,
				   eb_buf_span(&result));

	if (r == 0 && eb_id_equal(&id, &item->id))
		return 0;
	note_damaged(checker, &item->patch);
	return eb_error_set(why, EB_E_CORRUPT, "patch %s does not give the bytes that it should",
			    eb_id_text(&item->patch).text);
}

static int judge_leaf(struct eb_checker *checker, const struct eb_item *item,
		      const struct eb_wanted *chunks, struct eb_error *why)
{
	if (chunks[0].status < 0)
		return eb_wanted_error(&chunks[0], why);
	if (item->kind == EB_ITEM_PATCH)
		return judge_patch(checker, item, chunks, why);
	if (chunks[0].plain.size != item->size)
		return eb_error_set(why, EB_E_CORRUPT, "chunk %s has %zu bytes, not %" PRIu64,
				    eb_id_text(&item->id).text, chunks[0].plain.size, item->size);
	return 0;
}

struct batch {
	const struct eb_item *items[BATCH];
	size_t first_chunk[BATCH];
	size_t item_count;
	struct eb_wanted chunks[BATCH];
	size_t chunk_count;
};

static void add_leaf(struct batch *batch, const struct eb_item *item)
{
	bool patched = item->kind == EB_ITEM_PATCH;

	batch->first_chunk[batch->item_count] = batch->chunk_count;
	batch->items[batch->item_count++] = item;
	batch->chunks[batch->chunk_count++] =
		(struct eb_wanted){ .id = patched ? item->base : item->id, .kind = EB_CHUNK_DATA };
	if (patched)
		batch->chunks[batch->chunk_count++] =
			(struct eb_wanted){ .id = item->patch, .kind = EB_CHUNK_PATCH };
}

static int check_batch(struct eb_checker *checker, struct batch *batch, struct eb_error *err)
{
	int r = batch->chunk_count ? fetch(checker, batch->chunks, batch->chunk_count, err) : 0;

	for (size_t i = 0; r == 0 && i < batch->item_count; i++) {
		struct eb_error why = { 0 };

		(void)judge_leaf(checker, batch->items[i], &batch->chunks[batch->first_chunk[i]],
				 &why);
		set_verdict(checker, batch->items[i], 1, 0, why.cause);
	}
	for (size_t i = 0; i < batch->chunk_count; i++)
		eb_buf_clear(&batch->chunks[i].plain);
	batch->item_count = batch->chunk_count = 0;
	return r;
}

static int check_items(struct eb_checker *checker, const struct eb_item *items, size_t count,
		       unsigned depth, struct eb_error *err);

static int list_manifest(const struct eb_item *item, const struct eb_wanted *chunk,
			 struct eb_item **items, size_t *count, struct eb_error *why)
{
	if (chunk->status < 0)
		return eb_wanted_error(chunk, why);

	int r = eb_manifest_decode(eb_buf_span(&chunk->plain), items, count, why);
	uint64_t size = 0;

	for (size_t i = 0; i < *count; i++)
		size += (*items)[i].size;
	if (r == 0 && size != item->size)
		return eb_error_set(why, EB_E_CORRUPT,
				    "manifest %s lists %" PRIu64 " bytes, not %" PRIu64,
				    eb_id_text(&item->id).text, size, item->size);
	return r;
}

/* A tree that readers would refuse is damaged, even if each of its chunks is whole. */
static void judge_manifest(struct eb_checker *checker, const struct eb_item *item,
			   const struct eb_item *items, size_t count, const char *reason)
{
	uint64_t pieces = 0;
	unsigned height = 0;

	for (size_t i = 0; i < count && !*reason; i++) {
		const struct verdict *verdict = verdict_of(checker, &items[i]);

		pieces += verdict->pieces;
		height = EB_MAX(height, verdict->height);
		reason = verdict->reason;
	}
	if (!*reason && height >= EB_LAYOUT_DEPTH_MAX)
		reason = TOO_DEEP;
	if (!*reason && pieces > EB_LAYOUT_ITEMS_MAX)
		reason = "its manifests list too many pieces";
	set_verdict(checker, item, pieces, height + 1, reason);
}

static int check_manifest(struct eb_checker *checker, const struct eb_item *item, unsigned depth,
			  struct eb_error *err)
{
	struct eb_wanted chunk = { .id = item->id, .kind = EB_CHUNK_MANIFEST };
	EB_AUTO_FREE struct eb_item *items = NULL;
	struct eb_error why = { 0 };
	size_t count = 0;

	if (depth >= EB_LAYOUT_DEPTH_MAX) {
		set_verdict(checker, item, 0, 0, TOO_DEEP);
		return 0;
	}

	int r = fetch(checker, &chunk, 1, err);

	if (r == 0)
		(void)list_manifest(item, &chunk, &items, &count, &why);
	eb_buf_clear(&chunk.plain);
	if (r == 0)
		r = check_items(checker, items, count, depth + 1, err);
	if (r == 0)
		judge_manifest(checker, item, items, count, why.cause);
	return r;
}

/* Goes on past damage, so that every damaged chunk is found and can be marked. */
static int check_items(struct eb_checker *checker, const struct eb_item *items, size_t count,
		       unsigned depth, struct eb_error *err)
{
	struct batch batch = { 0 };
	int r = 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		if (items[i].kind == EB_ITEM_NONE || verdict_of(checker, &items[i]))
			continue;
		if (items[i].kind == EB_ITEM_MANIFEST)
			r = check_manifest(checker, &items[i], depth, err);
		else
			add_leaf(&batch, &items[i]);
		if (r == 0 && batch.chunk_count + 2 > BATCH)
			r = check_batch(checker, &batch, err);
	}
	return r < 0 ? r : check_batch(checker, &batch, err);
}

int eb_check_item(struct eb_checker *checker, const struct eb_item *item, const char **reason,
		  struct eb_error *err)
{
	int r = check_items(checker, item, 1, 0, err);
	const struct verdict *verdict = verdict_of(checker, item);

	*reason = verdict && *verdict->reason ? verdict->reason : NULL;
	return r;
}
