/* backend_folder.c - backups as the files of a local folder. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backup/backend.h"
#include "base/file.h"

struct folder {
	struct eb_backend backend;
	struct eb_new_file file;
	int fd; /* being read */
};

static int fail(ssize_t code, const char *verb, const struct eb_backend *backend,
		struct eb_error *err)
{
	errno = (int)-code;
	return eb_error_errno(err, "cannot %s a backup in %s", verb, backend->where);
}

static int create(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_backend_location(backend, name);
	int r = access(backend->where, F_OK) == 0 ? 0 : eb_make_private_folder(backend->where, err);

	return r < 0 ? r : eb_new_file_open(&((struct folder *)backend)->file, path, 0600, err);
}

static int write_bytes(struct eb_backend *backend, struct eb_span bytes, struct eb_error *err)
{
	int r = eb_write_all(((struct folder *)backend)->file.fd, bytes.data, bytes.size);

	return r < 0 ? fail(r, "write", backend, err) : 0;
}

static int commit(struct eb_backend *backend, struct eb_error *err)
{
	return eb_new_file_commit(&((struct folder *)backend)->file, err);
}

static void discard(struct eb_backend *backend)
{
	eb_new_file_discard(&((struct folder *)backend)->file);
}

static int open_backup(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_backend_location(backend, name);
	struct folder *folder = (struct folder *)backend;

	eb_close_auto(&folder->fd);
	folder->fd = open(path, O_RDONLY | O_CLOEXEC);
	return folder->fd < 0 ? eb_error_errno(err, "cannot read %s", path) : 0;
}

static ssize_t read_bytes(struct eb_backend *backend, void *out, size_t size, struct eb_error *err)
{
	ssize_t got = eb_read_all(((struct folder *)backend)->fd, out, size);

	return got < 0 ? fail(got, "read", backend, err) : got;
}

static int list_backups(struct eb_backend *backend, struct eb_backup_list *list,
			struct eb_error *err)
{
	DIR *folder = opendir(backend->where);
	const struct dirent *item = NULL;
	struct stat status;

	if (!folder)
		return eb_error_errno(err, "cannot list %s", backend->where);
	for (errno = 0; (item = readdir(folder)); errno = 0)
		if (fstatat(dirfd(folder), item->d_name, &status, 0) == 0 &&
		    S_ISREG(status.st_mode))
			eb_backup_list_offer(list, item->d_name, (uint64_t)status.st_size);

	int r = errno ? eb_error_errno(err, "cannot list %s", backend->where) : 0;

	closedir(folder);
	return r;
}

static int remove_backup(struct eb_backend *backend, const char *name, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_backend_location(backend, name);

	if (unlink(path) < 0 && errno != ENOENT)
		return eb_error_errno(err, "cannot remove %s", path);
	return 0;
}

static void free_folder(struct eb_backend *backend)
{
	eb_close_auto(&((struct folder *)backend)->fd);
	free(backend);
}

int eb_backend_of_folder(const char *path, struct eb_backend **out, struct eb_error *err)
{
	static const struct eb_backend_kind kind = {
		.create = create,
		.write = write_bytes,
		.commit = commit,
		.discard = discard,
		.open = open_backup,
		.read = read_bytes,
		.peek = open_backup,
		.list = list_backups,
		.remove = remove_backup,
		.free = free_folder,
	};

	if (!*path)
		return eb_error_set(err, -EINVAL, "the folder's name is empty");

	struct folder *folder = EB_NEW(struct folder);
	EB_AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
	int size = (int)strlen(path);

	while (size > 0 && path[size - 1] == '/')
		size--;
	folder->backend.kind = &kind;
	folder->backend.where =
		eb_format("%s%s%.*s/", here ? here : "", here ? "/" : "", size, path);
	folder->fd = -1;
	*out = &folder->backend;
	return 0;
}
