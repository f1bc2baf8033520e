/* omission.h - keep S3 settings out of a plain namespace's backup, since they hold the key that
 * writes to the bucket.
 *
 * Settings are known by their content, not by a path: a file may have been renamed, copied or
 * linked to, be used by another namespace, or be used by someone who may not record that.
 *
 * O1. A generation that is mostly settings and has a secret key is left out, wherever it is. So is
 *     a file that has that key's name, as in a bundle made of k3s's Secret.
 * O2. Under a name that has had one, or that backups were told to read, so is a generation that
 *     only has a line of settings: a typing mistake leaves the key just as readable.
 * O3. If a name's newest generation is left out, so is its whole history.
 * O4. A file that is stored as a patch to settings goes into the backup as a whole chunk.
 * O5. A bundle's generation is left out if one of its files is. Its directory stays.
 */
#pragma once
#include "base/map.h"
#include "store/store.h"

/* All zeros leaves nothing out. */
struct eb_omission {
	struct eb_buf paths; /* of the first files that are left out; a NUL ends each */

	/* By the id of some bytes. These hold at every revision. */
	struct eb_map examined;
	struct eb_map settings;	 /* O1 */
	struct eb_map resembles; /* O2; includes `settings` */
	struct eb_map unpatched; /* O4: struct eb_buf, the chunk as it would be stored */

	/* Sets of names, as in keys, and of their histories' ids. */
	struct eb_map suspect; /* O2 */
	struct eb_map whole;   /* O3 */
};

void eb_omission_clear(struct eb_omission *omission);

/* Decides what to leave out at a revision, which takes a read of every small generation. A further
 * call reads only new ones. `path`, unless empty, is the file that backups were told to read.
 * EB_E_COMPACTED if the revision can no longer be read. */
int eb_omission_plan(const struct eb_ctx *ctx, struct eb_store *store, int64_t revision,
		     const char *path, struct eb_omission *omission, struct eb_error *err);

/* False for a record to leave out. Otherwise *value is what to save, and may lie in `scratch`. The
 * key is relative to the namespace's root. */
bool eb_omission_keeps_record(const struct eb_omission *omission, const char *key,
			      struct eb_span *value, struct eb_buf *scratch);

/* A chunk that the kept records name and etcd may not have, or NULL. */
const struct eb_buf *eb_omission_own_chunk(const struct eb_omission *omission,
					   const struct eb_id *id);

/* -EPERM for a chunk of settings, which only a large file's manifest can still name. */
int eb_omission_check_chunk(const struct eb_omission *omission, const struct eb_id *id,
			    struct eb_error *err);
