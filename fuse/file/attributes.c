#include "fuse/file/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/system.h"
#include "fuse/file/catch_up.h"
#include "fuse/file/commit.h"
#include "fuse/file/io.h"
#include "fuse/file/open.h"
#include "fuse/lookup/revalidate.h"
#include "store/tree/create.h"

#define USER_XATTRS "user."

static struct stat remembered(struct eb_fs *fs, const struct eb_node *node)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return eb_fs_stat(fs, node);
}

/* With the watch down a read would only hang, and whoever merely holds a directory, or looks at
 * the mount point, should not. */
static bool directory_is_behind(struct eb_fs *fs, const struct eb_node *node)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return fs->nodes.live && node->kind == EB_NODE_STORED && S_ISDIR(node->entry.mode) &&
	       node->state == EB_CURRENT &&
	       (!node->trusted || node->timed_revision < node->touched_revision);
}

static void read_again(struct eb_task *task, const struct eb_node *node)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_name name = eb_fs_name_of(task->fs, node);

	(void)eb_fs_read_name(task, &name, &entry, NULL);
}

struct stat eb_attributes_get(struct eb_task *task, struct eb_node *node)
{
	if (directory_is_behind(task->fs, node))
		read_again(task, node);
	eb_catch_up_with_appends(task, node);
	return remembered(task->fs, node);
}

/* Returns 1 if the change is one for the store instead. */
static int change_in_memory(struct eb_task *task, struct eb_node *node,
			    const struct eb_attributes *change)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	struct eb_file *file = node->file;

	if (node->state == EB_UNLINKED || node->state == EB_WITHDRAWN)
		return eb_entry_apply(&node->entry, change, &task->err);
	if (!file || !file->draft)
		return 1;

	int r = eb_entry_apply(&node->entry, change, &task->err);

	if (r < 0)
		return r;
	file->edit.attributes |= change->set;
	for (size_t i = 0; i < change->xattr_count; i++)
		eb_pairs_set(&file->edit.xattrs, change->xattrs[i].name, eb_span_text(""));
	return 0;
}

static int change_in_store(struct eb_task *task, struct eb_node *node,
			   const struct eb_attributes *change)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_fs *fs = task->fs;

	pthread_mutex_lock(&fs->mutex);
	struct eb_name name = node->name;
	uint64_t inode = node->entry.inode;
	uint64_t began = eb_nodes_tick(&fs->nodes);
	pthread_mutex_unlock(&fs->mutex);

	int r = eb_set_attributes(&task->ctx, fs->store->meta, &name, inode, change, &entry,
				  &task->err);

	/* The kernel will walk the caller's path again, and must then find what is there now. */
	if (eb_lost_race(r) || r == -ENOENT) {
		read_again(task, node);
		return -ESTALE;
	}
	if (r < 0)
		return r;

	EB_LOCK_SCOPE(&fs->mutex);
	eb_nodes_learn(&fs->nodes,
		       &(struct eb_observation){ &name, &entry, entry.revision, began, true });
	if (node->state != EB_CURRENT)
		(void)eb_entry_apply(&node->entry, change, NULL);
	return 0;
}

static int change_node(struct eb_task *task, struct eb_node *node,
		       const struct eb_attributes *change)
{
	if (node->kind != EB_NODE_STORED)
		return -EROFS;

	int r = eb_file_enter(task, node);

	if (r < 0)
		return r;
	r = change_in_memory(task, node, change);
	if (r > 0)
		r = change_in_store(task, node, change);
	eb_file_leave(task, node);
	return r;
}

/* truncate(2) is an open, a change and a close. */
static int resize_by_path(struct eb_task *task, struct eb_node *node, uint64_t size)
{
	struct eb_handle *handle = NULL;
	int r = eb_file_open(task, node, O_WRONLY, &handle);

	if (r < 0)
		return r;
	r = eb_content_resize(task, handle, size);
	if (r == 0)
		r = eb_commit_close(task, handle);

	int released = eb_commit_release(task, handle);

	return r < 0 && r != -EINTR ? r : released;
}

static struct eb_attributes change_of(const struct stat *wanted, int which)
{
	int64_t now_ns = eb_wall_ns();

	return (struct eb_attributes){
		.set = (which & FUSE_SET_ATTR_MODE ? EB_SET_MODE : 0U) |
		       (which & FUSE_SET_ATTR_UID ? EB_SET_UID : 0U) |
		       (which & FUSE_SET_ATTR_GID ? EB_SET_GID : 0U) |
		       (which & FUSE_SET_ATTR_ATIME ? EB_SET_ATIME : 0U) |
		       (which & FUSE_SET_ATTR_MTIME ? EB_SET_MTIME : 0U),
		.mode = wanted->st_mode & ALLPERMS,
		.uid = wanted->st_uid,
		.gid = wanted->st_gid,
		.atime_ns = which & FUSE_SET_ATTR_ATIME_NOW ? now_ns : eb_ns_of(wanted->st_atim),
		.mtime_ns = which & FUSE_SET_ATTR_MTIME_NOW ? now_ns : eb_ns_of(wanted->st_mtim),
	};
}

int eb_attributes_set(struct eb_task *task, struct eb_node *node, struct eb_handle *handle,
		      const struct stat *wanted, int which, struct stat *result)
{
	struct eb_attributes change = change_of(wanted, which);
	uint64_t size = (uint64_t)wanted->st_size;
	bool resizes = which & FUSE_SET_ATTR_SIZE;
	int r = 0;

	if (resizes) {
		r = handle ? eb_content_resize(task, handle, size)
			   : resize_by_path(task, node, size);
		if (which & FUSE_SET_ATTR_MTIME_NOW)
			change.set &= ~(unsigned)EB_SET_MTIME;
	}

	/* A change of nothing, such as chown(-1, -1), still sets the ctime. */
	if (r == 0 && (change.set || !resizes))
		r = change_node(task, node, &change);
	*result = remembered(task->fs, node);
	return r;
}

int eb_attributes_link(struct eb_task *task, struct eb_node *node, char **target)
{
	int r = eb_fs_confirm(task, node, false);

	if (r < 0)
		return r;

	EB_LOCK_SCOPE(&task->fs->mutex);
	*target = eb_strdup(node->entry.target);
	return *target ? 0 : -EINVAL;
}

int eb_xattr_get(struct eb_fs *fs, const struct eb_node *node, const char *name,
		 struct eb_buf *value)
{
	if (!eb_starts_with(name, USER_XATTRS))
		return -EOPNOTSUPP;

	EB_LOCK_SCOPE(&fs->mutex);
	const struct eb_pair *pair = eb_pairs_find(&node->entry.xattrs, name);

	if (!pair)
		return -ENODATA;
	eb_buf_append(value, pair->value, pair->size);
	return 0;
}

void eb_xattr_list(struct eb_fs *fs, const struct eb_node *node, struct eb_buf *list)
{
	EB_LOCK_SCOPE(&fs->mutex);
	for (size_t i = 0; i < node->entry.xattrs.count; i++) {
		const char *name = node->entry.xattrs.items[i].name;

		if (eb_starts_with(name, USER_XATTRS))
			eb_buf_append(list, name, strlen(name) + 1);
	}
}

int eb_xattr_set(struct eb_task *task, struct eb_node *node, const struct eb_xattr_change *xattr)
{
	if (!eb_starts_with(xattr->name, USER_XATTRS))
		return -EOPNOTSUPP;
	return change_node(task, node,
			   &(struct eb_attributes){ .xattrs = xattr, .xattr_count = 1 });
}
