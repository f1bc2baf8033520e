#include "store/rollback.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "store/bundle.h"
#include "store/read/examine.h"
#include "store/tree/history.h"
#include "store/tree/path.h"
#include "store/write/writer.h"

#define TRIES 3

static bool ends_in_removal(const struct eb_generation *generation)
{
	bool removed = false;

	for (size_t i = 0; i < generation->event_count; i++)
		removed |= generation->events[i].kind != EB_HISTORY_LOCK_BROKEN;
	return removed;
}

int eb_before_run(const struct eb_history *history, size_t index,
		  const struct eb_generation **before, struct eb_error *err)
{
	uint64_t first = history->generations[index].run.number;

	*before = eb_history_find(history, first - 1);
	if (*before && ends_in_removal(*before)) {
		*before = NULL;
		return 0;
	}
	if (*before || first == 1 || first == history->began_at)
		return 0;
	return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_GENERATION,
			       "generation %" PRIu64 ", from before that run, is not retained",
			       first - 1);
}

int eb_history_examine(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_name *name,
		       struct eb_history *history, struct eb_error *err)
{
	for (size_t i = 0; i < history->count; i++) {
		struct eb_generation *each = &history->generations[i];
		int r = each->state.kind == EB_STATE_UNKNOWN && !eb_is_bundle(each)
				? eb_examine(ctx, store->io, name, each, history->revision,
					     &each->state, err)
				: 0;

		if (eb_unanswered(r))
			return r;
		history->highest_serial = EB_MAX(history->highest_serial, each->state.serial);
	}
	return 0;
}

static int choose(const struct eb_history *history, const struct eb_rollback *request,
		  const struct eb_generation **old, struct eb_error *err)
{
	if (!request->undo || history->removed_ns)
		return eb_history_select(history, request->to, old, err);

	int r = eb_before_run(history, 0, old, err);

	/* To lock a state that is not there yet, Terraform makes an empty file. */
	if (r == 0 &&
	    (!*old || ((*old)->root.size == 0 && eb_is_state(&history->generations[0].state))))
		return eb_error_set(
			err, -ENOENT,
			"the last run made the file, so there is nothing to go back to; "
			"remove it if that is what you want");
	return r;
}

static int write_with_serial(const struct eb_ctx *ctx, struct eb_writer *writer,
			     struct eb_reader *old, uint64_t serial, struct eb_error *err)
{
	EB_AUTO_FREE char *digits = eb_format("%" PRIu64, serial);
	struct eb_state_scan scan = { 0 };
	uint64_t size = eb_reader_size(old);
	int r = eb_examine_stretch(ctx, old, 0, size, &scan, err);
	uint64_t rest = scan.serial_offset + scan.serial_size;

	if (r == 0 && scan.serial_size == 0)
		r = eb_error_advise(err, EB_E_CORRUPT, EB_REMEDY_EXACT_ROLLBACK,
				    "that generation is recorded as a state, but has no serial");
	if (r == 0)
		r = eb_writer_write_base(ctx, writer, 0, scan.serial_offset, err);
	if (r == 0)
		r = eb_writer_write(ctx, writer, digits, strlen(digits), err);
	return r < 0 ? r : eb_writer_write_base(ctx, writer, rest, size - rest, err);
}

