/* What the etcd client reads: endpoint lists, metrics pages, status texts and replies. */
#include <unistd.h>

#include "etcd/metrics.h"
#include "etcd/status.h"
#include "etcd/wire.h"
#include "tests/support/support.h"

static const struct {
	const char *text;
	bool tls;
	const char *names;
} lists[] = {
	{ "127.0.0.1:2379", false, "http://127.0.0.1:2379" },
	{ "etcd", true, "https://etcd:2379" },
	{ ":4001", false, "http://127.0.0.1:4001" },
	{ "HTTPS://Etcd-1.Example.COM:2379/", false, "https://etcd-1.example.com:2379" },
	{ "http://a:1,b:2", true, "http://a:1 https://b:2" },
	{ " a:1 , b:2,,c:3;d:4 e:5,\r\n", false,
	  "http://a:1 http://b:2 http://c:3 http://d:4 http://e:5" },
	{ "\xef\xbb\xbf\"a:1,b:2\"", false, "http://a:1 http://b:2" },
	{ "[\"http://a:1\", 'b:2']", false, "http://a:1 http://b:2" },
	{ "[a:1,[::1]:2]", false, "http://a:1 http://[::1]:2" },
	{ "a,A:2379,http://a:02379", false, "http://a:2379" },
	{ "[::1]", false, "http://[::1]:2379" },
	{ "::1", false, "http://[::1]:2379" },
	{ "[::1]:1,[::2]", false, "http://[::1]:1 http://[::2]:2379" },
	{ "[fe80::1%eth0]:1,[fe80::1%25eth0]:1", false, "http://[fe80::1%25eth0]:1" },
	{ "unix:/a b/s,unix:///a b/s,/a b/s", false, "unix:///a b/s" },
	{ "unix://localhost:0,UNIX:Mixed", false, "unix:///localhost:0 unix:///Mixed" },
	{ "unixs:///run/user@1/s", false, "unixs:///run/user@1/s" },
};

START_TEST(endpoints_are_read_as_people_type_them)
{
	EB_CLEANUP(eb_endpoints_clear) struct eb_endpoints list;
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };
	struct eb_error err = { 0 };

	ck_assert_int_eq(chdir("/"), 0);
	ASSERT_OK(eb_endpoints_parse(lists[_i].text, lists[_i].tls, &list, &err), &err);
	for (size_t i = 0; i < list.count; i++)
		eb_buf_printf(&names, "%s%s", i > 0 ? " " : "", list.items[i].name);
	ck_assert_str_eq(eb_buf_text(&names), lists[_i].names);
}
END_TEST

static const char *const bad_lists[][2] = {
	{ "", "empty" },
	{ " , ", "empty" },
	{ "a:1,b:", "port" },
	{ "a:0", "port" },
	{ "a:65536", "port" },
	{ "a:18446744073709553995", "port" },
	{ "a:-1", "port" },
	{ "a:http", "port" },
	{ "a:1:2", "HOST:PORT" },
	{ "127.0.0.1.2379", "HOST:PORT" },
	{ "2379", "HOST:PORT" },
	{ "http://", "HOST:PORT" },
	{ "[::1", "HOST:PORT" },
	{ "a?b#c:1", "HOST:PORT" },
	{ "tcp://a:1", "must start with" },
	{ "http:/a:1", "must start with" },
	{ "http://a:1/v3", "path" },
	{ "unix:", "name the socket" },
	{ "https://root:hunter2@a:1", "--user" },
	{ "https://root:hunter2,x y@a:1", "--user" },
};

START_TEST(a_bad_endpoint_is_explained)
{
	struct eb_endpoints list;
	struct eb_error err = { 0 };

	ck_assert_int_eq(eb_endpoints_parse(bad_lists[_i][0], false, &list, &err), -EINVAL);
	ASSERT_CONTAINS(err.cause, bad_lists[_i][1]);
	ck_assert_ptr_null(strstr(err.cause, "hunter2"));
	ck_assert_uint_eq(list.count, 0);
}
END_TEST

