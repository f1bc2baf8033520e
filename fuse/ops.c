#include "fuse/ops.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include "fuse/file/attributes.h"
#include "fuse/file/commit.h"
#include "fuse/file/io.h"
#include "fuse/file/open.h"
#include "fuse/file/states.h"
#include "fuse/lock/blocking.h"
#include "fuse/lock/lock.h"
#include "fuse/lock/sqlite.h"
#include "fuse/lookup/readdir.h"
#include "fuse/namei.h"
#include "store/space/usage.h"

#define BACKGROUND_REQUESTS 64
#define BLOCK_SIZE 4096
#define PROTOCOL_OF_LINUX_6_6 39

static struct eb_fs *fs_of(fuse_req_t request)
{
	return fuse_req_userdata(request);
}

static struct eb_node *node_of(fuse_req_t request, fuse_ino_t id)
{
	return eb_fs_node(fs_of(request), id);
}

static void *opened(const struct fuse_file_info *info)
{
	return info ? (void *)(uintptr_t)info->fh : NULL; /* NOLINT(performance-no-int-to-ptr) */
}

/* For a request that is the first of its system call, and has a draft at stake. */
static struct eb_task *begin_afresh(struct eb_task *task, fuse_req_t request)
{
	eb_task_begin(task, fs_of(request), request);
	return task;
}

static struct eb_task *begin(struct eb_task *task, fuse_req_t request)
{
	eb_task_continue(begin_afresh(task, request));
	return task;
}

/* Ends the task, and answers the request if it failed. */
static bool succeeded(struct eb_task *task, ssize_t result)
{
	int error = eb_task_end(task, result < 0 ? (int)result : 0);

	if (error)
		fuse_reply_err(task->request, error);
	return !error;
}

static void reply_status(struct eb_task *task, int result)
{
	if (succeeded(task, result))
		fuse_reply_err(task->request, 0);
}

static void reply_entry(struct eb_task *task, int result, const struct fuse_entry_param *entry)
{
	if (succeeded(task, result) && fuse_reply_entry(task->request, entry) < 0)
		eb_fs_drop(task->fs, eb_fs_node(task->fs, entry->ino));
}

static void release(struct eb_fs *fs, struct eb_handle *handle)
{
	struct eb_task task;

	eb_task_begin(&task, fs, NULL);
	eb_sqlite_releasing(&task, handle);
	eb_locking_release(&task, handle);
	eb_task_end(&task, eb_commit_release(&task, handle));
}

static void op_init(void *context, struct fuse_conn_info *connection)
{
	struct eb_fs *fs = context;

	/* Pages are dropped when we say so, and not because a commit has changed the mtime. */
	connection->want &= ~(unsigned)(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO |
					FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_SPLICE_READ);
	connection->max_background = BACKGROUND_REQUESTS;
	connection->congestion_threshold = BACKGROUND_REQUESTS;
	fs->direct_writes_drop_pages = connection->proto_minor >= PROTOCOL_OF_LINUX_6_6;
}

static void op_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct fuse_entry_param found;
	struct eb_task task;

	reply_entry(&task,
		    eb_fs_lookup(begin(&task, request), node_of(request, parent), name, &found),
		    &found);
}

static void op_forget_multi(fuse_req_t request, size_t count, struct fuse_forget_data *forgets)
{
	struct eb_fs *fs = fs_of(request);

	pthread_mutex_lock(&fs->mutex);
	for (size_t i = 0; i < count; i++)
		eb_node_drop(&fs->nodes, eb_fs_node(fs, forgets[i].ino), forgets[i].nlookup);
	pthread_mutex_unlock(&fs->mutex);
	fuse_reply_none(request);
}

static void op_forget(fuse_req_t request, fuse_ino_t id, uint64_t references)
{
	op_forget_multi(request, 1, &(struct fuse_forget_data){ id, references });
}

static void op_getattr(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	struct eb_task task;
	struct stat status = eb_attributes_get(begin(&task, request), node_of(request, id));

	(void)info;
	if (succeeded(&task, 0))
		fuse_reply_attr(request, &status, EB_ATTRIBUTES_LIFE);
}

static void op_setattr(fuse_req_t request, fuse_ino_t id, struct stat *wanted, int which,
		       struct fuse_file_info *info)
{
	struct eb_task task;
	struct stat status;

	if (succeeded(&task, eb_attributes_set(begin(&task, request), node_of(request, id),
					       opened(info), wanted, which, &status)))
		fuse_reply_attr(request, &status, EB_ATTRIBUTES_LIFE);
}

