#include <stdio.h>
#include <time.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/catalog.h"
#include "cli/help.h"
#include "config/setting.h"
#include "manual/manual.h"

/* One line of text that roff takes literally; "\n" starts a paragraph with `paragraph`. */
static void print_text(const char *text, const char *paragraph)
{
	(void)fputs("\\&", stdout);
	for (; *text; text++) {
		if (*text == '\n')
			printf("\n%s\n\\&", paragraph);
		else if (*text == '-')
			(void)fputs("\\-", stdout);
		else if (*text == '\\')
			(void)fputs("\\e", stdout);
		else if (*text == '\'')
			(void)fputs("\\(aq", stdout);
		else if (*text == '~')
			(void)fputs("\\(ti", stdout);
		else
			putchar(*text);
	}
	putchar('\n');
}

static void print_item(const char *term, const char *help)
{
	printf(".TP\n.B ");
	print_text(term, "");
	print_text(help, ".IP");
}

static void print_options(const struct eb_command *command, unsigned groups)
{
	struct eb_option_list options = eb_options_of(command, groups);

	for (size_t i = 0; i < options.count; i++) {
		EB_AUTO_FREE char *term = eb_help_option(options.items[i]);

		print_item(term, options.items[i]->help);
	}
}

static void print_command(const struct eb_command *command)
{
	EB_AUTO_FREE char *usage = eb_help_usage(command);

	printf(".SS ");
	print_text(usage, "");
	print_text(command->description ? command->description : command->summary, ".PP");
	for (const struct eb_argument *each = command->arguments; each && each->name; each++)
		print_item(each->name, each->help);
	print_options(command, EB_OWN_OPTIONS);
	for (const struct eb_example *each = command->examples; each && each->line; each++) {
		EB_AUTO_FREE char *line = eb_help_example(each);
		EB_AUTO_FREE char *lead = eb_format("%s:", each->help);

		printf(".PP\n");
		print_text(lead, ".PP");
		printf(".RS 4\n.B ");
		print_text(line, "");
		printf(".RE\n");
	}
}

static void print_commands(void)
{
	for (const struct eb_catalog_line *line = eb_catalog; line->heading || line->commands;
	     line++) {
		if (line->heading) {
			printf(".SH COMMANDS: ");
			for (const char *at = line->heading; *at; at++)
				putchar(toupper((unsigned char)*at));
			putchar('\n');
		}
		for (const struct eb_command *each = line->commands; each && each->name; each++)
			print_command(each);
	}
}

static void print_environment(void)
{
	printf(".SH ENVIRONMENT\n");
	for (enum eb_setting each = 0; each < EB_SETTING_COUNT; each++) {
		EB_AUTO_FREE char *help = eb_format("As --%s", eb_setting_name(each));

		if (eb_setting_variable(each))
			print_item(eb_setting_variable(each), help);
	}
	print_item("ETCDBLOB_CONTEXT", "As --context");
	print_item("ETCDBLOB_ETCD", "The etcd program for private clusters (default: etcd)");
	print_item("ETCDBLOB_RESCUE_LIMIT",
		   "The most that rescued drafts may take (default: 4GiB)");
	printf(".SH FILES\n");
	print_item("$XDG_CONFIG_HOME/etcdblob/config", "Contexts; by default under ~/.config");
	print_item("$XDG_STATE_HOME/etcdblob",
		   "Private clusters, drafts and rescued files; by default under ~/.local/state");
}

/* Packagers set SOURCE_DATE_EPOCH, so that two builds give the same bytes. */
static struct eb_short_text page_date(void)
{
	const char *epoch = getenv("SOURCE_DATE_EPOCH");
	uint64_t seconds = 0;
	struct eb_short_text date = { "" };
	struct tm parts;

	if (!epoch || eb_parse_u64(epoch, &seconds, NULL) < 0)
		seconds = (uint64_t)time(NULL);
	if (gmtime_r(&(time_t){ (time_t)seconds }, &parts))
		(void)strftime(date.text, sizeof(date.text), "%F", &parts);
	return date;
}

void eb_manual_print_man(void)
{
	printf(".TH ETCDBLOB 1 %s \"etcdblob " EB_VERSION "\" \"User Commands\"\n"
	       ".nh\n.ad l\n"
	       ".SH NAME\netcdblob \\- " EB_TAGLINE "\n"
	       ".SH SYNOPSIS\n.B etcdblob\n.I COMMAND\n.RI [ OPTIONS ]\n.RI [ ARGUMENTS ]\n"
	       ".SH DESCRIPTION\n",
	       page_date().text);
	print_text("etcdblob keeps files that are too big for one etcd value as compressed chunks. "
		   "Each save is a generation that appears whole or not at all, and sends only "
		   "what has changed. Files lie in namespaces, which can be mounted.\n"
		   "Options may stand before or after the command and its arguments; -- ends them. "
		   "A SIZE is written like 64MiB or 1.5G, and a TIME like 30s or 1h30m. Data goes "
		   "to standard output, and messages to standard error.",
		   ".PP");
	printf(".SH OPTIONS\n");
	print_text("A flag beats the environment, which beats the config file.", "");
	print_options(NULL, EB_ALL_OPTIONS);
	print_commands();
	printf(".SH EXIT STATUS\n");
	for (size_t i = 0; eb_exit_meanings[i]; i++)
		printf(".TP\n.B %zu\n%s\n", i, eb_exit_meanings[i]);
	print_environment();
	printf(".SH SEE ALSO\n.BR etcdctl (1),\n.BR fusermount3 (1),\n"
	       ".BR mount.fuse.etcdblob (8)\n.PP\n");
	print_text("Guides to the mount, Terraform, security and operations are installed in "
		   "share/doc/etcdblob.",
		   "");
}
