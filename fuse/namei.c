#include "fuse/namei.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/system.h"
#include "fuse/file/commit.h"
#include "fuse/file/fence.h"
#include "fuse/file/open.h"
#include "fuse/file/states.h"
#include "fuse/lookup/history.h"
#include "fuse/lookup/lock_info.h"
#include "fuse/lookup/revalidate.h"
#include "store/names.h"
#include "store/tree/create.h"
#include "store/tree/rename.h"
#include "store/tree/unlink.h"

#define HISTORY_NAME ".history"
#define FENCE_ATTEMPTS 8

int eb_fs_lookup(struct eb_task *task, struct eb_node *parent, const char *text,
		 struct fuse_entry_param *found)
{
	bool is_history = !task->fs->options.no_history && strcmp(text, HISTORY_NAME) == 0;
	struct eb_name name;

	if (parent->kind != EB_NODE_STORED)
		return eb_fs_history_lookup(task, parent, text, found);

	int r = eb_fs_child(task, parent, text, &name);

	if (r == 0)
		r = eb_fs_lookup_stored(task, &name, is_history, found);
	if (r != -ENOENT)
		return r;
	return is_history ? eb_fs_history_lookup(task, parent, text, found)
			  : eb_fs_lock_info_lookup(task, &name, found);
}

static struct eb_entry new_entry(struct eb_task *task, const struct eb_node *parent, mode_t mode)
{
	struct eb_entry entry = eb_entry_new(mode & S_IFMT);

	entry.mode = mode;
	entry.uid = task->uid;
	entry.gid = task->gid;

	EB_LOCK_SCOPE(&task->fs->mutex);
	if (parent->entry.mode & S_ISGID) {
		entry.gid = parent->entry.gid;
		entry.mode |= S_ISDIR(mode) ? S_ISGID : 0;
	}
	return entry;
}

int eb_names_create(struct eb_task *task, struct eb_node *parent, const char *text, mode_t mode,
		    int flags, struct fuse_entry_param *made, struct eb_handle **out)
{
	EB_CLEANUP(eb_entry_clear)
	struct eb_entry model = new_entry(task, parent, S_IFREG | (mode & ALLPERMS));
	struct eb_name name;
	int r = eb_fs_child(task, parent, text, &name);

	return r < 0 ? r : eb_file_create(task, &name, &model, flags, made, out);
}

static int make_empty_file(struct eb_task *task, struct eb_node *parent, const char *text,
			   mode_t mode, struct fuse_entry_param *made)
{
	struct eb_handle *handle = NULL;
	int r = eb_names_create(task, parent, text, mode, O_RDONLY | O_EXCL, made, &handle);

	if (r == 0)
		(void)eb_commit_release(task, handle);
	return r;
}

int eb_names_make(struct eb_task *task, struct eb_node *parent, const char *text, mode_t mode,
		  dev_t device, const char *target, struct fuse_entry_param *made)
{
	if (S_ISREG(mode))
		return make_empty_file(task, parent, text, mode, made);

	EB_CLEANUP(eb_entry_clear) struct eb_entry model = new_entry(task, parent, mode);
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_fs *fs = task->fs;
	uint64_t began = eb_fs_tick(fs);
	struct eb_name name;
	int r = eb_fs_child(task, parent, text, &name);

	model.device = device;
	model.target = eb_strdup(target);
	if (r == 0)
		r = eb_make(&task->ctx, fs->store->meta, &name, &model, &entry, &task->err);
	if (r < 0)
		return r;

	EB_LOCK_SCOPE(&fs->mutex);
	struct eb_observation observation = { &name, &entry, entry.revision, began, true };
	struct eb_node *node = eb_nodes_obtain(&fs->nodes, &observation);

	eb_fs_touch_directory(fs, name.directory, entry.revision);
	if ((node->entry.mode & S_IFMT) != (mode & S_IFMT)) {
		eb_node_drop(&fs->nodes, node, 1); /* it has been replaced already */
		return -EEXIST;
	}
	*made = eb_fs_describe(fs, node);
	return 0;
}

/* A name, and the node that had it when the request came, whose lock we take. */
struct operand {
	struct eb_task *task;
	struct eb_name name;
	struct eb_node *node; /* may be NULL */
	bool entered;
};

static int find_operand(struct eb_task *task, struct eb_node *parent, const char *text,
			struct operand *operand)
{
	int r = eb_fs_child(task, parent, text, &operand->name);

	operand->task = task;
	if (r < 0)
		return r;

