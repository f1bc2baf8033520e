/* procfs.h - what /proc tells of the processes that use the mount. Safe from any thread.
 *
 * A request names a thread, not a process. The id is 0 for one outside our pid namespace, of
 * which nothing can be learned. Nothing here sends a request to a FUSE file system.
 */
#pragma once
#include <stdint.h>
#include <sys/types.h>

#include "base/pool.h"
#include "fuse/model/save_policy.h"

/* 0 if unknown. */
pid_t eb_process_of_thread(pid_t thread);

/* Appends the thread's process and its ancestors to an EB_PUSH array; nothing if it is unknown. */
void eb_process_ancestry(pid_t thread, pid_t **processes, size_t *count);

bool eb_process_exists(pid_t process); /* false for 0; reads nothing from /proc */

/* The thread's process if that is exiting because of a signal, else 0. */
pid_t eb_process_if_killed(pid_t thread);

/* Whether a signal that asks a program to stop what it does is waiting for the thread. Those that
 * runtimes send as a matter of course, such as SIGCHLD and SIGURG, do not count. */
bool eb_process_told_to_stop(pid_t thread);

/* Its command name, or "". */
void eb_process_name(pid_t process, char *name, size_t size);

/* Whether the thread has a shared, writable mapping of the file; true if that cannot be seen. */
bool eb_process_may_map(pid_t thread, dev_t device, uint64_t inode);

/* One open(2) for writing. Whoever inherited its descriptor started after it. */
struct eb_opening {
	pid_t opener;
	pid_t newest; /* the last process id handed out by then; 0 if unknown */
	int64_t time_ms;
	bool mappable;
};

struct eb_opening eb_opening_now(pid_t thread, bool mappable);

#define EB_INQUIRY_OPENINGS 16

struct eb_inquiry {
	dev_t device;
	uint64_t inode;
	pid_t closer;					 /* a thread, or 0 */
	pid_t writer;					 /* the last process to write, or 0 */
	struct eb_opening openings[EB_INQUIRY_OPENINGS]; /* the oldest first */
	size_t opening_count;
};

/* Whether any process has a writable descriptor or shared mapping of the file. One that was
 * passed over a socket to a process older than its opening is not found. */
enum eb_open_writers eb_process_writers(const struct eb_inquiry *inquiry);

/* The same on a pool's thread, giving up with EB_WRITERS_UNKNOWN. Some kernels make the inspection
 * of a process wait for its exec, which may be waiting for our answer to a close. */
enum eb_open_writers eb_process_writers_within(const struct eb_inquiry *inquiry,
					       struct eb_pool *pool, int64_t timeout_ms);
