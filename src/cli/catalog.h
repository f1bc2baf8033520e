/* catalog.h - the table of commands, and the options that they share. */
#pragma once
#include "cli/command.h"

/* One line of the table: a heading, or an array of commands. The last has neither. */
struct eb_catalog_line {
	const char *heading;
	const struct eb_command *commands;
};

/* The program sets this before anything else. */
extern const struct eb_catalog_line *eb_catalog;

/* Every command and family in turn, starting from NULL and ending with it. */
const struct eb_command *eb_catalog_next(const struct eb_command *previous);
const struct eb_command *eb_catalog_find(const char *name);

/* The word of `command` that follows the family's name, or NULL if it is no member. With no
 * family: the name of a command of one word. */
const char *eb_member_word(const struct eb_command *family, const struct eb_command *command);

/* The member that runs when a family is named alone, or NULL. */
const struct eb_command *eb_default_member(const struct eb_command *family);

extern const struct eb_option eb_connection_options[];
extern const struct eb_option eb_general_options[];

enum {
	EB_OPTIONS_MAX = 96
};

enum eb_option_group {
	EB_OWN_OPTIONS = 1 << 0, /* with --json and --yes, where they apply */
	EB_CONNECTION_OPTIONS = 1 << 1,
	EB_GENERAL_OPTIONS = 1 << 2,
	EB_ALL_OPTIONS = EB_OWN_OPTIONS | EB_CONNECTION_OPTIONS | EB_GENERAL_OPTIONS,
};

struct eb_option_list {
	const struct eb_option *items[EB_OPTIONS_MAX];
	size_t count;
};

/* `command` may be NULL. Shared options that its own ones hide are left out. */
struct eb_option_list eb_options_of(const struct eb_command *command, unsigned groups);

/* The same, for the options that are of use to the command. */
struct eb_option_list eb_useful_options_of(const struct eb_command *command);

const struct eb_option *eb_option_named(const struct eb_option_list *list, const char *name);
const struct eb_option *eb_option_lettered(const struct eb_option_list *list, char letter);
