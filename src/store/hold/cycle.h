/* cycle.h - add a hold unless files would then need each other. */
#pragma once
#include "store/tree/hold_edges.h"

/* EB_E_HOLD_CYCLE if `start` needs `goal`, by any chain of holds. With `upward` a name needs its
 * directory too, which cannot go before it. */
int eb_require_independent(const struct eb_ctx *ctx, struct eb_meta *meta,
			   const struct eb_name *start, const struct eb_name *goal, bool upward,
			   struct eb_error *err);

/* H3: writes a hold, or refuses with EB_E_HOLD_CYCLE if it would close a cycle. */
int eb_plan_hold(struct eb_mutation *mutation, const struct eb_hold_edge *hold,
		 struct eb_error *err);
