/* entry.h - what the commands on files share: paths as typed, and entries as shown. */
#pragma once
#include "cli/cli.h"
#include "cli/output.h"
#include "store/file.h"
#include "json/entry.h"

/* For a command's first look at its path, which anything that it has read is new enough for. */
#define EB_CLI_READS_ONCE EB_CTX_READS_SINCE(eb_cli_ctx, 1)

int eb_cli_store_to_use(struct eb_cli *cli, struct eb_first_use use, enum eb_access access,
			struct eb_store **store, struct eb_error *err);

/* Checks a typed path, and opens the store only if it is good. An empty path is refused: it is
 * most often an unset shell variable. */
int eb_cli_store_for(struct eb_cli *cli, const char *path, enum eb_access access,
		     struct eb_store **store, struct eb_error *err);

/* Opens the store, and gives the save its --if-generation. The namespace is made unless that
 * requires a file. */
int eb_cli_store_to_save(struct eb_cli *cli, const char *path, struct eb_save *save,
			 struct eb_store **store, struct eb_error *err);

/* From a number or tag, or from the value of --at. Either may be NULL. */
int eb_cli_generation_ref(const char *generation, const char *at, struct eb_generation_ref *ref,
			  struct eb_error *err);

/* Opens the store, and the generation that --generation or `at` names, or the current one. */
int eb_cli_open_generation(struct eb_cli *cli, const char *path, const char *at,
			   struct eb_reader **reader, struct eb_error *err);

/* Sets the mode from octal digits. */
int eb_cli_mode(const char *text, struct eb_attributes *attributes, struct eb_error *err);

/* Follows links, and finds a removed name too. */
int eb_cli_find_name(struct eb_store *store, const char *path, struct eb_name *name,
		     struct eb_error *err);

/* Prints the list with --json, and otherwise the same items as a table, or the remark if there are
 * none. */
void eb_cli_print_list(const struct eb_cli *cli, const json_t *list, const struct eb_table *table,
		       const char *none);

/* Ends a command that made a generation: prints the entry with --json, tells a terminal what was
 * done, and collects garbage if that is due. */
void eb_cli_saved(struct eb_cli *cli, struct eb_store *store, const char *path,
		  const struct eb_entry *entry);

/* The same with a report that starts with eb_json_entry()'s fields. */
void eb_cli_report_save(struct eb_cli *cli, struct eb_store *store, const json_t *report,
			const struct eb_entry *entry);
