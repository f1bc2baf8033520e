/* poller.h - threads that wait on one source of events, and take turns to read it.
 *
 * One of them reads, for all, until what it waits for has happened; then it hands over. So a lone
 * waiter is never woken by another thread, and no thread exists only to relay.
 */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#define EB_NO_DEADLINE INT64_MAX

struct eb_waiter;

/* Set the first four, and zero the rest. */
struct eb_poller {
	pthread_mutex_t *lock; /* for the rest of this, and whatever conditions look at */
	void *source;
	void *(*next)(void *source,
		      int64_t deadline_ms);	  /* without the lock; NULL at the deadline */
	void (*apply)(void *source, void *event); /* with the lock */
	bool reading;
	LIST_HEAD(, eb_waiter) waiters;
};

typedef bool eb_condition(const void *subject);

/* Call with the lock held. Returns whether the condition holds. Only an event may make it true,
 * for nothing else wakes the waiter. Past the deadline, it takes in what has come and no more. */
bool eb_poller_wait(struct eb_poller *poller, eb_condition *holds, const void *subject,
		    int64_t deadline_ms);
