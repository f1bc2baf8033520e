/* network.h - the addresses and ports that members listen on. */
#pragma once
#include <netinet/in.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define EB_LOOPBACK "127.0.0.1"

/* What a host given to --listen comes to. Each list starts with loopback, or covers it. */
struct eb_reach {
	char **addresses; /* to bind */
	size_t address_count;
	char **names; /* host names and addresses that clients may use, for certificates */
	size_t name_count;
	char *advertised; /* the one of those to tell people */
};

/* -EINVAL unless the host is this one. Start *reach as { 0 } and clear it whatever the result. */
int eb_reach_resolve(const char *host, struct eb_reach *reach, struct eb_error *err);
void eb_reach_clear(struct eb_reach *reach);

/* "https://host:port", with brackets round an IPv6 address. The caller frees it. */
char *eb_https_url(const char *host, uint16_t port);

/* 0 if a server could listen there now, or -errno. */
int eb_port_check(const char *address, uint16_t port);

/* Fills `ports` with a run of free ones, below those that the kernel gives to outgoing
 * connections, so that they are still free when a stopped member starts again. */
int eb_ports_choose(uint16_t *ports, size_t count, struct eb_error *err);

/* Where a member serves without TLS: a unix socket, or else a port on loopback. */
struct eb_plain_address {
	const char *socket;
	uint16_t port;
};

bool eb_plain_listens(struct eb_plain_address address);

/* etcd listens from its first moment but answers only once it has joined its cluster. */
bool eb_plain_answers(struct eb_plain_address address, int wait_ms);
