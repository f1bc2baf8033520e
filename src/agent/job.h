/* job.h - a thread, and the items that it is to work on, each at its own time. */
#pragma once
#include "base/ctx.h"
#include "base/map.h"

/* All that was asked for under one key since it last ran. */
struct eb_job_item {
	char *key;
	struct eb_map details; /* a set of texts */
	bool woken;	       /* something changed; otherwise only its time has come */
	int64_t waited_ms;     /* the shortest wait that was asked for */
	int64_t due_ms;
};

/* Set the first six fields, and leave the rest zero. */
struct eb_job {
	const char *name; /* of its thread */

	/* Items that are due together run in the order of their keys. */
	void (*run)(const struct eb_ctx *ctx, const struct eb_job_item *item, void *context);

	/* Before each wait. Returns how long that may last; 0: as long as it likes. */
	int64_t (*tidy)(const struct eb_ctx *ctx, void *context);
	void (*finish)(void *context); /* on the same thread, after the last run */
	void *context;
	int64_t rest_ms; /* between rounds, however often it is woken */

	pthread_t thread;
	atomic_bool stopping;
	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t changed;
	struct eb_map items; /* by key */
};

void eb_job_start(struct eb_job *job);

/* Each has the key run after this wait, or sooner if that was asked for. `detail` may be NULL. Safe
 * from any thread; a call during the key's run makes one more. */
void eb_job_wake(struct eb_job *job, const char *key, const char *detail, int64_t wait_ms);
void eb_job_defer(struct eb_job *job, const char *key, const char *detail, int64_t wait_ms);

/* Wakes every key that waits. */
void eb_job_wake_all(struct eb_job *job);

/* A wait of about this long, so that items that began together drift apart. */
int64_t eb_spread_ms(int64_t wait_ms);

/* Twice the last wait, within bounds. */
int64_t eb_next_retry_ms(int64_t last_ms, int64_t least_ms, int64_t most_ms);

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
