/* pool.h - worker threads. */
#pragma once
#include <pthread.h>
#include <stddef.h>

struct eb_pool;

/* Threads start as work arrives, up to the limit. */
struct eb_pool *eb_pool_new(size_t max_threads);

/* Jobs start in order. The queue has no bound: each submitter bounds its own share. A job may
 * wait for the network, but never for another job. */
void eb_pool_submit(struct eb_pool *pool, void (*run)(void *argument), void *argument);

/* Finishes every job first. Accepts NULL. */
void eb_pool_free(struct eb_pool *pool);

size_t eb_cpu_count(void);

/* Starts a named thread with all asynchronous signals blocked. Aborts if it cannot. */
pthread_t eb_thread_start(const char *name, void *(*run)(void *argument), void *argument);
