/* The client against one healthy member: transactions, leases, watches and the fault seam. */
#include <stdatomic.h>

#include "base/pool.h"
#include "base/sequence.h"
#include "base/system.h"
#include "etcd/lease.h"
#include "etcd/maintenance.h"
#include "tests/support/etcd_probe.h"
#include "tests/support/fault.h"

static struct eb_etcd *etcd;
static struct eb_error err;
static struct eb_txn txn;
static struct eb_reply *reply;

static void connect_client(void)
{
	etcd = etcd_server_connect(etcd_fixture);
}

static void close_client(void)
{
	eb_txn_clear(&txn);
	eb_reply_free(EB_TAKE(reply));
	eb_etcd_close(EB_TAKE(etcd));
}

/* Runs `txn` into `reply`, and leaves it empty for the next. */
static int run(void)
{
	eb_reply_free(EB_TAKE(reply));

	int r = eb_etcd_txn(test_ctx, etcd, &txn, &reply, &err);

	eb_txn_clear(&txn);
	return r;
}

START_TEST(compares_choose_the_branch)
{
	int64_t revision = probe_put(etcd, "branch/a", "one");

	eb_txn_if_revision(&txn, "branch/a", revision);
	eb_txn_if_revision(&txn, "branch/missing", 0);
	eb_txn_if_exists(&txn, "branch/a");
	eb_txn_if(&txn, "branch/a", EB_VERSION_COUNT, EB_EQUAL, 1);
	eb_txn_if_prefix(&txn, "branch/", EB_MOD_REVISION, EB_LESS, revision + 1);
	ck_assert_uint_eq(eb_txn_put(&txn, "branch/b", eb_span_text(""), 0), 0);
	ck_assert_uint_eq(eb_txn_else_get(&txn, (struct eb_get){ .key = "branch/a" }), 0);
	ck_assert_uint_eq(eb_txn_get(&txn, (struct eb_get){ .key = "branch/b" }), 1);
	ck_assert_uint_eq(eb_txn_ops(&txn), 5);
	ASSERT_OK(run(), &err);
	ck_assert(reply->succeeded && !reply->resent);
	ck_assert_int_eq(reply->revision, revision + 1);
	ck_assert_uint_eq(reply->result_count, 2);
	ck_assert_ptr_null(eb_reply_kv(reply, 0));
	ck_assert_str_eq(eb_reply_kv(reply, 1)->key, "branch/b");
	ck_assert_uint_eq(eb_reply_kv(reply, 1)->value.size, 0);

	eb_txn_if_prefix(&txn, "branch/", EB_CREATE_REVISION, EB_LESS, revision + 1);
	eb_txn_delete(&txn, "branch/a");
	eb_txn_else_get(&txn, (struct eb_get){ .key = "branch/a" });
	ASSERT_OK(run(), &err);
	ck_assert(!reply->succeeded);
	ASSERT_SAME_BYTES(eb_reply_kv(reply, 0)->value, eb_span_text("one"));
	ck_assert_int_eq(eb_reply_kv(reply, 0)->create_revision, revision);

	ASSERT_OK(run(), &err); /* an empty one */
	ck_assert(reply->succeeded && reply->result_count == 0);
}
END_TEST

START_TEST(a_prefix_covers_its_keys_and_no_others)
{
	const char *keys[] = { "edge\xfe", "edge\xff", "edge\xff\xff", "edge\xff\xffz", "edgf" };

	for (size_t i = 0; i < EB_COUNT(keys); i++)
		probe_put(etcd, keys[i], "value");
	eb_txn_get(&txn, (struct eb_get){ .key = "edge\xff", .prefix = true, .count_only = true });
	eb_txn_get(&txn,
		   (struct eb_get){ .key = "edge", .prefix = true, .limit = 2, .keys_only = true });
	eb_txn_get(&txn, (struct eb_get){ .key = "edge", .prefix = true, .after = keys[2] });
	eb_txn_get(&txn, (struct eb_get){ .key = "edgf", .prefix = true, .after = "a" });
	eb_txn_delete_prefix(&txn, "edge\xff\xff");
	ASSERT_OK(run(), &err);
	ck_assert(reply->results[0].count == 3 && reply->results[0].kv_count == 0);
	ck_assert(reply->results[1].kv_count == 2 && reply->results[1].more);
	ck_assert_uint_eq(eb_reply_kv(reply, 1)->value.size, 0);
	ck_assert_uint_eq(reply->results[2].kv_count, 1);
	ck_assert_str_eq(eb_reply_kv(reply, 2)->key, keys[3]);
	ck_assert_uint_eq(reply->results[3].kv_count, 1);
	ck_assert_int_eq(reply->results[4].count, 2);
}
END_TEST

