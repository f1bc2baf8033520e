/* open.h - open and create files. */
#pragma once
#include "fuse/file/file.h"

int eb_file_open(struct eb_task *task, struct eb_node *node, int flags, struct eb_handle **out);

/* `made` carries a reference for the kernel. */
int eb_file_create(struct eb_task *task, const struct eb_name *name, const struct eb_entry *model,
		   int flags, struct fuse_entry_param *made, struct eb_handle **out);