static void op_readlink(fuse_req_t request, fuse_ino_t id)
{
	EB_AUTO_FREE char *target = NULL;
	struct eb_task task;

	eb_states_note_link(begin(&task, request), node_of(request, id));
	if (succeeded(&task, eb_attributes_link(&task, node_of(request, id), &target)))
		fuse_reply_readlink(request, target);
}

static void make(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode, dev_t device,
		 const char *target)
{
	struct fuse_entry_param made;
	struct eb_task task;
	int r = eb_names_make(begin(&task, request), node_of(request, parent), name, mode, device,
			      target, &made);

	reply_entry(&task, r, &made);
}

static void op_mknod(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		     dev_t device)
{
	make(request, parent, name, mode, device, NULL);
}

static void op_mkdir(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
	make(request, parent, name, S_IFDIR | (mode & ALLPERMS), 0, NULL);
}

static void op_symlink(fuse_req_t request, const char *target, fuse_ino_t parent, const char *name)
{
	make(request, parent, name, S_IFLNK | ACCESSPERMS, 0, target);
}

static void op_link(fuse_req_t request, fuse_ino_t id, fuse_ino_t parent, const char *name)
{
	(void)id;
	(void)parent;
	(void)name;
	fuse_reply_err(request, EPERM); /* what link(2) gives where there are no hard links */
}

static void op_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct eb_task task;

	reply_status(&task,
		     eb_names_remove(begin(&task, request), node_of(request, parent), name, false));
}

static void op_rmdir(fuse_req_t request, fuse_ino_t parent, const char *name)
{
	struct eb_task task;

	reply_status(&task,
		     eb_names_remove(begin(&task, request), node_of(request, parent), name, true));
}

static void op_rename(fuse_req_t request, fuse_ino_t from_parent, const char *from,
		      fuse_ino_t to_parent, const char *to, unsigned flags)
{
	struct eb_task task;

	reply_status(&task, eb_names_rename(begin(&task, request), node_of(request, from_parent),
					    from, node_of(request, to_parent), to, flags));
}

static void describe_handle(struct eb_handle *handle, struct fuse_file_info *info)
{
	info->fh = (uintptr_t)handle;
	info->direct_io = handle->direct;
	info->keep_cache = handle->keeps_pages;
}

/* Releases the handle if it fails. */
static int finish_open(struct eb_task *task, struct eb_handle *handle)
{
	int r = eb_sqlite_opened(task, handle);

	if (r < 0)
		release(task->fs, handle);
	else
		eb_states_note_open(task, handle);
	return r;
}

static void op_open(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	struct eb_handle *handle = NULL;
	struct eb_task task;
	int r = eb_file_open(begin(&task, request), node_of(request, id), info->flags, &handle);

	if (!succeeded(&task, r < 0 ? r : finish_open(&task, handle)))
		return;
	describe_handle(handle, info);
	if (fuse_reply_open(request, info) < 0)
		release(task.fs, handle);
}

static void op_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
		      struct fuse_file_info *info)
{
	struct eb_handle *handle = NULL;
	struct fuse_entry_param made;
	struct eb_task task;
	int r = eb_names_create(begin(&task, request), node_of(request, parent), name, mode,
				info->flags, &made, &handle);

	if (r == 0) {
		r = finish_open(&task, handle);
		if (r < 0)
			eb_fs_drop(task.fs, eb_fs_node(task.fs, made.ino));
	}
	if (!succeeded(&task, r))
		return;
	describe_handle(handle, info);
	if (fuse_reply_create(request, &made, info) < 0) {
		release(task.fs, handle);
		eb_fs_drop(task.fs, eb_fs_node(task.fs, made.ino));
	}
}

struct reading {
	struct eb_task task;	    /* first, as a reader hands this back */
	const struct eb_node *node; /* if it is read from its start */
};

static void reply_bytes(const struct iovec *parts, int count, void *context)
{
	struct reading *reading = context;
	struct eb_task *task = &reading->task;

	if (reading->node && count > 0)
		eb_states_note_start(task, reading->node,
				     eb_span_of(parts->iov_base, parts->iov_len));
	if (succeeded(task, 0))
		fuse_reply_iov(task->request, parts, count);
}

static void op_read(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
		    struct fuse_file_info *info)
{
	struct reading reading;

	reading.node = offset == 0 ? node_of(request, id) : NULL;

