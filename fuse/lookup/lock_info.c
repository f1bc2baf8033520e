#include "fuse/lookup/lock_info.h"

#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "fuse/host/procfs.h"
#include "terraform/lock_info.h"

#define OFFER_MS 10000
#define ENDING ".lock.info"

struct offer {
	int64_t until_ms;
	char *text;
};

/* By process, since Go may lock on one thread and read on another. */
static char *key_of(const struct eb_task *task, uint64_t directory, const char *info_name)
{
	return eb_format("%d/%ju/%s", eb_process_of_thread(task->thread), (uintmax_t)directory,
			 info_name);
}

/* Terraform does not double a leading dot. */
static char *info_name_of(const struct eb_name *locked)
{
	return eb_format(".%s" ENDING, locked->text + (locked->text[0] == '.'));
}

bool eb_is_lock_info_of(const struct eb_name *info, const struct eb_name *locked)
{
	EB_AUTO_FREE char *name = info_name_of(locked);

	return info->directory == locked->directory && strcmp(info->text, name) == 0;
}

static char *key_for_lock(const struct eb_task *task, const struct eb_name *locked)
{
	EB_AUTO_FREE char *name = info_name_of(locked);

	return key_of(task, locked->directory, name);
}

static void offer_free(struct offer *offer)
{
	if (offer)
		free(offer->text);
	free(offer);
}

void eb_fs_lock_info_offer(struct eb_task *task, const struct eb_lock *blocker)
{
	EB_AUTO_FREE char *key = key_for_lock(task, &blocker->name);
	struct offer *offer = EB_NEW(struct offer);

	offer->until_ms = eb_monotonic_ms() + OFFER_MS;
	offer->text = eb_lock_info_format(blocker, blocker->name.text);

	EB_LOCK_SCOPE(&task->fs->mutex);
	offer_free(eb_map_put(&task->fs->lock_infos, eb_span_text(key), offer));
}

static bool any_offered(struct eb_fs *fs)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return fs->lock_infos.count > 0;
}

void eb_fs_lock_info_withdraw(struct eb_task *task, const struct eb_name *locked)
{
	if (!any_offered(task->fs))
		return;

	EB_AUTO_FREE char *key = key_for_lock(task, locked);

	EB_LOCK_SCOPE(&task->fs->mutex);
	offer_free(eb_map_remove(&task->fs->lock_infos, eb_span_text(key)));
}

int eb_fs_lock_info_lookup(struct eb_task *task, const struct eb_name *name,
			   struct fuse_entry_param *found)
{
	if (!strstr(name->text, ENDING) || !any_offered(task->fs))
		return -ENOENT;

	struct eb_fs *fs = task->fs;
	EB_AUTO_FREE char *key = key_of(task, name->directory, name->text);
	struct eb_entry entry = eb_entry_new(S_IFREG);

	EB_LOCK_SCOPE(&fs->mutex);
	const struct offer *offer = eb_map_get(&fs->lock_infos, eb_span_text(key));

	if (!offer)
		return -ENOENT;
	entry.mode = S_IFREG | S_IRUSR | S_IRGRP | S_IROTH;
	entry.target = offer->text; /* borrowed; the node's copy never changes */
	entry.generation.root.size = strlen(offer->text);
	*found = eb_fs_describe(
		fs, eb_nodes_obtain_virtual(&fs->nodes, EB_NODE_LOCK_INFO, name, &entry));
	return 0;
}

size_t eb_fs_lock_info_read(const struct eb_node *node, void *out, size_t size, uint64_t offset)
{
	size_t length = strlen(node->entry.target);

	if (offset >= length)
		return 0;
	size = EB_MIN(size, length - offset);
	memcpy(out, node->entry.target + offset, size);
	return size;
}

void eb_fs_lock_info_forget(struct eb_fs *fs, int64_t now_ms)
{
	EB_LOCK_SCOPE(&fs->mutex);
	struct eb_map_cursor cursor = { 0 };

	while (eb_map_next(&fs->lock_infos, &cursor))
		if (((const struct offer *)cursor.value)->until_ms <= now_ms)
			offer_free(eb_map_remove(&fs->lock_infos, cursor.key));
	if (fs->lock_infos.count == 0)
		eb_map_clear(&fs->lock_infos);
}
