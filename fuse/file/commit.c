#include "fuse/file/commit.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>

#include "base/log.h"
#include "base/system.h"
#include "fuse/file/fence.h"
#include "fuse/file/migration.h"
#include "fuse/file/states.h"
#include "fuse/lookup/revalidate.h"
#include "rescue/rescue.h"
#include "store/tree/create.h"
#include "store/tree/lookup.h"
#include "store/tree/unlink.h"

#define INSPECTION_MS 2000
#define COMMIT_ATTEMPTS 8

/* The rescue folder drops nothing to make room. A few interrupted copies of a large file, whose
 * source still exists, must not fill it before a finished save needs it. */
#define UNFINISHED_RESCUE_MAX (64 * EB_MIB)

enum {
	TRY_AGAIN = 1
};

/* One try at a commit, with all that its save points into. */
struct attempt {
	struct eb_save save;
	struct eb_entry model;
	struct eb_xattr_change *xattrs;
	struct eb_fs_fence fence;
	uint64_t began;
};

static void clear_attempt(struct attempt *attempt)
{
	eb_fs_fence_clear(&attempt->fence);
	free(attempt->xattrs);
	eb_entry_clear(&attempt->model);
}

static void add_attributes(const struct eb_file *file, struct attempt *attempt)
{
	const struct eb_entry *model = &attempt->model;
	struct eb_attributes *change = &attempt->save.attributes;

	/* The mtime is the last write's, so that it does not jump at the close. */
	*change = (struct eb_attributes){
		.set = file->edit.attributes | EB_SET_MTIME |
		       (file->node->unpublished ? EB_SET_ATIME : 0),
		.mode = model->mode & ALLPERMS,
		.uid = model->uid,
		.gid = model->gid,
		.atime_ns = model->atime_ns,
		.mtime_ns = model->mtime_ns,
	};
	for (size_t i = 0; i < file->edit.xattrs.count; i++) {
		const char *name = file->edit.xattrs.items[i].name;
		const struct eb_pair *pair = eb_pairs_find(&model->xattrs, name);
		struct eb_xattr_change xattr = { .name = name, .remove = !pair };

		if (pair)
			xattr.value = eb_span_of(pair->value, pair->size);
		EB_PUSH(attempt->xattrs, change->xattr_count, xattr);
	}
	change->xattrs = attempt->xattrs;
}

static void prepare(struct eb_fs *fs, struct eb_file *file, struct attempt *attempt)
{
	/* If the file has to be made anew, the one it was may live on under another name. */
	uint64_t spare_inode = eb_entry_new(S_IFREG).inode;

	EB_LOCK_SCOPE(&fs->mutex);
	eb_entry_copy(&attempt->model, &file->node->entry);
	if (!file->node->unpublished)
		attempt->model.inode = spare_inode;
	attempt->save.name = file->node->name;
	attempt->save.claim = file->edit.claim;
	attempt->save.guard = file->edit.migrated ? EB_GUARD_NOTHING : EB_GUARD_STATES;
	/* install, tar and mv replace a file by an unlink and an exclusive creation. */
	attempt->save.unlinked = file->edit.claim ? &file->edit.unlinked.generation : NULL;
	attempt->save.series = file->edit.series;
	attempt->save.closes = file->handles && !file->handles->next && file->handles->closed;
	attempt->save.model = &attempt->model;
	add_attributes(file, attempt);
	eb_fs_fence_add(&attempt->fence, fs, &file->node->name, file); /* C2 */
	attempt->began = eb_nodes_tick(&fs->nodes);
	file->node->committing = true;
}

