#include "store/space/admission.h"

#include <assert.h>
#include <errno.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "store/space/compact.h"
#include "store/space/gc.h"
#include "store/space/quota.h"
#include "store/space/shed.h"
#include "store/space/stamps.h"

#define RATE_BURST_NS (100 * EB_NS_PER_MS)
#define PRECHECK_TIMEOUT_MS 250
#define LOOK_AHEAD_WAIT_MS 1000

enum {
	NOT_YET_KNOWN = 1
};

static int wait_for_rate(const struct eb_ctx *ctx, struct eb_space *space, size_t bytes,
			 struct eb_error *err)
{
	uint64_t rate = space->ns->config.write_rate;

	if (rate == 0)
		return 0;

	int64_t price_ns = (int64_t)((double)bytes / (double)rate * (double)EB_NS_PER_SECOND);

	pthread_mutex_lock(&space->mutex);
	int64_t paid_ns = EB_MAX(space->rate_paid_ns, eb_monotonic_ns() - RATE_BURST_NS) + price_ns;

	space->rate_paid_ns = paid_ns;
	pthread_mutex_unlock(&space->mutex);

	int r = eb_ctx_sleep(ctx, paid_ns / EB_NS_PER_MS - eb_monotonic_ms(), err);

	if (r < 0) {
		EB_LOCK_SCOPE(&space->mutex);
		space->rate_paid_ns -= price_ns;
	}
	return r;
}

bool eb_space_begin_look_ahead(struct eb_space *space)
{
	struct eb_look_ahead *ahead = &space->ahead;
	int64_t now_ms = eb_monotonic_ms();
	EB_LOCK_SCOPE(&space->mutex);
	int64_t until_ms = EB_MAX(space->allowance.until_ms,
				  ahead->began_ms ? ahead->began_ms + EB_ALLOWANCE_MS : 0);

	if (ahead->under_way || space->looking || until_ms - now_ms > EB_ALLOWANCE_MS / 2)
		return false;
	*ahead = (struct eb_look_ahead){ .under_way = true,
					 .began_ms = now_ms,
					 .pending =
						 eb_allowance_pending(&space->allowance, now_ms) };
	return true;
}

void eb_space_look_ahead(const struct eb_ctx *ctx, struct eb_space *space)
{
	struct eb_quota_status quota;
	int r = eb_quota_read(ctx, space, false, &quota, NULL);
	EB_LOCK_SCOPE(&space->mutex);

	space->ahead.under_way = false;
	space->ahead.quota = quota;
	if (r < 0)
		space->ahead.began_ms = 0;
	pthread_cond_broadcast(&space->looked);
}

/* Fills in the view's time and what is pending. Returns true if it has the quota too. */
static bool take_look_ahead(const struct eb_ctx *ctx, struct eb_space *space,
			    struct eb_space_view *view)
{
	struct eb_look_ahead *ahead = &space->ahead;
	int64_t deadline_ms = eb_monotonic_ms() + eb_ctx_timeout_ms(ctx, LOOK_AHEAD_WAIT_MS);
	EB_LOCK_SCOPE(&space->mutex);

	while (ahead->under_way && ahead->began_ms && eb_monotonic_ms() < deadline_ms &&
	       eb_ctx_wait(ctx, &space->looked, &space->mutex, NULL) == 0)
		continue;

	int64_t now_ms = eb_monotonic_ms();
	bool usable =
		!ahead->under_way && ahead->began_ms && now_ms < ahead->began_ms + EB_ALLOWANCE_MS;

	view->time_ms = usable ? ahead->began_ms : now_ms;
	view->pending = usable ? ahead->pending : eb_allowance_pending(&space->allowance, now_ms);
	view->quota = ahead->quota;
	ahead->began_ms = 0;
	return usable;
}

static int look(const struct eb_ctx *ctx, struct eb_space *space, struct eb_space_cost cost,
		bool thorough, struct eb_space_view *view, struct eb_error *err)
{
	*view = (struct eb_space_view){ .limit = eb_namespace_settings(space->ns).limit_bytes };

	/* S3: a refusal rests on a look of its own. */
	bool is_known =
		take_look_ahead(ctx, space, view) && !thorough && eb_fits_cluster(view, cost);
	int r = is_known ? 0 : eb_quota_read(ctx, space, thorough, &view->quota, err);

	if (!is_known)
		view->time_ms = eb_monotonic_ms();
	space->is_short = r == 0 && eb_quota_excess(view->quota.quota, view->quota.in_use) > 0;
	/* Records need no count of the chunks, so their look allows no chunk. */
	if (r < 0 || view->limit == 0 || cost.chunks == 0) {
		view->stored = view->limit;
		view->pending.chunks = 0;
		return r;
	}
	return eb_stamps_bound(ctx, space->ns,
			       eb_left_of_limit(view->limit, view->pending.chunks + cost.chunks),
			       &view->stored, err);
}

static int refuse(const struct eb_space *space, const struct eb_space_view *view,
		  struct eb_space_cost cost, struct eb_error *err)
{
	const struct eb_quota_status *quota = &view->quota;

