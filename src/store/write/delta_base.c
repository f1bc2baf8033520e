#include "store/write/delta_base.h"

#include "base/map.h"

/* How far from where it is expected a chunk is looked for by its edges. */
#define SEARCH_ITEMS 2048

/* After this many patches in a row came to nothing, only every so many chunks is tried. */
#define MISSES_TOLERATED 3
#define RETRY_EVERY 32

struct eb_basis {
	const struct eb_source *source;
	const struct eb_layout *layout;
	struct eb_map contents; /* id -> const struct eb_item */
	struct eb_map stored;	/* a set of ids */
	_Atomic int64_t drift;	/* old offset less new, at the latest chunk that was recognised */
	atomic_uint misses;
	atomic_uint passed_over;
};

struct eb_basis *eb_basis_new(const struct eb_source *source, const struct eb_layout *layout)
{
	struct eb_basis *basis = EB_NEW(struct eb_basis);

	basis->source = source;
	basis->layout = layout;
	for (size_t i = 0; i < layout->count; i++) {
		struct eb_item *item = &layout->items[i];

		eb_map_put(&basis->contents, eb_id_span(&item->id), item);
		if (item->kind == EB_ITEM_PATCH)
			eb_map_put(&basis->stored, eb_id_span(&item->base), NULL);
	}
	for (size_t i = 0; i < layout->manifest_count; i++)
		eb_map_put(&basis->stored, eb_id_span(&layout->manifests[i]), NULL);
	return basis;
}

void eb_basis_free(struct eb_basis *basis)
{
	if (!basis)
		return;
	eb_map_clear(&basis->contents);
	eb_map_clear(&basis->stored);
	free(basis);
}

const struct eb_source *eb_basis_source(const struct eb_basis *basis)
{
	return basis->source;
}

bool eb_item_is_damaged(struct eb_io *io, const struct eb_item *item)
{
	if (item->kind != EB_ITEM_PATCH)
		return eb_namespace_is_damaged(io->ns, &item->id);
	return eb_namespace_is_damaged(io->ns, &item->base) ||
	       eb_namespace_is_damaged(io->ns, &item->patch);
}

static void recognise(struct eb_basis *basis, const struct eb_item *old, uint64_t offset)
{
	uint64_t old_offset = basis->layout->offsets[old - basis->layout->items];

	atomic_store(&basis->drift, (int64_t)old_offset - (int64_t)offset);
	atomic_store(&basis->misses, 0);
}

bool eb_basis_borrow(struct eb_basis *basis, struct eb_item *item, uint64_t offset)
{
	const struct eb_item *old = eb_map_get(&basis->contents, eb_id_span(&item->id));

	if (!old || old->size != item->size || eb_item_is_damaged(basis->source->io, old))
		return eb_basis_stores(basis, &item->id);
	recognise(basis, old, offset);
	*item = *old;
	return true;
}

bool eb_basis_stores(const struct eb_basis *basis, const struct eb_id *id)
{
	return eb_map_has(&basis->stored, eb_id_span(id)) &&
	       !eb_namespace_is_damaged(basis->source->io->ns, id);
}

static uint64_t shared_bytes(const struct eb_item *old, const struct eb_item *item)
{
	bool head = old->edges.head == item->edges.head;
	bool tail = old->edges.tail == item->edges.tail;

	return head || tail ? EB_MIN(old->size, item->size) + (head && tail) : 0;
}

/* The item with an edge in common that can share most, the nearest to `expected` among equals. */
static const struct eb_item *match_edges(const struct eb_layout *layout, const struct eb_item *item,
					 size_t expected)
{
	const struct eb_item *best = NULL;
	uint64_t best_bytes = 0;

	for (size_t step = 0; step <= 2 * EB_MIN(SEARCH_ITEMS, layout->count); step++) {
		/* An index before the first wraps round, and so is past the last. */
		size_t index = step % 2 ? expected + (step + 1) / 2 : expected - step / 2;
		uint64_t bytes =
			index < layout->count ? shared_bytes(&layout->items[index], item) : 0;

		if (bytes > best_bytes) {
			best = &layout->items[index];
			best_bytes = bytes;
		}
	}
	return best;
}

bool eb_basis_guess(struct eb_basis *basis, const struct eb_item *item, uint64_t offset,
		    struct eb_id *base)
{
	const struct eb_layout *layout = basis->layout;
	int64_t middle = (int64_t)(offset + item->size / 2) + atomic_load(&basis->drift);

	if (layout->count == 0)
		return false;

	size_t expected = eb_layout_find(layout, (uint64_t)EB_MAX(middle, 0));
	const struct eb_item *old = match_edges(layout, item, expected);

	if (old)
		recognise(basis, old, offset);
	else if (atomic_load(&basis->misses) < MISSES_TOLERATED ||
		 atomic_fetch_add(&basis->passed_over, 1) % RETRY_EVERY == RETRY_EVERY - 1)
		old = &layout->items[expected];
	/* A patch can be small only if the old chunk has most of the new one's bytes. */
	if (!old || old->size < item->size / 2)
		return false;
	*base = old->kind == EB_ITEM_PATCH ? old->base : old->id;
	return !eb_namespace_is_damaged(basis->source->io->ns, base);
}

void eb_basis_score(struct eb_basis *basis, bool patched)
{
	if (patched)
		atomic_store(&basis->misses, 0);
	else
		atomic_fetch_add(&basis->misses, 1);
}
