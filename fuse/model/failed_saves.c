#include "fuse/model/failed_saves.h"

void eb_failed_saves_note(struct eb_failed_saves *failed_saves, const struct eb_entry *entry,
			  bool killed, int64_t now_ms)
{
	failed_saves->files[failed_saves->next] = (struct eb_failed_save){
		.inode = entry->inode,
		.generation = entry->generation.id,
		.until_ms = now_ms + EB_FAILED_SAVES_MEMORY_MS,
		.killed = killed,
	};
	failed_saves->next = (failed_saves->next + 1) % EB_FAILED_SAVES_MAX;
}

bool eb_failed_saves_take(struct eb_failed_saves *failed_saves, const struct eb_entry *entry,
			  int64_t now_ms)
{
	bool found = false;

	for (size_t i = 0; i < EB_FAILED_SAVES_MAX; i++) {
		struct eb_failed_save *file = &failed_saves->files[i];

		if (file->inode != entry->inode || file->generation != entry->generation.id)
			continue;
		found |= now_ms < file->until_ms && (!file->killed || eb_entry_size(entry) == 0);
		file->until_ms = 0;
	}
	return found;
}
