/* admission.c - admit saves from an allowance, and look at etcd only to renew it.
 *
 * S1  An allowance is short-lived and a small part of the reserve, so many clients can spend stale
 *     ones at once without reaching the quota.
 * S2  etcd's sizes lag behind its writes. What we admitted lately counts as well, and may be only a
 *     share of the headroom, since other clients are doing the same. So saves slow down as the
 *     cluster fills.
 * S3  A refusal rests on a fresh look at every member, with nothing of ours on its way, after
 *     freeing what we may.
 */
#include "store/space/admission.h"

#include <errno.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "store/internal.h"
#include "store/space/compact.h"
#include "store/space/gc.h"
#include "store/space/stamps.h"
#include "store/txn/mutate.h"

#define ALLOWANCE_MS 2000
#define RESERVE_SHARES 8
#define HEADROOM_SHARES 4
#define LAST_RESERVE_SHARES 4 /* one is left to removals, renames and locks */
#define TICK_MS 50
#define LAG_TICKS 6
#define RATE_BURST_NS (100 * EB_NS_PER_MS)
#define GLANCE_TIMEOUT_MS 250
#define CAPACITY_VALID_MS 1000

/* What a request costs beyond its chunks: their keys and stamps. */
#define KEYS_COST (8 * EB_KIB)

enum {
	NOT_YET_KNOWN = 1
};

struct amount {
	uint64_t cluster; /* bytes of etcd's database */
	uint64_t chunks;  /* bytes that the namespace's limit counts */
};

struct tick {
	int64_t number;
	struct amount admitted;
};

/* The mutex guards every field. */
struct eb_space {
	pthread_mutex_t mutex;
	pthread_cond_t looked;
	bool looking; /* one thread renews the allowance, and the rest wait for it */
	uint64_t failures;
	struct eb_error failure; /* the last, for those who waited */

	struct amount allowance;
	int64_t allowance_until_ms;
	uint64_t allowance_limit; /* the namespace's, when the allowance was given */
	int64_t next_glance_ms;
	struct tick ticks[LAG_TICKS];
	int64_t rate_paid_ns; /* when all that was admitted will have had its time */

	struct eb_capacity capacity;
	int64_t capacity_until_ms;
	bool has_capacity;
};

/* One look at etcd. */
struct view {
	struct eb_room room;
	uint64_t limit;
	uint64_t stored; /* counted only if there is a limit */
	struct amount pending;
};

struct eb_space *eb_space_new(struct eb_store *store)
{
	struct eb_space *space = EB_NEW(struct eb_space);

	(void)store;
	pthread_mutex_init(&space->mutex, NULL);
	pthread_cond_init(&space->looked, NULL);
	return space;
}

void eb_space_free(struct eb_space *space)
{
	if (!space)
		return;
	pthread_cond_destroy(&space->looked);
	pthread_mutex_destroy(&space->mutex);
	free(space);
}

void eb_space_forget(struct eb_store *store)
{
	EB_GUARD(&store->space->mutex);
	store->space->allowance_until_ms = 0;
	store->space->capacity_until_ms = 0;
}

static uint64_t limit_of(struct eb_store *store)
{
	EB_GUARD(&store->mutex);
	return store->settings.limit_bytes;
}

static bool is_being_restored(struct eb_store *store)
{
	EB_GUARD(&store->mutex);
	return store->settings.incomplete;
}

static int wait_for_rate(const struct eb_ctx *ctx, struct eb_store *store, size_t bytes,
			 struct eb_error *err)
{
	struct eb_space *space = store->space;
	uint64_t rate = store->config.write_rate;

	if (rate == 0)
		return 0;

	int64_t price_ns = (int64_t)((double)bytes / (double)rate * (double)EB_NS_PER_SECOND);

	pthread_mutex_lock(&space->mutex);
	int64_t paid_ns = EB_MAX(space->rate_paid_ns, eb_monotonic_ns() - RATE_BURST_NS) + price_ns;

	space->rate_paid_ns = paid_ns;
	pthread_mutex_unlock(&space->mutex);

