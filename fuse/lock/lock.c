#include "fuse/lock/lock.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/system.h"
#include "fuse/file/commit.h"
#include "fuse/lock/wait_queue.h"
#include "fuse/lookup/lock_info.h"
#include "store/tree/lock.h"

#define MOUNT_OWNER 0 /* the kernel's owners are scrambled addresses */

/* Functions that take or return a holder need fs->locks_busy, which keeps it alive. */

static struct eb_holder *find_holder(struct eb_fs *fs, const struct eb_handle *handle,
				     const struct eb_lock_request *request)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return eb_lock_table_find(&fs->locks, &handle->file->node->name, request->kind,
				  request->owner);
}

/* What the owner holds now: no ranges, and no id, if that is nothing. Needs no lock. */
static void copy_held(struct eb_fs *fs, const struct eb_handle *handle,
		      const struct eb_lock_request *request, struct eb_lock *lock)
{
	EB_LOCK_SCOPE(&fs->mutex);
	const struct eb_name *name = &handle->file->node->name;
	const struct eb_holder *holder =
		eb_lock_table_find(&fs->locks, name, request->kind, request->owner);

	if (holder)
		eb_lock_copy(lock, &holder->lock);
	lock->name = *name;
	lock->kind = request->kind;
}

static void name_new_lock(const struct eb_task *task, struct eb_lock *lock)
{
	struct eb_lock named = eb_lock_new(&lock->name, lock->kind);
	pid_t process = eb_process_of_thread(task->thread);

	named.ranges = lock->ranges;
	named.range_count = lock->range_count;
	named.pid = (uint32_t)process;
	eb_process_name(process, named.process, sizeof(named.process));
	*lock = named;
}

/* A read-only mount can put no key. Its locks exclude its own processes, and yield to others'. */
static int find_blocker(struct eb_task *task, const struct eb_lock *wanted, struct eb_lock *blocker)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks all = { 0 };
	struct eb_fs *fs = task->fs;
	int r = eb_locks_list(&task->ctx, fs->store->meta, &wanted->name, &all, &task->err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < all.count; i++) {
		if (strcmp(all.items[i].id, wanted->id) != 0 &&
		    eb_lock_conflict(&all.items[i], wanted)) {
			eb_lock_copy(blocker, &all.items[i]);
			return EB_E_LOCKED;
		}
	}
	if (!fs->options.read_only)
		return 0;

	EB_LOCK_SCOPE(&fs->mutex);
	const struct eb_holder *local = eb_lock_table_blocker(&fs->locks, &wanted->name, wanted);

	if (local)
		eb_lock_copy(blocker, &local->lock);
	return local ? EB_E_LOCKED : 0;
}

static int store_lock(struct eb_task *task, struct eb_lock *lock, bool held,
		      struct eb_lock *blocker)
{
	int r = held ? eb_lock_change(&task->ctx, task->fs->store->meta, lock, blocker, &task->err)
		     : eb_lock_take(&task->ctx, task->fs->store->meta, lock, blocker, &task->err);

	/* To fcntl's callers EACCES means "held by another", and they would wait for ever. */
	return r == -EACCES ? eb_error_wrap(&task->err, -ENOLCK, "locking %s", lock->name.text) : r;
}

static void record(struct eb_fs *fs, struct eb_holder *holder, struct eb_handle *handle,
		   uint64_t owner, const struct eb_lock *lock)
{
	const struct eb_name *name = &handle->file->node->name;
	pid_t opener = holder ? 0 : eb_process_of_thread(handle->opened_by);

	EB_LOCK_SCOPE(&fs->mutex);
	if (holder)
		eb_lock_clear(&holder->lock);
	else
		holder = eb_lock_table_add(&fs->locks, &(struct eb_holder){ .owner = owner,
									    .handle = handle,
									    .name = name,
									    .opener = opener });
	eb_lock_copy(&holder->lock, lock);
	for (struct eb_holder *lost; (lost = eb_lock_table_blocker(&fs->locks, name, lock));)
		lost->overtaken = true;
	eb_waiters_wake(fs, name);
}

static int release_holder(struct eb_task *task, struct eb_holder *holder)
{
	struct eb_fs *fs = task->fs;

	assert(fs->locks_busy);
	pthread_mutex_lock(&fs->mutex);
	holder->releasing = true;
	holder->lock.name = *holder->name;
	fs->locks_changed++;
	pthread_mutex_unlock(&fs->mutex);

	int r = fs->options.read_only
			? 0
			: eb_lock_release(&task->ctx, fs->store->meta, &holder->lock, &task->err);

	EB_LOCK_SCOPE(&fs->mutex);
	eb_waiters_wake(fs, holder->name);
	eb_lock_table_remove(&fs->locks, holder);

	/* The store goes on trying by itself, so the lock is as good as gone. */
	return r == -EINTR ? 0 : r;
}

