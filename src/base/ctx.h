/* ctx.h - when a caller wants to stop waiting.
 *
 * Every function that can wait takes a context first, or an operation's own state that holds one.
 * It is never NULL. A cancelled wait ends within a tenth of a second: with -EINTR, or with
 * EB_E_OUTCOME_UNKNOWN if a change is on its way.
 */
#pragma once
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

struct eb_ctx {
	const atomic_bool *cancel; /* NULL: never. A signal handler may set the flag. */
	int64_t call_timeout_ms;   /* of each call to etcd, if shorter than the client's; 0: none */
	const atomic_bool *expired; /* NULL: never. Ends waits as `cancel` does, but as timeouts. */
	/* When the caller's operation began, on eb_monotonic_ns()'s clock. What has been read since
	 * is new enough for it, and need not be read again. 0 for a caller that polls or retries.
	 */
	int64_t reads_since_ns;
};

extern const struct eb_ctx eb_ctx_background;
#define EB_BACKGROUND (&eb_ctx_background)

/* Each of these lasts until the enclosing block ends. A detached context is for a call that is
 * worth a moment even after the caller has cancelled. */
#define EB_CTX_CANCELLED_BY(flag) (&(const struct eb_ctx){ .cancel = (flag) })
#define EB_CTX_DETACHED(ms) (&(const struct eb_ctx){ .call_timeout_ms = (ms) })
#define EB_CTX_WITH_TIMEOUT(ctx, ms)                                                               \
	(&(const struct eb_ctx){ (ctx)->cancel, eb_ctx_timeout_ms(ctx, ms), (ctx)->expired,        \
				 (ctx)->reads_since_ns })
#define EB_CTX_READS_SINCE(ctx, ns)                                                                \
	(&(const struct eb_ctx){ (ctx)->cancel, (ctx)->call_timeout_ms, (ctx)->expired, (ns) })
#define EB_CTX_READS_ONCE(ctx) EB_CTX_READS_SINCE(ctx, eb_ctx_began_ns(ctx))

/* Its reads_since_ns, or else now. */
int64_t eb_ctx_began_ns(const struct eb_ctx *ctx);

/* The context's timeout for a call, or `most_ms` if that is shorter. */
int64_t eb_ctx_timeout_ms(const struct eb_ctx *ctx, int64_t most_ms);

bool eb_ctx_cancelled(const struct eb_ctx *ctx);
bool eb_ctx_expired(const struct eb_ctx *ctx);

/* Each gives -EINTR once cancelled, and the two that wait give -ETIMEDOUT once expired.
 * Waiting on a condition variable lasts only a moment. */
int eb_ctx_check(const struct eb_ctx *ctx, struct eb_error *err);
int eb_ctx_sleep(const struct eb_ctx *ctx, int64_t ms, struct eb_error *err);
int eb_ctx_wait(const struct eb_ctx *ctx, pthread_cond_t *cond, pthread_mutex_t *mutex,
		struct eb_error *err);

/* For a step on the way to the caller's change: whatever became of the step, that change was not
 * made. Turns EB_E_OUTCOME_UNKNOWN into -EINTR or -ETIMEDOUT, and returns other values as they are.
 */
int eb_nothing_changed(const struct eb_ctx *ctx, int r, struct eb_error *err);
