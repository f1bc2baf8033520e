/* The arithmetic between the benchmark's samples and its rows. */
#include <math.h>

#include "bench/results.h"
#include "tests/support/support.h"

START_TEST(a_row_has_the_median_time_and_the_greatest_memory)
{
	static const struct eb_cost samples[] = {
		{ .seconds = 9, .etcd_bytes = 1, .peak_memory = 5 },
		{ .seconds = 1, .etcd_bytes = NAN, .peak_memory = 8 },
		{ .seconds = 3, .etcd_bytes = 1, .peak_memory = 2 },
		{ .seconds = 5, .etcd_bytes = 1, .peak_memory = 1 },
	};
	EB_CLEANUP(eb_results_clear) struct eb_results results = { 0 };
	struct eb_row_key key = { .size = 64 * EB_MIB, .step = EB_STEP_FIRST_WRITE };

	for (size_t i = 0; i < EB_COUNT(samples); i++)
		eb_results_add(&results, key, samples[i]);

	struct eb_cost summary = eb_results_summary(&results, key);

	ck_assert_double_eq(summary.seconds, 4);
	ck_assert_double_nan(summary.etcd_bytes);
	ck_assert_double_eq(summary.peak_memory, 8);
	ck_assert_double_eq(eb_results_speed(&results, key), 16);
}
END_TEST

TEST_SUITE("bench_results", a_row_has_the_median_time_and_the_greatest_memory)
