/* request.h - one request being served, or one job of a background thread.
 *
 * A task expires once etcd has answered nobody for a whole timeout of the task's life, however many
 * calls and waits that was spread over. One that is getting answers may take as long as it needs.
 */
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
	int64_t call_began_ms; /* of the system call, which may have sent requests before this one
				*/
	const bool *awaited;   /* under the mutex; see eb_task_lock() */
	atomic_bool expired;
	bool interruptible; /* under the mutex */
	atomic_bool interrupted;
	struct eb_error err;
	struct eb_task *next;
};

/* Between these two, the watchdog can interrupt the task's waits. */
void eb_task_begin(struct eb_task *task, struct eb_fs *fs, fuse_req_t request);

/* For a request that may be a later part of a system call: the kernel repeats a failed lookup or
 * read, and ignores a failed read-ahead. It then has only what is left of that call's time. */
void eb_task_continue(struct eb_task *task);

/* Logs a failure that an errno value cannot explain, and returns that value: 0, or above. The
 * request may be answered only after this. */
int eb_task_end(struct eb_task *task, int result);

/* For what must be finished, once begun. */
void eb_task_ignore_signals(struct eb_task *task);

/* For the watchdog: expires tasks, and interrupts stuck ones whose callers were told to stop. */
void eb_tasks_poll(struct eb_fs *fs);

/* Waits until *busy is false and sets it, or gives -EINTR. The oldest call goes first, so that none
 * waits out another's later timeout. Call these without the mutex. */
int eb_task_lock(struct eb_task *task, bool *busy);
void eb_task_unlock(struct eb_fs *fs, bool *busy);
