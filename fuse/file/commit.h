/* commit.h - how drafts end. save_policy.h decides when; this does it.
 *
 * C1  A draft ends in one of three ways: it is published, its file was unlinked here, or it is
 *     logged and handed to the rescue folder.
 * C2  A commit relies on the locks that this mount holds on the name; see fence.h.
 * C3  After a failure the node is withdrawn, so that new opens see the store's generation. The
 *     handles that wrote fail from then on: in write, fsync, close and unlock.
 * C4  An interrupted commit is no failure. The draft stays, and its release tries again.
 * C5  Nor is an fsync of part of a state, whose rest may follow. It reports that nothing was
 *     saved, and the draft stays.
 */
#pragma once
#include "fuse/file/file.h"

int eb_commit_close(struct eb_task *task, struct eb_handle *handle);
int eb_commit_sync(struct eb_task *task, struct eb_handle *handle);

/* Before a lock goes. Commits if the lock was exclusive or the handle has written. */
int eb_commit_unlock(struct eb_task *task, struct eb_handle *handle, bool exclusive);

/* After a lock came: brings the file up to date, unless a rewrite of it is under way. */
int eb_commit_locked(struct eb_task *task, struct eb_handle *handle);

/* Frees the handle, whose locks must be gone. */
int eb_commit_release(struct eb_task *task, struct eb_handle *handle);

/* Does what the decision says. Hold the node lock. */
int eb_finish_draft(struct eb_task *task, struct eb_file *file, enum eb_save_trigger trigger);

/* Gives up a file's claim on its name, if it has one. Hold the node lock. */
void eb_commit_unclaim(struct eb_task *task, struct eb_file *file);

/* Puts back what the file's creator unlinked, if anything. Hold the node lock. */
void eb_commit_restore(struct eb_task *task, struct eb_file *file);
