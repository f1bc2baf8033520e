/* A lock that is lost between a commit's reads and its transaction still stops it. */
#include <errno.h>

#include "store/tree/lock.h"
#include "store/write/writer.h"
#include "tests/integration/rig.h"

#define LOCK_COUNT (EB_TXN_MAX_OPS + 2)

struct breaker {
	struct rig *rig;
	const struct eb_lock *lock; /* NULL once it is broken */
};

static enum eb_fault break_before_a_write(const struct eb_fault_target *attempt, void *context)
{
	struct breaker *breaker = context;
	struct rig *rig = breaker->rig;

	if (attempt->writes && breaker->lock) {
		ASSERT_OK(eb_lock_break(test_ctx, rig->store->meta, &breaker->lock->name,
					breaker->lock->id, NULL, &rig->err),
			  &rig->err);
		breaker->lock = NULL;
	}
	return EB_FAULT_NONE;
}

static int try_emptying(struct rig *rig, const struct eb_save *save)
{
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(rig->store->io, &save->name, NULL);

	return eb_writer_commit(test_ctx, writer, save, NULL, NULL, &rig->err);
}

/* Breaks one of many locks on `path`, just before the transaction that saves f. */
static void assert_fenced(const char *path, bool same_name, size_t broken)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	RIG other = rig_join(etcd_fixture, &rig);
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	EB_AUTO_FREE struct eb_lock_ref *refs = eb_alloc(LOCK_COUNT, sizeof(*refs));
	const char *ids[LOCK_COUNT];
	struct eb_name name = rig_name(&rig, path);
	struct eb_save save = { .name = rig_name(&rig, "f"), .fence = { .advisory = true } };

	for (uint64_t i = 0; i < LOCK_COUNT; i++) {
		struct eb_lock lock = eb_lock_new(&name, EB_LOCK_RANGES);

		EB_PUSH(lock.ranges, lock.range_count, (struct eb_lock_range){ i, i, true });
		ASSERT_OK(eb_lock_take(test_ctx, rig.store->meta, &lock, NULL, &rig.err), &rig.err);
		EB_PUSH(locks.items, locks.count, lock);
	}
	for (size_t i = 0; i < LOCK_COUNT; i++) {
		ids[i] = locks.items[i].id;
		refs[i] = (struct eb_lock_ref){ name, locks.items[i].id };
	}
	save.fence.lock_ids = ids;
	save.fence.lock_count = same_name ? LOCK_COUNT : 0;
	save.fence.others = refs;
	save.fence.other_count = same_name ? 0 : LOCK_COUNT;
	ASSERT_OK(try_emptying(&rig, &save), &rig.err);

	struct breaker breaker = { &other, &locks.items[broken] };

	eb_fault_set_hook(rig.etcd, break_before_a_write, &breaker);
	ck_assert_int_eq(try_emptying(&rig, &save), -ENOLCK);
	eb_fault_set_hook(rig.etcd, NULL, NULL);
	ck_assert_ptr_null(breaker.lock);
}

START_TEST(the_last_of_many_locks_on_the_name_counts)
{
	assert_fenced("f", true, LOCK_COUNT - 1);
}
END_TEST

START_TEST(any_of_many_locks_on_another_name_counts)
{
	assert_fenced("f.lock", false, LOCK_COUNT / 2);
}
END_TEST

RIG_SUITE("fence", the_last_of_many_locks_on_the_name_counts,
	  any_of_many_locks_on_another_name_counts)
