/* TLS and passwords. The clients here would retry for an hour, so a mistake that is not reported
 * at once runs into the test's own time limit. */
#include <fcntl.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/file.h"
#include "base/pool.h"
#include "base/system.h"
#include "etcd/lease.h"
#include "etcd/maintenance.h"
#include "tests/support/certificates.h"
#include "tests/support/etcd_probe.h"

#define AN_HOUR_MS 3600000
#define AS_ROOT "--user=root:root-secret"

static struct eb_error err;
static struct etcd_server *secured;

static void write_certificates(const char *hosts)
{
	test_certificate_write((struct test_certificate){ .file = "ca" });
	test_certificate_write((struct test_certificate){ "server", "ca", .hosts = hosts });
	test_certificate_write((struct test_certificate){ "client", "ca", .user = "alice" });
}

static struct etcd_server *start_secured(const char *file, bool unix_socket)
{
	EB_AUTO_FREE char *folder = getcwd(NULL, 0);
	EB_AUTO_FREE char *cert = eb_format("--cert-file=%s/%s.crt", folder, file);
	EB_AUTO_FREE char *key = eb_format("--key-file=%s/%s.key", folder, file);
	EB_AUTO_FREE char *ca = eb_format("--trusted-ca-file=%s/ca.crt", folder);
	const char *flags[] = { cert, key, ca, "--client-cert-auth", NULL };

	return etcd_server_start((struct etcd_server_options){
		.flags = flags, .tls = true, .unix_socket = unix_socket });
}

static struct eb_etcd_config mutual(const char *endpoints)
{
	return (struct eb_etcd_config){ endpoints, "ca.crt", "client.crt", "client.key",
					.timeout_ms = AN_HOUR_MS };
}

static void start_servers(void)
{
	ck_assert_int_eq(chdir(test_folder()), 0);
	write_certificates("IP:127.0.0.1");
	test_certificate_write((struct test_certificate){ .file = "other-ca" });
	test_certificate_write((struct test_certificate){ "stranger", "other-ca", .days_ago = 0 });
	test_certificate_write((struct test_certificate){ "early", "ca", .days_ago = -2 });
	test_certificate_write(
		(struct test_certificate){ "expired", "ca", NULL, "IP:127.0.0.1", 40 });
	secured = start_secured("server", false);
	etcd_fixture_start();
}

static void stop_servers(void)
{
	etcd_server_stop(secured);
	etcd_fixture_stop();
}

/* Opens a client and writes. Whatever happens, nothing may reach standard error. */
static int try_quietly(struct eb_etcd_config config)
{
	EB_AUTO_FREE char *path = eb_format("%s/stderr", test_folder());
	EB_AUTO_CLOSE int capture = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	EB_AUTO_CLOSE int original = dup(STDERR_FILENO);
	struct eb_etcd *etcd = NULL;

	dup2(capture, STDERR_FILENO);

	int r = eb_etcd_open(&config, &etcd, &err);

	if (r == 0)
		r = probe_try_put(etcd, "team/key", "value", &err);
	eb_etcd_close(etcd);
	dup2(original, STDERR_FILENO);
	ck_assert_int_eq(lseek(capture, 0, SEEK_END), 0);
	return r;
}

static void assert_refused(struct eb_etcd_config config, const char *cause, const char *remedy)
{
	ck_assert_msg(try_quietly(config) == -EACCES, "%d: %s", err.code,
		      eb_error_message(&err).text);
	ASSERT_CONTAINS(err.cause, cause);
	ASSERT_CONTAINS(err.cause, remedy);
	ck_assert_ptr_null(strchr(eb_error_message(&err).text, '\n'));
}

static char *respell(const struct etcd_server *server, const char *scheme_and_host)
{
	return eb_format("%s%s", scheme_and_host, strrchr(etcd_server_endpoint(server, 0), ':'));
}

START_TEST(mutual_tls_carries_calls_and_metrics)
{
	EB_AUTO_FREE char *bare = respell(secured, "127.0.0.1");
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = probe_open(mutual(bare));
	uint64_t quota = 0;

	probe_put(etcd, "key", "value");
	ASSERT_OK(eb_etcd_metrics_quota(test_ctx, etcd, 0, &quota, &err), &err);
	ck_assert_uint_eq(quota, 2 * EB_GIB);
}
END_TEST

