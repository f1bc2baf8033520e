/* listing.h - a directory tree in memory, and the listing that stores one for a bundle. No I/O.
 *
 * Each name is checked and is added to a directory that came before it. So no path in a tree leaves
 * its top, passes through a link or occurs twice, wherever the tree came from.
 */
#pragma once
#include "base/map.h"
#include "store/format/types.h"

#define EB_TREE_NAMES_MAX 50000
#define EB_LISTING_BYTES_MAX (32 * EB_MIB)
#define EB_NO_ITEM SIZE_MAX

struct eb_tree_item {
	char *path;	  /* from the top, whose own is "" */
	const char *name; /* the path's last part */
	size_t parent;
	size_t depth;
	uint32_t mode; /* with the type; 0 if its entry is unreadable */
	char *target;
	struct eb_chunk_ref root;
	struct eb_state_info state;

	/* Only of a tree that was read from a namespace. */
	uint64_t directory;
	uint64_t generation;
};

/* Of the Kubernetes object that a bundle was imported from. Empty for any other. */
struct eb_object_type {
	char kind[32];
	char type[512];
};

/* All zeros has not even a top. */
struct eb_tree {
	struct eb_tree_item *items; /* the top, and then level by level */
	size_t count;
	struct eb_map indexes; /* by path */
	struct eb_object_type object;
};

/* Adds the model, which needs no path or depth, under its parent and name. The first is the top. */
int eb_tree_add(struct eb_tree *tree, struct eb_tree_item model, struct eb_error *err);

/* EB_NO_ITEM if there is none. */
size_t eb_tree_index(const struct eb_tree *tree, const char *path);
const struct eb_tree_item *eb_tree_find(const struct eb_tree *tree, const char *path);

void eb_tree_clear(struct eb_tree *tree);

/* Without a name or a parent. Borrows from the entry. */
struct eb_tree_item eb_tree_item_of(const struct eb_entry *entry);

/* Whether a bundle can have it: a file, a directory or a symbolic link. */
bool eb_is_listable(uint32_t mode);

/* Of the same type, and with the same bytes or target. */
bool eb_same_content(const struct eb_tree_item *a, const struct eb_tree_item *b);

/* Changes whenever a name, mode or content does. */
uint64_t eb_tree_digest(const struct eb_tree *tree);

/* As in record_file.h. */
void eb_listing_encode(const struct eb_tree *tree, struct eb_buf *out);
int eb_listing_decode(struct eb_span bytes, struct eb_tree *tree, struct eb_error *err);
