/* server.h - Terraform's http backend, and history over HTTP. All that it knows is in etcd, so
 * several may run at once. */
#pragma once
#include "etcd/client.h"
#include "store/keyring.h"

#define EB_DEFAULT_LISTEN "127.0.0.1:8733"

struct eb_server;

/* What it points to must outlive the server. */
struct eb_server_config {
	const char *listen; /* HOST:PORT; port 0 takes a free one */
	const char *auth_file;
	const char *audit_log; /* NULL: standard error */
	const char *tls_cert;  /* both or neither */
	const char *tls_key;
	bool allow_plain_http; /* beyond loopback */
	uint64_t max_body;
	unsigned max_connections;
	unsigned idle_seconds;
	int64_t max_lock_age_ms; /* 0: locks never expire */
};

/* Reads the files and takes the port, so that mistakes show before etcd is needed. */
int eb_server_new(const struct eb_server_config *config, struct eb_server **out,
		  struct eb_error *err);

/* Checks that etcd answers, and serves until it is cancelled. Then it takes no more connections,
 * and gives the requests under way some seconds to finish. */
int eb_server_run(const struct eb_ctx *ctx, struct eb_server *server, struct eb_etcd *etcd,
		  const struct eb_store_config *store_config, const struct eb_keyring *keyring,
		  struct eb_error *err);

void eb_server_free(struct eb_server *server);
EB_DEFINE_AUTO(struct eb_server, eb_server_free)
