/* failed_saves.h - the files whose last save here came to nothing.
 *
 * `t=$(mktemp); echo text > $t && mv $t f` would put an empty file in place of f if the commit of
 * $t failed, because shells ignore an error from close. So the next rename of such a file fails
 * too. Pure bookkeeping, under the mount's mutex.
 */
#pragma once
#include "store/format/types.h"

#define EB_FAILED_SAVES_MAX 256
#define EB_FAILED_SAVES_MEMORY_MS 60000

struct eb_failed_save {
	uint64_t inode;
	uint64_t generation; /* the id of the one that the save was to replace */
	int64_t until_ms;
	bool killed;
};

/* All zeros is empty. */
struct eb_failed_saves {
	struct eb_failed_save files[EB_FAILED_SAVES_MAX];
	size_t next;
};

void eb_failed_saves_note(struct eb_failed_saves *failed_saves, const struct eb_entry *entry,
			  bool killed, int64_t now_ms);

/* True once for each failure. Whoever killed a writer knows of it, so that counts only if it left
 * the file empty. */
bool eb_failed_saves_take(struct eb_failed_saves *failed_saves, const struct eb_entry *entry,
			  int64_t now_ms);
