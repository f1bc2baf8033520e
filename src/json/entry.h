/* entry.h - an entry, as listings show it. */
#pragma once
#include "store/format/types.h"
#include "json/fields.h"

/* "file", "directory", "symlink", "fifo", "socket" or "device". */
const char *eb_entry_type(const struct eb_entry *entry);

/* As in ls -l: "-rw-r--r--". */
struct eb_mode_text {
	char text[11];
};

struct eb_mode_text eb_mode_text(uint32_t mode);

void eb_json_entry(json_t *object, const char *path, const struct eb_entry *entry);
