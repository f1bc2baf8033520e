#include "store/space/admission_policy.h"

#include "base/memory.h"

#define RESERVE_SHARES 8
#define HEADROOM_SHARES 4
#define SPARE_SHARES 16

/* What a request costs beyond its chunks: their keys and stamps. */
#define KEYS_COST (8 * EB_KIB)

uint64_t eb_quota_reserve(uint64_t quota)
{
	return EB_MIN(quota / 4, quota / 10 + 32 * EB_MIB);
}

static uint64_t short_of(uint64_t bound, uint64_t size)
{
	return size < bound ? bound - size : 0;
}

uint64_t eb_quota_headroom(uint64_t quota, uint64_t file_size, uint64_t in_use)
{
	uint64_t reserve = eb_quota_reserve(quota);

	if (file_size >= quota - reserve / 2)
		return 0;
	return short_of(quota - reserve, in_use);
}

uint64_t eb_quota_headroom_defragmented(const struct eb_quota_status *quota)
{
	return eb_quota_headroom(quota->quota, quota->in_use, quota->in_use);
}

struct eb_space_cost eb_cost_of_chunks(size_t bytes)
{
	/* Values take whole pages, which wastes about a sixteenth at our sizes. */
	return (struct eb_space_cost){ .cluster = bytes + bytes / 16 + KEYS_COST, .chunks = bytes };
}

struct eb_space_cost eb_cost_of_records(size_t bytes, enum eb_priority priority)
{
	/* Small values fill their pages by half at worst. */
	return (struct eb_space_cost){ .priority = priority, .cluster = 2 * (uint64_t)bytes };
}

uint64_t eb_left_of_limit(uint64_t limit, uint64_t stored)
{
	return limit ? short_of(limit, stored) : UINT64_MAX;
}

static uint64_t headroom_for(const struct eb_quota_status *quota, struct eb_space_cost cost)
{
	static const uint64_t sixteenths_left[] = {
		[EB_PRIORITY_CHANGE] = 4,
		[EB_PRIORITY_BOOKKEEPING] = 3,
		[EB_PRIORITY_REMOVAL] = 1,
	};
	uint64_t line =
		quota->quota - eb_quota_reserve(quota->quota) / 16 * sixteenths_left[cost.priority];

	if (cost.chunks > 0 || quota->alarm || quota->file_size >= line)
		return quota->headroom;
	return EB_MAX(quota->headroom, line - quota->file_size);
}

bool eb_fits_cluster(const struct eb_space_view *view, struct eb_space_cost cost)
{
	uint64_t headroom = headroom_for(&view->quota, cost);

	/* Records that pass their line unseen do no harm, as long as the quota is still far off. */
	uint64_t shared =
		cost.chunks > 0
			? headroom
			: EB_MAX(headroom, short_of(view->quota.quota, view->quota.file_size));

	return cost.cluster <= headroom &&
	       (view->pending.cluster == 0 ||
		view->pending.cluster + cost.cluster <= shared / HEADROOM_SHARES);
}

uint64_t eb_quota_excess(uint64_t quota, uint64_t bytes)
{
	return short_of(bytes, (quota - eb_quota_reserve(quota)) / 4 * 3);
}

static uint64_t shortfall(uint64_t needed, uint64_t bound)
{
	return needed > bound ? needed - bound + bound / SPARE_SHARES : 0;
}

uint64_t eb_limit_shortfall(const struct eb_space_view *view, struct eb_space_cost cost)
{
	return view->limit && cost.chunks ? shortfall(view->stored + cost.chunks, view->limit) : 0;
}

uint64_t eb_cluster_shortfall(const struct eb_space_view *view, struct eb_space_cost cost)
{
	uint64_t quota = view->quota.quota;

	if (eb_fits_cluster(view, cost))
		return 0;
	return shortfall(view->quota.in_use + cost.cluster, quota - eb_quota_reserve(quota));
}

enum eb_space_decision eb_space_decide(const struct eb_space_view *view, struct eb_space_cost cost,
				       bool reclaimed)
{
	if (eb_fits_cluster(view, cost) &&
	    view->pending.chunks + cost.chunks <= eb_left_of_limit(view->limit, view->stored))
		return EB_SPACE_ADMIT;
	if (view->pending.cluster > 0) /* S3 */
		return EB_SPACE_WAIT;
	return reclaimed ? EB_SPACE_REFUSE : EB_SPACE_RECLAIM;
}

void eb_allowance_grant(struct eb_allowance *allowance, const struct eb_space_view *view,
			struct eb_space_cost cost, int64_t now_ms)
{
	uint64_t share = short_of(view->quota.headroom / HEADROOM_SHARES, view->pending.cluster);
	uint64_t most = eb_quota_reserve(view->quota.quota) / RESERVE_SHARES; /* S1 */
	uint64_t chunks = (eb_left_of_limit(view->limit, view->stored) - view->pending.chunks) / 2;

	allowance->left.cluster = EB_MAX(EB_MIN(share, most), cost.cluster);
	allowance->left.chunks = EB_MAX(chunks, cost.chunks);
	allowance->until_ms = now_ms + EB_ALLOWANCE_MS;
	allowance->limit = view->limit;
}

bool eb_allowance_covers(const struct eb_allowance *allowance, uint64_t limit,
			 struct eb_space_cost cost, int64_t now_ms)
{
	return now_ms < allowance->until_ms && allowance->limit == limit &&
	       cost.cluster <= allowance->left.cluster && cost.chunks <= allowance->left.chunks;
}

void eb_allowance_spend(struct eb_allowance *allowance, struct eb_space_cost cost, int64_t now_ms)
{
	int64_t number = now_ms / EB_LAG_TICK_MS;
	struct eb_space_cost *spent = &allowance->ticks[number % EB_LAG_TICKS].spent;

	if (allowance->ticks[number % EB_LAG_TICKS].number != number)
		*spent = (struct eb_space_cost){ 0 };
	allowance->ticks[number % EB_LAG_TICKS].number = number;
	spent->cluster += cost.cluster;
	spent->chunks += cost.chunks;
	allowance->left.cluster -= cost.cluster;
	allowance->left.chunks -= cost.chunks;
}

struct eb_space_cost eb_allowance_pending(const struct eb_allowance *allowance, int64_t now_ms)
{
	struct eb_space_cost sum = { 0 };

	for (size_t i = 0; i < EB_LAG_TICKS; i++) {
		if (allowance->ticks[i].number > now_ms / EB_LAG_TICK_MS - EB_LAG_TICKS) {
			sum.cluster += allowance->ticks[i].spent.cluster;
			sum.chunks += allowance->ticks[i].spent.chunks;
		}
	}
	return sum;
}
