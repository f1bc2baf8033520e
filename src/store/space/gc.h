/* gc.h - delete the chunks that nothing retains. Safe from any thread, beside any writer and
 * any other collector. A pass needs no lock, put or lease, so it works under etcd's space alarm.
 */
#pragma once
#include "store/store.h"

struct eb_collect_options {
	bool dry_run; /* report what a pass would do, and change nothing */
};

struct eb_collect_report {
	uint64_t deleted_chunks;
	uint64_t deleted_bytes;
	uint64_t kept_chunks;
	uint64_t kept_bytes;
	uint64_t busy_bytes;	      /* of those kept: only for an open file or a save under way */
	uint64_t expired_names;	      /* removed names whose history had had its time */
	uint64_t trimmed_generations; /* beyond a `keep` that was lowered */
};

/* One pass. `options` and `report` may be NULL; on failure the report tells what was done.
 * EB_E_CORRUPT or EB_E_TOO_NEW: a record is unreadable, so no chunk was deleted. */
int eb_collect(const struct eb_ctx *ctx, struct eb_store *store,
	       const struct eb_collect_options *options, struct eb_collect_report *report,
	       struct eb_error *err);

/* How often a long-running process should call eb_collect_if_due(). */
#define EB_COLLECT_POLL_MS 5000

/* Runs a pass if enough has been retired, by any client, or if history has expired; otherwise it
 * costs one small read. Call it after a command's writes, and from a background thread.
 * Returns 1 if a pass ran and 0 if none was due. A failure
 * loses nothing and is logged here, so callers may ignore it. */
int eb_collect_if_due(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err);
