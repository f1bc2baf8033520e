#include "store/write/encode.h"

#include <errno.h>

#include "store/read/stored.h"

#include "chunk/patch.h"

/* Below this, sending a chunk again costs less than asking whether etcd has it. */
#define ASK_FROM (32 * EB_KIB)
#define UNASKED_PATCH (4 * EB_KIB)

/* Asking about every segment of a new file slows its save by a tenth. So the longer a run of new
 * bytes, the more goes unasked. What is sent needlessly stays within this share of the run, and
 * what the other workers send before an answer comes. */
#define UNASKED_SHARE 4
#define UNASKED_MAX (8 * EB_MIB)

#define PATCH_FROM EB_KIB
/* Below this, a patch is not worth a round trip for its base. */
#define FETCH_BASE_FROM (16 * EB_KIB)

/* A patch this many times smaller than the plain bytes is taken without compressing those. */
#define PATCH_PLAINLY_SMALL 128

#define SMALLEST_UNTIL (4 * EB_MIB)
#define SMALLER_UNTIL (16 * EB_MIB)

/* A piece that is in neither the file so far nor the base. */
struct new_chunk {
	struct eb_chunk_ref ref;
	struct eb_span plain;
	const struct eb_piece *piece;
	struct eb_cached *base;
	struct eb_buf stored; /* once it has been encoded */
	bool adopted;
};

void eb_encoder_init(struct eb_encoder *encoder, struct eb_io *io, struct eb_upload *shared)
{
	*encoder = (struct eb_encoder){ .io = io,
					.upload = shared ? shared : eb_upload_new(io),
					.shares_upload = shared != NULL };
	pthread_mutex_init(&encoder->mutex, NULL);
}

void eb_encoder_clear(struct eb_encoder *encoder)
{
	if (!encoder->shares_upload)
		eb_upload_free(encoder->upload);
	eb_delta_base_free(encoder->delta_base);
	eb_layout_clear(&encoder->layout);
	eb_map_clear_with(&encoder->first_index, free);
	pthread_mutex_destroy(&encoder->mutex);
}

size_t eb_encoder_reserve(struct eb_encoder *encoder)
{
	EB_LOCK_SCOPE(&encoder->mutex);

	EB_PUSH(encoder->layout.refs, encoder->layout.count, (struct eb_chunk_ref){ 0 });
	return encoder->layout.count - 1;
}

static void place(struct eb_encoder *encoder, size_t index, const struct eb_chunk_ref *ref)
{
	EB_LOCK_SCOPE(&encoder->mutex);

	encoder->layout.refs[index] = *ref;
}

void eb_encoder_borrow(struct eb_encoder *encoder, const struct eb_chunk_ref *ref)
{
	atomic_store(&encoder->borrowed, true);
	place(encoder, eb_encoder_reserve(encoder), ref);
}

/* Such a piece is left with its size and no kind. */
void eb_encoder_repeat_last(struct eb_encoder *encoder, size_t size)
{
	place(encoder, eb_encoder_reserve(encoder), &(struct eb_chunk_ref){ .size = size });
}

/* A repeat is left with its id and no kind, since how the first is stored may not be known yet. */
static bool is_repeat(struct eb_encoder *encoder, const struct eb_id *id, size_t index)
{
	EB_LOCK_SCOPE(&encoder->mutex);

	if (!eb_map_has(&encoder->first_index, eb_id_span(id))) {
		eb_map_put(&encoder->first_index, eb_id_span(id), eb_memdup(&index, sizeof(index)));
		return false;
	}
	encoder->layout.refs[index].id = *id;
	return true;
}

/* Places the pieces that need nothing sent, and returns how many do. */
static size_t sift(struct eb_encoder *encoder, const struct eb_segment *segment, bool remember,
		   struct new_chunk *new_chunks)
{
	const uint8_t *bytes = segment->bytes.data;
	size_t count = 0;

	for (size_t i = 0; i < segment->count; bytes += segment->pieces[i++].size) {
		const struct eb_piece *piece = &segment->pieces[i];
		struct eb_span plain = eb_span_of(bytes, piece->size);
		struct eb_chunk_ref ref = { .kind = EB_REF_DATA,
					    .size = piece->size,
					    .id = eb_id_of(encoder->io->ns->keys.coding.cipher,
							   EB_CHUNK_DATA, plain),
					    .boundaries = eb_boundary_hashes_of(plain) };

		eb_remember_id(encoder->io, plain, &ref.id);
		if (remember)
			eb_cache_offer(encoder->io->cache, &ref.id, plain);
		if (encoder->delta_base &&
		    eb_delta_base_borrow(encoder->delta_base, &ref, piece->offset)) {
			atomic_store(&encoder->borrowed, true);
			place(encoder, piece->index, &ref);
		} else if (!is_repeat(encoder, &ref.id, piece->index)) {
			new_chunks[count++] =
				(struct new_chunk){ .ref = ref, .plain = plain, .piece = piece };
		}
	}
	return count;
}

