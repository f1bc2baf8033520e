#include <signal.h>

#include "cli/cli.h"
#include "cli/internal.h"
#include "etcd/credentials.h"

static atomic_bool stop;
static atomic_int received;

const struct eb_ctx *const eb_cli_ctx = &(const struct eb_ctx){ .cancel = &stop };

static void on_stop(int number)
{
	received = number;
	stop = true;
}

static void carry_on(int number)
{
	(void)number;
}

void eb_signals_survive_writes(void)
{
	/* Unlike SIG_IGN, a handler is not passed on to the programs that we start. */
	struct sigaction action = { .sa_handler = carry_on, .sa_flags = SA_RESTART };

	sigaction(SIGPIPE, &action, NULL);
	sigaction(SIGXFSZ, &action, NULL);
}

void eb_signals_catch_stop(void)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action = { .sa_handler = on_stop, .sa_flags = (int)SA_RESETHAND };

	for (size_t i = 0; i < EB_COUNT(numbers); i++) {
		struct sigaction before;

		/* One that is ignored, as under nohup, stays ignored. */
		if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	}
}

static void on_hangup(int number)
{
	(void)number;
	eb_credentials_reload();
}

void eb_cli_reload_on_hangup(void)
{
	sigaction(SIGHUP, &(struct sigaction){ .sa_handler = on_hangup, .sa_flags = SA_RESTART },
		  NULL);
}

int eb_signals_received(void)
{
	return received;
}

void eb_signals_die(int number)
{
	(void)signal(number, SIG_DFL);
	(void)raise(number);
}