	if (quota->alarm)
		return eb_error_advise(err, -ENOSPC, EB_REMEDY_DISARM,
				       "etcd is full and has raised its NOSPACE alarm");
	if (eb_fits_cluster(view, cost))
		return eb_error_advise(err, -ENOSPC, EB_REMEDY_FREE_NAMESPACE,
				       "namespace %s is full: it stores %s of its limit of %s",
				       space->ns->config.namespace_name,
				       eb_text_size(view->stored).text,
				       eb_text_size(view->limit).text);
	if (eb_quota_headroom_defragmented(quota) >= cost.cluster)
		return eb_error_advise(
			err, -ENOSPC, EB_REMEDY_DEFRAGMENT,
			"etcd's file is %s, too near its quota of %s, though only %s is in use",
			eb_text_size(quota->file_size).text, eb_text_size(quota->quota).text,
			eb_text_size(quota->in_use).text);
	return eb_error_advise(err, -ENOSPC, EB_REMEDY_FREE_CLUSTER,
			       "etcd is nearly full: %s of its quota of %s%s is in use",
			       eb_text_size(quota->in_use).text, eb_text_size(quota->quota).text,
			       quota->quota_source == EB_QUOTA_ASSUMED ? " (assumed; see --quota)"
								       : "");
}

/* Does what may make room. On a shared cluster a pass frees no page by itself, but it prepares for
 * the next compaction, and its write makes etcd 3.4 count the pages that the last one freed. */
static int reclaim_space(const struct eb_ctx *ctx, struct eb_space *space,
			 const struct eb_space_view *view, struct eb_space_cost cost,
			 uint64_t shed_bytes, struct eb_collect_report *report,
			 struct eb_error *err)
{
	struct eb_collect_options options = { .shed_bytes = shed_bytes };
	struct eb_error why = { 0 };
	int r = eb_namespace_settings(space->ns).incomplete
			? 0
			: eb_collect(ctx, space, &options, report, &why);

	if (r == 0)
		r = eb_shed_if_short(ctx, space, report, &why);

	/* Each further step would wait out the timeout again. */
	if (r == -ETIMEDOUT || r == EB_E_OUTCOME_UNKNOWN)
		return eb_nothing_changed(ctx, eb_error_copy(err, r, &why), err);
	if (r < 0 && r != -EINTR)
		eb_log(EB_LOG_WARNING, "cannot collect to make room: %s",
		       eb_error_message(&why).text);
	if (eb_fits_cluster(view, cost))
		return eb_ctx_check(ctx, err);
	if (!space->ns->config.private_cluster)
		return eb_ctx_sleep(ctx, (int64_t)EB_LAG_TICKS * EB_LAG_TICK_MS, err);

	r = eb_reclaim_private(ctx, space, true, &why);
	if (r < 0 && r != -EINTR)
		eb_log(EB_LOG_WARNING, "cannot compact to make room: %s",
		       eb_error_message(&why).text);
	return eb_ctx_check(ctx, err);
}

/* How much history to drop for a cost that a pass has not made room for. Dropping it frees the
 * cluster's space in time only if we may compact. */
static uint64_t to_shed(const struct eb_space *space, const struct eb_space_view *view,
			struct eb_space_cost cost)
{
	uint64_t for_limit = eb_limit_shortfall(view, cost);
	uint64_t for_cluster =
		space->ns->config.private_cluster ? eb_cluster_shortfall(view, cost) : 0;

	return EB_MAX(for_limit, for_cluster);
}

/* Ends with an allowance that covers `cost`, or an error. Only a `blocking` caller waits for etcd's
 * size to catch up; another gets NOT_YET_KNOWN. Reclaiming has the whole timeout, since a refusal
 * rests on it. */
static int renew(const struct eb_ctx *ctx, struct eb_space *space, struct eb_space_cost cost,
		 bool blocking, struct eb_error *err)
{
	const struct eb_ctx *looking =
		blocking ? ctx : EB_CTX_WITH_TIMEOUT(ctx, PRECHECK_TIMEOUT_MS);
	struct eb_space_view view;
	struct eb_collect_report last_pass = { 0 };
	unsigned passes = 0;
	int r = 0;

	while (r == 0 && (r = look(looking, space, cost, passes > 0, &view, err)) == 0) {
		/* Sizes of generations are estimates, so each further pass aims higher. */
		uint64_t shed_bytes =
			last_pass.sheddable > 0 ? to_shed(space, &view, cost) * passes : 0;
		bool reclaimed =
			cost.priority != EB_PRIORITY_CHANGE || (passes > 0 && shed_bytes == 0);

		switch (eb_space_decide(&view, cost, reclaimed)) {
		case EB_SPACE_ADMIT:
			pthread_mutex_lock(&space->mutex);
			eb_allowance_grant(&space->allowance, &view, cost, view.time_ms);
			pthread_mutex_unlock(&space->mutex);
			return 0;
		case EB_SPACE_WAIT:
			r = blocking ? eb_ctx_sleep(ctx, EB_LAG_TICK_MS, err) : NOT_YET_KNOWN;
			break;
		case EB_SPACE_RECLAIM:
			last_pass = (struct eb_collect_report){ 0 };
			r = reclaim_space(ctx, space, &view, cost, shed_bytes, &last_pass, err);
			if (shed_bytes > 0 && last_pass.trimmed_generations == 0)
				last_pass.sheddable = 0;
			passes++;
			break;
		case EB_SPACE_REFUSE:
			return refuse(space, &view, cost, err);
		}
	}
	return r;
}