START_TEST(tls_works_over_a_unix_socket)
{
	test_certificate_write(
		(struct test_certificate){ "local", "ca", .hosts = "DNS:localhost" });

	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_secured("local", true);

	ASSERT_OK(try_quietly(mutual(etcd_server_endpoints(server))), &err);
}
END_TEST

static const struct {
	const char *address;
	const char *cacert;
	const char *cert;
	const char *key;
	const char *cause;
	const char *remedy;
} mistakes[] = {
	{ "127.0.0.1", "other-ca.crt", "client.crt", "client.key", "not trusted", "--cacert" },
	{ "https://127.0.0.1", NULL, "client.crt", "client.key", "not trusted", "--cacert" },
	{ "localhost", "ca.crt", "client.crt", "client.key",
	  "not for localhost but for IP Address:127.0.0.1", "--endpoints" },
	{ "127.0.0.1", "ca.crt", NULL, NULL, "requires a client certificate", "--cert and --key" },
	{ "127.0.0.1", "ca.crt", "stranger.crt", "stranger.key", "refused the client certificate",
	  "signed by" },
	{ "127.0.0.1", "ca.crt", "expired.crt", "expired.key", "expired on 2", "renew" },
	{ "127.0.0.1", "ca.crt", "early.crt", "early.key", "not valid before", "clocks" },
	{ "127.0.0.1", "ca.crt", "client.crt", "server.key", "does not match", "same pair" },
	{ "127.0.0.1", "ca.crt", "client.key", "client.crt", "no readable certificate", "--cert" },
	{ "127.0.0.1", "ca.crt", "client.crt", "client.crt", "no readable private key", "--key" },
	{ "127.0.0.1", "absent.crt", NULL, NULL, "absent.crt: No such file", "--cacert" },
	{ "127.0.0.1", "/dev/null", NULL, NULL, "not a PEM file", "--cacert" },
	{ "127.0.0.1", NULL, NULL, NULL, "expects TLS", "https://" },
	{ "http://127.0.0.1", "ca.crt", "client.crt", "client.key", "expects TLS", "https://" },
};

START_TEST(each_tls_mistake_has_its_own_message)
{
	EB_AUTO_FREE char *endpoint = respell(secured, mistakes[_i].address);

	assert_refused((struct eb_etcd_config){ endpoint, mistakes[_i].cacert, mistakes[_i].cert,
						mistakes[_i].key, .timeout_ms = AN_HOUR_MS },
		       mistakes[_i].cause, mistakes[_i].remedy);
}
END_TEST

START_TEST(tls_to_a_plain_port_is_named)
{
	EB_AUTO_FREE char *endpoint = respell(etcd_fixture, "https://127.0.0.1");

	assert_refused(mutual(endpoint), "speaks plain text", "http://");
}
END_TEST

START_TEST(an_expired_member_is_named_or_passed_over)
{
	EB_AUTO(etcd_server_stop) struct etcd_server *expired = start_secured("expired", false);
	EB_AUTO_FREE char *both =
		eb_format("%s,%s", etcd_server_endpoints(expired), etcd_server_endpoints(secured));

	assert_refused(mutual(etcd_server_endpoints(expired)), "has expired", "renew");
	ASSERT_OK(try_quietly(mutual(both)), &err);
}
END_TEST

START_TEST(pem_files_may_be_pasted_and_joined)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf clean = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf pasted = { 0 };
	struct eb_etcd_config config = mutual(etcd_server_endpoints(secured));

	ASSERT_OK(eb_file_read("client.key", EB_MIB, &clean, &err), &err);
	ASSERT_OK(eb_file_read("client.crt", EB_MIB, &clean, &err), &err);
	eb_buf_printf(&pasted, "\xef\xbb\xbf");
	for (size_t i = 0; i < clean.size; i++)
		eb_buf_printf(&pasted, clean.data[i] == '\n' ? " \r%c    " : "%c", clean.data[i]);
	ASSERT_OK(eb_file_replace("pasted.pem", eb_buf_span(&pasted), 0600, &err), &err);
	config.cert = config.key = "pasted.pem";
	ASSERT_OK(try_quietly(config), &err);

	config.key = NULL;
	ck_assert_int_eq(try_quietly(config), -EINVAL);
	ASSERT_CONTAINS(err.cause, "give --key");
}
END_TEST

static void *restart(void *server)
{
	etcd_server_restart(server, 0);
	return NULL;
}

