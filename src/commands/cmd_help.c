#include <errno.h>

#include "cli/catalog.h"
#include "cli/cli.h"
#include "cli/help.h"
#include "cli/parse.h"
#include "manual/manual.h"

static int run_help(struct eb_cli *cli, struct eb_error *err)
{
	const struct eb_command *command = NULL;

	for (size_t i = 0; eb_cli_argument(cli, i); i++) {
		const char *word = eb_cli_argument(cli, i);
		EB_AUTO_FREE char *name =
			command ? eb_format("%s %s", command->name, word) : eb_strdup(word);
		const struct eb_command *found = eb_catalog_find(name);

		if (!found)
			return eb_unknown_command(command, word, err);
		command = found;
	}
	if (eb_cli_has(cli, "man"))
		eb_manual_print_man();
	else
		eb_help_print(command);
	return 0;
}

static int run_completion(struct eb_cli *cli, struct eb_error *err)
{
	const char *shell = eb_cli_argument(cli, 0);

	if (strcmp(shell, "bash") == 0)
		eb_manual_print_bash();
	else if (strcmp(shell, "zsh") == 0)
		eb_manual_print_zsh();
	else
		return eb_error_set(err, -EINVAL, "no completion for '%s'; use bash or zsh", shell);
	return 0;
}

const struct eb_command eb_cmd_help[] = {
	{
		.name = "help",
		.summary = "Show help for a command",
		.description =
			"Shows a command's arguments, options and examples, or lists the commands.",
		.arguments = EB_ARGUMENTS({ "COMMAND", "The command", EB_OPTIONAL | EB_REPEATS }),
		.options = EB_OPTIONS(
			{ "man", 0, NULL, "Print the whole manual, for man(1)", EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "help ns create", "The same as ns create --help" },
			{ "help --man | man -l -", "Read the manual without installing it" }),
		.run = run_help,
	},
	{
		.name = "completion",
		.summary = "Print a shell's completion script",
		.description = "Prints the script that completes commands, options and contexts. "
			       "An installed etcdblob has these in place already.",
		.arguments = EB_ARGUMENTS({ "bash|zsh", "The shell", EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "source <(etcdblob completion bash)", "Turn it on in this shell" }),
		.run = run_completion,
	},
	{ 0 },
};
