/* writer.c - the caller's thread copies and cuts; the pool stores whole segments (pipeline.h). */
#include "store/write/writer.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "store/read/examine.h"
#include "store/write/commit.h"
#include "store/write/extents.h"
#include "store/write/manifests.h"
#include "store/write/pipeline.h"
#include "store/write/similar.h"

/* Bytes are cut a slice at a time, while the processor's cache still has them. That also bounds
 * what is copied again when a segment ends. */
#define SLICE (64 * EB_KIB)
#define SEGMENT_BYTES (768 * EB_KIB)
#define SEGMENT_CAPACITY (SEGMENT_BYTES + EB_CHUNK_MAX + SLICE)

struct eb_writer {
	struct eb_io *io;
	struct eb_name name;
	struct eb_reader *base;
	struct eb_encoder encoder;
	struct eb_generation content;
	struct eb_pipeline pipeline;
	uint64_t size;
	size_t searched;		 /* uncut bytes in which no chunk ends */
	size_t expected;		 /* the size that the next chunk had in the base, or 0 */
	size_t last_piece;		 /* its size */
	const struct eb_chunk_ref *held; /* the base's last chunk, kept if none follows */
	struct eb_state_scan scan;
	struct eb_extent unscanned; /* the last stretch of the base that was borrowed unread */
	bool scanned_enough;	    /* content.state is settled */
	bool prepared;
	bool finished;
	bool committed;
};

struct eb_writer *eb_writer_new_within(struct eb_io *io, struct eb_upload *upload,
				       struct eb_reader *base)
{
	struct eb_writer *writer = EB_NEW(struct eb_writer);

	writer->io = io;
	writer->base = base && eb_reader_size(base) > 0 ? eb_reader_share(base) : NULL;
	eb_encoder_init(&writer->encoder, io, upload);
	eb_pipeline_init(&writer->pipeline, &writer->encoder);
	return writer;
}

struct eb_writer *eb_writer_new(struct eb_io *io, const struct eb_name *name,
				struct eb_reader *base)
{
	struct eb_writer *writer = eb_writer_new_within(io, NULL, base);

	writer->name = *name;
	return writer;
}

void eb_writer_free(struct eb_writer *writer)
{
	if (!writer)
		return;
	eb_pipeline_clear(&writer->pipeline);
	eb_encoder_clear(&writer->encoder);
	eb_reader_close(writer->base);
	free(writer);
}

uint64_t eb_writer_size(const struct eb_writer *writer)
{
	return writer->size;
}

bool eb_writer_failed(const struct eb_writer *writer)
{
	return atomic_load(&writer->pipeline.cancelled);
}

static int outcome(struct eb_writer *writer, int r, const struct eb_error *why,
		   struct eb_error *err)
{
	return eb_pipeline_outcome(&writer->pipeline, r, why, err);
}

/* Settles on a base before the first piece is stored. Any base that cannot be read is none. */
static int prepare(const struct eb_ctx *ctx, struct eb_writer *writer, bool is_long,
		   struct eb_error *err)
{
	const struct eb_buf *start = &writer->pipeline.filling->bytes;
	const struct eb_layout *layout = NULL;
	int r = eb_namespace_require_writable(writer->io->ns, err);

	if (r < 0 || writer->prepared)
		return r;
	r = eb_namespace_read_damage(ctx, writer->io->ns, err);
	if (r < 0)
		return r;
	writer->prepared = true;
	writer->content.sketch =
		eb_sketch_of(eb_span_of(start->data, EB_MIN(start->size, EB_SKETCH_INPUT)));
	if (!writer->base && writer->size > 0 && !writer->encoder.shares_upload)
		r = eb_find_similar(ctx, writer->io, &writer->name, &writer->content.sketch,
				    writer->size, &writer->base, err);
	if (r == 0 && writer->base && is_long && !writer->encoder.shares_upload)
		r = eb_reader_hold(ctx, writer->base, true, err);
	if (r == 0 && writer->base)
		r = eb_reader_layout(ctx, writer->base, &layout, err);
	if (r == 0 && writer->base)
		writer->encoder.delta_base =
			eb_delta_base_new(eb_reader_source(writer->base), layout);
	return r == EB_E_CORRUPT || eb_lost_race(r) || r == EB_E_TOO_NEW ? 0 : r;
}

static size_t uncut_bytes(const struct eb_writer *writer)
{
	return writer->pipeline.filling->bytes.size - writer->pipeline.filling->cut;
}

static void add_piece(struct eb_writer *writer, size_t size)
{
	struct eb_segment *segment = writer->pipeline.filling;

	assert(segment->count < EB_COUNT(segment->pieces));
	segment->pieces[segment->count++] =
		(struct eb_piece){ eb_encoder_reserve(&writer->encoder),
				   writer->size - uncut_bytes(writer), size };
	segment->cut += size;
	writer->last_piece = size;
}

