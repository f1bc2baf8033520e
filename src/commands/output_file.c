#include "commands/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
	MOST_LINKS = 40
};

/* The name that a chain of links ends in, which need not exist. NULL if the chain passes through
 * /proc, as /dev/stdout does: that names an open file, and no name of it may be replaced. */
static char *final_name(const char *path)
{
	EB_AUTO_FREE char *name = eb_strdup(path);
	char target[PATH_MAX];

	for (int links = 0; links < MOST_LINKS; links++) {
		ssize_t size = readlink(name, target, sizeof(target) - 1);
		struct statfs filesystem;

		if (size < 0)
			break;
		target[size] = '\0';

		EB_AUTO_FREE char *link = EB_TAKE(name);
		const char *folder = dirname(link);

		if (statfs(folder, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC)
			return NULL;
		name = target[0] == '/' ? eb_strdup(target) : eb_format("%s/%s", folder, target);
	}
	return EB_TAKE(name);
}

static int open_path(struct eb_destination *destination, const char *path, struct eb_error *err)
{
	struct stat old;
	bool exists = stat(path, &old) == 0;

	if (!*path)
		return eb_error_set(err, -EINVAL, "the file's name is empty; standard output is -");
	if (!exists && (errno != ENOENT || path[strlen(path) - 1] == '/'))
		return eb_error_errno(err, "cannot write %s", path);

	EB_AUTO_FREE char *name = final_name(path);

	if (!name || (exists && !S_ISREG(old.st_mode))) {
		int append = exists && S_ISREG(old.st_mode) ? O_APPEND : 0;

		destination->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | append);
		destination->close_fd = destination->fd >= 0;
		return destination->close_fd ? 0 : eb_error_errno(err, "cannot write %s", path);
	}

	int r = eb_new_file_open(&destination->file, name, 0600, err);

	destination->fd = destination->file.fd;
	if (r == 0 && exists && eb_inherit_access(destination->fd, &old) < 0)
		return eb_error_errno(err, "cannot keep the mode of %s", path);
	return r;
}

int eb_destination_open(struct eb_destination *destination, const char *path, uint64_t size,
			struct eb_error *err)
{
	bool standard = !path || strcmp(path, "-") == 0;

	*destination = (struct eb_destination){ .fd = STDOUT_FILENO };

	int r = standard ? 0 : open_path(destination, path, err);
	struct stat status;

	/* Whatever reads a pipe may be writing to the same terminal. */
	if (r == 0 && fstat(destination->fd, &status) == 0 && !S_ISFIFO(status.st_mode) &&
	    !isatty(destination->fd))
		destination->meter = eb_meter_start(standard ? "" : path, size);
	return r;
}

int eb_destination_write(struct eb_span bytes, void *destination, struct eb_error *err)
{
	struct eb_destination *self = destination;
	int r = eb_output_sink(bytes, &self->fd, err);

	if (r < 0)
		return r;

	/* Starting the disk now leaves less for the fsync at the end to wait for. */
	if (self->file.temporary)
		(void)sync_file_range(self->fd, (off_t)self->written, (off_t)bytes.size,
				      SYNC_FILE_RANGE_WRITE);
	self->written += bytes.size;
	eb_meter_update(self->written, &self->meter);
	return 0;
}

int eb_destination_commit(struct eb_destination *destination, struct eb_error *err)
{
	if (destination->file.temporary)
		return eb_new_file_commit(&destination->file, err);
	if (!destination->close_fd)
		return 0;
	destination->close_fd = false;
	return close(destination->fd) < 0 ? eb_error_errno(err, "cannot write the output") : 0;
}

void eb_destination_discard(struct eb_destination *destination)
{
	eb_meter_end(&destination->meter);
	eb_new_file_discard(&destination->file);
	if (destination->close_fd)
		close(destination->fd);
	destination->close_fd = false;
}
