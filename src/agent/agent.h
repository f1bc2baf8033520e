/* agent.h - run sync, pending deletions, collection, scrubs and scheduled backups.
 *
 * The agent has no state but what is in etcd, and each thing that it does is conditional on what it
 * read. So it may be killed at any moment, and any number may run at once.
 */
#pragma once
#include "backup/schedule.h"
#include "sync/site.h"

/* Borrows everything. */
struct eb_agent_config {
	struct eb_home home;
	bool all_namespaces; /* else only the one that home names */
	const struct eb_backup_schedule *backups;
	const char *metrics;			 /* the HOST:PORT to serve them on, or NULL */
	const struct eb_etcd_config *connection; /* home's, for its certificates */
};

/* Does all that is due, and fails if any of it did; the log says what. */
int eb_agent_once(const struct eb_ctx *ctx, const struct eb_agent_config *config,
		  struct eb_error *err);

/* Follows etcd until it is stopped. Fails only at the start, for what waiting will not mend. */
int eb_agent_run(const struct eb_ctx *ctx, const struct eb_agent_config *config,
		 struct eb_error *err);