START_TEST(lists_and_socket_paths_are_bounded)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	EB_AUTO_FREE char *longest = eb_format("/%0106d", 0);
	EB_AUTO_FREE char *too_long = eb_format("/%0107d", 0);
	struct eb_endpoints list;

	for (int port = 1; port <= EB_MAX_ENDPOINTS + 1; port++) {
		eb_buf_printf(&text, "a:%d,", port);
		ck_assert_int_eq(eb_endpoints_parse(eb_buf_text(&text), false, &list, NULL),
				 port <= EB_MAX_ENDPOINTS ? 0 : -EINVAL);
		eb_endpoints_clear(&list);
	}
	ck_assert_int_eq(eb_endpoints_parse(too_long, false, &list, NULL), -EINVAL);
	ck_assert_int_eq(eb_endpoints_parse(longest, false, &list, NULL), 0);
	eb_endpoints_clear(&list);
}
END_TEST

#define GAUGE "etcd_server_quota_backend_bytes"

static const struct {
	const char *page;
	int64_t value; /* 0: not found */
} pages[] = {
	{ "# HELP " GAUGE " 1\nother 2\n" GAUGE " 2.147483648e+09\n" GAUGE " 3\n", 2 * EB_GIB },
	{ GAUGE "{job=\"a} b\"}\t4096 1700000000\r\n", 4096 },
	{ GAUGE " -1\n", -1 },
	{ GAUGE "_total 5\n", 0 },
	{ GAUGE " NaN\n", 0 },
	{ GAUGE " \n", 0 },
	{ GAUGE " 5x\n", 0 },
	{ GAUGE " 2.14", 0 }, /* cut short */
};

START_TEST(a_metric_is_found_however_the_page_is_split)
{
	struct eb_span page = eb_span_text(pages[_i].page);
	EB_AUTO_FREE char *long_line = eb_format(GAUGE " 1%0999d\n", 0);

	for (size_t cut = 0; cut <= page.size; cut++) {
		struct eb_metric_scanner scanner = { .name = GAUGE };

		eb_metric_scan(&scanner, eb_span_text(long_line));
		eb_metric_scan(&scanner, eb_span_of(page.data, cut));
		eb_metric_scan(&scanner, eb_span_of(page.data + cut, page.size - cut));
		ck_assert_int_eq(scanner.found, pages[_i].value != 0);
		ck_assert(!scanner.found || scanner.value == (double)pages[_i].value);
	}
}
END_TEST

