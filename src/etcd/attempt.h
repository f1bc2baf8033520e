/* attempt.h - one attempt at a request, on one connection.
 *
 * T1  A write is sent only on a connection that etcd has answered on. So one that fails for want
 *     of a connection, a certificate or a password is known not to have applied.
 * T2  An attempt is given up because its member is silent or its leader has changed, never for
 *     being slow: a big request on a slow network is sent once.
 * T3  Nothing is asked of a foreign cluster but its id, or a named endpoint's status, and no
 *     answer of one is passed on.
 * T4  The timeout runs from when bytes last flowed. But not for a caller that set its own, nor
 *     after a few failures: resending a request for ever would be a flow too.
 */
#pragma once
#include "etcd/connection.h"
#include "etcd/state.h"

struct eb_attempt {
	/* Set these, and zero the rest. */
	const struct eb_ctx *ctx;
	struct eb_etcd *etcd;
	const struct eb_request *request;
	int64_t started_ms; /* of the whole call */
	unsigned
		silences; /* earlier attempts that met silence; the probe waits longer after each */
	bool background;
	unsigned failures; /* of earlier attempts */

	struct eb_attempt_status status;
	void *response; /* decoded, if the cause is EB_CAUSE_NONE; take it, or leave it be freed */
	size_t endpoint;

	struct eb_connection *connection;
	struct eb_rpc *rpc; /* NULL if it was not sent */
	struct eb_health_probe health_probe;
	uint64_t login;
	uint64_t term;
	int64_t sent_ms;
	int64_t waiting_ms; /* since when this attempt has been */
	bool tokenless;
	bool flowing; /* a stream that has been answered once, and has no deadline any more */
};

/* Sends the request, first connecting, logging in and waiting for room as needed. */
void eb_attempt_send(struct eb_attempt *attempt);

/* Waits for the status; on a stream, for each message's in turn. */
void eb_attempt_await(struct eb_attempt *attempt);

void eb_attempt_clear(struct eb_attempt *attempt);

/* How long to wait after so many failures in a row: not at all until each endpoint has had one. */
int64_t eb_backoff_ms(const struct eb_etcd *etcd, unsigned failures);