/* If the base is known to have the first uncut bytes as a chunk, they need go no further. */
static bool borrow_piece(struct eb_writer *writer, size_t size)
{
	struct eb_segment *segment = writer->pipeline.filling;
	uint8_t *start = segment->bytes.data + segment->cut;
	size_t uncut = uncut_bytes(writer);
	const struct eb_chunk_ref *old =
		writer->encoder.delta_base
			? eb_delta_base_recall(writer->encoder.delta_base, eb_span_of(start, size),
					       writer->size - uncut, &writer->expected)
			: NULL;

	if (!old)
		return false;
	eb_encoder_borrow(&writer->encoder, old);
	memmove(start, start + size, uncut - size);
	segment->bytes.size -= size;
	writer->last_piece = size;
	return true;
}

/* The same bytes are cut alike, so while the base's chunks follow in order, nothing is searched. */
static int cut_pieces(const struct eb_ctx *ctx, struct eb_writer *writer, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && uncut_bytes(writer) >= writer->expected) {
		if (writer->expected > 0 && borrow_piece(writer, writer->expected))
			continue;

		struct eb_segment *segment = writer->pipeline.filling;
		struct eb_span uncut =
			eb_span_of(segment->bytes.data + segment->cut, uncut_bytes(writer));
		size_t size = eb_cut(writer->io->ns->keys.coding.cipher, uncut, writer->searched);

		writer->searched = size > 0 ? 0 : uncut.size;
		if (size == 0)
			break;
		if (!borrow_piece(writer, size))
			add_piece(writer, size);
		if (segment->cut < SEGMENT_BYTES)
			continue;
		r = prepare(ctx, writer, true, err);
		if (r == 0)
			r = eb_pipeline_dispatch(ctx, &writer->pipeline, SEGMENT_CAPACITY, err);
	}
	return r;
}

/* Cuts what was waiting for the rest of an expected chunk. */
static int stop_expecting(const struct eb_ctx *ctx, struct eb_writer *writer, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && writer->expected > 0) {
		writer->expected = 0;
		r = cut_pieces(ctx, writer, err);
	}
	return r;
}

/* Brings the scan past the chunks that were borrowed unread. The base's record spares that where
 * they are all of the file, or are the start of one that is no state. */
static int scan_borrowed(const struct eb_ctx *ctx, struct eb_writer *writer, struct eb_error *err)
{
	struct eb_extent stretch = writer->unscanned;

	writer->unscanned = (struct eb_extent){ 0 };
	if (stretch.start == stretch.end || writer->scanned_enough)
		return 0;

	const struct eb_generation *base = eb_reader_generation(writer->base);
	bool is_start = stretch.start == 0 && writer->scan.offset == 0;
	bool is_all = writer->finished && stretch.end == base->root.size &&
		      base->state.kind != EB_STATE_UNKNOWN;

	if (is_start && (is_all || (base->state.kind == EB_STATE_NONE && base->state.whole))) {
		writer->content.state = base->state;
		writer->scanned_enough = true;
		return 0;
	}

	int r = eb_examine_stretch(ctx, writer->base, stretch.start, stretch.end, &writer->scan,
				   err);

	writer->scanned_enough = r == EB_E_CORRUPT; /* and so it goes unrecorded */
	return r == EB_E_CORRUPT ? 0 : r;
}

/* Takes in up to SLICE bytes that have been put after the filling segment's own. */
static int take_slice(const struct eb_ctx *ctx, struct eb_writer *writer, size_t size,
		      struct eb_error *err)
{
	struct eb_segment *segment = writer->pipeline.filling;

	if (size > EB_FILE_MAX - writer->size)
		return eb_file_too_large(err);

	int r = scan_borrowed(ctx, writer, err);

	if (r < 0)
		return r;
	if (!writer->scanned_enough)
		eb_state_scan_feed(&writer->scan,
				   eb_span_of(segment->bytes.data + segment->bytes.size, size));
	segment->bytes.size += size;
	writer->size += size;
	return cut_pieces(ctx, writer, err);
}

static int take_bytes(struct eb_span bytes, void *context, struct eb_error *err)
{
	const struct eb_writer_feed *feed = context;
	struct eb_writer *writer = feed->writer;
	int r = 0;

	for (size_t done = 0; r == 0 && done < bytes.size; done += SLICE) {
		size_t size = EB_MIN(bytes.size - done, SLICE);

		memcpy(eb_buf_reserve(&writer->pipeline.filling->bytes, size), bytes.data + done,
		       size);
		r = take_slice(feed->ctx, writer, size, err);
	}
	return r;
}

