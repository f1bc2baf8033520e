/* history.h - the read-only tree .history/NAME/GENERATION, which every directory has and none
 * lists. A generation admits only those whom both its own permissions and its file's admit.
 */
#pragma once
#include "fuse/core/request.h"
#include "store/tree/lookup.h"

/* In a node of that tree; in a stored directory, finds .history itself. */
int eb_fs_history_lookup(struct eb_task *task, struct eb_node *parent, const char *text,
			 struct fuse_entry_param *found);

/* All names in a directory of that tree. Their entries have only a type and an inode number. */
int eb_fs_history_list(struct eb_task *task, struct eb_node *directory, struct eb_page *page);
