#include "backup/elapsed.h"

#include "store/namespace/clock.h"
#include "store/space/quota.h"

int64_t eb_elapsed_now(const struct eb_ctx *ctx, struct eb_store *store, bool tick)
{
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = { 0 };
	struct eb_namespace *ns = store->ns;

	if (tick && eb_quota_fits_record(ctx, store->space))
		eb_clock_tick(ctx, ns->etcd, &ns->keys);
	/* The last tick is the present, so only one before it is stored. */
	if (eb_clock_read(ctx, ns->etcd, &ns->keys, false, &clock, NULL) < 0 || clock.count < 2)
		return 0;
	return clock.ticks[clock.count - 1].elapsed + 1;
}

int64_t eb_elapsed_ms(int64_t then, int64_t now)
{
	return then > 0 && now >= then ? (now - then) * 1000 : -1;
}
