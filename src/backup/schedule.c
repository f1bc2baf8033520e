/* schedule.c - agents agree through the namespace: its status says when a backup is due, and a
 * leased lock lets one of them make it. One that may not write there, or cannot, asks the backend
 * instead; at worst two such agents both make a backup. */
#include "backup/schedule.h"

#include <errno.h>
#include <string.h>

#include "backup/elapsed.h"
#include "backup/order.h"
#include "backup/save.h"
#include "backup/status.h"
#include "base/log.h"
#include "base/system.h"

#define RETRY_MS 60000
#define LOCK_POLL_MS 2000

void eb_backup_schedule_clear(struct eb_backup_schedule *schedule)
{
	eb_backup_destination_clear(&schedule->destination);
	*schedule = (struct eb_backup_schedule){ 0 };
}

/* The date serves only where etcd has not counted, as for a backup of an earlier release. */
static int64_t age_ms_of(const struct eb_ctx *ctx, struct eb_store *store, int64_t last_ns,
			 int64_t last_elapsed)
{
	int64_t counted_ms = eb_elapsed_ms(last_elapsed, eb_elapsed_now(ctx, store, true));

	return counted_ms >= 0 ? counted_ms : (eb_wall_ns() - last_ns) / EB_NS_PER_MS;
}

/* 0: now. A backup's age is asked once; from there our monotonic clock counts, which no election
 * sets back. A date far in the future came from a wrong clock, and must not hold backups up. */
static int64_t due_in(const struct eb_ctx *ctx, struct eb_store *store,
		      struct eb_backup_schedule *schedule, int64_t last_ns, int64_t last_elapsed)
{
	struct eb_backup_timer *timer = &schedule->timer;
	int64_t interval_ms = schedule->interval_ms;

	if (last_ns == 0)
		return 0;
	if (last_ns != timer->last_ns) {
		int64_t age_ms = age_ms_of(ctx, store, last_ns, last_elapsed);

		timer->last_ns = last_ns;
		timer->due_ms = eb_monotonic_ms() +
				(-age_ms > interval_ms ? 0 : interval_ms - EB_MAX(age_ms, 0));
	}
	return EB_MAX(timer->due_ms - eb_monotonic_ms(), 0);
}

static int ask_status(const struct eb_ctx *ctx, struct eb_store *store,
		      struct eb_backup_schedule *schedule, int64_t *wait_ms, struct eb_error *err)
{
	EB_AUTO_FREE char *destination = eb_backup_destination_label(ctx, &schedule->destination);
	struct eb_backup_status status;
	int r = eb_backup_status_read(ctx, store, &status, err);

	if (r < 0 && r != EB_E_CORRUPT)
		return r;

	bool same_destination =
		strncmp(status.scheduled_destination, destination, EB_BACKUP_TEXT_MAX - 1) == 0;

	*wait_ms = same_destination ? due_in(ctx, store, schedule, status.scheduled_ns,
					     status.scheduled_elapsed)
				    : 0;
	if (*wait_ms > 0 && (status.interval_ms != schedule->interval_ms || status.skipped))
		eb_backup_status_record(
			ctx, store,
			&(struct eb_backup_event){ .destination = destination,
						   .interval_ms = schedule->interval_ms });
	return 0;
}

/* If it cannot be listed, the backup that follows will say what is wrong. */
static int64_t ask_backend(const struct eb_ctx *ctx, struct eb_store *store,
			   struct eb_backup_schedule *schedule)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list list = { 0 };
	EB_AUTO(eb_backend_free) struct eb_backend *backend = NULL;

	if (eb_backup_destination_open(ctx, &schedule->destination, &backend, NULL) < 0 ||
	    eb_recent_backups_of_store(backend, eb_backup_store_of(store), &list, NULL) < 0 ||
	    list.count == 0)
		return 0;
	return due_in(ctx, store, schedule, list.items[0].id.time_ns, list.items[0].elapsed);
}

static int save(const struct eb_ctx *ctx, struct eb_store *store,
		struct eb_backup_schedule *schedule, int64_t *wait_ms, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_result_clear) struct eb_backup_result result = { 0 };
	const struct eb_backup_request request = { .destination = &schedule->destination,
						   .retention = schedule->retention,
						   .interval_ms = schedule->interval_ms };
	int64_t start_ms = eb_monotonic_ms();

	/* Starts the clock, if the namespace has none. */
	eb_elapsed_now(ctx, store, true);

	int r = eb_backup_save(ctx, store, &request, &result, err);

	if (!result.location)
		return r;
	eb_log(EB_LOG_INFO, "backed up namespace %s to %s (%s); pruned %zu",
	       eb_store_namespace(store), result.location, eb_text_size(result.size).text,
	       result.pruned.count);
	for (size_t at = 0; at < result.left_out.size;
	     at += strlen((char *)result.left_out.data + at) + 1)
		eb_log(EB_LOG_INFO, "left out the S3 settings in '%s'",
		       (char *)result.left_out.data + at);
	schedule->timer.last_ns = result.id.time_ns;
	schedule->timer.due_ms = start_ms + schedule->interval_ms;
	*wait_ms = EB_MAX(schedule->timer.due_ms - eb_monotonic_ms(), 1);
	return r < 0 ? r : 1;
}

/* Leaves *wait_ms at 0 if it fails before a backup is whole. */
static int run_if_due(const struct eb_ctx *ctx, struct eb_store *store,
		      struct eb_backup_schedule *schedule, int64_t *wait_ms, struct eb_error *err)
{
	int64_t lock = 0;
	int r = ask_status(ctx, store, schedule, wait_ms, err);

	if (r < 0 || *wait_ms > 0)
		return r;
	r = eb_backup_lock_take(ctx, store->meta, &lock, err);
	if (r == EB_E_LOCKED) {
		*wait_ms = EB_MIN(schedule->interval_ms, LOCK_POLL_MS);
		return 0;
	}
	if (r == -ENOSPC || r == -EACCES) {
		*wait_ms = ask_backend(ctx, store, schedule);
		return *wait_ms > 0 ? 0 : save(ctx, store, schedule, wait_ms, err);
	}
	if (r < 0)
		return r;

	/* Whoever had the lock may have just finished. */
	r = ask_status(ctx, store, schedule, wait_ms, err);
	if (r == 0 && *wait_ms == 0)
		r = save(ctx, store, schedule, wait_ms, err);
	eb_backup_lock_release(store->meta, lock);
	return r;
}

int eb_backup_if_due(const struct eb_ctx *ctx, struct eb_store *store,
		     struct eb_backup_schedule *schedule, int64_t *wait_ms, struct eb_error *err)
{
	*wait_ms = schedule->interval_ms ? schedule->timer.not_before_ms - eb_monotonic_ms()
					 : RETRY_MS;
	if (*wait_ms > 0)
		return 0;
	*wait_ms = 0;

	int r = run_if_due(ctx, store, schedule, wait_ms, err);

	if (*wait_ms == 0)
		*wait_ms = EB_MIN(schedule->interval_ms, RETRY_MS);
	schedule->timer.not_before_ms = eb_monotonic_ms() + *wait_ms;
	return r;
}
