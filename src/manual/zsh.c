/* The script is a function that describes each command, and a fixed part that takes the command's
 * words out of the line and leaves the rest to _arguments. */
#include <stdio.h>

#include "cli/catalog.h"
#include "manual/manual.h"

static const char walker[] =
	"_etcdblob_contexts() {\n"
	"	compadd \"$@\" -- ${${${(f)\"$(etcdblob context ls 2>/dev/null)\"}[2,-1]}%% *}\n"
	"}\n"
	"\n"
	"_etcdblob_members() {\n"
	"	_describe -t commands command members\n"
	"}\n"
	"\n"
	"_etcdblob() {\n"
	"	local -a members valued specs\n"
	"	local command='' at=2\n"
	"	_etcdblob_describe ''\n"
	"	while (( $#members && at < CURRENT )); do\n"
	"		if (( ${valued[(Ie)$words[at]]} )); then\n"
	"			(( at += 2 ))\n"
	"		elif [[ $words[at] == -* ]]; then\n"
	"			(( at += 1 ))\n"
	"		else\n"
	"			command+=${command:+ }$words[at]\n"
	"			words[at]=()\n"
	"			(( CURRENT -= 1 ))\n"
	"			_etcdblob_describe $command\n"
	"		fi\n"
	"	done\n"
	"	(( $#members )) && specs+=('1: :_etcdblob_members')\n"
	"	_arguments -s -S : $specs\n"
	"}\n"
	"\n"
	"if [[ $zsh_eval_context[-1] == loadautofunc ]]; then\n"
	"	_etcdblob \"$@\"\n"
	"else\n"
	"	compdef _etcdblob etcdblob\n"
	"fi\n";

/* Within single quotes, and with a backslash before each of `special`. */
static void print_quoted(const char *text, const char *special)
{
	for (; *text; text++) {
		if (*text == '\'')
			(void)fputs("'\\''", stdout);
		else
			printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
	}
}

static void print_value(const char *placeholder, unsigned traits)
{
	putchar(':');
	print_quoted(placeholder, ":\\");
	putchar(':');
	if (traits & EB_LOCAL_FILE) {
		printf("_files");
	} else if (traits & EB_LOCAL_FOLDER) {
		printf("_files -/");
	} else if (traits & EB_CONTEXT_NAME) {
		printf("_etcdblob_contexts");
	} else if (eb_is_choice(placeholder)) {
		putchar('(');
		for (const char *at = placeholder; *at; at++)
			putchar(*at == '|' ? ' ' : *at);
		putchar(')');
	} else {
		putchar(' ');
	}
}

static void print_option(const struct eb_option *option, bool by_letter)
{
	printf("\t\t\t'%s", option->traits & EB_REPEATS ? "*" : "");
	if (by_letter)
		printf("-%c%s[", option->letter, option->value ? "+" : "");
	else
		printf("--%s%s[", option->name, option->value ? "=" : "");
	print_quoted(option->help, "[]:\\");
	putchar(']');
	if (option->value)
		print_value(option->value, option->traits);
	printf("'\n");
}

static void print_specs(const struct eb_command *command)
{
	struct eb_option_list options = eb_useful_options_of(command);

	printf("\t\tspecs=(\n");
	for (size_t i = 0; i < options.count; i++) {
		print_option(options.items[i], false);
		if (options.items[i]->letter)
			print_option(options.items[i], true);
	}
	for (const struct eb_argument *each = command ? command->arguments : NULL;
	     each && each->name; each++) {
		const char *optional = each->traits & EB_OPTIONAL ? ":" : "";

		printf("\t\t\t'%s", each->traits & EB_REPEATS ? "*" : optional);
		print_value(each->name, each->traits);
		printf("'\n");
	}
	printf("\t\t)\n");
}

static void print_case(const struct eb_command *subject)
{
	printf("\t'%s')\n\t\tmembers=(", subject ? subject->name : "");
	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each)) {
		if (!eb_member_word(subject, each))
			continue;
		printf("\n\t\t\t'%s:", eb_member_word(subject, each));
		print_quoted(each->summary, "");
		putchar('\'');
	}
	printf(")\n");
	print_specs(subject);
	printf("\t\t;;\n");
}

void eb_manual_print_zsh(void)
{
	struct eb_option_list shared = eb_options_of(NULL, EB_ALL_OPTIONS);

	printf("#compdef etcdblob\n# Written by 'etcdblob completion zsh'.\n\n"
	       "_etcdblob_describe() {\n\tvalued=(");
	for (size_t i = 0; i < shared.count; i++) {
		if (shared.items[i]->value)
			printf(" --%s", shared.items[i]->name);
		if (shared.items[i]->value && shared.items[i]->letter)
			printf(" -%c", shared.items[i]->letter);
	}
	printf(" )\n\tcase $1 in\n");
	print_case(NULL);
	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each))
		print_case(each);
	printf("\t*) members=() ;;\n\tesac\n}\n\n%s", walker);
}
