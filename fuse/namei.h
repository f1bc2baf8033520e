/* namei.h - find, make, remove and rename. An unpublished name is changed here alone, and the store
 * hears of it with its first generation. Each `made` carries a reference for the kernel. */
#pragma once
#include "fuse/file/file.h"

/* Finds a stored name, .history, or lock info. `found` carries a reference for the kernel. */
int eb_fs_lookup(struct eb_task *task, struct eb_node *parent, const char *text,
		 struct fuse_entry_param *found);

int eb_names_create(struct eb_task *task, struct eb_node *parent, const char *text, mode_t mode,
		    int flags, struct fuse_entry_param *made, struct eb_handle **out);

/* Anything that is not opened as it is made. `target` is a symbolic link's, else NULL. */
int eb_names_make(struct eb_task *task, struct eb_node *parent, const char *text, mode_t mode,
		  dev_t device, const char *target, struct fuse_entry_param *made);

int eb_names_remove(struct eb_task *task, struct eb_node *parent, const char *text, bool directory);

/* `flags` are those of renameat2(2). */
int eb_names_rename(struct eb_task *task, struct eb_node *from_parent, const char *from_text,
		    struct eb_node *to_parent, const char *to_text, unsigned flags);
