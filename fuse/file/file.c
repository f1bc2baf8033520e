#include "fuse/file/file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>

#include "base/system.h"
#include "fuse/lookup/revalidate.h"

#define REFRESH_ATTEMPTS 16

static struct eb_span file_key(const struct eb_node *node)
{
	return eb_span_of(&node->serial, sizeof(node->serial));
}

int eb_file_enter(struct eb_task *task, struct eb_node *node)
{
	return eb_task_lock(task, &node->busy);
}

void eb_file_leave(struct eb_task *task, struct eb_node *node)
{
	struct eb_file *file = node->file;

	if (!file || !file->jumped) {
		eb_task_unlock(task->fs, &node->busy);
		return;
	}

	/* Until the kernel sees the new end, it appends at the old one and faults beyond it. */
	uint64_t size = eb_reader_size(file->reader);
	uint8_t last = 0;
	bool grew = file->jump_grows &&
		    eb_reader_read(&task->ctx, file->reader, &last, 1, size - 1, NULL) == 1;

	file->jumped = false;
	file->jump_grows = false;
	eb_task_unlock(task->fs, &node->busy);
	eb_fs_drop_pages(task->fs, node, 0);
	if (grew)
		eb_fs_show_end(task->fs, node, size, last);
}

static bool may_bypass_pages(const struct eb_fs *fs, const struct eb_handle *handle)
{
	/* A direct handle cannot be mapped, and its writes bring no fsync for O_SYNC. */
	if ((handle->flags & O_ACCMODE) != O_WRONLY || (handle->flags & O_DSYNC))
		return false;
	return fs->direct_writes_drop_pages || !handle->file->handles;
}

struct eb_handle *eb_file_attach(struct eb_task *task, struct eb_node *node, int flags)
{
	struct eb_handle *handle = EB_NEW(struct eb_handle);

	assert(node->busy);
	handle->flags = flags;
	handle->writable = (flags & O_ACCMODE) != O_RDONLY;
	handle->uid = task->uid;
	handle->opened_by = task->thread;
	if (handle->writable) {
		handle->series = eb_random_u64() | 1;
		handle->opening = eb_opening_now(task->thread, (flags & O_ACCMODE) == O_RDWR);
	}

	EB_LOCK_SCOPE(&task->fs->mutex);
	if (!node->file) {
		node->file = EB_NEW(struct eb_file);
		node->file->node = eb_node_hold(node);
		eb_map_put(&task->fs->open_nodes, file_key(node), node);
	}
	handle->file = node->file;
	handle->direct = may_bypass_pages(task->fs, handle);
	handle->keeps_pages = task->fs->direct_writes_drop_pages || !node->bypassed;
	node->bypassed = handle->direct;

	struct eb_handle **link = &node->file->handles;

	while (*link)
		link = &(*link)->next;
	*link = handle;
	return handle;
}

static void clear_edit(struct eb_edit *edit)
{
	eb_pairs_clear(&edit->xattrs);
	eb_entry_clear(&edit->unlinked);
	*edit = (struct eb_edit){ 0 };
}

void eb_file_detach(struct eb_fs *fs, struct eb_handle *handle)
{
	struct eb_file *file = handle->file;
	struct eb_handle **link = &file->handles;

	pthread_mutex_lock(&fs->mutex);
	while (*link != handle)
		link = &(*link)->next;
	*link = handle->next;

	bool last = !file->handles;

	if (last) {
		if (file->node->edited && file->node->state != EB_UNLINKED)
			eb_node_withdraw(&fs->nodes, file->node);
		file->node->file = NULL;
		eb_map_remove(&fs->open_nodes, file_key(file->node));
		eb_node_drop(&fs->nodes, file->node, 1);
	}
	pthread_mutex_unlock(&fs->mutex);
	free(handle);
	if (!last)
		return;
	eb_draft_free(file->draft);
	eb_reader_close(file->reader);
	clear_edit(&file->edit);
	free(file);
}

void eb_file_advance(struct eb_fs *fs, struct eb_file *file,
		     const struct eb_observation *observation, struct eb_reader *reader)
{
	EB_AUTO(eb_reader_close) struct eb_reader *old_reader = file->reader;
	EB_AUTO(eb_draft_free) struct eb_draft *old_draft = file->draft;

	assert(file->node->busy);

	EB_LOCK_SCOPE(&fs->mutex);
	if (file->jumped && eb_entry_size(observation->entry) > eb_entry_size(&file->node->entry))
		file->jump_grows = true;
	if (file->node->unpublished && observation->change)
		eb_fs_touch_directory(fs, observation->name->directory, observation->revision);
	file->node->committing = false;
	eb_node_advance(&fs->nodes, file->node, observation);
	file->reader = reader;
	file->draft = NULL;
	file->error = 0;
	clear_edit(&file->edit);
	for (struct eb_handle *handle = file->handles; handle; handle = handle->next)
		handle->edited = false;
}

static bool shows(struct eb_fs *fs, const struct eb_file *file, const struct eb_entry *entry)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return file->reader && !file->draft && file->node->entry.inode == entry->inode &&
	       file->node->entry.generation.id == entry->generation.id;
}

static int refresh_once(struct eb_task *task, struct eb_file *file)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_name name = eb_fs_name_of(task->fs, file->node);
	struct eb_observation observation = { .name = &name, .entry = &entry };
	struct eb_reader *reader = NULL;
	int r = eb_fs_read_name(task, &name, &entry, &observation.began);

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	if (!S_ISREG(entry.mode) || shows(task->fs, file, &entry))
		return 0;
	r = eb_reader_open_generation(&task->ctx, task->fs->store->io, &name, &entry.generation,
				      entry.revision, &reader, &task->err);
	if (r < 0)
		return r;
	observation.revision = entry.revision;
	file->jumped = true;
	eb_file_advance(task->fs, file, &observation, reader);
	return 0;
}

int eb_file_refresh(struct eb_task *task, struct eb_file *file)
{
	int r = EB_E_COLLECTED;

	assert(file->node->busy);
	for (int attempt = 0; eb_lost_race(r) && attempt < REFRESH_ATTEMPTS; attempt++)
		r = refresh_once(task, file);
	return r;
}
