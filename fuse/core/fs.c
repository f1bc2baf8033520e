#include "fuse/core/fs.h"

#include <assert.h>

#include "base/system.h"

/* Once the mount is stopping, the reads that a notification waits for may never be served. */
static bool begin_notifying(struct eb_fs *fs)
{
	EB_LOCK_SCOPE(&fs->mutex);
	if (!fs->stopping)
		fs->notifying++;
	return !fs->stopping;
}

static void end_notifying(struct eb_fs *fs)
{
	EB_LOCK_SCOPE(&fs->mutex);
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
	EB_LOCK_SCOPE(&fs->mutex);
	return eb_nodes_tick(&fs->nodes);
}

struct eb_name eb_fs_name_of(struct eb_fs *fs, const struct eb_node *node)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return node->name;
}

void eb_fs_drop(struct eb_fs *fs, struct eb_node *node)
{
	EB_LOCK_SCOPE(&fs->mutex);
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
	uint64_t size = S_ISDIR(entry->mode) ? 0 : eb_entry_size(entry);

	assert(eb_is_locked(&fs->mutex));
	return (struct stat){
		.st_ino = node->shown_inode,
		.st_mode = entry->mode,
		.st_nlink = node->state == EB_UNLINKED ? 0 : 1,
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

	assert(eb_is_locked(&fs->mutex));
	if (!node)
		return;
	node->entry.mtime_ns = eb_wall_ns();
	node->entry.ctime_ns = node->entry.mtime_ns;
	node->timed_revision = EB_MAX(node->timed_revision, revision);
}
