/* install.h - put a stored tree or file in place on this host, in one step.
 *
 * A new tree is written beside the old and exchanged with it. An extended attribute holds its
 * digest, by which it is later known to be ours. Where that cannot be done, links.h is used.
 */
#pragma once
#include "bundle/stage.h"

struct eb_install {
	const char *path;
	bool follows;  /* use links, keep the old tree a while, and leave an equal file alone */
	bool has_hook; /* a change of content leaves the file that eb_pending_path() names */
	enum eb_spare spare;
};

/* Both return 1 if the content changed, and 0 if it did not. */
int eb_install_tree(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
		    const struct eb_install *to, struct eb_error *err);
int eb_install_file(const struct eb_ctx *ctx, struct eb_reader *reader, const struct eb_install *to,
		    struct eb_error *err);

/* The caller frees it. */
char *eb_pending_path(const char *path, bool is_tree);

/* Removes the old trees that have had their time. Returns whether others are left. */
bool eb_install_tidy(const char *path);
