#include "store/write/encode.h"

#include <errno.h>

#include "chunk/patch.h"

/* Below this, sending a chunk again costs less than asking whether etcd has it. */
#define ASK_FROM (32 * EB_KIB)

/* Asking about every segment of a new file slows its save by a tenth. So the longer a run of new
 * bytes, the more goes unasked. What is sent needlessly stays within this share of the run, and
 * what the other workers send before an answer comes. */
#define UNASKED_SHARE 4
#define UNASKED_MAX (8 * EB_MIB)

/* A patch must be this many times smaller than the whole chunk would be. Each later edit sends the
 * patch again, larger, so this is also where a chunk is stored whole once more. */
#define PATCH_GAIN 4
#define PATCH_FROM EB_KIB

/* A patch this many times smaller than the plain bytes is taken without compressing those. */
#define PATCH_PLAINLY_SMALL 128

/* A piece that is in neither the file so far nor the base. */
struct novelty {
	struct eb_item item;
	struct eb_span plain;
	const struct eb_piece *piece;
	struct eb_cached *base;
	bool adopted;
};

void eb_pieces_init(struct eb_pieces *pieces, struct eb_io *io)
{
	*pieces = (struct eb_pieces){ .io = io, .upload = eb_upload_new(io) };
	pthread_mutex_init(&pieces->mutex, NULL);
}

void eb_pieces_clear(struct eb_pieces *pieces)
{
	eb_upload_free(pieces->upload);
	eb_basis_free(pieces->basis);
	eb_layout_clear(&pieces->layout);
	eb_map_clear_with(&pieces->first_index, free);
	pthread_mutex_destroy(&pieces->mutex);
}

size_t eb_pieces_reserve(struct eb_pieces *pieces)
{
	EB_GUARD(&pieces->mutex);

	EB_PUSH(pieces->layout.items, pieces->layout.count, (struct eb_item){ 0 });
	return pieces->layout.count - 1;
}

static void place(struct eb_pieces *pieces, size_t index, const struct eb_item *item)
{
	EB_GUARD(&pieces->mutex);

	pieces->layout.items[index] = *item;
}

void eb_pieces_borrow(struct eb_pieces *pieces, const struct eb_item *item)
{
	atomic_store(&pieces->borrowed, true);
	place(pieces, eb_pieces_reserve(pieces), item);
}

/* A repeat is left with its id and no kind, since how the first is stored may not be known yet. */
static bool is_repeat(struct eb_pieces *pieces, const struct eb_id *id, size_t index)
{
	EB_GUARD(&pieces->mutex);

	if (!eb_map_has(&pieces->first_index, eb_id_span(id))) {
		eb_map_put(&pieces->first_index, eb_id_span(id), eb_memdup(&index, sizeof(index)));
		return false;
	}
	pieces->layout.items[index].id = *id;
	return true;
}

/* Places the pieces that need nothing sent, and returns how many do. */
static size_t sift(struct eb_pieces *pieces, const struct eb_segment *segment, bool remember,
		   struct novelty *novelties)
{
	const uint8_t *bytes = segment->bytes.data;
	size_t count = 0;

	for (size_t i = 0; i < segment->count; bytes += segment->pieces[i++].size) {
		const struct eb_piece *piece = &segment->pieces[i];
		struct eb_span plain = eb_span_of(bytes, piece->size);
		struct eb_item item = { .kind = EB_ITEM_DATA,
					.size = piece->size,
					.id = eb_id_of(pieces->io->ns->keys.coding.cipher,
						       EB_CHUNK_DATA, plain),
					.edges = eb_edges_of(plain) };

		if (remember)
			eb_cache_offer(pieces->io->cache, &item.id, plain);
		if (pieces->basis && eb_basis_borrow(pieces->basis, &item, piece->offset)) {
			atomic_store(&pieces->borrowed, true);
			place(pieces, piece->index, &item);
		} else if (!is_repeat(pieces, &item.id, piece->index)) {
			novelties[count++] =
				(struct novelty){ .item = item, .plain = plain, .piece = piece };
		}
	}
	return count;
}

