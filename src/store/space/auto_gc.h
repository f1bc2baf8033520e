/* auto_gc.h - run the collector when it is worth a pass. */
#pragma once
#include "store/space/space.h"

/* How often a long-running process should call eb_collect_if_due(). */
#define EB_COLLECT_POLL_MS 5000

/* Runs a pass if enough has been discarded, by any client, or if history has expired; otherwise it
 * costs one small read. Call it from a background thread.
 * Returns 1 if a pass ran and 0 if none was due. A failure
 * loses nothing and is logged here, so callers may ignore it. */
int eb_collect_if_due(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err);

/* The same for a caller that someone is waiting for. A pass that would take more than a moment is
 * only claimed, and the caller is to have it run in the background. */
enum {
	EB_PASS_IS_LONG = 2
};
int eb_collect_if_quick(const struct eb_ctx *ctx, struct eb_space *space);
int eb_collect_claimed(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err);
