/* The benchmark's figures mean little unless its samples are what they claim to be. */
#include <jansson.h>

#include "bench/generate.h"
#include "chunk/codec.h"
#include "tests/support/support.h"

static json_t *parse(const struct eb_sample *sample)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	json_error_t error;

	eb_sample_append(sample, &text);
	if (sample->saves == 0)
		ck_assert_uint_eq(text.size, sample->size);

	json_t *state = json_loadb((char *)text.data, text.size, JSON_REJECT_DUPLICATES, &error);

	ck_assert_msg(state, "line %d: %s", error.line, error.text);
	return state;
}

START_TEST(states_are_json_of_the_exact_size)
{
	for (uint64_t size = EB_SAMPLE_STATE_MIN; size < EB_MIB; size += size / 7) {
		EB_CLEANUP(eb_sample_clear)
		struct eb_sample sample = { .seed = size, .size = size };
		json_auto_t *state = parse(&sample);

		eb_sample_edit(&sample, 100);

		json_auto_t *edited = parse(&sample);

		ck_assert_int_eq(json_integer_value(json_object_get(edited, "serial")),
				 json_integer_value(json_object_get(state, "serial")) + 1);
	}
}
END_TEST

static size_t count_changes(const json_t *before, const json_t *after)
{
	const json_t *old = json_object_get(before, "resources");
	const json_t *new = json_object_get(after, "resources");
	size_t count = 0;

	ck_assert_uint_eq(json_array_size(old), json_array_size(new));
	for (size_t i = 0; i < json_array_size(old); i++) {
		json_t *a = json_array_get(old, i);
		json_t *b = json_array_get(new, i);

		if (json_equal(a, b))
			continue;
		ck_assert_uint_ne(json_dumpb(a, NULL, 0, 0), json_dumpb(b, NULL, 0, 0));
		count++;
	}
	return count;
}

START_TEST(edits_change_lengths_and_add_up)
{
	EB_CLEANUP(eb_sample_clear) struct eb_sample sample = { .seed = 1, .size = 2 * EB_MIB };
	json_auto_t *first = parse(&sample);

	eb_sample_edit(&sample, 20);

	json_auto_t *second = parse(&sample);

	eb_sample_edit(&sample, 5);

	json_auto_t *third = parse(&sample);

	ck_assert_uint_eq(count_changes(first, second), 20);
	ck_assert_uint_eq(count_changes(second, third), 5);
	ck_assert_uint_eq(count_changes(first, third), 25);
}
END_TEST

static double gzip_ratio(enum eb_sample_kind kind)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf packed = { 0 };

	eb_sample_append(&(struct eb_sample){ .kind = kind, .seed = 2, .size = EB_MIB }, &plain);
	eb_chunk_encode(&(struct eb_coding){ .codec = EB_CODEC_GZIP }, EB_CHUNK_DATA,
			&(struct eb_id){ 0 }, eb_buf_span(&plain), &packed);
	return (double)plain.size / (double)packed.size;
}

START_TEST(samples_compress_as_they_claim)
{
	ck_assert_double_eq_tol(gzip_ratio(EB_SAMPLE_STATE), 10, 0.5);
	ck_assert_double_eq_tol(gzip_ratio(EB_SAMPLE_RANDOM), 1, 0.001);
}
END_TEST

START_TEST(seeds_share_no_long_stretch)
{
	for (enum eb_sample_kind kind = EB_SAMPLE_STATE; kind <= EB_SAMPLE_RANDOM; kind++) {
		struct eb_sample sample = { .kind = kind, .seed = 1, .size = EB_MIB };
		EB_CLEANUP(eb_buf_clear) struct eb_buf first = { 0 };
		EB_CLEANUP(eb_buf_clear) struct eb_buf second = { 0 };

		eb_sample_append(&sample, &first);
		sample.seed++;
		eb_sample_append(&sample, &second);
		for (size_t at = 0; at < first.size; at += 64 * EB_KIB)
			ck_assert_ptr_null(memmem(second.data, second.size, first.data + at, 2048));
	}
}
END_TEST

TEST_SUITE("generate", states_are_json_of_the_exact_size, edits_change_lengths_and_add_up,
	   samples_compress_as_they_claim, seeds_share_no_long_stretch)
