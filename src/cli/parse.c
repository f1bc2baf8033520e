/* Options may come before the command, and only the command says which of them take a value. So
 * each command in turn reads the words by its own options, and the one that finds its own name
 * there is chosen. */
#include "cli/parse.h"

#include <errno.h>
#include <string.h>

#include "base/buf.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "cli/catalog.h"

struct scanner {
	char *const *words;
	struct eb_option_list options;
	char *letters; /* what is left of a word such as -rf */
	bool only_arguments;
};

struct token {
	enum {
		TOKEN_END,
		TOKEN_ARGUMENT,
		TOKEN_OPTION,
		TOKEN_UNKNOWN,
	} kind;
	const struct eb_option *option;
	char *text; /* the argument, the option's value or NULL, or the word of an unknown option */
};

static struct scanner scanner_for(const struct eb_command *command, char *const *words)
{
	return (struct scanner){ .words = words,
				 .options = eb_options_of(command, EB_ALL_OPTIONS) };
}

static char *next_word(struct scanner *scanner)
{
	return *scanner->words ? *scanner->words++ : NULL;
}

static struct token scan_letter(struct scanner *scanner)
{
	const struct eb_option *option = eb_option_lettered(&scanner->options, *scanner->letters);
	char *rest = scanner->letters + 1;

	scanner->letters = option && !option->value && *rest ? rest : NULL;
	if (!option)
		return (struct token){ TOKEN_UNKNOWN, NULL, scanner->words[-1] };
	if (!option->value)
		return (struct token){ TOKEN_OPTION, option, NULL };
	return (struct token){ TOKEN_OPTION, option,
			       *rest ? rest + (*rest == '=') : next_word(scanner) };
}

static struct token scan_long(struct scanner *scanner, char *word)
{
	char *equals = strchr(word, '=');
	EB_AUTO_FREE char *name = eb_must(strndup(word + 2, strcspn(word + 2, "=")));
	const struct eb_option *option = eb_option_named(&scanner->options, name);

	if (!option)
		return (struct token){ TOKEN_UNKNOWN, NULL, word };
	if (equals)
		return (struct token){ TOKEN_OPTION, option, equals + 1 };
	return (struct token){ TOKEN_OPTION, option, option->value ? next_word(scanner) : NULL };
}

/* "-namespace x" would otherwise mean the namespace "amespace". */
static bool lacks_a_dash(const struct scanner *scanner, const char *word)
{
	EB_AUTO_FREE char *name = eb_must(strndup(word + 1, strcspn(word + 1, "=")));

	return eb_option_named(&scanner->options, name) != NULL;
}

static struct token scan(struct scanner *scanner)
{
	if (scanner->letters)
		return scan_letter(scanner);

	char *word = next_word(scanner);

	if (word && !scanner->only_arguments && strcmp(word, "--") == 0) {
		scanner->only_arguments = true;
		word = next_word(scanner);
	}
	if (!word)
		return (struct token){ TOKEN_END, NULL, NULL };
	if (scanner->only_arguments || word[0] != '-' || word[1] == '\0')
		return (struct token){ TOKEN_ARGUMENT, NULL, word };
	if (word[1] == '-')
		return scan_long(scanner, word);
	if (lacks_a_dash(scanner, word))
		return (struct token){ TOKEN_UNKNOWN, NULL, word };
	scanner->letters = word + 1;
	return scan_letter(scanner);
}

static size_t words_in(const char *name)
{
	return strchr(name, ' ') ? 2 : 1;
}

/* 0 unless the first arguments are the command's name. Knowing every option before them counts
 * for more than a longer name. */
static size_t fit(const struct eb_command *command, char *const *words)
{
	struct scanner scanner = scanner_for(command, words);
	size_t score = 4 + words_in(command->name);

	for (const char *name = command->name; *name;) {
		struct token token = scan(&scanner);
		size_t size = strcspn(name, " ");

		if (token.kind == TOKEN_END)
			return 0;
		if (token.kind == TOKEN_UNKNOWN)
			score = words_in(command->name);
		if (token.kind != TOKEN_ARGUMENT)
			continue;
		if (strlen(token.text) != size || strncmp(token.text, name, size) != 0)
			return 0;
		name += size + (name[size] == ' ');
	}
	return score;
}

