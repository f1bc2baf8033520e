/* job.h - work that has a thread of its own, and runs whenever it is woken or its time comes. */
#pragma once
#include "base/ctx.h"
#include "base/map.h"

struct eb_job;

/* `unsettled` says that namespaces may have come, gone or changed since the last run. Returns how
 * long the job can wait if nothing wakes it; 0: as long as it likes. */
typedef int64_t eb_job_run(const struct eb_ctx *ctx, bool unsettled, void *context);

struct eb_job_work {
	const char *name; /* of its thread */
	eb_job_run *run;
	void (*finish)(void *context); /* on the same thread, after the last run */
	void *context;
	int64_t rest_ms; /* between runs, however often it is woken */
};

/* The first run comes as soon as the job is started. Start every job. */
struct eb_job *eb_job_new(struct eb_job_work work);
void eb_job_start(struct eb_job *job);

/* Safe from any thread. Wakes that come during a run make one more. */
void eb_job_wake(struct eb_job *job, bool unsettled);

/* Interrupts whatever the job waits for in etcd, and returns at once. */
void eb_job_stop(struct eb_job *job);

/* Waits for a stopped job to finish. */
void eb_job_free(struct eb_job *job);

/* Logs a lasting trouble when it starts, and not on every run. All zeros is empty. */
struct eb_log_once {
	struct eb_map earlier;
	struct eb_map current;
};

void eb_log_once_add(const struct eb_ctx *ctx, struct eb_log_once *log_once, const char *format,
		     ...) EB_PRINTF(3, 4);

/* Ends a run: what was not added during it will be logged if it comes again. */
void eb_log_once_turn(struct eb_log_once *log_once);
void eb_log_once_clear(struct eb_log_once *log_once);
