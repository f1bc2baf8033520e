#include "store/read/content.h"

#include <assert.h>
#include <errno.h>

#include "store/namespace/fetch.h"
#include "store/read/damage.h"
#include "store/read/stored.h"
#include "store/txn/name_state.h"

/* The chunks that a batch of chunk refs needs. */
struct needs {
	struct eb_io *io;
	struct eb_wanted chunks[2 * EB_CONTENT_BATCH];
	size_t count;
	struct eb_cached *bases[EB_CONTENT_BATCH]; /* of patches, where the cache had them */
	bool past_cache;
	bool unmarked; /* etcd took no mark of the damage among them */
};

static void needs_clear(struct needs *needs)
{
	for (size_t i = 0; i < needs->count; i++)
		eb_buf_clear(&needs->chunks[i].plain);
	eb_content_release(needs->io, needs->bases, EB_CONTENT_BATCH);
}

static void need(struct needs *needs, const struct eb_id *id, enum eb_chunk_kind kind)
{
	needs->chunks[needs->count++] = (struct eb_wanted){ .id = *id, .kind = kind };
}

static const struct eb_wanted *first_failure(const struct needs *needs)
{
	for (size_t i = 0; i < needs->count; i++)
		if (needs->chunks[i].status < 0)
			return &needs->chunks[i];
	return NULL;
}

/* Tells damage from collection, for a chunk that is missing now and cannot be read in the past. */
static int explain_missing(const struct eb_ctx *ctx, const struct eb_source *source,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_generation_clear) struct eb_generation found = { 0 };
	int64_t revision = 0;
	int r = eb_name_state_read(ctx, source->io->meta, &source->name, &state, err);

	if (r < 0 || eb_name_retains(&state, &source->root))
		return r;
	r = eb_find_generation(ctx, source->io->meta, &state, source->number, &found, &revision,
			       err);
	if (r == 0 ? eb_same_bytes(&found.root, &source->root) : r != -ENOENT)
		return r;
	return eb_error_set(err, EB_E_COLLECTED,
			    "this generation was replaced and collected while it was being read; "
			    "open the file again");
}

static int fetch_needs(const struct eb_ctx *ctx, const struct eb_source *source,
		       struct needs *needs, struct eb_error *err)
{
	int r = needs->past_cache
			? eb_fetch(ctx, source->io->ns, needs->chunks, needs->count, 0, err)
			: eb_stored_fetch(ctx, source->io, needs->chunks, needs->count, err);
	const struct eb_wanted *failed = first_failure(needs);

	if (r == 0 && failed && failed->status == -ENOENT) {
		r = eb_fetch_again(ctx, source->io->ns, needs->chunks, needs->count,
				   source->revision, err);
		if (r == EB_E_COMPACTED)
			r = explain_missing(ctx, source, err);
		failed = first_failure(needs);
	}
	return r == 0 && failed ? eb_wanted_error(failed, err) : r;
}

static int mark_damage(const struct eb_ctx *ctx, struct needs *needs, struct eb_error *err)
{
	EB_CLEANUP(eb_map_clear) struct eb_map ids = { 0 };

	for (size_t i = 0; i < needs->count; i++)
		if (needs->chunks[i].status == EB_E_CORRUPT || needs->chunks[i].status == -ENOENT)
			eb_map_put(&ids, eb_id_span(&needs->chunks[i].id), NULL);
	needs->unmarked = !eb_damage_mark(ctx, needs->io->meta, &ids);
	if (!needs->unmarked || !err)
		return EB_E_CORRUPT;

	struct eb_error found = *err;

	return eb_error_advise(err, EB_E_CORRUPT, found.remedy,
			       "%s, and etcd took no mark of that, so a save may not repair it",
			       found.cause);
}

static int apply_patch(const struct eb_io *io, const struct eb_chunk_ref *ref, struct eb_span base,
		       struct eb_span patch, struct eb_buf *plain, struct eb_error *err)
{
	if (eb_ref_apply_patch(io->ns->keys.coding.cipher, ref, base, patch, plain))
		return 0;
	return eb_wanted_error(&(struct eb_wanted){ .id = ref->patch, .status = EB_E_CORRUPT },
			       err);
}

static int assemble(struct needs *needs, const struct eb_chunk_ref *refs, size_t count,
		    struct eb_buf *plain, struct eb_error *err)
{
	struct eb_wanted *next = needs->chunks;
	int r = 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		struct eb_wanted *own = next++;

