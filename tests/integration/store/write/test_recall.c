/* A process that saved a file before skips cutting and hashing, and must store it no differently.
 */
#include "store/write/delta_base.h"
#include "store/write/writer.h"
#include "tests/integration/rig.h"

static const struct eb_layout *layout_of(struct rig *rig, struct eb_reader *reader)
{
	const struct eb_layout *layout = NULL;

	ASSERT_OK(eb_reader_layout(test_ctx, reader, &layout, &rig->err), &rig->err);
	return layout;
}

static void assert_cut_as_if_new(struct rig *rig, const struct eb_buf *content)
{
	RIG fresh = rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .short_lived = true });

	rig_put(&fresh, "f", content);

	EB_AUTO(eb_reader_close) struct eb_reader *ours = rig_open_reader(rig, "f");
	EB_AUTO(eb_reader_close) struct eb_reader *theirs = rig_open_reader(&fresh, "f");
	const struct eb_layout *got = layout_of(rig, ours);
	const struct eb_layout *expected = layout_of(&fresh, theirs);

	ck_assert_uint_eq(got->count, expected->count);
	for (size_t i = 0; i < got->count; i++)
		ck_assert(eb_id_equal(&got->refs[i].id, &expected->refs[i].id));
	rig_assert_others_read(rig, "f", content);
}

/* Replaces a stretch, which may be empty or reach the end, by new bytes or by another stretch. */
static void edit(struct test_random *random, struct eb_buf *content)
{
	const size_t sizes[] = { 0, 1, 100, EB_MIB };
	BYTES old = *content;
	size_t at = test_random_below(random, 4) ? test_random_below(random, old.size) : old.size;
	size_t removed = sizes[test_random_below(random, EB_COUNT(sizes))];
	size_t added = sizes[test_random_below(random, EB_COUNT(sizes))];
	BYTES noise = rig_noise(test_random_u64(random), added);
	size_t rest = EB_MIN(at + removed, old.size);

	*content = (struct eb_buf){ 0 };
	eb_buf_append(content, old.data, at == old.size ? at - removed : at);
	eb_buf_append(content, test_random_below(random, 2) ? noise.data : old.data + 1000, added);
	eb_buf_append(content, old.data + rest, old.size - rest);
}

START_TEST(edits_are_cut_as_a_new_file_would_be)
{
	struct test_random random = { 11 };
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(1, 6 * EB_MIB);

	rig_put(&rig, "f", &content);
	for (int i = 0; i < 16; i++) {
		edit(&random, &content);
		rig_put(&rig, "f", &content);
		assert_cut_as_if_new(&rig, &content);
	}
}
END_TEST

START_TEST(zeros_and_the_base_may_follow_part_of_an_expected_chunk)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(2, 6 * EB_MIB);
	struct eb_save save = { .name = rig_name(&rig, "f") };

	rig_put(&rig, "f", &content);

	EB_AUTO(eb_reader_close) struct eb_reader *base = rig_open_reader(&rig, "f");
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(rig.store->io, &save.name, base);

	ASSERT_OK(eb_writer_write(test_ctx, writer, content.data, 2 * EB_MIB, &rig.err), &rig.err);
	ASSERT_OK(eb_writer_write_base(test_ctx, writer, 2 * EB_MIB, EB_MIB, &rig.err), &rig.err);
	ASSERT_OK(
		eb_writer_write(test_ctx, writer, content.data + 3 * EB_MIB, 2 * EB_MIB, &rig.err),
		&rig.err);
	ASSERT_OK(eb_writer_write_zeros(test_ctx, writer, 5 * EB_MIB, &rig.err), &rig.err);
	ASSERT_OK(eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig.err), &rig.err);
	content.size = 5 * EB_MIB;
	memset(eb_buf_reserve(&content, 5 * EB_MIB), 0, 5 * EB_MIB);
	content.size += 5 * EB_MIB;
	assert_cut_as_if_new(&rig, &content);
}
END_TEST

START_TEST(only_the_very_bytes_that_were_saved_are_recalled)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(3, 3 * EB_MIB);

	rig_put(&rig, "f", &content);

	EB_AUTO(eb_reader_close) struct eb_reader *reader = rig_open_reader(&rig, "f");
	const struct eb_layout *layout = layout_of(&rig, reader);
	struct eb_delta_base *base = eb_delta_base_new(eb_reader_source(reader), layout);
	struct eb_span first = eb_span_of(content.data, layout->refs[0].size);
	size_t next_size = 0;

	ck_assert_ptr_eq(eb_delta_base_recall(base, first, 0, &next_size), &layout->refs[0]);
	ck_assert_uint_eq(next_size, layout->refs[1].size);
	content.data[first.size / 2] ^= 1;
	ck_assert_ptr_null(eb_delta_base_recall(base, first, 0, &next_size));
	ck_assert_uint_eq(next_size, 0);
	eb_delta_base_free(base);
}
END_TEST

RIG_SUITE("recall", edits_are_cut_as_a_new_file_would_be,
	  zeros_and_the_base_may_follow_part_of_an_expected_chunk,
	  only_the_very_bytes_that_were_saved_are_recalled)
