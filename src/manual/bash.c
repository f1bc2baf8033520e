/* The script is a function that describes each command, and a fixed part that walks the line. It
 * does not need the bash-completion package. */
#include <stdio.h>

#include "cli/catalog.h"
#include "manual/manual.h"

static const char walker[] =
	"_etcdblob_offer() {\n"
	"	local choices=$1\n"
	"	case $choices in\n"
	"	@file) compopt -o default 2>/dev/null; return 0 ;;\n"
	"	@folder) compopt -o dirnames 2>/dev/null; return 0 ;;\n"
	"	@none) return 0 ;;\n"
	"	@context) choices=$(etcdblob context ls 2>/dev/null | awk 'NR > 1 { print $1 }') "
	";;\n"
	"	esac\n"
	"	mapfile -t COMPREPLY < <(compgen -W \"${choices//|/ }\" -- \"$2\")\n"
	"}\n"
	"\n"
	"_etcdblob() {\n"
	"	local -A takes\n"
	"	local -a words arguments\n"
	"	local members options rest word command='' pending='' ended='' position=0\n"
	"	# COMP_WORDS is split at = and : too. The dot keeps an empty last word.\n"
	"	# shellcheck disable=SC2162\n"
	"	read -a words <<<\"${COMP_LINE:0:COMP_POINT}.\"\n"
	"	local current=${words[-1]%.}\n"
	"	COMPREPLY=()\n"
	"	_etcdblob_describe ''\n"
	"	for word in \"${words[@]:1:${#words[@]}-2}\"; do\n"
	"		if [[ $pending ]]; then\n"
	"			pending=\n"
	"		elif [[ ! $ended && $word == -- ]]; then\n"
	"			ended=yes\n"
	"		elif [[ ! $ended && $word == -?* ]]; then\n"
	"			pending=${takes[$word]-}\n"
	"		elif [[ $members ]]; then\n"
	"			command+=${command:+ }$word\n"
	"			_etcdblob_describe \"$command\"\n"
	"		else\n"
	"			position=$((position + 1))\n"
	"		fi\n"
	"	done\n"
	"	if [[ $pending ]]; then\n"
	"		_etcdblob_offer \"$pending\" \"$current\"\n"
	"	elif [[ ! $ended && $current == --*=* ]]; then\n"
	"		_etcdblob_offer \"${takes[${current%%=*}]-@none}\" \"${current#*=}\"\n"
	"	elif [[ ! $ended && $current == -* ]]; then\n"
	"		_etcdblob_offer \"$options\" \"$current\"\n"
	"	else\n"
	"		_etcdblob_offer \"${members:-${arguments[position]-$rest}}\" \"$current\"\n"
	"	fi\n"
	"}\n"
	"\n"
	"complete -F _etcdblob etcdblob\n";

static const char *offer_for(const char *placeholder, unsigned traits)
{
	if (traits & EB_LOCAL_FILE)
		return "@file";
	if (traits & EB_LOCAL_FOLDER)
		return "@folder";
	if (traits & EB_CONTEXT_NAME)
		return "@context";
	return eb_is_choice(placeholder) ? placeholder : "@none";
}

static void print_options(const struct eb_command *command)
{
	struct eb_option_list options = eb_useful_options_of(command);

	printf("\t\toptions='");
	for (size_t i = 0; i < options.count; i++)
		printf("%s--%s", i ? " " : "", options.items[i]->name);
	printf("'\n\t\ttakes=(");
	options = eb_options_of(command, EB_ALL_OPTIONS);
	for (size_t i = 0; i < options.count; i++) {
		const struct eb_option *option = options.items[i];

		if (option->value)
			printf(" [--%s]='%s'", option->name,
			       offer_for(option->value, option->traits));
		if (option->value && option->letter)
			printf(" [-%c]='%s'", option->letter,
			       offer_for(option->value, option->traits));
	}
	printf(" )\n");
}

static void print_case(const struct eb_command *subject)
{
	const char *rest = "@none";

	printf("\t'%s')\n\t\tmembers='", subject ? subject->name : "");
	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each)) {
		if (eb_member_word(subject, each))
			printf("%s ", eb_member_word(subject, each));
	}
	printf("'\n\t\targuments=(");
	for (const struct eb_argument *each = subject ? subject->arguments : NULL;
	     each && each->name; each++) {
		printf(" '%s'", offer_for(each->name, each->traits));
		if (each->traits & EB_REPEATS)
			rest = offer_for(each->name, each->traits);
	}
	printf(" ) rest='%s'\n", rest);
	print_options(subject);
	printf("\t\t;;\n");
}

void eb_manual_print_bash(void)
{
	printf("# bash completion for etcdblob, written by 'etcdblob completion bash'.\n\n"
	       "_etcdblob_describe() {\n\tcase $1 in\n");
	print_case(NULL);
	for (const struct eb_command *each = eb_catalog_next(NULL); each;
	     each = eb_catalog_next(each))
		print_case(each);
	printf("\t*) members='' arguments=() rest=@none ;;\n\tesac\n}\n\n%s", walker);
}
