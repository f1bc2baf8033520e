#include "base/ctx.h"

#include <errno.h>

#include "base/memory.h"
#include "base/system.h"

#define POLL_MS 50

const struct eb_ctx eb_ctx_background = { 0 };

int64_t eb_ctx_timeout_ms(const struct eb_ctx *ctx, int64_t most_ms)
{
	return ctx->call_timeout_ms > 0 ? EB_MIN(ctx->call_timeout_ms, most_ms) : most_ms;
}

int64_t eb_ctx_began_ns(const struct eb_ctx *ctx)
{
	return ctx->reads_since_ns ? ctx->reads_since_ns : eb_monotonic_ns();
}

bool eb_ctx_cancelled(const struct eb_ctx *ctx)
{
	return ctx->cancel && atomic_load(ctx->cancel);
}

int eb_ctx_check(const struct eb_ctx *ctx, struct eb_error *err)
{
	return eb_ctx_cancelled(ctx) ? eb_error_set(err, -EINTR, "interrupted") : 0;
}

bool eb_ctx_expired(const struct eb_ctx *ctx)
{
	return ctx->expired && atomic_load(ctx->expired);
}

static int may_wait(const struct eb_ctx *ctx, struct eb_error *err)
{
	if (eb_ctx_cancelled(ctx) || !eb_ctx_expired(ctx))
		return eb_ctx_check(ctx, err);
	return eb_error_set(err, -ETIMEDOUT,
			    "etcd did not answer in time; check that it is up and has a quorum");
}

int eb_ctx_sleep(const struct eb_ctx *ctx, int64_t ms, struct eb_error *err)
{
	int64_t until_ms = eb_monotonic_ms() + ms;

	for (; ms > 0 && may_wait(ctx, NULL) == 0; ms = until_ms - eb_monotonic_ms())
		eb_sleep_ms(EB_MIN(ms, POLL_MS));
	return may_wait(ctx, err);
}

int eb_ctx_wait(const struct eb_ctx *ctx, pthread_cond_t *cond, pthread_mutex_t *mutex,
		struct eb_error *err)
{
	int r = may_wait(ctx, err);

	if (r == 0)
		eb_cond_wait_until(cond, mutex, eb_monotonic_ms() + POLL_MS);
	return r;
}

int eb_nothing_changed(const struct eb_ctx *ctx, int r, struct eb_error *err)
{
	if (r != EB_E_OUTCOME_UNKNOWN)
		return r;
	if (eb_ctx_cancelled(ctx))
		return eb_error_set(err, -EINTR, "interrupted; no file was changed");
	return eb_error_set(err, -ETIMEDOUT,
			    "etcd stopped answering; no file was changed; check that it is up and "
			    "has a quorum, then try again");
}