static bool is_worth_asking(struct eb_pieces *pieces, size_t bytes)
{
	EB_GUARD(&pieces->mutex);

	if (bytes < ASK_FROM)
		return false;
	pieces->unasked += bytes;
	if (pieces->unasked <= EB_MIN(pieces->new_run / UNASKED_SHARE, UNASKED_MAX))
		return false;
	pieces->new_run += pieces->unasked;
	pieces->unasked = 0;
	return true;
}

static void end_new_run(struct eb_pieces *pieces)
{
	EB_GUARD(&pieces->mutex);

	pieces->new_run = 0;
}

static int adopt(const struct eb_ctx *ctx, struct eb_pieces *pieces, struct novelty *novelties,
		 size_t count, struct eb_error *err)
{
	struct eb_id ids[EB_CONTENT_BATCH];
	bool adopted[EB_CONTENT_BATCH] = { false };
	size_t bytes = 0;

	for (size_t i = 0; i < count; i++) {
		ids[i] = novelties[i].item.id;
		bytes += novelties[i].plain.size;
	}
	if (!is_worth_asking(pieces, bytes))
		return 0;

	int r = eb_upload_adopt(ctx, pieces->upload, ids, count, adopted, err);

	for (size_t i = 0; i < count; i++) {
		novelties[i].adopted = adopted[i];
		if (adopted[i])
			end_new_run(pieces);
	}
	return r;
}

/* Reads the chunks that the novelties were probably edited from, in one call. */
static int fetch_bases(const struct eb_ctx *ctx, struct eb_pieces *pieces,
		       struct novelty *novelties, size_t count, struct eb_error *err)
{
	struct eb_cached *chunks[EB_CONTENT_BATCH] = { 0 };
	struct novelty *owners[EB_CONTENT_BATCH];
	struct eb_item bases[EB_CONTENT_BATCH];
	size_t base_count = 0;

	if (!pieces->basis || pieces->io->ns->keys.coding.codec != EB_CODEC_ZSTD)
		return 0;
	for (size_t i = 0; i < count; i++) {
		struct novelty *novelty = &novelties[i];
		struct eb_item base = { .kind = EB_ITEM_DATA };

		/* A damaged chunk is repaired by storing it whole. */
		if (novelty->adopted || novelty->plain.size < PATCH_FROM ||
		    eb_namespace_is_damaged(pieces->io->ns, &novelty->item.id) ||
		    !eb_basis_guess(pieces->basis, &novelty->item, novelty->piece->offset,
				    &base.id))
			continue;
		novelty->item.base = base.id;
		owners[base_count] = novelty;
		bases[base_count++] = base;
	}
	if (base_count == 0)
		return 0;

	int r = eb_content_get(ctx, eb_basis_source(pieces->basis), bases, base_count, chunks, err);

	for (size_t i = 0; i < base_count; i++)
		owners[i]->base = chunks[i];
	/* A base that cannot be read only means that there is no patch. */
	return r == -ETIMEDOUT || r == -EINTR ? r : 0;
}

/* Fills `stored` with a patch and makes the item say so, or else with the whole chunk. */
static void encode(struct eb_pieces *pieces, struct novelty *novelty, struct eb_buf *stored)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf patch = { 0 };
	const struct eb_io *io = pieces->io;
	struct eb_item *item = &novelty->item;
	struct eb_span plain = novelty->plain;
	struct eb_span base = novelty->base ? eb_cached_bytes(novelty->base) : eb_span_of(NULL, 0);

	/* A patch keeps its base stored, which a much smaller chunk is not worth. */
	bool patched = base.size > 0 && base.size <= PATCH_GAIN * plain.size &&
		       eb_patch_make(base, plain, plain.size / PATCH_GAIN, &patch);

	if (!patched || patch.size > plain.size / PATCH_PLAINLY_SMALL) {
		eb_chunk_encode(&io->ns->keys.coding, EB_CHUNK_DATA, &item->id, plain, stored);
		patched = patched && patch.size <= stored->size / PATCH_GAIN;
	}
	if (novelty->base)
		eb_basis_score(pieces->basis, patched);
	if (!patched) {
		item->base = (struct eb_id){ 0 };
		return;
	}
	atomic_store(&pieces->borrowed, true);
	item->kind = EB_ITEM_PATCH;
	item->patch = eb_id_of(io->ns->keys.coding.cipher, EB_CHUNK_PATCH, eb_buf_span(&patch));
	eb_buf_clear(stored);
	eb_chunk_encode(&io->ns->keys.coding, EB_CHUNK_PATCH, &item->patch, eb_buf_span(&patch),
			stored);
}

