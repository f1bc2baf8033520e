#include "fuse/file/migration.h"

#include <fcntl.h>
#include <string.h>

#include "fuse/file/fence.h"
#include "fuse/lookup/revalidate.h"
#include "store/tree/lookup.h"

bool eb_is_migration(struct eb_task *task, const struct eb_handle *handle)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry backup = { 0 };
	EB_CLEANUP(eb_fs_fence_clear) struct eb_fs_fence fence = { 0 };
	const struct eb_file *file = handle->file;
	const struct eb_reader *base = file->draft ? eb_draft_base(file->draft) : NULL;

	if (!base || eb_draft_size(file->draft) > 0 || file->edit.write_error ||
	    (handle->flags & (O_ACCMODE | O_TRUNC)) != O_RDWR)
		return false;

	struct eb_name name = eb_fs_name_of(task->fs, file->node);
	const struct eb_state_info *state = &eb_reader_generation(base)->state;
	EB_AUTO_FREE char *text = eb_format("%s.backup", name.text);

	pthread_mutex_lock(&task->fs->mutex);
	eb_fs_fence_add(&fence, task->fs, &name, file);
	pthread_mutex_unlock(&task->fs->mutex);
	if (fence.locks.lock_count > 0 || eb_name_make(name.directory, text, &name, NULL) < 0 ||
	    eb_lookup(&task->ctx, task->fs->store->meta, &name, &backup, NULL) < 0)
		return false;

	const struct eb_state_info *copy = &backup.generation.state;

	return eb_is_state(copy) && copy->whole &&
	       (state->kind == EB_STATE_UNKNOWN ||
		(copy->serial >= state->serial && strcmp(copy->lineage, state->lineage) == 0));
}
