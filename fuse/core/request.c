#include "fuse/core/request.h"

#include <errno.h>

#include "base/log.h"
#include "base/system.h"
#include "fuse/host/procfs.h"

/* A task that is merely busy is left to finish, as it would be on a local disk. */
#define STUCK_AFTER_MS 500

/* A thread's request that comes this soon after a reply is taken for part of the same call. */
#define SAME_CALL_MS 250

void eb_task_begin(struct eb_task *task, struct eb_fs *fs, fuse_req_t request)
{
	const struct fuse_ctx *caller = request ? fuse_req_ctx(request) : NULL;

	task->fs = fs;
	task->request = request;
	task->thread = caller ? caller->pid : 0;
	task->uid = caller ? caller->uid : 0;
	task->gid = caller ? caller->gid : 0;
	task->began_ms = eb_monotonic_ms();
	task->call_began_ms = task->began_ms;
	task->awaited = NULL;
	atomic_init(&task->expired, false);
	task->interruptible = request != NULL;
	atomic_init(&task->interrupted, false);
	task->err.code = 0;
	task->err.remedy = EB_REMEDY_NONE;
	task->err.cause[0] = '\0';
	task->ctx = (struct eb_ctx){ .cancel = &task->interrupted, .expired = &task->expired };

	EB_LOCK_SCOPE(&fs->mutex);
	task->next = fs->tasks;
	fs->tasks = task;
}

static int64_t failing_since_ms(const struct eb_fs *fs)
{
	return eb_etcd_failing_since_ms(fs->store->ns->etcd);
}

static void expire_if_due(struct eb_task *task, int64_t now_ms)
{
	int64_t since_ms = failing_since_ms(task->fs);

	if (since_ms && now_ms - EB_MAX(since_ms, task->call_began_ms) >=
				eb_etcd_timeout_ms(task->fs->store->ns->etcd))
		task->expired = true;
}

void eb_task_continue(struct eb_task *task)
{
	struct eb_fs *fs = task->fs;

	if (!task->thread || !failing_since_ms(fs))
		return;

	EB_LOCK_SCOPE(&fs->mutex);
	for (struct eb_stalled_call *call = fs->stalled; call < fs->stalled + EB_WORKERS_MAX;
	     call++) {
		if (call->thread == task->thread &&
		    task->began_ms - call->replied_ms < SAME_CALL_MS)
			task->call_began_ms = EB_MIN(task->call_began_ms, call->began_ms);
	}
	expire_if_due(task, task->began_ms);
}

/* A second failure is the caller's to see, so its next call waits afresh instead of spinning. */
static void note_stall(const struct eb_task *task, bool failed)
{
	struct eb_fs *fs = task->fs;
	struct eb_stalled_call *oldest = fs->stalled;
	int64_t now_ms = eb_monotonic_ms();

	if (!task->thread || !failing_since_ms(fs) || now_ms - task->call_began_ms < SAME_CALL_MS)
		return;
	for (struct eb_stalled_call *call = fs->stalled; call < fs->stalled + EB_WORKERS_MAX;
	     call++) {
		if (call->thread == task->thread)
			*call = (struct eb_stalled_call){ 0 };
		if (call->replied_ms < oldest->replied_ms)
			oldest = call;
	}
	if (!failed || task->call_began_ms == task->began_ms)
		*oldest = (struct eb_stalled_call){ task->thread, task->call_began_ms, now_ms };
}