START_TEST(rotated_files_are_used_after_a_restart)
{
	ck_assert_int_eq(chdir(test_folder()), 0);
	write_certificates("IP:127.0.0.1");

	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_secured("server", false);
	EB_AUTO(eb_etcd_close)
	struct eb_etcd *etcd = probe_open(mutual(etcd_server_endpoints(server)));

	probe_put(etcd, "key", "first");

	/* Halfway through a rotation, the earlier pair still serves. */
	ck_assert_int_eq(truncate("client.key", 0), 0);
	etcd_server_restart(server, 0);
	probe_put(etcd, "key", "second");

	etcd_server_kill(server, 0);
	write_certificates("IP:127.0.0.1");
	ck_assert_int_eq(chdir("/"), 0); /* as a daemon does */

	pthread_t thread = eb_thread_start("restart", restart, server);

	probe_put(etcd, "key", "third");
	pthread_join(thread, NULL);
	ck_assert_uint_eq(eb_etcd_epoch(etcd), 2);
}
END_TEST

START_TEST(metrics_are_read_with_rotated_files_while_the_old_connection_lives)
{
	test_certificate_write(
		(struct test_certificate){ "moving", "ca", .hosts = "IP:127.0.0.1" });
	ck_assert_int_eq(link("ca.crt", "roots.crt"), 0);

	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_secured("moving", false);
	struct eb_etcd_config config = mutual(etcd_server_endpoints(server));

	config.cacert = "roots.crt";

	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = probe_open(config);

	probe_put(etcd, "key", "first");

	/* etcd reads its own certificate again for each handshake. */
	test_certificate_write(
		(struct test_certificate){ "moving", "other-ca", .hosts = "IP:127.0.0.1" });
	ck_assert_int_eq(unlink("roots.crt"), 0);
	ck_assert_int_eq(link("other-ca.crt", "roots.crt"), 0);
	ASSERT_OK(eb_etcd_metrics_quota(test_ctx, etcd, 0, &(uint64_t){ 0 }, &err), &err);
	probe_put(etcd, "key", "second");
	ck_assert_uint_eq(eb_etcd_epoch(etcd), 0);
}
END_TEST

#define CERTIFIED_AS(file) "--cacert=ca.crt", "--cert=" file ".crt", "--key=" file ".key"

/* Root, and alice for the prefix team/. The arguments say how to reach etcd. */
#define ENABLE_ROLES(server, ...)                                                                  \
	do {                                                                                       \
		etcd_server_ctl(server, "user", "add", "root:root-secret", __VA_ARGS__);           \
		etcd_server_ctl(server, "user", "grant-role", "root", "root", __VA_ARGS__);        \
		etcd_server_ctl(server, "user", "add", "alice:secret", __VA_ARGS__);               \
		etcd_server_ctl(server, "role", "add", "team", __VA_ARGS__);                       \
		etcd_server_ctl(server, "role", "grant-permission", "team", "readwrite", "team/",  \
				"--prefix", __VA_ARGS__);                                          \
		etcd_server_ctl(server, "user", "grant-role", "alice", "team", __VA_ARGS__);       \
		etcd_server_ctl(server, "auth", "enable", __VA_ARGS__);                            \
	} while (0)

START_TEST(a_certificate_names_the_user_and_a_new_one_is_noticed)
{
	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_secured("server", false);
	struct eb_etcd_config config = mutual(etcd_server_endpoints(server));

	ENABLE_ROLES(server, CERTIFIED_AS("client"), NULL);
	test_certificate_write((struct test_certificate){ "changing", "ca", .user = "mallory" });
	config.cert = "changing.crt";
	config.key = "changing.key";

	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = probe_open(config);

	ck_assert_int_eq(probe_try_put(etcd, "team/key", "value", &err), -EACCES);
	test_certificate_write((struct test_certificate){ "changing", "ca", .user = "alice" });
	probe_put(etcd, "team/key", "value");
}
END_TEST

static atomic_bool roles_settled;

static void *put_until_roles_settle(void *etcd)
{
	while (!roles_settled)
		probe_put(etcd, "team/key", "value");
	return NULL;
}

