/* attributes.h - stat, chmod, chown, times, extended attributes and link targets. A change to a
 * file that has a draft waits for that draft's commit, so that `cp -p` is one save. */
#pragma once
#include "fuse/file/file.h"

struct stat eb_attributes_get(struct eb_task *task, struct eb_node *node);

/* `which` is of FUSE_SET_ATTR_*. `handle` is NULL except for ftruncate(2). */
int eb_attributes_set(struct eb_task *task, struct eb_node *node, struct eb_handle *handle,
		      const struct stat *wanted, int which, struct stat *result);

/* The caller frees *target. */
int eb_attributes_link(struct eb_task *task, struct eb_node *node, char **target);

/* Only names in the "user." space are kept. A list has a NUL after each name. */
int eb_xattr_get(struct eb_fs *fs, const struct eb_node *node, const char *name,
		 struct eb_buf *value);
void eb_xattr_list(struct eb_fs *fs, const struct eb_node *node, struct eb_buf *list);
int eb_xattr_set(struct eb_task *task, struct eb_node *node, const struct eb_xattr_change *xattr);