static int store_novelty(const struct eb_ctx *ctx, struct eb_pieces *pieces,
			 struct novelty *novelty, struct eb_error *err)
{
	struct eb_item *item = &novelty->item;
	struct eb_buf stored = { 0 };
	int r = 0;

	if (!novelty->adopted) {
		encode(pieces, novelty, &stored);
		r = eb_upload_add(ctx, pieces->upload,
				  item->kind == EB_ITEM_PATCH ? &item->patch : &item->id, &stored,
				  err);
	}
	place(pieces, novelty->piece->index, item);
	return r;
}

int eb_pieces_store(const struct eb_ctx *ctx, struct eb_pieces *pieces,
		    const struct eb_segment *segment, bool remember, struct eb_error *err)
{
	struct novelty novelties[EB_CONTENT_BATCH];
	size_t count = sift(pieces, segment, remember, novelties);
	int r = adopt(ctx, pieces, novelties, count, err);

	if (r == 0)
		r = fetch_bases(ctx, pieces, novelties, count, err);
	for (size_t i = 0; i < count; i++) {
		if (r == 0)
			r = store_novelty(ctx, pieces, &novelties[i], err);
		eb_content_release(pieces->io, &novelties[i].base, 1);
	}
	return r;
}

static int store_manifest(const struct eb_ctx *ctx, struct eb_pieces *pieces,
			  const struct eb_manifest *manifest, struct eb_error *err)
{
	struct eb_buf stored = { 0 };
	bool adopted = false;
	int r = 0;

	if (pieces->basis && eb_basis_stores(pieces->basis, &manifest->id)) {
		atomic_store(&pieces->borrowed, true);
		return 0;
	}
	eb_cache_offer(pieces->io->cache, &manifest->id, eb_buf_span(&manifest->plain));
	/* Only a file whose chunks etcd had is likely to find its manifests there too. */
	if (eb_upload_has_adopted(pieces->upload))
		r = eb_upload_adopt(ctx, pieces->upload, &manifest->id, 1, &adopted, err);
	if (r < 0 || adopted)
		return r;
	eb_chunk_encode(&pieces->io->ns->keys.coding, EB_CHUNK_MANIFEST, &manifest->id,
			eb_buf_span(&manifest->plain), &stored);
	return eb_upload_add(ctx, pieces->upload, &manifest->id, &stored, err);
}

int eb_pieces_finish(const struct eb_ctx *ctx, struct eb_pieces *pieces, struct eb_item *root,
		     struct eb_error *err)
{
	struct eb_layout *layout = &pieces->layout;
	int r = 0;

	for (size_t i = 0; i < layout->count; i++) {
		struct eb_item *item = &layout->items[i];

		if (item->kind == EB_ITEM_NONE)
			*item = layout->items[*(size_t *)eb_map_get(&pieces->first_index,
								    eb_id_span(&item->id))];
	}

	EB_AUTO_FREE struct eb_manifest *manifests =
		eb_layout_build(pieces->io->ns->keys.coding.cipher, layout, root);

	for (size_t i = 0; i < layout->manifest_count; i++) {
		if (r == 0)
			r = store_manifest(ctx, pieces, &manifests[i], err);
		eb_buf_clear(&manifests[i].plain);
	}
	return r < 0 ? r : eb_upload_end(ctx, pieces->upload, err);
}
