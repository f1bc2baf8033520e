#include <errno.h>

#include "agent/agent.h"
#include "cli/cli.h"
#include "commands/backup_options.h"
#include "commands/home.h"

static int run_agent(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_schedule_clear) struct eb_backup_schedule backups = { 0 };
	EB_CLEANUP(eb_cli_home_clear) struct eb_home home = { 0 };
	struct eb_target *target = NULL;
	bool all = eb_cli_has(cli, "all-namespaces");

	if (all && eb_cli_has(cli, "namespace"))
		return eb_error_set(err, -EINVAL, "--all-namespaces does not go with --namespace");

	if (eb_cli_has(cli, "once") && eb_cli_has(cli, "metrics"))
		return eb_error_set(err, -EINVAL, "--metrics does not go with --once");

	if (!eb_cli_has(cli, "once"))
		eb_cli_reload_on_hangup();

	int r = eb_cli_backup_schedule(cli, &backups, err);

	if (r == 0)
		r = eb_cli_target(cli, &target, err);
	if (r == 0)
		r = eb_cli_home(cli, &home, err);
	if (r == 0)
		r = eb_cli_plain_namespaces(cli, &home, err);
	if (r != 0)
		return r;
	home.trusts_plain = eb_cli_has(cli, "trust-plain");
	backups.destination.more_key_files = home.more_key_files;

	struct eb_agent_config config = {
		.home = home,
		.all_namespaces = all || !target->values.of[EB_SETTING_NAMESPACE],
		.backups = &backups,
		.metrics = eb_cli_value(cli, "metrics"),
		.connection = &target->etcd,
	};

	return eb_cli_has(cli, "once") ? eb_agent_once(eb_cli_ctx, &config, err)
				       : eb_agent_run(eb_cli_ctx, &config, err);
}

const struct eb_command eb_cmd_agent[] = {
	{
		.name = "agent",
		.summary = "Run sync, pending deletions, collection and backups",
		.description =
			"Watches etcd, keeps synced copies in step, completes the deletions that "
			"holds delayed, collects garbage, and checks every file daily. Given a "
			"place for backups, it saves "
			"them on an interval. It serves the namespace that an option, the "
			"environment or the context names, or else every one that it can open.\n"
			"It stays in the foreground until SIGTERM or SIGINT. SIGHUP makes it read "
			"its password, certificates and keys again. It is safe to kill, and to run "
			"several at once.",
		.options = EB_OPTIONS(
			{ "once", 0, NULL, "Do what is due and exit, with 1 if any of it failed",
			  EB_PLAIN },
			{ "all-namespaces", 'A', NULL,
			  "Serve every namespace, even if one is named", EB_PLAIN },
			{ "metrics", 0, "HOST:PORT",
			  "Serve /metrics and /healthz here, with no login", EB_PLAIN },
			EB_OTHER_KEY_OPTION, EB_PLAIN_NAMESPACE_OPTION, EB_TRUST_PLAIN_OPTION,
			EB_BACKUP_SCHEDULE_OPTIONS),
		.examples = EB_EXAMPLES({ "agent", "Serve every namespace" },
					{ "agent --once -n prod", "From cron" },
					{ "agent -n prod --s3-config s3.conf --backup-interval 6h",
					  "Back up too" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_SERVICE,
		.run = run_agent,
	},
	{ 0 },
};
