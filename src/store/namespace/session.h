/* session.h - this client's lease, and the keys that live on it. Safe from any thread.
 *
 * The lease is granted when it is first needed and renewed by a keepalive thread. It can be lost at
 * any moment, so nothing trusts the clock: a commit compares the leased keys that it relies on.
 * Since a live lease would keep a forgotten key for ever, that thread also retries failed cleanups.
 */
#pragma once
#include "store/namespace/namespace.h"

struct eb_session;

struct eb_session *eb_session_new(struct eb_namespace *ns);

/* Revokes the lease if etcd answers promptly.  Accepts NULL. */
void eb_session_free(struct eb_session *session);

int eb_session_lease(const struct eb_ctx *ctx, struct eb_session *session, int64_t *lease,
		     struct eb_error *err);

/* The lease may end up with a key that is in someone's way, so closing waits for its revocation. */
void eb_session_expect_keys(struct eb_session *session);

/* Has the keepalive thread ask for a lease, if there is none. */
void eb_session_expect_use(struct eb_session *session);

/* etcd said that this lease is gone; the next request for one grants another. */
void eb_session_lost(struct eb_session *session, int64_t lease);

/* A key that one change at a time advances: see mutate.h. */
struct eb_receipt {
	uint64_t number;
	int64_t lease;
	int64_t version; /* of the key; 0 before its first use */
};

int eb_receipt_take(const struct eb_ctx *ctx, struct eb_session *session,
		    struct eb_receipt *receipt, struct eb_error *err);

/* Only a receipt whose version is known may be given back. */
void eb_receipt_give_back(struct eb_session *session, const struct eb_receipt *receipt);

/* Runs on the keepalive thread, in order, on a copy of the argument, again and again until etcd
 * answers. */
typedef int eb_retry_job(const struct eb_ctx *ctx, const void *argument, struct eb_error *err);
void eb_session_retry(struct eb_session *session, eb_retry_job *run, const void *argument,
		      size_t size);

/* The same after a delay. Cancelling is false once the delay has passed. */
void eb_session_delay(struct eb_session *session, uint64_t id, int64_t delay_ms, eb_retry_job *run,
		      const void *argument, size_t size);
bool eb_session_cancel(struct eb_session *session, uint64_t id);

/* Waits for the retry jobs so far, but no longer than this. Not for the keepalive thread. */
void eb_session_drain(const struct eb_ctx *ctx, struct eb_session *session, int64_t timeout_ms);

/* Puts this key again on each new lease, until it is discarded. */
void eb_session_keep(struct eb_session *session, const char *key, struct eb_span value);

/* Deletes a key of ours, as a retry job. Its name must never be used again. */
void eb_session_discard(struct eb_session *session, struct eb_key key);
