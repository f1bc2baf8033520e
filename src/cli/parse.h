/* parse.h - turn a process's arguments into a command, its options and its arguments. */
#pragma once
#include "cli/command.h"

struct eb_given {
	const struct eb_option *option;
	char *value; /* NULL if the option takes none */
};

/* All zeros is empty. */
struct eb_invocation {
	const struct eb_command *command; /* NULL or a family only with --help or --version */
	struct eb_given *options;
	size_t option_count;
	const char **arguments; /* borrowed from the words */
	size_t argument_count;
};

/* `words` follow the program's name and end with NULL. Secrets in them are overwritten, so that ps
 * does not show them. Clear the invocation whatever the result. */
int eb_parse_invocation(char *const *words, struct eb_invocation *invocation, struct eb_error *err);
void eb_invocation_clear(struct eb_invocation *invocation);

/* The value number `index` of an option, or NULL. */
const struct eb_given *eb_invocation_find(const struct eb_invocation *invocation, const char *name,
					  size_t index);

/* -EINVAL if the option needs a value and has none, or the reverse. */
int eb_invocation_add(struct eb_invocation *invocation, const struct eb_option *option,
		      const char *value, struct eb_error *err);

/* Says that `word` names no command, or no member of `family`. Returns -EINVAL. */
int eb_unknown_command(const struct eb_command *family, const char *word, struct eb_error *err);
