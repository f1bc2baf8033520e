#include "fuse/lock/blocking.h"

#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "fuse/lock/lock.h"
#include "fuse/lock/wait_queue.h"

#define RETRY_MS 1000 /* in case the watch is down */

/* flock and OFD locks end at a release, which reaches us a moment after close(2) has returned. So
 * a request for a whole file that will not wait is given that moment before it is refused. */
#define RELEASE_LAG_MS 100

static void wake_watchdog(fuse_req_t request, void *fs)
{
	(void)request;
	sem_post(&((struct eb_fs *)fs)->watchdog_wake);
}

static int try_lock(struct eb_fs *fs, const struct eb_lock_waiter *waiter, struct eb_lock *blocker)
{
	struct eb_task task;

	eb_task_begin(&task, fs, waiter->request);
	return eb_task_end(&task, eb_locking_set(&task, waiter->handle, &waiter->wanted, blocker));
}

static uint64_t changes_so_far(struct eb_fs *fs)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return fs->locks_changed;
}

void eb_waiters_serve(struct eb_fs *fs, fuse_req_t request, struct eb_handle *handle,
		      const struct eb_lock_request *wanted, bool wait)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock blocker = { 0 };
	struct eb_lock_waiter waiter = { .request = request, .handle = handle, .wanted = *wanted };
	bool whole = wanted->range.first == 0 && wanted->range.last == EB_LOCK_END;
	uint64_t changes = changes_so_far(fs);
	int error = try_lock(fs, &waiter, &blocker);

	if (error != EAGAIN || !(wait || whole)) {
		fuse_reply_err(request, error);
		return;
	}
	fuse_req_interrupt_func(request, wake_watchdog, fs);

	EB_LOCK_SCOPE(&fs->mutex);
	struct eb_lock_waiter **link = &fs->waiters;
	int64_t now_ms = eb_monotonic_ms();

	waiter.deadline_ms = wait ? INT64_MAX : now_ms + RELEASE_LAG_MS;
	waiter.next_try_ms =
		changes == fs->locks_changed ? EB_MIN(now_ms + RETRY_MS, waiter.deadline_ms) : 0;
	while (*link)
		link = &(*link)->next;
	*link = eb_memdup(&waiter, sizeof(waiter));
	pthread_cond_signal(&fs->waiters_changed);
}

/* Answers and frees those that have been given an answer. */
static void send_answers(struct eb_fs *fs)
{
	struct eb_lock_waiter *answered = NULL;

	pthread_mutex_lock(&fs->mutex);
	for (struct eb_lock_waiter **link = &fs->waiters, *waiter; (waiter = *link);) {
		if (!waiter->answer) {
			link = &waiter->next;
			continue;
		}
		*link = waiter->next;
		waiter->next = answered;
		answered = waiter;
	}
	pthread_mutex_unlock(&fs->mutex);

	for (struct eb_lock_waiter *next; answered; answered = next) {
		next = answered->next;
		fuse_reply_err(answered->request,
			       answered->answer == EB_GRANTED ? 0 : answered->answer);
		free(answered);
	}
}

void eb_waiters_poll(struct eb_fs *fs)
{
	pthread_mutex_lock(&fs->mutex);
	for (struct eb_lock_waiter *waiter = fs->waiters; waiter; waiter = waiter->next) {
		if (!waiter->trying && !waiter->answer && fuse_req_interrupted(waiter->request))
			waiter->answer = EINTR;
	}
	pthread_mutex_unlock(&fs->mutex);
	send_answers(fs);
}

void eb_waiters_dismiss(struct eb_fs *fs)
{
	for (struct eb_lock_waiter *waiter = fs->waiters; waiter; waiter = waiter->next)
		waiter->answer = ENOLCK;
	send_answers(fs);
}

/* Waits for the first in the queue whose time has come. NULL once the mount is stopping. */
static struct eb_lock_waiter *next_due(struct eb_fs *fs, uint64_t *changes)
{
	EB_LOCK_SCOPE(&fs->mutex);
	while (!fs->stopping) {
		int64_t now_ms = eb_monotonic_ms();
		int64_t soonest_ms = INT64_MAX;

		for (struct eb_lock_waiter *waiter = fs->waiters; waiter; waiter = waiter->next) {
			if (waiter->answer)
				continue;
			if (waiter->next_try_ms <= now_ms) {
				waiter->trying = true;
				waiter->next_try_ms =
					EB_MIN(now_ms + RETRY_MS, waiter->deadline_ms);
				*changes = fs->locks_changed;
				return waiter;
			}
			soonest_ms = EB_MIN(soonest_ms, waiter->next_try_ms);
		}
		if (soonest_ms == INT64_MAX)
			pthread_cond_wait(&fs->waiters_changed, &fs->mutex);
		else
			eb_cond_wait_until(&fs->waiters_changed, &fs->mutex, soonest_ms);
	}
	return NULL;
}

static bool also_blocked(struct eb_fs *fs, struct eb_lock_waiter *waiter,
			 const struct eb_lock *blocker)
{
	struct eb_lock wanted = { .kind = waiter->wanted.kind,
				  .ranges = &waiter->wanted.range,
				  .range_count = 1 };
	const struct eb_holder *own = eb_lock_table_find(&fs->locks, eb_waiter_name(waiter),
							 wanted.kind, waiter->wanted.owner);

	return eb_lock_conflict(blocker, &wanted) &&
	       !(own && strcmp(own->lock.id, blocker->id) == 0);
}

static void put_off(struct eb_lock_waiter *waiter, int64_t now_ms)
{
	if (now_ms >= waiter->deadline_ms)
		waiter->answer = EAGAIN;
	waiter->next_try_ms = EB_MIN(now_ms + RETRY_MS, waiter->deadline_ms);
}

/* What one try has shown holds for others too, so a long queue costs etcd no more than a short. */
static void conclude(struct eb_fs *fs, struct eb_lock_waiter *tried, int error,
		     const struct eb_lock *blocker, uint64_t changes)
{
	EB_LOCK_SCOPE(&fs->mutex);
	int64_t now_ms = eb_monotonic_ms();

	tried->trying = false;
	if (error != EAGAIN)
		tried->answer = error ? error : EB_GRANTED;
	else if (now_ms >= tried->deadline_ms)
		tried->answer = EAGAIN;
	for (struct eb_lock_waiter *waiter = fs->waiters; waiter; waiter = waiter->next) {
		if (waiter->answer)
			continue;
		if (error == ETIMEDOUT)
			waiter->answer = error;
		else if (error == EAGAIN && changes == fs->locks_changed &&
			 eb_name_equal(eb_waiter_name(waiter), eb_waiter_name(tried)) &&
			 also_blocked(fs, waiter, blocker))
			put_off(waiter, now_ms);
	}
}

void *eb_waiters_run(void *argument)
{
	struct eb_fs *fs = argument;
	uint64_t changes = 0;

	for (struct eb_lock_waiter *waiter; (waiter = next_due(fs, &changes));) {
		EB_CLEANUP(eb_lock_clear) struct eb_lock blocker = { 0 };

		conclude(fs, waiter, try_lock(fs, waiter, &blocker), &blocker, changes);
		send_answers(fs);
	}
	return NULL;
}
