/* file.h - local files and folders. */
#pragma once
#include <sys/stat.h>

#include "base/buf.h"
#include "base/memory.h"

void eb_close_auto(const int *fd);
#define EB_AUTO_CLOSE EB_CLEANUP(eb_close_auto)

/* These carry on through short transfers and EINTR, and return -errno with no message.
 * A read returns fewer bytes than asked only at the end of the file. */
int eb_write_all(int fd, const void *data, size_t size);
int eb_pwrite_all(int fd, const void *data, size_t size, uint64_t offset);
ssize_t eb_read_all(int fd, void *out, size_t size);
ssize_t eb_pread_all(int fd, void *out, size_t size, uint64_t offset);

/* Appends a whole file to `out`; -EFBIG if it is over the limit. */
int eb_file_read(const char *path, size_t limit, struct eb_buf *out, struct eb_error *err);

/* False for a pipe, and for a name such as /dev/stdin that may later mean another file. */
bool eb_file_can_reread(const char *path);

/* A file that takes its name only once it is whole and on disk. */
struct eb_new_file {
	int fd; /* write here */
	char *path;
	char *temporary; /* NULL when there is nothing to discard */
};

/* The umask applies to the mode, as in open(2). A link at `path` is replaced, not followed. */
int eb_new_file_open(struct eb_new_file *file, const char *path, mode_t mode, struct eb_error *err);
int eb_new_file_commit(struct eb_new_file *file, struct eb_error *err);

/* Removes the temporary unless it was committed. Safe on an all-zero struct. */
void eb_new_file_discard(struct eb_new_file *file);

/* Gives a new file the mode and, if we may, the owner of the one that it replaces. -1 sets errno.
 */
int eb_inherit_access(int fd, const struct stat *old);

/* The three above in one call. */
int eb_file_replace(const char *path, struct eb_span content, mode_t mode, struct eb_error *err);

/* Like mkdir -p, with mode 0700. */
int eb_make_private_folder(const char *path, struct eb_error *err);

/* Like rm -r, following no link and crossing no mount. A missing path is no error. */
int eb_remove_tree(const char *path, struct eb_error *err);

/* $XDG_STATE_HOME/etcdblob/NAME, made private if it is missing. The caller frees *path. */
int eb_state_folder(const char *name, char **path, struct eb_error *err);

/* $XDG_CONFIG_HOME/etcdblob/NAME, which need not exist. The caller frees *path. */
int eb_config_path(const char *name, char **path, struct eb_error *err);

/* The absolute path of a program, found as a shell would, or NULL. The caller frees it. Links stay
 * as they are, because a version manager's shim goes by the name that it was called by. */
char *eb_find_program(const char *name);
