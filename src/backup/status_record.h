/* dump_record.h - what those who back up a namespace keep in it: one note on how that has gone, and
 * a lock for making one. Neither is put if that could raise etcd's space alarm (-ENOSPC). */
#pragma once
#include "store/txn/mutate.h"

/* Replaces the contents of `record`; it is empty if there is none. */
int eb_status_record_read(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_buf *record,
			  struct eb_error *err);

/* `edit` changes the note in place, and runs again if someone else got in first. It is given an
 * empty note in place of an unreadable one. Works in a store that was opened read-only. */
typedef void eb_status_record_editor(struct eb_buf *record, const void *context);
int eb_status_record_edit(const struct eb_ctx *ctx, struct eb_meta *meta,
			  eb_status_record_editor *edit, const void *context, struct eb_error *err);

/* EB_E_LOCKED while another has the lock. It ends when given back, or with the store's lease. */
int eb_backup_lock_take(const struct eb_ctx *ctx, struct eb_meta *meta, int64_t *lock,
			struct eb_error *err);
void eb_backup_lock_release(struct eb_meta *meta, int64_t lock);
