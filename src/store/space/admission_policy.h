/* admission_policy.h - whether a write fits. Pure decisions, with the clock passed in.
 *
 * etcd raises its alarm when any member's file reaches the quota. Freed pages are reused while the
 * file keeps its size, so a large file alone is no danger. Saves therefore stop a wide reserve
 * short of the quota by the bytes in use, and half that reserve short by the file. The reserve
 * absorbs what the figures do not show yet, and is left to the cluster's other clients.
 *
 * S1  An allowance is short-lived and a small part of the reserve, so many clients can spend stale
 *     ones at once without reaching the quota.
 * S2  etcd's sizes lag behind its writes. What we admitted lately counts as well, and may be only a
 *     share of the headroom, since other clients are doing the same. So saves slow down as the
 *     cluster fills.
 * S3  A refusal rests on a fresh look at every member, with nothing of ours on its way, after
 *     freeing what we may.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum eb_quota_source {
	EB_QUOTA_ASSUMED, /* etcd's default */
	EB_QUOTA_CONFIGURED,
	EB_QUOTA_METRICS,
	EB_QUOTA_STATUS,
};

/* The cluster, judged by its fullest member. */
struct eb_quota_status {
	bool measured; /* false: etcd denies us its status, so the sizes are this namespace's alone
			*/
	bool alarm;    /* etcd's space alarm is up */
	uint64_t quota;
	enum eb_quota_source quota_source;
	uint64_t file_size;
	uint64_t in_use;   /* counts deleted values until etcd is compacted */
	uint64_t headroom; /* what saves may add before they are refused */
};

uint64_t eb_quota_reserve(uint64_t quota);
uint64_t eb_quota_headroom(uint64_t quota, uint64_t file_size, uint64_t in_use);

/* What the headroom would be if the file held no free page. */
uint64_t eb_quota_headroom_defragmented(const struct eb_quota_status *quota);

/* As etcd fills, each of these is refused before the next, so that there is always a way out. */
enum eb_priority {
	EB_PRIORITY_CHANGE,
	EB_PRIORITY_BOOKKEEPING, /* locks, pins, holds */
	EB_PRIORITY_REMOVAL,
};

struct eb_space_cost {
	enum eb_priority priority;
	uint64_t cluster; /* bytes of etcd's database */
	uint64_t chunks;  /* bytes that the namespace's limit counts */
};

struct eb_space_cost eb_cost_of_chunks(size_t bytes);
struct eb_space_cost eb_cost_of_records(size_t bytes, enum eb_priority priority);

/* UINT64_MAX for a limit of 0. */
uint64_t eb_left_of_limit(uint64_t limit, uint64_t stored);

/* One look at etcd. */
struct eb_space_view {
	int64_t time_ms;
	struct eb_quota_status quota;
	uint64_t limit;
	uint64_t stored; /* at most; known only if there is a limit */
	struct eb_space_cost pending;
};

bool eb_fits_cluster(const struct eb_space_view *view, struct eb_space_cost cost);

/* By how much these bytes pass the point where space is short: three quarters of what saves may
 * use. What is deleted on a shared cluster frees nothing until the next compaction, so the last
 * quarter has to last until then. */
uint64_t eb_quota_excess(uint64_t quota, uint64_t bytes);

/* What must be freed for the cost to fit, with some to spare; 0 if it fits. */
uint64_t eb_limit_shortfall(const struct eb_space_view *view, struct eb_space_cost cost);
uint64_t eb_cluster_shortfall(const struct eb_space_view *view, struct eb_space_cost cost);

enum eb_space_decision {
	EB_SPACE_ADMIT,
	EB_SPACE_WAIT, /* for etcd's sizes to catch up */
	EB_SPACE_RECLAIM,
	EB_SPACE_REFUSE,
};

enum eb_space_decision eb_space_decide(const struct eb_space_view *view, struct eb_space_cost cost,
				       bool reclaimed);

#define EB_ALLOWANCE_MS 2000
#define EB_LAG_TICK_MS 50
#define EB_LAG_TICKS 6

/* What may be written without another look. All zeros is nothing. */
struct eb_allowance {
	struct eb_space_cost left;
	int64_t until_ms;
	uint64_t limit; /* the namespace's, when this was granted */
	struct {
		int64_t number;
		struct eb_space_cost spent;
	} ticks[EB_LAG_TICKS];
};

/* For a cost that the view admits, which the allowance then covers. */
void eb_allowance_grant(struct eb_allowance *allowance, const struct eb_space_view *view,
			struct eb_space_cost cost, int64_t now_ms);
bool eb_allowance_covers(const struct eb_allowance *allowance, uint64_t limit,
			 struct eb_space_cost cost, int64_t now_ms);
void eb_allowance_spend(struct eb_allowance *allowance, struct eb_space_cost cost, int64_t now_ms);

/* What was spent too lately to show in etcd's sizes. */
struct eb_space_cost eb_allowance_pending(const struct eb_allowance *allowance, int64_t now_ms);
