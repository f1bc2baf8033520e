#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "fuse/host/daemon.h"
#include "fuse/host/mountpoint.h"
#include "fuse/mount.h"

struct mount {
	struct eb_cli *cli;
	struct eb_mount_options options;
	struct eb_mountpoint point;
	struct eb_daemon daemon;
	bool foreground;
	const char *namespace_name;
};

static void clear_mount(struct mount *mount)
{
	eb_mountpoint_clear(&mount->point);
	eb_daemon_clear(&mount->daemon);
}

/* fstab has only the list after -o, so any long option may stand there too. */
static int add_long_option(const char *name, const char *value, void *cli, struct eb_error *err)
{
	/* mount(8) takes context= for SELinux's, and never passes it on. */
	if (strcmp(name, "use-context") == 0)
		name = "context";
	return strcmp(name, "options") == 0 ? -ENOENT : eb_cli_add_option(cli, name, value, err);
}

static int read_options(struct mount *mount, struct eb_error *err)
{
	const char *list = NULL;

	for (size_t i = 0; (list = eb_cli_value_at(mount->cli, "options", i)); i++) {
		int r = eb_mount_options_parse(list, &mount->options, add_long_option, mount->cli,
					       err);

		if (r < 0)
			return r;
	}
	mount->options.read_only |= eb_cli_has(mount->cli, "read-only");
	mount->foreground = eb_cli_has(mount->cli, "foreground");
	if (mount->foreground && eb_cli_has(mount->cli, "log-file"))
		return eb_error_set(err, -EINVAL,
				    "with -f the log goes to standard error; leave out --log-file");
	return 0;
}

static bool on_ready(void *context)
{
	struct mount *mount = context;

	if (!mount->foreground && !eb_daemon_ready(&mount->daemon))
		return false;
	eb_log(EB_LOG_INFO, "namespace %s is mounted on %s", mount->namespace_name,
	       mount->point.path);
	return true;
}

static void on_upkeep(void *context)
{
	const struct mount *mount = context;

	eb_daemon_bound_log(&mount->daemon);
}

static int conclude(const char *path, const struct eb_mount_report *report, struct eb_error *err)
{
	if (report->rescued)
		eb_remark("%u %s on %s could not be published; see 'etcdblob recover'",
			  report->rescued, report->rescued == 1 ? "save" : "saves", path);
	if (report->lost)
		return eb_error_set(
			err, -EIO,
			"%u %s on %s could be neither published nor rescued; the mount's "
			"log says why",
			report->lost, report->lost == 1 ? "save" : "saves", path);
	return 0;
}

static int serve(struct mount *mount, struct eb_mount_report *report, struct eb_error *err)
{
	const struct eb_mount_hooks hooks = { on_ready, on_upkeep, mount };
	struct eb_store *store = NULL;
	int r = eb_cli_store(mount->cli,
			     mount->options.read_only ? EB_ACCESS_READ : EB_ACCESS_CREATE, &store,
			     err);

	if (r < 0)
		return r;
	mount->namespace_name = eb_store_namespace(store);
	r = eb_mount_run(eb_cli_ctx, store, mount->point.path, &mount->options, &hooks, report,
			 err);
	if (r == 0)
		eb_log(EB_LOG_INFO, "%s is unmounted", mount->point.path);
	return r;
}

static int run_mount(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(clear_mount) struct mount mount = { .cli = cli };
	struct eb_mount_report report = { 0 };
	struct eb_target *target = NULL;
	int r = read_options(&mount, err);

	if (r == 0)
		r = eb_mountpoint_find(eb_cli_argument(cli, 0), &mount.point, err);
	if (r == 0)
		r = eb_mountpoint_prepare(&mount.point, &mount.options, err);
	if (r == 0)
		r = eb_cli_target(cli, &target, err);
	if (r == 0)
		target->store.inherited_locks =
			NULL; /* a mount outlasts the command that starts it */
	if (r < 0)
		return r;
	if (mount.foreground) {
		r = serve(&mount, &report, err);
		return r < 0 ? r : conclude(mount.point.path, &report, err);
	}
	r = eb_daemon_start(&mount.daemon, mount.point.path, eb_cli_value(cli, "log-file"),
			    eb_cli_log_level(cli), err);
	if (r <= 0)
		return r;
	r = serve(&mount, &report, err);
	if (r < 0)
		eb_daemon_fail(&mount.daemon, r, err);
	return r < 0 ? EB_EXIT_FAILED : 0;
}

