/* Stored chunks and patches, checked against the zstd and gzip programs. */
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "chunk/cipher.h"
#include "chunk/codec.h"
#include "chunk/patch.h"
#include "tests/support/support.h"

#define AUTO_BUF EB_CLEANUP(eb_buf_clear) struct eb_buf

typedef void filler(struct test_random *random, size_t size, struct eb_buf *out);

static filler *const fillers[] = { test_random_text, test_random_bytes };
static const enum eb_codec codecs[] = { EB_CODEC_ZSTD, EB_CODEC_GZIP };
static struct eb_error err;

static void save(const char *path, const struct eb_buf *content)
{
	ASSERT_OK(eb_file_replace(path, eb_buf_span(content), 0600, &err), &err);
}

static void shell(const char *command)
{
	const struct eb_spawn_options options = { .streams = { -1, STDOUT_FILENO, STDERR_FILENO } };
	pid_t child = 0;

	ASSERT_OK(eb_spawn(EB_WORDS("sh", "-c", command), environ, &options, &child, &err), &err);
	ck_assert_msg(eb_spawn_wait(child) == 0, "failed: %s", command);
}

static struct eb_id encode(const struct eb_coding *coding, enum eb_chunk_kind kind,
			   const struct eb_buf *plain, struct eb_buf *stored)
{
	struct eb_id id = eb_id_of(coding->cipher, kind, eb_buf_span(plain));

	eb_chunk_encode(coding, kind, &id, eb_buf_span(plain), stored);
	return id;
}

static void check_round_trip(const struct eb_coding *coding, const struct eb_buf *plain)
{
	static const enum eb_chunk_kind kinds[] = { EB_CHUNK_DATA, EB_CHUNK_PATCH };

	for (size_t i = 0; i < EB_COUNT(kinds); i++) {
		AUTO_BUF stored = { 0 };
		AUTO_BUF back = { 0 };
		struct eb_id id = encode(coding, kinds[i], plain, &stored);
		struct eb_span value = eb_buf_span(&stored);

		ck_assert_uint_le(stored.size,
				  plain->size + 256 + (coding->cipher ? plain->size / 21 : 0));
		ASSERT_OK(eb_chunk_decode(coding, kinds[i], &id, value, &back, &err), &err);
		ASSERT_SAME_BYTES(eb_buf_span(&back), eb_buf_span(plain));
		ck_assert_uint_le(back.capacity, EB_CHUNK_MAX);
		ck_assert_int_eq(
			eb_chunk_decode(coding, EB_CHUNK_MANIFEST, &id, value, &back, NULL),
			EB_E_CORRUPT);
	}
}

START_TEST(every_coding_round_trips)
{
	static const size_t sizes[] = { 0, 1, 4096, 128 * EB_KIB + 1, EB_CHUNK_MAX };
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = eb_cipher_generate();
	struct test_random random = { 1 };

	for (size_t i = 0; i < EB_COUNT(sizes) * EB_COUNT(fillers); i++) {
		AUTO_BUF plain = { 0 };

		fillers[i % 2](&random, sizes[i / 2], &plain);
		for (size_t k = 0; k < EB_COUNT(codecs); k++) {
			check_round_trip(&(struct eb_coding){ .codec = codecs[k] }, &plain);
			check_round_trip(
				&(struct eb_coding){ .codec = codecs[k], .cipher = cipher },
				&plain);
		}
	}
}
END_TEST

START_TEST(damage_never_gives_wrong_bytes)
{
	struct test_random random = { 2 };
	AUTO_BUF plain = { 0 };
	AUTO_BUF stored = { 0 };
	AUTO_BUF back = { 0 };

	test_random_text(&random, 2000, &plain);
	for (size_t k = 0; k < EB_COUNT(codecs); k++) {
		struct eb_coding coding = { .codec = codecs[k] };
		struct eb_id id = encode(&coding, EB_CHUNK_DATA, &plain, &stored);

		ck_assert_uint_lt(stored.size, plain.size / 2);
		eb_buf_text(&stored); /* a stray byte after the end */
		for (size_t size = 0; size <= stored.size + 1; size++)
			ck_assert_int_eq(eb_chunk_decode(&coding, EB_CHUNK_DATA, &id,
							 eb_span_of(stored.data, size), &back,
							 NULL),
					 size == stored.size ? 0 : EB_E_CORRUPT);
		for (size_t i = 0; i < stored.size; i++) {
			stored.data[i] ^= 0x10;

			int r = eb_chunk_decode(&coding, EB_CHUNK_DATA, &id, eb_buf_span(&stored),
						&back, NULL);

			ck_assert(r == 0 ? eb_span_equal(eb_buf_span(&back), eb_buf_span(&plain))
					 : r == EB_E_CORRUPT && back.size == 0);
			stored.data[i] ^= 0x10;
		}
	}
}
END_TEST

START_TEST(a_bomb_is_refused_before_it_is_unpacked)
{
	static const char *const commands[] = { "zstd -qc zeros > bomb", "cat zeros | zstd > bomb",
						"gzip < zeros > bomb" };
	struct eb_coding coding = { 0 };
	struct eb_id id = { 0 };

	ck_assert_int_eq(chdir(test_folder()), 0);
	shell("head -c 1048577 /dev/zero > zeros");
	for (size_t i = 0; i < EB_COUNT(commands); i++) {
		AUTO_BUF bomb = { 0 };
		AUTO_BUF plain = { 0 };

		shell(commands[i]);
		ASSERT_OK(eb_file_read("bomb", EB_MIB, &bomb, &err), &err);
		ck_assert_int_eq(eb_chunk_decode(&coding, EB_CHUNK_DATA, &id, eb_buf_span(&bomb),
						 &plain, &err),
				 EB_E_CORRUPT);
		ck_assert_uint_eq(plain.capacity, 0);
	}
}
END_TEST