/* Returns TRY_AGAIN if the failure came of a rename or an unlock that was under way. */
static int try_commit(struct eb_task *task, struct eb_file *file, enum eb_race race)
{
	EB_CLEANUP(clear_attempt) struct attempt attempt = { 0 };
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_fs *fs = task->fs;

	prepare(fs, file, &attempt);
	eb_fs_fence_add_callers(&attempt.fence, task, file->edit.author, file->edit.writer);
	attempt.save.fence = attempt.fence.locks;

	int r = eb_draft_commit(&task->ctx, file->draft, &attempt.save, race, &entry, &task->err);

	if (r == 0) {
		struct eb_observation observation = { &attempt.save.name, &entry, entry.revision,
						      attempt.began, true };

		file->jumped = race == EB_RACE_APPEND &&
			       (eb_entry_size(&entry) != eb_entry_size(&attempt.model) ||
				entry.generation.number != attempt.model.generation.number + 1);
		eb_file_advance(fs, file, &observation,
				eb_reader_share(eb_draft_base(file->draft)));
		eb_states_note_entry(task, &attempt.save.name, &entry);
		eb_states_note_save(task, &attempt.save.name, file->reader);
		return 0;
	}

	EB_LOCK_SCOPE(&fs->mutex);
	bool renamed = !eb_name_equal(&file->node->name, &attempt.save.name);

	file->node->committing = false;
	if ((eb_lost_race(r) && renamed) ||
	    (r == -ENOLCK && (renamed || eb_fs_fence_outdated(&attempt.fence, fs))))
		return TRY_AGAIN;
	return r;
}

/* Whoever wants to lock a missing file has to create it, and may remove it again. So for a draft
 * that began with no bytes, an empty file and no file are the same thing to have read. */
static bool still_blank(struct eb_task *task, struct eb_file *file)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const struct eb_reader *base = eb_draft_base(file->draft);
	struct eb_name name = eb_fs_name_of(task->fs, file->node);

	if (file->edit.claim || (base && eb_reader_size(base) > 0))
		return false;

	int r = eb_lookup(&task->ctx, task->fs->store->meta, &name, &entry, NULL);

	return r == -ENOENT || (r == 0 && S_ISREG(entry.mode) && eb_entry_size(&entry) == 0);
}

/* Made by an open with O_CREAT that did not mind if the file was there, and still empty. */
static bool merely_created(struct eb_fs *fs, const struct eb_file *file)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return file->node->unpublished && !file->edit.replaces && !file->edit.claim &&
	       eb_entry_size(&file->node->entry) == 0;
}

static enum eb_race race_of(struct eb_fs *fs, const struct eb_file *file)
{
	if (file->edit.claim || merely_created(fs, file))
		return EB_RACE_REFUSE;
	if (file->edit.replaces)
		return EB_RACE_REPLACE;
	return file->edit.in_place ? EB_RACE_REFUSE : EB_RACE_APPEND;
}

static int publish(struct eb_task *task, struct eb_file *file)
{
	enum eb_race race = race_of(task->fs, file);
	int r = TRY_AGAIN;

	for (int attempt = 0; r == TRY_AGAIN && attempt < COMMIT_ATTEMPTS; attempt++) {
		r = try_commit(task, file, race);
		if ((eb_lost_race(r) || r == EB_E_CLAIMED || r == EB_E_NOT_REGULAR) &&
		    merely_created(task->fs, file))
			return eb_file_refresh(task, file);
		if (eb_lost_race(r) && race != EB_RACE_REPLACE && still_blank(task, file)) {
			race = EB_RACE_REPLACE;
			r = TRY_AGAIN;
		}
	}
	return r == TRY_AGAIN ? task->err.code : r;
}

void eb_commit_unclaim(struct eb_task *task, struct eb_file *file)
{
	struct eb_name name = eb_fs_name_of(task->fs, file->node);

	assert(file->node->busy);
	if (!file->edit.claim)
		return;
	(void)eb_claim_release(&task->ctx, task->fs->store->meta, &name, file->edit.claim,
			       NULL); /* it keeps trying */

	EB_LOCK_SCOPE(&task->fs->mutex);
	file->edit.claim = 0;
}

