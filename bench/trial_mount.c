#include "bench/trial_mount.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/spawn.h"
#include "base/system.h"

enum {
	POLL_MS = 5,
	START_SECONDS = 120,
	STOP_MS = 15000,
};

static bool is_mounted(struct eb_trial_mount *mount)
{
	eb_mountpoint_refresh(&mount->point);
	return mount->point.ours;
}

static int await_mount(struct eb_trial_mount *mount, const struct eb_ctx *ctx, struct eb_error *err)
{
	while (!is_mounted(mount)) {
		if (eb_child_poll(&mount->process, POLL_MS) || eb_ctx_cancelled(ctx)) {
			int r = eb_child_wait(&mount->process, ctx, err);

			return r < 0 ? r : eb_error_set(err, -EIO, "it ended at once");
		}
		if (eb_seconds_since(mount->process.started_ns) > START_SECONDS)
			return eb_error_set(err, -ETIMEDOUT, "it did not start in time");
	}
	/* The kernel lists a mount before it answers. This looks at no file. */
	return eb_child_run(EB_WORDS("stat", mount->point.path), environ, ctx, NULL, err);
}

int eb_trial_mount(struct eb_trial_mount *mount, const char *parent, const char *name,
		   const char *program, char *const *environment, const struct eb_ctx *ctx,
		   struct eb_error *err)
{
	mount->point.path = eb_format("%s/%s", parent, name);
	mount->file = eb_format("%s/" EB_TRIAL_FILE, mount->point.path);

	int r = eb_make_private_folder(mount->point.path, err);

	if (r == 0)
		r = eb_child_exec(&mount->process,
				  EB_WORDS(program, "mount", "-f", mount->point.path), environment,
				  err);
	if (r == 0)
		r = await_mount(mount, ctx, err);
	return r < 0 ? eb_error_wrap(err, r, "cannot mount") : 0;
}

void eb_trial_unmount(struct eb_trial_mount *mount)
{
	int64_t deadline = eb_monotonic_ms() + STOP_MS;
	struct eb_error err = { 0 };

	if (mount->process.pid > 0)
		kill(mount->process.pid, SIGTERM);
	while (!eb_child_poll(&mount->process, POLL_MS) && eb_monotonic_ms() < deadline)
		continue;
	eb_child_clear(&mount->process);
	if (mount->point.path && is_mounted(mount) &&
	    eb_mountpoint_detach(&mount->point, true, &err) < 0)
		eb_log(EB_LOG_WARNING, "%s is still mounted: %s", mount->point.path,
		       eb_error_message(&err).text);
	eb_mountpoint_clear(&mount->point);
	free(mount->file);
	*mount = (struct eb_trial_mount){ 0 };
}
