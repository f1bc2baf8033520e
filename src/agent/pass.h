/* pass.h - one thread's way through the namespaces that the agent serves. */
#pragma once
#include "agent/agent.h"
#include "agent/job.h"
#include "sync/report.h"

struct eb_round {
	const struct eb_agent_config *config;
	struct eb_site *site; /* at home */
	struct eb_troubles troubles;
	struct eb_map backup_times; /* namespace -> int64_t, a schedule's not_before_ms */

	/* Of the last run. */
	const struct eb_ctx *ctx;
	int64_t wait_ms; /* as for eb_job_run */
	size_t failures;
};

/* One namespace's share. It reports its own wait through round->wait_ms. */
typedef int eb_duty(struct eb_round *round, struct eb_store *store, void *context,
		    struct eb_error *err);

eb_duty eb_duty_holds;
eb_duty eb_duty_collect;
eb_duty eb_duty_backup;

struct eb_round eb_round_new(const struct eb_agent_config *config);
void eb_round_clear(struct eb_round *round);

/* Does a duty in each namespace, logging what fails. `unsettled` is as for eb_job_run. */
void eb_round_run(const struct eb_ctx *ctx, struct eb_round *round, bool unsettled, eb_duty *duty,
		  void *context);

/* Logs what a pass from this namespace did, and its troubles. Returns how many were failures. */
size_t eb_log_sync(const struct eb_ctx *ctx, const char *name, const struct eb_sync_report *report,
		   struct eb_troubles *troubles);
