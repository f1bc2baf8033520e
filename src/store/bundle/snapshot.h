/* snapshot.h - all that lies under a directory, read at one revision. */
#pragma once
#include "store/format/listing.h"
#include "store/tree/hold_edges.h"

/* All zeros is a missing directory's. */
struct eb_snapshot {
	struct eb_tree tree;
	int64_t revision;
	size_t directories;
	bool unsettled; /* a publication was changing it */

	/* On the names in it, if they were asked for. */
	struct eb_locks locks;
	struct eb_hold_edges edges;
};

/* As of the state, which is a directory's. Clear the snapshot either way. */
int eb_snapshot_read(const struct eb_ctx *ctx, struct eb_meta *meta,
		     const struct eb_name_state *top, bool with_locks_and_holds,
		     struct eb_snapshot *snapshot, struct eb_error *err);
void eb_snapshot_clear(struct eb_snapshot *snapshot);
