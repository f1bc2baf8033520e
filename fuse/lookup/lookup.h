/* lookup.h - answer the kernel's lookup: a stored name, .history, or lock info. */
#pragma once
#include "fuse/core/request.h"

/* `found` carries a reference for the kernel. */
int eb_fs_lookup(struct eb_task *task, struct eb_node *parent, const char *text,
		 struct fuse_entry_param *found);