START_TEST(the_stated_limits_are_etcds)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };

	test_random_bytes(&(struct test_random){ 1 }, 3 * EB_MIB, &value);
	eb_txn_put(&txn, "limit", eb_span_of(value.data, EB_MIB), 0);

	size_t largest = EB_TXN_MAX_BYTES - (eb_txn_bytes(&txn) - EB_MIB);

	eb_txn_clear(&txn);
	eb_txn_put(&txn, "limit", eb_span_of(value.data, largest), 0);
	ck_assert_uint_eq(eb_txn_bytes(&txn), EB_TXN_MAX_BYTES);
	ASSERT_OK(run(), &err);
	for (int i = 0; i < 4; i++) /* more than gRPC accepts by default */
		eb_txn_get(&txn, (struct eb_get){ .key = "limit" });
	ASSERT_OK(run(), &err);
	ASSERT_SAME_BYTES(eb_reply_kv(reply, 3)->value, eb_span_of(value.data, largest));

	eb_txn_put(&txn, "limit", eb_span_of(value.data, EB_TXN_MAX_BYTES), 0);
	ck_assert_int_eq(run(), -E2BIG);
	eb_txn_put(&txn, "limit", eb_buf_span(&value), 0);
	ck_assert_int_eq(run(), -E2BIG);
	for (int extra = 0; extra <= 1; extra++) {
		for (int i = 0; i < EB_TXN_MAX_OPS + extra; i++)
			eb_txn_get(&txn, (struct eb_get){ .key = "none" });
		ck_assert_int_eq(run(), extra ? -E2BIG : 0);
	}
	eb_txn_touch(&txn, "none");
	ck_assert_int_eq(run(), -EINVAL);
}
END_TEST

static int write_while_scanning(const struct eb_kv *kv, void *context, struct eb_error *unused)
{
	struct eb_buf *seen = context;

	(void)unused;
	probe_put(etcd, "scan/z", "too late");
	eb_buf_printf(seen, "%s ", kv->key + strlen("scan/"));
	return strcmp(kv->key, "scan/z") == 0 ? 7 : 0;
}

static int note_key(const struct eb_kv *kv, void *seen, struct eb_error *unused)
{
	(void)unused;
	eb_buf_printf(seen, "%s\n", kv->key);
	return 0;
}

START_TEST(a_scan_that_cuts_its_range_sees_each_key_once)
{
	static const char bytes[] = "\x01/09a\x7f\xfe\xff";
	EB_CLEANUP(eb_buf_clear) struct eb_buf whole = { 0 };
	uint64_t state = 17;

	for (int batch = 0; batch < 600; batch++) {
		char key[200] = "cut/";
		size_t size = strlen(key);

		for (size_t shared = eb_sequence_next(&state) % 3 * 80; shared > 0; shared--)
			key[size++] = 'x';
		for (size_t more = eb_sequence_next(&state) % 6; more > 0; more--)
			key[size++] = bytes[eb_sequence_next(&state) % strlen(bytes)];
		probe_put(etcd, key, "");
	}
	ASSERT_OK(eb_etcd_scan(test_ctx, etcd, "cut/", 0, &(int64_t){ 0 }, note_key, &whole, &err),
		  &err);
	ck_assert_uint_gt(whole.size, 10000);
	for (int64_t page = 1; page <= 7; page += 3) {
		EB_CLEANUP(eb_buf_clear) struct eb_buf paged = { 0 };

		ASSERT_OK(eb_etcd_scan(test_ctx, etcd, "cut/", page, &(int64_t){ 0 }, note_key,
				       &paged, &err),
			  &err);
		ck_assert(eb_span_equal(eb_buf_span(&paged), eb_buf_span(&whole)));
	}
}
END_TEST

