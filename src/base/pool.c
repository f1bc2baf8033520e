#include "base/pool.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"

struct job {
	struct job *next;
	void (*run)(void *argument);
	void *argument;
};

struct eb_pool {
	pthread_mutex_t mutex; /* guards every field */
	pthread_cond_t wake;
	struct job *first;
	struct job **end;
	size_t queued;
	size_t idle;
	bool closing;
	pthread_t *threads;
	size_t thread_count;
	size_t max_threads;
};

pthread_t eb_thread_start(const char *name, void *(*run)(void *argument), void *argument)
{
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS };
	char short_name[16]; /* the kernel's limit */
	sigset_t blocked;
	sigset_t previous;
	pthread_t thread;

	sigfillset(&blocked);
	for (size_t i = 0; i < EB_COUNT(faults); i++)
		sigdelset(&blocked, faults[i]);

	pthread_sigmask(SIG_SETMASK, &blocked, &previous);
	int r = pthread_create(&thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (r != 0) {
		eb_log(EB_LOG_ERROR, "cannot start a thread: %s", strerror(r));
		abort();
	}
	(void)snprintf(short_name, sizeof(short_name), "%s", name);
	(void)pthread_setname_np(thread, short_name);
	return thread;
}

size_t eb_cpu_count(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return CPU_SETSIZE; /* it fails only when there are more than the set can hold */
	return (size_t)CPU_COUNT(&allowed);
}

struct eb_pool *eb_pool_new(size_t max_threads)
{
	struct eb_pool *pool = EB_NEW(struct eb_pool);

	pthread_mutex_init(&pool->mutex, NULL);
	pthread_cond_init(&pool->wake, NULL);
	pool->end = &pool->first;
	pool->max_threads = EB_MAX(max_threads, 1);
	pool->threads = eb_alloc(pool->max_threads, sizeof(pthread_t));
	return pool;
}

/* NULL once the pool is closing and empty. */
static struct job *take_job(struct eb_pool *pool)
{
	EB_LOCK_SCOPE(&pool->mutex);

	pool->idle++;
	while (!pool->first && !pool->closing)
		pthread_cond_wait(&pool->wake, &pool->mutex);
	pool->idle--;

	struct job *job = pool->first;

	if (!job)
		return NULL;
	pool->first = job->next;
	if (!pool->first)
		pool->end = &pool->first;
	pool->queued--;
	return job;
}

static void *work(void *pool)
{
	for (struct job *job = take_job(pool); job; job = take_job(pool)) {
		job->run(job->argument);
		free(job);
	}
	return NULL;
}

void eb_pool_submit(struct eb_pool *pool, void (*run)(void *argument), void *argument)
{
	struct job *job = EB_NEW(struct job);

	*job = (struct job){ .run = run, .argument = argument };

	EB_LOCK_SCOPE(&pool->mutex);
	*pool->end = job;
	pool->end = &job->next;
	pool->queued++;
	/* While closing only a job can submit, and its own thread will come back for more. */
	if (pool->queued > pool->idle && pool->thread_count < pool->max_threads && !pool->closing)
		pool->threads[pool->thread_count++] = eb_thread_start("eb-worker", work, pool);
	pthread_cond_signal(&pool->wake);
}

void eb_pool_free(struct eb_pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->mutex);
	pool->closing = true;
	pthread_cond_broadcast(&pool->wake);
	pthread_mutex_unlock(&pool->mutex);

	for (size_t i = 0; i < pool->thread_count; i++)
		pthread_join(pool->threads[i], NULL);
	pthread_cond_destroy(&pool->wake);
	pthread_mutex_destroy(&pool->mutex);
	free(pool->threads);
	free(pool);
}
