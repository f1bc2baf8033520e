#include "store/read/reader.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "store/format/protobuf.h"
#include "store/read/pin.h"
#include "store/read/stored.h"
#include "store/txn/name_cache.h"

#define PREFETCH_BATCH_BYTES EB_MIB
#define PREFETCH_BATCH_REFS 8
#define WINDOW_MIN (2 * EB_MIB)
#define FETCH_GROWTH 16
#define PASSING_FROM (4 * EB_MIB)
#define GATHERED_MAX 16
#define OPEN_TRIES 8

/* A prefetch runs to the pool's timeout, not its reader's, and may be queued behind slow uploads.
 * So after this long the reader fetches the chunk itself. */
#define LOADER_TIMEOUT_MS 1000

/* The kernel's own read-ahead arrives a little out of order. */
#define NEARBY_REFS 4

struct eb_reader {
	atomic_size_t users;
	atomic_bool surveyed;
	struct eb_source source;
	struct eb_generation generation;

	pthread_mutex_t mutex;	 /* guards all below, and is never held across a call to etcd */
	struct eb_layout layout; /* fixed once it has offsets */
	bool holding;
	uint64_t pin;
	struct eb_cached *held;
	bool prefetching;
	size_t run_start; /* the chunks read in order so far */
	size_t position;
	size_t ahead;	/* the first chunk not yet asked for */
	size_t fetched; /* the same, in its stored form */
};

struct eb_reader *eb_reader_new(struct eb_io *io, const struct eb_name *name,
				const struct eb_generation *generation, int64_t revision)
{
	struct eb_reader *reader = EB_NEW(struct eb_reader);

	atomic_init(&reader->users, 1);
	reader->source =
		(struct eb_source){ io, *name, generation->root, revision, generation->number };
	eb_generation_copy(&reader->generation, generation);
	pthread_mutex_init(&reader->mutex, NULL);
	return reader;
}

struct eb_reader *eb_reader_share(struct eb_reader *reader)
{
	if (reader)
		atomic_fetch_add(&reader->users, 1);
	return reader;
}

void eb_reader_close(struct eb_reader *reader)
{
	if (!reader || atomic_fetch_sub(&reader->users, 1) > 1)
		return;

	struct eb_io *io = reader->source.io;

	if (reader->prefetching)
		atomic_fetch_sub(&io->prefetchers, 1);
	eb_pin_drop(io, reader->pin);
	eb_cache_release(io->cache, reader->held);
	eb_layout_clear(&reader->layout);
	eb_generation_clear(&reader->generation);
	pthread_mutex_destroy(&reader->mutex);
	free(reader);
}

static bool begin_holding(struct eb_reader *reader)
{
	EB_LOCK_SCOPE(&reader->mutex);
	bool first = !reader->holding;

	reader->holding = true;
	return first;
}

int eb_reader_hold(const struct eb_ctx *ctx, struct eb_reader *reader, bool late,
		   struct eb_error *err)
{
	const struct eb_source *source = &reader->source;
	struct eb_cached *held = NULL;
	uint64_t pin = 0;
	int r = 0;

	if (source->root.kind == EB_REF_NONE || !begin_holding(reader))
		return 0;
	if (source->root.size <= EB_UNPINNED_MAX && !eb_ref_is_manifest(&source->root))
		r = eb_content_get(ctx, source, &source->root, 1, &held, err);
	else if (late)
		pin = eb_pin_later(source->io, &source->root);
	else
		r = eb_pin_take(ctx, source->io, &source->root, &pin, err);

	EB_LOCK_SCOPE(&reader->mutex);

	reader->pin = pin;
	reader->held = held;
	/* A damaged file can be opened, to be overwritten; reading it fails. */
	return r == EB_E_CORRUPT ? 0 : r;
}

void eb_reader_adopt(struct eb_reader *reader, struct eb_layout *layout, uint64_t pin)
{
	reader->layout = *layout;
	*layout = (struct eb_layout){ 0 };
	reader->holding = true;
	reader->pin = pin;
	if (!pin)
		reader->held = eb_cache_find(reader->source.io->cache, &reader->source.root.id);
}

int eb_reader_open_generation(const struct eb_ctx *ctx, struct eb_io *io,
			      const struct eb_name *name, const struct eb_generation *generation,
			      int64_t revision, struct eb_reader **out, struct eb_error *err)
{
	if (eb_is_bundle(generation))
		return eb_error_advise(err, -EISDIR, EB_REMEDY_GET_BUNDLE, "it is a bundle");

	EB_AUTO(eb_reader_close)
	struct eb_reader *reader = eb_reader_new(io, name, generation, revision);
	int r = eb_reader_hold(ctx, reader, io->ns->config.pins_late, err);

	if (r == 0)
		*out = EB_TAKE(reader);
	return r;
}

