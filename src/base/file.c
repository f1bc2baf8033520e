#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

enum {
	AT_FILE_POSITION = -1
};

void eb_close_auto(const int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

static int write_from(int fd, const uint8_t *data, size_t size, off_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = offset == AT_FILE_POSITION
				    ? write(fd, data + done, size - done)
				    : pwrite(fd, data + done, size - done, offset + (off_t)done);

		if (n < 0 && errno == EINTR)
			continue;
		if (n <= 0)
			return n < 0 ? -errno : -EIO;
		done += (size_t)n;
	}
	return 0;
}

static ssize_t read_from(int fd, uint8_t *out, size_t size, off_t offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t n = offset == AT_FILE_POSITION
				    ? read(fd, out + done, size - done)
				    : pread(fd, out + done, size - done, offset + (off_t)done);

		if (n < 0 && errno == EINTR)
			continue;
		if (n < 0)
			return -errno;
		if (n == 0)
			break;
		done += (size_t)n;
	}
	return (ssize_t)done;
}

int eb_write_all(int fd, const void *data, size_t size)
{
	return write_from(fd, data, size, AT_FILE_POSITION);
}

int eb_pwrite_all(int fd, const void *data, size_t size, uint64_t offset)
{
	return offset > INT64_MAX ? -EINVAL : write_from(fd, data, size, (off_t)offset);
}

ssize_t eb_read_all(int fd, void *out, size_t size)
{
	return read_from(fd, out, size, AT_FILE_POSITION);
}

ssize_t eb_pread_all(int fd, void *out, size_t size, uint64_t offset)
{
	return offset > INT64_MAX ? -EINVAL : read_from(fd, out, size, (off_t)offset);
}

int eb_file_read(const char *path, size_t limit, struct eb_buf *out, struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	const size_t step = 64 * EB_KIB;
	size_t start = out->size;

	if (fd < 0)
		return eb_error_errno(err, "cannot open %s", path);
	for (;;) {
		ssize_t n = eb_read_all(fd, eb_buf_reserve(out, step), step);

		if (n < 0) {
			out->size = start;
			return eb_error_set(err, (int)n, "cannot read %s: %s", path,
					    strerror((int)-n));
		}
		out->size += (size_t)n;
		if (out->size - start > limit) {
			out->size = start;
			return eb_error_set(err, -EFBIG, "%s is over the limit of %zu bytes", path,
					    limit);
		}
		if ((size_t)n < step)
			return 0;
	}
}

static char *parent_of(const char *path)
{
	EB_AUTO_FREE char *copy = eb_strdup(path);

	return eb_strdup(dirname(copy));
}

/* Makes a new name durable. A folder that may be written but not read cannot be synced. */
static int sync_parent(const char *path, struct eb_error *err)
{
	EB_AUTO_FREE char *parent = parent_of(path);
	EB_AUTO_CLOSE int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 ? errno != EACCES : (fsync(fd) < 0 && errno != EINVAL))
		return eb_error_errno(err, "cannot sync %s", parent);
	return 0;
}

int eb_new_file_open(struct eb_new_file *file, const char *path, mode_t mode, struct eb_error *err)
{
	EB_AUTO_FREE char *parent = parent_of(path);
	EB_AUTO_FREE char *temporary =
		eb_format("%s/.etcdblob-%016" PRIx64 ".tmp", parent, eb_random_u64());

	*file = (struct eb_new_file){
		.fd = open(temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode),
	};
	if (file->fd < 0)
		return eb_error_errno(err, "cannot create %s", path);
	file->path = eb_strdup(path);
	file->temporary = EB_TAKE(temporary);
	return 0;
}

int eb_new_file_commit(struct eb_new_file *file, struct eb_error *err)
{
	if (fsync(file->fd) < 0)
		return eb_error_errno(err, "cannot write %s", file->path);

	int r = close(file->fd);

	file->fd = -1;
	if (r < 0 || rename(file->temporary, file->path) < 0)
		return eb_error_errno(err, "cannot write %s", file->path);

	EB_AUTO_FREE char *path = EB_TAKE(file->path);

	free(EB_TAKE(file->temporary));
	return sync_parent(path, err);
}

void eb_new_file_discard(struct eb_new_file *file)
{
	if (file->temporary) {
		eb_close_auto(&file->fd);
		unlink(file->temporary);
	}
	free(file->temporary);
	free(file->path);
	*file = (struct eb_new_file){ .fd = -1 };
}

