#include "base/text.h"
#include "store/space/gc_policy.h"
#include "tests/support/support.h"

#define NOW_NS (1000000 * EB_NS_PER_SECOND)
#define HOUR_NS (3600 * EB_NS_PER_SECOND)

static struct eb_gc_schedule after_pass(struct eb_collect_report report, int64_t duration_ns)
{
	struct eb_settings settings = eb_settings_default();
	struct eb_pass_summary pass = { .duration_ns = duration_ns,

					.report = &report };

	return eb_gc_schedule_after(&settings, &pass, NOW_NS);
}

START_TEST(a_pass_waits_for_an_hour_or_for_garbage_in_proportion)
{
	struct eb_gc_schedule last =
		after_pass((struct eb_collect_report){ .kept_bytes = 80 * EB_MIB }, 0);

	ck_assert(!eb_gc_is_due(&last, 9 * EB_MIB, NOW_NS + HOUR_NS - 1));
	ck_assert(eb_gc_is_due(&last, 10 * EB_MIB, NOW_NS));
	ck_assert(eb_gc_is_due(&last, 0, NOW_NS + HOUR_NS));
}
END_TEST

START_TEST(no_pass_is_due_while_another_client_has_it)
{
	struct eb_gc_schedule last = after_pass((struct eb_collect_report){ 0 }, 0);

	last.due_ns = NOW_NS;
	ck_assert(eb_gc_is_due(&last, 0, NOW_NS));
	last.not_before_ns = NOW_NS + 1;
	ck_assert(!eb_gc_is_due(&last, 0, NOW_NS));
}
END_TEST

START_TEST(busy_chunks_bring_the_next_pass_forward_and_a_slow_pass_delays_it)
{
	struct eb_collect_report busy = { .busy_bytes = 1 };

	ck_assert_int_eq(after_pass(busy, 0).due_ns, NOW_NS + 30 * EB_NS_PER_SECOND);
	ck_assert_int_eq(after_pass(busy, 10 * EB_NS_PER_SECOND).due_ns,
			 NOW_NS + 500 * EB_NS_PER_SECOND);
}
END_TEST

START_TEST(a_schedule_from_a_clock_that_runs_ahead_stops_nobody)
{
	struct eb_gc_schedule last = after_pass((struct eb_collect_report){ 0 }, 0);

	ck_assert(eb_gc_is_due(&last, 0, NOW_NS - 24 * HOUR_NS));
}
END_TEST

START_TEST(a_command_waits_only_for_a_small_pass_on_a_near_cluster)
{
	ck_assert(eb_gc_is_quick(1000, EB_NS_PER_MS));
	ck_assert(!eb_gc_is_quick(100000, EB_NS_PER_MS));
	ck_assert(!eb_gc_is_quick(10, 100 * EB_NS_PER_MS));
	ck_assert(!eb_gc_is_quick(UINT64_MAX, 0));
}
END_TEST

TEST_SUITE("gc_policy", a_pass_waits_for_an_hour_or_for_garbage_in_proportion,
	   no_pass_is_due_while_another_client_has_it,
	   busy_chunks_bring_the_next_pass_forward_and_a_slow_pass_delays_it,
	   a_schedule_from_a_clock_that_runs_ahead_stops_nobody,
	   a_command_waits_only_for_a_small_pass_on_a_near_cluster)
