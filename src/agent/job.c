#include "agent/job.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/system.h"

/* Catches up with whatever no watch can tell, such as a key file that has been put right. */
#define LONGEST_WAIT_MS 60000

struct eb_job {
	struct eb_job_work work;
	pthread_t thread;
	atomic_bool stopping;

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t changed;
	bool woken;
	bool unsettled;
};

/* Returns whether the next run is an unsettled one. */
static bool await_turn(struct eb_job *job, int64_t wait_ms)
{
	EB_LOCK_SCOPE(&job->mutex);
	bool is_long = wait_ms <= 0 || wait_ms >= LONGEST_WAIT_MS;
	int64_t now_ms = eb_monotonic_ms();
	int64_t deadline_ms = now_ms + (is_long ? LONGEST_WAIT_MS : wait_ms);

	while (!job->stopping &&
	       eb_cond_wait_until(&job->changed, &job->mutex,
				  job->woken ? now_ms + job->work.rest_ms : deadline_ms))
		continue;

	bool unsettled = job->unsettled || (is_long && !job->woken);

	job->woken = job->unsettled = false;
	return unsettled;
}

static void *run_job(void *argument)
{
	struct eb_job *job = argument;

	for (bool unsettled = true; !job->stopping;)
		unsettled = await_turn(job, job->work.run(EB_CTX_CANCELLED_BY(&job->stopping),
							  unsettled, job->work.context));
	job->work.finish(job->work.context);
	return NULL;
}

struct eb_job *eb_job_new(struct eb_job_work work)
{
	struct eb_job *job = EB_NEW(struct eb_job);

	job->work = work;
	pthread_mutex_init(&job->mutex, NULL);
	pthread_cond_init(&job->changed, NULL);
	return job;
}

void eb_job_start(struct eb_job *job)
{
	job->thread = eb_thread_start(job->work.name, run_job, job);
}

void eb_job_wake(struct eb_job *job, bool unsettled)
{
	EB_LOCK_SCOPE(&job->mutex);

	job->woken = true;
	job->unsettled |= unsettled;
	pthread_cond_signal(&job->changed);
}

void eb_job_stop(struct eb_job *job)
{
	job->stopping = true;
	eb_job_wake(job, false);
}

void eb_job_free(struct eb_job *job)
{
	pthread_join(job->thread, NULL);
	pthread_cond_destroy(&job->changed);
	pthread_mutex_destroy(&job->mutex);
	free(job);
}

void eb_log_once_add(const struct eb_ctx *ctx, struct eb_log_once *log_once, const char *format,
		     ...)
{
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	struct eb_span key = eb_span_text(text);

	if (!eb_map_has(&log_once->earlier, key) && !eb_map_has(&log_once->current, key) &&
	    !eb_ctx_cancelled(ctx))
		eb_log(EB_LOG_WARNING, "%s", text);
	eb_map_put(&log_once->current, key, NULL);
}

void eb_log_once_turn(struct eb_log_once *log_once)
{
	eb_map_clear(&log_once->earlier);
	log_once->earlier = log_once->current;
	log_once->current = (struct eb_map){ 0 };
}

void eb_log_once_clear(struct eb_log_once *log_once)
{
	eb_map_clear(&log_once->earlier);
	eb_map_clear(&log_once->current);
}
