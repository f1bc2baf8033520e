/* draft.c - how a draft keeps its content.
 *
 * D1  The content is the first `kept` bytes of `source`, then zeros, with the extents written over
 *     both. Every extent's bytes are in the spool until a commit has landed.
 * D2  The stream is only a head start: it has taken a prefix of the content, and is dropped when
 *     that prefix changes or when it fails.
 * D3  Appends that may have been published are never replayed onto a newer generation, which may
 *     hold them already.
 */
#include "store/write/draft.h"

#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "chunk/cut.h"
#include "store/space/admission.h"
#include "store/write/spool.h"
#include "store/write/writer.h"

#define COPY_BYTES (256 * EB_KIB)
#define MEASURE_TIMEOUT_MS 1000
#define MEASURED_APPEND_MAX (2 * EB_MIB)
#define FRAMING_BYTES 256 /* more than storing adds to a few bytes */

struct eb_draft {
	struct eb_io *io;
	struct eb_name name;
	struct eb_reader *base;	  /* what the name is expected to have */
	struct eb_reader *source; /* the base, unless another file was copied in */
	uint64_t kept;
	uint64_t size;
	struct eb_extents extents;
	struct eb_spool spool;
	struct eb_writer *stream;
	uint64_t unadmitted; /* at most this many stored bytes await admission */
	bool unmeasurable;
	bool changed;
	bool rewrite;
	bool in_doubt; /* a commit of these changes may have landed */
};

static void drop_stream(struct eb_draft *draft)
{
	eb_writer_free(EB_TAKE(draft->stream));
}

static void set_content(struct eb_draft *draft, struct eb_reader *source)
{
	source = eb_reader_share(source);
	drop_stream(draft);
	eb_extents_clear(&draft->extents);
	eb_spool_clear(&draft->spool);
	eb_reader_close(draft->source);
	draft->source = source;
	draft->unadmitted = 0;
	draft->unmeasurable = false;
	draft->size = draft->kept = source ? eb_reader_size(source) : 0;
}

static void set_base(struct eb_draft *draft, struct eb_reader *base)
{
	set_content(draft, base);
	eb_reader_close(draft->base);
	draft->base = eb_reader_share(base);
	draft->changed = draft->rewrite = !base;
	draft->in_doubt = false;
}

struct eb_draft *eb_draft_new(struct eb_io *io, const struct eb_name *name, struct eb_reader *base)
{
	struct eb_draft *draft = EB_NEW(struct eb_draft);

	draft->io = io;
	draft->name = *name;
	eb_spool_init(&draft->spool, io);
	set_base(draft, base);
	return draft;
}

void eb_draft_free(struct eb_draft *draft)
{
	if (draft)
		set_base(draft, NULL);
	free(draft);
}

uint64_t eb_draft_size(const struct eb_draft *draft)
{
	return draft->size;
}

bool eb_draft_changed(const struct eb_draft *draft)
{
	return draft->changed;
}

bool eb_draft_is_rewrite(const struct eb_draft *draft)
{
	return draft->rewrite;
}

struct eb_reader *eb_draft_base(const struct eb_draft *draft)
{
	return draft->base;
}

struct eb_draft_layout eb_draft_layout(const struct eb_draft *draft)
{
	return (struct eb_draft_layout){ draft->source, draft->kept, draft->extents.items,
					 draft->extents.count };
}

enum origin {
	WRITTEN,
	KEPT,
	ZEROS
};

/* Where the bytes at an offset come from, and up to where that holds, within `limit`. */
static enum origin stretch_at(const struct eb_draft *draft, uint64_t offset, uint64_t limit,
			      uint64_t *end)
{
	const struct eb_extent *next = eb_extents_from(&draft->extents, offset);

	if (next && next->start <= offset) {
		*end = EB_MIN(limit, next->end);
		return WRITTEN;
	}
	*end = next ? EB_MIN(limit, next->start) : limit;
	if (offset >= draft->kept)
		return ZEROS;
	*end = EB_MIN(*end, draft->kept);
	return KEPT;
}

ssize_t eb_draft_read(const struct eb_ctx *ctx, struct eb_draft *draft, void *out, size_t size,
		      uint64_t offset, struct eb_error *err)
{
	size = offset < draft->size ? EB_MIN(size, draft->size - offset) : 0;
	for (uint64_t at = offset, end = 0; at < offset + size; at = end) {
		enum origin origin = stretch_at(draft, at, offset + size, &end);
		uint8_t *to = (uint8_t *)out + (at - offset);
		ssize_t r = 0;

		if (origin == WRITTEN)
			r = eb_spool_read(&draft->spool, to, end - at, at, err);
		else if (origin == KEPT)
			r = eb_reader_read(ctx, draft->source, to, end - at, at, err);
		else
			memset(to, 0, end - at);
		if (r < 0)
			return r;
	}
	return (ssize_t)size;
}

