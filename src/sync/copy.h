/* copy.h - bring one name in one namespace into line with its source.
 *
 * S1  A name is ours only while it has our copy record, which is written with the first copy, and
 *     only into an empty name.
 * S2  Every write and removal is conditional on the generation id and the record that were read.
 *     So a file that anyone else has put there since is never touched.
 * S3  The source is read again after the target and before any change. Another agent's change
 *     either came before, from a source no newer than ours, or fails our compare. So two agents
 *     never take a copy back in time.
 * S4  A copy is removed only on a successful read that says so, never because a read failed.
 */
#pragma once
#include "sync/purge.h"
#include "sync/report.h"
#include "sync/site.h"

/* From one namespace to one cluster. */
struct eb_route {
	const struct eb_ctx *ctx;
	struct eb_store *from;
	const char *from_prefix;
	struct eb_site *to;
	bool dry_run;
	bool use_recorded; /* see eb_sync_record_use() */
	struct eb_sync_report *report;
};

/* Whether the rule picks this namespace, whatever has become of the file. */
bool eb_route_selects(const struct eb_route *route, const struct eb_rule *rule, const char *name,
		      const struct eb_pairs *labels);

/* The one namespace that a rule without a selector picks. */
const char *eb_route_counterpart(const struct eb_route *route);

/* Whether this route made the copy, and so may remove it. */
bool eb_route_owns(const struct eb_route *route, const struct eb_copy_record *record);

/* Reports a failure; `path` and `name` may be "". */
void eb_route_fail(struct eb_route *route, const char *path, const char *name,
		   const struct eb_error *why);

/* Both report what they found or did, and may read the source again. They fail, having reported
 * that too, only if there is no point in going on with this cluster.
 *
 * Updating returns 1 with the name that the copy has, if there is to be one. */
int eb_copy_update(struct eb_route *route, struct eb_store *target, const char *path,
		   struct eb_sync_source *source, struct eb_name *name);

/* Removes the copy that has this record, unless it is wanted there. Returns 1 if it stays. */
int eb_copy_retire(struct eb_route *route, struct eb_store *target, const struct eb_note *note,
		   const struct eb_copy_record *record);

/* Drops what is due from the history at the purge's path, and notes in it if some may be left. */
int eb_copy_purge(struct eb_route *route, struct eb_store *target, struct eb_purge *purge);
