#include "agent/job.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/system.h"

/* Catches up with whatever no watch can tell, such as a key file that has been put right. */
#define LONGEST_WAIT_MS 60000

/* Returns whether the next run must rescan. */
static bool await_turn(struct eb_job *job, int64_t wait_ms)
{
	EB_LOCK_SCOPE(&job->mutex);
	bool is_long = wait_ms <= 0 || wait_ms >= LONGEST_WAIT_MS;
	int64_t now_ms = eb_monotonic_ms();
	int64_t deadline_ms = now_ms + (is_long ? LONGEST_WAIT_MS : wait_ms);

	while (!job->stopping &&
	       eb_cond_wait_until(&job->changed, &job->mutex,
				  job->woken ? now_ms + job->rest_ms : deadline_ms))
		continue;

	bool rescan = job->rescan || (is_long && !job->woken);

	job->woken = job->rescan = false;
	return rescan;
}

static void *run_job(void *argument)
{
	struct eb_job *job = argument;

	for (bool rescan = true; !job->stopping;)
		rescan = await_turn(
			job, job->run(EB_CTX_CANCELLED_BY(&job->stopping), rescan, job->context));
	job->finish(job->context);
	return NULL;
}

void eb_job_start(struct eb_job *job)
{
	pthread_mutex_init(&job->mutex, NULL);
	pthread_cond_init(&job->changed, NULL);
	job->thread = eb_thread_start(job->name, run_job, job);
}

void eb_job_wake(struct eb_job *job, bool rescan)
{
	EB_LOCK_SCOPE(&job->mutex);

	job->woken = true;
	job->rescan |= rescan;
	pthread_cond_signal(&job->changed);
}

void eb_job_stop(struct eb_job *job)
{
	job->stopping = true;
	eb_job_wake(job, false);
}

void eb_job_join(struct eb_job *job)
{
	pthread_join(job->thread, NULL);
	pthread_cond_destroy(&job->changed);
	pthread_mutex_destroy(&job->mutex);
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
