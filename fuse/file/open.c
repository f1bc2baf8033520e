#include "fuse/file/open.h"

#include <errno.h>
#include <fcntl.h>

#include "fuse/file/catch_up.h"
#include "fuse/file/commit.h"
#include "fuse/file/io.h"
#include "fuse/lookup/revalidate.h"
#include "store/read/stored.h"
#include "store/tree/create.h"

static int open_reader(struct eb_task *task, struct eb_file *file, bool second_walk)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_reader *reader = NULL;
	struct eb_fs *fs = task->fs;

	if (file->reader || file->draft || file->node->kind == EB_NODE_LOCK_INFO)
		return 0;
	pthread_mutex_lock(&fs->mutex);
	struct eb_name name = file->node->name;
	bool gone = file->node->edited; /* its content went with its last handle */

	eb_entry_copy(&entry, &file->node->entry);
	pthread_mutex_unlock(&fs->mutex);

	int r = gone ? EB_E_COLLECTED
		     : eb_reader_open_generation(&task->ctx, fs->store->io, &name,
						 &entry.generation, entry.revision, &reader,
						 &task->err);

	if (eb_lost_race(r) && file->node->kind == EB_NODE_STORED) {
		if (!second_walk)
			return eb_fs_walk_again(task, file->node);
		r = eb_file_refresh(task, file);
		return r == 0 && !file->reader ? -ENOENT : r;
	}

	EB_LOCK_SCOPE(&fs->mutex);
	file->reader = reader;
	return r;
}

/* A handle that is not writable will bring no commit, so what its open did is published now. */
static int begin_rewrite(struct eb_task *task, struct eb_handle *handle)
{
	int r = eb_content_begin_rewrite(task, handle);

	if (r < 0 || handle->writable)
		return r;
	return eb_finish_draft(task, handle->file, EB_AT_SYNC);
}

/* Starts on what the open will need, which can then come while its name is read. */
static void expect_open(struct eb_fs *fs, const struct eb_node *node, int flags)
{
	pthread_mutex_lock(&fs->mutex);
	struct eb_chunk_ref root = node->entry.generation.root;
	bool is_unread = !node->file && !node->edited && !(flags & O_TRUNC);

	pthread_mutex_unlock(&fs->mutex);
	if ((flags & O_ACCMODE) != O_RDONLY)
		eb_store_expect_write(fs->store);
	if (is_unread)
		eb_stored_fetch_ahead(fs->store->io, &root, 1);
}

int eb_file_open(struct eb_task *task, struct eb_node *node, int flags, struct eb_handle **out)
{
	if (node->kind != EB_NODE_STORED && (flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY)
		return -EROFS;

	int r = eb_file_enter(task, node);

	if (r < 0)
		return r;
	expect_open(task->fs, node, flags);
	r = eb_fs_confirm(task, node, true);

	bool second_walk = r > 0;

	if (second_walk)
		r = flags & O_TRUNC ? 0 : eb_catch_up_at_open(task, node);
	if (r >= 0) {
		*out = eb_file_attach(task, node, flags);
		if (r > 0)
			r = eb_file_refresh(task, node->file);
		if (r == 0)
			r = flags & O_TRUNC ? begin_rewrite(task, *out)
					    : open_reader(task, node->file, second_walk);
		if (r < 0)
			eb_file_detach(task->fs, *out);
	}
	eb_file_leave(task, node);
	return r;
}

int eb_file_create(struct eb_task *task, const struct eb_name *name, const struct eb_entry *model,
		   int flags, struct fuse_entry_param *made, struct eb_handle **out)
{
	struct eb_fs *fs = task->fs;
	uint64_t claim = 0;

	eb_store_expect_write(fs->store);
	int r = flags & O_EXCL ? eb_claim(&task->ctx, fs->store->meta, name, &claim, &task->err)
			       : 0;

	if (r < 0)
		return r;
	pthread_mutex_lock(&fs->mutex);
	struct eb_node *node = eb_nodes_add_unpublished(&fs->nodes, name, model);

	node->busy = true;
	node->reserved = claim != 0;
	eb_fs_touch_directory(fs, name->directory, 0);
	pthread_mutex_unlock(&fs->mutex);

	*out = eb_file_attach(task, node, flags);
	pthread_mutex_lock(&fs->mutex);
	node->file->edit.claim = claim;
	eb_caller_take_unlinked(task, name, &node->file->edit.unlinked);
	pthread_mutex_unlock(&fs->mutex);

	r = begin_rewrite(task, *out);
	if (r < 0)
		eb_file_detach(fs, *out);
	eb_file_leave(task, node);

	EB_LOCK_SCOPE(&fs->mutex);
	*made = eb_fs_describe(fs, node);
	if (r < 0)
		eb_node_drop(&fs->nodes, node, 1);
	return r;
}