/* The log explains those that an errno value cannot. */
static const struct {
	int code;
	int number;
	bool logged;
} errors[] = {
	{ EB_E_CONFLICT, ESTALE, false },
	{ EB_E_CONTENDED, ESTALE, false },
	{ EB_E_COLLECTED, ESTALE, false },
	{ EB_E_NAMESPACE_GONE, ESTALE, true },
	{ EB_E_CLAIMED, EEXIST, false },
	{ EB_E_NOT_REGULAR, EEXIST, false },
	{ EB_E_NOT_WHOLE, EPERM, true },
	{ EB_E_LOCKED, EAGAIN, false },
	{ EB_E_HELD, EBUSY, true },
	{ EB_E_CHUNKS_LOST, ENODATA, false },
	{ -ENOKEY, EIO, true },
	{ -EKEYREJECTED, EIO, true },
	{ -ENOSYS, EIO, true }, /* the kernel would never ask again */
	{ -EACCES, EACCES, true },
	{ -EBUSY, EBUSY, true },
	{ -ENOLCK, ENOLCK, true },
	{ -ENOSPC, ENOSPC, true },
	{ -ETIMEDOUT, ETIMEDOUT, true },
};

static int errno_of(int result, const struct eb_error *err)
{
	int number = result > EB_E_PRIVATE ? -result : EIO;
	bool logged = number == EIO;

	for (size_t i = 0; i < EB_COUNT(errors); i++) {
		if (errors[i].code == result) {
			number = errors[i].number;
			logged = errors[i].logged;
		}
	}
	if (logged && err->code == result)
		eb_log(EB_LOG_WARNING, "%s", eb_error_message(err).text);
	return number;
}

int eb_task_end(struct eb_task *task, int result)
{
	struct eb_task **link = &task->fs->tasks;

	pthread_mutex_lock(&task->fs->mutex);
	while (*link != task)
		link = &(*link)->next;
	*link = task->next;
	note_stall(task, result < 0);
	pthread_mutex_unlock(&task->fs->mutex);
	return result < 0 ? errno_of(result, &task->err) : 0;
}

void eb_task_ignore_signals(struct eb_task *task)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	task->interruptible = false;
	task->interrupted = false;
}

static bool stuck_and_signalled(const struct eb_task *task, int64_t now_ms)
{
	return task->interruptible && !task->interrupted &&
	       now_ms - task->began_ms >= STUCK_AFTER_MS && fuse_req_interrupted(task->request);
}

void eb_tasks_poll(struct eb_fs *fs)
{
	int64_t now_ms = eb_monotonic_ms();
	EB_AUTO_FREE pid_t *threads = NULL;
	size_t count = 0;

	pthread_mutex_lock(&fs->mutex);
	for (struct eb_task *task = fs->tasks; task; task = task->next) {
		expire_if_due(task, now_ms);
		if (stuck_and_signalled(task, now_ms))
			EB_PUSH(threads, count, task->thread);
	}
	pthread_mutex_unlock(&fs->mutex);

	for (size_t i = 0; i < count; i++) {
		if (!eb_process_told_to_stop(threads[i]))
			continue;

		EB_LOCK_SCOPE(&fs->mutex);
		for (struct eb_task *task = fs->tasks; task; task = task->next) {
			if (task->thread == threads[i] && stuck_and_signalled(task, now_ms))
				task->interrupted = true;
		}
		pthread_cond_broadcast(&fs->unlocked);
	}
}

static bool older_call_awaits(const struct eb_task *task, const bool *busy)
{
	for (const struct eb_task *other = task->fs->tasks; other; other = other->next) {
		if (other->awaited == busy && other->call_began_ms < task->call_began_ms)
			return true;
	}
	return false;
}

int eb_task_lock(struct eb_task *task, bool *busy)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	while (*busy || older_call_awaits(task, busy)) {
		if (task->interrupted) {
			pthread_cond_broadcast(&task->fs->unlocked);
			return -EINTR;
		}
		task->awaited = busy;
		pthread_cond_wait(&task->fs->unlocked, &task->fs->mutex);
		task->awaited = NULL;
	}
	*busy = true;
	expire_if_due(task, eb_monotonic_ms()); /* sooner than the watchdog would */
	return 0;
}

void eb_task_unlock(struct eb_fs *fs, bool *busy)
{
	EB_LOCK_SCOPE(&fs->mutex);
	*busy = false;
	pthread_cond_broadcast(&fs->unlocked);
}
