#include "store/space/admission_policy.h"
#include "tests/support/support.h"

#define QUOTA (2 * (uint64_t)EB_GIB)

static struct eb_space_view view_of(uint64_t file_size, uint64_t in_use)
{
	return (struct eb_space_view){ .quota = {
					       .quota = QUOTA,
					       .file_size = file_size,
					       .in_use = in_use,
					       .headroom =
						       eb_quota_headroom(QUOTA, file_size, in_use),
				       } };
}

START_TEST(free_pages_count_as_room_until_the_file_nears_the_quota)
{
	uint64_t reserve = eb_quota_reserve(QUOTA);

	ck_assert_uint_eq(eb_quota_headroom(QUOTA, QUOTA / 2, EB_MIB), QUOTA - reserve - EB_MIB);
	ck_assert_uint_eq(eb_quota_headroom(QUOTA, QUOTA - reserve / 2, EB_MIB), 0);
	ck_assert_uint_eq(eb_quota_headroom(QUOTA, QUOTA - reserve, QUOTA - reserve), 0);
}
END_TEST

START_TEST(a_refusal_comes_only_after_waiting_and_reclaiming)
{
	uint64_t full = QUOTA - eb_quota_reserve(QUOTA);
	struct eb_space_view view = view_of(full, full);
	struct eb_space_cost cost = eb_cost_of_chunks(EB_MIB);

	view.pending = cost;
	ck_assert_int_eq(eb_space_decide(&view, cost, true), EB_SPACE_WAIT);
	view.pending = (struct eb_space_cost){ 0 };
	ck_assert_int_eq(eb_space_decide(&view, cost, false), EB_SPACE_RECLAIM);
	ck_assert_int_eq(eb_space_decide(&view, cost, true), EB_SPACE_REFUSE);
}
END_TEST

START_TEST(records_fit_where_chunks_do_not)
{
	uint64_t full = QUOTA - eb_quota_reserve(QUOTA);
	struct eb_space_view view = view_of(full, full);

	ck_assert_int_eq(
		eb_space_decide(&view, eb_cost_of_records(EB_KIB, EB_PRIORITY_CHANGE), true),
		EB_SPACE_ADMIT);

	view = view_of(EB_MIB, EB_MIB);
	view.limit = view.stored = EB_MIB;
	ck_assert_int_eq(
		eb_space_decide(&view, eb_cost_of_records(EB_KIB, EB_PRIORITY_CHANGE), true),
		EB_SPACE_ADMIT);
	ck_assert_int_eq(eb_space_decide(&view, eb_cost_of_chunks(1), true), EB_SPACE_REFUSE);
}
END_TEST

START_TEST(changes_stop_first_then_locks_then_removals_and_all_short_of_the_quota)
{
	uint64_t last_fitting[EB_PRIORITY_REMOVAL + 1] = { 0 };

	for (uint64_t size = QUOTA / 2; size <= QUOTA; size += EB_MIB)
		for (enum eb_priority each = 0; each <= EB_PRIORITY_REMOVAL; each++)
			if (eb_fits_cluster((struct eb_space_view[]){ view_of(size, size) },
					    eb_cost_of_records(EB_KIB, each)))
				last_fitting[each] = size;
	ck_assert_uint_lt(last_fitting[EB_PRIORITY_CHANGE], last_fitting[EB_PRIORITY_BOOKKEEPING]);
	ck_assert_uint_lt(last_fitting[EB_PRIORITY_BOOKKEEPING], last_fitting[EB_PRIORITY_REMOVAL]);
	ck_assert_uint_lt(last_fitting[EB_PRIORITY_REMOVAL], QUOTA - EB_MIB);
}
END_TEST

START_TEST(an_allowance_ends_with_its_time_its_bytes_or_a_new_limit)
{
	struct eb_space_view view = view_of(EB_MIB, EB_MIB);
	struct eb_space_cost cost = eb_cost_of_chunks(EB_MIB);
	struct eb_allowance allowance = { 0 };
	uint64_t spent = 0;

	ck_assert(!eb_allowance_covers(&allowance, 0, cost, 1000));
	eb_allowance_grant(&allowance, &view, cost, 1000);
	ck_assert(!eb_allowance_covers(&allowance, 0, cost, 1000 + EB_ALLOWANCE_MS));
	ck_assert(!eb_allowance_covers(&allowance, EB_GIB, cost, 1000));
	for (; eb_allowance_covers(&allowance, 0, cost, 1000); spent += cost.cluster)
		eb_allowance_spend(&allowance, cost, 1000);
	ck_assert_uint_gt(spent, 0);
	ck_assert_uint_le(spent, eb_quota_reserve(QUOTA) / 8);

	ck_assert_uint_eq(eb_allowance_pending(&allowance, 1000).cluster, spent);
	ck_assert_uint_eq(
		eb_allowance_pending(&allowance, 1000 + EB_LAG_TICKS * EB_LAG_TICK_MS).cluster, 0);
}
END_TEST

TEST_SUITE("admission_policy", free_pages_count_as_room_until_the_file_nears_the_quota,
	   a_refusal_comes_only_after_waiting_and_reclaiming, records_fit_where_chunks_do_not,
	   changes_stop_first_then_locks_then_removals_and_all_short_of_the_quota,
	   an_allowance_ends_with_its_time_its_bytes_or_a_new_limit)
