#include "fuse/model/failed_saves.h"

void eb_unsaved_note(struct eb_unsaved *unsaved, const struct eb_entry *entry, bool killed,
		     int64_t now_ms)
{
	unsaved->files[unsaved->next] = (struct eb_unsaved_file){
		.inode = entry->inode,
		.generation = entry->generation.id,
		.until_ms = now_ms + EB_UNSAVED_MEMORY_MS,
		.killed = killed,
	};
	unsaved->next = (unsaved->next + 1) % EB_UNSAVED_MAX;
}

bool eb_unsaved_take(struct eb_unsaved *unsaved, const struct eb_entry *entry, int64_t now_ms)
{
	bool found = false;

	for (size_t i = 0; i < EB_UNSAVED_MAX; i++) {
		struct eb_unsaved_file *file = &unsaved->files[i];

		if (file->inode != entry->inode || file->generation != entry->generation.id)
			continue;
		found |= now_ms < file->until_ms && (!file->killed || eb_entry_size(entry) == 0);
		file->until_ms = 0;
	}
	return found;
}