		if (!eb_ref_is_patch(&refs[i])) {
			plain[i] = own->plain;
			own->plain = (struct eb_buf){ 0 };
			continue;
		}

		struct eb_wanted *base = needs->bases[i] ? NULL : next++;

		r = apply_patch(needs->io, &refs[i],
				base ? eb_buf_span(&base->plain) : eb_cached_bytes(needs->bases[i]),
				eb_buf_span(&own->plain), &plain[i], err);
		own->status = r;
		/* A chunk that is read alone may be about to be edited, and patched again. */
		if (base && count == 1)
			needs->bases[i] = eb_cache_add(needs->io->cache, &base->id, &base->plain);
	}
	return r;
}

/* `unmarked` is for a survey, and otherwise NULL. */
static int load(const struct eb_ctx *ctx, const struct eb_source *source,
		const struct eb_chunk_ref *refs, size_t count, struct eb_buf *plain, bool *unmarked,
		struct eb_error *err)
{
	EB_CLEANUP(needs_clear)
	struct needs needs = { .io = source->io, .past_cache = unmarked != NULL };

	assert(count <= EB_CONTENT_BATCH);
	for (size_t i = 0; i < count; i++) {
		const struct eb_chunk_ref *ref = &refs[i];
		enum eb_chunk_kind kind = eb_ref_content_kind(ref);

		if (!eb_ref_is_patch(ref)) {
			need(&needs, &ref->id, kind);
			continue;
		}
		need(&needs, &ref->patch, EB_CHUNK_PATCH);
		needs.bases[i] = eb_cache_find(source->io->cache, &ref->base);
		if (!needs.bases[i])
			need(&needs, &ref->base, kind);
	}

	int r = fetch_needs(ctx, source, &needs, err);

	if (r == 0)
		r = assemble(&needs, refs, count, plain, err);
	for (size_t i = 0; r < 0 && i < count; i++)
		eb_buf_clear(&plain[i]);
	if (r == EB_E_CORRUPT)
		r = mark_damage(ctx, &needs, err);
	if (unmarked)
		*unmarked = needs.unmarked;
	return r;
}

int eb_content_load(const struct eb_ctx *ctx, const struct eb_source *source,
		    const struct eb_chunk_ref *refs, size_t count, struct eb_buf *plain,
		    struct eb_error *err)
{
	return load(ctx, source, refs, count, plain, NULL, err);
}

void eb_content_survey(const struct eb_ctx *ctx, const struct eb_source *source,
		       const struct eb_chunk_ref *refs, size_t count, size_t first)
{
	bool unmarked = false;
	int r = 0;

	for (size_t done = 0; done < count && !unmarked && (r == 0 || r == EB_E_CORRUPT);) {
		struct eb_buf plain[EB_CONTENT_BATCH] = { 0 };
		size_t at = (first + done) % count;
		size_t size = EB_MIN(count - EB_MAX(at, done), EB_CONTENT_BATCH);

		r = load(ctx, source, refs + at, size, plain, &unmarked, NULL);
		for (size_t i = 0; i < size; i++)
			eb_buf_clear(&plain[i]);
		done += size;
	}
}

int eb_content_get(const struct eb_ctx *ctx, const struct eb_source *source,
		   const struct eb_chunk_ref *refs, size_t count, struct eb_cached **chunks,
		   struct eb_error *err)
{
	struct eb_cache *cache = source->io->cache;
	struct eb_buf plain[EB_CONTENT_BATCH] = { 0 };
	struct eb_chunk_ref missing[EB_CONTENT_BATCH];
	size_t missing_count = 0;

	assert(count <= EB_CONTENT_BATCH);
	for (size_t i = 0; i < count; i++) {
		chunks[i] = eb_cache_find(cache, &refs[i].id);
		if (!chunks[i])
			missing[missing_count++] = refs[i];
	}

	int r = missing_count ? eb_content_load(ctx, source, missing, missing_count, plain, err)
			      : 0;

	if (r < 0) {
		eb_content_release(source->io, chunks, count);
		return r;
	}
	for (size_t i = 0, next = 0; i < count; i++)
		if (!chunks[i])
			chunks[i] = eb_cache_add(cache, &refs[i].id, &plain[next++]);
	return 0;
}

void eb_content_release(struct eb_io *io, struct eb_cached **chunks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (chunks[i])
			eb_cache_release(io->cache, EB_TAKE(chunks[i]));
}
