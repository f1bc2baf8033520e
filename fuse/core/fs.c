#include "fuse/core/fs.h"

#include <errno.h>

#include "base/log.h"
#include "base/system.h"
#include "fuse/host/procfs.h"

/* A task that is merely busy is left to finish, as it would be on a local disk. */
#define STUCK_AFTER_MS 500

void eb_task_begin(struct eb_task *task, struct eb_fs *fs, fuse_req_t request)
{
	const struct fuse_ctx *caller = request ? fuse_req_ctx(request) : NULL;

	task->fs = fs;
	task->request = request;
	task->thread = caller ? caller->pid : 0;
	task->uid = caller ? caller->uid : 0;
	task->gid = caller ? caller->gid : 0;
	task->began_ms = eb_monotonic_ms();
	task->interruptible = request != NULL;
	atomic_init(&task->interrupted, false);
	task->err.code = 0;
	task->err.remedy = EB_REMEDY_NONE;
	task->err.cause[0] = '\0';
	eb_store_interrupt_on(&task->interrupted);

	EB_GUARD(&fs->mutex);
	task->next = fs->tasks;
	fs->tasks = task;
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
	{ EB_E_LOCKED, EAGAIN, false },
	{ EB_E_HELD, EBUSY, true },
	{ EB_E_CHUNKS_LOST, ENODATA, false },
	{ -ENOKEY, EIO, true },
	{ -EKEYREJECTED, EIO, true },
	{ -ENOSYS, EIO, true }, /* the kernel would never ask again */
	{ -EACCES, EACCES, true },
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

	eb_store_interrupt_on(NULL);
	pthread_mutex_lock(&task->fs->mutex);
	while (*link != task)
		link = &(*link)->next;
	*link = task->next;
	pthread_mutex_unlock(&task->fs->mutex);
	return result < 0 ? errno_of(result, &task->err) : 0;
}

void eb_task_ignore_signals(struct eb_task *task)
{
	EB_GUARD(&task->fs->mutex);
	task->interruptible = false;
	task->interrupted = false;
}

static bool stuck_and_signalled(const struct eb_task *task, int64_t now_ms)
{
	return task->interruptible && !task->interrupted &&
	       now_ms - task->began_ms >= STUCK_AFTER_MS && fuse_req_interrupted(task->request);
}

void eb_tasks_mind(struct eb_fs *fs)
{
	int64_t now_ms = eb_monotonic_ms();
	EB_AUTO_FREE pid_t *threads = NULL;
	size_t count = 0;

	pthread_mutex_lock(&fs->mutex);
	for (const struct eb_task *task = fs->tasks; task; task = task->next) {
		if (stuck_and_signalled(task, now_ms))
			EB_PUSH(threads, count, task->thread);
	}
	pthread_mutex_unlock(&fs->mutex);

	for (size_t i = 0; i < count; i++) {
		if (!eb_process_told_to_stop(threads[i]))
			continue;

		EB_GUARD(&fs->mutex);
		for (struct eb_task *task = fs->tasks; task; task = task->next) {
			if (task->thread == threads[i] && stuck_and_signalled(task, now_ms))
				task->interrupted = true;
		}
		pthread_cond_broadcast(&fs->turn_ended);
	}
}

int eb_turn_take(struct eb_task *task, bool *busy)
{
	EB_GUARD(&task->fs->mutex);
	while (*busy) {
		if (task->interrupted)
			return -EINTR;
		pthread_cond_wait(&task->fs->turn_ended, &task->fs->mutex);
	}
	*busy = true;
	return 0;
}

void eb_turn_end(struct eb_fs *fs, bool *busy)
{
	EB_GUARD(&fs->mutex);
	*busy = false;
	pthread_cond_broadcast(&fs->turn_ended);
}

/* Once the mount is stopping, the reads that a notification waits for may never be served. */
static bool begin_notifying(struct eb_fs *fs)
{
	EB_GUARD(&fs->mutex);
	if (!fs->stopping)
		fs->notifying++;
	return !fs->stopping;
}

static void end_notifying(struct eb_fs *fs)
{
	EB_GUARD(&fs->mutex);
	fs->notifying--;
}