START_TEST(joined_chunks_are_a_stream_for_the_standard_tools)
{
	ck_assert_int_eq(chdir(test_folder()), 0);
	for (size_t k = 0; k < EB_COUNT(codecs); k++) {
		EB_AUTO_FREE char *command = eb_format("%s -d < joined > out && cmp out whole",
						       eb_codec_name(codecs[k]));
		struct test_random random = { 3 };
		AUTO_BUF whole = { 0 };
		AUTO_BUF joined = { 0 };

		for (size_t i = 0; i < 4; i++) {
			AUTO_BUF plain = { 0 };
			AUTO_BUF stored = { 0 };

			fillers[i % 2](&random, EB_CHUNK_AVERAGE + i, &plain);
			encode(&(struct eb_coding){ .codec = codecs[k] }, EB_CHUNK_DATA, &plain,
			       &stored);
			eb_buf_append(&whole, plain.data, plain.size);
			eb_buf_append(&joined, stored.data, stored.size);
		}
		save("whole", &whole);
		save("joined", &joined);
		shell(command);
	}
}
END_TEST

/* Five times, puts 8 new bytes in the place of 12. */
static void edit(struct test_random *random, const struct eb_buf *base, struct eb_buf *target)
{
	size_t part = base->size / 5;
	size_t at = 0;

	for (size_t i = 0; i < 5; i++) {
		size_t place = i * part + test_random_below(random, part - 12);

		eb_buf_append(target, base->data + at, place - at);
		test_random_bytes(random, 8, target);
		at = place + 12;
	}
	eb_buf_append(target, base->data + at, base->size - at);
}

START_TEST(a_few_edits_make_a_small_standard_patch)
{
	static const size_t sizes[] = { 4096, 100000, EB_CHUNK_AVERAGE, EB_CHUNK_MAX };
	struct test_random random = { 4 };

	ck_assert_int_eq(chdir(test_folder()), 0);
	for (size_t i = 0; i < EB_COUNT(sizes) * EB_COUNT(fillers); i++) {
		AUTO_BUF base = { 0 };
		AUTO_BUF target = { 0 };
		AUTO_BUF patch = { 0 };
		AUTO_BUF back = { 0 };

		fillers[i % 2](&random, sizes[i / 2], &base);
		edit(&random, &base, &target);
		/* With the largest chunks, zstd 1.5.7 does less well than 1.5.4. */
		size_t limit = base.size < EB_CHUNK_MAX ? 400 : 2 * EB_KIB;

		ck_assert(eb_patch_make(eb_buf_span(&base), eb_buf_span(&target), limit, &patch));
		ASSERT_OK(eb_patch_apply(eb_buf_span(&base), eb_buf_span(&patch), target.size,
					 &back, &err),
			  &err);
		ASSERT_SAME_BYTES(eb_buf_span(&back), eb_buf_span(&target));

		save("base", &base);
		save("target", &target);
		save("patch", &patch);
		shell("zstd -qdf --patch-from=base patch -o out && cmp out target");
	}
}
END_TEST

START_TEST(a_patch_keeps_to_its_limit_and_its_size)
{
	struct test_random random = { 5 };
	struct eb_span nothing = { 0 };
	AUTO_BUF base = { 0 };
	AUTO_BUF target = { 0 };
	AUTO_BUF patch = { 0 };
	AUTO_BUF back = { 0 };

	test_random_bytes(&random, EB_CHUNK_MAX, &base);
	edit(&random, &base, &target);

	struct eb_span before = eb_buf_span(&base);
	struct eb_span after = eb_buf_span(&target);

	ck_assert(!eb_patch_make(nothing, before, SIZE_MAX, &patch));
	ck_assert(eb_patch_make(before, after, SIZE_MAX, &patch));

	size_t size = patch.size;

	ck_assert(!eb_patch_make(before, after, size - 1, &patch));
	ck_assert(eb_patch_make(before, after, size, &patch));
	ck_assert_int_eq(eb_patch_apply(before, eb_buf_span(&patch), after.size + 1, &back, NULL),
			 EB_E_CORRUPT);
	ck_assert_int_eq(eb_patch_apply(before, nothing, after.size, &back, NULL), EB_E_CORRUPT);

	/* No base may linger in the thread's contexts. */
	ck_assert_int_eq(eb_patch_apply(nothing, eb_buf_span(&patch), after.size, &back, NULL),
			 EB_E_CORRUPT);
	check_round_trip(&(struct eb_coding){ 0 }, &target);
}
END_TEST

START_TEST(codecs_have_names)
{
	enum eb_codec codec = EB_CODEC_ZSTD;

	ck_assert(eb_codec_parse(" GZip ", &codec, NULL) == 0 && codec == EB_CODEC_GZIP);
	ck_assert_int_eq(eb_codec_parse("lz4", &codec, &err), -EINVAL);
	ASSERT_CONTAINS(err.cause, "zstd or gzip");
}
END_TEST

Suite *test_suite(void)
{
	const TTest *const tests[] = {
		every_coding_round_trips,
		damage_never_gives_wrong_bytes,
		a_bomb_is_refused_before_it_is_unpacked,
		joined_chunks_are_a_stream_for_the_standard_tools,
		a_few_edits_make_a_small_standard_patch,
		a_patch_keeps_to_its_limit_and_its_size,
		codecs_have_names,
	};

	test_require_tool("zstd");
	test_require_tool("gzip");
	return test_suite_of("codec", tests, EB_COUNT(tests));
}
