#include "fuse/file/fence.h"

#include <assert.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"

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
		if (!relied_on(holder, name, file))
			continue;
		EB_PUSH(fence->ids, locks->lock_count, eb_strdup(holder->lock.id));
		if (holder->lock.operation[0] && !fence->operation)
			locks->operation = fence->operation = eb_strdup(holder->lock.operation);
	}
	locks->advisory = true;
	locks->lock_ids = (const char *const *)fence->ids;
	fence->locks_changed = fs->locks_changed;
}

static bool any_held(struct eb_fs *fs)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return fs->locks.first;
}

/* Where the family cannot be traced, the lock counts: that costs nothing while it is held. */
static bool held_by_any(const struct eb_holder *holder, const pid_t *processes, size_t count)
{
	pid_t locker = (pid_t)holder->lock.pid;

	for (size_t i = 0; i < count; i++) {
		if (processes[i] == locker || processes[i] == holder->opener)
			return true;
	}
	return count == 0 || !(eb_process_exists(locker) || eb_process_exists(holder->opener));
}

static bool was_released(const char *id, void *context)
{
	struct eb_fs *fs = context;

	EB_LOCK_SCOPE(&fs->mutex);
	for (const struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		if (strcmp(holder->lock.id, id) == 0)
			return holder->releasing;
	}
	return true;
}

/* NULL for our own user, as that is the store's default. */
static char *author_of(uid_t uid)
{
	struct passwd user;
	struct passwd *found = NULL;
	char text[4096];

	if (uid == geteuid())
		return NULL;
	if (getpwuid_r(uid, &user, text, sizeof(text), &found) != 0 || !found)
		return eb_format("%u@%s", uid, eb_host_name());
	return eb_format("%s@%s", user.pw_name, eb_host_name());
}

void eb_fs_fence_add_callers(struct eb_fs_fence *fence, const struct eb_task *task, uid_t author,
			     pid_t writer)
{
	EB_CLEANUP(eb_map_clear) struct eb_map on_name = { 0 };
	EB_AUTO_FREE pid_t *family = NULL;
	struct eb_lock_fence *locks = &fence->locks;
	struct eb_fs *fs = task->fs;
	size_t count = 0;

	locks->author = fence->author = author_of(author);
	if (!any_held(fs))
		return;
	eb_process_ancestry(task->thread, &family, &count);
	if (count == 0 || writer != family[0])
		eb_process_ancestry(writer, &family, &count);
	for (size_t i = 0; i < locks->lock_count; i++)
		eb_map_put(&on_name, eb_span_text(fence->ids[i]), NULL);

	EB_LOCK_SCOPE(&fs->mutex);
	for (const struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		if (!holder->releasing && !eb_map_has(&on_name, eb_span_text(holder->lock.id)) &&
		    held_by_any(holder, family, count))
			EB_PUSH(fence->others, locks->other_count,
				(struct eb_lock_ref){ *holder->name, eb_strdup(holder->lock.id) });
	}
	locks->others = fence->others;
	locks->released = was_released;
	locks->context = fs;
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
	for (size_t i = 0; i < fence->locks.other_count; i++)
		free(fence->others[i].id);
	free(fence->others);
	free(fence->author);
	free(fence->operation);
	eb_free_strings(fence->ids, fence->locks.lock_count);
}
