#include "fuse/lock/sqlite.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/system.h"
#include "fuse/file/commit.h"
#include "fuse/lock/lock.h"

#define LOG_ENDING "-wal"

/* The other mount's lock ends at a release, which comes a moment after its SQLite has closed. */
#define HANDOVER_MS 1000
#define RETRY_MS 50

/* What SQLite locks in a database before it opens the log, and keeps locked. */
static const struct eb_lock_range shared_bytes = { 0x40000002, 0x40000002 + 509, false };

/* The node of the log's database, with a reference, if SQLite has locked it through this mount. */
static struct eb_node *database_of(struct eb_fs *fs, const struct eb_handle *log)
{
	EB_LOCK_SCOPE(&fs->mutex);
	struct eb_name name = log->file->node->name;
	size_t size = strlen(name.text);

	if (size <= strlen(LOG_ENDING) ||
	    strcmp(name.text + size - strlen(LOG_ENDING), LOG_ENDING) != 0)
		return NULL;
	name.text[size - strlen(LOG_ENDING)] = '\0';
	for (const struct eb_holder *holder = fs->locks.first; holder; holder = holder->next) {
		if (holder->lock.kind == EB_LOCK_RANGES && eb_name_equal(holder->name, &name) &&
		    eb_ranges_cover(&holder->lock, &shared_bytes))
			return eb_node_hold(holder->handle->file->node);
	}
	return NULL;
}

static int lock_log(struct eb_task *task, struct eb_handle *handle)
{
	int64_t deadline_ms = eb_monotonic_ms() + HANDOVER_MS;

	for (;;) {
		EB_CLEANUP(eb_lock_clear) struct eb_lock blocker = { 0 };
		int r = eb_locking_join(task, handle, &blocker);

		if (r != EB_E_LOCKED)
			return r;
		if (eb_monotonic_ms() >= deadline_ms) {
			eb_log(EB_LOG_WARNING,
			       "%s is open through a mount on %s; SQLite in WAL mode can use only "
			       "one mount at a time, so close it there, or use journal_mode=DELETE",
			       blocker.name.text, blocker.host);
			return -EBUSY;
		}
		r = eb_ctx_sleep(&task->ctx, RETRY_MS, &task->err);
		if (r < 0)
			return r;
	}
}

/* The last mount may have made a checkpoint since the database was locked here. */
static int refresh_database(struct eb_task *task, struct eb_node *database)
{
	int r = eb_file_enter(task, database);

	if (r < 0)
		return r;
	if (database->file && !database->file->draft)
		r = eb_file_refresh(task, database->file);
	eb_file_leave(task, database);
	return r;
}

int eb_sqlite_opened(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_fs *fs = task->fs;
	struct eb_node *database = fs->options.read_only ? NULL : database_of(fs, handle);

	if (!database)
		return 0;

	int r = lock_log(task, handle);

	if (r == 0)
		r = refresh_database(task, database);
	eb_fs_drop(fs, database);
	return r;
}

/* With synchronous=OFF, nothing has saved a checkpoint that the next mount will need. */
void eb_sqlite_releasing(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_node *database = handle->joined ? database_of(task->fs, handle) : NULL;

	if (!database)
		return;
	if (eb_file_enter(task, database) == 0) {
		if (database->file)
			(void)eb_finish_draft(task, database->file, EB_AT_SYNC);
		eb_file_leave(task, database);
	}
	eb_fs_drop(task->fs, database);
}
