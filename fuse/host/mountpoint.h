/* mountpoint.h - check, attach to and detach from a directory, as root or through fusermount3. */
#pragma once
#include <sys/types.h>

#include "fuse/model/options.h"

struct fuse_session;

/* Learned without a request to whatever is mounted there, which may be dead or stuck. */
struct eb_mountpoint {
	char *path; /* absolute, with no symbolic link */
	bool ours;  /* a namespace is mounted on it; the rest is known only then */
	dev_t device;
	uid_t owner;
};

int eb_mountpoint_find(const char *path, struct eb_mountpoint *point, struct eb_error *err);
void eb_mountpoint_refresh(struct eb_mountpoint *point); /* all but the path */
void eb_mountpoint_clear(struct eb_mountpoint *point);

/* Fails, with the remedy, unless this user may open /dev/fuse. */
int eb_mountpoint_check_device(struct eb_error *err);

/* Clears away a mount whose process has died, and fails if mounting there is sure to, or would
 * hide files. */
int eb_mountpoint_prepare(struct eb_mountpoint *point, const struct eb_mount_options *options,
			  struct eb_error *err);

int eb_mountpoint_attach(struct fuse_session *session, const char *path, dev_t *device,
			 struct eb_error *err);

/* Unmounts the session, unless it was detached and the directory has since been reused. */
void eb_mountpoint_leave(struct fuse_session *session, const char *path, dev_t device);

bool eb_mountpoint_dead(const struct eb_mountpoint *point);

/* With `lazily`, it leaves the directory at once, and ends when its last file is closed. */
int eb_mountpoint_detach(const struct eb_mountpoint *point, bool lazily, struct eb_error *err);
