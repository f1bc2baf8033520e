/* catch_up.h - move a superseded file on, for those who will never look its name up again. */
#pragma once
#include "fuse/file/file.h"

/* For a stat: moves an open file on if the newest generation only adds to its own, as `tail -f`
 * needs. */
void eb_catch_up_with_appends(struct eb_task *task, struct eb_node *node);

/* For an open that the kernel sent to a superseded node a second time. Returns 1 if the node is to
 * be refreshed, as a bind-mounted file is, and 0 if another descriptor is being reopened through
 * /proc. A node has one content, so older handles get a moment to close, and then it is -ESTALE.
 * Hold the node lock, which is let go meanwhile. */
int eb_catch_up_at_open(struct eb_task *task, struct eb_node *node);
