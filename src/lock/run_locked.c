#include "lock/run_locked.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/spawn.h"
#include "base/system.h"
#include "store/tree/lock.h"
#include "store/tree/watch.h"
#include "store/txn/fence.h"

#define POLL_MS 10
#define RECHECK_MS 1000 /* in case the watch is down */
#define LOST_GRACE_MS 2000
#define CANCELLED_GRACE_MS 30000
#define CHECKS_PER_LEASE 4

struct run {
	const struct eb_ctx *ctx;
	struct eb_store *store;
	struct eb_lock lock;
	bool is_inherited;
	atomic_bool locks_changed;
	pid_t child;
};

static void on_changes(const struct eb_change *changes, size_t count, void *context)
{
	for (size_t i = 0; i < count; i++)
		if (changes[i].kind == EB_CHANGE_LOCKS)
			((struct run *)context)->locks_changed = true;
}

static void on_live(int64_t revision, void *context)
{
	(void)revision;
	((struct run *)context)->locks_changed = true;
}

static void on_lost(const struct eb_error *why, void *context)
{
	(void)why;
	(void)context;
}

static int take(struct run *run, int64_t wait_ms, struct eb_error *err)
{
	int64_t started_ms = eb_monotonic_ms();

	for (bool first = true;; first = false) {
		EB_CLEANUP(eb_lock_clear) struct eb_lock blocker = { 0 };

		run->locks_changed = false;
		run->lock.since_ns = eb_wall_ns();

		int r = eb_lock_take(run->ctx, run->store->meta, &run->lock, &blocker, err);
		int64_t tried_ms = eb_monotonic_ms();

		run->is_inherited =
			r == EB_E_LOCKED && eb_is_own_lock(run->store->ns, NULL, blocker.id);
		if (r != EB_E_LOCKED || run->is_inherited || tried_ms - started_ms >= wait_ms)
			return run->is_inherited ? 0 : r;
		if (first)
			eb_log(EB_LOG_WARNING, "%s is %s; waiting", run->lock.name.text,
			       err->cause);
		while (r != -EINTR && !run->locks_changed &&
		       eb_monotonic_ms() - tried_ms < RECHECK_MS &&
		       eb_monotonic_ms() - started_ms < wait_ms)
			r = eb_ctx_sleep(run->ctx, POLL_MS, err);
		if (r == -EINTR)
			return r;
	}
}

/* Outside the foreground, the call would stop us. */
static void give_terminal(pid_t from, pid_t to)
{
	sigset_t blocked;
	sigset_t before;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (tcgetpgrp(fd) == from)
			(void)tcsetpgrp(fd, to);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int start(struct run *run, const char *const *command, struct eb_error *err)
{
	static const struct eb_spawn_options options = {
		.streams = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO }, .death_signal = SIGTERM
	};
	EB_AUTO_FREE char *locks = eb_locks_bequeath(run->store->ns, run->lock.id);
	EB_AUTO_FREE char *variable = eb_format(EB_LOCKS_VARIABLE "=%s", locks);
	EB_AUTO_FREE char **environment = NULL;
	size_t count = 0;

	for (char **each = environ; *each; each++)
		if (run->is_inherited || !eb_starts_with(*each, EB_LOCKS_VARIABLE "="))
			EB_PUSH(environment, count, *each);
	EB_PUSH(environment, count, run->is_inherited ? NULL : variable);
	EB_PUSH(environment, count, NULL);

	int r = eb_spawn(command, environment, &options, &run->child, err);

	if (r == 0)
		give_terminal(getpgrp(), run->child);
	return r;
}

/* Returns 1 if it is held, and 0 if it is gone. A rename may have taken it along. */
static int is_held(const struct run *run, int64_t timeout_ms)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	int r = eb_locks_list(EB_CTX_WITH_TIMEOUT(run->ctx, timeout_ms), run->store->meta, NULL,
			      &locks, NULL);

	for (size_t i = 0; i < locks.count; i++)
		if (strcmp(locks.items[i].id, run->lock.id) == 0)
			return 1;
	return r;
}

/* A suspended command would keep the lock for ever, so it is woken. */
static bool has_ended(const struct run *run, int *status)
{
	if (waitpid(run->child, status, WNOHANG | WUNTRACED) == 0)
		return false;
	if (WIFSTOPPED(*status))
		(void)kill(-run->child, SIGCONT);
	return !WIFSTOPPED(*status);
}

static int supervise(struct run *run, struct eb_error *err)
{
	int64_t interval_ms = run->store->ns->config.lease_seconds * 1000 / CHECKS_PER_LEASE;
	int64_t held_ms = eb_monotonic_ms();
	int status = 0;

	for (; !has_ended(run, &status); eb_sleep_ms(POLL_MS)) {
		int64_t now_ms = eb_monotonic_ms();

		if (eb_ctx_cancelled(run->ctx))
			return eb_exit_code(eb_spawn_stop(run->child, SIGTERM, CANCELLED_GRACE_MS));
		if (run->is_inherited || !(atomic_exchange(&run->locks_changed, false) ||
					   now_ms - held_ms >= interval_ms))
			continue;

		int r = is_held(run, interval_ms);

		held_ms = r > 0 ? now_ms : held_ms;
		/* The lease was renewed up to an interval before it was last seen. */
		if (r == 0 || eb_monotonic_ms() - held_ms >= (CHECKS_PER_LEASE - 1) * interval_ms) {
			(void)eb_spawn_stop(run->child, SIGTERM, LOST_GRACE_MS);
			return eb_error_set(
				err, -ENOLCK, "%s, so the command was stopped",
				r == 0 ? "the lock expired or was broken"
				       : "etcd does not answer and the lock may expire");
		}
	}
	return eb_exit_code(status);
}

static int run_command(struct run *run, const char *const *command, struct eb_error *err)
{
	int status = start(run, command, err);

	if (status == 0) {
		status = supervise(run, err);
		give_terminal(run->child, getpgrp());
	}
	if (run->is_inherited || status == -ENOLCK)
		return status;
	run->lock.abandoned = status > 128;

	/* If this fails, the lease ends it. */
	int r = eb_lock_release(EB_CTX_DETACHED(LOST_GRACE_MS), run->store->meta, &run->lock, NULL);

	if (r == -ENOLCK && status == 0)
		return eb_error_set(err, r,
				    "the lock expired or was broken before the command ended");
	return status;
}

int eb_run_locked(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_name *name,
		  int64_t wait_ms, const char *const *command, struct eb_error *err)
{
	static const struct eb_changes_handler handler = { .live = on_live,
							   .changed = on_changes,
							   .lost = on_lost };
	struct run run = { .ctx = ctx, .store = store, .lock = eb_lock_new(name, EB_LOCK_COMMAND) };
	struct eb_changes *changes = eb_changes_watch(store->meta, &handler, &run);

	/* Only the program's name: its arguments may hold secrets. */
	(void)snprintf(run.lock.process, sizeof(run.lock.process), "%s", basename(command[0]));
	(void)snprintf(run.lock.operation, sizeof(run.lock.operation), "%s", basename(command[0]));
	run.lock.pid = (uint32_t)getpid();
	EB_PUSH(run.lock.ranges, run.lock.range_count,
		(struct eb_lock_range){ 0, UINT64_MAX, true });

	int r = take(&run, wait_ms, err);

	if (r == 0)
		r = run_command(&run, command, err);
	eb_changes_stop(changes);
	eb_lock_clear(&run.lock);
	return r;
}
