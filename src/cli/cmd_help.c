#include "cli/cli.h"
#include "cli/help.h"
#include "cli/parse.h"

static int run_help(struct eb_cli *cli, struct eb_error *err)
{
	const struct eb_command *command = NULL;

	for (size_t i = 0; i < eb_cli_argument_count(cli); i++) {
		const char *word = eb_cli_argument(cli, i);
		EB_AUTO_FREE char *name =
			command ? eb_format("%s %s", command->name, word) : eb_strdup(word);
		const struct eb_command *found = eb_catalog_find(name);

		if (!found)
			return eb_unknown_command(command, word, err);
		command = found;
	}
	eb_help_print(command);
	return 0;
}

const struct eb_command eb_cmd_help[] = {
	{
		.name = "help",
		.summary = "Show help for a command",
		.description =
			"Shows a command's arguments, options and examples, or lists the commands.",
		.arguments = EB_ARGUMENTS({ "COMMAND", "The command", EB_OPTIONAL | EB_REPEATS }),
		.examples = EB_EXAMPLES({ "help ns create", "The same as ns create --help" }),
		.run = run_help,
	},
	{ 0 },
};
