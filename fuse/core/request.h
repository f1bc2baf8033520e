/* request.h - one request being served, or one job of a background thread. */
#pragma once
#include "fuse/core/fs.h"

struct eb_task {
	struct eb_ctx ctx; /* `interrupted` cancels it */
	struct eb_fs *fs;
	fuse_req_t request; /* NULL for a job */
	pid_t thread;
	uid_t uid;
	gid_t gid;
	int64_t began_ms;
	bool interruptible; /* under the mutex */
	atomic_bool interrupted;
	struct eb_error err;
	struct eb_task *next;
};

/* Between these two, the watchdog can interrupt the task's waits. */
void eb_task_begin(struct eb_task *task, struct eb_fs *fs, fuse_req_t request);

/* Logs a failure that an errno value cannot explain, and returns that value: 0, or above. The
 * request may be answered only after this. */
int eb_task_end(struct eb_task *task, int result);

/* For what must be finished, once begun. */
void eb_task_ignore_signals(struct eb_task *task);

/* For the watchdog: interrupts the stuck tasks whose callers have been told to stop. */
void eb_tasks_poll(struct eb_fs *fs);

/* Waits until *busy is false and sets it, or gives -EINTR. Call these without the mutex. */
int eb_task_lock(struct eb_task *task, bool *busy);
void eb_task_unlock(struct eb_fs *fs, bool *busy);
