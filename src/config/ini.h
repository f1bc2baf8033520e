/* ini.h - the reader of the config file and of the stored S3 settings.
 *
 * A line is blank, a [heading], `key = value` or `key: value`, with any indentation. `#` or `;`
 * starts a comment at the start of a line, or after a space that follows a value. A value may be in
 * single, double or typographic quotes, and has no escapes. YAML's `---` counts as a blank line.
 */
#pragma once
#include "base/buf.h"

/* Its strings last until the handler returns. */
struct eb_ini_entry {
	int line;
	const char *key;   /* as written; NULL for a heading */
	const char *value; /* without quotes and comment; for a heading, its name */
};

struct eb_ini_reader {
	const char *path;    /* for messages; may be NULL */
	const char *pem_key; /* its value may be PEM blocks, over many lines; may be NULL */
	int (*take)(const struct eb_ini_entry *entry, void *context, struct eb_error *err);
	void *context;
};

/* Decodes the bytes and hands over each entry, until one fails. The message then starts with the
 * line's number. The reader's own messages quote nothing, since any line may hold a secret. */
int eb_ini_read(const struct eb_ini_reader *reader, struct eb_span bytes, struct eb_error *err);

/* Whether a key as written is `name`, in any letter case and with `_` for `-`. */
bool eb_ini_key_is(const char *key, const char *name);
