#include "tests/support/etcd_server.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"
#include "etcd/maintenance.h"
#include "tests/support/supervisor.h"
#include "tests/support/support.h"

#define PATIENCE_MS 60000
#define POLL_MS 10
#define LOG_TAIL 1500
#define PEER_HOST "http://127.0.0.1"

struct member {
	char *folder;
	char *client_url;
	struct eb_buf flags;
	int reservations[2];
};

struct etcd_server {
	char *folder;
	struct eb_buf endpoints;
	size_t count;
	struct member members[SUPERVISOR_MAX_SERVERS];
	uint16_t peer_ports[SUPERVISOR_MAX_SERVERS];
	struct eb_program program;
	struct eb_launch launches[SUPERVISOR_MAX_SERVERS];
	struct supervisor supervisor;
};

struct etcd_server *etcd_fixture;

/* A socket that is bound but does not listen lets etcd have the port, and keeps everyone else
 * from being given it, even while the member is down. */
static uint16_t reserve_port(int *reservation)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);

	*reservation = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	ck_assert_int_ge(*reservation, 0);
	setsockopt(*reservation, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	ck_assert_int_eq(bind(*reservation, (struct sockaddr *)&address, size), 0);
	ck_assert_int_eq(getsockname(*reservation, (struct sockaddr *)&address, &size), 0);
	return ntohs(address.sin_port);
}

static void prepare_member(struct etcd_server *server, size_t index,
			   const struct etcd_server_options *options)
{
	struct member *member = &server->members[index];
	const char *secure = options->tls ? "s" : "";
	uint16_t port = reserve_port(&member->reservations[1]);
	/* etcd takes only HOST:PORT for a socket's name, and makes it in its current folder. */
	EB_AUTO_FREE char *url = options->unix_socket
					 ? eb_format("unix%s://localhost:0", secure)
					 : eb_format("http%s://127.0.0.1:%u", secure, port);
	const struct eb_member_urls urls = { url, url, PEER_HOST, server->peer_ports,
					     server->count };
	struct eb_error err = { 0 };

	member->folder = eb_format("%s/m%zu", server->folder, index + 1);
	member->client_url = options->unix_socket
				     ? eb_format("unix%s://%s/localhost:0", secure, member->folder)
				     : eb_strdup(url);
	ASSERT_OK(eb_make_private_folder(member->folder, &err), &err);
	eb_buf_printf(&member->flags, "--name=m%zu\n", index + 1);
	eb_process_url_flags(&urls, index, &member->flags);
	if (server->count == 1) /* it need not wait a second to elect itself */
		eb_buf_printf(&member->flags, "--heartbeat-interval=10\n--election-timeout=100\n");
	for (const char *const *flag = options->flags; flag && *flag; flag++)
		eb_buf_printf(&member->flags, "%s\n", *flag);
	server->launches[index] = (struct eb_launch){ &server->program, member->folder,
						      eb_buf_text(&member->flags), true };
	eb_buf_printf(&server->endpoints, "%s%s", index > 0 ? "," : "", member->client_url);
}

static const char *read_log(const char *path, struct eb_buf *log)
{
	log->size = 0;
	(void)eb_file_read(path, 64 * EB_MIB, log, NULL);
	return eb_buf_text(log);
}

static const char *tail_of(struct eb_buf *log)
{
	return eb_buf_text(log) + (log->size > LOG_TAIL ? log->size - LOG_TAIL : 0);
}

static enum server_state order(struct etcd_server *server, enum supervisor_order what,
			       size_t member)
{
	ck_assert_uint_lt(member, server->count);
	return supervisor_order(&server->supervisor, what, member);
}