	int r = eb_content_read(begin(&reading.task, request), opened(info), size, (uint64_t)offset,
				reply_bytes);

	if (r < 0)
		reply_status(&reading.task, r);
}

static void op_write(fuse_req_t request, fuse_ino_t id, const char *bytes, size_t size,
		     off_t offset, struct fuse_file_info *info)
{
	bool append = (info->flags & O_APPEND) && !info->writepage;
	struct eb_task task;

	(void)id;
	if (succeeded(&task, eb_content_write(begin_afresh(&task, request), opened(info),
					      eb_span_of(bytes, size), (uint64_t)offset, append)))
		fuse_reply_write(request, size);
}

static void op_fallocate(fuse_req_t request, fuse_ino_t id, int mode, off_t offset, off_t size,
			 struct fuse_file_info *info)
{
	struct eb_task task;

	(void)id;
	reply_status(&task, eb_content_allocate(begin_afresh(&task, request), opened(info), mode,
						(uint64_t)offset, (uint64_t)size));
}

static void op_copy_file_range(fuse_req_t request, fuse_ino_t from_id, off_t from_offset,
			       struct fuse_file_info *from, fuse_ino_t to_id, off_t to_offset,
			       struct fuse_file_info *to, size_t size, int flags)
{
	struct eb_task task;
	ssize_t copied = eb_content_copy(begin(&task, request), opened(from), (uint64_t)from_offset,
					 opened(to), (uint64_t)to_offset, size);

	(void)from_id;
	(void)to_id;
	(void)flags;
	if (succeeded(&task, copied))
		fuse_reply_write(request, (size_t)copied);
}

static void op_flush(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	struct eb_task task;
	int closed = eb_commit_close(begin_afresh(&task, request), opened(info));
	int unlocked = eb_locking_close(&task, opened(info), info->lock_owner);

	(void)id;
	reply_status(&task, closed < 0 ? closed : unlocked);
}

static void op_fsync(fuse_req_t request, fuse_ino_t id, int data_only, struct fuse_file_info *info)
{
	struct eb_task task;

	(void)id;
	(void)data_only;
	reply_status(&task, eb_commit_sync(begin_afresh(&task, request), opened(info)));
}

static void op_release(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	(void)id;
	release(fs_of(request), opened(info));
	fuse_reply_err(request, 0);
}

static void op_opendir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	struct eb_listing *listing = NULL;
	struct eb_task task;

	if (!succeeded(&task,
		       eb_listing_open(begin(&task, request), node_of(request, id), &listing)))
		return;
	info->fh = (uintptr_t)listing;
	if (fuse_reply_open(request, info) < 0)
		eb_listing_close(task.fs, listing);
}

static void list(fuse_req_t request, size_t size, off_t offset, struct eb_listing *listing,
		 bool plus)
{
	EB_AUTO_FREE char *bytes = eb_resize(NULL, size, 1);
	struct eb_task task;
	ssize_t used = eb_listing_read(begin(&task, request), listing, (uint64_t)offset, plus,
				       bytes, size);

	if (succeeded(&task, used))
		fuse_reply_buf(request, bytes, (size_t)used);
}

static void op_readdir(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
		       struct fuse_file_info *info)
{
	(void)id;
	list(request, size, offset, opened(info), false);
}

static void op_readdirplus(fuse_req_t request, fuse_ino_t id, size_t size, off_t offset,
			   struct fuse_file_info *info)
{
	(void)id;
	list(request, size, offset, opened(info), true);
}

static void op_releasedir(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info)
{
	(void)id;
	eb_listing_close(fs_of(request), opened(info));
	fuse_reply_err(request, 0);
}

static void op_statfs(fuse_req_t request, fuse_ino_t id)
{
	struct eb_capacity capacity = { 0 };
	struct eb_task task;

	(void)id;
	begin(&task, request);
	if (!succeeded(&task,
		       eb_usage_capacity(&task.ctx, task.fs->store->space, &capacity, &task.err)))
		return;

	struct statvfs status = {
		.f_bsize = BLOCK_SIZE,
		.f_frsize = BLOCK_SIZE,
		.f_blocks = capacity.total / BLOCK_SIZE,
		.f_bfree = capacity.available / BLOCK_SIZE,
		.f_bavail = capacity.available / BLOCK_SIZE,
		.f_namemax = EB_NAME_MAX,
	};

	fuse_reply_statfs(request, &status);
}