void eb_commit_restore(struct eb_task *task, struct eb_file *file)
{
	struct eb_name name = eb_fs_name_of(task->fs, file->node);
	struct eb_error err = { 0 };

	assert(file->node->busy);
	if (!S_ISREG(file->edit.unlinked.mode))
		return;
	if (eb_undo_remove(&task->ctx, task->fs->store->meta, &name, &file->edit.unlinked, NULL,
			   &err) < 0)
		eb_log(EB_LOG_WARNING, "%s was unlinked to be replaced, and is only in history: %s",
		       name.text, eb_error_message(&err).text);

	EB_LOCK_SCOPE(&task->fs->mutex);
	eb_entry_clear(&file->edit.unlinked);
}

static void rescue(const struct eb_ctx *ctx, struct eb_fs *fs, struct eb_file *file,
		   const char *reason, bool finished)
{
	uint64_t size = eb_draft_size(file->draft);
	bool only_new = race_of(fs, file) == EB_RACE_REFUSE;

	pthread_mutex_lock(&fs->mutex);
	EB_AUTO_FREE char *path = eb_nodes_path(&fs->nodes, &file->node->name);
	struct eb_rescue_request request = {
		.path = path,
		.reason = reason,
		.mode = file->node->entry.mode & ALLPERMS,
		.only_new = only_new,
	};
	pthread_mutex_unlock(&fs->mutex);

	if (!finished && (size == 0 || size > UNFINISHED_RESCUE_MAX)) {
		eb_log(EB_LOG_WARNING, "%s was not saved: %s; the %s written are dropped", path,
		       reason, eb_text_size(size).text);
		return;
	}

	int r = eb_rescue_draft(ctx, fs->store, file->draft, &request, NULL, NULL);

	EB_LOCK_SCOPE(&fs->mutex);
	if (r == 0)
		fs->rescued++;
	else if (finished)
		fs->lost++;
}

/* `code` is what the handles that wrote will fail with; if it is 0, only further writes fail. */
static int give_up(struct eb_task *task, struct eb_file *file, int code, const char *reason,
		   bool finished)
{
	static const atomic_bool at_once = true;
	const struct eb_ctx own = task->ctx;
	struct eb_fs *fs = task->fs;

	rescue(EB_BACKGROUND, fs, file, reason, finished);

	/* The caller has waited out the timeout once. The store ends the claim when it can. */
	task->ctx.cancel = code == -ETIMEDOUT || code == EB_E_OUTCOME_UNKNOWN ? &at_once : NULL;
	eb_commit_unclaim(task, file);
	eb_commit_restore(task, file);
	task->ctx = own;
	task->err.code = 0; /* it has been logged */

	EB_LOCK_SCOPE(&fs->mutex);
	eb_failed_saves_note(&fs->failed_saves, &file->node->entry, code == 0, eb_monotonic_ms());
	eb_node_withdraw(&fs->nodes, file->node); /* C3 */
	file->error = code ? code : -EIO;
	for (struct eb_handle *handle = file->handles; handle; handle = handle->next) {
		if (handle->edited && !handle->error)
			handle->error = code;
	}
	return code;
}

static int abandon(struct eb_task *task, struct eb_file *file, const struct eb_draft_state *state)
{
	int code = file->edit.write_error ? file->edit.write_error : -EIO;

	if (state->write_failed)
		return give_up(task, file, code, "a write to it failed", false);
	if (state->killed)
		return give_up(task, file, 0, "its writer was killed", false);
	return give_up(task, file, code, "the mount ended while it was being written", true);
}

/* Returns true if a handle is sure to be held without looking. */
static bool make_inquiry(const struct eb_task *task, const struct eb_file *file,
			 struct eb_inquiry *inquiry)
{
	EB_LOCK_SCOPE(&task->fs->mutex);
	*inquiry = (struct eb_inquiry){
		.device = task->fs->device,
		.inode = file->node->shown_inode,
		.closer = task->thread,
		.writer = file->edit.writer,
	};
	for (const struct eb_handle *handle = file->handles; handle; handle = handle->next) {
		if (!handle->writable)
			continue;
		/* Its open may not even have returned, so /proc need not show it yet. */
		if (!handle->closed || inquiry->opening_count == EB_INQUIRY_OPENINGS)
			return true;
		inquiry->openings[inquiry->opening_count++] = handle->opening;
	}
	return false;
}

