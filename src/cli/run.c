#include "cli/run.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/help.h"
#include "cli/internal.h"
#include "cli/output.h"

static int run_command(struct eb_cli *cli, struct eb_error *err)
{
	const struct eb_command *command = cli->invocation.command;
	const char *level_text = eb_cli_value(cli, "log-level");
	enum eb_log_level level = eb_cli_log_level(cli);
	int r = level_text ? eb_log_parse_level(level_text, &level, err) : 0;

	if (r < 0)
		return eb_error_wrap(err, r, "--log-level");
	eb_log_setup(level, EB_LOG_TO_STDERR);
	if (!(command->flags & EB_COMMAND_OWN_SIGNALS))
		eb_signals_catch_stop();
	return command->run(cli, err);
}

static int run(struct eb_cli *cli, char *const *words, struct eb_error *err)
{
	int r = eb_parse_invocation(words, &cli->invocation, err);

	if (r < 0)
		return r;
	if (eb_cli_has(cli, "help"))
		eb_help_print(cli->invocation.command);
	else if (eb_cli_has(cli, "version"))
		eb_print("etcdblob %s", EB_VERSION);
	else
		return run_command(cli, err);
	return 0;
}

static int flush_output(struct eb_error *err)
{
	errno = 0;
	if (fflush(stdout) != 0 || ferror(stdout))
		return eb_error_errno(err, "cannot write the output");
	return 0;
}

static void report(int code, struct eb_error *err)
{
	bool unsaid = code == EB_E_OUTCOME_UNKNOWN && !strstr(err->cause, "outcome unknown");

	err->code = code;
	eb_remark("etcdblob: %s%s", eb_error_message(err).text,
		  unsaid ? "; outcome unknown: check whether the change was made" : "");
}

int eb_cli_run(char *const *words)
{
	struct eb_cli cli = { 0 };
	struct eb_error err = { 0 };

	eb_remedies_use(eb_cli_remedies);
	eb_signals_survive_writes();

	int r = run(&cli, words, &err);
	int flushed = flush_output(r < 0 ? NULL : &err);

	if (r >= 0 && flushed < 0)
		r = flushed;
	if (r < 0 && r != -EPIPE)
		report(r, &err);
	eb_cli_disconnect(&cli);
	eb_invocation_clear(&cli.invocation);
	if (r == -EPIPE)
		eb_signals_die(SIGPIPE);
	if (r == -EINTR && eb_signals_received())
		eb_signals_die(eb_signals_received());
	return r > 0 ? r : (int)eb_exit_status_of(r);
}
