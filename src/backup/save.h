/* save.h - make a backup, and remove old ones. */
#pragma once
#include "backup/backend.h"
#include "backup/destination.h"
#include "store/write/writer.h"

struct eb_backup_request {
	const struct eb_backup_destination *destination;
	struct eb_backend *backend; /* in its stead, if `destination` is NULL */
	uint64_t retention;	    /* above 0: prune afterwards, as a schedule does anyway */
	int64_t interval_ms;	    /* of the schedule, if it is for one */
	eb_progress *progress;	    /* or NULL */
	void *context;
};

struct eb_backup_result {
	struct eb_backup_id id;
	char *location; /* set once the backup is whole, even if pruning then fails */
	uint64_t size;
	int64_t revision;
	struct eb_dump_totals totals;
	struct eb_buf left_out; /* as eb_omission.paths */
	struct eb_backup_list pruned;
	bool recorded; /* in the namespace's status */
};

void eb_backup_result_clear(struct eb_backup_result *result);

/* Saves the namespace at one revision, and records how that went, unless it was interrupted. The
 * store may be read-only. Clear the result either way. */
int eb_backup_save(const struct eb_ctx *ctx, struct eb_store *store,
		   const struct eb_backup_request *request, struct eb_backup_result *result,
		   struct eb_error *err);

struct eb_pruning {
	uint64_t store;	    /* see eb_backup_store_of(); no other's backups count */
	uint64_t retention; /* 0: the last that a backup in the folder was saved with, or the
			       backend's */
	int64_t fresh_ns;   /* the backup of this time is kept first, though others look newer */
	bool dry_run;
};

/* Removes all but the newest, starting with the oldest. `removed` lists what went, or would go,
 * even after a failure. One whose header cannot be read does not count, and one of a newer archive
 * version stays. */
int eb_backup_prune(struct eb_backend *backend, const struct eb_pruning *pruning,
		    struct eb_backup_list *removed, struct eb_error *err);