START_TEST(a_scan_sees_one_revision_in_pages)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf seen = { 0 };
	const char *keys[] = { "scan/c", "scan/a", "scan/aa", "scan/b", "scan/d", "scan0" };
	int64_t last = 0;
	int64_t revision = 0;

	for (size_t i = 0; i < EB_COUNT(keys); i++)
		last = probe_put(etcd, keys[i], "value");
	ASSERT_OK(eb_etcd_scan(test_ctx, etcd, "scan/", 2, &revision, write_while_scanning, &seen,
			       &err),
		  &err);
	ck_assert_str_eq(eb_buf_text(&seen), "a aa b c d ");
	ck_assert_int_eq(revision, last);
	ck_assert_int_eq(eb_etcd_scan(test_ctx, etcd, "scan/", 0, &(int64_t){ 0 },
				      write_while_scanning, &seen, &err),
			 7);

	ASSERT_OK(eb_etcd_compact(test_ctx, etcd, last + 1, &err), &err);
	ASSERT_OK(eb_etcd_compact(test_ctx, etcd, last, &err), &err);
	ck_assert_int_eq(eb_etcd_compact(test_ctx, etcd, last + 1000, &err), EB_E_COMPACTED);
	ck_assert_int_eq(
		eb_etcd_scan(test_ctx, etcd, "scan/", 2, &last, write_while_scanning, &seen, &err),
		EB_E_COMPACTED);
}
END_TEST

START_TEST(a_lease_holds_its_keys_until_it_ends)
{
	int64_t lease = 0;

	ASSERT_OK(eb_lease_grant(test_ctx, etcd, 600, &lease, &err), &err);
	eb_txn_put(&txn, "leased", eb_span_text("kept"), lease);
	ASSERT_OK(run(), &err);
	eb_txn_touch(&txn, "leased");
	eb_txn_get(&txn, (struct eb_get){ .key = "leased" });
	ASSERT_OK(run(), &err);
	ck_assert(eb_reply_kv(reply, 1)->version == 2 && eb_reply_kv(reply, 1)->lease == lease);
	ASSERT_SAME_BYTES(eb_reply_kv(reply, 1)->value, eb_span_text("kept"));
	ASSERT_OK(eb_lease_renew(test_ctx, etcd, lease, &err), &err);

	ASSERT_OK(eb_lease_revoke(test_ctx, etcd, lease, &err), &err);
	ASSERT_OK(eb_lease_revoke(test_ctx, etcd, lease, &err), &err);
	ck_assert_int_eq(probe_version(etcd, "leased"), 0);
	ck_assert_int_eq(eb_lease_renew(test_ctx, etcd, lease, &err), EB_E_LEASE_LOST);
	eb_txn_put(&txn, "leased", eb_span_text("lost"), lease);
	ck_assert_int_eq(run(), EB_E_LEASE_LOST);
}
END_TEST

START_TEST(started_calls_get_on_with_nobody_waiting)
{
	EB_AUTO(eb_etcd_close) struct eb_etcd *other = etcd_server_connect(etcd_fixture);
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	struct eb_call *calls[8];

	test_random_bytes(&(struct test_random){ 2 }, EB_MIB, &value);
	for (size_t i = 0; i < EB_COUNT(calls); i++) { /* more than may be in flight */
		eb_txn_put(&txn, "started", eb_buf_span(&value), 0);
		calls[i] = eb_etcd_txn_start(test_ctx, etcd, &txn);
		eb_txn_clear(&txn);
	}
	while (probe_version(other, "started") < (int64_t)EB_COUNT(calls))
		eb_sleep_ms(10);
	while (!eb_call_ready(calls[0]))
		eb_sleep_ms(1);
	eb_call_abandon(calls[0]);
	for (size_t i = 1; i < EB_COUNT(calls); i++)
		ASSERT_OK(eb_call_finish(test_ctx, calls[i], NULL, &err), &err);

	struct eb_etcd_traffic traffic = eb_etcd_traffic(etcd);

	ck_assert_uint_eq(traffic.calls, EB_COUNT(calls));
	ck_assert_uint_eq(traffic.bytes_sent / EB_MIB, EB_COUNT(calls));
	ck_assert(traffic.bytes_received > 0 && traffic.bytes_received < EB_KIB);
	ck_assert_uint_eq(eb_etcd_epoch(etcd), 0);
}
END_TEST