static int restore_state(const struct eb_ctx *ctx, struct eb_store *store, struct eb_save *save,
			 const struct eb_generation *old, uint64_t highest_serial,
			 struct eb_entry *entry, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	EB_AUTO(eb_writer_free) struct eb_writer *writer = NULL;
	int r = eb_name_state_read(ctx, store->meta, &save->name, &state, err);

	if (r == 0 && highest_serial == UINT64_MAX)
		r = eb_error_advise(err, -ERANGE, EB_REMEDY_EXACT_ROLLBACK,
				    "it has had the highest serial there is");
	/* Only an exact rollback replaces a damaged entry. */
	if (r == 0 && state.entry_status == EB_E_CORRUPT) {
		r = eb_rollback_exactly(ctx, store->meta, save, old->number, entry, err);
		save->expected = entry->generation.id;
		eb_entry_clear(entry);
	}
	if (r == 0)
		r = eb_save_check(ctx, store->meta, save, err);
	if (r == 0)
		r = eb_reader_open(ctx, store->io, &save->name, old->number, &reader, err);
	if (r != 0)
		return r;
	save->attributes = eb_rollback_attributes(&state, old);
	writer = eb_writer_new(store->io, &save->name, reader);
	r = write_with_serial(ctx, writer, reader, highest_serial + 1, err);
	if (r == 0)
		r = eb_writer_commit(ctx, writer, save, entry, NULL, err);
	if (r == -ENOSPC && err)
		err->remedy = EB_REMEDY_EXACT_ROLLBACK;
	return r;
}

/* A rollback reads few chunks or none. So while any is known to be damaged, it reads them all. */
static int require_sound(const struct eb_ctx *ctx, struct eb_store *store,
			 const struct eb_name *name, const struct eb_generation *old,
			 int64_t revision, struct eb_error *err)
{
	if (!eb_namespace_has_damage(store->ns))
		return 0;

	int r = eb_generation_check(ctx, store->io, name, old, revision, err);

	return r < 0 ? eb_error_wrap(err, r, "generation %" PRIu64, old->number) : 0;
}

/* Lands only on the generation that it saw, so that the serial is sure to be above all others. */
static int try_once(const struct eb_ctx *ctx, struct eb_store *store,
		    const struct eb_rollback *request, struct eb_rollback_result *result,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	struct eb_save save = { .fence = request->fence, .message = request->message };
	const struct eb_generation *old = NULL;
	int r = eb_path_history(ctx, store, request->path, &save.name, &history, err);

	if (r == 0)
		r = eb_history_examine(ctx, store, &save.name, &history, err);
	if (r == 0)
		r = choose(&history, request, &old, err);
	if (r == 0 && old)
		r = require_sound(ctx, store, &save.name, old, history.revision, err);
	if (r == 0)
		r = eb_resolve(ctx, store->meta, request->path,
			       EB_RESOLVE_FOLLOW | eb_make_parents_for(history.mode), &save.name,
			       err);
	if (r != 0 || !old)
		return r;

	const struct eb_generation *current = history.removed_ns ? NULL : &history.generations[0];
	bool new_serial = !request->exact && old->state.kind == EB_STATE_PLAIN && old->state.whole;
	EB_AUTO_FREE char *operation =
		eb_format("%s to %" PRIu64, request->undo ? "undo" : "rollback", old->number);

	result->restored = old->number;
	result->replaced = current ? current->number : 0;
	save.fence.operation = operation;
	if (new_serial || request->undo || request->expected_id) {
		save.expect = EB_EXPECT_ID;
		save.expected =
			request->expected_id || !current ? request->expected_id : current->id;
	}
	if (eb_is_bundle(old)) {
		save.kind = EB_SAVE_BUNDLE;
		r = eb_bundle_restore(ctx, store, &save, old, history.revision, &result->entry,
				      err);
		if (r == -EEXIST && err && err->remedy == EB_REMEDY_FORCE_BUNDLE)
			return eb_error_set(
				err, r,
				"a plain directory has taken the bundle's name; remove that first");
		return r;
	}
	if (new_serial)
		return restore_state(ctx, store, &save, old, history.highest_serial, &result->entry,
				     err);
	return eb_rollback_exactly(ctx, store->meta, &save, old->number, &result->entry, err);
}

int eb_rollback(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_rollback *request,
		struct eb_rollback_result *result, struct eb_error *err)
{
	/* After another's save, an undo would take back a run that its caller never saw. */
	int tries = request->undo || request->expected_id ? 1 : TRIES;
	int r = EB_E_CONFLICT;

	while (tries-- > 0 && (r == EB_E_CONFLICT || r == EB_E_CHUNKS_LOST))
		r = try_once(ctx, store, request, result, err);
	return r;
}
