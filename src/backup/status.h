/* status.h - how a namespace's backups have gone, kept in the namespace for any host to see.
 *
 * The agent's backups are followed apart from the rest, so that a backup made by hand to some other
 * destination hides neither their failure nor their absence.
 */
#pragma once
#include "backup/lineage.h"
#include "backup/name.h"

#define EB_BACKUP_TEXT_MAX 1024

struct eb_backup_series {
	int64_t success_ns;	 /* 0: none */
	int64_t success_elapsed; /* see elapsed.h */
	int64_t error_ns;	 /* 0: none */
	char error[EB_BACKUP_TEXT_MAX];
	bool failing; /* the error came after the success */
};

struct eb_backup_status {
	bool restored;		/* and no backup has been tried since */
	uint64_t restored_from; /* if so, the store that wrote the record */
	struct eb_backup_series all;
	struct eb_backup_name name; /* of the last success */
	char location[EB_BACKUP_TEXT_MAX];
	uint64_t size;
	char s3_config[EB_PATH_MAX + 1]; /* the file of this namespace that was last used, or "" */

	int64_t interval_ms; /* 0: no agent has made backups */
	char scheduled_destination[EB_BACKUP_TEXT_MAX];
	struct eb_backup_series scheduled; /* also counts others' successes at that destination */
	int64_t scheduled_ns;		   /* an agent's own last success */
	int64_t scheduled_elapsed;
	bool skipped; /* see eb_backup_status_record_skip() */
};

int eb_backup_status_read(const struct eb_ctx *ctx, struct eb_store *store,
			  struct eb_backup_status *status, struct eb_error *err);

/* What another store recorded came with a restore: of that, only the settings count. */
bool eb_backup_status_decode(struct eb_span bytes, uint64_t store, struct eb_backup_status *status);

/* With neither `name` nor `error`, only the interval is new. */
struct eb_backup_event {
	const char *destination; /* see eb_backup_destination_label() */
	const char *s3_config;	 /* or NULL */
	int64_t interval_ms;	 /* 0: not an agent's */
	int64_t time_ns;

	const char *name; /* of a success */
	int64_t elapsed;
	const char *location;
	uint64_t size;
	const char *error; /* of a failure */
};

/* Logs a warning and returns false if etcd will not take it. */
bool eb_backup_status_record(const struct eb_ctx *ctx, struct eb_store *store,
			     const struct eb_backup_event *event);

/* Notes that an agent could not open the namespace to back it up. That needs no key. The schedule
 * then counts as failing, until an agent that can open it reports, or a reset. */
void eb_backup_status_record_skip(const struct eb_ctx *ctx, struct eb_etcd *etcd,
				  const struct eb_store_config *config);

/* Forgets the schedule and the errors. */
int eb_backup_status_reset(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err);

enum eb_backup_health {
	EB_BACKUP_OK,
	EB_BACKUP_NONE,
	EB_BACKUP_FAILING,
	EB_BACKUP_OVERDUE,
};

/* An agent's backup is overdue once it is an interval late, or an hour if that is less. A
 * `max_age_ms` above 0 replaces that rule. Of its ages by date and by etcd's count, the greater is
 * believed, so that neither a wrong clock nor an election hides a missing backup. */
enum eb_backup_health eb_backup_health(const struct eb_backup_status *status, int64_t now_ns,
				       int64_t elapsed, int64_t max_age_ms);

int eb_lineage_read(const struct eb_ctx *ctx, struct eb_store *store, struct eb_lineage *lineage,
		    struct eb_error *err);
int eb_lineage_write(const struct eb_ctx *ctx, struct eb_store *store,
		     const struct eb_lineage *lineage, struct eb_error *err);

/* The lock for making a backup: EB_E_LOCKED while another agent has it, -ENOSPC if etcd is full. It
 * ends when it is released, or with the store's lease. */
int eb_backup_lock_take(const struct eb_ctx *ctx, struct eb_meta *meta, int64_t *lock,
			struct eb_error *err);
void eb_backup_lock_release(struct eb_meta *meta, int64_t lock);
