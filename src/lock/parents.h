/* parents.h - the directories that a lock needs before its command has saved anything.
 *
 * A save gives new parents the rights that suit its file. Those are not known yet, so at first
 * anyone may pass through, and only the owner may list.
 */
#pragma once
#include "store/store.h"

struct eb_made_parent {
	struct eb_name name;
	int64_t revision;
};

/* All zeros is empty. */
struct eb_made_parents {
	struct eb_made_parent *items; /* from the top down */
	size_t count;
};

/* Resolves the path, making what is missing above it. Settle `made` either way. */
int eb_parents_make(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		    struct eb_name *name, struct eb_made_parents *made, struct eb_error *err);

/* Gives each the rights that suit what is now in it, unless it is empty or has been changed. Frees
 * the list. */
void eb_parents_settle(const struct eb_ctx *ctx, struct eb_store *store,
		       struct eb_made_parents *made);