static int current_generation(const struct eb_name_state *state, struct eb_generation *generation,
			      struct eb_error *err)
{
	int r = eb_require_entry(state, err);

	eb_generation_copy(generation, &state->entry.generation);
	if (r == 0 && S_ISDIR(state->entry.mode))
		return eb_error_advise(err, -EISDIR, EB_REMEDY_GET_BUNDLE,
				       "it is a directory; name a file in it");
	if (r == 0 && !S_ISREG(state->entry.mode))
		return eb_error_set(err, -ENXIO, "it is not a regular file, so it has no content");
	return r;
}

int eb_reader_open(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
		   uint64_t number, struct eb_reader **out, struct eb_error *err)
{
	int r = EB_E_COLLECTED;

	for (int i = 0; r == EB_E_COLLECTED && i < OPEN_TRIES; i++) {
		EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
		EB_CLEANUP(eb_generation_clear) struct eb_generation generation = { 0 };

		r = eb_name_look(i == 0 ? ctx : EB_CTX_READS_SINCE(ctx, 0), io->meta, name, &state,
				 err);
		if (r < 0)
			return r;

		int64_t revision = state.revision;

		r = number > 0 ? eb_find_generation(ctx, io->meta, &state, number, &generation,
						    &revision, err)
			       : current_generation(&state, &generation, err);
		if (r == 0)
			r = eb_reader_open_generation(ctx, io, name, &generation, revision, out,
						      err);
	}
	return r;
}

const struct eb_generation *eb_reader_generation(const struct eb_reader *reader)
{
	return &reader->generation;
}

uint64_t eb_reader_size(const struct eb_reader *reader)
{
	return reader->source.root.size;
}

const struct eb_source *eb_reader_source(const struct eb_reader *reader)
{
	return &reader->source;
}

static bool has_layout(struct eb_reader *reader)
{
	EB_LOCK_SCOPE(&reader->mutex);

	return reader->layout.offsets != NULL;
}

int eb_reader_layout(const struct eb_ctx *ctx, struct eb_reader *reader,
		     const struct eb_layout **layout, struct eb_error *err)
{
	EB_CLEANUP(eb_layout_clear) struct eb_layout loaded = { 0 };

	*layout = &reader->layout;
	if (has_layout(reader))
		return 0;

	int r = eb_layout_load(ctx, &reader->source, &loaded, err);
	EB_LOCK_SCOPE(&reader->mutex);

	if (r == 0 && !reader->layout.offsets) {
		reader->layout = loaded;
		loaded = (struct eb_layout){ 0 };
	}
	return r;
}

/* Chunks whose places in the cache we have claimed, and must fill. */
struct load {
	struct eb_source source;
	struct eb_chunk_ref refs[PREFETCH_BATCH_REFS];
	struct eb_cached *chunks[PREFETCH_BATCH_REFS];
	size_t count;
};

static void run_load(const struct eb_ctx *ctx, struct load *load)
{
	struct eb_cache *cache = load->source.io->cache;
	struct eb_buf plain[PREFETCH_BATCH_REFS] = { 0 };
	struct eb_error err = { 0 };
	int r = eb_content_load(ctx, &load->source, load->refs, load->count, plain, &err);

	err.code = r;
	for (size_t i = 0; i < load->count; i++) {
		if (r < 0)
			eb_cache_fail(cache, load->chunks[i], &err);
		else
			eb_cache_fill(cache, load->chunks[i], &plain[i]);
	}
}

static void run_prefetch(void *argument)
{
	EB_AUTO_FREE struct load *load = argument;

	run_load(EB_CTX_CANCELLED_BY(&load->source.io->closing), load);
	eb_content_release(load->source.io, load->chunks, load->count);
}