static int change_locked(struct eb_task *task, struct eb_handle *handle,
			 const struct eb_lock_request *request, struct eb_lock *blocker)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock lock = { 0 };
	struct eb_fs *fs = task->fs;
	struct eb_holder *holder = find_holder(fs, handle, request);

	copy_held(fs, handle, request, &lock);

	int r = eb_ranges_apply(&lock, request);

	if (r < 0)
		return r;
	if (lock.range_count == 0)
		return holder ? release_holder(task, holder) : 0;
	if (!holder)
		name_new_lock(task, &lock);
	if (!fs->options.read_only)
		r = store_lock(task, &lock, holder != NULL, blocker);
	else if (!request->unlock)
		r = find_blocker(task, &lock, blocker);
	if (r == 0)
		record(fs, holder, handle, request->owner, &lock);

	/* As on Linux, so that two holders of a shared flock who both convert do not deadlock. */
	if (r == EB_E_LOCKED && holder && request->kind == EB_LOCK_FLOCK)
		(void)release_holder(task, holder);
	return r;
}

static int change(struct eb_task *task, struct eb_handle *handle,
		  const struct eb_lock_request *request, struct eb_lock *blocker)
{
	int r = eb_task_lock(task, &task->fs->locks_busy);

	if (r < 0)
		return r;
	r = change_locked(task, handle, request, blocker);
	eb_task_unlock(task->fs, &task->fs->locks_busy);
	return r;
}

/* Takes back a grant that could not be completed. */
static void revert(struct eb_task *task, struct eb_handle *handle,
		   const struct eb_lock_request *request, const struct eb_lock *before)
{
	struct eb_lock_request undo = *request;
	struct eb_task own = { .ctx = task->ctx, .fs = task->fs, .thread = task->thread };
	uint64_t next = request->range.first;

	for (size_t i = 0; i <= before->range_count && next <= request->range.last; i++) {
		const struct eb_lock_range *held =
			i < before->range_count ? &before->ranges[i] : NULL;

		if (held && held->last < next)
			continue;
		if (!held || held->first > next) {
			undo.unlock = true;
			undo.range.first = next;
			undo.range.last = held ? EB_MIN(held->first - 1, request->range.last)
					       : request->range.last;
			(void)change(&own, handle, &undo, NULL);
		}
		if (held && !held->exclusive && held->first <= request->range.last) {
			undo.unlock = false;
			undo.range = *held;
			(void)change(&own, handle, &undo, NULL);
		}
		next = held ? held->last + 1 : next;
	}
}

static int set(struct eb_task *task, struct eb_handle *handle,
	       const struct eb_lock_request *request, struct eb_lock *blocker)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock before = { 0 };

	if (handle->file->node->kind != EB_NODE_STORED)
		return 0; /* nobody can change an old generation */
	copy_held(task->fs, handle, request, &before);

	bool yields = eb_ranges_yield(&before, request);
	bool gains = !request->unlock && !eb_ranges_cover(&before, &request->range);
	int committed = yields || request->unlock ? eb_commit_unlock(task, handle, yields) : 0;

	if (committed == -EINTR) /* K2 */
		return committed;

	int r = change(task, handle, request, blocker);
	bool as_terraform = request->kind == EB_LOCK_RANGES && request->range.exclusive &&
			    request->range.first == 0 && request->range.last == EB_LOCK_END;

	if (r == EB_E_LOCKED && as_terraform && blocker)
		eb_fs_lock_info_offer(task, blocker);
	if (r == 0 && as_terraform)
		eb_fs_lock_info_withdraw(task, &before.name);
	if (r == 0 && gains) {
		r = eb_commit_locked(task, handle); /* K1 */
		if (r < 0)
			revert(task, handle, request, &before);
	}
	return committed < 0 ? committed : r;
}

/* The kernel sends what was stored through a mapping at a close, but not at an unlock (K2). */
static void write_back_mapping(struct eb_task *task, struct eb_handle *handle,
			       const struct eb_lock_request *request)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock held = { 0 };
	struct eb_node *node = handle->file->node;
	bool mappable = false;

	copy_held(task->fs, handle, request, &held);
	pthread_mutex_lock(&task->fs->mutex);
	for (const struct eb_handle *other = handle->file->handles; other; other = other->next)
		mappable |= other->opening.mappable;
	pthread_mutex_unlock(&task->fs->mutex);

	if (mappable && eb_ranges_yield(&held, request) &&
	    eb_process_may_map(task->thread, task->fs->device, node->shown_inode))
		eb_fs_drop_pages(task->fs, node, 0);
}

