/* compact.h - give the space of deleted values back. Each of these acts on the whole cluster, so
 * call them only when asked to, or on a private cluster. */
#pragma once
#include "store/space/space.h"

/* Drops the old revisions of every key in etcd, ours or not, so that their pages can be reused. */
int eb_reclaim_compact(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err);

/* Shrinks the file of each member that the client has an endpoint for, one after another; each
 * serves nothing meanwhile. Then lifts the space alarm of those that have room again.
 * `disarmed`, which may be NULL, gets how many alarms that were. */
int eb_reclaim_defragment(const struct eb_ctx *ctx, struct eb_space *space, size_t *disarmed,
			  struct eb_error *err);

/* A private cluster's own upkeep: compacts, and defragments if that is worth the pause. When
 * `needed`, it is worth it whenever the file's size stands in the way of a save. It never
 * defragments a cluster of several members that has EB_FLAW_DEFRAGMENT_SNAPSHOT. */
int eb_reclaim_private(const struct eb_ctx *ctx, struct eb_space *space, bool needed,
		       struct eb_error *err);
