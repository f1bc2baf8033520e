/* local_tree.h - a directory on this host. Links in it are never followed. */
#pragma once
#include "store/bundle/content.h"

/* In a kubelet's layout, this link leads to the directory that has the files. */
#define EB_DATA_LINK "..data"

struct eb_local_file {
	char *path;
	struct stat status;
};

/* All zeros is empty. */
struct eb_local_tree {
	char *top;
	struct eb_tree tree;
	struct eb_local_file *files; /* by index in the tree */
};

/* A kubelet's layout reads as the files that it stands for. Clear the tree either way. */
int eb_local_tree_read(const char *path, struct eb_local_tree *local, struct eb_error *err);
void eb_local_tree_clear(struct eb_local_tree *local);

/* It refuses a tree that changes while it is read. */
struct eb_tree_source eb_local_tree_source(struct eb_local_tree *local);

/* A hash of a file's bytes, or of what else a name is. */
int eb_local_digest(const struct eb_ctx *ctx, const struct eb_local_file *file,
		    struct eb_id *digest, struct eb_error *err);
