/* gc_state.h - the records by which clients share when to collect; see proto/upkeep.proto. */
#pragma once
#include "store/space/gc_policy.h"
#include "store/space/space.h"

/* How long this client leaves automatic passes alone after one that failed or left no record. */
#define EB_GC_RETRY_MS 60000

/* Reads the schedule before a command's writes, which spares the read after them unless a pass is
 * due. Once for each store. */
void eb_gc_read_ahead(const struct eb_ctx *ctx, struct eb_space *space);

/* Returns 1 if a pass is due, having told other clients to leave it to us. */
int eb_gc_claim_if_due(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err);

/* Deletes the tickets that the pass has served, and says when the next is due. Being hints, these
 * are left as they are where etcd refuses. */
void eb_gc_record(const struct eb_ctx *ctx, struct eb_space *space,
		  const struct eb_pass_summary *pass);

/* Makes a small write that changes nothing, if etcd takes it. */
void eb_gc_touch(const struct eb_ctx *ctx, struct eb_space *space);
