/* The client against members that die, freeze and lose their quorum. */
#include <stdatomic.h>

#include "base/pool.h"
#include "base/system.h"
#include "etcd/lease.h"
#include "etcd/maintenance.h"
#include "etcd/poller.h"
#include "etcd/rpc.h"
#include "tests/support/etcd_probe.h"

#define AN_HOUR_MS 3600000
#define BRIEF_MS 300

static struct eb_error err;
static struct etcd_server *server;
static struct eb_etcd *etcd;
static struct watch_record record;

static void start_one(void)
{
	server = etcd_server_start((struct etcd_server_options){ 0 });
	etcd = etcd_server_connect(server);
}

/* The client's first choice is the leader or a follower, as asked. Returns that member. */
static size_t start_three(bool leader_first)
{
	static const char *const flags[] = { "--heartbeat-interval=50", "--election-timeout=500",
					     NULL };

	server = etcd_server_start((struct etcd_server_options){ .members = 3, .flags = flags });

	size_t first = (etcd_server_leader(server) + !leader_first) % 3;
	EB_AUTO_FREE char *endpoints = eb_format("%s,%s", etcd_server_endpoint(server, first),
						 etcd_server_endpoints(server));

	etcd = probe_open((struct eb_etcd_config){ .endpoints = endpoints });
	return first;
}

static void stop_all(void)
{
	watch_record_stop(&record);
	eb_etcd_close(EB_TAKE(etcd));
	etcd_server_stop(EB_TAKE(server));
}

static int get(bool serializable)
{
	return eb_etcd_get(test_ctx, etcd,
			   (struct eb_get){ .key = "key", .serializable = serializable }, NULL,
			   &err);
}

static void watch_and_wait(void)
{
	watch_record_start(&record, etcd, "key");
	AWAIT_COUNT(record.lives, 1);
}

START_TEST(a_write_to_a_dead_member_is_known_not_to_have_landed)
{
	start_one();
	probe_put(etcd, "key", "value");
	etcd_server_kill(server, 0);
	eb_sleep_ms(10); /* the client looks for a closed connection only once it is idle */
	eb_etcd_set_timeout(etcd, 1000);
	ck_assert_int_eq(probe_try_put(etcd, "key", "lost", &err), -ETIMEDOUT);

	EB_AUTO_FREE char *expected = eb_format(
		"cannot reach etcd at %s (connection refused) within 1s; check that etcd is "
		"running and that --endpoints names it",
		etcd_server_endpoint(server, 0));

	ck_assert_str_eq(err.cause, expected);
	ck_assert_int_eq(err.remedy, EB_REMEDY_OTHER_ETCD);
	ck_assert_uint_lt(eb_etcd_traffic(etcd).calls, 3);

	/* One named member is asked once, whatever the timeout. */
	eb_etcd_set_timeout(etcd, AN_HOUR_MS);
	ck_assert_int_eq(eb_etcd_status(test_ctx, etcd, 0, &(struct eb_etcd_status){ 0 }, &err),
			 -ETIMEDOUT);
	ck_assert_int_eq(eb_etcd_metrics_quota(test_ctx, etcd, 0, &(uint64_t){ 0 }, &err),
			 -ETIMEDOUT);
}
END_TEST

START_TEST(a_missing_socket_is_named)
{
	EB_AUTO_FREE char *endpoint = eb_format("unix://%s/no such?socket%%41", test_folder());

	etcd = probe_open((struct eb_etcd_config){ .endpoints = endpoint, .timeout_ms = 3000 });
	ck_assert_int_eq(get(false), -ETIMEDOUT);
	ASSERT_CONTAINS(err.cause, endpoint);
	ASSERT_CONTAINS(err.cause, "no such file");
}
END_TEST

START_TEST(a_restart_raises_the_epoch_and_revives_a_watch)
{
	start_one();
	watch_and_wait();
	ck_assert_uint_eq(eb_etcd_epoch(etcd), 0);
	etcd_server_kill(server, 0);
	AWAIT_COUNT(record.losses, 1);
	etcd_server_restart(server, 0);
	ASSERT_OK(eb_etcd_compact(test_ctx, etcd, probe_put(etcd, "other", "value"), &err), &err);
	AWAIT_COUNT(record.lives, 2);
	probe_put(etcd, "key", "value");
	AWAIT_COUNT(record.puts, 1);
	ck_assert_int_eq(record.losses, 1);
	ck_assert_uint_eq(eb_etcd_epoch(etcd), 1);
}
END_TEST

static bool answer_changes_connection(struct eb_channel *channel)
{
	struct eb_rpc_options options = { .method = "/etcdserverpb.Maintenance/Status",
					  .deadline_ms = EB_NO_DEADLINE };

	for (const char *text;; eb_sleep_ms(10)) {
		struct eb_rpc *rpc = eb_rpc_start(channel, &(struct eb_message){ 0 }, &options);
		bool answered =
			eb_rpc_wait(rpc, EB_NO_DEADLINE) && eb_rpc_status(rpc, &text) == EB_RPC_OK;
		bool changed = answered && eb_rpc_changed_connection(rpc);

		eb_rpc_free(rpc);
		if (answered)
			return changed;
	}
}

