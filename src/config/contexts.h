/* contexts.h - the config file, $XDG_CONFIG_HOME/etcdblob/config: one INI section per context.
 * Names of contexts and keys ignore letter case. */
#pragma once
#include "base/buf.h"
#include "base/memory.h"
#include "config/setting.h"

#define EB_CONFIG_BYTES_MAX EB_MIB

struct eb_context {
	char *name;
	struct eb_setting_values values; /* as written, without quotes */
	int lines[EB_SETTING_COUNT];	 /* where each was set */
	int line;			 /* of its heading */
};

/* All zeros is empty. */
struct eb_contexts {
	char *path;
	struct eb_context *items; /* in the file's order */
	size_t count;
};

/* A missing file has no contexts. A faulty one is -EINVAL, with the line named. */
int eb_contexts_load(struct eb_contexts *contexts, struct eb_error *err);
int eb_contexts_parse(const char *path, struct eb_span text, struct eb_contexts *contexts,
		      struct eb_error *err);
void eb_contexts_clear(struct eb_contexts *contexts);

/* A value of a context, with a path made absolute: "~/" is the home folder, and a relative path
 * starts beside the config file. NULL if it is not set; the caller frees it. */
char *eb_context_value(const struct eb_contexts *contexts, const struct eb_context *context,
		       enum eb_setting setting);

const struct eb_context *eb_contexts_find(const struct eb_contexts *contexts, const char *name);

/* Both edit the file atomically and under a lock, and keep the user's comments and other lines.
 *
 * Registering makes the context if it is missing, and sets each value that is not NULL; "" removes
 * that key. Removing a context that is not there is no error. */
int eb_context_register(const char *name, const struct eb_setting_values *values,
			struct eb_error *err);
int eb_context_remove(const char *name, struct eb_error *err);