/* The reverse of eb_fs_node(). */
static fuse_ino_t node_id(const struct eb_fs *fs, const struct eb_node *node)
{
	return node == fs->nodes.root ? FUSE_ROOT_ID : (uintptr_t)node;
}

void eb_fs_drop_pages(struct eb_fs *fs, struct eb_node *node, uint64_t offset)
{
	if (!begin_notifying(fs))
		return;
	(void)fuse_lowlevel_notify_inval_inode(fs->session, node_id(fs, node), (off_t)offset, 0);
	end_notifying(fs);
}

void eb_fs_show_end(struct eb_fs *fs, struct eb_node *node, uint64_t size, uint8_t last_byte)
{
	struct fuse_bufvec bytes = FUSE_BUFVEC_INIT(1);

	if (!begin_notifying(fs))
		return;
	bytes.buf[0].mem = &last_byte;
	(void)fuse_lowlevel_notify_store(fs->session, node_id(fs, node), (off_t)(size - 1), &bytes,
					 FUSE_BUF_NO_SPLICE);
	end_notifying(fs);
}

/* The kernel names a node only while it holds a reference, so its address can be its id. */
struct eb_node *eb_fs_node(struct eb_fs *fs, fuse_ino_t id)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return id == FUSE_ROOT_ID ? fs->nodes.root : (struct eb_node *)(uintptr_t)id;
}

uint64_t eb_fs_tick(struct eb_fs *fs)
{
	EB_GUARD(&fs->mutex);
	return eb_nodes_tick(&fs->nodes);
}

struct eb_name eb_fs_name_of(struct eb_fs *fs, const struct eb_node *node)
{
	EB_GUARD(&fs->mutex);
	return node->name;
}

void eb_fs_drop(struct eb_fs *fs, struct eb_node *node)
{
	EB_GUARD(&fs->mutex);
	eb_node_drop(&fs->nodes, node, 1);
}

static struct timespec timespec_of(int64_t ns)
{
	int64_t before_1970 = ns % EB_NS_PER_SECOND < 0;

	return (struct timespec){ ns / EB_NS_PER_SECOND - before_1970,
				  ns % EB_NS_PER_SECOND + before_1970 * EB_NS_PER_SECOND };
}

int64_t eb_ns_of(struct timespec time)
{
	const int64_t limit = INT64_MAX / EB_NS_PER_SECOND - 1;

	return EB_MAX(-limit, EB_MIN(limit, time.tv_sec)) * EB_NS_PER_SECOND + time.tv_nsec;
}

struct stat eb_fs_stat(const struct eb_fs *fs, const struct eb_node *node)
{
	const struct eb_entry *entry = &node->entry;
	uint64_t size = eb_entry_size(entry);

	return (struct stat){
		.st_ino = node->shown_inode,
		.st_mode = entry->mode,
		.st_nlink = node->standing == EB_UNLINKED ? 0 : 1,
		.st_uid = fs->options.show_uid ? fs->options.uid : entry->uid,
		.st_gid = fs->options.show_gid ? fs->options.gid : entry->gid,
		.st_rdev = entry->device,
		.st_size = (off_t)size,
		.st_blksize = EB_MIB, /* cp and others then move this much with each call */
		.st_blocks = (blkcnt_t)((size + 511) / 512),
		.st_atim = timespec_of(entry->atime_ns),
		.st_mtim = timespec_of(entry->mtime_ns),
		.st_ctim = timespec_of(entry->ctime_ns),
	};
}

struct fuse_entry_param eb_fs_describe(const struct eb_fs *fs, const struct eb_node *node)
{
	return (struct fuse_entry_param){
		.ino = node_id(fs, node),
		.attr = eb_fs_stat(fs, node),
		.attr_timeout = EB_ATTRIBUTES_LIFE,
	};
}

void eb_fs_touch_directory(struct eb_fs *fs, uint64_t directory, int64_t revision)
{
	struct eb_node *node = eb_nodes_directory(&fs->nodes, directory);

	if (!node)
		return;
	node->entry.mtime_ns = eb_wall_ns();
	node->entry.ctime_ns = node->entry.mtime_ns;
	node->timed_revision = EB_MAX(node->timed_revision, revision);
}