/* A caller that offers no room is asking how much it needs. */
static void reply_sized(fuse_req_t request, int result, const struct eb_buf *bytes, size_t room)
{
	if (result < 0)
		fuse_reply_err(request, -result);
	else if (room == 0)
		fuse_reply_xattr(request, bytes->size);
	else if (room < bytes->size)
		fuse_reply_err(request, ERANGE);
	else
		fuse_reply_buf(request, (const char *)bytes->data, bytes->size);
}

static void op_getxattr(fuse_req_t request, fuse_ino_t id, const char *name, size_t room)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };

	reply_sized(request, eb_xattr_get(fs_of(request), node_of(request, id), name, &value),
		    &value, room);
}

static void op_listxattr(fuse_req_t request, fuse_ino_t id, size_t room)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };

	eb_xattr_list(fs_of(request), node_of(request, id), &names);
	reply_sized(request, 0, &names, room);
}

static void op_setxattr(fuse_req_t request, fuse_ino_t id, const char *name, const char *value,
			size_t size, int flags)
{
	struct eb_xattr_change change = {
		.name = name,
		.value = eb_span_of(value, size),
		.must_exist = flags & XATTR_REPLACE,
		.must_be_new = flags & XATTR_CREATE,
	};
	struct eb_task task;

	reply_status(&task, eb_xattr_set(begin(&task, request), node_of(request, id), &change));
}

static void op_removexattr(fuse_req_t request, fuse_ino_t id, const char *name)
{
	struct eb_xattr_change change = { .name = name, .remove = true, .must_exist = true };
	struct eb_task task;

	reply_status(&task, eb_xattr_set(begin(&task, request), node_of(request, id), &change));
}

static struct eb_lock_request range_request(const struct fuse_file_info *info,
					    const struct flock *lock)
{
	uint64_t first = (uint64_t)lock->l_start;

	return (struct eb_lock_request){
		.kind = EB_LOCK_RANGES,
		.owner = info->lock_owner,
		.range = { first, lock->l_len ? first + (uint64_t)lock->l_len - 1 : EB_LOCK_END,
			   lock->l_type == F_WRLCK },
		.unlock = lock->l_type == F_UNLCK,
	};
}

static void op_getlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
		     struct flock *lock)
{
	struct eb_lock_request wanted = range_request(info, lock);
	struct eb_task task;

	(void)id;
	if (succeeded(&task, eb_locking_test(begin(&task, request), opened(info), &wanted, lock)))
		fuse_reply_lock(request, lock);
}

static void op_setlk(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info,
		     struct flock *lock, int wait)
{
	struct eb_lock_request wanted = range_request(info, lock);

	(void)id;
	eb_waiters_serve(fs_of(request), request, opened(info), &wanted, wait);
}

static void op_flock(fuse_req_t request, fuse_ino_t id, struct fuse_file_info *info, int operation)
{
	struct eb_lock_request wanted = {
		.kind = EB_LOCK_FLOCK,
		.owner = info->lock_owner,
		.range = { 0, EB_LOCK_END, operation & LOCK_EX },
		.unlock = operation & LOCK_UN,
	};

	(void)id;
	eb_waiters_serve(fs_of(request), request, opened(info), &wanted, !(operation & LOCK_NB));
}

const struct fuse_lowlevel_ops eb_fuse_ops = {
	.init = op_init,
	.lookup = op_lookup,
	.forget = op_forget,
	.forget_multi = op_forget_multi,
	.getattr = op_getattr,
	.setattr = op_setattr,
	.readlink = op_readlink,
	.mknod = op_mknod,
	.mkdir = op_mkdir,
	.symlink = op_symlink,
	.link = op_link,
	.unlink = op_unlink,
	.rmdir = op_rmdir,
	.rename = op_rename,
	.open = op_open,
	.create = op_create,
	.read = op_read,
	.write = op_write,
	.fallocate = op_fallocate,
	.copy_file_range = op_copy_file_range,
	.flush = op_flush,
	.fsync = op_fsync,
	.release = op_release,
	.opendir = op_opendir,
	.readdir = op_readdir,
	.readdirplus = op_readdirplus,
	.releasedir = op_releasedir,
	.statfs = op_statfs,
	.getxattr = op_getxattr,
	.listxattr = op_listxattr,
	.setxattr = op_setxattr,
	.removexattr = op_removexattr,
	.getlk = op_getlk,
	.setlk = op_setlk,
	.flock = op_flock,
};
