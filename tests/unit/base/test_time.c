#include <errno.h>
#include <time.h>

#include "base/text.h"
#include "tests/support/support.h"

#define SECOND_NS 1000000000LL
#define MARCH_FIRST 1772323200LL /* 2026-03-01T00:00:00Z */

static int64_t seconds_of(const char *text)
{
	struct eb_error err = { 0 };
	int64_t wall_ns = 0;

	ASSERT_OK(eb_parse_time(text, MARCH_FIRST * SECOND_NS, &wall_ns, &err), &err);
	return wall_ns / SECOND_NS - MARCH_FIRST;
}

START_TEST(zones_and_ages_are_taken_into_account)
{
	ck_assert_int_eq(setenv("TZ", "EAST-2", 1), 0);
	tzset();
	ck_assert_int_eq(seconds_of("2026-03-01T00:00:09Z"), 9);
	ck_assert_int_eq(seconds_of("2026-03-01T01:30:00+01:30"), 0);
	ck_assert_int_eq(seconds_of("2026-03-01T02:01"), 60);
	ck_assert_int_eq(seconds_of("2026-03-01 02:01"), 60);
	ck_assert_int_eq(seconds_of("2026-03-01"), -7200);
	ck_assert_int_eq(seconds_of("1h30m"), -5400);
}
END_TEST

START_TEST(what_is_no_time_is_refused)
{
	static const char *const texts[] = {
		"", "7", "noon", "2026-02-30", "2026-03-01T25:00", "2026-03-01T10:00x", "9999-01-01"
	};

	for (size_t i = 0; i < EB_COUNT(texts); i++)
		ck_assert_msg(eb_parse_time(texts[i], 0, &(int64_t){ 0 }, NULL) == -EINVAL, "%s",
			      texts[i]);
}
END_TEST

TEST_SUITE("time", zones_and_ages_are_taken_into_account, what_is_no_time_is_refused)
