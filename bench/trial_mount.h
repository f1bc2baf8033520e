/* trial_mount.h - a trial's mounts: the real program, in a process of its own. */
#pragma once
#include "bench/child.h"
#include "fuse/host/mountpoint.h"

/* The one file that a trial stores. */
#define EB_TRIAL_FILE "sample"

/* A running `etcdblob mount`. All zeros is none. */
struct eb_trial_mount {
	struct eb_child process;
	struct eb_mountpoint point;
	char *file; /* EB_TRIAL_FILE in it */
};

/* Mounts `parent`/`name` with etcdblob, which is `program`, and returns once it serves. Unmount it
 * even if this fails. */
int eb_trial_mount(struct eb_trial_mount *mount, const char *parent, const char *name,
		   const char *program, char *const *environment, const struct eb_ctx *ctx,
		   struct eb_error *err);
void eb_trial_unmount(struct eb_trial_mount *mount);
