/* gc.h - delete the chunks that nothing retains. Safe from any thread, beside any writer and
 * any other collector. A pass needs no lock, put or lease, so it works under etcd's space alarm.
 */
#pragma once
#include "store/space/gc_policy.h"
#include "store/space/space.h"

struct eb_collect_options {
	bool dry_run;	     /* report what a pass would do, and change nothing */
	uint64_t shed_bytes; /* also drop the shortest-lived generations, for about this much */
};

/* One pass. `options` and `report` may be NULL; on failure the report tells what was done.
 * EB_E_CORRUPT or EB_E_TOO_NEW: a record is unreadable, so no chunk was deleted. */
int eb_collect(const struct eb_ctx *ctx, struct eb_space *space,
	       const struct eb_collect_options *options, struct eb_collect_report *report,
	       struct eb_error *err);
