#include "fuse/host/mountpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <limits.h>
#include <mntent.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/spawn.h"
#include "base/text.h"
#include "fuse/host/exit_report.h"
#include "fuse/host/guard.h"

#define DEVICE "/dev/fuse"
#define HELPER "fusermount3"
#define HELPER_CONFIG "/etc/fuse.conf"
#define TYPE "fuse.etcdblob"

EB_DEFINE_AUTO(FILE, endmntent)

static int device_of(const char *path, dev_t *device)
{
	struct statx status;

	/* Asking for no field is allowed even on another user's mount. */
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &status) < 0)
		return -errno;
	*device = makedev(status.stx_dev_major, status.stx_dev_minor);
	return 0;
}

/* Of several mounts on one directory, the last is on top. */
void eb_mountpoint_refresh(struct eb_mountpoint *point)
{
	EB_AUTO(endmntent) FILE *table = setmntent("/proc/self/mounts", "re");
	EB_AUTO_FREE char *text = eb_alloc(8, PATH_MAX);
	struct mntent mount;

	point->ours = false;
	while (table && getmntent_r(table, &mount, text, 8 * PATH_MAX)) {
		if (strcmp(mount.mnt_dir, point->path) != 0)
			continue;

		const char *owner = hasmntopt(&mount, "user_id");

		point->ours = strcmp(mount.mnt_type, TYPE) == 0;
		point->owner = owner ? (uid_t)strtoul(owner + strlen("user_id="), NULL, 10) : 0;
	}
	if (point->ours)
		(void)device_of(point->path, &point->device);
}

int eb_mountpoint_find(const char *path, struct eb_mountpoint *point, struct eb_error *err)
{
	/* realpath(3) would stat the directory. */
	EB_AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char resolved[PATH_MAX];

	if (fd < 0 && errno == ENOENT)
		return eb_error_set(err, -ENOENT,
				    "the mount point %s does not exist; make it with mkdir", path);
	if (fd < 0 && errno == ENOTDIR)
		return eb_error_set(err, -ENOTDIR,
				    "the mount point %s is not a directory; choose one that is",
				    path);
	if (fd < 0)
		return eb_error_errno(err, "cannot reach the mount point %s", path);

	EB_AUTO_FREE char *link = eb_format("/proc/self/fd/%d", fd);
	ssize_t size = readlink(link, resolved, sizeof(resolved) - 1);

	if (size < 0)
		return eb_error_errno(err, "the mount needs /proc; cannot read %s", link);
	resolved[size] = '\0';
	point->path = eb_strdup(resolved);
	eb_mountpoint_refresh(point);
	return 0;
}

void eb_mountpoint_clear(struct eb_mountpoint *point)
{
	free(point->path);
	*point = (struct eb_mountpoint){ 0 };
}

