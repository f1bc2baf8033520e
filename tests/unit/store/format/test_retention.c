#include "base/text.h"
#include "store/format/retention.h"
#include "tests/support/support.h"

static void save(struct eb_history *history, uint64_t series, uint32_t keep)
{
	eb_history_add(history, &(struct eb_generation){ .id = 1, .series = series }, keep);
}

START_TEST(the_newest_stay_and_one_handle_takes_only_three_places)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };

	for (int i = 0; i < 6; i++)
		save(&history, 0, 5);
	for (int i = 0; i < 20; i++)
		save(&history, 7, 5);
	ck_assert_uint_eq(history.count, 5);
	ck_assert_uint_eq(history.generations[2].number, 24);
	ck_assert_uint_eq(history.generations[3].number, 6);
}
END_TEST

START_TEST(a_removed_name_expires_unless_it_is_expected_back)
{
	struct eb_history history = { 0 };

	ck_assert_int_eq(eb_history_expiry_ns(&history, 0), INT64_MAX);
	history.removed_ns = 5;
	ck_assert_int_eq(eb_history_expiry_ns(&history, 1), 5 + EB_NS_PER_MS);
	history.may_return = true;
	ck_assert_int_eq(eb_history_expiry_ns(&history, 1), 5 + EB_RETURN_GRACE_MS * EB_NS_PER_MS);
}
END_TEST

TEST_SUITE("retention", the_newest_stay_and_one_handle_takes_only_three_places,
	   a_removed_name_expires_unless_it_is_expected_back)