int eb_inherit_access(int fd, const struct stat *old)
{
	mode_t mode = old->st_mode & ACCESSPERMS;

	/* The group's rights must not pass to another group. */
	if (fchown(fd, old->st_uid, old->st_gid) < 0 && fchown(fd, (uid_t)-1, old->st_gid) < 0)
		mode &= ~(mode_t)S_IRWXG;
	return fchmod(fd, mode) < 0 && errno != EPERM && errno != EOPNOTSUPP ? -1 : 0;
}

int eb_file_replace(const char *path, struct eb_span content, mode_t mode, struct eb_error *err)
{
	EB_CLEANUP(eb_new_file_discard) struct eb_new_file file = { 0 };
	int r = eb_new_file_open(&file, path, mode, err);

	if (r < 0)
		return r;
	r = eb_write_all(file.fd, content.data, content.size);
	if (r < 0)
		return eb_error_set(err, r, "cannot write %s: %s", path, strerror(-r));
	return eb_new_file_commit(&file, err);
}

static int make_one_folder(const char *path, struct eb_error *err)
{
	struct stat status;

	if (mkdir(path, 0700) == 0)
		return sync_parent(path, err);

	int cause = errno == EEXIST ? ENOTDIR : errno;

	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return 0;
	return eb_error_set(err, -cause, "cannot create the folder %s: %s", path, strerror(cause));
}

int eb_make_private_folder(const char *path, struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_strdup(path);

	for (char *slash = strchr(copy + strspn(copy, "/"), '/'); slash;
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';

		int r = make_one_folder(copy, err);

		if (r < 0)
			return r;
		*slash = '/';
	}
	return make_one_folder(path, err);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int eb_remove_tree(const char *path, struct eb_error *err)
{
	if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0 && errno != ENOENT)
		return eb_error_errno(err, "cannot remove %s", path);
	return 0;
}

static int xdg_path(const char *variable, const char *under_home, const char *name, char **path,
		    struct eb_error *err)
{
	const char *root = getenv(variable);
	const char *home = getenv("HOME");
	struct passwd entry;
	struct passwd *found = NULL;
	char strings[4096];

	/* The XDG specification says to ignore a relative path. */
	if (root && root[0] == '/') {
		*path = eb_format("%s/etcdblob/%s", root, name);
		return 0;
	}
	if (!home || home[0] != '/') {
		if (getpwuid_r(geteuid(), &entry, strings, sizeof(strings), &found) != 0 || !found)
			return eb_error_set(err, -EINVAL, "this user has no home folder; set %s",
					    variable);
		home = found->pw_dir;
	}
	*path = eb_format("%s/%s/etcdblob/%s", home, under_home, name);
	return 0;
}

int eb_state_folder(const char *name, char **path, struct eb_error *err)
{
	EB_AUTO_FREE char *folder = NULL;
	int r = xdg_path("XDG_STATE_HOME", ".local/state", name, &folder, err);

	if (!folder)
		return r;
	r = eb_make_private_folder(folder, err);
	if (r < 0)
		return eb_error_wrap(err, r, "XDG_STATE_HOME must name a writable folder");
	*path = EB_TAKE(folder);
	return 0;
}

int eb_config_path(const char *name, char **path, struct eb_error *err)
{
	return xdg_path("XDG_CONFIG_HOME", ".config", name, path, err);
}

static char *runnable(const char *path)
{
	EB_AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || access(path, X_OK) < 0)
		return NULL;
	return here ? eb_format("%s/%s", here, path) : eb_strdup(path);
}

char *eb_find_program(const char *name)
{
	if (strchr(name, '/'))
		return runnable(name);

	const char *variable = getenv("PATH");
	EB_AUTO_FREE char *folders =
		eb_strdup(variable ? variable : "/usr/local/bin:/usr/bin:/bin");
	char *rest = NULL;

	for (char *folder = strtok_r(folders, ":", &rest); folder;
	     folder = strtok_r(NULL, ":", &rest)) {
		EB_AUTO_FREE char *candidate = eb_format("%s/%s", folder, name);
		char *path = runnable(candidate);

		if (path)
			return path;
	}
	return NULL;
}

bool eb_file_can_reread(const char *path)
{
	struct stat status;

	return !eb_starts_with(path, "/dev/std") && !eb_starts_with(path, "/dev/fd/") &&
	       !eb_starts_with(path, "/proc/") && stat(path, &status) == 0 &&
	       S_ISREG(status.st_mode);
}