bool eb_mountpoint_dead(const struct eb_mountpoint *point)
{
	struct statfs status;

	return statfs(point->path, &status) < 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

/* The first line that libfuse or its helper wrote to a descriptor. */
static const char *complaint_in(int fd, char *text, size_t size)
{
	ssize_t got = eb_pread_all(fd, text, size - 1, 0);

	text[got > 0 ? got : 0] = '\0';
	text[strcspn(text, "\n")] = '\0';
	return text[0] ? text : "no reason was given";
}

static int in_use(const struct eb_mountpoint *point, struct eb_error *err)
{
	return eb_error_set(
		err, -EBUSY,
		"%s is in use; close its files and leave its directories, or use --lazy",
		point->path);
}

static int detach_with_helper(const struct eb_mountpoint *point, bool lazily, struct eb_error *err)
{
	EB_AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
	const struct eb_spawn_options options = { .streams = { -1, -1, output } };
	char text[512];
	pid_t child = 0;
	int r = eb_spawn(EB_WORDS(HELPER, lazily ? "-uz" : "-u", "--", point->path), environ,
			 &options, &child, NULL);

	if (r < 0)
		return eb_error_set(err, -EPERM,
				    "cannot run " HELPER ": %s; install the package fuse3",
				    strerror(-r));
	if (eb_spawn_wait(child) == 0)
		return 0;

	const char *complaint = complaint_in(output, text, sizeof(text));

	if (strstr(complaint, strerror(EBUSY)))
		return in_use(point, err);
	return eb_error_set(err, -EPERM, "cannot unmount %s, which only its owner or root may: %s",
			    point->path, complaint);
}

int eb_mountpoint_detach(const struct eb_mountpoint *point, bool lazily, struct eb_error *err)
{
	if (umount2(point->path, UMOUNT_NOFOLLOW | (lazily ? MNT_DETACH : 0)) == 0)
		return 0;
	if (errno == EBUSY)
		return in_use(point, err);
	if (errno == EPERM)
		return detach_with_helper(point, lazily, err);
	return eb_error_errno(err, "cannot unmount %s", point->path);
}

static int clear_dead_mounts(struct eb_mountpoint *point, struct eb_error *err)
{
	while (point->ours) {
		EB_AUTO_CLOSE int process = eb_exit_report_connect(point->device, point->owner);

		if (process >= 0 || !eb_mountpoint_dead(point))
			return eb_error_set(
				err, -EBUSY,
				"%s is already mounted; run 'etcdblob umount' on it first",
				point->path);

		int r = eb_mountpoint_detach(point, true, err);

		if (r < 0)
			return eb_error_wrap(err, r, "clearing a dead mount");
		eb_log(EB_LOG_INFO, "cleared a dead mount from %s", point->path);
		eb_mountpoint_refresh(point);
	}
	return 0;
}

int eb_mountpoint_check_device(struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = open(DEVICE, O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		return 0;
	if (errno == EACCES || errno == EPERM)
		return eb_error_set(
			err, -EACCES,
			"no permission to open " DEVICE "; let this user read and write "
			"it (chmod 666 " DEVICE "), or use put and get, which need no FUSE");
	return eb_error_set(err, -ENODEV,
			    "cannot open " DEVICE
			    ": %s; run 'modprobe fuse', or give the container "
			    "--device " DEVICE " --cap-add SYS_ADMIN; put and get need no FUSE",
			    strerror(errno));
}

static bool others_may_be_allowed(void)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf config = { 0 };
	char *rest = NULL;

	/* If we may not read it, the helper will be the judge. */
	int r = eb_file_read(HELPER_CONFIG, EB_MIB, &config, NULL);

	if (r < 0)
		return r != -ENOENT;
	eb_buf_text(&config);
	for (char *line = strtok_r((char *)config.data, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		line[strcspn(line, "#")] = '\0';
		if (strcmp(eb_trim(line), "user_allow_other") == 0)
			return true;
	}
	return false;
}

static int check_rights(const char *path, const struct eb_mount_options *options,
			struct eb_error *err)
{
	if (geteuid() == 0)
		return 0;
	if (access(path, W_OK | X_OK) < 0)
		return eb_error_set(err, -EACCES,
				    "no permission to mount on %s; choose a directory of your own",
				    path);
	if ((options->allow_other || options->allow_root) && !others_may_be_allowed())
		return eb_error_set(
			err, -EACCES,
			"letting other users in needs the line user_allow_other in " HELPER_CONFIG);
	return 0;
}

/* The mount would wait for itself to spill or rescue a draft. */
static int check_state_folder(const char *path, struct eb_error *err)
{
	EB_AUTO_FREE char *folder = NULL;

	if (eb_state_folder("", &folder, NULL) < 0)
		return 0;

	EB_AUTO_FREE char *real = realpath(folder, NULL);
	size_t size = strcmp(path, "/") == 0 ? 0 : strlen(path);

	if (!real || strncmp(real, path, size) != 0 || (real[size] != '/' && real[size] != '\0'))
		return 0;
	return eb_error_set(err, -EINVAL,
			    "mounting on %s would hide the state folder %s; choose another "
			    "directory, or set XDG_STATE_HOME",
			    path, real);
}

int eb_mountpoint_prepare(struct eb_mountpoint *point, const struct eb_mount_options *options,
			  struct eb_error *err)
{
	int r = eb_mountpoint_check_device(err);

	if (r == 0)
		r = clear_dead_mounts(point, err);
	if (r == 0)
		r = check_rights(point->path, options, err);
	if (r == 0)
		r = check_state_folder(point->path, err);
	return r < 0 ? r : eb_bare_require_empty(point->path, err);
}

int eb_mountpoint_attach(struct fuse_session *session, const char *path, dev_t *device,
			 struct eb_error *err)
{
	/* libfuse and its helper tell why they failed only on standard error. */
	EB_AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
	EB_AUTO_CLOSE int standard_error = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	char text[512];

	dup2(output, STDERR_FILENO);

	int r = fuse_session_mount(session, path);

	dup2(standard_error, STDERR_FILENO);
	if (r < 0)
		return eb_error_set(err, -EPERM,
				    "cannot mount on %s (%s); that needs " HELPER
				    " from the package "
				    "fuse3, and in a container --cap-add SYS_ADMIN",
				    path, complaint_in(output, text, sizeof(text)));
	r = device_of(path, device);
	if (r < 0) {
		fuse_session_unmount(session);
		return eb_error_set(err, r, "cannot examine the mount on %s: %s", path,
				    strerror(-r));
	}
	return 0;
}

void eb_mountpoint_leave(struct fuse_session *session, const char *path, dev_t device)
{
	struct pollfd connection = { .fd = fuse_session_fd(session) };
	bool ended = poll(&connection, 1, 0) > 0; /* libfuse then unmounts nothing */
	dev_t there = 0;

	if (ended || (device_of(path, &there) == 0 && there == device))
		fuse_session_unmount(session);
}
