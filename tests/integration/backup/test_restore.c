/* A restore whose writes are lost, late or unanswered, each in turn. */
#include "backup/restore.h"
#include "base/system.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"

/* Straight from one namespace into another. */
static int copy_namespace(struct rig *from, struct eb_etcd *etcd,
			  const struct eb_store_config *config, struct eb_error *err)
{
	EB_CLEANUP(eb_dump_clear) struct eb_dump dump = { 0 };
	EB_AUTO(eb_restore_free) struct eb_restore *restore = NULL;
	struct eb_dump_totals totals;

	ASSERT_OK(eb_dump_start(test_ctx, from->store->ns, &dump, err), err);

	int r = eb_restore_begin(test_ctx, etcd, config, eb_store_namespace(from->store),
				 eb_buf_span(&dump.settings), &restore, err);

	if (r < 0)
		return r;

	struct eb_dump_sink sink = eb_restore_sink(restore);

	r = eb_dump_run(test_ctx, from->store->ns, &dump, &sink, &totals, err);
	return r < 0 ? r : eb_restore_finish(restore, &totals, err);
}

/* Whether it can be opened; if so, it must be whole. */
static bool is_complete(const struct eb_store_config *config, const struct eb_buf *content)
{
	RIG copy = { .etcd = etcd_server_connect(etcd_fixture) };
	int r = eb_store_open(test_ctx, copy.etcd, config, &copy.store, &copy.err);

	if (r == -ENOENT || r == EB_E_CORRUPT)
		return false;
	ASSERT_OK(r, &copy.err);
	rig_assert_holds(&copy, "a/f", content);
	rig_assert_sound(&copy);
	return true;
}

static void sweep(struct eb_fault_plan plan)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = etcd_server_connect(etcd_fixture);
	BYTES content = rig_noise(1, EB_MIB);
	bool struck = true;

	rig_put(&rig, "a/f", &content);
	plan.writes_only = true;
	for (plan.at = 1; struck; plan.at++) {
		EB_AUTO_FREE char *name =
			eb_format("copy-%llx", (unsigned long long)eb_random_u64());
		struct eb_store_config config = { .namespace_name = name };

		eb_fault_arm(etcd, plan);

		int r = copy_namespace(&rig, etcd, &config, &rig.err);

		struck = eb_fault_disarm(etcd);
		if (!plan.give_up)
			ASSERT_OK(r, &rig.err);
		if (!is_complete(&config, &content)) {
			ck_assert_int_lt(r, 0);
			ASSERT_OK(copy_namespace(&rig, etcd, &config, &rig.err), &rig.err);
		}
		ck_assert_int_ge(eb_fault_deliver(etcd, NULL), 0);
		ck_assert(is_complete(&config, &content));
	}
	ck_assert_uint_gt(plan.at, 6);
}

START_TEST(a_lost_reply_is_survived)
{
	sweep((struct eb_fault_plan){ .fault = EB_FAULT_LOSE_REPLY });
}
END_TEST

START_TEST(a_late_write_harms_no_finished_restore)
{
	sweep((struct eb_fault_plan){ .fault = EB_FAULT_HOLD });
}
END_TEST

START_TEST(a_restore_that_is_cut_off_can_be_run_again)
{
	sweep((struct eb_fault_plan){
		.fault = EB_FAULT_HOLD, .then = EB_FAULT_DROP, .give_up = true });
}
END_TEST

RIG_SUITE("restore", a_lost_reply_is_survived, a_late_write_harms_no_finished_restore,
	  a_restore_that_is_cut_off_can_be_run_again)
