#include "cli/help.h"

#include <stdio.h>
#include <string.h>

#include "cli/catalog.h"
#include "cli/cli.h"

enum {
	PAGE_WIDTH = 80,
	INDENT = 2,
	COMMAND_COLUMN = 20,
	OPTION_COLUMN = 28,
};

const char *const eb_exit_meanings[] = {
	[EB_EXIT_DONE] = "done",
	[EB_EXIT_FAILED] = "failed",
	[EB_EXIT_USAGE] = "wrong usage",
	[EB_EXIT_NOT_FOUND] = "not found",
	[EB_EXIT_CONFLICT] = "conflict, locked or held",
	[EB_EXIT_NO_SPACE] = "no space",
	[EB_EXIT_DAMAGED] = "damaged data",
	NULL,
};

char *eb_help_usage(const struct eb_command *command)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	eb_buf_printf(&text, "%s%s [OPTIONS]", command->name, command->run ? "" : " COMMAND");
	for (const struct eb_argument *each = command->arguments; each && each->name; each++) {
		bool optional = each->traits & EB_OPTIONAL;

		eb_buf_printf(&text, " %s%s%s%s", optional ? "[" : "", each->name,
			      each->traits & EB_REPEATS ? "..." : "", optional ? "]" : "");
	}
	return eb_strdup(eb_buf_text(&text));
}

char *eb_help_option(const struct eb_option *option)
{
	const char letter[] = { '-', option->letter, ',', ' ', '\0' };

	return eb_format("%s--%s%s%s", option->letter ? letter : "", option->name,
			 option->value ? " " : "", option->value ? option->value : "");
}

char *eb_help_example(const struct eb_example *example)
{
	return eb_format("%s%s", strstr(example->line, "etcdblob ") ? "" : "etcdblob ",
			 example->line);
}

/* The cursor is at column `margin` already. */
static void print_wrapped(const char *text, int margin)
{
	for (int column = margin; *text;) {
		int size = (int)strcspn(text, " \n");

		if (column > margin && column + 1 + size > PAGE_WIDTH) {
			printf("\n%*s", margin, "");
			column = margin;
		}
		column += printf("%s%.*s", column > margin ? " " : "", size, text);
		text += size + (int)strspn(text + size, " ");
		if (*text == '\n') {
			text += strspn(text, "\n");
			printf("\n\n%*s", margin, "");
			column = margin;
		}
	}
	putchar('\n');
}

static void print_item(const char *term, const char *help, int column)
{
	int used = printf("%*s%s", INDENT, "", term);

	if (used + 2 > column) {
		putchar('\n');
		used = 0;
	}
	printf("%*s", column - used, "");
	print_wrapped(help, column);
}

static void print_options(const char *heading, const struct eb_command *command, unsigned groups)
{
	struct eb_option_list options = eb_options_of(command, groups);

	printf("\n%s:\n", heading);
	for (size_t i = 0; i < options.count; i++) {
		EB_AUTO_FREE char *term = eb_help_option(options.items[i]);

		print_item(term, options.items[i]->help, OPTION_COLUMN);
	}
}

static void print_commands(const struct eb_command *commands, const struct eb_command *family)
{
	for (const struct eb_command *each = commands; each && each->name; each++) {
		if (eb_member_word(family, each))
			print_item(each->name, each->summary, COMMAND_COLUMN);
	}
}

static void print_overview(void)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf statuses = { 0 };

	printf("etcdblob - " EB_TAGLINE "\n\nUsage: etcdblob COMMAND [OPTIONS] [ARGUMENTS]\n");
	for (const struct eb_catalog_line *line = eb_catalog; line->heading || line->commands;
	     line++) {
		if (line->heading)
			printf("\n%s:\n", line->heading);
		print_commands(line->commands, NULL);
	}
	print_options("Connection options", NULL, EB_CONNECTION_OPTIONS);
	print_options("Other options", NULL, EB_GENERAL_OPTIONS);
	for (size_t i = 0; eb_exit_meanings[i]; i++)
		eb_buf_printf(&statuses, "%s %zu %s", i ? ";" : "Exit status:", i,
			      eb_exit_meanings[i]);
	eb_buf_printf(&statuses, ".\nRun 'etcdblob COMMAND --help' for a command's own options.");
	putchar('\n');
	print_wrapped(eb_buf_text(&statuses), 0);
}

static void print_details(const struct eb_command *command)
{
	if (command->arguments)
		printf("\nArguments:\n");
	for (const struct eb_argument *each = command->arguments; each && each->name; each++)
		print_item(each->name, each->help, OPTION_COLUMN);
	print_options("Options", command, EB_OWN_OPTIONS | EB_GENERAL_OPTIONS);
	if (command->flags & EB_COMMAND_CONNECTS)
		printf("\nIt also takes the connection options that 'etcdblob --help' lists.\n");
}

void eb_help_print(const struct eb_command *command)
{
	if (!command) {
		print_overview();
		return;
	}

	EB_AUTO_FREE char *usage = eb_help_usage(command);

	printf("Usage: etcdblob %s\n\n", usage);
	print_wrapped(command->description ? command->description : command->summary, 0);
	if (command->run) {
		print_details(command);
	} else {
		printf("\nCommands:\n");
		print_commands(command, command);
	}
	if (command->examples)
		printf("\nExamples:\n");
	for (const struct eb_example *each = command->examples; each && each->line; each++) {
		EB_AUTO_FREE char *line = eb_help_example(each);

		printf("%s  # %s\n  %s\n", each == command->examples ? "" : "\n", each->help, line);
	}
}
