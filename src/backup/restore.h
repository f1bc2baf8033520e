/* restore.h - make a namespace from a stream that dump.h gave, distrusting all of it.
 *
 * The namespace gets a new store id. Its settings say `incomplete` from the first write to the
 * last, and nothing opens it meanwhile. A later restore takes over an incomplete namespace, and
 * the earlier one, if it still runs, fails with EB_E_CONFLICT.
 */
#pragma once
#include "backup/dump.h"
#include "backup/lineage.h"

struct eb_restore;

/* -EEXIST unless the namespace is missing, incomplete, or has no file, history or lock. */
int eb_restore_check_target(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			    const struct eb_store_config *config, struct eb_error *err);

/* -ENOSPC if the space guard is sure to stop so many bytes part of the way. What had been written
 * by then would take up the cluster's space until its next compaction. */
int eb_restore_check_space(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			   const struct eb_store_config *config, uint64_t bytes,
			   struct eb_error *err);

/* `source_name` and `settings` are the dumped namespace's. An encrypted one needs its key only to
 * change its name, but without the key its contents go unchecked.
 *
 * With no `etcd`, nothing is written: the stream is only checked. */
int eb_restore_begin(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		     const struct eb_store_config *config, const char *source_name,
		     struct eb_span settings, struct eb_restore **out, struct eb_error *err);

/* Takes the records and chunks. */
struct eb_dump_sink eb_restore_sink(struct eb_restore *restore);
int eb_restore_put_lineage(struct eb_restore *restore, const struct eb_lineage *lineage,
			   struct eb_error *err);
int eb_restore_finish(struct eb_restore *restore, struct eb_dump_totals *totals,
		      struct eb_error *err);

/* Unless it finished, tries to delete what it wrote; the namespace stays, incomplete, so that no
 * tool takes it for one that never had files. Accepts NULL. */
void eb_restore_free(struct eb_restore *restore);
EB_DEFINE_AUTO(struct eb_restore, eb_restore_free)
