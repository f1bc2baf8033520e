#include "etcd/poller.h"

#include "base/system.h"

struct eb_waiter {
	eb_condition *holds;
	const void *subject;
	pthread_cond_t wake;
	LIST_ENTRY(eb_waiter) entry;
};

/* These two let go of the lock for a while, and return false if the deadline came first. */
static bool read_once(struct eb_turns *turns, int64_t deadline_ms)
{
	turns->reading = true;
	pthread_mutex_unlock(turns->lock);

	void *event = turns->next(turns->source, deadline_ms);

	pthread_mutex_lock(turns->lock);
	turns->reading = false;
	if (!event)
		return false;
	turns->apply(turns->source, event);
	for (struct eb_waiter *waiter = LIST_FIRST(&turns->waiters); waiter;
	     waiter = LIST_NEXT(waiter, entry))
		if (waiter->holds(waiter->subject))
			pthread_cond_signal(&waiter->wake);
	return true;
}

static bool sleep_once(struct eb_turns *turns, struct eb_waiter *self, int64_t deadline_ms)
{
	bool woken = true;

	if (eb_monotonic_ms() >= deadline_ms)
		return false;
	LIST_INSERT_HEAD(&turns->waiters, self, entry);
	if (deadline_ms == EB_NO_DEADLINE)
		pthread_cond_wait(&self->wake, turns->lock);
	else
		woken = eb_cond_wait_until(&self->wake, turns->lock, deadline_ms);
	LIST_REMOVE(self, entry);
	return woken;
}

bool eb_turns_wait(struct eb_turns *turns, eb_condition *holds, const void *subject,
		   int64_t deadline_ms)
{
	struct eb_waiter self = { .holds = holds,
				  .subject = subject,
				  .wake = PTHREAD_COND_INITIALIZER };

	for (bool in_time = true; in_time && !holds(subject);)
		in_time = turns->reading ? sleep_once(turns, &self, deadline_ms)
					 : read_once(turns, deadline_ms);
	if (!turns->reading && !LIST_EMPTY(&turns->waiters))
		pthread_cond_signal(&LIST_FIRST(&turns->waiters)->wake);
	pthread_cond_destroy(&self.wake);
	return holds(subject);
}
