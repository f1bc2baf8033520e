/* pause.h - a restored namespace's sync does nothing until someone resumes it.
 *
 * A backup's rules may hand out what has since been withdrawn, and would take newer copies back in
 * time. So no copy of a paused path is written, removed or purged, whether or not it has a rule.
 *
 * Under EB_AREA_SYNC_PAUSE, one key pauses every path, and one more for each exempts it. They are
 * empty and unsealed, since a restore may lack the namespace's key, and no backup carries them.
 */
#pragma once
#include "base/map.h"
#include "store/store.h"

/* All zeros pauses nothing. */
struct eb_pause {
	bool on;
	struct eb_map resumed; /* a set of the hashes of paths */
};

int eb_pause_read(const struct eb_ctx *ctx, struct eb_store *store, struct eb_pause *pause,
		  struct eb_error *err);
bool eb_pause_covers(const struct eb_pause *pause, const char *path);
void eb_pause_clear(struct eb_pause *pause);

/* For a restore: whether a key, relative to its namespace, is one that sync would act on. */
bool eb_pause_needed_for(const char *key);
void eb_pause_put(const struct eb_keyspace *keys, struct eb_txn *txn);

/* Resumes one path, or with NULL all. Writes nothing if that is not paused. */
int eb_pause_end(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		 struct eb_error *err);
