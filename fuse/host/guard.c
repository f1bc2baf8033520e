#include "fuse/host/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"

EB_DEFINE_AUTO(FTS, fts_close)

int eb_bare_open(const char *mount_point, struct eb_error *err)
{
	/* O_DIRECTORY would set off an automount, which is waiting for us. */
	int fd = open(mount_point, O_PATH | O_CLOEXEC);

	return fd < 0 ? eb_error_errno(err, "cannot reach the mount point %s", mount_point) : fd;
}

static bool is_guard(const FTSENT *entry)
{
	char target[NAME_MAX + 1];
	ssize_t size = readlink(entry->fts_accpath, target, sizeof(target));

	return size == entry->fts_namelen && memcmp(target, entry->fts_name, (size_t)size) == 0;
}

static bool has_content(const FTSENT *entry)
{
	switch (entry->fts_info) {
	case FTS_F:
		return entry->fts_statp->st_size > 0;
	case FTS_SL:
		return !is_guard(entry);
	case FTS_DNR: /* the root of a new file system has one that only root may read */
		return strcmp(entry->fts_name, "lost+found") != 0;
	case FTS_NS:
	case FTS_ERR:
		return true;
	default:
		return false;
	}
}

int eb_bare_require_empty(const char *mount_point, struct eb_error *err)
{
	EB_AUTO_FREE char *root = eb_strdup(mount_point);
	char *roots[] = { root, NULL };
	EB_AUTO(fts_close) FTS *walk = eb_must(fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR, NULL));

	for (const FTSENT *entry; (entry = fts_read(walk));) {
		if (has_content(entry))
			return eb_error_set(err, -ENOTEMPTY,
					    "mounting on %s would hide %s; move that away, or "
					    "choose an empty directory",
					    mount_point, entry->fts_path);
	}
	return 0;
}

/* By a rename, as there may be an empty file to replace, which Terraform would take for a state. */
static int make_link(int directory, const char *name)
{
	EB_AUTO_FREE char *temporary = eb_format(".etcdblob-%016" PRIx64, eb_random_u64());

	if (symlinkat(name, directory, name) == 0)
		return 0;
	if (errno != EEXIST || symlinkat(name, directory, temporary) < 0)
		return -errno;

	int r = renameat(directory, temporary, directory, name) < 0 ? -errno : 0;

	if (r < 0)
		(void)unlinkat(directory, temporary, 0);
	return r;
}

static int make_guard(int directory, const char *name)
{
	EB_AUTO_CLOSE int readable = openat(directory, ".", O_RDONLY | O_CLOEXEC);
	int r = readable < 0 ? -errno : make_link(directory, name);

	return r == 0 && fsync(readable) < 0 ? -errno : r;
}

/* The guard stands at the first step that is no directory, and so covers all that lies below. */
static int place(int bare, char *path)
{
	EB_AUTO_CLOSE int directory = fcntl(bare, F_DUPFD_CLOEXEC, 0);

	while (directory >= 0) {
		const char *name = strsep(&path, "/");
		struct stat status;

		if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
			return errno == ENOENT ? make_guard(directory, name) : -errno;
		if (!path && S_ISREG(status.st_mode) && status.st_size == 0)
			return make_guard(directory, name);
		if (!path || !S_ISDIR(status.st_mode))
			return 0;

		EB_AUTO_CLOSE int parent = directory;

		directory = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	}
	return -errno;
}

int eb_guard_place(int bare, const char *path, struct eb_error *err)
{
	EB_AUTO_FREE char *steps = eb_strdup(path);
	int r = place(bare, steps);

	if (r < 0)
		return eb_error_set(err, r,
				    "cannot leave a guard for %s under the mount: %s; without the "
				    "mount, Terraform may find no state there",
				    path, strerror(-r));
	return 0;
}
