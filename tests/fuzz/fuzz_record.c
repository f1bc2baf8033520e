/* Stored records, as someone with write access to etcd could leave them. Whatever decodes must
 * encode to bytes that decode, and encode, to the same again. */
#include <assert.h>
#include <string.h>

#include "store/format/clock_record.h"
#include "store/format/listing.h"
#include "store/format/record_file.h"
#include "store/format/record_other.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Decodes `in`, and encodes the result into `out`. */
typedef int recoder(struct eb_span in, struct eb_buf *out);

#define RECODER(kind)                                                                              \
	static int recode_##kind(struct eb_span in, struct eb_buf *out)                            \
	{                                                                                          \
		EB_CLEANUP(eb_##kind##_clear) struct eb_##kind record = { 0 };                     \
		int r = eb_##kind##_decode(in, &record, NULL);                                     \
                                                                                                   \
		if (r == 0)                                                                        \
			eb_##kind##_encode(&record, out);                                          \
		return r;                                                                          \
	}

RECODER(settings)
RECODER(entry)
RECODER(history)
RECODER(generation)
RECODER(lock)

static int recode_manifest(struct eb_span in, struct eb_buf *out)
{
	EB_AUTO_FREE struct eb_chunk_ref *items = NULL;
	size_t count = 0;
	int r = eb_manifest_decode(in, &items, &count, NULL);

	assert(count <= EB_MANIFEST_ITEMS_MAX);
	if (r == 0)
		eb_manifest_encode(items, count, out);
	return r;
}

static int recode_listing(struct eb_span in, struct eb_buf *out)
{
	EB_CLEANUP(eb_tree_clear) struct eb_tree tree = { 0 };
	int r = eb_listing_decode(in, &tree, NULL);

	for (size_t i = 1; i < tree.count; i++)
		assert(!strchr(tree.items[i].name, '/') && strcmp(tree.items[i].name, "..") != 0 &&
		       S_ISDIR(tree.items[tree.items[i].parent].mode));
	if (r == 0)
		eb_listing_encode(&tree, out);
	return r;
}

static int recode_place(struct eb_span in, struct eb_buf *out)
{
	struct eb_name name;
	int r = eb_place_decode(in, &name, NULL);

	if (r == 0)
		eb_place_encode(&name, out);
	return r;
}

static int recode_touched(struct eb_span in, struct eb_buf *out)
{
	int64_t time_ns = 0;
	int r = eb_touched_decode(in, &time_ns, NULL);

	if (r == 0)
		eb_touched_encode(time_ns, out);
	return r;
}

static int recode_stamp(struct eb_span in, struct eb_buf *out)
{
	size_t size = 0;
	int r = eb_stamp_decode(in, &size, NULL);

	if (r == 0)
		eb_stamp_encode(size, out);
	return r;
}

static int recode_last(struct eb_span in, struct eb_buf *out)
{
	struct eb_last last;
	int r = eb_last_decode(in, &last, NULL);

	if (r == 0)
		eb_last_encode(&last, out);
	return r;
}

static int recode_clock(struct eb_span in, struct eb_buf *out)
{
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = eb_clock_decode(in, 0, 1000);

	eb_clock_encode(&clock, out);
	eb_clock_advance(&clock, 1000, 5000, 5000000);
	assert(eb_clock_revision_before(&clock, 1) < 1000);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static recoder *const recoders[] = { recode_settings,	recode_entry,	recode_history,
					     recode_lock,	recode_listing, recode_manifest,
					     recode_place,	recode_touched, recode_stamp,
					     recode_generation, recode_last,	recode_clock };

	for (size_t i = 0; i < EB_COUNT(recoders); i++) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf once = { 0 };
		EB_CLEANUP(eb_buf_clear) struct eb_buf twice = { 0 };

		if (recoders[i](eb_span_of(data, size), &once) < 0)
			continue;
		if (recoders[i](eb_buf_span(&once), &twice) < 0 ||
		    !eb_span_equal(eb_buf_span(&once), eb_buf_span(&twice)))
			abort();
	}
	return 0;
}