static int run_umount(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_mountpoint_clear) struct eb_mountpoint point = { 0 };
	struct eb_mount_report report = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	int r = eb_mountpoint_find(path, &point, err);

	if (r == -ENOENT || (r == 0 && !point.ours))
		return eb_error_set(
			err, -ENOENT,
			"no namespace is mounted on %s; 'findmnt -t fuse.etcdblob' lists "
			"those that are",
			path);
	if (r < 0)
		return r;

	EB_AUTO_CLOSE int process = eb_exit_report_connect(point.device, point.owner);
	bool lazily = eb_cli_has(cli, "lazy") || (process < 0 && eb_mountpoint_dead(&point));

	r = eb_mountpoint_detach(&point, lazily, err);
	if (r < 0 || lazily || process < 0)
		return r;
	if (!eb_exit_report_wait(process, &report))
		return eb_error_set(err, -EIO,
				    "%s is unmounted, but its process died before it had finished; "
				    "see its log",
				    point.path);
	return conclude(point.path, &report, err);
}

const struct eb_command eb_cmd_mount[] = {
	{
		.name = "mount",
		.summary = "Mount a namespace as a directory",
		.description =
			"Returns once the mount serves, and makes the namespace if it is missing. "
			"A file is saved as one generation at fsync, at unlock, and at the close "
			"after "
			"which no process holds it for writing. Other hosts see whole generations "
			"only, and locks exclude them too. Old generations are under "
			".history/NAME/ in each directory.\n"
			"The options after -o are ro, allow_other, allow_root, uid=N and gid=N "
			"(show "
			"every file with this owner), noexec, nohistory, and publish_partial (save "
			"what a killed or failed writer left, as a local disk would). Any long "
			"option "
			"may stand there too, as in namespace=prod, and so may those of fstab.",
		.arguments = EB_ARGUMENTS({ "DIR", "The mount point", EB_LOCAL_FOLDER }),
		.options = EB_OPTIONS(
			{ "foreground", 'f', NULL, "Stay in front, and log to standard error",
			  EB_PLAIN },
			{ "read-only", 0, NULL, "Refuse every change", EB_PLAIN },
			{ "options", 'o', "OPTS", "Mount options, parted by commas", EB_REPEATS },
			{ "log-file", 0, "FILE",
			  "Log here instead of the journal or the state folder", EB_LOCAL_FILE }),
		.examples = EB_EXAMPLES(
			{ "--local mount ~/state", "Mount the private etcd's default namespace" },
			{ "-n prod mount /mnt/prod --read-only -o allow_other",
			  "Let every user of this host read a namespace" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_OWN_SIGNALS | EB_COMMAND_SERVICE,
		.run = run_mount,
	},
	{
		.name = "umount",
		.summary = "Unmount a directory",
		.description =
			"Waits until the mount has published or rescued all that was pending, and "
			"says if any save of its life went to 'etcdblob recover'. Also clears a "
			"mount whose process has died.",
		.arguments = EB_ARGUMENTS({ "DIR", "The mount point", EB_LOCAL_FOLDER }),
		.options =
			EB_OPTIONS({ "lazy", 'l', NULL,
				     "Return at once; the mount ends when its last file is closed",
				     EB_PLAIN }),
		.examples = EB_EXAMPLES({ "umount ~/state", "Finish and unmount" }),
		.flags = EB_COMMAND_OWN_SIGNALS,
		.run = run_umount,
	},
	{ 0 },
};
