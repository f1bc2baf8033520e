#include "fuse/lock/wait_queue.h"

#include <assert.h>

const struct eb_name *eb_waiter_name(const struct eb_lock_waiter *waiter)
{
	return &waiter->handle->file->node->name;
}

void eb_waiters_wake(struct eb_fs *fs, const struct eb_name *name)
{
	assert(eb_is_locked(&fs->mutex));
	fs->locks_changed++;
	for (struct eb_lock_waiter *waiter = fs->waiters; waiter; waiter = waiter->next) {
		if (!name || eb_name_equal(eb_waiter_name(waiter), name)) {
			waiter->next_try_ms = 0;
			pthread_cond_signal(&fs->waiters_changed);
		}
	}
}
