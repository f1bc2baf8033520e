#include "store/namespace/keyfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "chunk/cipher.h"

#define KEY_FILE_MAX (4 * EB_KIB)

int eb_keyfile_create(const char *path, struct eb_master_key **out, struct eb_error *err)
{
	EB_AUTO(eb_master_key_free) struct eb_master_key *key = eb_master_key_generate();
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 && errno == EEXIST)
		return eb_error_set(
			err, -EEXIST,
			"%s exists, and a key is never overwritten; choose another file", path);
	if (fd < 0)
		return eb_error_errno(err, "create key file %s", path);
	close(fd);

	/* The empty file holds the name; the key and its name reach the disk together. */
	eb_master_key_format(key, &text);

	int r = eb_file_replace(path, eb_buf_span(&text), 0600, err);

	if (r < 0) {
		unlink(path);
		return r;
	}
	if (out)
		*out = EB_TAKE(key);
	return 0;
}

/* Kubernetes hands a pod its secrets by making them readable to one of its groups. */
static bool is_open_to_others(const struct stat *status)
{
	bool own_group = status->st_gid == getegid() || group_member(status->st_gid);

	return status->st_mode & (S_IRWXO | (own_group ? S_IWGRP | S_IXGRP : S_IRWXG));
}

int eb_keyfile_load(const char *path, struct eb_master_key **out, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	EB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return eb_error_advise(err, -ENOKEY, EB_REMEDY_MAKE_KEY, "key file %s: %s", path,
				       strerror(errno));
	if (S_ISREG(status.st_mode) && is_open_to_others(&status))
		return eb_error_set(
			err, -ENOKEY,
			"key file %s is open to other users (mode %04o); run: chmod 600 "
			"%s",
			path, status.st_mode & ALLPERMS, path);

	ssize_t size = eb_read_all(fd, eb_buf_reserve(&text, KEY_FILE_MAX), KEY_FILE_MAX);

	if (size < 0)
		return eb_error_set(err, -ENOKEY, "key file %s: %s; check --key-file", path,
				    strerror((int)-size));
	if (size == 0 && S_ISFIFO(status.st_mode))
		return eb_error_set(
			err, -ENOKEY,
			"key file %s is a pipe with nothing left in it; some commands "
			"read the key more than once, so give a file, such as on a tmpfs",
			path);
	text.size = (size_t)size;
	if (eb_master_key_parse(eb_buf_span(&text), out, err) < 0)
		return eb_error_wrap(err, -ENOKEY, "key file %s", path);
	return 0;
}
