/* fence.h - the locks that a change to a name relies on: every exclusive one that this mount
 * holds there, whoever makes the change. etcd checks them in the change's own transaction, so a
 * mount that has lost a lock can save that file neither in place nor by a rename.
 */
#pragma once
#include "fuse/file/file.h"

struct eb_fs_fence {
	struct eb_lock_fence locks;
	char **ids;
	uint64_t locks_changed;
};

/* These need the mutex. `file` is the one being committed, or NULL. */
void eb_fs_fence_add(struct eb_fs_fence *fence, const struct eb_fs *fs, const struct eb_name *name,
		     const struct eb_file *file);

/* Whether -ENOLCK may have come of an unlock that was under way, so that another try is due. */
bool eb_fs_fence_outdated(const struct eb_fs_fence *fence, const struct eb_fs *fs);

/* A rename has taken the name's locks along. Those that came through an unlinked file of that name
 * went too, though their nodes do not follow. */
void eb_fs_fence_name_left(struct eb_fs *fs, const struct eb_name *name);

void eb_fs_fence_clear(struct eb_fs_fence *fence);
