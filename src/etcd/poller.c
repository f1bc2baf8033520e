#include "etcd/poller.h"

#include <assert.h>

#include "base/memory.h"
#include "base/system.h"

struct eb_waiter {
	eb_condition *holds;
	const void *subject;
	pthread_cond_t wake;
	LIST_ENTRY(eb_waiter) entry;
};

/* These two let go of the lock for a while, and return false if the deadline came first. */
static bool read_once(struct eb_poller *poller, int64_t deadline_ms)
{
	poller->reading = true;
	pthread_mutex_unlock(poller->lock);

	void *event = poller->next(poller->source, deadline_ms);

	pthread_mutex_lock(poller->lock);
	poller->reading = false;
	if (!event)
		return false;
	poller->apply(poller->source, event);
	for (struct eb_waiter *waiter = LIST_FIRST(&poller->waiters); waiter;
	     waiter = LIST_NEXT(waiter, entry))
		if (waiter->holds(waiter->subject))
			pthread_cond_signal(&waiter->wake);
	return true;
}

static bool sleep_once(struct eb_poller *poller, struct eb_waiter *self, int64_t deadline_ms)
{
	bool woken = true;

	if (eb_monotonic_ms() >= deadline_ms)
		return false;
	LIST_INSERT_HEAD(&poller->waiters, self, entry);
	if (deadline_ms == EB_NO_DEADLINE)
		pthread_cond_wait(&self->wake, poller->lock);
	else
		woken = eb_cond_wait_until(&self->wake, poller->lock, deadline_ms);
	LIST_REMOVE(self, entry);
	return woken;
}

bool eb_poller_wait(struct eb_poller *poller, eb_condition *holds, const void *subject,
		    int64_t deadline_ms)
{
	struct eb_waiter self = { .holds = holds,
				  .subject = subject,
				  .wake = PTHREAD_COND_INITIALIZER };

	assert(eb_is_locked(poller->lock));
	for (bool in_time = true; in_time && !holds(subject);)
		in_time = poller->reading ? sleep_once(poller, &self, deadline_ms)
					  : read_once(poller, deadline_ms);
	if (!poller->reading && !LIST_EMPTY(&poller->waiters))
		pthread_cond_signal(&LIST_FIRST(&poller->waiters)->wake);
	pthread_cond_destroy(&self.wake);
	return holds(subject);
}
