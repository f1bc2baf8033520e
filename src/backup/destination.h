/* destination.h - where the user asked for backups to be kept. */
#pragma once
#include "backup/s3_settings.h"
#include "etcd/client.h"
#include "store/keyring.h"

struct eb_backend;

/* The first of `folder` and `config_path` that is set counts; with neither, `s3` does. Borrows
 * all but `s3`. */
struct eb_backup_destination {
	const char *folder;

	/* A file or bundle of S3 settings, and the namespace that has it. */
	const char *config_path;
	struct eb_etcd *etcd;
	struct eb_store_config config_store;
	const char *const *more_key_files; /* as in a keyring */

	struct eb_s3_options s3;
};

void eb_backup_destination_clear(struct eb_backup_destination *destination);

/* Reads a file of settings, following links, and gives the name that they lead to. */
int eb_s3_config_read(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		      struct eb_name *name, struct eb_buf *text, struct eb_error *err);

/* Reads the stored settings, or AWS's profile, afresh. Sends nothing to S3. */
int eb_backup_destination_open(const struct eb_ctx *ctx,
			       const struct eb_backup_destination *destination,
			       struct eb_backend **backend, struct eb_error *err);

/* Says which destination it is, for people and for telling two apart. Reads nothing from etcd, and
 * holds no secret. The caller frees it. */
char *eb_backup_destination_label(const struct eb_ctx *ctx,
				  const struct eb_backup_destination *destination);