	int r = eb_ctx_sleep(ctx, paid_ns / EB_NS_PER_MS - eb_monotonic_ms(), err);

	if (r < 0) {
		EB_GUARD(&space->mutex);
		space->rate_paid_ns -= price_ns;
	}
	return r;
}

static void count_pending(struct eb_space *space, struct amount cost)
{
	int64_t number = eb_monotonic_ms() / TICK_MS;
	struct tick *tick = &space->ticks[number % LAG_TICKS];

	if (tick->number != number)
		*tick = (struct tick){ .number = number };
	tick->admitted.cluster += cost.cluster;
	tick->admitted.chunks += cost.chunks;
}

static struct amount pending_of(struct eb_space *space)
{
	EB_GUARD(&space->mutex);
	int64_t now = eb_monotonic_ms() / TICK_MS;
	struct amount sum = { 0 };

	for (size_t i = 0; i < LAG_TICKS; i++) {
		if (space->ticks[i].number <= now - LAG_TICKS)
			continue;
		sum.cluster += space->ticks[i].admitted.cluster;
		sum.chunks += space->ticks[i].admitted.chunks;
	}
	return sum;
}

static int look(const struct eb_ctx *ctx, struct eb_store *store, bool thorough, bool patient,
		struct view *view, struct eb_error *err)
{
	ctx = EB_CTX_WITH_TIMEOUT(ctx, patient ? INT32_MAX : GLANCE_TIMEOUT_MS);

	*view = (struct view){ .limit = limit_of(store), .pending = pending_of(store->space) };
	int r = eb_room_read(ctx, store, thorough, &view->room, err);

	if (r < 0 || view->limit == 0)
		return r;
	return eb_stamps_total(ctx, store, &view->stored, err);
}

static uint64_t left_of_limit(uint64_t limit, uint64_t stored)
{
	if (limit == 0)
		return UINT64_MAX;
	return stored < limit ? limit - stored : 0;
}

static uint64_t headroom_for(const struct eb_room *room, struct amount cost)
{
	uint64_t line = room->quota - eb_room_reserve(room->quota) / LAST_RESERVE_SHARES;

	if (cost.chunks > 0 || room->alarm || room->file_size >= line)
		return room->headroom;
	return EB_MAX(room->headroom, line - room->file_size);
}

static bool fits_cluster(const struct view *view, struct amount cost)
{
	uint64_t headroom = headroom_for(&view->room, cost);

	if (view->pending.cluster == 0)
		return cost.cluster <= headroom;
	return view->pending.cluster + cost.cluster <= headroom / HEADROOM_SHARES;
}

static bool fits(const struct view *view, struct amount cost)
{
	return fits_cluster(view, cost) &&
	       view->pending.chunks + cost.chunks <= left_of_limit(view->limit, view->stored);
}

/* The allowance covers `cost`, which fits. */
static void grant(struct eb_space *space, const struct view *view, struct amount cost)
{
	uint64_t share = view->room.headroom / HEADROOM_SHARES;
	uint64_t most = eb_room_reserve(view->room.quota) / RESERVE_SHARES;
	uint64_t cluster = share > view->pending.cluster ? share - view->pending.cluster : 0;
	uint64_t chunks = (left_of_limit(view->limit, view->stored) - view->pending.chunks) / 2;

	EB_GUARD(&space->mutex);
	space->allowance.cluster = EB_MAX(EB_MIN(cluster, most), cost.cluster);
	space->allowance.chunks = EB_MAX(chunks, cost.chunks);
	space->allowance_until_ms = eb_monotonic_ms() + ALLOWANCE_MS;
	space->allowance_limit = view->limit;
}

static int refuse(const struct eb_store *store, const struct view *view, struct amount cost,
		  struct eb_error *err)
{
	const struct eb_room *room = &view->room;

