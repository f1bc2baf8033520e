#include "fuse/file/fence.h"

static bool relied_on(const struct eb_holder *holder, const struct eb_name *name,
		      const struct eb_file *file)
{
	if (holder->releasing || !eb_name_equal(holder->name, name))
		return false;
	if (holder->overtaken && !(holder->handle->file == file && holder->handle->edited))
		return false;
	return eb_ranges_exclusive(&holder->lock);
}

void eb_reliance_add(struct eb_reliance *reliance, const struct eb_fs *fs,
		     const struct eb_name *name, const struct eb_file *file)
{
	struct eb_guard *guard = &reliance->guard;

	for (const struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		if (relied_on(holder, name, file) && guard->lock_count < EB_LOCK_HOLDERS_MAX)
			EB_PUSH(reliance->ids, guard->lock_count, eb_strdup(holder->lock.id));
	}
	guard->advisory = true;
	guard->lock_ids = (const char *const *)reliance->ids;
	reliance->locks_changed = fs->locks_changed;
}

bool eb_reliance_outdated(const struct eb_reliance *reliance, const struct eb_fs *fs)
{
	return reliance->locks_changed != fs->locks_changed;
}

void eb_reliance_name_left(struct eb_fs *fs, const struct eb_name *name)
{
	for (struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		if (eb_name_equal(holder->name, name) &&
		    holder->handle->file->node->standing == EB_UNLINKED) {
			holder->overtaken = true;
			fs->locks_changed++;
		}
	}
}

void eb_reliance_clear(struct eb_reliance *reliance)
{
	for (size_t i = 0; i < reliance->guard.lock_count; i++)
		free(reliance->ids[i]);
	free((void *)reliance->ids);
}
