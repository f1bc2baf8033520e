/* auto_gc.h - the records by which clients share when to collect; see proto/upkeep.proto. */
#pragma once
#include "store/space/gc.h"

struct eb_pass_summary {
	int64_t revision; /* at which it marked */
	int64_t duration_ns;
	int64_t next_expiry_ns; /* of a removed name's history; INT64_MAX: none */
	const struct eb_collect_report *report;
};

/* Deletes the tickets that the pass has served, and says when the next is due. Being hints, these
 * are left as they are where etcd refuses. */
void eb_schedule_record(const struct eb_ctx *ctx, struct eb_store *store,
			const struct eb_pass_summary *pass);

/* Makes a small write that changes nothing, if etcd takes it. */
void eb_schedule_touch(const struct eb_ctx *ctx, struct eb_store *store);
