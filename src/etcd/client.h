/* client.h - a connection to an etcd cluster. Safe from any thread; fork before opening one.
 *
 * A call is sent again, with backoff and to the next endpoint, until it is answered or the
 * timeout ends. That includes writes whose outcome is unknown, so each write must be harmless
 * twice or guard itself with a compare; eb_reply.resent says when that mattered.
 *
 * It keeps to one cluster, and treats an endpoint of any other as down: see identity.h.
 *
 *   -ETIMEDOUT            no answer, and no copy of a write can have landed
 *   EB_E_OUTCOME_UNKNOWN  a write was not answered: it may have landed, or may yet. This code wins
 *                         over any refusal of a later copy.
 *   -EINTR                interrupted before any copy of a write could land
 *   -ENOSPC               etcd's space alarm is up. The write that raised it may have been stored.
 *   EB_E_LEASE_LOST       the lease is gone
 *   EB_E_COMPACTED        the revision is compacted, or is in the future
 *   -EACCES               TLS, password or role; reported at once, with its own message
 *   -E2BIG                over etcd's request limits
 */
#pragma once
#include "base/ctx.h"
#include "etcd/txn.h"

struct eb_etcd;
struct eb_call;

/* Strings are copied; NULL or zero means the default. */
struct eb_etcd_config {
	const char *endpoints; /* comma-separated host:port, http://, https:// or unix: */
	const char *cacert;
	const char *cert;
	const char *key;
	const char *user;
	const char *password;
	int64_t timeout_ms;
	const char *password_file; /* where `password` came from, to be read again; absolute */
};

/* Checks the configuration and looks up the hosts, for three seconds at most. Sends etcd nothing.
 */
int eb_etcd_open(const struct eb_etcd_config *config, struct eb_etcd **out, struct eb_error *err);

/* Every call and watch must have ended. Accepts NULL. */
void eb_etcd_close(struct eb_etcd *etcd);
EB_DEFINE_AUTO(struct eb_etcd, eb_etcd_close)

int64_t eb_etcd_timeout_ms(const struct eb_etcd *etcd);

/* Since when calls have gone unanswered, on eb_monotonic_ms()'s clock; 0 if none has failed since
 * the last answer. */
int64_t eb_etcd_failing_since_ms(const struct eb_etcd *etcd);

/* Changes the timeout for calls under way too, and even while their bytes flow: an orderly stop
 * cannot wait long. */
void eb_etcd_set_timeout(struct eb_etcd *etcd, int64_t timeout_ms);

/* Runs a transaction. The caller frees *reply; `reply` may be NULL. A failed compare is not an
 * error. */
int eb_etcd_txn(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_txn *txn,
		struct eb_reply **reply, struct eb_error *err);

/* The same in two halves. The request is encoded and on its way when start returns; start first
 * waits while the client's bound on bytes in flight is reached, and those bytes are released when
 * etcd answers, whether or not anyone is waiting. Finish each call once, from any thread. */
struct eb_call *eb_etcd_txn_start(const struct eb_ctx *ctx, struct eb_etcd *etcd,
				  const struct eb_txn *txn);
bool eb_call_ready(struct eb_call *call); /* finishing would not wait for the current attempt */
int eb_call_finish(const struct eb_ctx *ctx, struct eb_call *call, struct eb_reply **reply,
		   struct eb_error *err);

/* In place of finishing, when the answer is no longer wanted. Never waits. A write may still land.
 * Accepts NULL. */
void eb_call_abandon(struct eb_call *call);

/* One read; its result is number 0. */
int eb_etcd_get(const struct eb_ctx *ctx, struct eb_etcd *etcd, struct eb_get get,
		struct eb_reply **reply, struct eb_error *err);

/* Visits every key under a prefix, in order and in pages of `page` keys, at *revision. If that is
 * 0 it is set to the newest. A visitor that returns non-zero ends the scan with that value. */
typedef int eb_kv_visitor(const struct eb_kv *kv, void *context, struct eb_error *err);
int eb_etcd_scan(const struct eb_ctx *ctx, struct eb_etcd *etcd, const char *prefix, int64_t page,
		 int64_t *revision, eb_kv_visitor *visit, void *context, struct eb_error *err);

/* Rises whenever an answer comes over a new connection, other than the first. The cluster may
 * have been restored from a snapshot in between, so what was learned before is suspect. */
uint64_t eb_etcd_epoch(const struct eb_etcd *etcd);

/* Encoded requests and replies since the client was opened, repeats included. */
struct eb_etcd_traffic {
	uint64_t calls;
	uint64_t bytes_sent;
	uint64_t bytes_received;
};

struct eb_etcd_traffic eb_etcd_traffic(const struct eb_etcd *etcd);