/* The log says so whatever certificate or password a health check would need. */
static void wait_until_serving(struct etcd_server *server, size_t member)
{
	EB_AUTO_FREE char *path = eb_format("%s/" EB_ETCD_LOG, server->members[member].folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf log = { 0 };
	int64_t deadline_ms = eb_monotonic_ms() + PATIENCE_MS;

	for (;; eb_sleep_ms(POLL_MS)) {
		bool dead = order(server, SUPERVISOR_ASK, member) == SERVER_DEAD;

		if (strstr(read_log(path, &log), "ready to serve client"))
			return;
		ck_assert_msg(!dead && eb_monotonic_ms() < deadline_ms, "etcd did not start: %s",
			      tail_of(&log));
	}
}

struct etcd_server *etcd_server_start(struct etcd_server_options options)
{
	struct etcd_server *server = EB_NEW(struct etcd_server);
	struct eb_error err = { 0 };

	ASSERT_OK(eb_program_find(&server->program, &err), &err);
	server->count = EB_MAX(options.members, 1);
	ck_assert_uint_le(server->count, SUPERVISOR_MAX_SERVERS);
	server->folder = eb_strdup(test_folder());
	for (size_t i = 0; i < server->count; i++)
		server->peer_ports[i] = reserve_port(&server->members[i].reservations[0]);
	for (size_t i = 0; i < server->count; i++)
		prepare_member(server, i, &options);
	eb_buf_text(&server->endpoints);
	supervisor_start(&server->supervisor, server->launches, server->folder);
	for (size_t i = 0; i < server->count; i++)
		order(server, SUPERVISOR_START, i);
	for (size_t i = 0; i < server->count; i++)
		wait_until_serving(server, i);
	return server;
}

void etcd_server_stop(struct etcd_server *server)
{
	if (!server)
		return;
	supervisor_stop(&server->supervisor);
	for (size_t i = 0; i < server->count; i++) {
		eb_buf_clear(&server->members[i].flags);
		free(server->members[i].client_url);
		free(server->members[i].folder);
		close(server->members[i].reservations[0]);
		close(server->members[i].reservations[1]);
	}
	eb_buf_clear(&server->endpoints);
	eb_program_clear(&server->program);
	free(server->folder);
	free(server);
}

const char *etcd_server_endpoints(const struct etcd_server *server)
{
	return (const char *)server->endpoints.data;
}

const char *etcd_server_endpoint(const struct etcd_server *server, size_t member)
{
	ck_assert_uint_lt(member, server->count);
	return server->members[member].client_url;
}

struct eb_etcd *etcd_server_connect(const struct etcd_server *server)
{
	struct eb_etcd_config config = { .endpoints = etcd_server_endpoints(server) };
	struct eb_etcd *etcd = NULL;
	struct eb_error err = { 0 };

	ASSERT_OK(eb_etcd_open(&config, &etcd, &err), &err);
	return etcd;
}

void etcd_server_kill(struct etcd_server *server, size_t member)
{
	order(server, SUPERVISOR_KILL, member);
}

void etcd_server_freeze(struct etcd_server *server, size_t member)
{
	order(server, SUPERVISOR_FREEZE, member);
}

void etcd_server_thaw(struct etcd_server *server, size_t member)
{
	order(server, SUPERVISOR_THAW, member);
}

void etcd_server_restart(struct etcd_server *server, size_t member)
{
	size_t running = 0;

	order(server, SUPERVISOR_START, member);
	for (size_t i = 0; i < server->count; i++)
		running += order(server, SUPERVISOR_ASK, i) == SERVER_RUNNING;
	if (running > server->count / 2)
		wait_until_serving(server, member);
}

size_t etcd_server_leader(struct etcd_server *server)
{
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = etcd_server_connect(server);
	int64_t deadline_ms = eb_monotonic_ms() + PATIENCE_MS;

	for (size_t i = 0;; i = (i + 1) % server->count) {
		struct eb_etcd_status status;

		if (order(server, SUPERVISOR_ASK, i) == SERVER_RUNNING &&
		    eb_etcd_status(test_ctx, etcd, i, &status, NULL) == 0 &&
		    status.leader == status.member_id)
			return i;
		ck_assert_msg(eb_monotonic_ms() < deadline_ms, "etcd elected no leader");
		eb_sleep_ms(POLL_MS);
	}
}

void etcd_server_ctl(struct etcd_server *server, ...)
{
	EB_AUTO_FREE char *endpoints = eb_format("--endpoints=%s", etcd_server_endpoints(server));
	EB_AUTO_FREE char *path = eb_format("%s/etcdctl.log", server->folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf log = { 0 };
	EB_AUTO_FREE char **environment = eb_process_environment();
	EB_AUTO_CLOSE int output = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	const struct eb_spawn_options options = { .streams = { -1, output, output },
						  .death_signal = SIGKILL };
	const char *argv[32] = { "etcdctl", endpoints, "--dial-timeout=30s",
				 "--command-timeout=30s" };
	size_t count = 4;
	struct eb_error err = { 0 };
	pid_t pid = 0;
	va_list arguments;

	va_start(arguments, server);
	while (count < EB_COUNT(argv) - 1 && (argv[count] = va_arg(arguments, char *)))
		count++;
	va_end(arguments);
	ASSERT_OK(eb_spawn(argv, environment, &options, &pid, &err), &err);

	int status = eb_spawn_wait(pid);

	read_log(path, &log);
	ck_assert_msg(status == 0, "etcdctl failed: %s", tail_of(&log));
}

void etcd_server_snapshot(struct etcd_server *server)
{
	EB_AUTO_FREE char *path = eb_format("%s/snapshot", server->folder);

	etcd_server_ctl(server, "snapshot", "save", path, NULL);
}

void etcd_server_restore(struct etcd_server *server)
{
	EB_AUTO_FREE char *path = eb_format("%s/snapshot", server->folder);
	EB_AUTO_FREE char *data = eb_format("%s/data", server->members[0].folder);
	EB_AUTO_FREE char *peer = eb_format(PEER_HOST ":%u", server->peer_ports[0]);
	EB_AUTO_FREE char *cluster = eb_format("m1=%s", peer);
	struct eb_error err = { 0 };

	etcd_server_kill(server, 0);
	ASSERT_OK(eb_remove_tree(data, &err), &err);
	etcd_server_ctl(server, "snapshot", "restore", path, "--name=m1", "--data-dir", data,
			"--initial-cluster", cluster, "--initial-advertise-peer-urls", peer, NULL);
	etcd_server_restart(server, 0);
}

void etcd_fixture_start(void)
{
	etcd_fixture = etcd_server_start((struct etcd_server_options){ 0 });
}

void etcd_fixture_stop(void)
{
	etcd_server_stop(EB_TAKE(etcd_fixture));
}
