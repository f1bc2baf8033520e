#include "fuse/file/fence.h"

#include <assert.h>

static bool relied_on(const struct eb_holder *holder, const struct eb_name *name,
		      const struct eb_file *file)
{
	if (holder->releasing || !eb_name_equal(holder->name, name))
		return false;
	if (holder->overtaken && !(holder->handle->file == file && holder->handle->edited))
		return false;
	return eb_ranges_exclusive(&holder->lock);
}

void eb_fs_fence_add(struct eb_fs_fence *fence, const struct eb_fs *fs, const struct eb_name *name,
		     const struct eb_file *file)
{
	struct eb_lock_fence *locks = &fence->locks;

	assert(eb_is_locked(&fs->mutex));
	for (const struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		if (relied_on(holder, name, file) && locks->lock_count < EB_LOCK_HOLDERS_MAX)
			EB_PUSH(fence->ids, locks->lock_count, eb_strdup(holder->lock.id));
	}
	locks->advisory = true;
	locks->lock_ids = (const char *const *)fence->ids;
	fence->locks_changed = fs->locks_changed;
}

bool eb_fs_fence_outdated(const struct eb_fs_fence *fence, const struct eb_fs *fs)
{
	assert(eb_is_locked(&fs->mutex));
	return fence->locks_changed != fs->locks_changed;
}

void eb_fs_fence_name_left(struct eb_fs *fs, const struct eb_name *name)
{
	assert(eb_is_locked(&fs->mutex));
	for (struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		if (eb_name_equal(holder->name, name) &&
		    holder->handle->file->node->state == EB_UNLINKED) {
			holder->overtaken = true;
			fs->locks_changed++;
		}
	}
}

void eb_fs_fence_clear(struct eb_fs_fence *fence)
{
	eb_free_strings(fence->ids, fence->locks.lock_count);
}
