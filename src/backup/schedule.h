/* schedule.h - backups on an interval. */
#pragma once
#include "backup/destination.h"
#include "store/store.h"

/* What an agent remembers of one namespace. Times are monotonic. */
struct eb_backup_timer {
	int64_t not_before_ms;
	int64_t last_ns; /* the date of the last backup that it knows of */
	int64_t due_ms;	 /* when the one after that is due */
};

/* All zeros makes no backups. Use one for each namespace, from one thread at a time. */
struct eb_backup_schedule {
	int64_t interval_ms;
	uint64_t retention; /* 0: as the S3 settings say, or else 5 */
	struct eb_backup_destination destination;

	struct eb_backup_timer timer; /* kept by eb_backup_if_due() */
};

void eb_backup_schedule_clear(struct eb_backup_schedule *schedule);

/* Saves a backup and prunes, unless the last is less than an interval old or another agent is at
 * it. Returns 1 if it saved, which it logs, 0 if it did not need to, or an error for the caller to
 * log; `backup status` shows that too. A failure is tried again within a minute.
 *
 * *wait_ms is always set to when the next call is worth making; an earlier one costs nothing. A
 * backup can take minutes, so give it a thread of its own.  */
int eb_backup_if_due(const struct eb_ctx *ctx, struct eb_store *store,
		     struct eb_backup_schedule *schedule, int64_t *wait_ms, struct eb_error *err);
