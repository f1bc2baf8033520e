/* The space guard's cost, its limits and its rate. tests/e2e/test_full_cluster.py fills an etcd. */
#include <stdatomic.h>
#include <stdio.h>

#include "base/system.h"
#include "etcd/maintenance.h"
#include "store/space/admission.h"
#include "store/space/compact.h"
#include "store/space/quota.h"
#include "store/space/stamps.h"
#include "store/space/usage.h"
#include "store/tree/create.h"
#include "store/tree/history.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"

/* The etcd releases that we test with answer these for any user; later ones may not. */
static bool status_is_denied;
static bool sizes_are_hidden;
static bool quota_is_hidden;
static const char *claimed_version;

/* So many more answers count no page as free, as when etcd is slow to commit. */
static atomic_int stale_statuses;

/* The file is a few pages short of the quota, until it is defragmented. */
static atomic_bool brimming;

__typeof__(eb_etcd_status) __real_eb_etcd_status, __wrap_eb_etcd_status;
__typeof__(eb_etcd_metric) __real_eb_etcd_metric, __wrap_eb_etcd_metric;
__typeof__(eb_etcd_metrics_quota) __real_eb_etcd_metrics_quota, __wrap_eb_etcd_metrics_quota;

int __wrap_eb_etcd_status(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
			  struct eb_etcd_status *status, struct eb_error *err)
{
	if (status_is_denied)
		return eb_error_set(err, -EACCES, "permission denied");

	int r = __real_eb_etcd_status(ctx, etcd, endpoint, status, err);

	if (r == 0 && stale_statuses > 0) {
		stale_statuses--;
		status->db_size_in_use = status->db_size;
	}
	if (r == 0 && claimed_version)
		(void)snprintf(status->version, sizeof(status->version), "%s", claimed_version);
	if (r == 0 && brimming)
		status->db_size_in_use = status->db_size = 16 * EB_MIB - 64 * EB_KIB;
	return r;
}

int __wrap_eb_etcd_metric(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
			  const char *name, uint64_t *value, struct eb_error *err)
{
	if (sizes_are_hidden)
		return eb_error_set(err, -ENODATA, "no metrics");
	return __real_eb_etcd_metric(ctx, etcd, endpoint, name, value, err);
}

int __wrap_eb_etcd_metrics_quota(const struct eb_ctx *ctx, struct eb_etcd *etcd, size_t endpoint,
				 uint64_t *bytes, struct eb_error *err)
{
	if (quota_is_hidden)
		return eb_error_set(err, -ENODATA, "no metrics");
	return __real_eb_etcd_metrics_quota(ctx, etcd, endpoint, bytes, err);
}

static enum eb_fault count_statuses(const struct eb_fault_target *attempt, void *count)
{
	if (strcmp(attempt->method, "Status") == 0)
		++*(atomic_int *)count;
	return EB_FAULT_NONE;
}

START_TEST(a_roomy_cluster_is_seldom_asked)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	int64_t started_ms = eb_monotonic_ms();
	atomic_int statuses = 0;

	eb_fault_set_hook(rig.etcd, count_statuses, &statuses);
	for (uint64_t seed = 0; seed < 50; seed++)
		rig_put_noise(&rig, "f", seed, 4 * EB_KIB);
	ck_assert_int_le(statuses, 1 + (eb_monotonic_ms() - started_ms) / 1000);

	statuses = 0;
	started_ms = eb_monotonic_ms();
	for (int i = 0; i < 64; i++)
		ASSERT_OK(eb_space_admit(test_ctx, rig.store->space, EB_MIB, &rig.err), &rig.err);
	ck_assert_int_le(statuses, 3 + (eb_monotonic_ms() - started_ms) / 1000);
	eb_fault_set_hook(rig.etcd, NULL, NULL);
}
END_TEST

