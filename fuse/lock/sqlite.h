/* sqlite.h - keeps a SQLite database in WAL mode to one mount at a time.
 *
 * Its connections agree on the end of the log through shared memory, which two mounts do not share.
 * So while SQLite has NAME-wal open here, the mount holds an exclusive lock on that name.
 */
#pragma once
#include "fuse/file/file.h"

/* After any open. If this is SQLite opening its log: -EBUSY while another mount has it open. */
int eb_sqlite_opened(struct eb_task *task, struct eb_handle *handle);

/* Before a handle's locks are released. */
void eb_sqlite_releasing(struct eb_task *task, struct eb_handle *handle);
