/* Writers, readers and drafts: the right bytes, and only what changed on the wire. */
#include <stdatomic.h>

#include "base/system.h"
#include "bench/generate.h"
#include "store/namespace/keyfile.h"
#include "store/read/footprint.h"
#include "store/tree/lookup.h"
#include "store/write/draft.h"
#include "store/write/upload.h"
#include "store/write/writer.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"

static uint64_t bytes_sent(const struct rig *rig)
{
	return eb_etcd_traffic(rig->etcd).bytes_sent;
}

static uint64_t cost_of_put(struct rig *rig, const char *path, const struct eb_buf *content)
{
	uint64_t before = bytes_sent(rig);

	rig_put(rig, path, content);
	return bytes_sent(rig) - before;
}

static void assert_others_read(struct rig *rig, const char *path, const struct eb_buf *content)
{
	RIG other = rig_join(etcd_fixture, rig);

	rig_assert_holds(&other, path, content);
}

static struct eb_reader *open_reader(struct rig *rig, const char *path)
{
	struct eb_name name = rig_name(rig, path);
	struct eb_reader *reader = NULL;

	ASSERT_OK(eb_reader_open(test_ctx, rig->store->io, &name, 0, &reader, &rig->err),
		  &rig->err);
	return reader;
}

static struct eb_footprint footprint_of(struct rig *rig, const char *path)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = open_reader(rig, path);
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

static struct eb_draft *open_draft(struct rig *rig, const char *path)
{
	EB_AUTO(eb_reader_close) struct eb_reader *base = open_reader(rig, path);
	struct eb_name name = rig_name(rig, path);

	return eb_draft_new(rig->store->io, &name, base);
}

static int commit_draft(struct rig *rig, struct eb_draft *draft, const char *path,
			enum eb_race race)
{
	struct eb_save save = { .name = rig_name(rig, path) };

	return eb_draft_commit(test_ctx, draft, &save, race, NULL, &rig->err);
}

static void write_text(struct rig *rig, struct eb_draft *draft, const char *text, uint64_t offset)
{
	ASSERT_OK(eb_draft_write(test_ctx, draft, text, strlen(text), offset, &rig->err),
		  &rig->err);
}

static void put_text(struct rig *rig, const char *path, const char *text)
{
	BYTES content = { 0 };

	eb_buf_printf(&content, "%s", text);
	rig_put(rig, path, &content);
}

static void assert_text(struct rig *rig, const char *path, const char *text)
{
	BYTES content = { 0 };

	ASSERT_OK(rig_try_get(rig, path, 0, &content), &rig->err);
	ck_assert_str_eq(eb_buf_text(&content), text);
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
	assert_others_read(&rig, "f", &content);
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
	assert_others_read(&rig, "b/elsewhere", &content);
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
		assert_others_read(&rig, "state", &edited);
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
	assert_others_read(&rig, "f", &moved);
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
		assert_others_read(&rig, "f", &content);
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
		{ "rsync/state.json", "rsync/.state.json.Xy12ab", 8 * EB_KIB },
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
		assert_others_read(&rig, cases[i].temporary, &content);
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
	assert_others_read(&rig, "f", &content);
}
END_TEST

START_TEST(an_edit_in_place_reads_only_its_neighbourhood)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(20, 40 * EB_MIB);

	rig_put(&rig, "f", &content);

	RIG cold = rig_join(etcd_fixture, &rig);
	EB_AUTO(eb_draft_free) struct eb_draft *draft = open_draft(&cold, "f");

	memset(content.data + 17 * EB_MIB, 'x', 4096);
	ASSERT_OK(eb_draft_write(test_ctx, draft, content.data + 17 * EB_MIB, 4096, 17 * EB_MIB,
				 &cold.err),
		  &cold.err);
	ASSERT_OK(commit_draft(&cold, draft, "f", EB_RACE_REFUSE), &cold.err);
	ck_assert_uint_lt(eb_etcd_traffic(cold.etcd).bytes_received, 2 * EB_MIB);
	ck_assert_uint_lt(bytes_sent(&cold), 16 * EB_KIB);
	assert_others_read(&rig, "f", &content);
}
END_TEST

static void resize(struct eb_buf *model, size_t size)
{
	if (size > model->size)
		memset(eb_buf_reserve(model, size - model->size), 0, size - model->size);
	model->size = size;
}

static void write_randomly(struct rig *rig, struct eb_draft *draft, struct eb_buf *model,
			   struct test_random *random, size_t offset)
{
	BYTES bytes = { 0 };

	test_random_text(
		random, 1 + test_random_below(random, test_random_below(random, 2) ? 5000 : EB_MIB),
		&bytes);
	ASSERT_OK(eb_draft_write(test_ctx, draft, bytes.data, bytes.size, offset, &rig->err),
		  &rig->err);
	resize(model, EB_MAX(model->size, offset + bytes.size));
	ck_assert_ptr_nonnull(model->data);
	memcpy(model->data + offset, bytes.data, bytes.size);
}

