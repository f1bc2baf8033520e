/* links.h - replace a directory's contents in one step while the directory stays, as a kubelet
 * does:
 *
 *   NAME -> ..data/NAME
 *   ..data -> ..etcdblob-DIGEST-RANDOM
 *
 * So it may be a mount point, and an inotify watch on it lasts. The caller keeps others out.
 */
#pragma once
#include "bundle/stage.h"

/* It is there from a change of content until a hook has dealt with that. */
#define EB_PENDING_FILE "..etcdblob.pending"

bool eb_has_links(const char *directory);

/* Returns an eb_difference_kind. The old tree stays until eb_links_tidy(). */
int eb_links_install(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
		     const char *directory, bool mark_pending, enum eb_spare spare,
		     struct eb_error *err);

/* Gives that layout to a plain tree that we wrote with this digest. Each path leads to the same
 * file throughout. If it is interrupted, another call finishes it. */
int eb_links_adopt(const char *directory, const char *digest, mode_t top_mode,
		   struct eb_error *err);

/* Removes the trees that were replaced at least this long ago. Returns whether others are left. */
bool eb_links_tidy(const char *directory, int64_t age_ms);

int eb_mark_pending(const char *path, struct eb_error *err);
