/* pass.h - one thread's way through the namespaces that the agent serves. */
#pragma once
#include "agent/agent.h"
#include "agent/job.h"
#include "sync/report.h"

/* For the last calls to etcd before a connection is closed. */
#define EB_CLOSE_TIMEOUT_MS 200

struct eb_pass {
	const struct eb_agent_config *config;
	struct eb_site *site; /* at home */
	void *context;	      /* for the task */
	struct eb_log_once log_once;
	struct eb_map backup_times; /* namespace -> struct eb_backup_timer */

	/* Of the last run. */
	const struct eb_ctx *ctx;
	int64_t wait_ms; /* as for eb_job_run */
	size_t failures;
	bool backs_up;
};

/* One namespace's share. It reports its own wait through pass->wait_ms. */
typedef int eb_agent_task(struct eb_pass *pass, struct eb_store *store, struct eb_error *err);

eb_agent_task eb_agent_holds;
eb_agent_task eb_agent_collect;
eb_agent_task eb_agent_backup;

struct eb_pass eb_pass_new(const struct eb_agent_config *config);
void eb_pass_clear(struct eb_pass *pass);

/* Lends a namespace, if the agent has its key or may take it for plain. Otherwise, if the pass
 * backs up, notes there that it could not. */
int eb_pass_open(const struct eb_ctx *ctx, struct eb_pass *pass, const char *name,
		 struct eb_store **store, struct eb_error *err);

/* Does a task in each namespace, logging what fails. `rescan` is as for eb_job_run. */
void eb_pass_run(const struct eb_ctx *ctx, struct eb_pass *pass, bool rescan, eb_agent_task *task);

/* Logs what a pass from this namespace did, and its problems. Returns how many were failures. */
size_t eb_log_sync(const struct eb_ctx *ctx, const char *name, const struct eb_sync_report *report,
		   struct eb_log_once *log_once);