static bool is_worth_asking(struct eb_encoder *encoder, size_t bytes)
{
	EB_LOCK_SCOPE(&encoder->mutex);

	if (bytes < ASK_FROM)
		return false;
	encoder->unasked += bytes;
	if (encoder->unasked <= EB_MIN(encoder->new_run / UNASKED_SHARE, UNASKED_MAX))
		return false;
	encoder->new_run += encoder->unasked;
	encoder->unasked = 0;
	return true;
}

static void end_new_run(struct eb_encoder *encoder)
{
	EB_LOCK_SCOPE(&encoder->mutex);

	encoder->new_run = 0;
}

static int adopt(const struct eb_ctx *ctx, struct eb_encoder *encoder, struct new_chunk *new_chunks,
		 size_t count, struct eb_error *err)
{
	struct new_chunk *asked[EB_CONTENT_BATCH];
	struct eb_id ids[EB_CONTENT_BATCH];
	bool adopted[EB_CONTENT_BATCH] = { false };
	size_t asked_count = 0;
	size_t bytes = 0;

	for (size_t i = 0; i < count; i++) {
		if (new_chunks[i].ref.kind == EB_REF_PATCH &&
		    new_chunks[i].stored.size < UNASKED_PATCH)
			continue;
		asked[asked_count] = &new_chunks[i];
		ids[asked_count++] = new_chunks[i].ref.id;
		bytes += new_chunks[i].plain.size;
	}
	if (!is_worth_asking(encoder, bytes))
		return 0;

	int r = eb_upload_adopt(ctx, encoder->upload, ids, asked_count, adopted, err);

	for (size_t i = 0; i < asked_count; i++) {
		asked[i]->adopted = adopted[i];
		if (adopted[i])
			end_new_run(encoder);
	}
	return r;
}

/* Reads the chunks that the new chunks were probably edited from, in one call. */
static int fetch_bases(const struct eb_ctx *ctx, struct eb_encoder *encoder,
		       struct new_chunk *new_chunks, size_t count, struct eb_error *err)
{
	struct eb_cached *chunks[EB_CONTENT_BATCH] = { 0 };
	struct new_chunk *owners[EB_CONTENT_BATCH];
	struct eb_chunk_ref bases[EB_CONTENT_BATCH];
	size_t base_count = 0;

	if (!encoder->delta_base || encoder->io->ns->keys.coding.codec != EB_CODEC_ZSTD)
		return 0;
	for (size_t i = 0; i < count; i++) {
		struct new_chunk *new_chunk = &new_chunks[i];
		struct eb_chunk_ref base = { .kind = EB_REF_DATA };

		/* A damaged chunk is repaired by storing it whole. */
		if (new_chunk->plain.size < PATCH_FROM ||
		    eb_namespace_is_damaged(encoder->io->ns, &new_chunk->ref.id) ||
		    !eb_delta_base_guess(encoder->delta_base, &new_chunk->ref,
					 new_chunk->piece->offset, &base.id))
			continue;
		if (new_chunk->plain.size < FETCH_BASE_FROM && !encoder->dry &&
		    !eb_chunk_is_cached(encoder->io, &base.id))
			continue;
		new_chunk->ref.base = base.id;
		owners[base_count] = new_chunk;
		bases[base_count++] = base;
	}
	if (base_count == 0)
		return 0;

	int r = eb_content_get(ctx, eb_delta_base_source(encoder->delta_base), bases, base_count,
			       chunks, err);

	for (size_t i = 0; i < base_count; i++)
		owners[i]->base = chunks[i];
	/* A base that cannot be read only means that there is no patch. */
	return r == -ETIMEDOUT || r == -EINTR ? r : 0;
}

/* Most states are small, and for those the bytes in etcd count for more than the time. */
static enum eb_effort effort_at(uint64_t offset)
{
	if (offset < SMALLEST_UNTIL)
		return EB_EFFORT_SMALLEST;
	return offset < SMALLER_UNTIL ? EB_EFFORT_SMALLER : EB_EFFORT_FASTEST;
}

