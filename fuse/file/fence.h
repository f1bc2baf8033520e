/* fence.h - the locks that a save, a rename or a removal relies on: every exclusive one that this
 * mount holds on the name, whoever makes the change; and every one, on any name, that is held by
 * the process that makes it or by an ancestor. etcd checks them in the change's own transaction.
 */
#pragma once
#include "fuse/file/file.h"

struct eb_fs_fence {
	struct eb_lock_fence locks;
	char *author;
	char *operation;
	char **ids;
	struct eb_lock_ref *others;
	uint64_t locks_changed;
};

/* These need the mutex. `file` is the one being committed, or NULL. */
void eb_fs_fence_add(struct eb_fs_fence *fence, const struct eb_fs *fs, const struct eb_name *name,
		     const struct eb_file *file);

/* Adds the author, and the locks of the task's caller and of `writer`, which may be 0. Call it
 * last, and without the mutex. */
void eb_fs_fence_add_callers(struct eb_fs_fence *fence, const struct eb_task *task, uid_t author,
			     pid_t writer);

/* Whether -ENOLCK may have come of an unlock that was under way, so that another try is due. */
bool eb_fs_fence_outdated(const struct eb_fs_fence *fence, const struct eb_fs *fs);

/* A rename has taken the name's locks along. Those that came through an unlinked file of that name
 * went too, though their nodes do not follow. */
void eb_fs_fence_name_left(struct eb_fs *fs, const struct eb_name *name);

void eb_fs_fence_clear(struct eb_fs_fence *fence);
