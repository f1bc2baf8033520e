/* postgres.h - a throw-away PostgreSQL with stock settings, behind a link like etcd's. */
#pragma once
#include "bench/trial.h"

/* All zeros is none. */
struct eb_postgres {
	struct eb_child process;
	struct eb_link link;
	char *folder;
	char *url; /* with the password */
};

bool eb_postgres_installed(void);

/* Stop it even if this fails. For root it runs as nobody, who must be able to reach --folder. */
int eb_postgres_start(const struct eb_round *round, struct eb_postgres *postgres,
		      struct eb_error *err);
void eb_postgres_stop(struct eb_postgres *postgres);
