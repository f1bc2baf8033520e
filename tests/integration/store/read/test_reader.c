/* Readers whose cache or prefetch is of no help. */
#include "base/system.h"
#include "store/read/reader.h"
#include "tests/integration/rig.h"

START_TEST(a_tiny_cache_still_reads_right)
{
	RIG rig = rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .cache_bytes = 1 });
	BYTES content = rig_text(24, 6 * EB_MIB);

	rig_put(&rig, "f", &content);
	content.data[3 * EB_MIB]++;
	rig_put(&rig, "f", &content);
	rig_assert_holds(&rig, "f", &content);
}
END_TEST

static void keep_worker_busy(void *stall)
{
	rig_stall_others(&(struct eb_fault_target){ .method = "Txn" }, stall);
}

START_TEST(a_read_does_not_hang_on_a_stalled_prefetch)
{
	static struct rig_stall stall;
	RIG writer = rig_open(etcd_fixture, NULL, NULL);
	BYTES content = rig_noise(31, 3 * EB_MIB);

	rig_put(&writer, "f", &content);

	RIG rig = rig_join(etcd_fixture, &writer);
	EB_AUTO(eb_reader_close) struct eb_reader *reader = rig_open_reader(&rig, "f");
	uint64_t second_chunk = rig_item(&writer, "f", 0).size;
	uint8_t byte = 0;

	stall.spared = pthread_self();
	for (size_t i = 0; i < rig.store->io->workers; i++)
		eb_pool_submit(rig.store->io->pool, keep_worker_busy, &stall);
	ck_assert_int_eq(eb_reader_read(test_ctx, reader, &byte, 1, 0, &rig.err), 1);
	ck_assert_int_eq(eb_reader_read(test_ctx, reader, &byte, 1, second_chunk, &rig.err), 1);
	ck_assert_uint_eq(byte, content.data[second_chunk]);
	ck_assert_int_gt(stall.reached, 0);
	ck_assert_int_eq(stall.left, 0);
	stall.over = true;
	rig_assert_holds(&rig, "f", &content);
}
END_TEST

static void set_looking(struct eb_space *space, bool looking)
{
	EB_LOCK_SCOPE(&space->mutex);
	space->looking = looking;
}

/* It would hold up the renewal of the lease. */
START_TEST(a_late_pin_does_not_wait_for_a_save_that_is_making_room)
{
	RIG rig = rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .pins_late = true });

	rig_put_noise(&rig, "f", 32, EB_MIB);
	set_looking(rig.store->space, true);

	EB_AUTO(eb_reader_close) struct eb_reader *reader = rig_open_reader(&rig, "f");

	for (int i = 0; i < 2000 && rig_count(&rig, EB_AREA_PIN) == 0; i++)
		eb_sleep_ms(10);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_PIN), 1);
	set_looking(rig.store->space, false);
}
END_TEST

RIG_SUITE("reader", a_tiny_cache_still_reads_right, a_read_does_not_hang_on_a_stalled_prefetch,
	  a_late_pin_does_not_wait_for_a_save_that_is_making_room)