START_TEST(headroom_goes_by_use_unless_the_file_nears_the_quota)
{
	const uint64_t quota = 256 * EB_MIB;
	uint64_t empty = eb_quota_headroom(quota, 0, 0);

	ck_assert(empty > quota / 2 && empty < quota - 32 * EB_MIB);
	ck_assert_uint_eq(eb_quota_headroom(quota, empty, empty), 0);
	ck_assert_uint_eq(eb_quota_headroom(quota, empty + 8 * EB_MIB, 0), empty);
	ck_assert_uint_eq(eb_quota_headroom(quota, quota - 8 * EB_MIB, 0), 0);
	ck_assert_uint_eq(eb_quota_headroom(quota, 2 * quota, 2 * quota), 0);
	ck_assert_uint_gt(eb_quota_headroom(INT64_MAX, EB_GIB, EB_GIB), INT64_MAX / 2);
}
END_TEST

START_TEST(a_namespace_stays_within_its_limit_and_collects_before_it_refuses)
{
	struct eb_settings settings = rig_keeping(1);

	settings.limit_bytes = 5 * EB_MIB;
	RIG rig = rig_open(etcd_fixture, &settings, NULL);
	BYTES more = rig_noise(9, 3 * EB_MIB + 200 * EB_KIB);
	struct eb_capacity capacity;
	uint64_t stored = 0;

	for (uint64_t seed = 1; seed <= 4; seed++)
		rig_put_noise(&rig, "f", seed, 2 * EB_MIB);
	ck_assert_int_eq(rig_try_put(&rig, "g", &more), -ENOSPC);
	ASSERT_CONTAINS(rig.err.cause, "limit of 5");
	ASSERT_OK(eb_stamps_total(test_ctx, rig.store->ns, &stored, &rig.err), &rig.err);
	ck_assert_uint_le(stored, settings.limit_bytes);

	ASSERT_OK(eb_usage_capacity(test_ctx, rig.store->space, &capacity, &rig.err), &rig.err);
	ck_assert_uint_eq(capacity.total, settings.limit_bytes);
	ck_assert_uint_eq(capacity.available, settings.limit_bytes - stored);
	rig_purge(&rig, "f");
	rig_put(&rig, "g", &more);
}
END_TEST

START_TEST(saves_keep_to_the_write_rate_and_can_be_interrupted)
{
	RIG rig =
		rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .write_rate = 4 * EB_MIB });
	int64_t started_ms = eb_monotonic_ms();
	atomic_bool stop = true;

	rig_put_noise(&rig, "f", 1, 3 * EB_MIB);
	ck_assert_int_ge(eb_monotonic_ms() - started_ms, 600);

	test_ctx = EB_CTX_CANCELLED_BY(&stop);
	ck_assert_int_eq(eb_space_admit(test_ctx, rig.store->space, 4 * EB_GIB, &rig.err), -EINTR);
	test_ctx = EB_BACKGROUND;
	rig_put_noise(&rig, "f", 2, 100);
}
END_TEST

START_TEST(an_unreachable_etcd_is_not_a_full_one)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_capacity before;
	struct eb_capacity after;

	ASSERT_OK(eb_usage_capacity(test_ctx, rig.store->space, &before, &rig.err), &rig.err);
	eb_fault_arm(rig.etcd, (struct eb_fault_plan){ .at = 1,
						       .fault = EB_FAULT_REFUSE,
						       .then = EB_FAULT_REFUSE,
						       .give_up = true });
	eb_space_invalidate(rig.store->space);
	ck_assert_int_eq(eb_space_precheck(test_ctx, rig.store->space, &rig.err), 0);
	ck_assert_int_eq(eb_space_admit(test_ctx, rig.store->space, 1, &rig.err), -ETIMEDOUT);
	ASSERT_OK(eb_usage_capacity(test_ctx, rig.store->space, &after, &rig.err), &rig.err);
	ck_assert_uint_eq(after.available, before.available);
	eb_fault_disarm(rig.etcd);
}
END_TEST

static const char *const small_quota[] = { "--quota-backend-bytes=16777216", NULL };

