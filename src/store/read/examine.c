#include "store/read/examine.h"

#include "chunk/cut.h"

static int feed(struct eb_span bytes, void *scan, struct eb_error *err)
{
	(void)err;
	eb_state_scan_feed(scan, bytes);
	return 0;
}

int eb_examine_stretch(const struct eb_ctx *ctx, struct eb_reader *reader, uint64_t offset,
		       uint64_t end, struct eb_state_scan *scan, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && offset < end && scan->need != EB_SCAN_NEEDS_NOTHING) {
		uint64_t size = EB_MIN(end - offset, offset ? 8 * EB_CHUNK_MAX : EB_SCAN_HEAD);

		if (scan->need == EB_SCAN_NEEDS_TAIL) {
			size = EB_MIN(end - offset, EB_SCAN_TAIL);
			offset = end - size;
		}
		r = eb_reader_lend(ctx, reader, offset, size, feed, scan, err);
		offset += size;
	}
	return r;
}

int eb_examine(const struct eb_ctx *ctx, void *io, const struct eb_name *name,
	       const struct eb_generation *generation, int64_t revision, struct eb_state_info *info,
	       struct eb_error *err)
{
	EB_AUTO(eb_reader_close)
	struct eb_reader *reader = eb_reader_new(io, name, generation, revision);
	struct eb_state_scan scan = { 0 };
	int r = eb_examine_stretch(ctx, reader, 0, generation->root.size, &scan, err);

	if (r == 0)
		*info = eb_state_scan_result(&scan);
	return r;
}

static int discard(struct eb_span bytes, void *context, struct eb_error *err)
{
	(void)bytes;
	(void)context;
	(void)err;
	return 0;
}

int eb_generation_check(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
			const struct eb_generation *generation, int64_t revision,
			struct eb_error *err)
{
	EB_AUTO(eb_reader_close)
	struct eb_reader *reader = eb_reader_new(io, name, generation, revision);

	return eb_reader_stream(ctx, reader, discard, NULL, err);
}
