#include "base/text.h"
#include "store/format/retention.h"
#include "tests/support/support.h"

#define HOUR_NS (3600 * EB_NS_PER_SECOND)

/* Saves at this time, which is also the revision at which the previous generation is replaced. */
static void save(struct eb_history *history, int64_t time_ns, uint64_t size)
{
	struct eb_generation generation = { .id = 1, .time_ns = time_ns, .root.size = size };

	if (history->count > 0)
		history->generations[0].create_revision = time_ns;
	eb_history_vacate(history, &(struct eb_entry){ .mode = S_IFREG | 0640 }, time_ns);
	eb_history_add(history, &generation, 0, true);
}

static size_t count_kept(const struct eb_retention *retention, const struct eb_history *history)
{
	EB_AUTO_FREE enum eb_verdict *verdicts = eb_retention_judge(retention, history);
	size_t kept = 0;

	for (size_t i = 0; i < history->count; i++)
		kept += verdicts[i] != EB_DROP;
	return kept;
}

START_TEST(a_week_stays_whole_then_the_last_of_each_day_and_never_fewer_than_ten)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	const int64_t now = 100 * 24 * HOUR_NS;
	struct eb_retention retention = { .keep = 10,
					  .replaced_until = now - 7 * 24 * HOUR_NS,
					  .daily_until = now - 90 * 24 * HOUR_NS };

	for (int64_t time = HOUR_NS; time < now; time += 6 * HOUR_NS)
		save(&history, time, (uint64_t)time);
	/* The last of the 91st day back was replaced within the 90. */
	ck_assert_uint_eq(count_kept(&retention, &history), 7 * 4 + 84);
	retention.replaced_until = retention.daily_until = INT64_MAX;
	ck_assert_uint_eq(count_kept(&retention, &history), 10);
	retention = (struct eb_retention){ .keep = 3, .exactly = true };
	ck_assert_uint_eq(count_kept(&retention, &history), 3);
}
END_TEST

START_TEST(past_a_thousand_the_shortest_lived_go_and_not_the_newest)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	const struct eb_retention retention = { .keep = 10 };
	int64_t time = 3 * EB_NS_PER_SECOND;

	save(&history, 1, 1);
	for (int64_t i = 1500; i > 0; i--)
		save(&history, time += i * EB_NS_PER_MS, (uint64_t)i + 1);

	EB_AUTO_FREE enum eb_verdict *verdicts = eb_retention_judge(&retention, &history);

	ck_assert_uint_eq(count_kept(&retention, &history), EB_KEEP_MAX);
	ck_assert_int_eq(verdicts[9], EB_KEEP);
	ck_assert_int_eq(verdicts[10], EB_DROP);
	ck_assert_int_eq(verdicts[1500], EB_KEEP_IF_ROOM);
}
END_TEST

START_TEST(equal_bytes_in_a_row_are_one_generation_under_all_their_numbers)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };

	save(&history, 10, 1);
	for (int64_t time = 20; time <= 40; time += 10)
		save(&history, time, 2);
	save(&history, 50, 1);
	ck_assert_uint_eq(history.count, 3);
	ck_assert_uint_eq(history.generations[0].number, 5);
	for (uint64_t number = 2; number <= 4; number++)
		ck_assert_ptr_eq(eb_history_find(&history, number), &history.generations[1]);
	ck_assert_uint_eq(eb_history_lifetime_ns(&history, 1), 30);
	ck_assert_uint_eq(history.generations[1].replaced.mode, S_IFREG | 0640);
}
END_TEST

START_TEST(a_removed_name_expires_unless_it_is_expected_back)
{
	const struct eb_retention retention = { .removed_until = 7, .awaited_until = 5 };
	struct eb_history history = { 0 };

	ck_assert(!eb_retention_expired(&retention, &history, 1));
	history.removed_ns = 1;
	ck_assert(eb_retention_expired(&retention, &history, 7));
	ck_assert(!eb_retention_expired(&retention, &history, 8));
	history.may_return = true;
	ck_assert(!eb_retention_expired(&retention, &history, 7));
}
END_TEST

TEST_SUITE("retention", a_week_stays_whole_then_the_last_of_each_day_and_never_fewer_than_ten,
	   past_a_thousand_the_shortest_lived_go_and_not_the_newest,
	   equal_bytes_in_a_row_are_one_generation_under_all_their_numbers,
	   a_removed_name_expires_unless_it_is_expected_back)
