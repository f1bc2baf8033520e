/* extract.h - read one file out of a backup, with no etcd. */
#pragma once
#include "backup/load.h"
#include "store/format/tags.h"

struct eb_extraction {
	const char *path;
	struct eb_generation_ref ref;
	const char *key_file; /* or NULL */
	eb_sink *sink;
	void *context;
};

/* Gives the sink nothing until all the file's chunks are in hand. Damage that comes after them in
 * the backup does not matter. */
int eb_backup_extract(struct eb_backup_load *load, const struct eb_extraction *extraction,
		      struct eb_error *err);