static bool is_refusal(int r)
{
	return r == -ENOSPC || r == -EACCES || r == -EROFS;
}

static int feed_stream(const struct eb_ctx *ctx, struct eb_draft *draft, struct eb_span bytes,
		       uint64_t offset, bool is_first, struct eb_error *err)
{
	if (draft->stream && offset < eb_writer_size(draft->stream))
		drop_stream(draft);
	if (is_first && offset == 0 && draft->kept == 0 && !draft->stream)
		draft->stream = eb_writer_new(draft->io, &draft->name, draft->source);
	if (!draft->stream || offset != eb_writer_size(draft->stream))
		return 0;

	int r = eb_writer_write(ctx, draft->stream, bytes.data, bytes.size, err);

	if (r < 0)
		drop_stream(draft);
	return is_refusal(r) ? r : 0;
}

int eb_draft_write(const struct eb_ctx *ctx, struct eb_draft *draft, const void *data, size_t size,
		   uint64_t offset, struct eb_error *err)
{
	bool is_first = draft->extents.count == 0;

	if (offset > EB_FILE_MAX || size > EB_FILE_MAX - offset)
		return eb_file_too_large(err);
	if (size == 0)
		return 0;

	int r = is_first ? eb_space_precheck(ctx, draft->io->meta->space, err) : 0;

	if (is_refusal(r))
		return r;
	/* The stream goes first, so that the pool is at work while we copy. */
	r = feed_stream(ctx, draft, eb_span_of(data, size), offset, is_first, err);
	if (r == 0)
		r = eb_spool_write(&draft->spool, eb_span_of(data, size), offset, err);
	if (r < 0) {
		drop_stream(draft);
		return r;
	}
	eb_extents_add(&draft->extents, offset, offset + size);
	draft->size = EB_MAX(draft->size, offset + size);
	draft->changed = true;
	return 0;
}

int eb_draft_truncate(struct eb_draft *draft, uint64_t size, struct eb_error *err)
{
	if (size > EB_FILE_MAX)
		return eb_file_too_large(err);
	if (size == draft->size)
		return 0;
	if (draft->stream && size < eb_writer_size(draft->stream))
		drop_stream(draft);
	eb_extents_truncate(&draft->extents, size);
	if (draft->extents.count == 0)
		eb_spool_clear(&draft->spool);
	draft->kept = EB_MIN(draft->kept, size);
	draft->size = size;
	draft->changed = true;
	draft->rewrite |= size == 0;
	return 0;
}

void eb_draft_copy(struct eb_draft *draft, struct eb_reader *source)
{
	set_content(draft, source);
	draft->changed = draft->rewrite = true;
}

/* Writes the content from an offset to its end. Kept bytes must be those of the writer's base. */
static int write_rest(const struct eb_ctx *ctx, struct eb_draft *draft, struct eb_writer *writer,
		      uint64_t offset, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf buffer = { 0 };
	int r = 0;

	for (uint64_t end = 0; r == 0 && offset < draft->size; offset = end) {
		enum origin origin = stretch_at(draft, offset, draft->size, &end);

		if (origin != WRITTEN) {
			r = origin == KEPT
				    ? eb_writer_write_base(ctx, writer, offset, end - offset, err)
				    : eb_writer_write_zeros(ctx, writer, end - offset, err);
			continue;
		}
		end = EB_MIN(end, offset + COPY_BYTES);

		uint8_t *bytes = eb_buf_reserve(&buffer, end - offset);
		ssize_t size = eb_draft_read(ctx, draft, bytes, end - offset, offset, err);

		r = size < 0 ? (int)size : eb_writer_write(ctx, writer, bytes, (size_t)size, err);
	}
	return r;
}

static int commit_content(const struct eb_ctx *ctx, struct eb_draft *draft,
			  const struct eb_save *save, bool use_source, struct eb_entry *entry,
			  struct eb_reader **saved, struct eb_error *err)
{
	EB_AUTO(eb_writer_free) struct eb_writer *writer = EB_TAKE(draft->stream);

	if (!writer)
		writer = eb_writer_new(draft->io, &save->name, use_source ? draft->source : NULL);

	int r = write_rest(ctx, draft, writer, eb_writer_size(writer), err);

	return r < 0 ? r : eb_writer_commit(ctx, writer, save, entry, saved, err);
}

static bool only_appends(const struct eb_draft *draft)
{
	uint64_t base_size = draft->base ? eb_reader_size(draft->base) : 0;

	return draft->source == draft->base && draft->kept == base_size &&
	       (draft->extents.count == 0 || draft->extents.items[0].start >= base_size);
}

