#include "fuse/file/io.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>

#include "base/system.h"
#include "fuse/lookup/lock_info.h"

/* The generation that the file shows, or NULL if it has a draft. The caller closes it. */
static struct eb_reader *share_unedited(struct eb_fs *fs, const struct eb_file *file)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return file->draft || !file->reader ? NULL : eb_reader_share(file->reader);
}

static ssize_t copy_out(struct eb_task *task, struct eb_file *file, void *out, size_t size,
			uint64_t offset)
{
	if (file->node->kind == EB_NODE_LOCK_INFO)
		return (ssize_t)eb_fs_lock_info_read(file->node, out, size, offset);

	ssize_t r = eb_file_enter(task, file->node);

	if (r < 0)
		return r;
	r = file->draft ? eb_draft_read(&task->ctx, file->draft, out, size, offset, &task->err)
			: eb_reader_read(&task->ctx, file->reader, out, size, offset, &task->err);
	eb_file_leave(task, file->node);
	return r;
}

static int read_content(struct eb_task *task, struct eb_handle *handle, size_t size,
			uint64_t offset, eb_gatherer *deliver)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = share_unedited(task->fs, handle->file);
	int r = reader ? eb_reader_gather(&task->ctx, reader, size, offset, deliver, task,
					  &task->err)
		       : 0;

	if (r != 0)
		return EB_MIN(r, 0);

	EB_AUTO_FREE void *bytes = eb_resize(NULL, size, 1);
	ssize_t got = reader ? eb_reader_read(&task->ctx, reader, bytes, size, offset, &task->err)
			     : copy_out(task, handle->file, bytes, size, offset);

	if (got < 0)
		return (int)got;
	deliver(&(struct iovec){ bytes, (size_t)got }, 1, task);
	return 0;
}

/* The caller sees only EIO, so the log has to say which file is damaged. */
static int name_damage(struct eb_task *task, const struct eb_file *file, int result)
{
	if (result != EB_E_CORRUPT)
		return result;

	EB_LOCK_SCOPE(&task->fs->mutex);
	EB_AUTO_FREE char *path = eb_nodes_path(&task->fs->nodes, &file->node->name);

	return eb_error_wrap(&task->err, result, "%s", path);
}

int eb_content_read(struct eb_task *task, struct eb_handle *handle, size_t size, uint64_t offset,
		    eb_gatherer *deliver)
{
	/* Once the bytes are delivered, the handle may be released at any moment. */
	int r = read_content(task, handle, size, offset, deliver);

	return r < 0 ? name_damage(task, handle->file, r) : 0;
}

static void give_draft(struct eb_fs *fs, struct eb_file *file, struct eb_reader *base)
{
	if (file->draft)
		return;

	struct eb_name name = eb_fs_name_of(fs, file->node);
	struct eb_draft *draft = eb_draft_new(fs->store->io, &name, base);

	EB_LOCK_SCOPE(&fs->mutex);
	file->draft = draft;
}

/* Takes the node lock, and makes sure of a draft. */
static int begin_edit(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_file *file = handle->file;
	int r = eb_file_enter(task, file->node);

	if (r < 0)
		return r;
	r = handle->error ? handle->error : file->error;
	if (r < 0)
		eb_file_leave(task, file->node);
	else
		give_draft(task->fs, file, file->reader);
	return r;
}

/* A draft that nothing came of is dropped, so that there is one only if there is a change. */
static int end_edit(struct eb_task *task, struct eb_file *file, int result)
{
	if (!eb_draft_changed(file->draft)) {
		EB_AUTO(eb_draft_free) struct eb_draft *unused = file->draft;

		EB_LOCK_SCOPE(&task->fs->mutex);
		file->draft = NULL;
	}
	eb_file_leave(task, file->node);
	return result;
}