/* More bytes follow. A file's last chunk ended for no reason in its content, so it is cut anew. */
static int carry_on(const struct eb_ctx *ctx, struct eb_writer *writer, struct eb_error *err)
{
	const struct eb_chunk_ref *held = writer->held;
	int r = outcome(writer, 0, NULL, err);

	if (r == 0 && writer->finished)
		return eb_error_set(err, -EINVAL, "the file has been ended by a commit");
	if (r < 0 || !held)
		return r;
	writer->held = NULL;
	writer->size -= held->size;
	writer->unscanned.end -= held->size;
	return eb_reader_lend(ctx, writer->base, eb_reader_size(writer->base) - held->size,
			      held->size, take_bytes, &(struct eb_writer_feed){ ctx, writer }, err);
}

int eb_writer_write(const struct eb_ctx *ctx, struct eb_writer *writer, const void *data,
		    size_t size, struct eb_error *err)
{
	struct eb_error why = { 0 };
	int r = size > 0 ? carry_on(ctx, writer, &why) : 0;

	if (r == 0)
		r = take_bytes(eb_span_of(data, size), &(struct eb_writer_feed){ ctx, writer },
			       &why);
	return outcome(writer, r, &why, err);
}

int eb_writer_write_zeros(const struct eb_ctx *ctx, struct eb_writer *writer, uint64_t size,
			  struct eb_error *err)
{
	static const uint8_t zeros[SLICE];
	uint64_t end = writer->size + size;
	/* From here on the last piece is all zeros, and so each that follows would be cut alike. */
	uint64_t steady = writer->size + 2 * EB_CHUNK_MAX;
	int r = size > EB_FILE_MAX - writer->size ? eb_file_too_large(err) : 0;

	while (r == 0 && writer->size < end) {
		if (writer->size < steady || end - writer->size < writer->last_piece) {
			r = eb_writer_write(ctx, writer, zeros, EB_MIN(end - writer->size, SLICE),
					    err);
			continue;
		}
		eb_encoder_repeat_last(&writer->encoder, writer->last_piece);
		writer->size += writer->last_piece;
	}
	return r;
}

int eb_writer_sink(struct eb_span bytes, void *context, struct eb_error *err)
{
	const struct eb_writer_feed *feed = context;

	return eb_writer_write(feed->ctx, feed->writer, bytes.data, bytes.size, err);
}

int eb_writer_write_from(const struct eb_ctx *ctx, struct eb_writer *writer, int fd,
			 eb_progress *progress, void *context, struct eb_error *err)
{
	struct eb_error why = { 0 };
	int r = carry_on(ctx, writer, &why);

	while (r == 0) {
		ssize_t size =
			read(fd, eb_buf_reserve(&writer->pipeline.filling->bytes, SLICE), SLICE);

		if (eb_ctx_cancelled(ctx))
			r = eb_error_set(&why, -EINTR, "interrupted; no file was changed");
		else if (size < 0 && errno != EINTR)
			r = eb_error_errno(&why, "read");
		else if (size == 0)
			break;
		else if (size > 0)
			r = take_slice(ctx, writer, (size_t)size, &why);
		if (progress)
			progress(writer->size, context);
	}
	return outcome(writer, r, &why, err);
}

/* Writes what one chunk of the base has of a stretch, and moves *offset past it. */
static int write_ref(const struct eb_ctx *ctx, struct eb_writer *writer,
		     const struct eb_layout *layout, uint64_t *offset, uint64_t end,
		     struct eb_error *err)
{
	size_t index = eb_layout_find(layout, *offset);
	const struct eb_chunk_ref *ref = &layout->refs[index];
	uint64_t start = *offset;
	int r = writer->prepared ? 0 : eb_namespace_read_damage(ctx, writer->io->ns, err);

	if (r == 0)
		r = stop_expecting(ctx, writer, err);
	if (r < 0)
		return r;
	*offset = EB_MIN(end, layout->offsets[index + 1]);
	if (uncut_bytes(writer) > 0 || *offset - start < ref->size ||
	    eb_ref_is_damaged(writer->io, ref))
		return eb_reader_lend(ctx, writer->base, start, *offset - start, take_bytes,
				      &(struct eb_writer_feed){ ctx, writer }, err);
	if (ref->size > EB_FILE_MAX - writer->size)
		return eb_file_too_large(err);

	bool is_first = writer->size == 0;

	r = prepare(ctx, writer, layout->count > 1, err);
	if (r == 0 && start != writer->unscanned.end) {
		r = scan_borrowed(ctx, writer, err);
		writer->unscanned.start = start;
	}
	writer->unscanned.end = *offset;
	if (is_first && index == 0)
		writer->content.sketch = eb_reader_generation(writer->base)->sketch;
	if (index + 1 == layout->count)
		writer->held = ref;
	else
		eb_encoder_borrow(&writer->encoder, ref);
	writer->size += ref->size;
	return r;
}