/* Lets go of the mutex meanwhile. */
static int renew_alone(const struct eb_ctx *ctx, struct eb_space *space, struct eb_space_cost cost,
		       bool blocking, struct eb_error *err)
{
	struct eb_error why = { 0 };

	assert(eb_is_locked(&space->mutex));
	space->looking = true;
	space->allowance.until_ms = 0;
	pthread_mutex_unlock(&space->mutex);

	int r = renew(ctx, space, cost, blocking, &why);

	pthread_mutex_lock(&space->mutex);
	space->looking = false;
	if (r < 0 && r != -EINTR && blocking) {
		space->failure = why;
		space->failed_cost = cost;
		space->failures++;
	}
	pthread_cond_broadcast(&space->looked);
	return r < 0 ? eb_error_copy(err, r, &why) : r;
}

int eb_space_precheck(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err)
{
	const struct eb_space_cost least = eb_cost_of_chunks(1);
	uint64_t limit = eb_namespace_settings(space->ns).limit_bytes;
	EB_LOCK_SCOPE(&space->mutex);
	int64_t now_ms = eb_monotonic_ms();

	if (space->looking || eb_allowance_covers(&space->allowance, limit, least, now_ms) ||
	    now_ms < space->next_precheck_ms)
		return 0;

	int r = renew_alone(ctx, space, least, false, err);

	if (r != 0 && r != -ENOSPC)
		space->next_precheck_ms = eb_monotonic_ms() + EB_ALLOWANCE_MS;
	return r == -ENOSPC ? r : 0;
}

/* Looking again would only wait out another timeout, or be refused for more of the same. */
static bool shares_failure(const struct eb_space *space, struct eb_space_cost cost)
{
	const struct eb_space_cost *failed = &space->failed_cost;

	return space->failure.code != -ENOSPC ||
	       (cost.priority <= failed->priority && cost.cluster >= failed->cluster &&
		cost.chunks >= failed->chunks);
}

/* Ends with an allowance that covers the cost. Hold the mutex. */
static int cover(const struct eb_ctx *ctx, struct eb_space *space, uint64_t limit,
		 struct eb_space_cost cost, struct eb_error *err)
{
	uint64_t failures = space->failures;
	int r = 0;

	while (r == 0 && space->looking) {
		r = eb_ctx_wait(ctx, &space->looked, &space->mutex, err);
		if (space->failures != failures && shares_failure(space, cost))
			return eb_error_copy(err, space->failure.code, &space->failure);
	}
	if (r == 0 && !eb_allowance_covers(&space->allowance, limit, cost, eb_monotonic_ms()))
		r = renew_alone(ctx, space, cost, true, err);
	return r;
}

uint64_t eb_space_known_room(struct eb_space *space)
{
	uint64_t limit = eb_namespace_settings(space->ns).limit_bytes;

	if (limit == 0)
		return UINT64_MAX;

	EB_LOCK_SCOPE(&space->mutex);
	return space->allowance.limit == limit ? space->allowance.left.chunks : 0;
}

int eb_space_require(const struct eb_ctx *ctx, struct eb_space *space, size_t bytes,
		     struct eb_error *err)
{
	uint64_t limit = eb_namespace_settings(space->ns).limit_bytes;
	EB_LOCK_SCOPE(&space->mutex);

	return cover(ctx, space, limit, eb_cost_of_chunks(bytes), err);
}

static int spend(const struct eb_ctx *ctx, struct eb_space *space, struct eb_space_cost cost,
		 struct eb_error *err)
{
	uint64_t limit = eb_namespace_settings(space->ns).limit_bytes;
	EB_LOCK_SCOPE(&space->mutex);
	int r = cover(ctx, space, limit, cost, err);

	if (r < 0)
		return r;
	eb_allowance_spend(&space->allowance, cost, eb_monotonic_ms());
	space->ahead.began_ms = 0;
	return 0;
}

int eb_space_admit(const struct eb_ctx *ctx, struct eb_space *space, size_t bytes,
		   struct eb_error *err)
{
	int r = wait_for_rate(ctx, space, bytes, err);

	return r < 0 ? r : spend(ctx, space, eb_cost_of_chunks(bytes), err);
}

int eb_space_admit_records(const struct eb_ctx *ctx, struct eb_space *space, size_t bytes,
			   enum eb_priority priority, struct eb_error *err)
{
	return spend(ctx, space, eb_cost_of_records(bytes, priority), err);
}
