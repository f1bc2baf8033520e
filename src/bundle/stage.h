/* stage.h - write a stored tree into a new local directory, and compare that with the one that it
 * is to replace. */
#pragma once
#include "bundle/local_tree.h"

/* A local tree with a hash of each name, and one of all its names and bytes. Modes do not count. */
struct eb_hashed_tree {
	struct eb_local_tree local;
	struct eb_id *digests;
	struct eb_id_text digest;
};

void eb_hashed_tree_clear(struct eb_hashed_tree *hashed);

/* Makes `path`, in place of any leftover. Only we can enter it until eb_stage_seal(). */
int eb_stage(const struct eb_ctx *ctx, const struct eb_stored_tree *stored, const char *path,
	     struct eb_hashed_tree *staged, struct eb_error *err);

/* Gives it the tree's modes, the top's less what `allowed` lacks, and puts it on disk. */
int eb_stage_seal(const struct eb_tree *tree, const char *path, mode_t allowed,
		  struct eb_error *err);

enum eb_difference_kind {
	EB_SAME_TREE,
	EB_OTHER_MODES,
	EB_OTHER_CONTENT,
};

/* Returns how the tree at `path` differs from the staged one. -EEXIST unless its digest is
 * `written`, which may be empty, or the staged tree has all that it has. */
int eb_compare_with_staged(const struct eb_ctx *ctx, const char *path, const char *written,
			   const struct eb_hashed_tree *staged, const struct eb_tree *tree,
			   struct eb_error *err);

/* -EEXIST, saying that the directory has something that we did not write. */
int eb_not_ours(const char *path, const char *name, struct eb_error *err);

/* Removes a tree that we wrote, whatever its modes. */
void eb_discard_tree(const char *path);

int eb_sync_directory(const char *path, struct eb_error *err);
