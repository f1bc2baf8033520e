/* The arithmetic between the benchmark's samples and its verdicts. */
#include <math.h>

#include "bench/targets.h"
#include "tests/support/support.h"

static struct eb_row_key first_write(enum eb_workload workload, enum eb_subject subject)
{
	return (struct eb_row_key){ workload, EB_BENCH_SIZE, EB_STEP_FIRST_WRITE, subject };
}

static void add_time(struct eb_results *results, enum eb_workload workload, enum eb_subject subject,
		     double seconds)
{
	eb_results_add(results, first_write(workload, subject),
		       (struct eb_cost){ seconds, NAN, NAN });
}

START_TEST(a_row_has_the_median_time_and_the_greatest_memory)
{
	static const struct eb_cost samples[] = {
		{ 9, 1, 5 }, { 1, NAN, 8 }, { 3, 1, 2 }, { 5, 1, 1 }
	};
	EB_CLEANUP(eb_results_clear) struct eb_results results = { 0 };
	struct eb_row_key key = first_write(EB_WORKLOAD_STATE, EB_SUBJECT_MOUNT);

	for (size_t i = 0; i < EB_COUNT(samples); i++)
		eb_results_add(&results, key, samples[i]);

	struct eb_cost summary = eb_results_summary(&results, key);

	ck_assert_double_eq(summary.seconds, 4);
	ck_assert_double_nan(summary.etcd_bytes);
	ck_assert_double_eq(summary.peak_memory, 8);
	ck_assert_double_eq(eb_results_speed(&results, key), 16);
}
END_TEST

START_TEST(a_miss_is_a_miss_and_what_was_not_run_has_no_verdict)
{
	static const struct {
		const char *name;
		double value;
		enum eb_verdict verdict;
	} expected[] = {
		{ "write_vs_gzip", 3, EB_VERDICT_MET },
		{ "write_vs_zstd", 1.25, EB_VERDICT_MISSED },
		{ "encrypted_write", 25, EB_VERDICT_MISSED },
	};
	EB_CLEANUP(eb_results_clear)
	struct eb_results results = { .size = EB_BENCH_SIZE, .saves = EB_BENCH_SAVES };
	EB_AUTO_FREE struct eb_score *scores = NULL;

	add_time(&results, EB_WORKLOAD_ENCRYPTION, EB_SUBJECT_ENCRYPTED_MOUNT, 5);
	add_time(&results, EB_WORKLOAD_STATE, EB_SUBJECT_GZIP_SCRIPT, 6);
	add_time(&results, EB_WORKLOAD_STATE, EB_SUBJECT_MOUNT, 2);
	add_time(&results, EB_WORKLOAD_ENCRYPTION, EB_SUBJECT_MOUNT, 4);
	add_time(&results, EB_WORKLOAD_STATE, EB_SUBJECT_ZSTD_SCRIPT, 2.5);
	add_time(&results, EB_WORKLOAD_RANDOM, EB_SUBJECT_MOUNT, 1);

	ck_assert_uint_eq(eb_targets_score(&results, &scores), EB_COUNT(expected));
	for (size_t i = 0; i < EB_COUNT(expected); i++) {
		ck_assert_str_eq(scores[i].name, expected[i].name);
		ck_assert_double_eq(scores[i].value, expected[i].value);
		ck_assert_int_eq(scores[i].verdict, expected[i].verdict);
	}
}
END_TEST

TEST_SUITE("bench_targets", a_row_has_the_median_time_and_the_greatest_memory,
	   a_miss_is_a_miss_and_what_was_not_run_has_no_verdict)
