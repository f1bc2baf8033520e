/* job.h - work that has a thread of its own, and runs whenever it is woken or its time comes. */
#pragma once
#include "base/ctx.h"
#include "base/map.h"

/* `rescan` says that namespaces may have come, gone or changed since the last run. Returns how
 * long the job can wait if nothing wakes it; 0: as long as it likes. */
typedef int64_t eb_job_run(const struct eb_ctx *ctx, bool rescan, void *context);

/* Set the first five fields, and leave the rest zero. */
struct eb_job {
	const char *name; /* of its thread */
	eb_job_run *run;
	void (*finish)(void *context); /* on the same thread, after the last run */
	void *context;
	int64_t rest_ms; /* between runs, however often it is woken */

	pthread_t thread;
	atomic_bool stopping;
	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t changed;
	bool woken;
	bool rescan;
};

/* The first run comes at once. */
void eb_job_start(struct eb_job *job);

/* Safe from any thread. Wakes that come during a run make one more. */
void eb_job_wake(struct eb_job *job, bool rescan);

/* Interrupts whatever the job waits for in etcd, and returns at once. */
void eb_job_stop(struct eb_job *job);

/* Waits for a stopped job to finish. */
void eb_job_join(struct eb_job *job);

/* Logs a lasting problem when it starts, and not on every run. All zeros is empty. */
struct eb_log_once {
	struct eb_map earlier;
	struct eb_map current;
};

void eb_log_once_add(const struct eb_ctx *ctx, struct eb_log_once *log_once, const char *format,
		     ...) EB_PRINTF(3, 4);

/* Ends a run: what was not added during it will be logged if it comes again. */
void eb_log_once_turn(struct eb_log_once *log_once);
void eb_log_once_clear(struct eb_log_once *log_once);
