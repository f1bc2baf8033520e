/* internal.h - what the framework's own files share. Commands use cli.h. */
#pragma once
#include "cli/parse.h"
#include "config/target.h"

struct eb_cli {
	struct eb_invocation invocation;
	bool resolved;
	struct eb_target target;
	struct eb_etcd *etcd;
	struct eb_store *store;
};

/* The core's remedies, in the words of the command line. */
extern const char *const eb_cli_remedies[EB_REMEDY_COUNT];

/* Closes what connect.c opened. */
void eb_cli_disconnect(struct eb_cli *cli);

/* Makes a write to a closed pipe fail with EPIPE, and one past the size limit with EFBIG. */
void eb_signals_survive_writes(void);

/* Makes SIGINT, SIGTERM and SIGHUP cancel eb_cli_ctx. */
void eb_signals_catch_stop(void);

/* The signal that set the flag, or 0. */
int eb_signals_received(void);

/* Ends the process by this signal, which tells a shell to stop its loop or pipeline too. */
void eb_signals_die(int number);