	EB_LOCK_SCOPE(&task->fs->mutex);
	operand->node = eb_node_hold(eb_nodes_current(&task->fs->nodes, &operand->name));
	return 0;
}

static int enter_operand(struct operand *operand)
{
	int r = operand->node ? eb_file_enter(operand->task, operand->node) : 0;

	operand->entered = operand->node && r == 0;
	return r;
}

/* Nothing is committed under an operand's lock, so there are no pages to drop at its end (F4). */
static void leave_operand(struct operand *operand)
{
	if (operand->entered)
		eb_task_unlock(operand->task->fs, &operand->node->busy);
	if (operand->node)
		eb_fs_drop(operand->task->fs, operand->node);
}

/* The operand's open file, if the store does not know its name yet. */
static struct eb_file *unpublished_file(const struct operand *operand)
{
	EB_LOCK_SCOPE(&operand->task->fs->mutex);
	return operand->node && operand->node->unpublished ? operand->node->file : NULL;
}

static bool has_unpublished_names(const struct operand *operand)
{
	struct eb_fs *fs = operand->task->fs;
	struct eb_map_cursor cursor = { 0 };

	EB_LOCK_SCOPE(&fs->mutex);
	if (!operand->node || !S_ISDIR(operand->node->entry.mode))
		return false;
	while (eb_map_next(&fs->open_nodes, &cursor)) {
		const struct eb_node *node = cursor.value;

		if (node->unpublished && node->name.directory == operand->node->entry.directory)
			return true;
	}
	return false;
}

static void unlink_operand(const struct operand *operand)
{
	assert(eb_is_locked(&operand->task->fs->mutex));
	if (!operand->node)
		return;
	operand->node->entry.ctime_ns = eb_wall_ns();
	eb_node_unlink(&operand->task->fs->nodes, operand->node);
}

/* Returns 1 if the failure came of an unlock that was under way. */
static int try_remove(const struct operand *operand, unsigned flags, struct eb_entry *removed)
{
	EB_CLEANUP(eb_fs_fence_clear) struct eb_fs_fence fence = { 0 };
	struct eb_task *task = operand->task;
	struct eb_fs *fs = task->fs;

	pthread_mutex_lock(&fs->mutex);
	eb_fs_fence_add(&fence, fs, &operand->name, NULL);
	pthread_mutex_unlock(&fs->mutex);
	eb_fs_fence_add_callers(&fence, task, task->uid, 0);

	int r = eb_remove(&task->ctx, fs->store->meta, &operand->name, flags | EB_REMOVE_MAY_RETURN,
			  &fence.locks, removed, &task->err);

	EB_LOCK_SCOPE(&fs->mutex);
	return r == -ENOLCK && eb_fs_fence_outdated(&fence, fs) ? 1 : r;
}

static int remove_stored(const struct operand *operand, unsigned flags, struct eb_entry *removed)
{
	struct eb_fs *fs = operand->task->fs;
	uint64_t began = eb_fs_tick(fs);
	int r = 1;

	for (int attempt = 0; r > 0 && attempt < FENCE_ATTEMPTS; attempt++)
		r = try_remove(operand, flags, removed);
	if (r != 0)
		return r < 0 ? r : -ENOLCK;

	EB_LOCK_SCOPE(&fs->mutex);
	eb_nodes_learn(&fs->nodes, &(struct eb_observation){ &operand->name, NULL,
							     removed->revision, began, true });
	eb_fs_touch_directory(fs, operand->name.directory, removed->revision);
	return 0;
}

/* Leaves the unpublished file's name empty in the store too. */
static int vacate(const struct operand *operand, struct eb_file *file)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry removed = { 0 };
	int r = file->edit.shadows ? remove_stored(operand, EB_REMOVE_FILE, &removed) : 0;

	if (r < 0 && r != -ENOENT)
		return r;
	eb_commit_unclaim(operand->task, file);
	return 0;
}

static int remove_unpublished(const struct operand *operand, struct eb_file *file)
{
	struct eb_fs *fs = operand->task->fs;
	int r = vacate(operand, file);

	if (r < 0)
		return r;

	/* A tool that cleans up after its failed write has still not replaced its target. */
	if (file->edit.write_error)
		eb_commit_restore(operand->task, file);

	EB_LOCK_SCOPE(&fs->mutex);
	unlink_operand(operand);
	eb_fs_touch_directory(fs, operand->name.directory, 0);
	return 0;
}

