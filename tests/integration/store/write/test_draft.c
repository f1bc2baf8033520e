/* Drafts: edits in place, races at the commit, and the limits on size and memory. */
#include "store/namespace/keyfile.h"
#include "store/write/draft.h"
#include "tests/integration/rig.h"

static struct eb_draft *open_draft(struct rig *rig, const char *path)
{
	EB_AUTO(eb_reader_close) struct eb_reader *base = rig_open_reader(rig, path);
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
	ck_assert_uint_lt(rig_bytes_sent(&cold), 16 * EB_KIB);
	rig_assert_others_read(&rig, "f", &content);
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
			rig_assert_others_read(rig, "f", &model);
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

	rig_put_string(&rig, "f", "one\n");

	EB_AUTO(eb_draft_free) struct eb_draft *appender = open_draft(&rig, "f");
	EB_AUTO(eb_draft_free) struct eb_draft *editor = open_draft(&rig, "f");

	write_text(&rig, appender, "late\n", 4);
	write_text(&rig, editor, "ONE", 0);
	rig_put_string(&rig, "f", "one\ntwo\n");
	ck_assert_int_eq(commit_draft(&rig, appender, "f", EB_RACE_REFUSE), EB_E_CONFLICT);
	ASSERT_OK(commit_draft(&rig, appender, "f", EB_RACE_APPEND), &rig.err);
	rig_assert_string(&rig, "f", "one\ntwo\nlate\n");
	ck_assert_uint_eq(eb_draft_size(appender), 13);

	ck_assert_int_eq(commit_draft(&rig, editor, "f", EB_RACE_APPEND), EB_E_CONFLICT);
	rig_assert_string(&rig, "f", "one\ntwo\nlate\n");
	ASSERT_OK(commit_draft(&rig, editor, "f", EB_RACE_REPLACE), &rig.err);
	rig_assert_string(&rig, "f", "ONE\n");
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
	EB_AUTO(eb_reader_close) struct eb_reader *source = rig_open_reader(&rig, "a/f");
	EB_AUTO(eb_draft_free) struct eb_draft *draft = eb_draft_new(rig.store->io, &name, NULL);
	int64_t chunks = rig_count(&rig, EB_AREA_DATA);

	eb_draft_copy(draft, source);
	rig_purge(&rig, "a/f");
	ASSERT_OK(commit_draft(&rig, draft, "b/copy", EB_RACE_REFUSE), &rig.err);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DATA), chunks);
	rig_assert_others_read(&rig, "b/copy", &content);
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
	EB_AUTO(eb_reader_close) struct eb_reader *reader = rig_open_reader(&cold, "f");

	ck_assert_uint_eq(eb_reader_size(reader), size);
	ck_assert_int_eq(eb_reader_read(test_ctx, reader, tail, sizeof(tail), size - 5, &cold.err),
			 5);
	ck_assert_mem_eq(tail, "\0\0end", 5);
}
END_TEST

START_TEST(an_append_whose_outcome_was_unknown_is_not_made_twice)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);

	rig_put_string(&rig, "f", "one\n");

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
	rig_assert_string(&rig, "f", "one\ntwo\n");
}
END_TEST

START_TEST(an_outage_that_is_over_does_not_fail_the_commit)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_name name = rig_name(&rig, "f");
	EB_AUTO(eb_draft_free) struct eb_draft *draft = eb_draft_new(rig.store->io, &name, NULL);
	BYTES content = rig_noise(32, 2 * EB_MIB);
	static struct rig_stall stall;
	size_t written = 0;

	/* The upload's first call is held until the writes have returned, and then fails. */
	stall.spared = pthread_self();
	eb_fault_set_hook(rig.etcd, rig_stall_others, &stall);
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
	rig_assert_others_read(&rig, "f", &content);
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
		an_edit_in_place_reads_only_its_neighbourhood,
		a_draft_behaves_like_a_buffer,
		so_does_a_sealed_draft,
		races_end_as_the_draft_was_told,
		a_copied_generation_sends_no_chunk,
		an_append_whose_outcome_was_unknown_is_not_made_twice,
		an_outage_that_is_over_does_not_fail_the_commit,
		drafts_past_the_memory_that_they_share_spill_sooner,
	};
	Suite *suite = rig_suite("draft", tests, EB_COUNT(tests));

	add_large_tests(suite);
	return suite;
}
