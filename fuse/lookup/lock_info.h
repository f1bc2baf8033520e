/* lock_info.h - a stand-in for the file from which Terraform learns who holds its lock.
 *
 * When its lock on NAME is refused, Terraform reads .NAME.lock.info, and waits for the holder only
 * if that file is there. But a holder writes it after locking and removes it before unlocking,
 * each of which takes a round trip, and a holder over HTTP writes none. So a process that has
 * just been refused, and no other, finds a read-only stand-in where the real file is missing.
 */
#pragma once
#include "fuse/core/request.h"

bool eb_is_lock_info_of(const struct eb_name *info, const struct eb_name *locked);

/* After the caller was refused an exclusive fcntl lock on a whole file. */
void eb_fs_lock_info_offer(struct eb_task *task, const struct eb_lock *blocker);

/* After it was granted one, so that it can write the real file. */
void eb_fs_lock_info_withdraw(struct eb_task *task, const struct eb_name *locked);

/* For a name that is missing. -ENOENT unless the caller has a stand-in there. */
int eb_fs_lock_info_lookup(struct eb_task *task, const struct eb_name *name,
			   struct fuse_entry_param *found);

size_t eb_fs_lock_info_read(const struct eb_node *node, void *out, size_t size, uint64_t offset);

/* Drops the offers that have ended by this time.  */
void eb_fs_lock_info_forget(struct eb_fs *fs, int64_t now_ms);
