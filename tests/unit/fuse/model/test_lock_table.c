#include "fuse/model/lock_table.h"
#include "tests/support/support.h"

#define BYTES 24

enum hold {
	FREE,
	SHARED,
	EXCLUSIVE
};

static struct eb_lock_request request_of(uint64_t first, uint64_t last, enum hold hold)
{
	return (struct eb_lock_request){ .kind = EB_LOCK_RANGES,
					 .range = { first, last, hold == EXCLUSIVE },
					 .unlock = hold == FREE };
}

static void assert_matches(const struct eb_lock *lock, const enum hold *model)
{
	enum hold found[BYTES] = { FREE };

	for (size_t i = 0; i < lock->range_count; i++) {
		const struct eb_lock_range *range = &lock->ranges[i];

		ck_assert(range->first <= range->last && range->last < BYTES);
		if (i > 0) /* in order, and merged where they can be */
			ck_assert(range[-1].last + (range[-1].exclusive == range->exclusive) <
				  range->first);
		for (uint64_t at = range->first; at <= range->last; at++)
			found[at] = range->exclusive ? EXCLUSIVE : SHARED;
	}
	ck_assert_mem_eq(found, model, sizeof(found));
}

START_TEST(ranges_follow_a_model_of_each_byte)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock lock = { 0 };
	struct test_random random = { 3 };
	enum hold model[BYTES] = { FREE };

	for (int step = 0; step < 3000; step++) {
		size_t first = test_random_below(&random, BYTES);
		size_t last = first + test_random_below(&random, EB_MIN(BYTES - first, 8));
		enum hold hold = (enum hold)test_random_below(&random, 3);
		struct eb_lock_request request = request_of(first, last, hold);
		bool covered = true;
		bool yields = false;

		for (size_t at = first; at <= last; at++) {
			covered &= model[at] >= EB_MAX(hold, SHARED);
			yields |= model[at] == EXCLUSIVE && hold != EXCLUSIVE;
			model[at] = hold;
		}
		ck_assert_int_eq(eb_ranges_cover(&lock, &request.range), covered);
		ck_assert_int_eq(eb_ranges_yield(&lock, &request), yields);
		ck_assert_int_eq(eb_ranges_apply(&lock, &request), 0);
		assert_matches(&lock, model);
	}
}

START_TEST(too_many_ranges_change_nothing)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock lock = { 0 };
	struct eb_lock_request request = request_of(2 * EB_LOCK_RANGES_MAX, EB_LOCK_END, SHARED);

	for (uint64_t i = 0; i < EB_LOCK_RANGES_MAX; i++)
		EB_PUSH(lock.ranges, lock.range_count,
			(struct eb_lock_range){ 2 * i, 2 * i, true });
	ck_assert_int_eq(eb_ranges_apply(&lock, &request), -ENOLCK);
	ck_assert_uint_eq(lock.range_count, EB_LOCK_RANGES_MAX);
	request = request_of(0, EB_LOCK_END, FREE);
	ck_assert_int_eq(eb_ranges_apply(&lock, &request), 0);
	ck_assert_uint_eq(lock.range_count, 0);
}

static struct eb_lock lock_of(const struct eb_name *name, enum eb_lock_kind kind, enum hold hold)
{
	struct eb_lock lock = eb_lock_new(name, kind);
	struct eb_lock_request request = request_of(0, EB_LOCK_END, hold);

	ck_assert_int_eq(eb_ranges_apply(&lock, &request), 0);
	return lock;
}

START_TEST(a_holder_blocks_others_of_its_kind_on_its_name)
{
	struct eb_name name = { 1, "state" };
	const struct eb_name elsewhere = { 2, "state" };
	struct eb_lock_table table = { 0 };
	EB_CLEANUP(eb_lock_clear) struct eb_lock reader = lock_of(&name, EB_LOCK_RANGES, SHARED);
	EB_CLEANUP(eb_lock_clear) struct eb_lock flock = lock_of(&name, EB_LOCK_FLOCK, EXCLUSIVE);
	struct eb_holder *holder = eb_lock_table_add(
		&table, &(struct eb_holder){ .owner = 7,
					     .lock = lock_of(&name, EB_LOCK_RANGES, EXCLUSIVE),
					     .name = &name });

	ck_assert_ptr_eq(eb_lock_table_find(&table, &name, EB_LOCK_RANGES, 7), holder);
	ck_assert_ptr_null(eb_lock_table_find(&table, &name, EB_LOCK_RANGES, 8));
	ck_assert_ptr_null(eb_lock_table_find(&table, &name, EB_LOCK_FLOCK, 7));
	ck_assert_ptr_eq(eb_lock_table_blocker(&table, &name, &reader), holder);
	ck_assert_ptr_null(eb_lock_table_blocker(&table, &name, &holder->lock));
	ck_assert_ptr_null(eb_lock_table_blocker(&table, &name, &flock));
	ck_assert_ptr_null(eb_lock_table_blocker(&table, &elsewhere, &reader));

	name = elsewhere; /* its file is renamed */
	ck_assert_ptr_eq(eb_lock_table_blocker(&table, &elsewhere, &reader), holder);
	holder->overtaken = true;
	ck_assert_ptr_null(eb_lock_table_blocker(&table, &elsewhere, &reader));
	eb_lock_table_remove(&table, holder);
	ck_assert_ptr_null(table.first);
}

TEST_SUITE("lock table", ranges_follow_a_model_of_each_byte, too_many_ranges_change_nothing,
	   a_holder_blocks_others_of_its_kind_on_its_name)
