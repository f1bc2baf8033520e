#include "commands/backup_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands/output_file.h"

struct file {
	struct eb_backend backend;
	const char *path;
	struct eb_destination destination;
	int fd; /* being read */
};

static int refuse_terminal(int fd, struct eb_error *err)
{
	if (!isatty(fd))
		return 0;
	return eb_error_set(err, -EINVAL, "a backup is not for a terminal; give --file a file");
}

static int create(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	struct file *file = (struct file *)backend;
	int r = eb_destination_open(&file->destination, file->path, 0, err);

	(void)name;
	if (r == -EISDIR)
		return eb_error_set(err, -EINVAL, "%s is a folder; use --dir", file->path);
	backend->one_pass = !file->destination.file.temporary;
	return r < 0 ? r : refuse_terminal(file->destination.fd, err);
}

static int write_bytes(struct eb_backend *backend, struct eb_span bytes, struct eb_error *err)
{
	return eb_destination_write(bytes, &((struct file *)backend)->destination, err);
}

static int commit(struct eb_backend *backend, struct eb_error *err)
{
	return eb_destination_commit(&((struct file *)backend)->destination, err);
}

static void discard(struct eb_backend *backend)
{
	eb_destination_discard(&((struct file *)backend)->destination);
}

static int open_backup(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	struct file *file = (struct file *)backend;
	struct stat status;

	(void)name;
	if (file->fd >= 0)
		return lseek(file->fd, 0, SEEK_SET) < 0
			       ? eb_error_errno(err, "cannot read %s again", file->path)
			       : 0;
	file->fd = strcmp(file->path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
						: open(file->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return eb_error_errno(err, "cannot read %s", file->path);
	if (S_ISDIR(status.st_mode))
		return eb_error_set(err, -EINVAL, "%s is a folder; use --dir", file->path);
	backend->one_pass = !S_ISREG(status.st_mode) || lseek(file->fd, 0, SEEK_CUR) != 0;
	return refuse_terminal(file->fd, err);
}

static ssize_t read_bytes(struct eb_backend *backend, void *out, size_t size, struct eb_error *err)
{
	const struct file *file = (const struct file *)backend;
	size_t done = 0;
	ssize_t got = 0;

	while (done < size && (got = eb_input_read(file->fd, (char *)out + done, size - done)) > 0)
		done += (size_t)got;
	if (got >= 0)
		return (ssize_t)done;
	errno = (int)-got;
	return eb_error_errno(err, "cannot read %s", file->path);
}

static int list_backup(struct eb_backend *backend, struct eb_backup_list *list,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_archive_clear) struct eb_archive archive = eb_backend_archive(backend);
	EB_CLEANUP(eb_archive_header_clear) struct eb_archive_header header = { 0 };
	struct stat status = { 0 };
	int r = open_backup(backend, NULL, err);

	if (r < 0)
		return r;
	r = eb_archive_read_header(&archive, &header, err);
	if (r < 0)
		return eb_error_wrap(err, r, "%s", backend->where);
	(void)fstat(((struct file *)backend)->fd, &status);
	EB_PUSH(list->items, list->count,
		(struct eb_backup_info){ .id = header.id, .size = (uint64_t)status.st_size });
	return 0;
}

static void free_file(struct eb_backend *backend)
{
	eb_close_auto(&((struct file *)backend)->fd);
	free(backend);
}

struct eb_backend *eb_backend_of_file(const char *path)
{
	static const struct eb_backend_kind kind = {
		.create = create,
		.write = write_bytes,
		.commit = commit,
		.discard = discard,
		.open = open_backup,
		.read = read_bytes,
		.peek = open_backup,
		.list = list_backup,
		.free = free_file,
	};
	struct file *file = EB_NEW(struct file);

	*file = (struct file){ .backend = { &kind, eb_strdup(path), .one_file = true },
			       .path = path,
			       .fd = -1 };
	return &file->backend;
}