static void *put_many(void *unused)
{
	for (int i = 0; i < 50; i++) {
		EB_CLEANUP(eb_txn_clear) struct eb_txn own = { 0 };
		struct eb_error why = { 0 };

		eb_txn_put(&own, "threads/key", eb_span_text("x"), 0);
		ASSERT_OK(i % 2 ? eb_etcd_txn(test_ctx, etcd, &own, NULL, &why)
				: eb_call_finish(test_ctx, eb_etcd_txn_start(test_ctx, etcd, &own),
						 NULL, &why),
			  &why);
	}
	return unused;
}

START_TEST(threads_and_a_watch_share_one_client)
{
	EB_CLEANUP(watch_record_stop) struct watch_record record;
	pthread_t threads[8];

	watch_record_start(&record, etcd, "threads/");
	AWAIT_COUNT(record.lives, 1);
	for (size_t i = 0; i < EB_COUNT(threads); i++)
		threads[i] = eb_thread_start("put", put_many, NULL);
	for (size_t i = 0; i < EB_COUNT(threads); i++)
		pthread_join(threads[i], NULL);
	ck_assert_int_eq(probe_version(etcd, "threads/key"), 400);
	AWAIT_COUNT(record.puts, 400);
	ck_assert_int_eq(record.losses, 0);
}
END_TEST

START_TEST(a_watch_tells_what_follows_its_revision)
{
	EB_CLEANUP(watch_record_stop) struct watch_record record;
	int64_t before = probe_put(etcd, "watched/old", "before");

	watch_record_start(&record, etcd, "watched/");
	AWAIT_COUNT(record.lives, 1);
	ck_assert_int_eq(record.revision, before);
	probe_put(etcd, "watched0", "outside");
	probe_put(etcd, "watched/new", "12345");
	eb_txn_delete_prefix(&txn, "watched/");
	ASSERT_OK(run(), &err);
	AWAIT_COUNT(record.deletes, 2);
	ck_assert(record.puts == 1 && record.value_bytes == 5 &&
		  record.revision == reply->revision);

	/* Stopping a watch costs the connection nothing. */
	watch_record_stop(&record);
	probe_put(etcd, "watched/after", "unseen");
	ck_assert(record.losses == 0 && eb_etcd_epoch(etcd) == 0);
}
END_TEST

START_TEST(a_watch_joins_the_fragments_of_a_revision)
{
	EB_CLEANUP(watch_record_stop) struct watch_record record;
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	const char *keys[] = { "big/a", "big/b", "big/c", "big/d" };

	test_random_bytes(&(struct test_random){ 3 }, EB_MIB, &value);
	for (size_t i = 0; i < EB_COUNT(keys); i++) {
		eb_txn_put(&txn, keys[i], eb_buf_span(&value), 0);
		ASSERT_OK(run(), &err);
	}
	watch_record_start(&record, etcd, "big/");
	AWAIT_COUNT(record.lives, 1);
	for (size_t i = 0; i < EB_COUNT(keys); i++)
		eb_txn_touch(&txn, keys[i]);
	ASSERT_OK(run(), &err);
	AWAIT_COUNT(record.puts, 4);
	ck_assert(record.batches == 1 && record.value_bytes == 4 * EB_MIB);
}
END_TEST

static const struct {
	enum eb_fault fault;
	enum eb_fault then;
	int result;
	bool resent;
	int64_t writes;
	int held;
} outcomes[] = {
	{ EB_FAULT_REFUSE, EB_FAULT_NONE, 0, false, 1, 0 },
	{ EB_FAULT_DROP, EB_FAULT_NONE, 0, true, 1, 0 },
	{ EB_FAULT_LOSE_REPLY, EB_FAULT_NONE, 0, true, 2, 0 },
	{ EB_FAULT_HOLD, EB_FAULT_NONE, 0, true, 1, 1 },
	{ EB_FAULT_REFUSE, EB_FAULT_REFUSE, -ETIMEDOUT, false, 0, 0 },
	{ EB_FAULT_LOSE_REPLY, EB_FAULT_REFUSE, EB_E_OUTCOME_UNKNOWN, false, 1, 0 },
	{ EB_FAULT_HOLD, EB_FAULT_HOLD, EB_E_OUTCOME_UNKNOWN, false, 0, 2 },
};