int eb_names_remove(struct eb_task *task, struct eb_node *parent, const char *text, bool directory)
{
	EB_CLEANUP(leave_operand) struct operand operand = { 0 };
	EB_CLEANUP(eb_entry_clear) struct eb_entry removed = { 0 };
	int r = find_operand(task, parent, text, &operand);

	if (r == 0)
		r = eb_fs_confirm_paths(task, &operand.name, &operand.name);
	if (r == 0)
		r = enter_operand(&operand);
	if (r < 0)
		return r;
	if (has_unpublished_names(&operand))
		return -ENOTEMPTY;

	struct eb_file *unpublished = unpublished_file(&operand);

	if (unpublished)
		return remove_unpublished(&operand, unpublished);
	r = remove_stored(&operand, directory ? EB_REMOVE_DIRECTORY : EB_REMOVE_FILE, &removed);
	if (r < 0)
		return r;

	EB_LOCK_SCOPE(&task->fs->mutex);
	if (operand.node && (operand.node->entry.inode == removed.inode || operand.node->reserved))
		unlink_operand(&operand);
	eb_caller_unlinked(task, &operand.name, &removed);
	return 0;
}

static int rename_unpublished(const struct operand *from, const struct operand *to,
			      struct eb_file *file, bool no_replace)
{
	struct eb_task *task = from->task;
	struct eb_fs *fs = task->fs;
	struct eb_file *displaced = unpublished_file(to);
	uint64_t claim = 0;
	int r = no_replace ? eb_claim(&task->ctx, fs->store->meta, &to->name, &claim, &task->err)
			   : 0;

	if (r < 0)
		return r;
	r = vacate(from, file);
	if (r < 0) {
		if (claim)
			(void)eb_claim_release(&task->ctx, fs->store->meta, &to->name, claim, NULL);
		return r;
	}
	if (displaced)
		eb_commit_unclaim(task, displaced);

	EB_LOCK_SCOPE(&fs->mutex);
	file->edit.claim = claim;
	file->edit.replaces = !claim;
	file->edit.shadows = displaced ? displaced->edit.shadows : to->node != NULL;
	file->edit.attributes |= EB_SET_MODE | EB_SET_UID | EB_SET_GID;
	eb_entry_clear(&file->edit.unlinked);
	unlink_operand(to);
	eb_node_bind(&fs->nodes, from->node, &to->name);
	from->node->reserved = true;
	from->node->entry.ctime_ns = eb_wall_ns();
	eb_fs_touch_directory(fs, from->name.directory, 0);
	eb_fs_touch_directory(fs, to->name.directory, 0);
	return 0;
}

/* Returns 1 if the failure came of an unlock that was under way. */
static int try_rename(const struct operand *from, const struct operand *to, unsigned flags,
		      struct eb_entry *moved, struct eb_entry *returned)
{
	EB_CLEANUP(eb_fs_fence_clear) struct eb_fs_fence fence = { 0 };
	struct eb_fs *fs = from->task->fs;

	pthread_mutex_lock(&fs->mutex);
	eb_fs_fence_add(&fence, fs, &to->name, NULL);
	eb_fs_fence_add(&fence, fs, &from->name, NULL);
	pthread_mutex_unlock(&fs->mutex);
	eb_fs_fence_add_callers(&fence, from->task, from->task->uid, 0);

	int r = eb_rename(&from->task->ctx, fs->store->meta, &from->name, &to->name,
			  flags | EB_RENAME_MAY_RETURN, &fence.locks, moved, returned,
			  &from->task->err);

	EB_LOCK_SCOPE(&fs->mutex);
	return r == -ENOLCK && eb_fs_fence_outdated(&fence, fs) ? 1 : r;
}

static int rename_stored(const struct operand *from, const struct operand *to, unsigned flags)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry moved = { 0 };
	EB_CLEANUP(eb_entry_clear) struct eb_entry returned = { 0 };
	struct eb_task *task = from->task;
	struct eb_fs *fs = task->fs;
	struct eb_file *displaced = unpublished_file(to);
	bool exchange = flags & EB_RENAME_EXCHANGE;

	if (!exchange && has_unpublished_names(to))
		return -ENOTEMPTY;
	if (displaced)
		eb_commit_unclaim(task, displaced);

	uint64_t began = eb_fs_tick(fs);
	int r = 1;

	for (int attempt = 0; r > 0 && attempt < FENCE_ATTEMPTS; attempt++)
		r = try_rename(from, to, flags, &moved, &returned);
	if (r != 0)
		return r < 0 ? r : -ENOLCK;
	eb_states_note_entry(task, &to->name, &moved);
	eb_states_note_entry(task, &from->name, &returned);

	struct eb_observation here = { &to->name, &moved, moved.revision, began, true };
	struct eb_observation there = { &from->name, exchange ? &returned : NULL, moved.revision,
					began, true };

	EB_LOCK_SCOPE(&fs->mutex);
	eb_fs_fence_name_left(fs, &from->name);
	if (exchange)
		eb_fs_fence_name_left(fs, &to->name);
	else if (to->node && to->node->entry.inode != moved.inode)
		unlink_operand(to);
	eb_nodes_learn(&fs->nodes, &here);
	eb_nodes_learn(&fs->nodes, &there);
	eb_nodes_learn(&fs->nodes, &here); /* a pinned node may have had the name */

	/* The kernel knows of this move, so no path leads the old way. */
	if (from->node)
		from->node->moved_ms = 0;
	if (to->node)
		to->node->moved_ms = 0;
	eb_fs_touch_directory(fs, from->name.directory, moved.revision);
	eb_fs_touch_directory(fs, to->name.directory, moved.revision);
	return 0;
}