START_TEST(a_private_cluster_makes_its_own_quota)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server = etcd_server_start(
		(struct etcd_server_options){ .flags = small_quota, .unix_socket = true });
	RIG rig = rig_open(server, NULL, &(struct eb_store_config){ .private_cluster = true });
	struct eb_quota_status quota;

	for (uint64_t seed = 1; seed <= 10; seed++)
		rig_put_noise(&rig, "f", seed, 2 * EB_MIB);
	ASSERT_OK(eb_quota_read(test_ctx, rig.store->space, true, &quota, &rig.err), &rig.err);
	ck_assert_uint_eq(quota.quota, 16 * EB_MIB);
	ck_assert(!quota.alarm);
	rig_assert_sound(&rig);
}
END_TEST

START_TEST(a_private_cluster_lifts_its_own_alarm)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server =
		etcd_server_start((struct etcd_server_options){ .flags = small_quota });
	RIG rig = rig_open(server, NULL, &(struct eb_store_config){ .private_cluster = true });
	BYTES filler = rig_noise(1, EB_MIB);

	for (int r = 0; r != -ENOSPC;) {
		EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

		eb_txn_put(&txn, "/filler", eb_buf_span(&filler), 0);
		r = eb_etcd_txn(test_ctx, rig.etcd, &txn, NULL, &rig.err);
		ck_assert(r == 0 || r == -ENOSPC);
	}
	rig_put_noise(&rig, "f", 1, 3 * EB_MIB);
}
END_TEST

START_TEST(a_denied_status_leaves_the_fence_working)
{
	status_is_denied = true;
	for (int hidden = 0; hidden < 2; hidden++) {
		EB_AUTO(etcd_server_stop)
		struct etcd_server *server =
			etcd_server_start((struct etcd_server_options){ .flags = small_quota });
		RIG rig = rig_open(server, NULL, NULL);
		BYTES too_much = rig_noise(2, 14 * EB_MIB);
		struct eb_etcd_status status;
		struct eb_usage usage;

		sizes_are_hidden = hidden;
		rig_put_noise(&rig, "f", 1, 4 * EB_MIB);
		ck_assert_int_eq(rig_try_put(&rig, "g", &too_much), -ENOSPC);
		ASSERT_OK(eb_usage_measure(test_ctx, rig.store->space, &usage, &rig.err), &rig.err);
		ck_assert(usage.quota.measured == !hidden);
		ASSERT_OK(__real_eb_etcd_status(test_ctx, rig.etcd, 0, &status, &rig.err),
			  &rig.err);
		ck_assert(!status.no_space);
	}
}
END_TEST

static struct eb_quota_status quota_given(struct etcd_server *server, uint64_t quota)
{
	RIG rig = rig_open(server, NULL, &(struct eb_store_config){ .quota_bytes = quota });
	struct eb_usage usage;

	ASSERT_OK(eb_usage_measure(test_ctx, rig.store->space, &usage, &rig.err), &rig.err);
	return usage.quota;
}

START_TEST(a_quota_that_etcd_does_not_tell_is_the_users_or_the_default)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server =
		etcd_server_start((struct etcd_server_options){ .flags = small_quota });

	status_is_denied = quota_is_hidden = true;
	ck_assert_int_eq(quota_given(server, 0).quota_source, EB_QUOTA_ASSUMED);
	ck_assert_uint_eq(quota_given(server, 0).quota, 2 * (uint64_t)EB_GIB);
	ck_assert_uint_eq(quota_given(server, 100 * EB_MIB).quota, 100 * EB_MIB);
	quota_is_hidden = false;
	ck_assert_int_eq(quota_given(server, 100 * EB_MIB).quota_source, EB_QUOTA_METRICS);
}
END_TEST