START_TEST(a_faulted_write_tells_the_truth)
{
	EB_AUTO_FREE char *key = eb_format("fault/%d", _i);

	eb_fault_arm(etcd, (struct eb_fault_plan){ .at = 1,
						   .writes_only = true,
						   .fault = outcomes[_i].fault,
						   .then = outcomes[_i].then,
						   .give_up = true });
	ck_assert_int_eq(probe_version(etcd, key), 0);
	eb_txn_put(&txn, key, eb_span_text("value"), 0);
	ck_assert_int_eq(run(), outcomes[_i].result);
	ck_assert(eb_fault_disarm(etcd));
	ck_assert_int_eq(reply && reply->resent, outcomes[_i].resent);
	ck_assert_int_eq(probe_version(etcd, key), outcomes[_i].writes);
	ck_assert_int_eq(eb_fault_deliver(etcd, &err), outcomes[_i].held);
	ck_assert_int_eq(probe_version(etcd, key), outcomes[_i].writes + outcomes[_i].held);
}
END_TEST

START_TEST(doubt_wins_over_a_later_refusal_but_only_for_writes)
{
	eb_fault_arm(etcd, (struct eb_fault_plan){ .at = 1, .fault = EB_FAULT_DROP });
	eb_txn_put(&txn, "doubt", eb_span_text("value"), 12345);
	ck_assert_int_eq(run(), EB_E_OUTCOME_UNKNOWN);
	ASSERT_CONTAINS(err.cause, "outcome unknown");

	eb_fault_arm(etcd, (struct eb_fault_plan){ .then = EB_FAULT_LOSE_REPLY, .give_up = true });
	eb_txn_get(&txn, (struct eb_get){ .key = "doubt" });
	ck_assert_int_eq(run(), -ETIMEDOUT);
	ck_assert_int_eq(eb_lease_grant(test_ctx, etcd, 5, &(int64_t){ 0 }, &err), -ETIMEDOUT);

	eb_fault_arm(etcd, (struct eb_fault_plan){ .at = 2, .fault = EB_FAULT_DROP });
	probe_put(etcd, "doubt", "value");
	ck_assert(!eb_fault_disarm(etcd));
}
END_TEST

static enum eb_fault refuse_three(const struct eb_fault_target *attempt, void *context)
{
	int *attempts = context;

	ck_assert_str_eq(attempt->method, "Txn");
	ck_assert(attempt->writes);
	return ++*attempts <= 3 ? EB_FAULT_REFUSE : EB_FAULT_NONE;
}

START_TEST(a_hook_sees_every_attempt)
{
	int attempts = 0;

	eb_fault_set_hook(etcd, refuse_three, &attempts);
	probe_put(etcd, "hooked", "value");
	ck_assert_int_eq(attempts, 4);
}
END_TEST

START_TEST(an_interrupted_thread_sends_nothing)
{
	static atomic_bool stop = true;

	test_ctx = EB_CTX_CANCELLED_BY(&stop);
	ck_assert_int_eq(probe_try_put(etcd, "interrupted", "value", &err), -EINTR);
	test_ctx = EB_BACKGROUND;
	ck_assert_int_eq(probe_version(etcd, "interrupted"), 0);
}
END_TEST

START_TEST(a_proxy_in_the_environment_is_ignored)
{
	/* The fixture is no proxy, so going through it would fail. */
	const char *proxy = etcd_server_endpoints(etcd_fixture);
	uint64_t quota = 0;

	setenv("http_proxy", proxy, 1);
	setenv("grpc_proxy", proxy, 1);
	unsetenv("no_proxy");
	unsetenv("NO_PROXY");
	probe_put(etcd, "direct", "value");
	ASSERT_OK(eb_etcd_metrics_quota(test_ctx, etcd, EB_ANY_ENDPOINT, &quota, &err), &err);
	ck_assert_uint_eq(quota, 2 * EB_GIB);
}
END_TEST

START_TEST(metrics_tell_of_no_quota_and_of_counters)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *boundless = etcd_server_start((struct etcd_server_options){
		.flags = (const char *[]){ "--quota-backend-bytes=-1", NULL } });
	uint64_t value = 0;

	eb_etcd_close(etcd);
	etcd = etcd_server_connect(boundless);
	probe_put(etcd, "counted", "value");
	ASSERT_OK(eb_etcd_metrics_quota(test_ctx, etcd, 0, &value, &err), &err);
	ck_assert_uint_eq(value, EB_NO_QUOTA);
	ASSERT_OK(eb_etcd_metric(test_ctx, etcd, 0, "etcd_mvcc_put_total", &value, &err), &err);
	ck_assert_uint_eq(value, 1);
	ck_assert_int_eq(eb_etcd_metric(test_ctx, etcd, 0, "no_such_metric", &value, &err),
			 -ENODATA);
}
END_TEST

