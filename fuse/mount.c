#include "fuse/mount.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

#include "base/file.h"
#include "base/log.h"
#include "base/system.h"
#include "fuse/file/commit.h"
#include "fuse/host/guard.h"
#include "fuse/host/mountpoint.h"
#include "fuse/lock/blocking.h"
#include "fuse/lock/wait_queue.h"
#include "fuse/lookup/lock_info.h"
#include "fuse/lookup/readdir.h"
#include "fuse/lookup/revalidate.h"
#include "fuse/ops.h"
#include "store/space/auto_gc.h"
#include "store/tree/lookup.h"
#include "store/tree/watch.h"

#define IDLE_WORKERS_MAX 8
#define POOL_THREADS_MAX 16
#define WATCHDOG_PERIOD_MS 200
#define STOP_TIMEOUT_MS 5000 /* for each call to etcd, once the mount is stopping */
#define HOPELESS_TIMEOUT_MS 200
#define WAKE_SIGNAL SIGUSR1

struct session {
	struct eb_fs fs;
	const struct eb_mount_hooks *hooks;
	struct eb_exit_report exit_report;
	struct eb_changes *changes;
	pthread_t main_thread;
	pthread_t watchdog;
	pthread_t lock_thread;
	pthread_t collector;
	pthread_cond_t stop_began; /* with fs.mutex */
	atomic_bool loop_ended;
};

static sem_t *_Atomic signal_wake;
static atomic_bool told_to_stop;

static void on_signal(int number)
{
	int saved = errno;
	sem_t *wake = signal_wake;

	if (number != WAKE_SIGNAL && wake) {
		told_to_stop = true;
		sem_post(wake);
	}
	errno = saved;
}

static void catch_signals(struct eb_fs *fs)
{
	static const int caught[] = { SIGINT, SIGTERM, SIGHUP, WAKE_SIGNAL };
	struct sigaction action = { .sa_handler = on_signal };
	sigset_t set;

	signal_wake = &fs->watchdog_wake;
	sigemptyset(&set);
	for (size_t i = 0; i < EB_COUNT(caught); i++) {
		struct sigaction before;

		sigaction(caught[i], NULL, &before);
		if (caught[i] != SIGHUP || before.sa_handler != SIG_IGN) /* nohup */
			sigaction(caught[i], &action, NULL);
		sigaddset(&set, caught[i]);
	}
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN); /* a draft that cannot spill fails its write instead */
}

/* Every path starts at the root, so no request should have to wait for it to be trusted (N5). */
static void read_root(void *argument)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry root = { 0 };
	struct eb_fs *fs = argument;
	const struct eb_name itself = { 0 };
	uint64_t began = eb_fs_tick(fs);

	if (eb_lookup(EB_CTX_CANCELLED_BY(&fs->stop_background), fs->store->meta, &itself, &root,
		      NULL) < 0)
		return;

	EB_LOCK_SCOPE(&fs->mutex);
	eb_nodes_learn(&fs->nodes,
		       &(struct eb_observation){ &itself, &root, root.revision, began, false });
}

static void on_live(int64_t revision, void *context)
{
	struct eb_fs *fs = context;

	EB_LOCK_SCOPE(&fs->mutex);
	eb_nodes_watch_live(&fs->nodes, revision);
	eb_waiters_wake(fs, NULL);
	eb_pool_submit(fs->pool, read_root, fs);
}

static void on_lost(const struct eb_error *why, void *context)
{
	struct eb_fs *fs = context;

	eb_log(EB_LOG_WARNING, "not following changes for now: %s", eb_error_message(why).text);

	EB_LOCK_SCOPE(&fs->mutex);
	eb_nodes_watch_lost(&fs->nodes);
}

static void on_changed(const struct eb_change *changes, size_t count, void *context)
{
	struct eb_fs *fs = context;

	EB_LOCK_SCOPE(&fs->mutex);
	for (const struct eb_change *change = changes; change < changes + count; change++) {
		struct eb_observation observation = { &change->name, change->entry,
						      change->revision, 0, true };
		struct eb_node *directory = eb_nodes_directory(&fs->nodes, change->name.directory);

		if (change->kind == EB_CHANGE_ENTRY)
			eb_nodes_learn(&fs->nodes, &observation);
		else if (change->kind == EB_CHANGE_LOCKS)
			eb_waiters_wake(fs, &change->name);
		else if (change->kind == EB_CHANGE_TOUCHED && directory)
			eb_node_touch(directory, change->touched_ns, change->revision);
	}
}

