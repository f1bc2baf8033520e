#include "server/server.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/listen.h"
#include "base/log.h"
#include "base/system.h"
#include "server/clients.h"
#include "server/http_library.h"
#include "server/state.h"
#include "server/tls.h"
#include "store/space/auto_gc.h"

/* For one connection's headers and buffers. */
#define CONNECTION_MEMORY (256 * EB_KIB)

enum {
	TICK_MS = 50,
	FINISH_MS = 10000,
	COMPARISONS = 2,
};

struct eb_server {
	struct eb_service service;
	struct eb_clients *clients;
	int socket;
	char *url;
	atomic_bool started;
	struct eb_error first_error; /* libmicrohttpd's first, until started */
};

static bool is_loopback(int socket)
{
	union {
		struct sockaddr_in6 v6;
		struct sockaddr_in v4;
		struct sockaddr any;
	} address;

	memset(&address, 0, sizeof(address));
	if (getsockname(socket, &address.any, &(socklen_t){ sizeof(address) }) < 0)
		return false;
	if (address.any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
	return ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static char *url_of(int socket, bool tls)
{
	struct sockaddr_storage address = { 0 };
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "";
	char port[NI_MAXSERV] = "";

	if (getsockname(socket, (struct sockaddr *)&address, &size) == 0)
		(void)getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port,
				  sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	return eb_format(address.ss_family == AF_INET6 ? "%s://[%s]:%s" : "%s://%s:%s",
			 tls ? "https" : "http", host, port);
}

static int take_port(struct eb_server *server, struct eb_error *err)
{
	const struct eb_server_config *config = &server->service.config;
	int r = eb_bind(config->listen, "--listen", err);

	if (r < 0)
		return r;
	server->socket = r;
	if (!is_loopback(server->socket) && !config->tls_cert && !config->allow_plain_http)
		return eb_error_set(err, -EINVAL,
				    "without TLS, listening on %s would send passwords and states "
				    "over the network in the clear; give --tls-cert and --tls-key, "
				    "or --allow-plain-http behind a proxy that adds TLS",
				    config->listen);
	server->url = url_of(server->socket, config->tls_cert != NULL);
	return 0;
}

int eb_server_new(const struct eb_server_config *config, struct eb_server **out,
		  struct eb_error *err)
{
	EB_AUTO(eb_server_free) struct eb_server *server = EB_NEW(struct eb_server);

	server->socket = -1;
	server->service.config = *config;
	pthread_mutex_init(&server->service.logins, NULL);
	sem_init(&server->service.comparisons, 0, COMPARISONS);
	eb_random_bytes(server->service.login_key, sizeof(server->service.login_key));

	int r = eb_http_library_load(err);

	if (r == 0)
		r = eb_users_load(config->auth_file, &server->service.users, err);
	if (r == 0 && config->tls_cert)
		r = eb_server_tls_load(config->tls_cert, config->tls_key, err);
	if (r == 0)
		r = eb_audit_open(config->audit_log, &server->service.audit, err);
	if (r == 0)
		r = take_port(server, err);
	if (r == 0)
		*out = EB_TAKE(server);
	return r;
}

void eb_server_free(struct eb_server *server)
{
	if (!server)
		return;
	eb_close_auto(&server->socket);
	eb_clients_free(server->clients);
	eb_stores_free(server->service.stores);
	eb_users_free(server->service.users);
	free(server->service.probe_namespace);
	eb_audit_close(server->service.audit);
	pthread_mutex_destroy(&server->service.logins);
	sem_destroy(&server->service.comparisons);
	eb_server_tls_clear();
	free(server->url);
	free(server);
}

static void EB_PRINTF(2, 0) log_library(void *context, const char *format, va_list arguments)
{
	struct eb_server *server = context;
	char message[256];

	(void)vsnprintf(message, sizeof(message), format, arguments);
	eb_log(EB_LOG_DEBUG, "http: %s", eb_trim(message));
	if (!server->started && server->first_error.code == 0)
		eb_error_set(&server->first_error, -EINVAL, "%s", message);
}

/* We undo %XX ourselves, since the library's own pass would let %00 cut a path short. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
	(void)context;
	(void)connection;
	return strlen(text);
}

static struct MHD_Daemon *start_daemon(struct eb_server *server)
{
	const struct eb_server_config *config = &server->service.config;
	const struct MHD_OptionItem tls[] = {
		{ MHD_OPTION_HTTPS_CERT_CALLBACK2, 0, (void *)eb_server_tls_retrieve },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
		{ MHD_OPTION_END, 0, NULL },
	};
	const struct MHD_OptionItem common[] = {
		{ MHD_OPTION_LISTEN_SOCKET, server->socket, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT, eb_clients_hard_limit(server->clients), NULL },
		{ MHD_OPTION_CONNECTION_TIMEOUT, config->idle_seconds, NULL },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL },
		{ config->tls_cert ? MHD_OPTION_ARRAY : MHD_OPTION_END, 0, (void *)tls },
		{ MHD_OPTION_END, 0, NULL },
	};
	unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
			 MHD_USE_ITC | MHD_USE_ERROR_LOG | (config->tls_cert ? MHD_USE_TLS : 0U);

	return MHD_start_daemon(flags, 0, eb_clients_admit, server->clients, eb_clients_handle,
				server->clients, MHD_OPTION_EXTERNAL_LOGGER, log_library, server,
				MHD_OPTION_NOTIFY_COMPLETED, eb_clients_end_request,
				server->clients, MHD_OPTION_NOTIFY_CONNECTION, eb_clients_track,
				server->clients, MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,
				MHD_OPTION_ARRAY, common, MHD_OPTION_END);
}

static void maintain(const struct eb_ctx *ctx, struct eb_store *store, void *context)
{
	const struct eb_service *service = context;

	eb_state_expire_locks(&(struct eb_state){ .ctx = ctx, .store = store },
			      service->config.max_lock_age_ms);
	(void)eb_collect_if_due(ctx, store->space, NULL);
}

static void serve_until(const struct eb_ctx *ctx, struct eb_service *service)
{
	for (int64_t next_ms = 0; !eb_ctx_cancelled(ctx); eb_sleep_ms(TICK_MS)) {
		if (eb_monotonic_ms() < next_ms)
			continue;
		eb_stores_each(ctx, service->stores, maintain, service);
		next_ms = eb_monotonic_ms() + EB_COLLECT_POLL_MS;
	}
}

static void finish(struct eb_server *server, struct MHD_Daemon *daemon)
{
	int64_t deadline = eb_monotonic_ms() + FINISH_MS;

	/* Once quiesced the socket is ours again. Shutting it turns new clients away at once. */
	server->socket = MHD_quiesce_daemon(daemon);
	shutdown(server->socket, SHUT_RDWR);
	while (server->service.metrics.in_flight > 0 && eb_monotonic_ms() < deadline)
		eb_sleep_ms(TICK_MS);
	server->service.abandon = true;
	MHD_stop_daemon(daemon);
}

int eb_server_run(const struct eb_ctx *ctx, struct eb_server *server, struct eb_etcd *etcd,
		  const struct eb_store_config *store_config, const struct eb_keyring *keyring,
		  struct eb_error *err)
{
	struct eb_service *service = &server->service;
	char *listed = eb_users_first_namespace(service->users);

	service->etcd = etcd;
	service->ctx.cancel = &service->abandon;
	service->stores = eb_stores_new(etcd, store_config, keyring);
	service->probe_namespace = listed ? listed : eb_strdup(store_config->namespace_name);

	int r = eb_stores_probe(ctx, service->stores, service->probe_namespace, err);

	if (r < 0)
		return r;
	if (listen(server->socket, SOMAXCONN) < 0)
		return eb_error_errno(err, "cannot listen on %s", server->url);
	server->clients = eb_clients_new(service);

	struct MHD_Daemon *daemon = start_daemon(server);

	server->started = true;
	server->socket = -1;
	if (!daemon)
		return eb_error_set(err, -EINVAL, "cannot serve: %s", server->first_error.cause);
	eb_log(EB_LOG_INFO, "listening on %s", server->url);
	serve_until(ctx, service);
	finish(server, daemon);
	return 0;
}
