#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "cluster/temp_cluster.h"
#include "etcd/maintenance.h"
#include "tests/support/support.h"

START_TEST(three_members_serve_with_the_quota_and_leave_nothing)
{
	struct eb_error err = { 0 };
	const struct eb_temp_cluster_options options = { test_folder(), 3, 64 * EB_MIB, NULL };
	struct eb_temp_cluster *cluster = NULL;
	struct eb_etcd *etcd = NULL;
	struct eb_etcd_status status[3];
	uint64_t quota = 0;

	ASSERT_OK(eb_temp_cluster_start(&options, &cluster, &err), &err);
	ASSERT_OK(eb_etcd_open(&(struct eb_etcd_config){ .endpoints = eb_temp_cluster_endpoints(
								 cluster) },
			       &etcd, &err),
		  &err);
	for (size_t i = 0; i < EB_COUNT(status); i++) {
		ASSERT_OK(eb_etcd_status(test_ctx, etcd, i, &status[i], &err), &err);
		ck_assert_uint_eq(status[i].cluster_id, status[0].cluster_id);
	}

	/* It waits only briefly, which on a busy machine may not be enough. */
	int r = -ETIMEDOUT;

	for (int tries = 0; r == -ETIMEDOUT && tries < 20; tries++)
		r = eb_etcd_metrics_quota(test_ctx, etcd, 2, &quota, &err);
	ASSERT_OK(r, &err);
	ck_assert_uint_eq(quota, options.quota);
	eb_etcd_close(etcd);

	pid_t last = eb_temp_cluster_pid(cluster, 2);

	ck_assert_int_eq(kill(last, 0), 0);
	eb_temp_cluster_stop(cluster);
	ck_assert_int_eq(kill(last, 0), -1);
	ck_assert_int_eq(rmdir(options.folder), 0);
}
END_TEST

START_TEST(a_member_that_cannot_start_is_explained)
{
	struct eb_error err = { 0 };
	const char *const flags[] = { "--heartbeat-interval=5000", NULL };
	const struct eb_temp_cluster_options options = { .folder = test_folder(), .flags = flags };
	struct eb_temp_cluster *cluster = NULL;

	ck_assert_int_eq(eb_temp_cluster_start(&options, &cluster, &err), -EIO);
	ASSERT_CONTAINS(err.cause, "election-timeout");
	ck_assert_int_eq(rmdir(options.folder), 0);
}
END_TEST

TEST_SUITE("temp cluster", three_members_serve_with_the_quota_and_leave_nothing,
	   a_member_that_cannot_start_is_explained)