static const struct eb_command *best_fit(char *const *words)
{
	const struct eb_command *best = NULL;
	size_t best_score = 0;

	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each)) {
		size_t score = fit(each, words);

		if (score > best_score) {
			best = each;
			best_score = score;
		}
	}
	return best;
}

static int see_help(const struct eb_command *command, struct eb_error *err, const char *problem)
{
	return eb_error_set(err, -EINVAL, "%s; see 'etcdblob %s%s--help'", problem,
			    command ? command->name : "", command ? " " : "");
}

static char *members_of(const struct eb_command *family)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf list = { 0 };

	for (const struct eb_command *each = family; each->name; each++) {
		if (eb_member_word(family, each))
			eb_buf_printf(&list, "%s%s", list.size ? ", " : "",
				      eb_member_word(family, each));
	}
	return eb_strdup(eb_buf_text(&list));
}

/* What other tools call the same thing. */
static const char *usual_name(const char *word)
{
	static const char *const names[][2] = {
		{ "list", "ls" },	    { "dir", "ls" },	{ "remove", "rm" },
		{ "delete", "rm" },	    { "del", "rm" },	{ "move", "mv" },
		{ "rename", "mv" },	    { "cat", "get" },	{ "download", "get" },
		{ "upload", "put" },	    { "cp", "put" },	{ "log", "history" },
		{ "namespace", "ns" },	    { "info", "stat" }, { "unmount", "umount" },
		{ "version", "--version" },
	};

	for (size_t i = 0; i < EB_COUNT(names); i++) {
		if (strcmp(word, names[i][0]) == 0)
			return names[i][1];
	}
	return word;
}

int eb_unknown_command(const struct eb_command *family, const char *word, struct eb_error *err)
{
	struct eb_suggestion suggestion = { .typed = usual_name(word) };
	EB_AUTO_FREE char *before = family ? eb_format("%s ", family->name) : eb_strdup("");
	EB_AUTO_FREE char *problem = eb_format("unknown command '%s%s'", before, word);

	if (!family)
		eb_suggest(&suggestion, "--version");
	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each)) {
		if (eb_member_word(family, each))
			eb_suggest(&suggestion, eb_member_word(family, each));
	}
	if (suggestion.best)
		return eb_error_set(err, -EINVAL, "%s; did you mean '%s%s'?", problem, before,
				    suggestion.best);
	return see_help(family, err, problem);
}

static int unknown_option(const struct eb_command *command, const char *word, struct eb_error *err)
{
	struct eb_option_list options = eb_useful_options_of(command);
	EB_AUTO_FREE char *name = eb_must(strndup(word, strcspn(word, "="))); /* not its value */
	EB_AUTO_FREE char *problem = eb_format("unknown option '%s'", name);
	struct eb_suggestion suggestion = { .typed = name + strspn(name, "-") };

	for (size_t i = 0; i < options.count; i++)
		eb_suggest(&suggestion, options.items[i]->name);
	if (suggestion.best)
		return eb_error_set(err, -EINVAL, "%s; did you mean '--%s'?", problem,
				    suggestion.best);
	return see_help(command, err, problem);
}

int eb_invocation_add(struct eb_invocation *invocation, const struct eb_option *option,
		      const char *value, struct eb_error *err)
{
	if (option->value && !value)
		return eb_error_set(err, -EINVAL, "--%s needs a value: --%s %s", option->name,
				    option->name, option->value);
	if (!option->value && value)
		return eb_error_set(err, -EINVAL, "--%s takes no value", option->name);
	EB_PUSH(invocation->options, invocation->option_count,
		(struct eb_given){ option, eb_strdup(value) });
	return 0;
}

/* Reads every word, even after a fault, so that --help is always seen. Skips `naming` arguments. */
static int read_words(char *const *words, size_t naming, struct eb_invocation *invocation,
		      struct eb_error *err)
{
	struct scanner scanner = scanner_for(invocation->command, words);
	int result = 0;