static int measure(const struct eb_ctx *ctx, struct eb_draft *draft, struct eb_error *err)
{
	if (draft->stream)
		return eb_writer_measure(ctx, draft->stream, &draft->unadmitted, err);

	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(draft->io, &draft->name, draft->source);

	eb_writer_make_dry(writer);

	int r = write_rest(ctx, draft, writer, 0, err);

	return r < 0 ? r : eb_writer_measure(ctx, writer, &draft->unadmitted, err);
}

int eb_draft_require_room(const struct eb_ctx *ctx, struct eb_draft *draft, size_t size,
			  struct eb_error *err)
{
	struct eb_space *space = draft->io->meta->space;
	bool streamed = draft->stream && eb_writer_size(draft->stream) == draft->size;
	bool appended = !draft->stream && only_appends(draft) &&
			draft->size - draft->kept <= MEASURED_APPEND_MAX;
	struct eb_error why = { 0 };

	/* The chunk that an append extends may have to be stored anew. */
	if (draft->unadmitted == 0)
		draft->unadmitted = EB_MIN(draft->kept, EB_CHUNK_MAX);
	draft->unadmitted += size + FRAMING_BYTES;
	if (draft->unmeasurable || !(streamed || appended) ||
	    draft->unadmitted <= eb_space_known_room(space))
		return 0;

	int r = measure(EB_CTX_WITH_TIMEOUT(ctx, MEASURE_TIMEOUT_MS), draft, &why);

	if (r == 0 && draft->unadmitted > 0)
		r = eb_space_require(ctx, space, draft->unadmitted, &why);
	if (r == -ENOSPC)
		return eb_error_copy(err, r, &why);
	draft->unmeasurable = r < 0; /* the commit will say why */
	return 0;
}

static int append_to_newest(const struct eb_ctx *ctx, struct eb_draft *draft, struct eb_save *save,
			    struct eb_entry *entry, struct eb_reader **saved, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *newest = NULL;
	int r = eb_reader_open(ctx, draft->io, &save->name, 0, &newest, err);

	if (r < 0 && r != -ENOENT)
		return r;

	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(draft->io, &save->name, newest);

	save->expected = newest ? eb_reader_generation(newest)->id : 0;
	r = newest ? eb_writer_write_base(ctx, writer, 0, eb_reader_size(newest), err) : 0;
	if (r == 0)
		r = write_rest(ctx, draft, writer, draft->kept, err);
	return r < 0 ? r : eb_writer_commit(ctx, writer, save, entry, saved, err);
}

static int replay_appends(const struct eb_ctx *ctx, struct eb_draft *draft, struct eb_save *save,
			  struct eb_entry *entry, struct eb_reader **saved, struct eb_error *err)
{
	int64_t deadline_ms = eb_monotonic_ms() + eb_etcd_timeout_ms(draft->io->ns->etcd);
	uint64_t tried = 0;
	int r = 0;

	/* A refusal that is not about a newer generation will not go away. */
	do {
		tried = save->expected;
		r = append_to_newest(ctx, draft, save, entry, saved, err);
	} while ((eb_lost_race(r) || r == EB_E_CHUNKS_LOST) && save->expected != tried &&
		 eb_monotonic_ms() < deadline_ms);
	return r;
}

int eb_draft_commit(const struct eb_ctx *ctx, struct eb_draft *draft, const struct eb_save *save,
		    enum eb_race race, struct eb_entry *entry, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *saved = NULL;
	struct eb_save terms = *save;

	/* D2: what failed the upload, perhaps long ago, need not fail the commit. */
	if (draft->stream && eb_writer_failed(draft->stream))
		drop_stream(draft);

	bool streamed = draft->stream != NULL;

	terms.expect = race == EB_RACE_REPLACE ? EB_EXPECT_ANYTHING : EB_EXPECT_ID;
	terms.expected = draft->base ? eb_reader_generation(draft->base)->id : 0;

	int r = commit_content(ctx, draft, &terms, true, entry, &saved, err);

	/* We still have every byte that was written, so lost chunks can be sent again. */
	if (r == EB_E_CHUNKS_LOST && (streamed || draft->kept == 0))
		r = commit_content(ctx, draft, &terms, draft->kept > 0, entry, &saved, err);
	if (eb_lost_race(r) && race == EB_RACE_APPEND && only_appends(draft) && !draft->in_doubt)
		r = replay_appends(ctx, draft, &terms, entry, &saved, err);
	draft->in_doubt |= r == EB_E_OUTCOME_UNKNOWN; /* D3 */
	if (r < 0)
		return r;
	draft->name = save->name;
	eb_spool_clear_soon(&draft->spool);
	set_base(draft, saved);
	return 0;
}
