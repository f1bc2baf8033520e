#include "fuse/file/catch_up.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/system.h"
#include "fuse/host/bind.h"
#include "fuse/lookup/revalidate.h"
#include "store/read/prefix.h"

/* A stat has an answer without etcd, so it does not wait long for a better one. */
#define STAT_TIMEOUT_MS 1000
#define HANDLES_WAIT_MS 1000
#define HANDLES_POLL_MS 10

/* Takes the node lock if the file is only being read, and has a newer generation to look at. */
static bool enter_if_behind(struct eb_fs *fs, struct eb_node *node)
{
	EB_LOCK_SCOPE(&fs->mutex);
	const struct eb_file *file = node->file;

	if (node->state != EB_SUPERSEDED || node->busy || !file || !file->reader || file->draft ||
	    !eb_nodes_outdated(&fs->nodes,
			       &(struct eb_observation){ .name = &node->name,
							 .revision = file->compared_revision }))
		return false;
	for (const struct eb_handle *handle = file->handles; handle; handle = handle->next)
		if (handle->writable)
			return false;
	node->busy = true;
	return true;
}

static int follow_appends(struct eb_task *task, struct eb_file *file)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	EB_AUTO(eb_reader_close) struct eb_reader *newest = NULL;
	struct eb_name name = eb_fs_name_of(task->fs, file->node);
	struct eb_observation observation = { .name = &name, .entry = &entry };
	int r = eb_fs_read_name(task, &name, &entry, &observation.began);

	observation.revision = entry.revision;
	if (r == 0 && S_ISREG(entry.mode) && eb_entry_size(&entry) > eb_reader_size(file->reader))
		r = eb_reader_open_generation(&task->ctx, task->fs->store->io, &name,
					      &entry.generation, entry.revision, &newest,
					      &task->err);
	if (newest)
		r = eb_reader_is_prefix(&task->ctx, file->reader, newest, &task->err);
	if (eb_unanswered(r))
		return r;

	pthread_mutex_lock(&task->fs->mutex);
	file->compared_revision = entry.revision;
	bool moves_on = r > 0 && entry.inode == file->node->entry.inode;

	file->jumped |= moves_on;
	pthread_mutex_unlock(&task->fs->mutex);
	if (moves_on)
		eb_file_advance(task->fs, file, &observation, EB_TAKE(newest));
	return 0;
}

void eb_catch_up_with_appends(struct eb_task *task, struct eb_node *node)
{
	if (!enter_if_behind(task->fs, node))
		return;
	task->ctx.call_timeout_ms = STAT_TIMEOUT_MS;
	(void)follow_appends(task, node->file);
	task->ctx.call_timeout_ms = 0;
	eb_file_leave(task, node);
}

static bool is_superseded(struct eb_fs *fs, const struct eb_node *node)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return node->state == EB_SUPERSEDED;
}

int eb_catch_up_at_open(struct eb_task *task, struct eb_node *node)
{
	struct eb_fs *fs = task->fs;
	struct eb_name name = eb_fs_name_of(fs, node);
	int64_t deadline_ms = eb_monotonic_ms() + HANDLES_WAIT_MS;

	if (!is_superseded(fs, node) ||
	    (node->file && !eb_is_bind_mounted(task->thread, fs->device, name.text)))
		return 0;
	while (node->file && is_superseded(fs, node)) {
		if (eb_monotonic_ms() >= deadline_ms) {
			eb_log(EB_LOG_WARNING,
			       "%s is bind-mounted, and cannot be opened while an older generation "
			       "of it is open; close that, or bind its directory instead",
			       name.text);
			return -ESTALE;
		}
		eb_task_ignore_signals(task);
		eb_file_leave(task, node);
		eb_sleep_ms(HANDLES_POLL_MS);
		eb_catch_up_with_appends(task, node);
		(void)eb_file_enter(task, node);
	}
	return !node->file;
}