	for (struct token token = scan(&scanner); token.kind != TOKEN_END; token = scan(&scanner)) {
		struct eb_error *first = result == 0 ? err : NULL;
		int r = 0;

		if (token.kind == TOKEN_ARGUMENT && naming > 0)
			naming--;
		else if (token.kind == TOKEN_ARGUMENT)
			EB_PUSH(invocation->arguments, invocation->argument_count, token.text);
		else if (token.kind == TOKEN_UNKNOWN)
			r = unknown_option(invocation->command, token.text, first);
		else
			r = eb_invocation_add(invocation, token.option, token.text, first);
		if (token.option && token.text && (token.option->traits & EB_SECRET))
			memset(token.text, 'x', strlen(token.text));
		result = result < 0 ? result : r;
	}
	return result;
}

static int check_arguments(const struct eb_invocation *invocation, struct eb_error *err)
{
	const struct eb_command *command = invocation->command;
	EB_AUTO_FREE char *problem = NULL;
	size_t taken = 0;

	for (const struct eb_argument *each = command->arguments; each && each->name; each++) {
		if ((each->traits & EB_OPTIONAL) && each[1].name &&
		    !(each[1].traits & EB_OPTIONAL) && invocation->argument_count < taken + 2)
			continue; /* the last word is for the argument that must be given */
		if (taken == invocation->argument_count && !(each->traits & EB_OPTIONAL)) {
			problem = eb_format("%s needs %s", command->name, each->name);
			return see_help(command, err, problem);
		}
		taken = each->traits & EB_REPEATS ? invocation->argument_count
						  : EB_MIN(taken + 1, invocation->argument_count);
	}
	if (taken == invocation->argument_count)
		return 0;
	problem = eb_format("unexpected argument '%s'", invocation->arguments[taken]);
	return see_help(command, err, problem);
}

static size_t count_arguments(const struct eb_command *command, char *const *words)
{
	struct scanner scanner = scanner_for(command, words);
	size_t count = 0;

	for (struct token token = scan(&scanner); token.kind != TOKEN_END; token = scan(&scanner))
		count += token.kind == TOKEN_ARGUMENT;
	return count;
}

/* The word that was meant to name a command, unless it may be an unknown option's value. */
static const char *stray_word(const struct eb_command *family, char *const *words)
{
	struct scanner scanner = scanner_for(family, words);
	size_t skipped = family ? 1 : 0;
	bool doubtful = false;

	for (struct token token = scan(&scanner); token.kind != TOKEN_END; token = scan(&scanner)) {
		if (token.kind == TOKEN_ARGUMENT && skipped-- == 0)
			return doubtful ? NULL : token.text;
		doubtful = token.kind == TOKEN_UNKNOWN && !strchr(token.text, '=') &&
			   strcmp(token.text, "--json") != 0;
	}
	return NULL;
}

static int no_command(const struct eb_command *family, struct eb_error *err)
{
	if (!family)
		return see_help(NULL, err, "no command given");

	EB_AUTO_FREE char *members = members_of(family);

	return eb_error_set(err, -EINVAL, "%s needs one of: %s", family->name, members);
}

int eb_parse_invocation(char *const *words, struct eb_invocation *invocation, struct eb_error *err)
{
	const struct eb_command *named = best_fit(words);
	const struct eb_command *member = named ? eb_default_member(named) : NULL;

	*invocation = (struct eb_invocation){ .command = named };
	if (member && count_arguments(member, words) == 1)
		invocation->command = member;

	bool runs = invocation->command && invocation->command->run;
	const char *stray = runs ? NULL : stray_word(named, words);

	if (stray)
		return eb_unknown_command(named, stray, err);

	int r = read_words(words, named ? words_in(named->name) : 0, invocation, err);

	if (eb_invocation_find(invocation, "help", 0) ||
	    eb_invocation_find(invocation, "version", 0)) {
		invocation->command = named;
		return 0;
	}
	if (r < 0)
		return r;
	return runs ? check_arguments(invocation, err) : no_command(named, err);
}

const struct eb_given *eb_invocation_find(const struct eb_invocation *invocation, const char *name,
					  size_t index)
{
	for (size_t i = 0; i < invocation->option_count; i++) {
		if (strcmp(invocation->options[i].option->name, name) == 0 && index-- == 0)
			return &invocation->options[i];
	}
	return NULL;
}

void eb_invocation_clear(struct eb_invocation *invocation)
{
	for (size_t i = 0; i < invocation->option_count; i++)
		eb_secret_set(&invocation->options[i].value, NULL);
	free(invocation->options);
	free(invocation->arguments);
	*invocation = (struct eb_invocation){ 0 };
}