static void note_change(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_file *file = handle->file;
	struct eb_node *node = file->node;

	assert(eb_is_locked(&task->fs->mutex));
	handle->edited = true;
	file->edit.author = handle->uid;
	file->edit.series = handle->series;
	file->edit.copied = 0;
	node->edited = true;
	node->entry.generation.root.size = eb_draft_size(file->draft);
	node->entry.mtime_ns = eb_wall_ns();
	node->entry.ctime_ns = node->entry.mtime_ns;
	if (handle->flags & O_TRUNC) {
		file->edit.replaces = true;
		node->reserved = node->state == EB_CURRENT;
	}

	/* The kernel leaves this to us for direct writes and for O_TRUNC. */
	uint32_t privileges = S_ISUID | (node->entry.mode & S_IXGRP ? S_ISGID : 0);

	if (task->uid != 0 && (node->entry.mode & privileges) && !node->unpublished) {
		node->entry.mode &= ~privileges;
		file->edit.attributes |= EB_SET_MODE;
	}
}

static void note_resize(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_edit *edit = &handle->file->edit;
	bool to_zero = eb_draft_size(handle->file->draft) == 0;

	EB_LOCK_SCOPE(&task->fs->mutex);
	note_change(task, handle);
	eb_draft_state_resized(&edit->state, to_zero);
	if (to_zero)
		edit->write_error = 0;
	if (!to_zero || !handle->file->node->unpublished)
		edit->in_place = true;
}

static int note_write(struct eb_task *task, struct eb_handle *handle, bool append, int result)
{
	struct eb_edit *edit = &handle->file->edit;
	bool new_writer = task->thread && task->thread != edit->writer_thread;
	pid_t writer = new_writer ? eb_process_of_thread(task->thread) : edit->writer;

	if (!eb_draft_changed(handle->file->draft))
		return result;

	EB_LOCK_SCOPE(&task->fs->mutex);
	note_change(task, handle);
	if (new_writer)
		edit->writer_thread = task->thread;
	edit->writer = writer;
	edit->in_place |= !append;
	eb_draft_state_wrote(&edit->state);
	if (result < 0 && !edit->state.write_failed) {
		edit->state.write_failed = true;
		edit->write_error = result == -EINTR ? -EIO : result;
	}
	return result;
}

int eb_content_begin_rewrite(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_file *file = handle->file;
	int r = file->error;

	assert(file->node->busy);
	if (r == 0 && file->draft)
		r = eb_draft_truncate(file->draft, 0, &task->err);
	if (r < 0)
		return r;

	/* With no base, the commit cannot tell a race, which only O_TRUNC and a new name allow. */
	give_draft(task->fs, file, NULL);
	note_resize(task, handle);
	return 0;
}

/* Old kernels keep the pages that a direct write has overtaken. */
static bool leaves_stale_pages(struct eb_fs *fs, const struct eb_handle *handle)
{
	if (!handle->direct || fs->direct_writes_drop_pages)
		return false;

	EB_LOCK_SCOPE(&fs->mutex);
	return handle->file->handles->next;
}

/* A shell checks its writes, but not its close. So a write that leaves the file too large to save
 * is taken back and refused. */
static int write_if_room(struct eb_task *task, struct eb_draft *draft, struct eb_span bytes,
			 uint64_t offset)
{
	uint64_t old_size = eb_draft_size(draft);
	int r = eb_draft_write(&task->ctx, draft, bytes.data, bytes.size, offset, &task->err);

	if (r < 0 || offset < old_size)
		return r;
	r = eb_draft_require_room(&task->ctx, draft, bytes.size, &task->err);
	if (r < 0)
		(void)eb_draft_truncate(draft, old_size, NULL);
	return r;
}