static void assert_draft_reads(struct rig *rig, struct eb_draft *draft, const struct eb_buf *model,
			       size_t offset)
{
	BYTES got = { 0 };
	ssize_t size = eb_draft_read(test_ctx, draft, eb_buf_reserve(&got, EB_MIB), EB_MIB, offset,
				     &rig->err);

	ASSERT_OK(size, &rig->err);
	ck_assert_uint_eq(eb_draft_size(draft), model->size);
	ck_assert_uint_eq(size, offset < model->size ? EB_MIN(EB_MIB, model->size - offset) : 0);
	ck_assert(size == 0 || memcmp(got.data, model->data + offset, (size_t)size) == 0);
}

static void check_draft_against_a_buffer(struct rig *rig, uint64_t seed)
{
	struct test_random random = { seed };
	struct eb_name name = rig_name(rig, "f");
	EB_AUTO(eb_draft_free) struct eb_draft *draft = eb_draft_new(rig->store->io, &name, NULL);
	BYTES model = { 0 };

	for (int step = 0; step < 300; step++) {
		size_t offset = test_random_below(&random, 5 * EB_MIB);
		size_t choice = test_random_below(&random, 20);

		if (choice < 12) {
			write_randomly(rig, draft, &model, &random,
				       choice < 6 ? offset : model.size);
		} else if (choice < 15) {
			resize(&model, choice == 12 ? 0 : offset);
			ASSERT_OK(eb_draft_truncate(draft, model.size, &rig->err), &rig->err);
		} else if (choice < 18) {
			ASSERT_OK(commit_draft(rig, draft, "f", EB_RACE_REFUSE), &rig->err);
			ck_assert(!eb_draft_changed(draft));
			rig_collect(rig);
			assert_others_read(rig, "f", &model);
		}
		assert_draft_reads(rig, draft, &model, test_random_below(&random, model.size + 10));
	}
	rig_assert_sound(rig);
}

START_TEST(a_draft_behaves_like_a_buffer)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);

	check_draft_against_a_buffer(&rig, 21);
}
END_TEST

START_TEST(so_does_a_sealed_draft)
{
	EB_AUTO_FREE char *key_file = eb_format("%s/key", test_folder());
	struct eb_error err = { 0 };

	ASSERT_OK(eb_keyfile_create(key_file, NULL, &err), &err);

	RIG rig = rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .key_file = key_file });

	ck_assert(eb_store_encrypted(rig.store));
	check_draft_against_a_buffer(&rig, 22);
}
END_TEST

START_TEST(races_end_as_the_draft_was_told)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);

	put_text(&rig, "f", "one\n");

	EB_AUTO(eb_draft_free) struct eb_draft *appender = open_draft(&rig, "f");
	EB_AUTO(eb_draft_free) struct eb_draft *editor = open_draft(&rig, "f");

	write_text(&rig, appender, "late\n", 4);
	write_text(&rig, editor, "ONE", 0);
	put_text(&rig, "f", "one\ntwo\n");
	ck_assert_int_eq(commit_draft(&rig, appender, "f", EB_RACE_REFUSE), EB_E_CONFLICT);
	ASSERT_OK(commit_draft(&rig, appender, "f", EB_RACE_APPEND), &rig.err);
	assert_text(&rig, "f", "one\ntwo\nlate\n");
	ck_assert_uint_eq(eb_draft_size(appender), 13);

	ck_assert_int_eq(commit_draft(&rig, editor, "f", EB_RACE_APPEND), EB_E_CONFLICT);
	assert_text(&rig, "f", "one\ntwo\nlate\n");
	ASSERT_OK(commit_draft(&rig, editor, "f", EB_RACE_REPLACE), &rig.err);
	assert_text(&rig, "f", "ONE\n");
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

	put_text(&rig, "f", "first");
	ASSERT_OK(eb_save_check(test_ctx, rig.store->meta, &save, &rig.err), &rig.err);
	rig_purge(&rig, "f");
	put_text(&rig, "f", "also generation 1");
	ck_assert_int_eq(eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig.err),
			 EB_E_CONFLICT);
	assert_text(&rig, "f", "also generation 1");
}
END_TEST

