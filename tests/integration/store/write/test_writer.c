/* Writers: the right bytes, and only what changed on the wire. */
#include "bench/generate.h"
#include "store/read/footprint.h"
#include "store/tree/lookup.h"
#include "store/write/upload.h"
#include "store/write/writer.h"
#include "tests/integration/rig.h"

static uint64_t cost_of_put(struct rig *rig, const char *path, const struct eb_buf *content)
{
	uint64_t before = rig_bytes_sent(rig);

	rig_put(rig, path, content);
	return rig_bytes_sent(rig) - before;
}

static struct eb_footprint footprint_of(struct rig *rig, const char *path)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = rig_open_reader(rig, path);
	struct eb_footprint footprint;

	ASSERT_OK(eb_reader_footprint(test_ctx, reader, &footprint, &rig->err), &rig->err);
	return footprint;
}

static struct eb_buf bytes_of(const struct eb_sample *sample)
{
	struct eb_buf bytes = { 0 };

	eb_sample_append(sample, &bytes);
	return bytes;
}

START_TEST(a_small_save_after_a_lookup_is_one_call)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_text(1, 4 * EB_KIB);
	struct eb_save save = { .name = rig_name(&rig, "f") };
	uint64_t fewest = UINT64_MAX;

	rig_put(&rig, "f", &content);
	/* A slow machine may let the lookup go stale, or a renewal fall in between. */
	for (int i = 0; i < 20 && fewest > 1; i++) {
		EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
		EB_AUTO(eb_writer_free)
		struct eb_writer *writer = eb_writer_new(rig.store->io, &save.name, NULL);

		content.data[100]++;
		ASSERT_OK(eb_lookup(test_ctx, rig.store->meta, &save.name, &entry, &rig.err),
			  &rig.err);

		uint64_t before = eb_etcd_traffic(rig.etcd).calls;

		ASSERT_OK(eb_writer_write(test_ctx, writer, content.data, content.size, &rig.err),
			  &rig.err);
		ASSERT_OK(eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig.err),
			  &rig.err);
		fewest = EB_MIN(fewest, eb_etcd_traffic(rig.etcd).calls - before);
	}
	ck_assert_uint_eq(fewest, 1);
	rig_assert_others_read(&rig, "f", &content);
}
END_TEST

START_TEST(repeats_and_copies_are_stored_once)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES part = rig_noise(2, 3 * EB_MIB);
	BYTES content = { 0 };

	for (int i = 0; i < 8; i++)
		eb_buf_append(&content, part.data, part.size);
	ck_assert_uint_lt(cost_of_put(&rig, "a/f", &content), 5 * EB_MIB);

	int64_t chunks = rig_count(&rig, EB_AREA_DATA);

	ck_assert_uint_lt(cost_of_put(&rig, "a/f", &content), 4 * EB_KIB);
	ck_assert_uint_lt(cost_of_put(&rig, "b/elsewhere", &content), 32 * EB_KIB);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DATA), chunks);
	rig_purge(&rig, "a/f");
	rig_collect(&rig);
	rig_assert_others_read(&rig, "b/elsewhere", &content);
}
END_TEST

START_TEST(scattered_edits_are_patches_and_survive_collection)
{
	EB_CLEANUP(eb_sample_clear)
	struct eb_sample state = { .kind = EB_SAMPLE_STATE, .seed = 3, .size = 24 * EB_MIB };
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES first = bytes_of(&state);
	uint64_t whole = cost_of_put(&rig, "state", &first);

	for (int save = 0; save < 3; save++) {
		RIG cold = rig_join(etcd_fixture, &rig);

		eb_sample_edit(&state, 30);

		BYTES edited = bytes_of(&state);

		ck_assert_uint_lt(cost_of_put(&cold, "state", &edited), whole / 20);
		rig_collect(&rig);
		rig_assert_others_read(&rig, "state", &edited);
	}
	ck_assert_uint_gt(footprint_of(&rig, "state").patched, 30);
	rig_assert_sound(&rig);
}
END_TEST

START_TEST(patches_find_their_base_after_a_large_insertion)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES old = rig_noise(4, 6 * EB_MIB);
	BYTES moved = rig_noise(5, 2 * EB_MIB);

	rig_put(&rig, "f", &old);
	for (size_t at = 50000; at < old.size; at += 100000) /* no chunk stays as it was */
		old.data[at]++;
	eb_buf_append(&moved, old.data, old.size);
	ck_assert_uint_lt(cost_of_put(&rig, "f", &moved), 3 * EB_MIB + 512 * EB_KIB);
	rig_assert_others_read(&rig, "f", &moved);
}
END_TEST

START_TEST(a_grown_patch_gives_way_to_a_whole_chunk)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(6, 100 * EB_KIB);
	BYTES other = rig_noise(7, 100 * EB_KIB);
	char kinds[8] = { 0 };

	rig_put(&rig, "f", &content);
	for (size_t i = 0; i < 5; i++) {
		size_t at = (2 + 10 * i) * EB_KIB;

		memcpy(content.data + at, other.data + at, 10 * EB_KIB);
		rig_put(&rig, "f", &content);
		kinds[i] = rig_root(&rig, "f").kind == EB_REF_PATCH ? 'p' : 'd';
		rig_assert_others_read(&rig, "f", &content);
	}
	ck_assert_str_eq(kinds, "ppdpp");
}
END_TEST