static void prefetch_batch(struct eb_reader *reader, size_t end)
{
	EB_AUTO_FREE struct load *load = EB_NEW(struct load);
	struct eb_io *io = reader->source.io;
	uint64_t bytes = 0;

	load->source = reader->source;
	while (reader->ahead < end && bytes < PREFETCH_BATCH_BYTES &&
	       load->count < PREFETCH_BATCH_REFS) {
		const struct eb_chunk_ref *ref = &reader->layout.refs[reader->ahead++];
		bool must_load = false;
		struct eb_cached *chunk = eb_cache_claim(io->cache, &ref->id, &must_load);

		bytes += ref->size;
		if (!must_load) {
			eb_cache_release(io->cache, chunk);
			continue;
		}
		load->refs[load->count] = *ref;
		load->chunks[load->count++] = chunk;
	}
	if (load->count > 0)
		eb_pool_submit(io->pool, run_prefetch, EB_TAKE(load));
}

/* Keeps `window` bytes of the file on their way from etcd, asking for a quarter or more at a time.
 */
static void fetch_ahead(struct eb_reader *reader, size_t index, size_t end, uint64_t window)
{
	const struct eb_layout *layout = &reader->layout;
	uint64_t until = layout->offsets[index] + window;
	size_t first = EB_MAX(reader->fetched, reader->ahead);

	if (first >= end || layout->offsets[first] + window / 4 > until)
		return;
	reader->fetched =
		layout->offsets[end] <= until + window / 4 ? end : eb_layout_find(layout, until);
	if (reader->fetched > first)
		eb_stored_fetch_ahead(reader->source.io, layout->refs + first,
				      reader->fetched - first);
}

/* Notes that a chunk is being read, and if that is in order, asks for those that follow, up to
 * `end`. Unless the caller is sure to read that far, the window grows with the run. It stays within
 * this reader's share of the cache. Returns the bytes read in order so far. */
static uint64_t prefetch(struct eb_reader *reader, size_t index, size_t end, bool is_sure)
{
	struct eb_io *io = reader->source.io;
	const uint64_t *offsets = reader->layout.offsets;
	EB_LOCK_SCOPE(&reader->mutex);

	if (index + NEARBY_REFS < reader->position || index > reader->position + NEARBY_REFS)
		reader->run_start = reader->position = reader->ahead = reader->fetched = index;
	reader->position = EB_MAX(reader->position, index);
	reader->ahead = EB_MAX(reader->ahead, index + 1);

	uint64_t run = offsets[index] - offsets[EB_MIN(reader->run_start, index)];

	if (reader->ahead >= end || (index > 0 && run == 0))
		return run;
	if (!reader->prefetching)
		atomic_fetch_add(&io->prefetchers, 1);
	reader->prefetching = true;

	uint64_t share = io->ns->config.cache_bytes / 3 * 2 / atomic_load(&io->prefetchers);
	uint64_t far = is_sure ? share : EB_MIN(share, FETCH_GROWTH * run);
	uint64_t window = EB_MAX(WINDOW_MIN, EB_MIN(share / 8 * 3, 4 * run));

	/* Bytes that did not shrink would only pass through more memory. */
	if (far > window && reader->generation.added_bytes < reader->source.root.size / 2)
		fetch_ahead(reader, index, end, far);
	while (reader->ahead < end &&
	       offsets[reader->ahead] + PREFETCH_BATCH_BYTES <= offsets[index] + window)
		prefetch_batch(reader, end);
	return run;
}

static int acquire(const struct eb_ctx *ctx, struct eb_reader *reader,
		   const struct eb_chunk_ref *ref, struct eb_cached **chunk, struct eb_error *err)
{
	struct eb_cache *cache = reader->source.io->cache;

	for (;;) {
		bool must_load = false;

		*chunk = eb_cache_claim(cache, &ref->id, &must_load);
		if (must_load)
			run_load(ctx, &(struct load){ reader->source, { *ref }, { *chunk }, 1 });

		int r = eb_cache_wait(ctx, cache, *chunk, LOADER_TIMEOUT_MS, err);

		if (r == EB_STILL_LOADING) {
			must_load = true;
			eb_cache_release(cache, *chunk);
			r = eb_content_get(ctx, &reader->source, ref, 1, chunk, err);
		}
		if (r == 0 && eb_cached_bytes(*chunk).size == ref->size)
			return 0;
		eb_cache_release(cache, *chunk);
		if (r == 0)
			return eb_record_refuse(err, EB_E_CORRUPT, "manifest");
		/* Another's failure may have been about another chunk, or another generation. */
		if (must_load || r == -ETIMEDOUT || eb_ctx_cancelled(ctx))
			return r;
	}
}

/* Part of one chunk, in use. */
struct loan {
	struct eb_cached *chunk;
	struct eb_span bytes;
	bool passing; /* part of a run too long for the cache to be of use to it */
};

/* Borrows from `offset` up to `end` or the end of that chunk. With `read_on`, the caller may well
 * ask for what follows `end`. */