int eb_writer_write_base(const struct eb_ctx *ctx, struct eb_writer *writer, uint64_t offset,
			 uint64_t size, struct eb_error *err)
{
	const struct eb_layout *layout = NULL;
	struct eb_error why = { 0 };
	uint64_t end = offset + size;
	int r = 0;

	if (size > 0) {
		assert(writer->base && end <= eb_reader_size(writer->base));
		r = carry_on(ctx, writer, &why);
		if (r == 0)
			r = eb_reader_layout(ctx, writer->base, &layout, &why);
		while (r == 0 && offset < end)
			r = write_ref(ctx, writer, layout, &offset, end, &why);
	}
	return outcome(writer, r, &why, err);
}

static int finish(const struct eb_ctx *ctx, struct eb_writer *writer, struct eb_error *err)
{
	int r = prepare(ctx, writer, false, err);

	writer->finished = true;
	if (r == 0)
		r = stop_expecting(ctx, writer, err);
	if (r == 0)
		r = scan_borrowed(ctx, writer, err);
	if (!writer->scanned_enough)
		writer->content.state = eb_state_scan_result(&writer->scan);
	if (writer->held)
		eb_encoder_borrow(&writer->encoder, writer->held);
	if (uncut_bytes(writer) > 0)
		add_piece(writer, uncut_bytes(writer));
	if (r == 0)
		r = eb_encoder_store(ctx, &writer->encoder, writer->pipeline.filling, true, err);
	if (r == 0)
		r = eb_pipeline_drain(ctx, &writer->pipeline, err);
	if (r < 0)
		return r;
	eb_encoder_finish(&writer->encoder);
	r = eb_manifests_store(ctx, &writer->encoder, &writer->content.root, err);
	if (r == 0 && !writer->encoder.shares_upload)
		r = eb_upload_end(ctx, writer->encoder.upload, err);
	if (r == 0)
		writer->content.added_bytes = eb_upload_added_bytes(writer->encoder.upload);
	return r;
}

int eb_writer_finish(const struct eb_ctx *ctx, struct eb_writer *writer, struct eb_error *err)
{
	struct eb_error why = { 0 };
	int r = outcome(writer, 0, NULL, err);

	return r < 0 || writer->finished ? r
					 : outcome(writer, finish(ctx, writer, &why), &why, err);
}

const struct eb_generation *eb_writer_content(const struct eb_writer *writer)
{
	return &writer->content;
}

void eb_writer_make_dry(struct eb_writer *writer)
{
	writer->encoder.dry = true;
	writer->scanned_enough = true;
	eb_upload_make_dry(writer->encoder.upload);
}

static int measure_dry(const struct eb_ctx *ctx, struct eb_writer *writer, uint64_t *bytes,
		       struct eb_error *err)
{
	int r = eb_writer_finish(ctx, writer, err);

	*bytes = writer->content.added_bytes;
	return r;
}

int eb_writer_measure(const struct eb_ctx *ctx, struct eb_writer *writer, uint64_t *bytes,
		      struct eb_error *err)
{
	if (writer->encoder.dry)
		return measure_dry(ctx, writer, bytes, err);

	EB_AUTO(eb_writer_free)
	struct eb_writer *rest = eb_writer_new(writer->io, &writer->name, writer->base);
	const struct eb_buf *unsent = &writer->pipeline.filling->bytes;

	eb_writer_make_dry(rest);
	rest->size = writer->size - unsent->size;
	rest->prepared = writer->prepared && !writer->base; /* none was found */
	(void)eb_pipeline_drain(ctx, &writer->pipeline, NULL);

	int r = outcome(writer, 0, NULL, err);

	if (r == 0)
		r = eb_writer_write(ctx, rest, unsent->data, unsent->size, err);
	if (r == 0)
		r = measure_dry(ctx, rest, bytes, err);
	if (r == 0)
		*bytes += eb_upload_waiting_bytes(writer->encoder.upload);
	return r;
}

int eb_writer_commit(const struct eb_ctx *ctx, struct eb_writer *writer, const struct eb_save *save,
		     struct eb_entry *entry, struct eb_reader **reader, struct eb_error *err)
{
	int r = eb_writer_finish(ctx, writer, err);

	if (r == 0 && writer->committed)
		return eb_error_set(err, -EINVAL, "this writer has committed; open another");
	if (r == 0)
		r = eb_commit(ctx, &writer->encoder,
			      writer->base ? eb_reader_source(writer->base) : NULL,
			      &writer->content, save, entry, reader, err);
	writer->committed = r == 0 || r == EB_E_OUTCOME_UNKNOWN;
	return r;
}
