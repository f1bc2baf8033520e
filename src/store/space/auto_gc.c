#include "store/space/auto_gc.h"

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "store/namespace/clock.h"
#include "store/space/compact.h"
#include "store/space/gc.h"
#include "store/space/gc_state.h"
#include "store/space/quota.h"
#include "store/space/shed.h"

/* A private cluster's own timer compacts it too, but not as fast as large saves can fill it. */
#define WORTH_COMPACTING (64 * EB_MIB)

static int run_pass(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err)
{
	struct eb_collect_report report;
	int r = eb_collect(ctx, space, NULL, &report, err);

	if (r == 0)
		r = eb_shed_if_short(ctx, space, &report, err);

	if (r < 0)
		return r;
	eb_log(report.deleted_chunks ? EB_LOG_INFO : EB_LOG_DEBUG,
	       "collected %" PRIu64 " chunks (%s)", report.deleted_chunks,
	       eb_text_size(report.deleted_bytes).text);
	if (space->ns->config.private_cluster && report.deleted_bytes >= WORTH_COMPACTING)
		r = eb_reclaim_private(ctx, space, false, err);
	return r < 0 ? r : 1;
}

/* A change grows older only from the next tick. Each pass makes one, which is soon enough unless a
 * period is shorter than the time between passes. */
static void tick_if_needed(const struct eb_ctx *ctx, struct eb_space *space)
{
	struct eb_settings settings = eb_namespace_settings(space->ns);

	if (eb_settings_shortest_period_ms(&settings) < EB_GC_INTERVAL_MS &&
	    atomic_exchange(&space->changed, false) && eb_quota_fits_record(ctx, space))
		eb_clock_tick(ctx, space->ns->etcd, &space->ns->keys);
}

int eb_collect_if_due(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err)
{
	struct eb_error why = { 0 };

	if (space->ns->config.read_only ||
	    eb_monotonic_ms() < atomic_load(&space->collect_after_ms))
		return 0;

	int r = eb_gc_claim_if_due(ctx, space, &why);

	if (r > 0)
		r = run_pass(ctx, space, &why);
	else if (r == 0)
		tick_if_needed(ctx, space);
	if (r >= 0)
		return r;

	bool passing = eb_unanswered(r);

	if (!passing)
		atomic_store(&space->collect_after_ms, eb_monotonic_ms() + EB_GC_RETRY_MS);
	eb_log(passing || r == -EACCES || r == EB_E_NAMESPACE_GONE ? EB_LOG_DEBUG : EB_LOG_WARNING,
	       "automatic collection: %s", eb_error_message(&why).text);
	return eb_error_copy(err, r, &why);
}
