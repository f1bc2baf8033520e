#include "fuse/lookup/lookup.h"

#include <errno.h>
#include <string.h>

#include "fuse/lookup/history.h"
#include "fuse/lookup/lock_info.h"
#include "fuse/lookup/revalidate.h"

#define HISTORY_NAME ".history"

int eb_fs_lookup(struct eb_task *task, struct eb_node *parent, const char *text,
		 struct fuse_entry_param *found)
{
	bool is_history = !task->fs->options.no_history && strcmp(text, HISTORY_NAME) == 0;
	struct eb_name name;

	if (parent->kind != EB_NODE_STORED)
		return eb_fs_history_lookup(task, parent, text, found);

	int r = eb_fs_child(task, parent, text, &name);

	if (r == 0)
		r = eb_fs_lookup_stored(task, &name, is_history, found);
	if (r != -ENOENT)
		return r;
	return is_history ? eb_fs_history_lookup(task, parent, text, found)
			  : eb_fs_lock_info_lookup(task, &name, found);
}
