#include "fuse/lookup/history.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/sequence.h"
#include "base/text.h"
#include "fuse/lookup/revalidate.h"
#include "store/format/permissions.h"
#include "store/format/tags.h"
#include "store/tree/history.h"
#include "store/txn/name_state.h"

#define READ_AND_SEARCH (S_IRUSR | S_IXUSR | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH)

/* The same on every host and every time, since nothing stores it. */
static uint64_t inode_of(const struct eb_name *name, const struct eb_generation *generation)
{
	uint64_t state =
		eb_name_hash(name) ^ (generation ? generation->id + generation->number : 0);

	return eb_sequence_next(&state) >> 1;
}

/* A directory that lets in whoever its parent does. */
static struct eb_entry folder_in(struct eb_fs *fs, const struct eb_node *parent)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return (struct eb_entry){
		.mode = S_IFDIR | (parent->entry.mode & READ_AND_SEARCH),
		.uid = parent->entry.uid,
		.gid = parent->entry.gid,
		.atime_ns = parent->entry.atime_ns,
		.mtime_ns = parent->entry.mtime_ns,
		.ctime_ns = parent->entry.ctime_ns,
		.directory = parent->entry.directory,
	};
}

static int answer(struct eb_fs *fs, enum eb_node_kind kind, const struct eb_name *name,
		  struct eb_entry *entry, struct fuse_entry_param *found)
{
	entry->inode = inode_of(name, S_ISREG(entry->mode) ? &entry->generation : NULL);

	EB_LOCK_SCOPE(&fs->mutex);
	*found = eb_fs_describe(fs, eb_nodes_obtain_virtual(&fs->nodes, kind, name, entry));
	return 0;
}

static int find_name(struct eb_task *task, struct eb_entry *folder, const char *text,
		     struct fuse_entry_param *found)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct eb_name name;
	int r = eb_name_make(folder->directory, text, &name, &task->err);

	if (r == 0)
		r = eb_name_state_read(&task->ctx, task->fs->store->meta, &name, &state,
				       &task->err);
	if (r == 0)
		r = eb_require_history(&state, &task->err);
	/* A bundle's generations are no files, and its own have their history inside it. */
	if (r == 0 && eb_is_bundle(state.history.generations))
		r = -ENOENT;
	if (r == 0) {
		folder->mtime_ns = state.history.generations[0].time_ns;
		return answer(task->fs, EB_NODE_HISTORY_OF_NAME, &name, folder, found);
	}
	if (r != -ENOENT || !state.history.removed_directory)
		return r;

	/* Whom the removed directory let in is no longer known. */
	folder->directory = state.history.removed_directory;
	folder->mode = S_IFDIR | S_IRUSR | S_IXUSR;
	folder->uid = geteuid();
	name = (struct eb_name){ .directory = folder->directory, .text = "/" };
	return answer(task->fs, EB_NODE_HISTORY, &name, folder, found);
}

/* As the kernel is to check them. If they are unknown, only the mount's own user gets in. */
static struct eb_permissions as_shown(const struct eb_fs *fs, struct eb_permissions permissions)
{
	if (!permissions.mode)
		permissions = (struct eb_permissions){ S_IFREG | S_IRWXU, geteuid(), getegid() };
	if (fs->options.show_uid)
		permissions.uid = fs->options.uid;
	if (fs->options.show_gid)
		permissions.gid = fs->options.gid;
	return permissions;
}

static int find_generation(struct eb_task *task, const struct eb_name *name, const char *text,
			   struct fuse_entry_param *found)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const struct eb_history *history = &state.history;
	struct eb_meta *meta = task->fs->store->meta;
	struct eb_generation_ref ref;

	if (eb_generation_ref_parse(text, &ref, NULL) < 0 ||
	    (ref.number && (text[0] == '0' || text[strspn(text, "0123456789")])))
		return -ENOENT;

	int r = eb_name_state_read(&task->ctx, meta, name, &state, &task->err);
	const struct eb_tag *tag = ref.tag ? eb_tag_find(history, ref.tag) : NULL;

	if (r == 0)
		r = eb_find_generation(&task->ctx, meta, &state, tag ? tag->number : ref.number,
				       &entry.generation, &entry.revision, &task->err);
	if (r < 0 || eb_is_bundle(&entry.generation))
		return r < 0 ? r : -ENOENT;

	struct eb_permissions permissions = eb_permissions_common(
		as_shown(task->fs,
			 eb_permissions_of_generation(&state.entry, history, &entry.generation)),
		as_shown(task->fs, eb_permissions_of_file(&state.entry, history)));

	entry.mode = permissions.mode;
	entry.uid = permissions.uid;
	entry.gid = permissions.gid;
	entry.atime_ns = entry.generation.time_ns;
	entry.mtime_ns = entry.generation.time_ns;
	entry.ctime_ns = entry.generation.time_ns;
	return answer(task->fs, EB_NODE_OLD_GENERATION, name, &entry, found);
}

int eb_fs_history_lookup(struct eb_task *task, struct eb_node *parent, const char *text,
			 struct fuse_entry_param *found)
{
	struct eb_entry folder = folder_in(task->fs, parent);
	struct eb_name name = { .directory = folder.directory };

	if (parent->kind == EB_NODE_STORED)
		return answer(task->fs, EB_NODE_HISTORY, &name, &folder, found);
	if (parent->kind == EB_NODE_HISTORY)
		return find_name(task, &folder, text, found);
	name = eb_fs_name_of(task->fs, parent);
	return find_generation(task, &name, text, found);
}

static int list_name(const struct eb_name *name, const struct eb_history *history, void *context,
		     struct eb_error *err)
{
	struct eb_page *page = context;

	(void)err;
	if ((history->count > 0 && !eb_is_bundle(history->generations)) ||
	    history->removed_directory)
		EB_PUSH(page->items, page->count,
			(struct eb_listed){
				.name = eb_strdup(name->text),
				.entry = { .inode = inode_of(name, NULL), .mode = S_IFDIR },
			});
	return 0;
}

/* Takes over the text. */
static void list_generation(struct eb_page *page, const struct eb_name *name,
			    const struct eb_generation *generation, char *text)
{
	if (eb_is_bundle(generation)) {
		free(text);
		return;
	}
	EB_PUSH(page->items, page->count,
		(struct eb_listed){
			.entry = { .inode = inode_of(name, generation), .mode = S_IFREG } });
	page->items[page->count - 1].name = text;
}

int eb_fs_history_list(struct eb_task *task, struct eb_node *directory, struct eb_page *page)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	struct eb_name name = eb_fs_name_of(task->fs, directory);

	if (directory->kind == EB_NODE_HISTORY)
		return eb_history_each(&task->ctx, task->fs->store->meta, name.directory, list_name,
				       page, &task->err);

	int r = eb_history_read(&task->ctx, task->fs->store->meta, &name, &history, &task->err);

	for (size_t i = history.count; i > 0; i--) {
		const struct eb_generation *generation = &history.generations[i - 1];

		list_generation(page, &name, generation, eb_format("%" PRIu64, generation->number));
	}
	for (size_t i = 0; i < history.tag_count; i++) {
		const struct eb_generation *tagged =
			eb_history_find(&history, history.tags[i].number);

		if (tagged)
			list_generation(page, &name, tagged, eb_strdup(history.tags[i].name));
	}
	return r == -ENOENT ? 0 : r;
}