/* Only the store can exchange names or move a lock. And a file that replaces another must not do
 * so with its last generation, when its writer has moved on from that. */
static bool must_publish(const struct operand *operand, bool exchange, bool replaces)
{
	struct eb_fs *fs = operand->task->fs;

	EB_LOCK_SCOPE(&fs->mutex);
	bool needed = exchange || (replaces && !operand->node->unpublished);

	for (const struct eb_holder *holder = fs->locks.first; holder; holder = holder->next)
		needed |= operand->node->unpublished && eb_name_equal(holder->name, &operand->name);
	return needed && operand->node->file;
}

/* Under the node lock alone, as a commit may have pages to drop (F4). The kernel lets no write(2)
 * in between this and the rename. */
static int publish_if_needed(const struct operand *operand, bool exchange, bool replaces)
{
	int r = operand->node ? eb_file_enter(operand->task, operand->node) : 0;

	if (r < 0 || !operand->node)
		return r;
	if (must_publish(operand, exchange, replaces))
		r = eb_finish_draft(operand->task, operand->node->file, EB_AT_SYNC);
	eb_file_leave(operand->task, operand->node);
	return r;
}

static int require_saved(const struct operand *operand)
{
	struct eb_fs *fs = operand->task->fs;

	EB_LOCK_SCOPE(&fs->mutex);
	if (!operand->node || operand->node->edited ||
	    !eb_failed_saves_take(&fs->failed_saves, &operand->node->entry, eb_monotonic_ms()))
		return 0;
	return eb_error_set(&operand->task->err, -EIO,
			    "%s was not renamed, as its last save failed; rename it again to move "
			    "what it held before",
			    operand->name.text);
}

static int enter_both(struct operand *a, struct operand *b)
{
	bool swap = a->node && b->node && a->node->serial > b->node->serial; /* F3 */

	if (a->node && a->node == b->node)
		return -ESTALE; /* another host renamed it between our two looks */

	int r = enter_operand(swap ? b : a);

	return r < 0 ? r : enter_operand(swap ? a : b);
}

int eb_names_rename(struct eb_task *task, struct eb_node *from_parent, const char *from_text,
		    struct eb_node *to_parent, const char *to_text, unsigned flags)
{
	EB_CLEANUP(leave_operand) struct operand from = { 0 };
	EB_CLEANUP(leave_operand) struct operand to = { 0 };
	bool exchange = flags & RENAME_EXCHANGE;
	bool no_replace = flags & RENAME_NOREPLACE;

	if (flags & ~(unsigned)(RENAME_EXCHANGE | RENAME_NOREPLACE))
		return -EINVAL;

	int r = find_operand(task, from_parent, from_text, &from);

	if (r == 0)
		r = find_operand(task, to_parent, to_text, &to);
	if (r == 0)
		r = eb_fs_confirm_paths(task, &from.name, &to.name);
	if (r == 0)
		r = publish_if_needed(&from, exchange, to.node != NULL);
	if (r == 0 && exchange)
		r = publish_if_needed(&to, true, true);
	if (r == 0)
		r = require_saved(&from);
	if (r == 0)
		r = enter_both(&from, &to);
	if (r < 0)
		return r;

	struct eb_file *unpublished = unpublished_file(&from);

	if (unpublished && !exchange)
		return rename_unpublished(&from, &to, unpublished, no_replace);
	return rename_stored(&from, &to,
			     (exchange ? EB_RENAME_EXCHANGE : 0U) |
				     (no_replace ? EB_RENAME_NO_REPLACE : 0U));
}
