/* entry.h - what the commands on files share: paths as typed, and entries as shown. */
#pragma once
#include "cli/cli.h"
#include "cli/json.h"
#include "cli/output.h"

/* Checks a typed path, and opens the store only if it is good. An empty path is refused: it is
 * most often an unset shell variable. */
int eb_cli_store_for(struct eb_cli *cli, const char *path, enum eb_access access,
		     struct eb_store **store, struct eb_error *err);

/* For a save that requires this generation, or with 0 none. Only then is the namespace made. */
int eb_cli_store_to_save(struct eb_cli *cli, const char *path, uint64_t generation,
			 struct eb_store **store, struct eb_error *err);

/* Follows links, and finds a removed name too. */
int eb_cli_find_name(struct eb_store *store, const char *path, struct eb_name *name,
		     struct eb_error *err);

/* "file", "directory", "symlink", "fifo", "socket" or "device". */
const char *eb_entry_type(const struct eb_entry *entry);

/* As in ls -l: "-rw-r--r--". */
struct eb_mode_text {
	char text[11];
};

struct eb_mode_text eb_mode_text(uint32_t mode);

void eb_json_entry(json_t *object, const char *path, const struct eb_entry *entry);

/* Prints the list with --json, and otherwise the same items as a table, or the remark if there are
 * none. */
void eb_cli_print_list(const struct eb_cli *cli, const json_t *list, const struct eb_table *table,
		       const char *none);

/* Ends a command that made a generation: prints the entry with --json, tells a terminal what was
 * done, and collects garbage if that is due. */
void eb_cli_saved(struct eb_cli *cli, struct eb_store *store, const char *path,
		  const struct eb_entry *entry);