START_TEST(the_member_with_the_largest_file_counts)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server = etcd_server_start(
		(struct etcd_server_options){ .members = 3, .flags = small_quota });
	RIG rig = rig_open(server, NULL, NULL);
	BYTES filler = rig_noise(1, 256 * EB_KIB);
	struct eb_etcd_status third = { 0 };

	for (int puts = 0; third.db_size < 14 * EB_MIB + 256 * EB_KIB; puts++) {
		int64_t revision = 0;

		/* Sizes lag, so the last steps are short and slow, or they would pass the quota. */
		bool is_near = puts >= 40;

		rig_raw_put(&rig, "/filler",
			    eb_span_of(filler.data, filler.size / (is_near ? 2 : 1)));
		ASSERT_OK(eb_revision_now(test_ctx, rig.store->ns, &revision, &rig.err), &rig.err);
		eb_sleep_ms(is_near ? 150 : 0);
		do
			ASSERT_OK(eb_etcd_status(test_ctx, rig.etcd, 2, &third, &rig.err),
				  &rig.err);
		while (third.revision < revision);
	}
	ASSERT_OK(eb_reclaim_compact(test_ctx, rig.store->space, &rig.err), &rig.err);
	ASSERT_OK(eb_etcd_defragment(test_ctx, rig.etcd, 0, &rig.err), &rig.err);
	ASSERT_OK(eb_etcd_defragment(test_ctx, rig.etcd, 1, &rig.err), &rig.err);
	ck_assert_int_eq(eb_space_admit(test_ctx, rig.store->space, 100, &rig.err), -ENOSPC);
	ck_assert_int_eq(rig.err.remedy, EB_REMEDY_DEFRAGMENT);

	ASSERT_OK(eb_reclaim_defragment(test_ctx, rig.store->space, NULL, &rig.err), &rig.err);
	rig_put(&rig, "f", &filler);
}
END_TEST

/* Rewrites an attribute of "f", which stores no chunk, until that is refused. */
static int churn_records(struct rig *rig)
{
	BYTES value = rig_noise(1, 60 * EB_KIB);
	struct eb_xattr_change xattr = { .name = "user.a", .value = eb_buf_span(&value) };
	struct eb_attributes change = { .xattrs = &xattr, .xattr_count = 1 };
	struct eb_name name = rig_name(rig, "f");
	int r = 0;

	for (int i = 0; r == 0 && i < 1000; i++)
		r = eb_set_attributes(test_ctx, rig->store->meta, &name, 0, &change, NULL,
				      &rig->err);
	return r;
}

START_TEST(records_draw_on_the_reserve_but_never_raise_the_alarm)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server =
		etcd_server_start((struct etcd_server_options){ .flags = small_quota });
	RIG rig = rig_open(server, NULL, NULL);
	struct eb_name name = rig_name(&rig, "f");
	struct eb_quota_status quota;

	rig_put_noise(&rig, "f", 1, 100);
	for (uint64_t seed = 2, full = false; !full; seed++) {
		BYTES content = rig_noise(seed, 900 * EB_KIB);

		full = rig_try_put(&rig, "g", &content) < 0;
	}
	ASSERT_CONTAINS(rig.err.cause, "nearly full");
	ASSERT_OK(eb_rollback_exactly(test_ctx, rig.store->meta, &(struct eb_save){ .name = name },
				      1, NULL, &rig.err),
		  &rig.err);

	ck_assert_int_eq(churn_records(&rig), -ENOSPC);
	ASSERT_OK(eb_quota_read(test_ctx, rig.store->space, true, &quota, &rig.err), &rig.err);
	ck_assert(!quota.alarm);
	rig_remove(&rig, "g");
}
END_TEST

static enum eb_fault slow_status(const struct eb_fault_target *attempt, void *asked)
{
	if (strcmp(attempt->method, "Status") == 0 && !atomic_exchange((atomic_bool *)asked, true))
		eb_sleep_ms(200);
	return EB_FAULT_NONE;
}

static void *be_refused(void *rig)
{
	struct eb_space *space = ((struct rig *)rig)->store->space;

	ck_assert_int_eq(eb_space_admit(EB_BACKGROUND, space, 2 * EB_MIB, NULL), -ENOSPC);
	return NULL;
}

START_TEST(a_small_change_does_not_take_the_refusal_of_a_large_one)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server = etcd_server_start((struct etcd_server_options){ 0 });
	struct eb_settings settings = rig_keeping(1);
	static atomic_bool asked;
	pthread_t large;

	settings.limit_bytes = EB_MIB;
	RIG rig = rig_open(server, &settings, NULL);

	eb_fault_set_hook(rig.etcd, slow_status, &asked);
	pthread_create(&large, NULL, be_refused, &rig);
	while (!asked)
		eb_sleep_ms(1);
	rig_name(&rig, "new directory/f");
	pthread_join(large, NULL);
}
END_TEST