static bool pause_unless_stopping(struct session *session, int64_t ms)
{
	int64_t deadline_ms = eb_monotonic_ms() + ms;

	EB_LOCK_SCOPE(&session->fs.mutex);
	while (!session->fs.stopping &&
	       eb_cond_wait_until(&session->stop_began, &session->fs.mutex, deadline_ms))
		continue;
	return !session->fs.stopping;
}

static void *run_collector(void *argument)
{
	struct session *session = argument;

	while (pause_unless_stopping(session, EB_COLLECT_POLL_MS)) {
		if (session->hooks->upkeep)
			session->hooks->upkeep(session->hooks->context);
		if (!session->fs.options.read_only)
			(void)eb_collect_if_due(EB_CTX_CANCELLED_BY(&session->fs.stop_background),
						session->fs.store->space, NULL);
	}
	return NULL;
}

static void shorten_timeout(struct eb_store *store, int64_t timeout_ms)
{
	eb_etcd_set_timeout(store->ns->etcd,
			    EB_MIN(eb_etcd_timeout_ms(store->ns->etcd), timeout_ms));
}

/* Returns true once no notification is left that needs the workers to finish (F4). */
static bool begin_stop(struct session *session)
{
	struct eb_fs *fs = &session->fs;

	shorten_timeout(fs->store, STOP_TIMEOUT_MS);
	fs->stop_background = true;

	EB_LOCK_SCOPE(&fs->mutex);
	fs->stopping = true;
	pthread_cond_broadcast(&session->stop_began);
	pthread_cond_broadcast(&fs->waiters_changed);
	return fs->notifying == 0;
}

static void wait_for_wake(sem_t *wake)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += WATCHDOG_PERIOD_MS * EB_NS_PER_MS;
	until.tv_sec += until.tv_nsec / EB_NS_PER_SECOND;
	until.tv_nsec %= EB_NS_PER_SECOND;
	(void)sem_timedwait(wake, &until);
}

static void *run_watchdog(void *argument)
{
	struct session *session = argument;
	struct eb_fs *fs = &session->fs;

	for (; !session->loop_ended; wait_for_wake(&fs->watchdog_wake)) {
		eb_tasks_poll(fs);
		eb_waiters_poll(fs);
		eb_exit_report_poll(&session->exit_report);
		eb_callers_forget(fs, eb_monotonic_ms() - EB_CALLER_MEMORY_MS);
		eb_fs_lock_info_forget(fs, eb_monotonic_ms());

		if (!told_to_stop && !fuse_session_exited(fs->session))
			continue;
		if (begin_stop(session)) {
			/* libfuse's loop notices only when its wait is interrupted. */
			fuse_session_exit(fs->session);
			pthread_kill(session->main_thread, WAKE_SIGNAL);
		}
	}
	return NULL;
}

static struct eb_file *any_open_file(const struct eb_fs *fs)
{
	struct eb_map_cursor cursor = { 0 };

	return eb_map_next(&fs->open_nodes, &cursor) ? ((struct eb_node *)cursor.value)->file
						     : NULL;
}

/* Every other thread has ended, so the node locks are ours to take and keep. */
static void finish_open_files(struct eb_fs *fs, enum eb_save_trigger trigger)
{
	struct eb_map_cursor cursor = { 0 };
	struct eb_task task;

	eb_task_begin(&task, fs, NULL);
	while (eb_map_next(&fs->open_nodes, &cursor)) {
		struct eb_node *node = cursor.value;

		node->busy = true;

		int r = eb_finish_draft(&task, node->file, trigger);

		if (r == -ETIMEDOUT || r == EB_E_OUTCOME_UNKNOWN)
			shorten_timeout(fs->store, HOPELESS_TIMEOUT_MS);
	}

	/* Closing the store gives up the locks, all in one call. */
	while (fs->locks.first)
		eb_lock_table_remove(&fs->locks, fs->locks.first);
	for (struct eb_file *file; (file = any_open_file(fs));)
		eb_file_detach(fs, file->handles);
	eb_task_end(&task, 0);
}

