/* command.h - how a command describes itself. Parsing, help, the man page and shell completion all
 * come from these descriptors.
 *
 * A cmd_NAME.c exports the array eb_cmd_NAME and takes one line in commands.def. Every array here
 * ends with { 0 }.
 *
 *	const struct eb_command eb_cmd_keygen[] = {
 *		{
 *			.name = "keygen",
 *			.summary = "Make a key for encrypted namespaces",
 *			.description = "Writes a new key to FILE. ...",
 *			.arguments = EB_ARGUMENTS({ "FILE", "Where to write the key", EB_LOCAL_FILE
 *}), .examples = EB_EXAMPLES({ "keygen prod.key", "Make a key" }), .run = run_keygen,
 *		},
 *		{ 0 },
 *	};
 *
 * A family starts with a descriptor that has only a name ("ns"), a summary and a description,
 * followed by its members ("ns create", "ns ls").
 */
#pragma once
#include <stddef.h>

#include "base/error.h"

struct eb_cli;

enum eb_trait {
	EB_PLAIN = 0,
	EB_OPTIONAL = 1 << 0,	  /* an argument that may be left out */
	EB_REPEATS = 1 << 1,	  /* the last argument, or an option whose values add up */
	EB_LOCAL_FILE = 1 << 2,	  /* the shell completes it as a file, */
	EB_LOCAL_FOLDER = 1 << 3, /* as a folder, */
	EB_CONTEXT_NAME = 1 << 4, /* or as a context */
	EB_SECRET = 1 << 5,	  /* an option whose value is wiped from the process's arguments */
};

struct eb_argument {
	const char *name; /* "PATH" */
	const char *help; /* like all help here: a capital letter, and no full stop */
	unsigned traits;
};

struct eb_option {
	const char *name;  /* "if-generation" */
	char letter;	   /* or 0 */
	const char *value; /* "N"; "zstd|gzip" is completed as a choice; NULL: it takes none */
	const char *help;
	unsigned traits;
};

struct eb_example {
	const char *line; /* what follows "etcdblob "; whole, if it has that word elsewhere */
	const char *help;
};

#define EB_ARGUMENTS(...) ((const struct eb_argument[]){ __VA_ARGS__, { 0 } })
#define EB_OPTIONS(...) ((const struct eb_option[]){ __VA_ARGS__, { 0 } })
#define EB_EXAMPLES(...) ((const struct eb_example[]){ __VA_ARGS__, { 0 } })

enum eb_command_flags {
	EB_COMMAND_CONNECTS = 1 << 0,	 /* uses the connection options, which others ignore */
	EB_COMMAND_JSON = 1 << 1,	 /* takes --json */
	EB_COMMAND_CONFIRMS = 1 << 2,	 /* takes --yes, for eb_cli_confirm() */
	EB_COMMAND_DEFAULT = 1 << 3,	 /* runs when its family is named alone */
	EB_COMMAND_OWN_SIGNALS = 1 << 4, /* SIGINT, SIGTERM and SIGHUP are left as they were */
	EB_COMMAND_SERVICE = 1 << 5,	 /* logs at level info unless told otherwise */
};

struct eb_command {
	const char *name;
	const char *summary;
	const char *description; /* unwrapped sentences; "\n" parts paragraphs */
	const struct eb_argument *arguments;
	const struct eb_option *options; /* these hide shared options of the same name */
	const struct eb_example *examples;
	unsigned flags;

	/* Called with known options and the right number of arguments. Returns 0; a code of
	 * base/error.h, which sets the exit status and prints `err` as one line; or an exit
	 * status above 0, having said why itself. */
	int (*run)(struct eb_cli *cli, struct eb_error *err);
};
