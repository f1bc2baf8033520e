/* The table of commands keeps its own rules. */
#include "cli/cli.h"
#include "cli/help.h"
#include "cli/internal.h"
#include "cli/parse.h"
#include "commands/table.h"
#include "tests/support/support.h"

enum {
	MOST_WORDS = 64
};

static void check_help(const struct eb_command *command, const char *help)
{
	ck_assert_msg(help && *help && help[strlen(help) - 1] != '.',
		      "%s: help is missing or ends in a full stop: %s", command->name, help);
}

START_TEST(each_command_describes_itself)
{
	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each)) {
		ck_assert_ptr_eq(eb_catalog_find(each->name), each);
		check_help(each, each->summary);
		ck_assert_msg(each->description, "%s has no description", each->name);
		ck_assert_msg(each->run ? each->examples != NULL
					: eb_member_word(each, each + 1) != NULL,
			      "%s has neither an example nor members", each->name);
		for (const struct eb_argument *argument = each->arguments;
		     argument && argument->name; argument++)
			check_help(each, argument->help);
	}
}
END_TEST

START_TEST(no_two_options_share_a_letter)
{
	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each)) {
		struct eb_option_list options = eb_options_of(each, EB_ALL_OPTIONS);

		for (size_t i = 0; i < options.count; i++) {
			const struct eb_option *option = options.items[i];

			check_help(each, option->help);
			ck_assert_msg(!option->letter ||
					      eb_option_lettered(&options, option->letter) ==
						      option,
				      "%s: -%c is taken", each->name, option->letter);
		}
	}
}
END_TEST

/* Splits as a shell would, in place, up to the end of the first command. */
static void split(char *line, char *words[MOST_WORDS])
{
	size_t count = 0;

	while (*line && !strchr("|&;<>)#", *line)) {
		char *out = line;
		char quote = 0;

		ck_assert_uint_lt(count + 1, MOST_WORDS);
		words[count++] = out;
		for (; *line && (quote || !strchr(" )", *line)); line++) {
			if (quote ? *line != quote : !strchr("'\"", *line))
				*out++ = *line;
			else if (quote)
				quote = 0;
			else
				quote = *line;
		}
		line += strspn(line, " ");
		*out = '\0';
	}
	words[count] = NULL;
}

static void check_example(const struct eb_command *command, const struct eb_example *example)
{
	EB_CLEANUP(eb_invocation_clear) struct eb_invocation invocation = { 0 };
	EB_AUTO_FREE char *line = eb_help_example(example);
	struct eb_error err = { 0 };
	char *words[MOST_WORDS];

	check_help(command, example->help);
	split(strstr(line, "etcdblob ") + strlen("etcdblob "), words);
	ck_assert_msg(eb_parse_invocation(words, &invocation, &err) == 0, "%s: %s", example->line,
		      eb_error_message(&err).text);
}

START_TEST(each_example_parses)
{
	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each)) {
		for (const struct eb_example *example = each->examples; example && example->line;
		     example++)
			check_example(each, example);
	}
}
END_TEST

START_TEST(each_setting_but_private_is_an_option)
{
	struct eb_option_list options = eb_options_of(NULL, EB_CONNECTION_OPTIONS);
	const char *keys = eb_catalog_find("context")->description;

	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		ck_assert((eb_option_named(&options, eb_setting_name(each)) == NULL) ==
			  (each == EB_SETTING_PRIVATE));
		ASSERT_CONTAINS(keys, eb_setting_name(each));
	}
}
END_TEST

START_TEST(exit_statuses_are_as_promised)
{
	static const int statuses[][2] = {
		{ 0, 0 },
		{ -ETIMEDOUT, 1 },
		{ EB_E_OUTCOME_UNKNOWN, 1 },
		{ EB_E_CHUNKS_LOST, 1 },
		{ EB_E_TOO_NEW, 1 },
		{ -EACCES, 1 },
		{ -ENOKEY, 1 },
		{ -EINVAL, 2 },
		{ -ENAMETOOLONG, 2 },
		{ -ENOENT, 3 },
		{ EB_E_CONFLICT, 4 },
		{ EB_E_CONTENDED, 4 },
		{ EB_E_COLLECTED, 4 },
		{ EB_E_NAMESPACE_GONE, 4 },
		{ EB_E_CLAIMED, 4 },
		{ EB_E_NOT_REGULAR, 4 },
		{ -EEXIST, 4 },
		{ EB_E_LOCKED, 4 },
		{ -ENOLCK, 4 },
		{ EB_E_HELD, 4 },
		{ EB_E_HOLD_CYCLE, 4 },
		{ -ENOSPC, 5 },
		{ EB_E_CORRUPT, 6 },
	};

	for (size_t i = 0; i < EB_COUNT(statuses); i++)
		ck_assert_int_eq(eb_exit_status_of(statuses[i][0]), statuses[i][1]);
}
END_TEST

START_TEST(each_remedy_has_a_text)
{
	for (int remedy = EB_REMEDY_NONE + 1; remedy < EB_REMEDY_COUNT; remedy++)
		ck_assert_msg(eb_cli_remedies[remedy] && *eb_cli_remedies[remedy],
			      "remedy %d has no text in src/cli/remedies.c", remedy);
}
END_TEST

__attribute__((constructor)) static void use_commands(void)
{
	eb_catalog = eb_commands;
}

TEST_SUITE("commands", each_command_describes_itself, no_two_options_share_a_letter,
	   each_example_parses, each_setting_but_private_is_an_option,
	   exit_statuses_are_as_promised, each_remedy_has_a_text)
