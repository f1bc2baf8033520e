/* revalidate.h - turn names into nodes, so that one read of etcd shows an open every earlier save.
 *
 * L1  The kernel asks again for a file's name on every use. If we read it from etcd, we mark
 *     the answer validated for the asking thread, whose open then needs no read of its own.
 * L2  A name that exists is answered from memory while the watch keeps it true; a missing one never
 *     is. Such an answer is not validated: the open reads instead.
 * L3  That read also checks every directory above the name, since the path may have led through
 *     one that another host has just moved.
 * L4  If the node or its path proves stale, we answer ESTALE and the kernel walks the path again.
 *     It does so only once. So on the second walk every name is read from etcd, which makes it
 *     fresh, and ESTALE is not said again, whatever has happened since.
 */
#pragma once
#include "fuse/core/request.h"

/* `found` carries a reference for the kernel. `has_fallback`: the caller will answer for a name
 * that is missing, so that ends no walk. */
int eb_fs_lookup_stored(struct eb_task *task, const struct eb_name *name, bool has_fallback,
			struct fuse_entry_param *found);

/* The name of a child of a directory that may be changed: -EROFS under .history. */
int eb_fs_child(struct eb_task *task, const struct eb_node *parent, const char *text,
		struct eb_name *name);

/* Reads a name from etcd and tells the nodes. `began` may be NULL. */
int eb_fs_read_name(struct eb_task *task, const struct eb_name *name, struct eb_entry *entry,
		    uint64_t *began);

/* Makes sure that the node is what the caller's path names now, or answers -ESTALE (L4).
 * `ends_walk`: this is the request that the path was walked for. Returns 1 on a second walk. */
int eb_fs_confirm(struct eb_task *task, struct eb_node *node, bool ends_walk);

/* The same for the directories above the names of a rename, or above one name given twice. */
int eb_fs_confirm_paths(struct eb_task *task, const struct eb_name *from, const struct eb_name *to);

/* Answers -ESTALE for a reason of the caller's, expecting a second walk. */
int eb_fs_walk_again(struct eb_task *task, const struct eb_node *node);

/* The file that the calling thread unlinked last, kept for a moment in case it makes a new one of
 * that name. Taking it gives false, or an entry for the caller to clear. Hold the mutex. */
void eb_caller_unlinked(struct eb_task *task, const struct eb_name *name,
			const struct eb_entry *entry);
bool eb_caller_take_unlinked(struct eb_task *task, const struct eb_name *name,
			     struct eb_entry *entry);

/* Forgets the threads that were last heard from before this time. */
#define EB_CALLER_MEMORY_MS 10000
void eb_callers_forget(struct eb_fs *fs, int64_t before_ms);
