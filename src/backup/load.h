/* load.h - check a backup, or restore it. */
#pragma once
#include "backup/backend.h"
#include "store/write/writer.h"

/* Start with the first four fields set. */
struct eb_backup_load {
	const struct eb_ctx *ctx;
	struct eb_backend *backend;
	const char *name;
	eb_progress *progress; /* or NULL; counts from 0 in each pass */
	void *context;

	struct eb_archive_header header;
	struct eb_dump_totals totals;
	uint64_t size;
};

void eb_backup_load_clear(struct eb_backup_load *load);

/* Starts a pass over what the backend has opened, by reading the header. Clear the archive either
 * way. */
int eb_backup_load_begin(struct eb_backup_load *load, struct eb_archive *archive,
			 struct eb_error *err);

/* Names the backup in an error that is its fault. Passes on any code. */
int eb_backup_load_blame(const struct eb_backup_load *load, int code, struct eb_error *err);

/* Reads it all and needs no etcd. Without its key file, only the checksums of an encrypted one can
 * be checked. */
int eb_backup_verify(struct eb_backup_load *load, const char *key_file, struct eb_error *err);

/* Unless it comes from a pipe, reads the backup twice, so that a bad one changes nothing. */
int eb_backup_restore(struct eb_backup_load *load, struct eb_etcd *etcd,
		      const struct eb_store_config *config, struct eb_error *err);