START_TEST(a_temporary_finds_its_target)
{
	static const struct {
		const char *target;
		const char *temporary;
		size_t size;
	} cases[] = {
		{ "rsync/state.json", "rsync/.state.json.Xy12ab", 64 * EB_KIB },
		{ "tmp/state.json", "tmp/state.json.tmp", 2 * EB_MIB },
		{ "sed/state.json", "sed/sedAb12Cd", 2 * EB_MIB },
	};
	RIG rig = rig_open(etcd_fixture, NULL, NULL);

	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		RIG cold = rig_join(etcd_fixture, &rig);
		BYTES content = rig_noise(10 + i, cases[i].size);

		rig_put_noise(&rig, "sed/decoy", 9, EB_MIB);
		rig_put(&rig, cases[i].target, &content);
		for (size_t at = 3000; at < content.size; at += 100000)
			content.data[at]++;
		ck_assert_uint_lt(cost_of_put(&cold, cases[i].temporary, &content),
				  5 * EB_KIB + content.size / 50);
		rig_purge(&rig, cases[i].target);
		rig_collect(&rig);
		rig_assert_others_read(&rig, cases[i].temporary, &content);
	}
}
END_TEST

START_TEST(a_gzip_namespace_has_no_patches)
{
	struct eb_settings settings = rig_keeping(1);

	settings.codec = EB_CODEC_GZIP;

	RIG rig = rig_open(etcd_fixture, &settings, NULL);
	BYTES content = rig_text(8, EB_MIB);

	rig_put(&rig, "f", &content);
	content.data[5000]++;
	rig_put(&rig, "f", &content);
	ck_assert_uint_eq(footprint_of(&rig, "f").patched, 0);
	rig_assert_others_read(&rig, "f", &content);
}
END_TEST

START_TEST(an_expected_number_does_not_match_a_later_namesake)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_save save = { .name = rig_name(&rig, "f"),
				.expect = EB_EXPECT_NUMBER,
				.expected = 1 };
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(rig.store->io, &save.name, NULL);

	rig_put_string(&rig, "f", "first");
	ASSERT_OK(eb_save_check(test_ctx, rig.store->meta, &save, &rig.err), &rig.err);
	rig_purge(&rig, "f");
	rig_put_string(&rig, "f", "also generation 1");
	ck_assert_int_eq(eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig.err),
			 EB_E_CONFLICT);
	rig_assert_string(&rig, "f", "also generation 1");
}
END_TEST

START_TEST(an_origin_that_could_not_be_read_back_is_refused)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	char path[EB_PATH_MAX + 2] = { 0 };
	struct eb_save save = { .name = rig_name(&rig, "f"),
				.origin = &(struct eb_origin){ .path = path } };
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(rig.store->io, &save.name, NULL);

	memset(path, 'a', EB_PATH_MAX + 1);
	ck_assert_int_eq(eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig.err),
			 -ENAMETOOLONG);
	path[EB_PATH_MAX] = '\0';
	ASSERT_OK(eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig.err), &rig.err);
	rig_assert_sound(&rig);
}
END_TEST

START_TEST(known_bytes_after_a_run_of_new_ones_are_soon_recognised)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(2, 12 * EB_MIB);
	size_t new_bytes = content.size;

	/* Each worker may pass on a segment before an answer comes, and a slow answer costs a
	 * round. */
	size_t needless = 2 * (new_bytes / 4 + rig.store->io->workers * 2 * EB_MIB);
	BYTES known = rig_noise(1, needless + 8 * EB_MIB);

	rig_put(&rig, "known", &known);
	eb_buf_append(&content, known.data, known.size);
	ck_assert_uint_lt(cost_of_put(&rig, "f", &content), new_bytes + needless);
	rig_assert_holds(&rig, "f", &content);
}
END_TEST

static int upload_noise(struct rig *rig, struct eb_upload *upload, uint8_t seed)
{
	struct eb_buf stored = rig_noise(seed, EB_CHUNK_MAX);

	return eb_upload_add(test_ctx, upload, &(struct eb_id){ { seed } }, &stored, &rig->err);
}

START_TEST(a_writer_key_that_could_not_be_made_is_not_waited_for_twice)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_upload *upload = eb_upload_new(rig.store->io);

	rig_put_string(&rig, "f", "so that there is a lease");
	eb_fault_arm(rig.etcd, (struct eb_fault_plan){ .at = 1,
						       .writes_only = true,
						       .fault = EB_FAULT_REFUSE,
						       .then = EB_FAULT_REFUSE,
						       .give_up = true });
	ck_assert_int_eq(upload_noise(&rig, upload, 1), -ETIMEDOUT);
	ck_assert(eb_fault_disarm(rig.etcd));
	ck_assert_int_eq(upload_noise(&rig, upload, 2), -ETIMEDOUT);

	/* A commit that is tried again starts afresh. */
	ASSERT_OK(eb_upload_secure(test_ctx, upload, NULL, 0, &rig.err), &rig.err);
	ASSERT_OK(upload_noise(&rig, upload, 3), &rig.err);
	eb_upload_free(upload);
}
END_TEST

RIG_SUITE("writer", a_small_save_after_a_lookup_is_one_call, repeats_and_copies_are_stored_once,
	  scattered_edits_are_patches_and_survive_collection,
	  patches_find_their_base_after_a_large_insertion, a_grown_patch_gives_way_to_a_whole_chunk,
	  a_temporary_finds_its_target, a_gzip_namespace_has_no_patches,
	  an_expected_number_does_not_match_a_later_namesake,
	  an_origin_that_could_not_be_read_back_is_refused,
	  known_bytes_after_a_run_of_new_ones_are_soon_recognised,
	  a_writer_key_that_could_not_be_made_is_not_waited_for_twice)