static void encode_whole(struct eb_encoder *encoder, struct new_chunk *new_chunk)
{
	struct eb_coding coding = encoder->io->ns->keys.coding;

	coding.effort = atomic_load(&encoder->incompressible) ? EB_EFFORT_FASTEST
							      : effort_at(new_chunk->piece->offset);
	eb_chunk_encode(&coding, EB_CHUNK_DATA, &new_chunk->ref.id, new_chunk->plain,
			&new_chunk->stored);
	atomic_store(&encoder->incompressible, new_chunk->stored.size >= new_chunk->plain.size);
}

/* If a patch is worth it, encodes that and makes the chunk ref say so. */
static void try_patch(struct eb_encoder *encoder, struct new_chunk *new_chunk)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf patch = { 0 };
	const struct eb_coding *coding = &encoder->io->ns->keys.coding;
	struct eb_chunk_ref *ref = &new_chunk->ref;
	struct eb_span plain = new_chunk->plain;
	struct eb_span base = eb_cached_bytes(new_chunk->base);
	/* A patch keeps its base stored, which a much smaller chunk is not worth. */
	bool patched = base.size > 0 && (encoder->dry || base.size <= EB_PATCH_GAIN * plain.size) &&
		       eb_patch_make(base, plain, plain.size / EB_PATCH_GAIN, &patch);

	if (patched && patch.size > plain.size / PATCH_PLAINLY_SMALL) {
		encode_whole(encoder, new_chunk);
		patched = patch.size <= new_chunk->stored.size / EB_PATCH_GAIN;
	}
	eb_delta_base_score(encoder->delta_base, patched);
	if (!patched)
		return;
	ref->kind = EB_REF_PATCH;
	ref->patch = eb_id_of(coding->cipher, EB_CHUNK_PATCH, eb_buf_span(&patch));
	eb_buf_clear(&new_chunk->stored);
	eb_chunk_encode(coding, EB_CHUNK_PATCH, &ref->patch, eb_buf_span(&patch),
			&new_chunk->stored);
}

static int store_new_chunk(const struct eb_ctx *ctx, struct eb_encoder *encoder,
			   struct new_chunk *new_chunk, struct eb_error *err)
{
	struct eb_chunk_ref *ref = &new_chunk->ref;
	bool is_patch = ref->kind == EB_REF_PATCH && !new_chunk->adopted;
	const struct eb_id *id = is_patch ? &ref->patch : &ref->id;

	if (is_patch) {
		atomic_store(&encoder->borrowed, true);
	} else {
		ref->kind = EB_REF_DATA;
		ref->base = ref->patch = (struct eb_id){ 0 };
	}
	place(encoder, new_chunk->piece->index, ref);
	if (new_chunk->adopted)
		return 0;
	if (new_chunk->stored.size == 0)
		encode_whole(encoder, new_chunk);
	eb_stored_offer(encoder->io, id, eb_buf_span(&new_chunk->stored), new_chunk->plain.size);
	return eb_upload_add(ctx, encoder->upload, id, &new_chunk->stored, err);
}

int eb_encoder_store(const struct eb_ctx *ctx, struct eb_encoder *encoder,
		     const struct eb_segment *segment, bool remember, struct eb_error *err)
{
	struct new_chunk new_chunks[EB_CONTENT_BATCH];
	size_t count = sift(encoder, segment, remember, new_chunks);
	int r = fetch_bases(ctx, encoder, new_chunks, count, err);

	for (size_t i = 0; i < count; i++) {
		if (new_chunks[i].base)
			try_patch(encoder, &new_chunks[i]);
		eb_content_release(encoder->io, &new_chunks[i].base, 1);
	}
	if (r == 0)
		r = adopt(ctx, encoder, new_chunks, count, err);
	for (size_t i = 0; i < count; i++) {
		if (r == 0)
			r = store_new_chunk(ctx, encoder, &new_chunks[i], err);
		eb_buf_clear(&new_chunks[i].stored);
	}
	return r;
}

void eb_encoder_finish(struct eb_encoder *encoder)
{
	struct eb_layout *layout = &encoder->layout;

	for (size_t i = 0; i < layout->count; i++) {
		struct eb_chunk_ref *ref = &layout->refs[i];

		if (ref->kind == EB_REF_NONE && ref->size > 0)
			*ref = ref[-1];
		else if (ref->kind == EB_REF_NONE)
			*ref = layout->refs[*(size_t *)eb_map_get(&encoder->first_index,
								  eb_id_span(&ref->id))];
	}
}