START_TEST(a_copied_generation_sends_no_chunk)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(23, 3 * EB_MIB);

	rig_put(&rig, "a/f", &content);
	content.data[EB_MIB]++;
	rig_put(&rig, "a/f", &content);

	struct eb_name name = rig_name(&rig, "b/copy");
	EB_AUTO(eb_reader_close) struct eb_reader *source = open_reader(&rig, "a/f");
	EB_AUTO(eb_draft_free) struct eb_draft *draft = eb_draft_new(rig.store->io, &name, NULL);
	int64_t chunks = rig_count(&rig, EB_AREA_DATA);

	eb_draft_copy(draft, source);
	rig_purge(&rig, "a/f");
	ASSERT_OK(commit_draft(&rig, draft, "b/copy", EB_RACE_REFUSE), &rig.err);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DATA), chunks);
	assert_others_read(&rig, "b/copy", &content);
}
END_TEST

START_TEST(a_file_may_have_4_gib_and_no_more_than_the_limit)
{
	const uint64_t size = 4 * (uint64_t)EB_GIB + 3;
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_name name = rig_name(&rig, "f");
	EB_AUTO(eb_draft_free) struct eb_draft *draft = eb_draft_new(rig.store->io, &name, NULL);
	char tail[8] = "unread";

	ck_assert_int_eq(eb_draft_truncate(draft, EB_FILE_MAX + 1, &rig.err), -EFBIG);
	ck_assert_int_eq(eb_draft_write(test_ctx, draft, "x", 1, EB_FILE_MAX, &rig.err), -EFBIG);
	write_text(&rig, draft, "end", size - 3);
	ASSERT_OK(commit_draft(&rig, draft, "f", EB_RACE_REFUSE), &rig.err);

	RIG cold = rig_join(etcd_fixture, &rig);
	EB_AUTO(eb_reader_close) struct eb_reader *reader = open_reader(&cold, "f");

	ck_assert_uint_eq(eb_reader_size(reader), size);
	ck_assert_int_eq(eb_reader_read(test_ctx, reader, tail, sizeof(tail), size - 5, &cold.err),
			 5);
	ck_assert_mem_eq(tail, "\0\0end", 5);
}
END_TEST

START_TEST(a_tiny_cache_still_reads_right)
{
	RIG rig = rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .cache_bytes = 1 });
	BYTES content = rig_text(24, 6 * EB_MIB);

	rig_put(&rig, "f", &content);
	content.data[3 * EB_MIB]++;
	rig_put(&rig, "f", &content);
	rig_assert_holds(&rig, "f", &content);
}
END_TEST

START_TEST(an_append_whose_outcome_was_unknown_is_not_made_twice)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);

	put_text(&rig, "f", "one\n");

	EB_AUTO(eb_draft_free) struct eb_draft *draft = open_draft(&rig, "f");

	write_text(&rig, draft, "two\n", 4);
	eb_fault_arm(rig.etcd, (struct eb_fault_plan){ .at = 1,
						       .writes_only = true,
						       .fault = EB_FAULT_LOSE_REPLY,
						       .then = EB_FAULT_DROP,
						       .give_up = true });
	ck_assert_int_eq(commit_draft(&rig, draft, "f", EB_RACE_APPEND), EB_E_OUTCOME_UNKNOWN);
	eb_fault_disarm(rig.etcd);
	ck_assert_int_eq(commit_draft(&rig, draft, "f", EB_RACE_APPEND), EB_E_CONFLICT);
	assert_text(&rig, "f", "one\ntwo\n");
}
END_TEST

/* Holds up the calls of every thread but one. */
struct stall {
	pthread_t spared;
	atomic_bool over;
	atomic_int reached;
	atomic_int left;
};

static enum eb_fault stall_others(const struct eb_fault_target *attempt, void *context)
{
	struct stall *stall = context;
	int64_t deadline_ms = eb_monotonic_ms() + 20000;

	if (pthread_equal(pthread_self(), stall->spared) || strcmp(attempt->method, "Txn") != 0)
		return EB_FAULT_NONE;
	stall->reached++;
	while (!stall->over && eb_monotonic_ms() < deadline_ms)
		eb_sleep_ms(1);
	stall->left++;
	return EB_FAULT_NONE;
}

START_TEST(a_read_does_not_hang_on_a_stalled_prefetch)
{
	static struct stall stall;
	RIG writer = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(31, 3 * EB_MIB);

	rig_put(&writer, "f", &content);

	RIG rig = rig_join(etcd_fixture, &writer);
	EB_AUTO(eb_reader_close) struct eb_reader *reader = open_reader(&rig, "f");
	uint64_t second_chunk = rig_item(&writer, "f", 0).size;
	uint8_t byte = 0;

	stall.spared = pthread_self();
	eb_fault_set_hook(rig.etcd, stall_others, &stall);
	ck_assert_int_eq(eb_reader_read(test_ctx, reader, &byte, 1, 0, &rig.err), 1);
	ck_assert_int_eq(eb_reader_read(test_ctx, reader, &byte, 1, second_chunk, &rig.err), 1);
	ck_assert_uint_eq(byte, content.data[second_chunk]);
	ck_assert_int_gt(stall.reached, 0);
	ck_assert_int_eq(stall.left, 0);
	stall.over = true;
	rig_assert_holds(&rig, "f", &content);
}
END_TEST

