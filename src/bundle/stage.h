/* stage.h - write a stored tree into a new local directory, and compare that with the one that it
 * is to replace. */
#pragma once
#include <errno.h>

#include "bundle/local_tree.h"

/* A local tree with a hash of each name, and one of all its names and bytes. Modes do not count. */
struct eb_hashed_tree {
	struct eb_local_tree local;
	struct eb_id *digests;
	struct eb_id_text digest;
};

void eb_hashed_tree_clear(struct eb_hashed_tree *hashed);

/* Makes `path`, in place of any leftover. Only we can enter it. What is made in it gets the group
 * that it would get in `replaced`, which may be NULL. */
int eb_stage_top(const char *path, const struct stat *replaced, struct eb_error *err);

/* Makes `path` so, and writes the tree in it. */
int eb_stage(const struct eb_ctx *ctx, const struct eb_stored_tree *stored, const char *path,
	     const struct stat *replaced, struct eb_hashed_tree *staged, struct eb_error *err);

/* Gives it the tree's modes, but the top this one, and puts it on disk. */
int eb_stage_seal(const struct eb_tree *tree, const char *path, mode_t top_mode,
		  struct eb_error *err);

/* Which losses are taken for a removal of the source, and not passed on. */
enum eb_spare {
	EB_SPARE_NOTHING,
	EB_SPARE_LAST_FILES, /* that of all files */
	EB_SPARE_NAMES,	     /* also that of any name, if nothing else has changed */
};

#define EB_SPARED (-ENODATA)

enum eb_difference_kind {
	EB_SAME_TREE,
	EB_OTHER_MODES,
	EB_OTHER_CONTENT,
};

/* Returns how the tree at `path` differs from the staged one, or EB_SPARED. `written` is its digest
 * when we wrote it, and it is -EEXIST if it has since got something that the staged tree lacks.
 * If that is empty it is another's, and -EEXIST unless it is empty or has the same content. */
int eb_compare_with_staged(const struct eb_ctx *ctx, const char *path, const char *written,
			   const struct eb_hashed_tree *staged, const struct eb_tree *tree,
			   enum eb_spare spare, struct eb_error *err);

/* Whether a tree that we wrote still has that digest. */
bool eb_is_as_written(const struct eb_ctx *ctx, const char *path, const char *written);

/* -EEXIST, saying that the directory has something that we did not write. */
int eb_not_ours(const char *path, const char *name, struct eb_error *err);

/* Removes a tree that we wrote, whatever its modes. */
void eb_discard_tree(const char *path);

int eb_sync_directory(const char *path, struct eb_error *err);
