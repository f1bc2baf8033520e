#include "commands/backup_options.h"

#include <errno.h>

#include "backup/backend.h"
#include "cli/cli.h"
#include "store/file.h"

#define DEFAULT_INTERVAL_MS (12 * INT64_C(3600000))
#define INTERVAL_MAX_MS (366 * INT64_C(86400000))

static bool has_s3_flag(const struct eb_cli *cli)
{
	for (enum eb_s3_option each = 0; each < EB_S3_FLAG_COUNT; each++)
		if (eb_cli_has(cli, eb_s3_option_name(each)))
			return true;
	return false;
}

bool eb_cli_has_s3(const struct eb_cli *cli)
{
	return has_s3_flag(cli) || eb_cli_has(cli, "s3-config") ||
	       eb_cli_has(cli, "s3-config-namespace");
}

static int check_destination(const struct eb_backup_destination *destination, struct eb_error *err)
{
	EB_AUTO(eb_backend_free) struct eb_backend *backend = NULL;

	return eb_backup_destination_open(eb_cli_ctx, destination, &backend, err);
}

static int read_flags(const struct eb_cli *cli, struct eb_backup_destination *destination,
		      struct eb_error *err)
{
	for (enum eb_s3_option each = 0; each < EB_S3_FLAG_COUNT; each++) {
		const char *name = eb_s3_option_name(each);
		const char *value = eb_cli_value(cli, name);

		if (eb_cli_has(cli, name))
			eb_s3_options_set(&destination->s3, each, value ? value : "true");
	}
	if ((eb_cli_has(cli, "s3-config") || eb_cli_has(cli, "s3-config-namespace")) &&
	    eb_s3_options_require_complete(&destination->s3, err) < 0)
		return -EINVAL;
	if (eb_cli_has(cli, "s3-config"))
		eb_log(EB_LOG_WARNING,
		       "ignoring the S3 settings in '%s', all of them, because --s3-* flags are "
		       "given",
		       eb_cli_value(cli, "s3-config"));
	eb_s3_options_inherit(&destination->s3);
	return check_destination(destination, err);
}

static int name_config(struct eb_cli *cli, struct eb_backup_destination *destination,
		       struct eb_error *err)
{
	const char *name = eb_cli_value(cli, "s3-config-namespace");
	struct eb_target *target = NULL;

	destination->config_path = eb_cli_value(cli, "s3-config");
	if (!destination->config_path)
		return eb_error_set(err, -EINVAL, "--s3-config-namespace needs --s3-config PATH");

	int r = eb_path_check_given(destination->config_path, err);

	if (r == 0)
		r = eb_cli_target(cli, &target, err);
	if (r != 0)
		return r;
	destination->config_store = target->store;
	if (name)
		destination->config_store.namespace_name = name;
	return eb_cli_etcd(cli, &destination->etcd, err);
}

int eb_cli_backup_destination(struct eb_cli *cli, const char *folder_option,
			      struct eb_backup_destination *destination, struct eb_error *err)
{
	*destination = (struct eb_backup_destination){ .folder = eb_cli_value(cli, folder_option) };
	if (destination->folder && eb_cli_has_s3(cli))
		return eb_error_set(err, -EINVAL, "--%s and --s3-* name two places; keep one",
				    folder_option);
	if (destination->folder)
		return check_destination(destination, err);
	if (!eb_cli_has_s3(cli))
		return eb_error_set(err, -EINVAL,
				    "say where backups are kept: give --%s, --s3-config, or "
				    "--s3-bucket and the other --s3-* flags",
				    folder_option);
	return has_s3_flag(cli) ? read_flags(cli, destination, err)
				: name_config(cli, destination, err);
}

int eb_cli_backup_schedule(struct eb_cli *cli, struct eb_backup_schedule *schedule,
			   struct eb_error *err)
{
	*schedule = (struct eb_backup_schedule){ 0 };
	if (!eb_cli_has_s3(cli) && !eb_cli_has(cli, "backup-dir") &&
	    !eb_cli_has(cli, "backup-interval") && !eb_cli_has(cli, "backup-retention"))
		return 0;
	schedule->interval_ms = DEFAULT_INTERVAL_MS;

	int r = eb_cli_duration(cli, "backup-interval", &schedule->interval_ms, err);

	if (r == 0 && (schedule->interval_ms <= 0 || schedule->interval_ms > INTERVAL_MAX_MS))
		return eb_error_set(err, -EINVAL, "--backup-interval must be from 1ms to 366d");
	if (r == 0)
		r = eb_cli_number(cli, "backup-retention", 1, EB_RETENTION_MAX,
				  &schedule->retention, err);
	return r < 0 ? r
		     : eb_cli_backup_destination(cli, "backup-dir", &schedule->destination, err);
}