static int borrow(const struct eb_ctx *ctx, struct eb_reader *reader, uint64_t offset, uint64_t end,
		  bool read_on, struct loan *loan, struct eb_error *err)
{
	const struct eb_layout *layout = NULL;
	int r = eb_reader_layout(ctx, reader, &layout, err);

	if (r < 0)
		return r;

	size_t index = eb_layout_find(layout, offset);
	const struct eb_chunk_ref *ref = &layout->refs[index];
	uint64_t run =
		prefetch(reader, index,
			 read_on ? layout->count : eb_layout_find(layout, end - 1) + 1, !read_on);

	r = acquire(ctx, reader, ref, &loan->chunk, err);
	/* A read ends at the first damage, but one save of the right bytes should repair it all. */
	if (r == EB_E_CORRUPT && layout->count > 1 && !atomic_exchange(&reader->surveyed, true))
		eb_content_survey(ctx, &reader->source, layout->refs, layout->count, index);
	if (r < 0)
		return r;
	loan->bytes =
		eb_span_of(eb_cached_bytes(loan->chunk).data + (offset - layout->offsets[index]),
			   EB_MIN(end, layout->offsets[index + 1]) - offset);
	/* A chunk that repeats, as in a run of zeros, is wanted again at once. */
	loan->passing = run > PASSING_FROM &&
			!(index + 1 < layout->count && eb_id_equal(&ref->id, &ref[1].id));
	return 0;
}

static void give_back(const struct eb_reader *reader, const struct loan *loan)
{
	eb_cache_release_spent(reader->source.io->cache, loan->chunk,
			       loan->passing ? loan->bytes.size : 0);
}

static int lend(const struct eb_ctx *ctx, struct eb_reader *reader, uint64_t offset, uint64_t end,
		bool read_on, eb_sink *sink, void *context, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && offset < end) {
		struct loan loan = { 0 };

		r = borrow(ctx, reader, offset, end, read_on, &loan, err);
		if (r < 0)
			return r;
		r = sink(loan.bytes, context, err);
		offset += loan.bytes.size;
		give_back(reader, &loan);
	}
	return r;
}

int eb_reader_lend(const struct eb_ctx *ctx, struct eb_reader *reader, uint64_t offset,
		   uint64_t size, eb_sink *sink, void *context, struct eb_error *err)
{
	return lend(ctx, reader, offset, offset + size, false, sink, context, err);
}

int eb_reader_stream(const struct eb_ctx *ctx, struct eb_reader *reader, eb_sink *sink,
		     void *context, struct eb_error *err)
{
	return lend(ctx, reader, 0, eb_reader_size(reader), false, sink, context, err);
}

static size_t size_within(const struct eb_reader *reader, size_t size, uint64_t offset)
{
	return offset < eb_reader_size(reader) ? EB_MIN(size, eb_reader_size(reader) - offset) : 0;
}

int eb_reader_gather(const struct eb_ctx *ctx, struct eb_reader *reader, size_t size,
		     uint64_t offset, eb_gatherer *deliver, void *context, struct eb_error *err)
{
	struct loan loans[GATHERED_MAX] = { 0 };
	struct iovec parts[GATHERED_MAX];
	uint64_t end = offset + size_within(reader, size, offset);
	int count = 0;
	int r = 0;

	while (offset < end && count < GATHERED_MAX) {
		struct loan *loan = &loans[count];

		r = borrow(ctx, reader, offset, end, true, loan, err);
		if (r < 0)
			break;
		parts[count++] = (struct iovec){ (void *)loan->bytes.data, loan->bytes.size };
		offset += loan->bytes.size;
	}
	if (offset == end)
		deliver(parts, count, context);
	for (int i = 0; i < count; i++)
		give_back(reader, &loans[i]);
	return r < 0 ? r : offset == end;
}

static int copy_out(struct eb_span bytes, void *context, struct eb_error *err)
{
	uint8_t **out = context;

	(void)err;
	memcpy(*out, bytes.data, bytes.size);
	*out += bytes.size;
	return 0;
}

ssize_t eb_reader_read(const struct eb_ctx *ctx, struct eb_reader *reader, void *out, size_t size,
		       uint64_t offset, struct eb_error *err)
{
	uint8_t *cursor = out;

	size = size_within(reader, size, offset);

	int r = lend(ctx, reader, offset, offset + size, true, copy_out, &cursor, err);

	return r < 0 ? r : (ssize_t)size;
}
