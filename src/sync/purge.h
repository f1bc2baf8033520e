/* purge.h - a purge of the source reaches the histories of its copies.
 *
 * A purge may be unable to write anything, and nobody may be watching. So nothing records it, and
 * the rule is one of state: once the history that a generation was in is gone from the source's
 * path, its copies go too. Numbers go on rising after a purge, which tells them from later ones.
 *
 * Only generations that sync wrote are dropped, and never a current one. As in S3 of copy.h, the
 * source is read again after the target.
 */
#pragma once
#include "sync/source.h"

/* One path's generations that are due to leave one cluster. */
struct eb_purge {
	struct eb_past past; /* as it is to be once that is done; borrows from the rules */
	bool unfinished;
};

struct eb_purges {
	struct eb_purge *items;
	size_t count;
};

void eb_purges_clear(struct eb_purges *purges);

/* Adds the purge of a path whose rule reaches the context, if one is due. */
void eb_purges_add_ruled(struct eb_purges *purges, const struct eb_rules *rules, const char *path,
			 const char *context, const struct eb_sync_source *source);

/* Adds those that are due for paths that no longer reach the context; with NULL, for any. */
void eb_purges_add_past(const struct eb_ctx *ctx, struct eb_store *from, struct eb_purges *purges,
			const struct eb_rules *rules, const char *context);

/* Adds every context in which a pass has work. */
void eb_sync_contexts(const struct eb_ctx *ctx, struct eb_store *from, const struct eb_rules *rules,
		      struct eb_context_set *set);

/* Drops copies of the path's generations from one name's history. */
struct eb_dropping {
	struct eb_store *from;
	const char *path;
	struct eb_name name;
	bool all; /* whatever the source still has */
	bool dry_run;

	bool found;	    /* there were some to drop */
	bool current_stays; /* it is to go too, but must be removed or replaced first */
};

int eb_purge_copies(const struct eb_ctx *ctx, struct eb_store *target, struct eb_dropping *dropping,
		    struct eb_error *err);

/* Records that no namespace of the cluster has any left. */
int eb_purge_finish(const struct eb_ctx *ctx, struct eb_store *from, const struct eb_purge *purge,
		    struct eb_error *err);