int eb_content_write(struct eb_task *task, struct eb_handle *handle, struct eb_span bytes,
		     uint64_t offset, bool append)
{
	struct eb_file *file = handle->file;
	int r = begin_edit(task, handle);

	if (r == -EINTR) {
		EB_LOCK_SCOPE(&task->fs->mutex);
		file->edit.state.write_failed = true;
	}
	if (r < 0)
		return r;
	if (append)
		offset = eb_draft_size(file->draft);
	r = write_if_room(task, file->draft, bytes, offset);
	r = name_damage(task, file, end_edit(task, file, note_write(task, handle, append, r)));
	if (leaves_stale_pages(task->fs, handle))
		eb_fs_drop_pages(task->fs, file->node, offset);
	return r;
}

static int resize(struct eb_task *task, struct eb_handle *handle, uint64_t size)
{
	struct eb_draft *draft = handle->file->draft;
	int r = eb_draft_truncate(draft, size, &task->err);

	if (r == 0 && eb_draft_changed(draft))
		note_resize(task, handle);

	EB_LOCK_SCOPE(&task->fs->mutex);
	handle->file->edit.emptied |= r == 0 && size == 0;
	return r;
}

int eb_content_resize(struct eb_task *task, struct eb_handle *handle, uint64_t size)
{
	int r = begin_edit(task, handle);

	return r < 0 ? r : end_edit(task, handle->file, resize(task, handle, size));
}

static int write_zeros(struct eb_task *task, struct eb_handle *handle, uint64_t start, uint64_t end)
{
	if (start >= end)
		return 0;

	EB_AUTO_FREE void *zeros = eb_alloc(EB_MIN(end - start, EB_MIB), 1);
	int r = 0;

	for (uint64_t at = start; r == 0 && at < end; at += EB_MIB)
		r = eb_draft_write(&task->ctx, handle->file->draft, zeros, EB_MIN(end - at, EB_MIB),
				   at, &task->err);
	return note_write(task, handle, false, r);
}

int eb_content_allocate(struct eb_task *task, struct eb_handle *handle, int mode, uint64_t offset,
			uint64_t size)
{
	const int zeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;

	if (mode & ~(FALLOC_FL_KEEP_SIZE | zeroing))
		return -EOPNOTSUPP;

	int r = begin_edit(task, handle);

	if (r < 0)
		return r;

	uint64_t old_size = eb_draft_size(handle->file->draft);

	if (!(mode & FALLOC_FL_KEEP_SIZE) && offset + size > old_size)
		r = resize(task, handle, offset + size);
	if (r == 0 && (mode & zeroing))
		r = write_zeros(task, handle, offset, EB_MIN(offset + size, old_size));
	return end_edit(task, handle->file, r);
}

static int copy_start(struct eb_task *task, struct eb_reader *source, struct eb_handle *to,
		      uint64_t offset, uint64_t end)
{
	struct eb_file *file = to->file;
	uint64_t id = eb_reader_generation(source)->id;
	uint64_t size = eb_draft_size(file->draft);

	if (offset == 0 ? size > end : (file->edit.copied != id || size != offset))
		return -EOPNOTSUPP;
	eb_draft_copy(file->draft, source);

	int r = end < eb_reader_size(source) ? eb_draft_truncate(file->draft, end, &task->err) : 0;

	note_write(task, to, false, r);

	EB_LOCK_SCOPE(&task->fs->mutex);
	file->edit.copied = r == 0 ? id : 0;
	return r;
}

ssize_t eb_content_copy(struct eb_task *task, struct eb_handle *from, uint64_t from_offset,
			struct eb_handle *to, uint64_t to_offset, size_t size)
{
	EB_AUTO(eb_reader_close) struct eb_reader *source = share_unedited(task->fs, from->file);

	if (!source || from_offset != to_offset)
		return -EOPNOTSUPP;
	if (from_offset >= eb_reader_size(source))
		return 0;

	uint64_t end = from_offset + EB_MIN(size, eb_reader_size(source) - from_offset);
	int r = begin_edit(task, to);

	if (r == 0)
		r = end_edit(task, to->file, copy_start(task, source, to, to_offset, end));
	return r < 0 ? r : (ssize_t)(end - from_offset);
}
