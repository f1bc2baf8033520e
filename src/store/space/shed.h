/* shed.h - give up history early enough on a shared cluster. */
#pragma once
#include "store/space/gc_policy.h"
#include "store/space/space.h"

/* Call it after a pass. If space is short, runs another that drops the shortest-lived generations,
 * and replaces the report with that one's. */
int eb_shed_if_short(const struct eb_ctx *ctx, struct eb_space *space,
		     struct eb_collect_report *report, struct eb_error *err);