/* The epoch rests on this, which gRPC does not promise. */
START_TEST(a_reconnection_within_grpc_is_seen)
{
	EB_CLEANUP(eb_endpoints_clear) struct eb_endpoints list;

	start_one();
	ASSERT_OK(eb_endpoints_parse(etcd_server_endpoints(server), false, &list, &err), &err);

	struct eb_transport *transport = eb_transport_new();
	struct eb_channel *channel = eb_channel_open(transport, list.items, &(struct eb_tls){ 0 });

	ck_assert(answer_changes_connection(channel));
	ck_assert(!answer_changes_connection(channel));
	etcd_server_restart(server, 0);
	ck_assert(answer_changes_connection(channel));
	ck_assert(!answer_changes_connection(channel));
	eb_channel_close(channel);
	eb_transport_free(transport);
}
END_TEST

START_TEST(a_write_to_a_frozen_member_is_in_doubt_only_once_it_is_sent)
{
	start_one();
	probe_put(etcd, "key", "value");
	etcd_server_freeze(server, 0);

	EB_AUTO(eb_etcd_close) struct eb_etcd *newcomer = etcd_server_connect(server);

	test_ctx = EB_CTX_DETACHED(BRIEF_MS);
	ck_assert_int_eq(probe_try_put(etcd, "key", "value", &err), EB_E_OUTCOME_UNKNOWN);
	ck_assert_int_eq(get(false), -ETIMEDOUT);
	ASSERT_CONTAINS(err.cause, "(no answer) within 300ms");
	ck_assert_int_eq(probe_try_put(newcomer, "unsent", "value", &err), -ETIMEDOUT);
	test_ctx = EB_BACKGROUND;
	etcd_server_thaw(server, 0);
	ck_assert_int_eq(probe_version(newcomer, "unsent"), 0);
}
END_TEST

static atomic_bool interrupted;

static void *interrupt_after_a_call(void *calls)
{
	while (eb_etcd_traffic(etcd).calls == *(uint64_t *)calls)
		eb_sleep_ms(5);
	interrupted = true;
	return NULL;
}

static void *shorten_after_a_call(void *calls)
{
	interrupt_after_a_call(calls);
	eb_etcd_set_timeout(etcd, 1);
	return NULL;
}

static int ended_by(void *(*meddle)(void *calls), bool writes)
{
	uint64_t calls = eb_etcd_traffic(etcd).calls;

	interrupted = false;

	pthread_t thread = eb_thread_start("meddle", meddle, &calls);
	int r = writes ? probe_try_put(etcd, "key", "value", &err) : get(false);

	pthread_join(thread, NULL);
	return r;
}

START_TEST(a_wait_can_be_cut_short)
{
	start_one();
	probe_put(etcd, "key", "value");
	eb_etcd_set_timeout(etcd, AN_HOUR_MS);
	etcd_server_freeze(server, 0);
	test_ctx = EB_CTX_CANCELLED_BY(&interrupted);
	ck_assert_int_eq(ended_by(interrupt_after_a_call, false), -EINTR);
	ck_assert_int_eq(ended_by(interrupt_after_a_call, true), EB_E_OUTCOME_UNKNOWN);
	test_ctx = EB_BACKGROUND;
	ck_assert_int_eq(ended_by(shorten_after_a_call, false), -ETIMEDOUT);
}
END_TEST

START_TEST(bulk_waits_for_room_and_a_small_call_does_not)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn bulk = { 0 };
	struct eb_call *calls[3];

	start_one();
	test_random_bytes(&(struct test_random){ 1 }, EB_MIB, &value);
	eb_txn_put(&bulk, "bulk", eb_buf_span(&value), 0);
	ASSERT_OK(eb_etcd_txn(test_ctx, etcd, &bulk, NULL, &err), &err);
	etcd_server_freeze(server, 0);
	for (size_t i = 0; i < EB_COUNT(calls); i++)
		calls[i] = eb_etcd_txn_start(test_ctx, etcd, &bulk);
	ck_assert(!eb_call_ready(calls[0]));

	/* Only what was sent is in doubt. */
	test_ctx = EB_CTX_DETACHED(BRIEF_MS);
	ck_assert_int_eq(eb_etcd_txn(test_ctx, etcd, &bulk, NULL, &err), -ETIMEDOUT);
	ck_assert_int_eq(probe_try_put(etcd, "small", "value", &err), EB_E_OUTCOME_UNKNOWN);
	ck_assert_uint_eq(eb_etcd_traffic(etcd).bytes_sent / EB_MIB, 1 + EB_COUNT(calls));

	for (size_t i = 0; i < EB_COUNT(calls); i++)
		ck_assert_int_eq(eb_call_finish(test_ctx, calls[i], NULL, &err),
				 EB_E_OUTCOME_UNKNOWN);
}
END_TEST