START_TEST(an_outage_that_is_over_does_not_fail_the_commit)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_name name = rig_name(&rig, "f");
	EB_AUTO(eb_draft_free) struct eb_draft *draft = eb_draft_new(rig.store->io, &name, NULL);
	BYTES content = rig_noise(32, 2 * EB_MIB);
	static struct stall stall;
	size_t written = 0;

	/* The upload's first call is held until the writes have returned, and then fails. */
	stall.spared = pthread_self();
	eb_fault_set_hook(rig.etcd, stall_others, &stall);
	for (; written < content.size; written += 64 * EB_KIB)
		ASSERT_OK(eb_draft_write(test_ctx, draft, content.data + written, 64 * EB_KIB,
					 written, &rig.err),
			  &rig.err);
	eb_fault_arm(rig.etcd, (struct eb_fault_plan){ .at = 1,
						       .fault = EB_FAULT_REFUSE,
						       .then = EB_FAULT_REFUSE,
						       .give_up = true });
	stall.over = true;
	eb_pool_free(rig.store->io->pool); /* waits for its jobs */
	rig.store->io->pool = eb_pool_new(rig.store->io->workers);
	ck_assert(eb_fault_disarm(rig.etcd));

	ASSERT_OK(commit_draft(&rig, draft, "f", EB_RACE_REFUSE), &rig.err);
	assert_others_read(&rig, "f", &content);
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

START_TEST(drafts_past_the_memory_that_they_share_spill_sooner)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_name name = rig_name(&rig, "f");
	struct eb_draft *drafts[24];
	BYTES content = rig_noise(1, EB_MIB);
	BYTES got = rig_noise(2, EB_MIB);

	/* From the end, so that none of it is streamed. */
	for (size_t i = 0; i < EB_COUNT(drafts); i++) {
		drafts[i] = eb_draft_new(rig.store->io, &name, NULL);
		ASSERT_OK(eb_draft_write(test_ctx, drafts[i], content.data + i + 1, EB_MIB - i - 1,
					 i + 1, &rig.err),
			  &rig.err);
		ASSERT_OK(eb_draft_write(test_ctx, drafts[i], content.data, i + 1, 0, &rig.err),
			  &rig.err);
	}
	ck_assert_uint_le(rig.store->io->draft_memory, 16 * EB_MIB);
	for (size_t i = 0; i < EB_COUNT(drafts); i++) {
		ck_assert_int_eq(
			eb_draft_read(test_ctx, drafts[i], got.data, got.size, 0, &rig.err),
			EB_MIB);
		ck_assert(eb_span_equal(eb_buf_span(&got), eb_buf_span(&content)));
		eb_draft_free(drafts[i]);
	}
	ck_assert_uint_eq(rig.store->io->draft_memory, 0);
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

	put_text(&rig, "f", "so that there is a lease");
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

static void add_large_tests(Suite *suite)
{
	TCase *large = test_case(suite, "large");

	tcase_set_tags(large, "large");
	tcase_add_unchecked_fixture(large, etcd_fixture_start, etcd_fixture_stop);
	tcase_add_test(large, a_file_may_have_4_gib_and_no_more_than_the_limit);
}

Suite *test_suite(void)
{
	const TTest *const tests[] = {
		an_append_whose_outcome_was_unknown_is_not_made_twice,
		a_read_does_not_hang_on_a_stalled_prefetch,
		an_outage_that_is_over_does_not_fail_the_commit,
		an_origin_that_could_not_be_read_back_is_refused,
		a_small_save_after_a_lookup_is_one_call,
		repeats_and_copies_are_stored_once,
		scattered_edits_are_patches_and_survive_collection,
		patches_find_their_base_after_a_large_insertion,
		a_grown_patch_gives_way_to_a_whole_chunk,
		a_temporary_finds_its_target,
		a_gzip_namespace_has_no_patches,
		an_edit_in_place_reads_only_its_neighbourhood,
		a_draft_behaves_like_a_buffer,
		so_does_a_sealed_draft,
		races_end_as_the_draft_was_told,
		an_expected_number_does_not_match_a_later_namesake,
		a_copied_generation_sends_no_chunk,
		a_tiny_cache_still_reads_right,
		known_bytes_after_a_run_of_new_ones_are_soon_recognised,
		drafts_past_the_memory_that_they_share_spill_sooner,
		a_writer_key_that_could_not_be_made_is_not_waited_for_twice,
	};
	Suite *suite = rig_suite("content", tests, EB_COUNT(tests));

	add_large_tests(suite);
	return suite;
}
