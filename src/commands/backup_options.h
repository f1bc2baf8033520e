/* backup_options.h - the options that say where backups go, for `backup` and `agent`. */
#pragma once
#include "backup/schedule.h"
#include "cli/command.h"

#define EB_RETENTION_MAX 100000

/* Both lists go among the items of EB_OPTIONS(). */
// clang-format off
#define EB_S3_OPTIONS \
	{ "s3-config", 0, "PATH", "Read the S3 settings from this file or bundle in etcdblob", EB_PLAIN }, \
	{ "s3-config-namespace", 0, "NAME", "The namespace that has that file (default: this one)", EB_PLAIN }, \
	{ "s3-bucket", 0, "NAME", "The bucket", EB_PLAIN }, \
	{ "s3-folder", 0, "FOLDER", "The folder in the bucket", EB_PLAIN }, \
	{ "s3-endpoint", 0, "HOST[:PORT]", "The S3 server (default: Amazon's for the region)", EB_PLAIN }, \
	{ "s3-region", 0, "REGION", "The bucket's region (default: $AWS_REGION, or us-east-1)", EB_PLAIN }, \
	{ "s3-access-key", 0, "KEY", "The access key (default: $AWS_ACCESS_KEY_ID, or $AWS_PROFILE's)", EB_SECRET }, \
	{ "s3-secret-key", 0, "KEY", "The secret key (default: $AWS_SECRET_ACCESS_KEY)", EB_SECRET }, \
	{ "s3-session-token", 0, "TOKEN", "The session token (default: $AWS_SESSION_TOKEN)", EB_SECRET }, \
	{ "s3-endpoint-ca", 0, "FILE", "Trust only these certificate authorities", EB_LOCAL_FILE }, \
	{ "s3-skip-ssl-verify", 0, NULL, "Accept any certificate from the server", EB_PLAIN }, \
	{ "s3-insecure", 0, NULL, "Use HTTP, not HTTPS", EB_PLAIN }, \
	{ "s3-bucket-lookup-type", 0, "auto|dns|path", "Put the bucket in the host name or in the path", EB_PLAIN }, \
	{ "s3-proxy", 0, "URL", "Connect through this proxy, or none (default: $HTTPS_PROXY, $http_proxy)", EB_SECRET }, \
	{ "s3-timeout", 0, "TIME", "How long one request may take, with retries (default: 5m)", EB_PLAIN }

#define EB_BACKUP_SCHEDULE_OPTIONS \
	{ "backup-interval", 0, "TIME", "Back up this often (default: 12h, given a place for it)", EB_PLAIN }, \
	{ "backup-retention", 0, "N", "Keep this many backups (default: etcd-s3-retention, or 5)", EB_PLAIN }, \
	{ "backup-dir", 0, "DIR", "Back up to a local folder, not to S3", EB_LOCAL_FOLDER }, \
	EB_S3_OPTIONS
// clang-format on

/* Whether any of EB_S3_OPTIONS was given. */
bool eb_cli_has_s3(const struct eb_cli *cli);

/* Reads and checks EB_S3_OPTIONS, or else the option that names a local folder. Opens the etcd
 * client only for --s3-config. Clear the place either way. */
int eb_cli_backup_destination(struct eb_cli *cli, const char *folder_option,
			      struct eb_backup_destination *destination, struct eb_error *err);

/* Reads EB_BACKUP_SCHEDULE_OPTIONS; with none, interval_ms is 0. Clear the schedule either way. */
int eb_cli_backup_schedule(struct eb_cli *cli, struct eb_backup_schedule *schedule,
			   struct eb_error *err);
