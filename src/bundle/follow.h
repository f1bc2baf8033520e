/* follow.h - keep a local file or directory current, from a watch. It only reads etcd. */
#pragma once
#include "store/store.h"

struct eb_follow {
	const char *path;
	const char *destination;
	bool is_tree;
	const char *command; /* for sh -c, after each change of content; may be NULL */
};

/* Returns 0 once it is cancelled. It fails only at the start, for what waiting would not mend.
 * After that any trouble is logged, and the destination keeps its last good content. */
int eb_follow(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_store_config *config,
	      const struct eb_follow *request, struct eb_error *err);
