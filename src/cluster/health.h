/* health.h - ask one member how it is, as a client would. These use gRPC. */
#pragma once
#include "cluster/plan.h"

/* Fills in what the member says of itself: health, leadership, version, size and any problem.
 * Returns 0 if it answered at all, which needs no quorum. */
int eb_member_examine(const struct eb_ctx *ctx, const struct eb_plan *plan, size_t member,
		      int64_t timeout_ms, struct eb_member_status *status);