static enum eb_fault slow_compaction(const struct eb_fault_target *attempt, void *context)
{
	(void)context;
	if (strcmp(attempt->method, "Compact") != 0)
		return EB_FAULT_NONE;
	eb_sleep_ms(400);
	stale_statuses = 4;
	return EB_FAULT_NONE;
}

START_TEST(a_first_write_gives_a_private_cluster_time_to_make_quota)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server =
		etcd_server_start((struct etcd_server_options){ .flags = small_quota });
	RIG rig = rig_open(server, NULL, &(struct eb_store_config){ .private_cluster = true });
	BYTES junk = rig_noise(1, 256 * EB_KIB);
	struct eb_quota_status quota = { .headroom = 1 };

	while (quota.headroom > 0) {
		rig_raw_put(&rig, "junk", eb_buf_span(&junk));
		eb_sleep_ms(10);
		ASSERT_OK(eb_quota_read(test_ctx, rig.store->space, false, &quota, &rig.err),
			  &rig.err);
	}
	eb_fault_set_hook(rig.etcd, slow_compaction, NULL);
	ASSERT_OK(eb_space_precheck(test_ctx, rig.store->space, &rig.err), &rig.err);
}
END_TEST

static enum eb_fault notice_defragmentation(const struct eb_fault_target *attempt, void *context)
{
	(void)context;
	if (strcmp(attempt->method, "Defragment") == 0)
		brimming = false;
	return EB_FAULT_NONE;
}

START_TEST(a_private_cluster_with_no_quota_for_any_write_is_defragmented)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server =
		etcd_server_start((struct etcd_server_options){ .flags = small_quota });
	RIG rig = rig_open(server, NULL, &(struct eb_store_config){ .private_cluster = true });

	brimming = true;
	eb_space_invalidate(rig.store->space);
	eb_fault_set_hook(rig.etcd, notice_defragmentation, NULL);
	rig_put_noise(&rig, "f", 1, EB_MIB);
	ck_assert(!brimming);
}
END_TEST

START_TEST(several_members_are_defragmented_unasked_only_where_that_is_safe)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server = etcd_server_start(
		(struct etcd_server_options){ .members = 3, .flags = small_quota });
	RIG rig = rig_open(server, NULL, &(struct eb_store_config){ .private_cluster = true });

	brimming = true;
	eb_fault_set_hook(rig.etcd, notice_defragmentation, NULL);
	claimed_version = "3.5.22";
	ASSERT_OK(eb_reclaim_private(test_ctx, rig.store->space, true, &rig.err), &rig.err);
	ck_assert(brimming);
	claimed_version = "3.5.23";
	ASSERT_OK(eb_reclaim_private(test_ctx, rig.store->space, true, &rig.err), &rig.err);
	ck_assert(!brimming);
}
END_TEST

RIG_SUITE("admission", several_members_are_defragmented_unasked_only_where_that_is_safe,
	  a_private_cluster_with_no_quota_for_any_write_is_defragmented,
	  records_draw_on_the_reserve_but_never_raise_the_alarm,
	  a_small_change_does_not_take_the_refusal_of_a_large_one,
	  a_first_write_gives_a_private_cluster_time_to_make_quota, a_roomy_cluster_is_seldom_asked,
	  headroom_goes_by_use_unless_the_file_nears_the_quota,
	  a_namespace_stays_within_its_limit_and_collects_before_it_refuses,
	  saves_keep_to_the_write_rate_and_can_be_interrupted,
	  an_unreachable_etcd_is_not_a_full_one, a_private_cluster_makes_its_own_quota,
	  a_private_cluster_lifts_its_own_alarm, a_denied_status_leaves_the_fence_working,
	  a_quota_that_etcd_does_not_tell_is_the_users_or_the_default,
	  the_member_with_the_largest_file_counts)