/* etcd refuses each write that was on its way when any user or role changed. */
START_TEST(a_certificates_user_is_not_refused_for_a_change_to_other_roles)
{
	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_secured("server", false);
	pthread_t threads[4];

	ENABLE_ROLES(server, CERTIFIED_AS("client"), NULL);
	test_certificate_write((struct test_certificate){ "root", "ca", .user = "root" });

	EB_AUTO(eb_etcd_close)
	struct eb_etcd *etcd = probe_open(mutual(etcd_server_endpoints(server)));

	for (size_t i = 0; i < EB_COUNT(threads); i++)
		threads[i] = eb_thread_start("put", put_until_roles_settle, etcd);
	for (int i = 0; i < 10; i++) {
		EB_AUTO_FREE char *role = eb_format("other-%d", i);

		etcd_server_ctl(server, "role", "add", role, CERTIFIED_AS("root"), NULL);
	}
	roles_settled = true;
	for (size_t i = 0; i < EB_COUNT(threads); i++)
		pthread_join(threads[i], NULL);
}
END_TEST

/* Without a token, etcd goes by the certificate's name, and so asks for no login. */
START_TEST(a_client_with_a_certificate_logs_in_once_roles_are_turned_on)
{
	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_secured("server", false);

	test_certificate_write((struct test_certificate){ "host", "ca", .user = "no-user" });

	EB_AUTO(eb_etcd_close)
	struct eb_etcd *etcd = probe_open(
		(struct eb_etcd_config){ etcd_server_endpoints(server), "ca.crt", "host.crt",
					 "host.key", "alice", "secret", AN_HOUR_MS, NULL });

	probe_put(etcd, "team/key", "before");
	ENABLE_ROLES(server, CERTIFIED_AS("client"), NULL);
	probe_put(etcd, "team/key", "after");
	ck_assert_int_eq(probe_try_put(etcd, "elsewhere", "value", &err), -EACCES);
}
END_TEST

static struct eb_etcd_config as(const struct etcd_server *server, const char *user,
				const char *password)
{
	return (struct eb_etcd_config){ etcd_server_endpoints(server), .user = user,
					.password = password, .timeout_ms = AN_HOUR_MS };
}

static struct etcd_server *start_for_tokens(bool jwt)
{
	EB_AUTO_FREE char *folder = getcwd(NULL, 0);
	EB_AUTO_FREE char *token =
		jwt ? eb_format("--auth-token=jwt,priv-key=%s/ca.key,sign-method=ES256,ttl=2s",
				folder)
		    : eb_strdup("--auth-token=simple");
	const char *flags[] = { token, "--bcrypt-cost=4", "--auth-token-ttl=1", NULL };

	return etcd_server_start((struct etcd_server_options){ .flags = flags });
}

START_TEST(each_login_mistake_has_its_own_message)
{
	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_for_tokens(false);
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = probe_open(as(server, "alice", "secret"));
	EB_CLEANUP(watch_record_stop) struct watch_record record;

	probe_put(etcd, "team/key", "before roles are turned on");
	ENABLE_ROLES(server, NULL);
	probe_put(etcd, "team/key", "and after");

	assert_refused(as(server, NULL, NULL), "requires a user", "--user");
	assert_refused(as(server, "nobody", "secret"), "wrong user name or password", "--password");
	assert_refused(as(server, "alice", "guess"), "wrong user name or password", "--password");
	ck_assert_ptr_null(strstr(err.cause, "guess"));
	ck_assert_int_eq(probe_try_put(etcd, "elsewhere", "value", &err), -EACCES);
	ASSERT_CONTAINS(err.cause, "permission denied; check --prefix");
	ck_assert_int_eq(eb_etcd_defragment(test_ctx, etcd, 0, &err), -EACCES);
	ASSERT_CONTAINS(err.cause, "only root");

	watch_record_start(&record, etcd, "elsewhere/");
	AWAIT_COUNT(record.losses, 1);
	ck_assert(record.why.code == -EACCES && record.lives == 0);
}
END_TEST

static uint64_t count_logins(struct eb_etcd *etcd)
{
	uint64_t count = 0;

	ASSERT_OK(eb_etcd_metric(test_ctx, etcd, 0,
				 "grpc_server_started_total{grpc_method=\"Authenticate\","
				 "grpc_service=\"etcdserverpb.Auth\",grpc_type=\"unary\"}",
				 &count, &err),
		  &err);
	return count;
}

