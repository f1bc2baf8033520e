#include "agent/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/system.h"

#define LONGEST_WAIT_MS 3600000

static void item_free(void *value)
{
	struct eb_job_item *item = value;

	eb_map_clear(&item->details);
	free(item->key);
	free(item);
}

static int by_key(const void *a, const void *b)
{
	return strcmp((*(struct eb_job_item *const *)a)->key,
		      (*(struct eb_job_item *const *)b)->key);
}

/* Waits until items are due, or the deadline. */
static struct eb_job_item **take_due(struct eb_job *job, int64_t not_before_ms, int64_t deadline_ms,
				     size_t *count)
{
	EB_LOCK_SCOPE(&job->mutex);
	struct eb_job_item **due = NULL;

	while (!job->stopping && eb_cond_wait_until(&job->changed, &job->mutex, not_before_ms))
		continue;
	while (!job->stopping) {
		int64_t now_ms = eb_monotonic_ms();
		int64_t next_ms = deadline_ms;

		for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&job->items, &cursor);) {
			struct eb_job_item *item = cursor.value;

			next_ms = EB_MIN(next_ms, item->due_ms);
			if (item->due_ms <= now_ms)
				EB_PUSH(due, *count, eb_map_remove(&job->items, cursor.key));
		}
		if (next_ms <= now_ms)
			break;
		eb_cond_wait_until(&job->changed, &job->mutex, next_ms);
	}
	if (due)
		qsort(due, *count, sizeof(void *), by_key);
	return due;
}

static void *run_job(void *argument)
{
	struct eb_job *job = argument;
	const struct eb_ctx *ctx = EB_CTX_CANCELLED_BY(&job->stopping);

	for (int64_t rest_ms = 0; !job->stopping;) {
		int64_t wait_ms = job->tidy(ctx, job->context);
		int64_t now_ms = eb_monotonic_ms();
		size_t count = 0;
		EB_AUTO_FREE struct eb_job_item **due =
			take_due(job, now_ms + rest_ms,
				 now_ms + (wait_ms > 0 ? wait_ms : LONGEST_WAIT_MS), &count);

		for (size_t i = 0; i < count; i++) {
			if (!job->stopping)
				job->run(ctx, due[i], job->context);
			item_free(due[i]);
		}
		rest_ms = count > 0 ? job->rest_ms : 0;
	}
	job->finish(job->context);
	return NULL;
}

void eb_job_start(struct eb_job *job)
{
	pthread_mutex_init(&job->mutex, NULL);
	pthread_cond_init(&job->changed, NULL);
	job->thread = eb_thread_start(job->name, run_job, job);
}

static void advance(struct eb_job *job, struct eb_job_item *item, int64_t wait_ms)
{
	int64_t due_ms = eb_monotonic_ms() + wait_ms;

	item->waited_ms = EB_MIN(item->waited_ms, wait_ms);
	if (due_ms >= item->due_ms)
		return;
	item->due_ms = due_ms;
	pthread_cond_signal(&job->changed);
}

static void add(struct eb_job *job, const char *key, const char *detail, int64_t wait_ms,
		bool woken)
{
	EB_LOCK_SCOPE(&job->mutex);
	struct eb_job_item *item = eb_map_get(&job->items, eb_span_text(key));

	if (!item) {
		item = EB_NEW(struct eb_job_item);
		item->key = eb_strdup(key);
		item->waited_ms = item->due_ms = INT64_MAX;
		eb_map_put(&job->items, eb_span_text(key), item);
	}
	if (detail)
		eb_map_put(&item->details, eb_span_text(detail), NULL);
	item->woken |= woken;
	advance(job, item, wait_ms);
}

void eb_job_wake(struct eb_job *job, const char *key, const char *detail, int64_t wait_ms)
{
	add(job, key, detail, wait_ms, true);
}

void eb_job_defer(struct eb_job *job, const char *key, const char *detail, int64_t wait_ms)
{
	add(job, key, detail, wait_ms, false);
}

void eb_job_wake_all(struct eb_job *job)
{
	EB_LOCK_SCOPE(&job->mutex);

	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&job->items, &cursor);) {
		((struct eb_job_item *)cursor.value)->woken = true;
		advance(job, cursor.value, 0);
	}
}

int64_t eb_spread_ms(int64_t wait_ms)
{
	return wait_ms / 2 + (int64_t)(eb_random_u64() % (uint64_t)wait_ms);
}

int64_t eb_next_retry_ms(int64_t last_ms, int64_t least_ms, int64_t most_ms)
{
	return EB_MIN(EB_MAX(2 * last_ms, least_ms), most_ms);
}

void eb_job_stop(struct eb_job *job)
{
	EB_LOCK_SCOPE(&job->mutex);

	job->stopping = true;
	pthread_cond_signal(&job->changed);
}

void eb_job_join(struct eb_job *job)
{
	pthread_join(job->thread, NULL);
	eb_map_clear_with(&job->items, item_free);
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
