#include "fuse/file/states.h"

#include <string.h>

#include "base/log.h"
#include "fuse/host/guard.h"
#include "fuse/lookup/lock_info.h"
#include "terraform/lock_info.h"

#define START_SIZE 256 /* Terraform and OpenTofu begin with the fields that we look for */

static char *path_of(struct eb_fs *fs, const struct eb_name *name)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return eb_nodes_path(&fs->nodes, name);
}

static void guard_name(struct eb_fs *fs, const struct eb_name *name)
{
	EB_AUTO_FREE char *path = path_of(fs, name);
	struct eb_error err = { 0 };

	if (eb_guard_place(fs->bare, path, &err) < 0 && !atomic_exchange(&fs->guard_failed, true))
		eb_log(EB_LOG_WARNING, "%s", eb_error_message(&err).text);
}

static bool take_link(struct eb_task *task, struct eb_name *name)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	for (size_t i = 0; i < EB_COUNT(task->fs->links); i++) {
		struct eb_name *link = &task->fs->links[i];

		if (link->directory) {
			*name = *link;
			link->directory = 0;
			return true;
		}
	}
	return false;
}

static void guard(struct eb_task *task, const struct eb_name *name)
{
	guard_name(task->fs, name);
	for (struct eb_name link; take_link(task, &link);)
		guard_name(task->fs, &link);
}

void eb_states_note_entry(struct eb_task *task, const struct eb_name *name,
			  const struct eb_entry *entry)
{
	if (eb_is_state(&entry->generation.state))
		guard(task, name);
}

static bool shows_state(struct eb_fs *fs, const struct eb_node *node)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return node->kind == EB_NODE_STORED && eb_is_state(&node->entry.generation.state);
}

static bool has_field(struct eb_span start, const char *quoted)
{
	return memmem(start.data, EB_MIN(start.size, START_SIZE), quoted, strlen(quoted));
}

void eb_states_note_start(struct eb_task *task, const struct eb_node *node, struct eb_span start)
{
	if (node->kind != EB_NODE_STORED || !has_field(start, "\"serial\"") ||
	    !has_field(start, "\"lineage\""))
		return;

	struct eb_name name = eb_fs_name_of(task->fs, node);

	guard(task, &name);
}

static bool find_locked_state(struct eb_fs *fs, const struct eb_name *info, struct eb_name *state)
{
	EB_LOCK_SCOPE(&fs->mutex);
	for (const struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		if (holder->lock.kind == EB_LOCK_RANGES && eb_is_lock_info_of(info, holder->name)) {
			*state = *holder->name;
			return true;
		}
	}
	return false;
}

void eb_states_note_open(struct eb_task *task, const struct eb_handle *handle)
{
	struct eb_name name = eb_fs_name_of(task->fs, handle->file->node);
	struct eb_name state;

	if (shows_state(task->fs, handle->file->node))
		guard(task, &name);
	else if (handle->writable && name.text[0] == '.' &&
		 find_locked_state(task->fs, &name, &state))
		guard(task, &state);
}

void eb_states_note_save(struct eb_task *task, const struct eb_name *name, struct eb_reader *saved)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock told = { 0 };
	struct eb_name state;

	if (name->text[0] != '.' || !find_locked_state(task->fs, name, &state))
		return;

	EB_AUTO_FREE void *info = eb_alloc(EB_LOCK_INFO_MAX, 1);
	ssize_t size = eb_reader_read(&task->ctx, saved, info, EB_LOCK_INFO_MAX, 0, NULL);

	if (size < 0 || eb_lock_info_parse(eb_span_of(info, (size_t)size), &told, NULL) < 0)
		return;

	EB_LOCK_SCOPE(&task->fs->mutex);
	for (struct eb_holder *holder = task->fs->locks.first; holder; holder = holder->next)
		if (eb_name_equal(holder->name, &state))
			memcpy(holder->lock.operation, told.operation, sizeof(told.operation));
}

void eb_states_note_link(struct eb_task *task, const struct eb_node *link)
{
	struct eb_fs *fs = task->fs;

	EB_LOCK_SCOPE(&fs->mutex);
	for (size_t i = 0; i < EB_COUNT(fs->links); i++) {
		if (eb_name_equal(&fs->links[i], &link->name))
			return;
	}
	fs->links[fs->links_read++ % EB_COUNT(fs->links)] = link->name;
}
