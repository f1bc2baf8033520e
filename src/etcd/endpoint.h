/* endpoint.h - lists of etcd addresses, as people type them. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"

#define EB_DEFAULT_ENDPOINT "127.0.0.1:2379"
#define EB_MAX_ENDPOINTS 64

#define EB_ADDRESS_SIZE 64

/* Numeric addresses to try in turn, at most one of each family. None: the host is not found. */
struct eb_route {
	char addresses[2][EB_ADDRESS_SIZE];
	size_t count;
};

struct eb_endpoint {
	char *host; /* without brackets; for a unix socket, the name its certificate must have */
	char *path; /* of a unix socket, else NULL; absolute, as a daemon changes its folder */
	/* The one spelling that we show and compare: "https://etcd1:2379". hosts.h may change it.
	 */
	char *_Atomic name;
	uint16_t port;
	bool tls;
	struct eb_route route; /* parsing sets it only for a numeric host */
};

/* All zeros is an empty list. */
struct eb_endpoints {
	struct eb_endpoint *items;
	size_t count;
};

/* Items are host, host:port, http://, https://, unix:PATH, unixs:PATH or an absolute path, with
 * commas, semicolons or spaces between them. Quotes, JSON's brackets, a final slash, letter case
 * and repeats make no difference. As for etcdctl, only http, https and unixs overrule
 * `tls_by_default`. Fails with -EINVAL, and leaves the list empty. */
int eb_endpoints_parse(const char *text, bool tls_by_default, struct eb_endpoints *list,
		       struct eb_error *err);
void eb_endpoints_clear(struct eb_endpoints *list);

/* "host:port" as it stands in a URL. The caller frees it. */
char *eb_endpoint_authority(const struct eb_endpoint *endpoint);

/* Its socket or its route, as the URI that gRPC dials. */
void eb_endpoint_append_target(const struct eb_endpoint *endpoint, struct eb_buf *target);

/* Joins a relative path to the current folder. The caller frees it; NULL stays NULL. */
char *eb_absolute_path(const char *path);

/* Whether an "@" stands outside the paths of sockets. Such a list may hold a password. */
bool eb_endpoints_have_login(const char *text);
