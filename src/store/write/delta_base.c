#include "store/write/delta_base.h"

#include <string.h>

#include "base/map.h"
#include "chunk/checksum.h"

/* How far from where it is expected a chunk is looked for by its boundaries. */
#define SEARCH_REFS 2048

/* After this many patches in a row came to nothing, only every so many chunks is tried. */
#define MISSES_TOLERATED 3
#define RETRY_EVERY 32

struct eb_delta_base {
	const struct eb_source *source;
	const struct eb_layout *layout;
	struct eb_map contents; /* id -> const struct eb_chunk_ref */
	struct eb_map stored;	/* a set of ids */
	_Atomic int64_t drift;	/* old offset less new, at the latest chunk that was recognised */
	atomic_uint misses;
	atomic_uint passed_over;
};

struct eb_delta_base *eb_delta_base_new(const struct eb_source *source,
					const struct eb_layout *layout)
{
	struct eb_delta_base *delta_base = EB_NEW(struct eb_delta_base);

	delta_base->source = source;
	delta_base->layout = layout;
	for (size_t i = 0; i < layout->count; i++) {
		struct eb_chunk_ref *ref = &layout->refs[i];

		eb_map_put(&delta_base->contents, eb_id_span(&ref->id), ref);
		if (ref->kind == EB_REF_PATCH)
			eb_map_put(&delta_base->stored, eb_id_span(&ref->base), NULL);
	}
	for (size_t i = 0; i < layout->manifest_count; i++)
		eb_map_put(&delta_base->stored, eb_id_span(&layout->manifests[i]), NULL);
	return delta_base;
}

void eb_delta_base_free(struct eb_delta_base *delta_base)
{
	if (!delta_base)
		return;
	eb_map_clear(&delta_base->contents);
	eb_map_clear(&delta_base->stored);
	free(delta_base);
}

const struct eb_source *eb_delta_base_source(const struct eb_delta_base *delta_base)
{
	return delta_base->source;
}

bool eb_ref_is_damaged(struct eb_io *io, const struct eb_chunk_ref *ref)
{
	if (!eb_ref_is_patch(ref))
		return eb_namespace_is_damaged(io->ns, &ref->id);
	return eb_namespace_is_damaged(io->ns, &ref->base) ||
	       eb_namespace_is_damaged(io->ns, &ref->patch);
}

static void recognise(struct eb_delta_base *delta_base, const struct eb_chunk_ref *old,
		      uint64_t offset)
{
	uint64_t old_offset = delta_base->layout->offsets[old - delta_base->layout->refs];

	atomic_store(&delta_base->drift, (int64_t)old_offset - (int64_t)offset);
	atomic_store(&delta_base->misses, 0);
}

static const struct eb_chunk_ref *find(struct eb_delta_base *delta_base, const struct eb_id *id,
				       uint64_t size, uint64_t offset)
{
	const struct eb_chunk_ref *old = eb_map_get(&delta_base->contents, eb_id_span(id));

	if (!old || old->size != size || eb_ref_is_damaged(delta_base->source->io, old))
		return NULL;
	recognise(delta_base, old, offset);
	return old;
}

bool eb_delta_base_borrow(struct eb_delta_base *delta_base, struct eb_chunk_ref *ref,
			  uint64_t offset)
{
	const struct eb_chunk_ref *old = find(delta_base, &ref->id, ref->size, offset);

	if (old)
		*ref = *old;
	return old || eb_delta_base_stores(delta_base, &ref->id);
}

void eb_remember_id(struct eb_io *io, struct eb_span plain, const struct eb_id *id)
{
	if (!io->ids || plain.size < EB_CHUNK_MIN)
		return;

	struct eb_id checksum = eb_checksum_of(io->ns->keys.coding.cipher, plain);

	eb_cache_offer(io->ids, &checksum, eb_id_span(id));
}

