/* lock.h - fcntl, OFD and flock locks, held in etcd so that they exclude every host.
 *
 * K1  A lock is granted only once the file shows every save made before it.
 * K2  An exclusive lock goes only after the draft has been committed, or has failed.
 * K3  No worker waits for a holder. The request joins a queue, and the lock thread tries it again
 *     whenever the name's locks change.
 * K4  The kernel sends no unlock for a close or a death. A process's fcntl locks end at each of
 *     its closes, and whatever came through a handle ends at that handle's release.
 */
#pragma once
#include "fuse/file/file.h"

/* Returns EB_E_LOCKED with the holder in `blocker`, which the caller clears. */
int eb_locking_set(struct eb_task *task, struct eb_handle *handle,
		   const struct eb_lock_request *request, struct eb_lock *blocker);

/* Takes an exclusive flock on the handle's name for the mount itself, which lasts until the last
 * handle that has joined it is released. It excludes other mounts, and not those handles. */
int eb_locking_join(struct eb_task *task, struct eb_handle *handle, struct eb_lock *blocker);

/* F_GETLK: fills in the first conflict, or F_UNLCK. */
int eb_locking_test(struct eb_task *task, struct eb_handle *handle,
		    const struct eb_lock_request *request, struct flock *conflict);

int eb_locking_close(struct eb_task *task, struct eb_handle *handle, uint64_t owner);
void eb_locking_release(struct eb_task *task, struct eb_handle *handle);
