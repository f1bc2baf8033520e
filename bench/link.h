/* link.h - a delayed and throttled network to servers on loopback, which counts what it carries.
 *
 * It is a process that relays TCP. All connections share its bandwidth, each way, in equal parts.
 * It loses nothing, and TCP's own handshake and slow start cost nothing on it.
 */
#pragma once
#include "bench/calls.h"
#include "bench/child.h"

#define EB_LINK_PORTS_MAX 3

struct eb_link_shape {
	int64_t round_trip_ms;
	uint64_t bandwidth; /* bytes a second; 0: no limit */
};

/* All zeros is no link. */
struct eb_link {
	struct eb_child process;
	struct eb_tally *tally;
	uint16_t ports[EB_LINK_PORTS_MAX]; /* each leads to the server in the same place */
};

/* Stop it even if this fails. */
int eb_link_start(struct eb_link *link, struct eb_link_shape shape, const uint16_t *servers,
		  size_t count, struct eb_error *err);
void eb_link_stop(struct eb_link *link);

/* Waits until the link has been quiet for a moment, or for some seconds if it never is. */
void eb_link_settle(const struct eb_link *link, const struct eb_ctx *ctx);

/* A port of 127.0.0.1 that is free now. */
int eb_free_port(uint16_t *port, struct eb_error *err);

/* Returns a socket connected to that port, or -1. */
int eb_dial_loopback(uint16_t port);