static bool recall_id(struct eb_io *io, struct eb_span plain, struct eb_id *id)
{
	if (!io->ids)
		return false;

	struct eb_id checksum = eb_checksum_of(io->ns->keys.coding.cipher, plain);
	struct eb_cached *known = eb_cache_find(io->ids, &checksum);

	if (!known)
		return false;
	memcpy(id->bytes, eb_cached_bytes(known).data, EB_ID_SIZE);
	eb_cache_release(io->ids, known);
	return true;
}

const struct eb_chunk_ref *eb_delta_base_recall(struct eb_delta_base *delta_base,
						struct eb_span plain, uint64_t offset,
						size_t *next_size)
{
	const struct eb_layout *layout = delta_base->layout;
	struct eb_id id;
	const struct eb_chunk_ref *old = recall_id(delta_base->source->io, plain, &id)
						 ? find(delta_base, &id, plain.size, offset)
						 : NULL;

	/* The last chunk ended for no reason in its content, so it says nothing of the next cut. */
	*next_size =
		old && (size_t)(old - layout->refs) + 2 < layout->count ? (size_t)old[1].size : 0;
	return old;
}

bool eb_delta_base_stores(const struct eb_delta_base *delta_base, const struct eb_id *id)
{
	return eb_map_has(&delta_base->stored, eb_id_span(id)) &&
	       !eb_namespace_is_damaged(delta_base->source->io->ns, id);
}

static uint64_t shared_bytes(const struct eb_chunk_ref *old, const struct eb_chunk_ref *ref)
{
	bool head = old->boundaries.head == ref->boundaries.head;
	bool tail = old->boundaries.tail == ref->boundaries.tail;

	return head || tail ? EB_MIN(old->size, ref->size) + (head && tail) : 0;
}

/* The chunk with a boundary in common that can share most; of equals, the nearest to `expected`. */
static const struct eb_chunk_ref *match_boundaries(const struct eb_layout *layout,
						   const struct eb_chunk_ref *ref, size_t expected)
{
	const struct eb_chunk_ref *best = NULL;
	uint64_t best_bytes = 0;

	for (size_t step = 0; step <= 2 * EB_MIN(SEARCH_REFS, layout->count); step++) {
		/* An index before the first wraps round, and so is past the last. */
		size_t index = step % 2 ? expected + (step + 1) / 2 : expected - step / 2;
		uint64_t bytes =
			index < layout->count ? shared_bytes(&layout->refs[index], ref) : 0;

		if (bytes > best_bytes) {
			best = &layout->refs[index];
			best_bytes = bytes;
		}
	}
	return best;
}

bool eb_delta_base_guess(struct eb_delta_base *delta_base, const struct eb_chunk_ref *ref,
			 uint64_t offset, struct eb_id *base)
{
	const struct eb_layout *layout = delta_base->layout;
	int64_t middle = (int64_t)(offset + ref->size / 2) + atomic_load(&delta_base->drift);

	if (layout->count == 0)
		return false;

	size_t expected = eb_layout_find(layout, (uint64_t)EB_MAX(middle, 0));
	const struct eb_chunk_ref *old = match_boundaries(layout, ref, expected);

	if (old)
		recognise(delta_base, old, offset);
	else if (atomic_load(&delta_base->misses) < MISSES_TOLERATED ||
		 atomic_fetch_add(&delta_base->passed_over, 1) % RETRY_EVERY == RETRY_EVERY - 1)
		old = &layout->refs[expected];
	/* A patch can be small only if the old chunk has most of the new one's bytes. */
	if (!old || old->size < ref->size / 2)
		return false;
	*base = *eb_ref_whole_chunk(old);
	return !eb_namespace_is_damaged(delta_base->source->io->ns, base);
}

void eb_delta_base_score(struct eb_delta_base *delta_base, bool patched)
{
	if (patched)
		atomic_store(&delta_base->misses, 0);
	else
		atomic_fetch_add(&delta_base->misses, 1);
}
