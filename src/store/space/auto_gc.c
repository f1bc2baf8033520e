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

/* Counts the keys that a pass reads most of. The quickest of the calls tells the distance. */
static bool is_quick(const struct eb_ctx *ctx, struct eb_namespace *ns)
{
	static const char *const areas[] = { EB_AREA_STAMP, EB_AREA_HISTORY, EB_AREA_GENERATION };
	int64_t round_trip_ns = INT32_MAX;
	uint64_t keys = 0;

	for (size_t i = 0; i < EB_COUNT(areas); i++) {
		EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
		struct eb_key area = eb_key(&ns->keys, areas[i]);
		struct eb_get get = {
			.key = area.text, .prefix = true, .count_only = true, .serializable = true
		};
		int64_t began_ns = eb_monotonic_ns();

		if (eb_etcd_get(ctx, ns->etcd, get, &reply, NULL) < 0)
			return false;
		keys += (uint64_t)reply->results[0].count;
		round_trip_ns = EB_MIN(round_trip_ns, eb_monotonic_ns() - began_ns);
	}
	return eb_gc_is_quick(keys, round_trip_ns);
}

static int collect_if_due(const struct eb_ctx *ctx, struct eb_space *space, bool only_quick,
			  struct eb_error *err)
{
	struct eb_error why = { 0 };

	if (space->ns->config.read_only ||
	    eb_monotonic_ms() < atomic_load(&space->collect_after_ms))
		return 0;

	int r = eb_gc_claim_if_due(ctx, space, &why);

	if (r > 0 && only_quick && !is_quick(ctx, space->ns))
		return EB_PASS_IS_LONG;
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

int eb_collect_if_due(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err)
{
	return collect_if_due(ctx, space, false, err);
}

int eb_collect_if_quick(const struct eb_ctx *ctx, struct eb_space *space)
{
	return collect_if_due(ctx, space, true, NULL);
}

int eb_collect_claimed(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err)
{
	struct eb_error why = { 0 };
	int r = run_pass(ctx, space, &why);

	return r < 0 ? eb_error_copy(err, r, &why) : 0;
}
