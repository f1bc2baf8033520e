#include "store/format/clock_record.h"
#include "store/format/settings.h"
#include "tests/support/support.h"

#define HOUR INT64_C(3600)

START_TEST(an_age_is_never_overstated_and_at_most_a_sixteenth_short)
{
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = { 0 };
	const int64_t hours = 24 * INT64_C(365);

	for (int64_t hour = 1; hour <= hours; hour++)
		eb_clock_advance(&clock, hour, hour * HOUR, hour * HOUR * 1000);
	ck_assert_uint_lt(clock.count, 250);
	for (int64_t age = 1; age < hours; age++) {
		int64_t found = hours - eb_clock_revision_before(&clock, age * HOUR * 1000);

		ck_assert(age <= found && found <= age + age / 16 + 1);
	}
}
END_TEST

START_TEST(neither_a_host_nor_a_lease_can_make_time_pass_alone)
{
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = { 0 };

	eb_clock_advance(&clock, 5, 100, 0);
	eb_clock_advance(&clock, 6, 101, 365 * EB_DAY_MS);
	ck_assert_int_eq(eb_clock_revision_before(&clock, 2000), 0);
	eb_clock_advance(&clock, 7, 100 * HOUR, 1000);
	ck_assert_int_eq(eb_clock_revision_before(&clock, 2000), 0);
	ck_assert_int_eq(eb_clock_revision_before(&clock, 1000), 5);
}
END_TEST

START_TEST(time_goes_on_after_the_lease_is_reset)
{
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = { 0 };

	eb_clock_advance(&clock, 5, 0, 0);
	eb_clock_advance(&clock, 6, 50, 50000);
	eb_clock_advance(&clock, 7, 10, 70000);
	eb_clock_advance(&clock, 8, 40, 100000);
	ck_assert_int_eq(eb_clock_revision_before(&clock, 80000), 5);
	ck_assert_int_eq(eb_clock_revision_before(&clock, 81000), 0);
}
END_TEST

START_TEST(a_record_counts_only_in_the_cluster_that_wrote_it)
{
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = { .cluster_id = 9 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	static const struct {
		uint64_t cluster_id;
		int64_t revision;
		size_t ticks;
	} cases[] = { { 9, 6, 1 }, { 8, 6, 0 }, { 9, 5, 0 } };

	eb_clock_advance(&clock, 5, 1, 1000);
	eb_clock_encode(&clock, &record);
	for (size_t i = 0; i < EB_COUNT(cases); i++) {
		eb_clock_clear(&clock);
		clock = eb_clock_decode(eb_buf_span(&record), cases[i].cluster_id,
					cases[i].revision);
		ck_assert_uint_eq(clock.count, cases[i].ticks);
	}
}
END_TEST

TEST_SUITE("clock_record", an_age_is_never_overstated_and_at_most_a_sixteenth_short,
	   neither_a_host_nor_a_lease_can_make_time_pass_alone,
	   time_goes_on_after_the_lease_is_reset, a_record_counts_only_in_the_cluster_that_wrote_it)
