/* mount.h - one mount, from start to end. A process has at most one. */
#pragma once
#include "fuse/host/exit_report.h"
#include "fuse/model/options.h"
#include "store/format/lock_record.h"
#include "store/store.h"

struct eb_mount_hooks {
	/* The mount serves. Returning false ends it. */
	bool (*ready)(void *context);

	/* Called every few seconds, on another thread. May be NULL. */
	void (*upkeep)(void *context);
	void *context;
};

/* Mounts the store at a checked mount point, and serves until that is unmounted or SIGINT, SIGTERM
 * or SIGHUP comes. Every draft is then published or rescued, and nothing is left mounted.
 * Fails only if it could not mount. */
int eb_mount_run(const struct eb_ctx *ctx, struct eb_store *store, const char *mount_point,
		 const struct eb_mount_options *options, const struct eb_mount_hooks *hooks,
		 struct eb_mount_report *report, struct eb_error *err);
