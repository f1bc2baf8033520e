/* migration.h - the one case in which Terraform empties a state on purpose. */
#pragma once
#include "fuse/file/file.h"

/* At the end of 'init -migrate-state', Terraform copies the state to NAME.backup, then empties it
 * through a descriptor that it has read, and syncs that. It holds no lock, as it would for a save.
 * Says whether an fsync of this handle is that one. Hold the node lock. */
bool eb_is_migration(struct eb_task *task, const struct eb_handle *handle);