START_TEST(a_full_cluster_can_be_brought_back_over_a_unix_socket)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *small = etcd_server_start((struct etcd_server_options){
		.flags = (const char *[]){ "--quota-backend-bytes=4194304", NULL },
		.unix_socket = true });
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	EB_AUTO_FREE struct eb_alarm *alarms = NULL;
	struct eb_etcd_status status;
	uint64_t quota = 0;
	size_t count = 0;
	int r = 0;

	eb_etcd_close(etcd);
	etcd = etcd_server_connect(small);
	ck_assert_uint_eq(eb_etcd_endpoint_count(etcd), 1);
	ck_assert_str_eq(eb_etcd_endpoint_name(etcd, 0), etcd_server_endpoint(small, 0));
	ASSERT_OK(eb_etcd_metrics_quota(test_ctx, etcd, 0, &quota, &err), &err);
	ck_assert_uint_eq(quota, 4 * EB_MIB);

	test_random_bytes(&(struct test_random){ 4 }, EB_MIB, &value);
	while (r == 0) {
		eb_txn_put(&txn, "filler", eb_buf_span(&value), 0);
		r = run();
	}
	ck_assert_int_eq(r, -ENOSPC);
	do
		ASSERT_OK(eb_etcd_status(test_ctx, etcd, EB_ANY_ENDPOINT, &status, &err), &err);
	while (!status.no_space);
	ck_assert(status.db_size > 2 * EB_MIB && status.leader == status.member_id);
	ck_assert_int_eq(status.version[0], '3');

	eb_txn_delete(&txn, "filler");
	ASSERT_OK(run(), &err);
	ck_assert_uint_eq(reply->cluster_id, status.cluster_id);
	ASSERT_OK(eb_etcd_compact(test_ctx, etcd, reply->revision, &err), &err);
	ASSERT_OK(eb_etcd_defragment(test_ctx, etcd, 0, &err), &err);
	ASSERT_OK(eb_etcd_alarms(test_ctx, etcd, &alarms, &count, &err), &err);
	ck_assert(count == 1 && alarms[0].kind == EB_ALARM_NO_SPACE);
	ASSERT_OK(eb_etcd_disarm(test_ctx, etcd, alarms[0], &err), &err);
	probe_put(etcd, "filler", "room again");
	ASSERT_OK(eb_etcd_status(test_ctx, etcd, 0, &status, &err), &err);
	ck_assert(!status.no_space && !*status.errors && status.db_size < EB_MIB);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("etcd client");
	TCase *tests = test_case(suite, "one member");

	tcase_add_unchecked_fixture(tests, etcd_fixture_start, etcd_fixture_stop);
	tcase_add_checked_fixture(tests, connect_client, close_client);
	tcase_add_test(tests, compares_choose_the_branch);
	tcase_add_test(tests, a_prefix_covers_its_keys_and_no_others);
	tcase_add_test(tests, the_stated_limits_are_etcds);
	tcase_add_test(tests, a_scan_sees_one_revision_in_pages);
	tcase_add_test(tests, a_scan_that_cuts_its_range_sees_each_key_once);
	tcase_add_test(tests, a_lease_holds_its_keys_until_it_ends);
	tcase_add_test(tests, started_calls_get_on_with_nobody_waiting);
	tcase_add_test(tests, threads_and_a_watch_share_one_client);
	tcase_add_test(tests, a_watch_tells_what_follows_its_revision);
	tcase_add_test(tests, a_watch_joins_the_fragments_of_a_revision);
	tcase_add_loop_test(tests, a_faulted_write_tells_the_truth, 0, EB_COUNT(outcomes));
	tcase_add_test(tests, doubt_wins_over_a_later_refusal_but_only_for_writes);
	tcase_add_test(tests, a_hook_sees_every_attempt);
	tcase_add_test(tests, an_interrupted_thread_sends_nothing);
	tcase_add_test(tests, a_proxy_in_the_environment_is_ignored);
	tcase_add_test(tests, metrics_tell_of_no_quota_and_of_counters);
	tcase_add_test(tests, a_full_cluster_can_be_brought_back_over_a_unix_socket);
	return suite;
}