static const struct {
	void (*strike)(struct etcd_server *server, size_t member);
	bool leader;
} blows[] = {
	{ etcd_server_kill, true },
	{ etcd_server_freeze, false },
	{ etcd_server_freeze, true },
};

START_TEST(calls_leases_and_watches_move_to_another_member)
{
	size_t victim = start_three(blows[_i].leader);
	struct eb_etcd_status status;
	int64_t lease = 0;

	ASSERT_OK(eb_lease_grant(test_ctx, etcd, 60, &lease, &err), &err);
	watch_and_wait();
	ASSERT_OK(eb_etcd_status(test_ctx, etcd, 2, &status, &err), &err);
	ck_assert_uint_eq(status.endpoint, 2);

	uint64_t epoch = eb_etcd_epoch(etcd);

	blows[_i].strike(server, victim);
	probe_put(etcd, "other", "value");
	ASSERT_OK(eb_lease_renew(test_ctx, etcd, lease, &err), &err);
	AWAIT_COUNT(record.lives, 2);
	probe_put(etcd, "key", "value");
	AWAIT_COUNT(record.puts, 1);
	ck_assert_uint_gt(eb_etcd_epoch(etcd), epoch);
	ASSERT_OK(eb_etcd_status(test_ctx, etcd, EB_ANY_ENDPOINT, &status, &err), &err);
	ck_assert_uint_ne(status.endpoint, 0);
}
END_TEST

START_TEST(an_idle_watch_notices_a_frozen_member)
{
	size_t victim = start_three(false);

	watch_and_wait();
	etcd_server_freeze(server, victim);
	AWAIT_COUNT(record.lives, 2);
	ck_assert_int_eq(record.losses, 1);
	ASSERT_CONTAINS(record.why.cause, etcd_server_endpoint(server, victim));
	ASSERT_CONTAINS(record.why.cause, "no answer");
}
END_TEST

static void *thaw_once_the_watch_is_lost(void *unused)
{
	AWAIT_COUNT(record.losses, 1);
	etcd_server_thaw(server, 0);
	return unused;
}

/* A member that is defragmenting answers no probe, just as if it were frozen. */
START_TEST(a_defragmentation_outlasts_the_silence_that_a_watch_meets)
{
	start_one();
	watch_and_wait();
	etcd_server_freeze(server, 0);

	pthread_t thread = eb_thread_start("thaw", thaw_once_the_watch_is_lost, NULL);
	int r = eb_etcd_defragment(test_ctx, etcd, 0, &err);

	pthread_join(thread, NULL);
	ASSERT_OK(r, &err);
}
END_TEST

START_TEST(without_a_quorum_calls_fail_cleanly_and_then_recover)
{
	size_t survivor = start_three(false);

	probe_put(etcd, "key", "value");
	watch_and_wait();
	etcd_server_kill(server, (survivor + 1) % 3);
	etcd_server_kill(server, (survivor + 2) % 3);
	AWAIT_COUNT(record.losses, 1);
	ASSERT_CONTAINS(record.why.cause, "no leader");
	ASSERT_OK(get(true), &err);

	/* On a slow machine the time may run out with a copy on its way, or before any. */
	test_ctx = EB_CTX_DETACHED(BRIEF_MS);
	while (probe_try_put(etcd, "key", "refused", &err) != -ETIMEDOUT ||
	       !strstr(err.cause, "(no leader)"))
		ck_assert(err.code == EB_E_OUTCOME_UNKNOWN || err.code == -ETIMEDOUT);
	ASSERT_CONTAINS(err.cause, "majority");
	test_ctx = EB_BACKGROUND;

	etcd_server_restart(server, (survivor + 1) % 3);
	ck_assert_int_eq(probe_version(etcd, "key"), 1);
	AWAIT_COUNT(record.lives, 2);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("etcd failover");
	TCase *tests = test_case(suite, "failover");

	tcase_add_checked_fixture(tests, NULL, stop_all);
	tcase_add_test(tests, a_write_to_a_dead_member_is_known_not_to_have_landed);
	tcase_add_test(tests, a_missing_socket_is_named);
	tcase_add_test(tests, a_restart_raises_the_epoch_and_revives_a_watch);
	tcase_add_test(tests, a_reconnection_within_grpc_is_seen);
	tcase_add_test(tests, a_write_to_a_frozen_member_is_in_doubt_only_once_it_is_sent);
	tcase_add_test(tests, a_wait_can_be_cut_short);
	tcase_add_test(tests, bulk_waits_for_room_and_a_small_call_does_not);
	tcase_add_loop_test(tests, calls_leases_and_watches_move_to_another_member, 0,
			    EB_COUNT(blows));
	tcase_add_test(tests, an_idle_watch_notices_a_frozen_member);
	tcase_add_test(tests, a_defragmentation_outlasts_the_silence_that_a_watch_meets);
	tcase_add_test(tests, without_a_quorum_calls_fail_cleanly_and_then_recover);
	return suite;
}