	if (room->alarm)
		return eb_error_advise(err, -ENOSPC, EB_REMEDY_DISARM,
				       "etcd is full and has raised its NOSPACE alarm");
	if (fits_cluster(view, cost))
		return eb_error_advise(err, -ENOSPC, EB_REMEDY_FREE_NAMESPACE,
				       "namespace %s is full: it stores %s of its limit of %s",
				       eb_store_namespace(store), eb_text_size(view->stored).text,
				       eb_text_size(view->limit).text);
	if (eb_room_headroom_defragmented(room) >= cost.cluster)
		return eb_error_advise(
			err, -ENOSPC, EB_REMEDY_DEFRAGMENT,
			"etcd's file is %s, too near its quota of %s, though only %s is in use",
			eb_text_size(room->file_size).text, eb_text_size(room->quota).text,
			eb_text_size(room->in_use).text);
	return eb_error_advise(err, -ENOSPC, EB_REMEDY_FREE_CLUSTER,
			       "etcd is nearly full: %s of its quota of %s%s is in use",
			       eb_text_size(room->in_use).text, eb_text_size(room->quota).text,
			       room->quota_source == EB_QUOTA_ASSUMED ? " (assumed; see --quota)"
								      : "");
}

/* Does what may make room. On a shared cluster a pass frees no page by itself, but it prepares for
 * the next compaction, and its write makes etcd 3.4 count the pages that the last one freed. */
static int make_room(const struct eb_ctx *ctx, struct eb_store *store, const struct view *view,
		     struct amount cost, struct eb_error *err)
{
	struct eb_error why = { 0 };
	int r = is_being_restored(store) ? 0 : eb_collect(ctx, store, NULL, NULL, &why);

	/* Each further step would wait out the timeout again. */
	if (r == -ETIMEDOUT || r == EB_E_OUTCOME_UNKNOWN)
		return eb_nothing_changed(ctx, eb_error_copy(err, r, &why), err);
	if (r < 0 && r != -EINTR)
		eb_log(EB_LOG_WARNING, "cannot collect to make room: %s",
		       eb_error_message(&why).text);
	if (fits_cluster(view, cost))
		return eb_ctx_check(ctx, err);
	if (!store->config.private_cluster)
		return eb_ctx_sleep(ctx, (int64_t)LAG_TICKS * TICK_MS, err);

	r = eb_reclaim_private(ctx, store, true, &why);
	if (r < 0 && r != -EINTR)
		eb_log(EB_LOG_WARNING, "cannot compact to make room: %s",
		       eb_error_message(&why).text);
	return eb_ctx_check(ctx, err);
}

/* Ends with an allowance that covers `cost`, or an error. Only a `patient` caller waits for etcd's
 * size to catch up; another gets NOT_YET_KNOWN. Making room is never hurried: a refusal rests on
 * it. */
static int renew(const struct eb_ctx *ctx, struct eb_store *store, struct amount cost, bool patient,
		 struct eb_error *err)
{
	bool made_room = false;

	for (;;) {
		struct view view;
		int r = look(ctx, store, made_room, patient, &view, err);

		if (r < 0)
			return r;
		if (fits(&view, cost)) {
			grant(store->space, &view, cost);
			return 0;
		}
		if (view.pending.cluster > 0) {
			r = patient ? eb_ctx_sleep(ctx, TICK_MS, err) : NOT_YET_KNOWN;
		} else if (!made_room) {
			r = make_room(ctx, store, &view, cost, err);
			made_room = true;
		} else {
			r = refuse(store, &view, cost, err);
		}
		if (r != 0)
			return r;
	}
}

static bool covers(const struct eb_space *space, uint64_t limit, struct amount cost)
{
	return eb_monotonic_ms() < space->allowance_until_ms && space->allowance_limit == limit &&
	       cost.cluster <= space->allowance.cluster && cost.chunks <= space->allowance.chunks;
}

/* Called and returns with the mutex held, but does not hold it meanwhile. */
static int renew_alone(const struct eb_ctx *ctx, struct eb_store *store, struct amount cost,
		       bool patient, struct eb_error *err)
{
	struct eb_space *space = store->space;
	struct eb_error why = { 0 };

	space->looking = true;
	space->allowance_until_ms = 0;
	pthread_mutex_unlock(&space->mutex);
	int r = renew(ctx, store, cost, patient, &why);

	pthread_mutex_lock(&space->mutex);
	space->looking = false;
	if (r < 0 && r != -EINTR && patient) {
		space->failure = why;
		space->failures++;
	}
	pthread_cond_broadcast(&space->looked);
	return r < 0 ? eb_error_copy(err, r, &why) : r;
}

