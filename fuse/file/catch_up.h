/* catch_up.h - move a superseded file on, for those who will never look its name up again. */
#pragma once
#include "fuse/file/file.h"

/* For a stat: moves an open file on if the newest generation only adds to its own, as `tail -f`
 * needs. */
void eb_catch_up_with_appends(struct eb_task *task, struct eb_node *node);

/* For an open that the kernel sent to a superseded node a second time. True if the node is to be
 * refreshed, as a bind-mounted file is; false if another descriptor is being reopened through
 * /proc. Hold the node lock, which is let go for a moment if the file is being read. */
bool eb_catch_up_is_due(struct eb_task *task, struct eb_node *node);