static const struct {
	enum eb_rpc_code rpc_code;
	enum eb_cause cause;
	const char *text;
	bool may_have_applied;
} endings[] = {
	{ EB_RPC_UNAVAILABLE, EB_CAUSE_NO_LEADER, "etcdserver: no leader", false },
	{ EB_RPC_RESOURCE_EXHAUSTED, EB_CAUSE_STALLED, "etcdserver: too many requests", false },
	{ EB_RPC_FAILED_PRECONDITION, EB_CAUSE_STALLED, "etcdserver: rpc not supported for learner",
	  false },
	{ EB_RPC_UNAVAILABLE, EB_CAUSE_UNREACHABLE, "failed to connect to all addresses", false },
	{ EB_RPC_UNAVAILABLE, EB_CAUSE_UNRESOLVED, EB_RPC_NO_ADDRESS, false },
	{ EB_RPC_UNAUTHENTICATED, EB_CAUSE_CREDENTIALS, "etcdserver: invalid auth token", false },
	{ EB_RPC_UNKNOWN, EB_CAUSE_REFUSED, "auth: permission denied", false },
	{ EB_RPC_UNIMPLEMENTED, EB_CAUSE_MISMATCH, "unknown service etcdserverpb.KV", false },
	{ EB_RPC_RESOURCE_EXHAUSTED, EB_CAUSE_REFUSED, "grpc: received message larger than max",
	  false },
	{ EB_RPC_RESOURCE_EXHAUSTED, EB_CAUSE_REFUSED, "Received message larger than max", true },
	{ EB_RPC_RESOURCE_EXHAUSTED, EB_CAUSE_REFUSED, "etcdserver: mvcc: database space exceeded",
	  true },
	{ EB_RPC_UNAVAILABLE, EB_CAUSE_STALLED, "etcdserver: request timed out", true },
	{ EB_RPC_UNAVAILABLE, EB_CAUSE_STALLED, "etcdserver: leader changed", true },
	{ EB_RPC_UNKNOWN, EB_CAUSE_STALLED, "context deadline exceeded", true },
	{ EB_RPC_DEADLINE_EXCEEDED, EB_CAUSE_STALLED, "Deadline Exceeded", true },
	{ EB_RPC_UNAVAILABLE, EB_CAUSE_BROKEN, "Socket closed", true },
	{ EB_RPC_UNAVAILABLE, EB_CAUSE_MISMATCH,
	  "failed to connect to all addresses; last error: Failed parsing HTTP/2", false },
	{ EB_RPC_INTERNAL, EB_CAUSE_BROKEN, "Failed parsing HTTP/2", true },
	{ EB_RPC_CANCELLED, EB_CAUSE_BROKEN, "", true },
	{ (enum eb_rpc_code)10, EB_CAUSE_STALLED, "never heard of", true },
};

START_TEST(only_known_refusals_count_as_not_applied)
{
	struct eb_attempt_status status =
		eb_status_classify(endings[_i].rpc_code, endings[_i].text);

	ck_assert_int_eq(status.cause, endings[_i].cause);
	ck_assert_int_eq(status.may_have_applied, endings[_i].may_have_applied);
	ck_assert(status.code < 0 && *status.reason);
}
END_TEST

static int adopt(const char *key, struct eb_txn_shape shape)
{
	/* A header, success, and a range with one key of three bytes. */
	uint8_t wire[] = { 0x0a, 0, 0x10, 1, 0x1a, 9, 0x0a, 7, 0x12, 5, 0x0a, 3, 0, 0, 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	memcpy(wire + sizeof(wire) - 3, key, 3);
	return eb_reply_adopt(etcdserverpb__txn_response__unpack(NULL, sizeof(wire), wire), shape,
			      &reply, NULL);
}

START_TEST(a_reply_must_fit_its_transaction)
{
	ck_assert_int_eq(adopt("a/b", (struct eb_txn_shape){ .then_ops = 1 }), 0);
	ck_assert_int_eq(adopt("a\0b", (struct eb_txn_shape){ .then_ops = 1 }), EB_E_CORRUPT);
	ck_assert_int_eq(adopt("a/b", (struct eb_txn_shape){ .then_ops = 2 }), -EPROTO);
	ck_assert_int_eq(adopt("a/b", (struct eb_txn_shape){ .then_ops = 2, .puts = true }),
			 EB_E_OUTCOME_UNKNOWN);
	ck_assert_int_eq(adopt("a\0b", (struct eb_txn_shape){ .then_ops = 1, .puts = true }),
			 EB_E_OUTCOME_UNKNOWN);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("etcd text");
	TCase *tests = test_case(suite, "text");

	tcase_add_loop_test(tests, endpoints_are_read_as_people_type_them, 0, EB_COUNT(lists));
	tcase_add_loop_test(tests, a_bad_endpoint_is_explained, 0, EB_COUNT(bad_lists));
	tcase_add_test(tests, lists_and_socket_paths_are_bounded);
	tcase_add_loop_test(tests, a_metric_is_found_however_the_page_is_split, 0, EB_COUNT(pages));
	tcase_add_loop_test(tests, only_known_refusals_count_as_not_applied, 0, EB_COUNT(endings));
	tcase_add_test(tests, a_reply_must_fit_its_transaction);
	return suite;
}