START_TEST(a_wrong_password_is_not_sent_for_every_call)
{
	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_for_tokens(false);
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = probe_open(as(server, "bob", "secret"));
	const uint64_t calls = 20;

	ENABLE_ROLES(server, NULL);

	uint64_t before = count_logins(etcd);

	for (uint64_t i = 0; i < calls; i++) {
		ck_assert_int_eq(probe_try_put(etcd, "team/key", "value", &err), -EACCES);
		ASSERT_CONTAINS(err.cause, "wrong user name or password");
	}
	ck_assert_uint_lt(count_logins(etcd) - before, calls / 2);

	etcd_server_ctl(server, AS_ROOT, "user", "add", "bob:secret", NULL);
	etcd_server_ctl(server, AS_ROOT, "user", "grant-role", "bob", "team", NULL);
	while (probe_try_put(etcd, "team/key", "value", &err) == -EACCES)
		eb_sleep_ms(50);
	ck_assert_int_eq(probe_version(etcd, "team/key"), 1);
}
END_TEST

START_TEST(tokens_are_renewed_for_calls_and_streams)
{
	EB_AUTO(etcd_server_stop) struct etcd_server *server = start_for_tokens(_i);

	ENABLE_ROLES(server, NULL);

	EB_AUTO(eb_etcd_close) struct eb_etcd *caller = probe_open(as(server, "alice", "secret"));
	EB_AUTO(eb_etcd_close) struct eb_etcd *watcher = probe_open(as(server, "alice", "secret"));
	EB_CLEANUP(watch_record_stop) struct watch_record record;
	int64_t lease = 0;

	ASSERT_OK(eb_lease_grant(test_ctx, watcher, 600, &lease, &err), &err);

	/* Wait until a token that is no older than the watcher's is refused: that put takes two
	 * attempts. Use keeps a simple token alive, so the pauses have to grow. */
	int64_t puts = 0;

	for (int64_t pause_ms = 0; eb_etcd_traffic(caller).calls == (uint64_t)puts;
	     pause_ms += 2100) {
		eb_sleep_ms(pause_ms);
		probe_put(caller, "team/key", "value");
		puts++;
	}
	ck_assert_int_eq(probe_version(caller, "team/key"), puts);

	watch_record_start(&record, watcher, "team/");
	AWAIT_COUNT(record.lives, 1);
	ck_assert_int_eq(record.losses, 0);
	ASSERT_OK(eb_lease_renew(test_ctx, watcher, lease, &err), &err);

	/* Any change of roles outdates a JWT, and a restart forgets a simple token. */
	etcd_server_ctl(server, AS_ROOT, "role", "add", "another", NULL);
	probe_put(caller, "team/key", "value");
	AWAIT_COUNT(record.puts, 1);
	etcd_server_restart(server, 0);
	AWAIT_COUNT(record.lives, 2);
	probe_put(caller, "team/key", "value");
	AWAIT_COUNT(record.puts, 2);

	etcd_server_ctl(server, AS_ROOT, "auth", "disable", NULL);
	probe_put(caller, "anywhere", "value");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("etcd security");
	TCase *tests = test_case(suite, "security");

	test_require_tool("etcdctl");
	tcase_add_unchecked_fixture(tests, start_servers, stop_servers);
	tcase_add_test(tests, mutual_tls_carries_calls_and_metrics);
	tcase_add_test(tests, tls_works_over_a_unix_socket);
	tcase_add_loop_test(tests, each_tls_mistake_has_its_own_message, 0, EB_COUNT(mistakes));
	tcase_add_test(tests, tls_to_a_plain_port_is_named);
	tcase_add_test(tests, an_expired_member_is_named_or_passed_over);
	tcase_add_test(tests, pem_files_may_be_pasted_and_joined);
	tcase_add_test(tests, rotated_files_are_used_after_a_restart);
	tcase_add_test(tests, metrics_are_read_with_rotated_files_while_the_old_connection_lives);
	tcase_add_test(tests, a_certificate_names_the_user_and_a_new_one_is_noticed);
	tcase_add_test(tests, a_certificates_user_is_not_refused_for_a_change_to_other_roles);
	tcase_add_test(tests, a_client_with_a_certificate_logs_in_once_roles_are_turned_on);
	tcase_add_test(tests, each_login_mistake_has_its_own_message);
	tcase_add_test(tests, a_wrong_password_is_not_sent_for_every_call);
	tcase_add_loop_test(tests, tokens_are_renewed_for_calls_and_streams, 0, 2);
	return suite;
}
