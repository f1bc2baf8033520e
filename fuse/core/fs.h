/* fs.h - what the parts of the mount share, and how its threads keep out of each other's way.
 *
 * Threads: libfuse's workers, which each serve one request at a time and may wait for etcd; the
 * watch; the lock thread, which serves waiting lock requests; the collector; and the watchdog,
 * which never waits for etcd, and so can always interrupt the others.
 *
 * F1  One mutex guards every node, handle, lock and list of the mount. It is never held across a
 *     call to etcd, a look at /proc or a notification to the kernel.
 * F2  A node lock is the right to use its draft, and to change its generation or, from this
 *     mount, its name. It may be held across calls to etcd, so waiting for it can be interrupted.
 *     Reads of an unedited file, and every stat, go without it.
 * F3  A rename takes two node locks, the older node's first. Nothing else takes more than one, and
 *     the lock table's own lock is never held with a node's.
 * F4  Dropping the kernel's pages waits for reads in flight, which may wait for a node lock. So
 *     it is done with none held, and never left to a read or a write, whose page it would wait for.
 * F5  We never ask the kernel to drop a name. That waits for whoever holds the directory, who may
 *     be waiting for us, and a mount killed at that moment could never exit. Names are instead
 *     given to the kernel for an instant at most; see revalidate.h.
 */
#pragma once
#include <fuse_lowlevel.h>
#include <semaphore.h>

#include "fuse/model/failed_saves.h"
#include "fuse/model/lock_table.h"
#include "fuse/model/node.h"
#include "fuse/model/options.h"
#include "store/store.h"

/* How long the kernel may keep what we tell it, in seconds. */
#define EB_ATTRIBUTES_LIFE 0.1
#define EB_LISTED_NAME_LIFE 0.1
#define EB_DIRECTORY_NAME_LIFE 0.02

/* Each call to an etcd that does not answer keeps a worker, and an interrupt needs one more. */
#define EB_WORKERS_MAX 512
#define EB_LINKS_REMEMBERED 64

struct eb_lock_waiter;
struct eb_task;

/* A system call that has waited for an etcd that does not answer, and may send more requests. */
struct eb_stalled_call {
	pid_t thread;
	int64_t began_ms;
	int64_t replied_ms;
};

struct eb_fs {
	struct eb_store *store;
	struct eb_mount_options options;
	struct fuse_session *session;
	dev_t device;
	int bare; /* the directory under the mount */
	atomic_bool guard_failed;
	struct eb_pool *pool;	     /* for work that may hang */
	atomic_bool stop_background; /* cancels the work that no request waits for */
	sem_t watchdog_wake;
	atomic_bool direct_writes_drop_pages; /* as they do since Linux 6.6 */

	pthread_mutex_t mutex; /* guards all that follows */
	pthread_cond_t unlocked;
	struct eb_nodes nodes;
	struct eb_map callers; /* by thread id; see revalidate.c */
	struct eb_task *tasks;
	struct eb_stalled_call stalled[EB_WORKERS_MAX];
	struct eb_map open_nodes; /* by serial */
	struct eb_map listings;
	unsigned notifying;
	bool stopping;
	unsigned rescued; /* drafts that were not published, */
	unsigned lost;	  /* and those that could not even be rescued */
	struct eb_failed_saves failed_saves;
	struct eb_name links[EB_LINKS_REMEMBERED]; /* the last that were read; see states.h */
	size_t links_read;

	struct eb_lock_table locks;
	bool locks_busy;	/* the lock table's own lock */
	uint64_t locks_changed; /* counts changes to locks, here and elsewhere */
	struct eb_lock_waiter *waiters;
	pthread_cond_t waiters_changed;
	struct eb_map lock_infos;
};

/* Makes the kernel forget a node's attributes and its pages from `offset` on (F4). */
void eb_fs_drop_pages(struct eb_fs *fs, struct eb_node *node, uint64_t offset);

/* Makes the kernel see that a file has grown, by handing it the last byte (F4). */
void eb_fs_show_end(struct eb_fs *fs, struct eb_node *node, uint64_t size, uint8_t last_byte);

struct eb_node *eb_fs_node(struct eb_fs *fs, fuse_ino_t id);

/* These take the mutex themselves. */
uint64_t eb_fs_tick(struct eb_fs *fs);
struct eb_name eb_fs_name_of(struct eb_fs *fs, const struct eb_node *node);
void eb_fs_drop(struct eb_fs *fs, struct eb_node *node);

/* These need it held. */
struct stat eb_fs_stat(const struct eb_fs *fs, const struct eb_node *node);
struct fuse_entry_param eb_fs_describe(const struct eb_fs *fs, const struct eb_node *node);

/* After a change of ours to a directory's names, which spares a read of its new mtime. */
void eb_fs_touch_directory(struct eb_fs *fs, uint64_t directory, int64_t revision);

int64_t eb_ns_of(struct timespec time);