static int glance(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err)
{
	const struct amount least = { .cluster = KEYS_COST, .chunks = 1 };
	struct eb_space *space = store->space;
	uint64_t limit = limit_of(store);

	EB_GUARD(&space->mutex);
	if (space->looking || covers(space, limit, least) ||
	    eb_monotonic_ms() < space->next_glance_ms)
		return 0;

	int r = renew_alone(ctx, store, least, false, err);

	if (r == -ENOSPC)
		return r;
	if (r != 0)
		space->next_glance_ms = eb_monotonic_ms() + ALLOWANCE_MS;
	return 0;
}

static int spend(const struct eb_ctx *ctx, struct eb_store *store, struct amount cost,
		 struct eb_error *err)
{
	struct eb_space *space = store->space;
	uint64_t limit = limit_of(store);

	EB_GUARD(&space->mutex);
	uint64_t failures = space->failures;

	while (space->looking) {
		int r = eb_ctx_wait(ctx, &space->looked, &space->mutex, err);

		if (r < 0)
			return r;
		if (space->failures != failures)
			return eb_error_copy(err, space->failure.code, &space->failure);
	}

	int r = covers(space, limit, cost) ? 0 : renew_alone(ctx, store, cost, true, err);

	if (r < 0)
		return r;
	space->allowance.cluster -= cost.cluster;
	space->allowance.chunks -= cost.chunks;
	count_pending(space, cost);
	return 0;
}

int eb_space_admit(const struct eb_ctx *ctx, struct eb_store *store, size_t bytes,
		   struct eb_error *err)
{
	if (bytes == 0)
		return glance(ctx, store, err);

	int r = wait_for_rate(ctx, store, bytes, err);

	if (r < 0)
		return r;
	/* Values take whole pages, which wastes about a sixteenth at our sizes. */
	return spend(ctx, store, (struct amount){ bytes + bytes / 16 + KEYS_COST, bytes }, err);
}

int eb_space_admit_records(const struct eb_ctx *ctx, struct eb_store *store, size_t bytes,
			   struct eb_error *err)
{
	/* Small values fill their pages by half at worst. */
	return spend(ctx, store, (struct amount){ .cluster = 2 * (uint64_t)bytes }, err);
}

struct eb_capacity eb_space_capacity_of(const struct eb_room *room, uint64_t limit, uint64_t stored)
{
	uint64_t available = EB_MIN(room->headroom, left_of_limit(limit, stored));

	return (struct eb_capacity){ .total = stored + available, .available = available };
}

static int measure_capacity(const struct eb_ctx *ctx, struct eb_store *store, bool hurry,
			    struct eb_capacity *capacity, struct eb_error *err)
{
	ctx = EB_CTX_WITH_TIMEOUT(ctx, hurry ? CAPACITY_VALID_MS : INT32_MAX);
	struct eb_room room;
	uint64_t stored = 0;
	int r = eb_room_read(ctx, store, false, &room, err);

	if (r == 0)
		r = eb_stamps_total(ctx, store, &stored, err);
	if (r == 0)
		*capacity = eb_space_capacity_of(&room, limit_of(store), stored);
	return r;
}

int eb_usage_capacity(const struct eb_ctx *ctx, struct eb_store *store,
		      struct eb_capacity *capacity, struct eb_error *err)
{
	struct eb_space *space = store->space;

	pthread_mutex_lock(&space->mutex);
	bool known = space->has_capacity;
	bool valid = eb_monotonic_ms() < space->capacity_until_ms;

	*capacity = space->capacity;
	pthread_mutex_unlock(&space->mutex);
	if (valid)
		return 0;

	int r = measure_capacity(ctx, store, known, capacity, err);

	if (r < 0 && !known)
		return r;

	EB_GUARD(&space->mutex);
	space->capacity = *capacity;
	space->has_capacity = true;
	space->capacity_until_ms = eb_monotonic_ms() + CAPACITY_VALID_MS;
	return 0;
}