static enum eb_open_writers writers_of(const struct eb_task *task, const struct eb_file *file)
{
	struct eb_inquiry inquiry;

	if (make_inquiry(task, file, &inquiry))
		return EB_WRITERS_SOME;
	return eb_process_writers_within(&inquiry, task->fs->pool, INSPECTION_MS);
}

static bool has_live_draft(struct eb_fs *fs, const struct eb_file *file)
{
	EB_LOCK_SCOPE(&fs->mutex);
	return file->draft && !file->error && file->node->state != EB_UNLINKED;
}

int eb_finish_draft(struct eb_task *task, struct eb_file *file, enum eb_save_trigger trigger)
{
	struct eb_fs *fs = task->fs;

	assert(file->node->busy);
	if (!has_live_draft(fs, file))
		return 0;

	struct eb_save_inputs inputs = {
		.trigger = trigger,
		.rewrite = eb_draft_is_rewrite(file->draft) || file->edit.emptied,
		.publish_partial = fs->options.publish_partial,
	};

	if (eb_trigger_needs_writers(trigger))
		inputs.writers = writers_of(task, file);
	pthread_mutex_lock(&fs->mutex);
	inputs.state = file->edit.state;
	pthread_mutex_unlock(&fs->mutex);

	enum eb_save_decision decision = eb_save_decide(&inputs);

	if (decision == EB_DRAFT_WAIT)
		return 0;
	if (decision == EB_DRAFT_ABANDON)
		return abandon(task, file, &inputs.state);

	int r = publish(task, file);

	if (r == 0 || r == -EINTR) /* C4 */
		return r;
	if (r == EB_E_NOT_WHOLE && trigger == EB_AT_FSYNC) /* C5 */
		return r;
	return give_up(task, file, r, eb_error_message(&task->err).text,
		       r != EB_E_NOT_WHOLE || eb_draft_size(file->draft) > 0);
}

/* Notes whether the closer was killed, and the last writer too: that may hold the file no longer,
 * while its own close has yet to reach us. */
static void note_close(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_edit *edit = &handle->file->edit;

	pthread_mutex_lock(&task->fs->mutex);
	bool edited = handle->file->draft;
	pid_t writer = edit->writer;
	pthread_mutex_unlock(&task->fs->mutex);

	pid_t killed = edited ? eb_process_if_killed(task->thread) : 0;
	bool writer_killed = edited && writer && writer != task->thread &&
			     eb_process_if_killed(writer) == writer;

	EB_LOCK_SCOPE(&task->fs->mutex);
	handle->closed = true;
	edit->state.closed = true;
	if (killed)
		eb_draft_state_killed(&edit->state,
				      killed == handle->opening.opener || killed == edit->writer);
	if (writer_killed && writer == edit->writer)
		eb_draft_state_killed(&edit->state, true);
}

static void note_migrated(struct eb_fs *fs, struct eb_file *file, bool migrated)
{
	EB_LOCK_SCOPE(&fs->mutex);
	file->edit.migrated = migrated;
}

static int sync_draft(struct eb_task *task, const struct eb_handle *handle)
{
	note_migrated(task->fs, handle->file, eb_is_migration(task, handle));

	int r = eb_finish_draft(task, handle->file, EB_AT_FSYNC);

	note_migrated(task->fs, handle->file, false);
	/* The kernel syncs after each write to such a handle, so only its close can be judged. */
	return r == EB_E_NOT_WHOLE && (handle->flags & O_DSYNC) ? 0 : r;
}

