/* Cuts and similarity hints. The known answers come from a separate implementation of the rules
 * that cut.c and similarity.c state. */
#include "base/map.h"
#include "base/text.h"
#include "chunk/cut.h"
#include "chunk/similarity.h"
#include "tests/support/support.h"

static struct eb_span from(const struct eb_buf *file, size_t offset)
{
	return eb_span_of(file->data + offset, file->size - offset);
}

START_TEST(cuts_are_frozen)
{
	static const size_t lengths[] = { 239129, 162861, 320106, 308286, 250175, 182652,
					  306715, 460692, 323766, 175567, 200011, 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf file = { 0 };
	struct test_random random = { 1 };
	size_t at = 0;

	test_random_bytes(&random, 3 * EB_MIB, &file);
	for (size_t i = 0; i < EB_COUNT(lengths); at += lengths[i++])
		ck_assert_uint_eq(eb_cut(NULL, from(&file, at), 0), lengths[i]);
}
END_TEST

START_TEST(bytes_with_no_cut_end_at_the_limit)
{
	EB_AUTO_FREE uint8_t *zeros = eb_alloc(EB_CHUNK_MAX + 1, 1);

	ck_assert_uint_eq(eb_cut(NULL, eb_span_of(NULL, 0), 0), 0);
	ck_assert_uint_eq(eb_cut(NULL, eb_span_of(zeros, EB_CHUNK_MAX - 1), 0), 0);
	ck_assert_uint_eq(eb_cut(NULL, eb_span_of(zeros, EB_CHUNK_MAX), EB_CHUNK_MAX - 1),
			  EB_CHUNK_MAX);
	ck_assert_uint_eq(eb_cut(NULL, eb_span_of(zeros, EB_CHUNK_MAX + 1), 0), EB_CHUNK_MAX);
}
END_TEST

START_TEST(a_cut_does_not_depend_on_how_the_bytes_arrive)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf file = { 0 };
	struct test_random random = { 2 };

	test_random_text(&random, 8 * EB_MIB, &file);
	for (size_t at = 0; at + 2 * EB_CHUNK_MAX < file.size;) {
		const uint8_t *start = file.data + at;
		size_t cut = eb_cut(NULL, from(&file, at), 0);
		size_t found = 0;

		ck_assert(cut >= EB_CHUNK_MIN && cut <= EB_CHUNK_MAX);
		ck_assert_uint_eq(eb_cut(NULL, eb_span_of(start, cut - 1), 0), 0);
		ck_assert_uint_eq(eb_cut(NULL, eb_span_of(start, cut), cut - 1), cut);
		for (size_t searched = 0; found == 0;) {
			size_t size = searched + test_random_below(&random, 9000);

			found = eb_cut(NULL, eb_span_of(start, size), searched);
			searched = size;
		}
		ck_assert_uint_eq(found, cut);
		at += cut;
	}
}
END_TEST

/* Adds the file's chunks to the set, and returns how many were new. */
static size_t add_chunks(const struct eb_buf *file, struct eb_map *seen)
{
	size_t before = seen->count;

	for (size_t at = 0, cut = 0; at < file->size; at += cut) {
		cut = eb_cut(NULL, from(file, at), 0);
		cut = cut > 0 ? cut : file->size - at;
		eb_map_put(seen, eb_span_of(file->data + at, cut), NULL);
	}
	return seen->count - before;
}

START_TEST(an_insertion_changes_few_chunks)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf file = { 0 };
	EB_CLEANUP(eb_map_clear) struct eb_map seen = { 0 };
	struct test_random random = { 3 };

	test_random_text(&random, 8 * EB_MIB, &file);

	size_t count = add_chunks(&file, &seen);

	ck_assert(count >= 24 && count <= 44);
	for (int i = 0; i < 10; i++) {
		size_t at = test_random_below(&random, file.size);

		eb_buf_reserve(&file, 100);
		memmove(file.data + at + 100, file.data + at, file.size - at);
		file.size += 100;
		ck_assert_uint_le(add_chunks(&file, &seen), 3);
	}
}
END_TEST

START_TEST(hints_are_frozen)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf file = { 0 };
	struct test_random random = { 1 };
	char digits[2 * EB_SKETCH_SIZE + 1];

	test_random_bytes(&random, 2 * EB_SKETCH_INPUT, &file);

	struct eb_boundary_hashes boundaries =
		eb_boundary_hashes_of(eb_span_of(file.data, 64 * EB_KIB));
	struct eb_sketch sketch = eb_sketch_of(eb_buf_span(&file));

	ck_assert_uint_eq(boundaries.head, 0x5e0f07c6);
	ck_assert_uint_eq(boundaries.tail, 0xc888238e);
	eb_hex_encode(sketch.bytes, EB_SKETCH_SIZE, digits);
	ck_assert_str_eq(digits,
			 "d11db01772c11367aa0a7d1c341a9c7287bae9b3527947d0e651dbc2bd5e96ed");
}
END_TEST

START_TEST(a_sketch_tells_an_edit_from_another_file)
{
	struct test_random random = { 4 };
	struct eb_sketch nothing = eb_sketch_of(eb_span_of(NULL, 0));

	ck_assert_uint_eq(eb_sketch_similarity(&nothing, &nothing), 0);
	for (size_t size = 2 * EB_KIB; size <= 128 * EB_KIB; size *= 2) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

		test_random_text(&random, 2 * size, &text);

		struct eb_sketch original = eb_sketch_of(eb_span_of(text.data, size));
		struct eb_sketch other = eb_sketch_of(from(&text, size));

		text.data[size / 3] ^= 1;

		struct eb_sketch edited = eb_sketch_of(eb_span_of(text.data + 7, size - 7));

		ck_assert_uint_eq(eb_sketch_similarity(&original, &original), 100);
		ck_assert_uint_ge(eb_sketch_similarity(&original, &edited), 80);
		ck_assert_uint_le(eb_sketch_similarity(&original, &other), 20);
	}
}
END_TEST

TEST_SUITE("cut", cuts_are_frozen, bytes_with_no_cut_end_at_the_limit,
	   a_cut_does_not_depend_on_how_the_bytes_arrive, an_insertion_changes_few_chunks,
	   hints_are_frozen, a_sketch_tells_an_edit_from_another_file)
