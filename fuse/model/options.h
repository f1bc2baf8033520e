/* options.h - a mount's settings, and the list after -o that gives them. */
#pragma once
#include <stdint.h>

#include "base/error.h"

/* All zeros is the default. */
struct eb_mount_options {
	bool read_only;
	bool allow_other;
	bool allow_root;
	bool no_exec;
	bool no_history;
	bool publish_partial;
	bool show_uid; /* show every file as uid's, whoever owns it */
	bool show_gid;
	uint32_t uid;
	uint32_t gid;
};

/* Is offered each option that is not the mount's own, with dashes for underscores in its name.
 * `value` is NULL if there is no "=". Returns -ENOENT if it does not know the name either. */
typedef int eb_other_option(const char *name, const char *value, void *context,
			    struct eb_error *err);

/* Adds a list such as "ro,uid=1000" to `options`. A comma within double quotes or after a
 * backslash belongs to its value. Options that only mount(8) or systemd acts on are ignored. */
int eb_mount_options_parse(const char *list, struct eb_mount_options *options,
			   eb_other_option *other, void *context, struct eb_error *err);
