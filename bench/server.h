/* server.h - `etcdblob serve`, for a trial. */
#pragma once
#include "bench/trial.h"

#define EB_BENCH_USER "bench"

/* All zeros is none. */
struct eb_trial_server {
	struct eb_child process;
	uint16_t port;
	char *address; /* of EB_TRIAL_FILE */
	char *password;
};

/* Stop it even if this fails. */
int eb_trial_serve(const struct eb_trial *trial, struct eb_trial_server *server,
		   struct eb_error *err);
void eb_trial_server_stop(struct eb_trial_server *server);