static void serve(struct session *session)
{
	static const struct eb_changes_handler handler = { on_live, on_changed, on_lost };
	struct fuse_loop_config *config = eb_must(fuse_loop_cfg_create());
	struct eb_fs *fs = &session->fs;

	session->main_thread = pthread_self();
	session->changes = eb_changes_watch(fs->store->meta, &handler, fs);
	session->lock_thread = eb_thread_start("locks", eb_waiters_run, fs);
	session->collector = eb_thread_start("collector", run_collector, session);
	session->watchdog = eb_thread_start("watchdog", run_watchdog, session);

	fuse_loop_cfg_set_max_threads(config, EB_WORKERS_MAX);
	fuse_loop_cfg_set_idle_threads(config, IDLE_WORKERS_MAX);
	if (session->hooks->ready(session->hooks->context))
		(void)fuse_session_loop_mt(fs->session, config);
	fuse_loop_cfg_destroy(config);

	session->loop_ended = true;
	sem_post(&fs->watchdog_wake);
	pthread_join(session->watchdog, NULL);
	eb_exit_report_stop_listening(&session->exit_report);
	begin_stop(session);
	pthread_join(session->lock_thread, NULL);
	pthread_join(session->collector, NULL);
	eb_changes_stop(session->changes);
	eb_waiters_dismiss(fs);

	/* Still mounted, so that a writer who is cut off is seen holding its file. */
	finish_open_files(fs, told_to_stop ? EB_AT_STOP : EB_AT_UNMOUNT);
}

static struct session *new_session(struct eb_store *store, const struct eb_entry *root)
{
	struct session *session = EB_NEW(struct session);
	struct eb_fs *fs = &session->fs;

	fs->store = store;
	fs->pool = eb_pool_new(POOL_THREADS_MAX);
	sem_init(&fs->watchdog_wake, 0, 0);
	pthread_mutex_init(&fs->mutex, NULL);
	pthread_cond_init(&fs->unlocked, NULL);
	pthread_cond_init(&fs->waiters_changed, NULL);
	pthread_cond_init(&session->stop_began, NULL);
	eb_nodes_init(&fs->nodes, root);
	return session;
}

static void free_session(struct session *session)
{
	struct eb_fs *fs = &session->fs;

	signal_wake = NULL;
	eb_pool_free(fs->pool);
	eb_listings_close_all(fs);
	eb_callers_forget(fs, INT64_MAX);
	eb_fs_lock_info_forget(fs, INT64_MAX);
	eb_map_clear(&fs->open_nodes);
	eb_nodes_clear(&fs->nodes);
	if (fs->session)
		fuse_session_destroy(fs->session);
	pthread_cond_destroy(&session->stop_began);
	pthread_cond_destroy(&fs->waiters_changed);
	pthread_cond_destroy(&fs->unlocked);
	pthread_mutex_destroy(&fs->mutex);
	sem_destroy(&fs->watchdog_wake);
	free(session);
}
EB_DEFINE_AUTO(struct session, free_session)

static struct fuse_session *new_fuse_session(struct eb_fs *fs)
{
	const struct eb_mount_options *options = &fs->options;
	const char *access = options->allow_root ? ",allow_root" : "";
	EB_AUTO_FREE char *list = eb_format(
		"-ofsname=etcdblob:%s,subtype=etcdblob,default_permissions,nosuid,nodev,noatime%s%"
		"s%s",
		eb_store_namespace(fs->store), options->read_only ? ",ro" : "",
		options->no_exec ? ",noexec" : "", options->allow_other ? ",allow_other" : access);
	char *words[] = { "etcdblob", list, NULL };
	struct fuse_args arguments = FUSE_ARGS_INIT(2, words);
	struct fuse_session *session =
		fuse_session_new(&arguments, &eb_fuse_ops, sizeof(eb_fuse_ops), fs);

	fuse_opt_free_args(&arguments);
	return eb_must(session);
}

int eb_mount_run(const struct eb_ctx *ctx, struct eb_store *store, const char *mount_point,
		 const struct eb_mount_options *options, const struct eb_mount_hooks *hooks,
		 struct eb_mount_report *report, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry root = { 0 };
	int r = eb_lookup(ctx, store->meta, &(struct eb_name){ 0 }, &root, err);

	if (r < 0)
		return r;

	EB_AUTO_CLOSE int bare = eb_bare_open(mount_point, err);

	if (bare < 0)
		return bare;

	EB_AUTO(free_session) struct session *session = new_session(store, &root);
	struct eb_fs *fs = &session->fs;

	session->hooks = hooks;
	fs->options = *options;
	fs->bare = bare;
	fs->session = new_fuse_session(fs);
	catch_signals(fs);
	r = eb_mountpoint_attach(fs->session, mount_point, &fs->device, err);
	if (r < 0)
		return r;
	eb_exit_report_open(&session->exit_report, fs->device);
	serve(session);
	eb_mountpoint_leave(fs->session, mount_point, fs->device);
	*report = (struct eb_mount_report){ fs->rescued, fs->lost };
	eb_exit_report_send(&session->exit_report, report);
	return 0;
}