int eb_locking_set(struct eb_task *task, struct eb_handle *handle,
		   const struct eb_lock_request *request, struct eb_lock *blocker)
{
	write_back_mapping(task, handle, request);
	return set(task, handle, request, blocker);
}

int eb_locking_join(struct eb_task *task, struct eb_handle *handle, struct eb_lock *blocker)
{
	struct eb_lock_request all = {
		EB_LOCK_FLOCK, MOUNT_OWNER, { 0, EB_LOCK_END, true }, false
	};

	pthread_mutex_lock(&task->fs->mutex);
	handle->joined = true;
	pthread_mutex_unlock(&task->fs->mutex);

	int r = change(task, handle, &all, blocker);

	return r < 0 ? r : eb_commit_locked(task, handle); /* K1 */
}

int eb_locking_test(struct eb_task *task, struct eb_handle *handle,
		    const struct eb_lock_request *request, struct flock *conflict)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock wanted = { 0 };
	EB_CLEANUP(eb_lock_clear) struct eb_lock blocker = { 0 };
	struct eb_lock_request everything = { .range = { 0, EB_LOCK_END, false }, .unlock = true };

	conflict->l_type = F_UNLCK;
	if (handle->file->node->kind != EB_NODE_STORED)
		return 0;
	copy_held(task->fs, handle, request, &wanted);
	(void)eb_ranges_apply(&wanted, &everything);
	(void)eb_ranges_apply(&wanted, request);

	int r = find_blocker(task, &wanted, &blocker);

	if (r != EB_E_LOCKED)
		return r;

	const struct eb_lock_range *range = eb_lock_conflict(&blocker, &wanted);

	*conflict = (struct flock){
		.l_type = range->exclusive ? F_WRLCK : F_RDLCK,
		.l_whence = SEEK_SET,
		.l_start = (off_t)EB_MIN(range->first, EB_LOCK_END),
		.l_len = range->last >= EB_LOCK_END ? 0 : (off_t)(range->last - range->first + 1),
		.l_pid = strcmp(blocker.host, eb_host_name()) == 0 ? (pid_t)blocker.pid : 0,
	};
	return 0;
}

static struct eb_holder *holder_through(struct eb_fs *fs, const struct eb_handle *handle)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return eb_lock_table_through(&fs->locks, handle);
}

/* The kernel closes a killed process's files, which must not look as if its run had finished. */
static void note_death(struct eb_task *task, const struct eb_handle *handle)
{
	pid_t killed = holder_through(task->fs, handle) ? eb_process_if_killed(task->thread) : 0;

	EB_LOCK_SCOPE(&task->fs->mutex);
	for (struct eb_holder *holder = task->fs->locks.first; killed && holder;
	     holder = holder->next)
		if (holder->handle == handle && holder->lock.pid == (uint32_t)killed)
			holder->lock.abandoned = true;
}

int eb_locking_close(struct eb_task *task, struct eb_handle *handle, uint64_t owner)
{
	struct eb_lock_request all = { EB_LOCK_RANGES, owner, { 0, EB_LOCK_END, false }, true };

	note_death(task, handle);
	return find_holder(task->fs, handle, &all) ? set(task, handle, &all, NULL) : 0;
}

/* Passes the mount's own lock on to another handle that has joined it, if there is one. */
static bool hand_over(struct eb_fs *fs, struct eb_holder *holder)
{
	struct eb_map_cursor cursor = { 0 };

	EB_LOCK_SCOPE(&fs->mutex);
	while (holder->owner == MOUNT_OWNER && eb_map_next(&fs->open_nodes, &cursor)) {
		const struct eb_node *node = cursor.value;

		for (struct eb_handle *heir = node->file->handles; heir; heir = heir->next) {
			if (heir->joined && eb_name_equal(&node->name, holder->name)) {
				holder->handle = heir;
				holder->name = &node->name;
				return true;
			}
		}
	}
	return false;
}

void eb_locking_release(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_fs *fs = task->fs;
	bool exclusive = false;
	bool any = false;

	pthread_mutex_lock(&fs->mutex);
	handle->joined = false;
	for (const struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		any |= holder->handle == handle;
		exclusive |= holder->handle == handle && eb_ranges_exclusive(&holder->lock);
	}
	pthread_mutex_unlock(&fs->mutex);
	if (!any)
		return;
	(void)eb_commit_unlock(task, handle, exclusive); /* K2 */
	if (eb_task_lock(task, &fs->locks_busy) < 0)
		return;
	for (struct eb_holder *holder; (holder = holder_through(fs, handle));) {
		if (!hand_over(fs, holder))
			(void)release_holder(task, holder);
	}
	eb_task_unlock(fs, &fs->locks_busy);
}