static int finish_for(struct eb_task *task, struct eb_handle *handle, enum eb_save_trigger trigger)
{
	struct eb_file *file = handle->file;
	int r = eb_file_enter(task, file->node);

	if (r < 0)
		return r;
	r = trigger == EB_AT_FSYNC ? sync_draft(task, handle)
				   : eb_finish_draft(task, file, trigger);
	if (r == 0)
		r = handle->error;
	eb_file_leave(task, file->node);
	return r;
}

int eb_commit_close(struct eb_task *task, struct eb_handle *handle)
{
	if (!handle->writable)
		return 0;
	note_close(task, handle);
	return finish_for(task, handle, EB_AT_CLOSE);
}

int eb_commit_sync(struct eb_task *task, struct eb_handle *handle)
{
	if (!handle->writable)
		return 0;

	int r = finish_for(task, handle, EB_AT_FSYNC);

	EB_LOCK_SCOPE(&task->fs->mutex);
	return r < 0 ? r : handle->file->error;
}

int eb_commit_unlock(struct eb_task *task, struct eb_handle *handle, bool exclusive)
{
	pthread_mutex_lock(&task->fs->mutex);
	bool wanted = exclusive || handle->edited;
	int error = handle->error;
	pthread_mutex_unlock(&task->fs->mutex);

	return wanted ? finish_for(task, handle, EB_AT_SYNC) : error;
}

static int bring_up_to_date(struct eb_task *task, struct eb_file *file)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_fs *fs = task->fs;

	if (!has_live_draft(fs, file) || merely_created(fs, file))
		return eb_file_refresh(task, file);
	if (file->edit.replaces || file->edit.claim)
		return 0;

	/* Changes made without the lock meet any save that they missed now, and not under it. */
	struct eb_name name = eb_fs_name_of(fs, file->node);
	const struct eb_reader *base = eb_draft_base(file->draft);
	int r = eb_fs_read_name(task, &name, &entry, NULL);

	if (r < 0 && r != -ENOENT)
		return r;
	if (entry.generation.id == (base ? eb_reader_generation(base)->id : 0))
		return 0;
	return eb_finish_draft(task, file, EB_AT_SYNC);
}

int eb_commit_locked(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_node *node = handle->file->node;
	int r = eb_file_enter(task, node);

	if (r < 0)
		return r;
	pthread_mutex_lock(&task->fs->mutex);
	bool named = node->state != EB_UNLINKED;
	pthread_mutex_unlock(&task->fs->mutex);

	if (named)
		r = bring_up_to_date(task, handle->file);
	eb_file_leave(task, node);
	return r;
}

/* Also notes an open that failed in the kernel after we had answered it, as when its caller was
 * killed meanwhile: it ends with no close, and has not meant to leave an empty file. */
static bool is_last_writer(struct eb_fs *fs, const struct eb_handle *handle)
{
	EB_LOCK_SCOPE(&fs->mutex);
	if (handle->edited && !handle->closed)
		eb_draft_state_killed(&handle->file->edit.state, false);
	for (const struct eb_handle *other = handle->file->handles; other; other = other->next) {
		if (other != handle && other->writable)
			return false;
	}
	return true;
}

int eb_commit_release(struct eb_task *task, struct eb_handle *handle)
{
	struct eb_fs *fs = task->fs;

	pthread_mutex_lock(&fs->mutex);
	struct eb_node *node = eb_node_hold(handle->file->node);
	pthread_mutex_unlock(&fs->mutex);

	eb_task_ignore_signals(task);
	(void)eb_file_enter(task, node);

	int r = is_last_writer(fs, handle) ? eb_finish_draft(task, handle->file, EB_AT_RELEASE) : 0;

	/* With the last handle goes the file, and with it the word that its pages are stale. */
	bool stale_pages = handle->file->jumped;

	eb_file_detach(fs, handle);
	eb_file_leave(task, node);
	if (stale_pages)
		eb_fs_drop_pages(fs, node, 0);
	eb_fs_drop(fs, node);
	return r;
}
