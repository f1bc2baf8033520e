/* rename.c - move or exchange two names in one transaction.
 *
 * A directory's entry holds its id, so nothing under it is touched. A file's chunks stay safe from
 * collection because the mutation compares the source, which retains them until the move lands.
 */
#include "store/tree/rename.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/system.h"
#include "store/format/record_other.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/tree/guard.h"
#include "store/tree/hold_edges.h"
#include "store/tree/inherit.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"
#include "store/tree/retain.h"
#include "store/tree/run.h"
#include "store/tree/unlink.h"
#include "store/txn/fence.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

/* More than what eb_mutate() adds to a mutation. */
#define RECEIPT_BYTES (4 * EB_KIB)

struct renaming {
	const struct eb_name *from;
	const struct eb_name *to;
	unsigned flags;
	const struct eb_lock_fence *fence;
	struct eb_entry moved;
	struct eb_entry returned;
	bool has_holds;	      /* which are to follow it */
	uint64_t predecessor; /* the directory that was at `to` before the one that moved there */
};

static bool is_directory(const struct eb_name_state *state)
{
	return S_ISDIR(state->entry.mode);
}

static int require_outside(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t moving,
			   uint64_t destination, struct eb_error *err)
{
	int r = eb_lies_within(ctx, meta, destination, moving, err);

	return r > 0 ? eb_error_set(err, -EINVAL, "a directory cannot move into itself") : r;
}

/* Two moves that each pass the check alone could still make a cycle together, so all moves of a
 * directory to another parent take turns on one key. */
static int forbid_cycles(struct eb_mutation *mutation, const struct eb_name_state *from,
			 const struct eb_name_state *to, bool exchange, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_meta *meta = mutation->meta;
	struct eb_key key = eb_key(&meta->ns->keys, EB_AREA_MOVES);
	bool back = exchange && is_directory(to);

	if (from->name.directory == to->name.directory || !(is_directory(from) || back))
		return 0;

	int r = eb_etcd_get(mutation->ctx, meta->ns->etcd, (struct eb_get){ .key = key.text },
			    &reply, err);

	if (r == 0 && is_directory(from))
		r = require_outside(mutation->ctx, meta, from->entry.directory, to->name.directory,
				    err);
	if (r == 0 && back)
		r = require_outside(mutation->ctx, meta, to->entry.directory, from->name.directory,
				    err);
	if (r < 0)
		return r;

	const struct eb_kv *last = eb_reply_kv(reply, 0);

	eb_txn_if_revision(&mutation->txn, key.text, last ? last->mod_revision : 0);
	eb_txn_put(&mutation->txn, key.text, eb_span_text(""), 0);
	return 0;
}

static int clear_destination(struct eb_mutation *mutation, const struct eb_name_state *from,
			     const struct eb_name_state *to, unsigned flags, struct eb_error *err)
{
	if (flags & EB_RENAME_EXCHANGE)
		return eb_require_entry(to, err);
	if (!to->entry_revision || (flags & EB_RENAME_NO_REPLACE))
		return eb_require_free(mutation, to, err);
	if (is_directory(to) && !is_directory(from))
		return eb_error_set(err, -EISDIR, "a file cannot replace a directory");
	if (is_directory(from) && !is_directory(to))
		return eb_error_set(err, -ENOTDIR, "a directory cannot replace a file");
	return is_directory(to) ? eb_plan_end_directory(mutation, to, err) : 0;
}

/* To replace a held file with another is to save it; with anything else, to remove it. */
static int spare_held(struct eb_mutation *mutation, const struct eb_name_state *arriving,
		      const struct eb_name_state *replaced, struct eb_error *err)
{
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges holders = { 0 };

	if (S_ISREG(arriving->entry.mode) || !S_ISREG(replaced->entry.mode))
		return 0;

	int r = eb_plan_edges_of(mutation, replaced, &edges, err);

	if (r == 0)
		r = eb_plan_holders(mutation, &edges, &holders, err);
	if (r < 0 || holders.count == 0)
		return r;
	return eb_held_error(mutation->ctx, mutation->meta, &holders,
			     "only a regular file can replace it", err);
}

static int spare_state(const struct eb_mutation *mutation, const struct eb_name_state *arriving,
		       const struct eb_name_state *replaced, struct eb_error *err)
{
	if (!S_ISREG(arriving->entry.mode))
		return 0;
	return eb_require_whole(mutation, EB_GUARD_STATES,
				(struct eb_guarded){ &arriving->entry.generation, arriving },
				(struct eb_guarded){ &replaced->entry.generation, replaced }, err);
}

/* As `ln -sf` does, by way of a temporary name. */
static bool repoints_link(const struct eb_name_state *from, const struct eb_name_state *to)
{
	return S_ISLNK(from->entry.mode) && S_ISLNK(to->entry.mode) &&
	       from->name.directory == to->name.directory;
}

static int check_renaming(struct eb_mutation *mutation, const struct renaming *renaming,
			  const struct eb_name_state *from, const struct eb_name_state *to,
			  struct eb_error *err)
{
	bool exchange = renaming->flags & EB_RENAME_EXCHANGE;
	int r = eb_require_readable(from, err);

	if (r == 0)
		r = eb_require_readable(to, err);
	if (r == 0)
		r = forbid_cycles(mutation, from, to, exchange, err);
	if (r == 0)
		r = clear_destination(mutation, from, to, renaming->flags, err);
	if (r == 0)
		r = spare_held(mutation, from, to, err);
	if (r == 0 && exchange)
		r = spare_held(mutation, to, from, err);
	if (r == 0 && !exchange && !repoints_link(from, to))
		r = eb_respect_bundles_holds(mutation, from, err);
	if (r == 0)
		r = spare_state(mutation, from, to, err);
	if (r == 0 && exchange)
		r = spare_state(mutation, to, from, err);
	if (r == 0)
		r = eb_require_fence(mutation, from, to, renaming->fence, err);
	if (r == 0 && from->lock_count + (exchange ? to->lock_count : 0) > EB_LOCK_HOLDERS_MAX)
		r = eb_error_set(err, EB_E_LOCKED,
				 "a rename can take along %d locks; wait until there are fewer",
				 EB_LOCK_HOLDERS_MAX);
	return r;
}

static void move_locks(struct eb_mutation *mutation, const struct eb_name_state *from,
		       const struct eb_name *to)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };

	eb_keep_locks(mutation, from);
	for (size_t i = 0; i < from->lock_count; i++) {
		const struct eb_held_lock *held = &from->locks[i];
		struct eb_key old = eb_lock_key(mutation->meta, &from->name, held->holder);

		eb_lock_encode(&held->lock, &record);
		eb_txn_if_revision(&mutation->txn, old.text, held->mod_revision);
		eb_txn_delete(&mutation->txn, old.text);
		eb_value_put(&mutation->ns->keys, &mutation->txn,
			     eb_lock_key(mutation->meta, to, held->holder).text,
			     eb_buf_span(&record), held->lease);
	}
}

/* Puts the entry of `from` at `to`, whose history is changed in memory. */
static int arrive(struct eb_mutation *mutation, const struct eb_lock_fence *fence,
		  const struct eb_name_state *from, struct eb_name_state *to,
		  struct eb_entry *entry, uint64_t *freed, struct eb_error *err)
{
	struct eb_generation *generation = &entry->generation;
	int64_t now_ns = eb_wall_ns();
	int r = 0;

	eb_entry_clear(entry);
	eb_entry_copy(entry, &from->entry);
	entry->ctime_ns = now_ns;
	entry->born_ns = 0;
	if (eb_has_generation(entry)) {
		free(generation->origin.path);
		generation->origin = (struct eb_origin){ 0 };
		generation->series = 0;
		generation->run = eb_run_under(mutation->ns, fence, to);
		generation->time_ns = now_ns;
		r = eb_plan_generation(mutation, to, generation, freed, err);
	}
	if (S_ISDIR(entry->mode))
		eb_put_place(&mutation->ns->keys, &mutation->txn, entry->directory, &to->name);
	eb_put_entry(&mutation->ns->keys, &mutation->txn, &to->name, entry);
	eb_plan_end_pending(mutation, to);
	move_locks(mutation, from, &to->name);
	return r;
}

/* Leaves word of where the name's holds are to go. */
static void depart(struct eb_mutation *mutation, struct renaming *renaming,
		   struct eb_name_state *from, int64_t now_ns)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_hold_edge went = eb_edge_new(EB_EDGE_WENT, renaming->from, renaming->to);

	went.made.time_ns = now_ns;
	went.for_good = !(renaming->flags & EB_RENAME_MAY_RETURN);
	from->history.may_return = !went.for_good;
	renaming->has_holds = from->has_holds;
	eb_txn_delete(&mutation->txn, eb_key_name(keys, EB_AREA_ENTRY, &from->name).text);
	if (went.for_good)
		eb_txn_delete(&mutation->txn,
			      eb_key_name(keys, EB_AREA_NAME_NOTE, &from->name).text);
	eb_run_settle(from);
	if (eb_has_generation(&from->entry))
		eb_history_note(&from->history, EB_HISTORY_RENAMED,
				renaming->fence ? renaming->fence->author : NULL);
	if (is_directory(from))
		eb_put_last(keys, &mutation->txn, EB_AREA_LAST_DIRECTORY, &from->name,
			    (struct eb_last){ .value = from->entry.directory,
					      .moved_ns = now_ns,
					      .may_return = !went.for_good });
	if (from->has_holds)
		eb_edge_write(mutation, &went);
	else
		eb_keep_unheld(mutation, from);
}

/* The directory that has the name, was removed from it, or has just been moved aside; or 0. */
static uint64_t directory_at(const struct eb_name_state *state, int64_t now_ns)
{
	const struct eb_last *last = &state->last_directory;

	if (is_directory(state))
		return state->entry.directory;
	if (last->moved_ns > now_ns - EB_TEMPORARY_NS)
		return last->value;
	if (state->history.removed_directory)
		return state->history.removed_directory;
	return last->moved_ns ? 0 : last->value;
}

static int plan_moves(struct eb_mutation *mutation, struct renaming *renaming,
		      struct eb_name_state *from, struct eb_name_state *to, struct eb_error *err)
{
	struct eb_meta *meta = mutation->meta;
	bool exchange = renaming->flags & EB_RENAME_EXCHANGE;
	int64_t now_ns = eb_wall_ns();

	uint64_t freed = 0;

	renaming->predecessor = is_directory(from) ? directory_at(to, now_ns) : 0;
	/* A directory that lives on elsewhere is not a removed one. */
	eb_history_end_generation(&from->history, &from->entry, now_ns);
	if (exchange)
		eb_history_end_generation(&to->history, &to->entry, now_ns);
	else
		eb_history_vacate(&to->history, &to->entry, now_ns);

	int r = arrive(mutation, renaming->fence, from, to, &renaming->moved, &freed, err);

	if (r == 0 && exchange) {
		r = arrive(mutation, renaming->fence, to, from, &renaming->returned, &freed, err);
	} else if (r == 0) {
		depart(mutation, renaming, from, now_ns);
		if (S_ISREG(from->entry.mode) && to->entry_revision)
			r = eb_plan_forget_temporary(mutation, from, now_ns, err);
	}
	if (r < 0)
		return r;
	eb_put_history(&meta->ns->keys, &mutation->txn, &from->name, &from->history);
	eb_put_history(&meta->ns->keys, &mutation->txn, &to->name, &to->history);
	eb_put_touched(&meta->ns->keys, &mutation->txn, from->name.directory);
	if (to->name.directory != from->name.directory)
		eb_put_touched(&meta->ns->keys, &mutation->txn, to->name.directory);
	if (freed > 0)
		eb_hint_garbage(mutation, freed);
	return 0;
}

static int plan_renaming(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state from = { 0 };
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state to = { 0 };
	struct renaming *renaming = context;
	int r = eb_plan_name(mutation, renaming->from, &from, err);

	if (r == 0)
		r = eb_require_entry(&from, err);
	if (r == 0)
		r = eb_entry_read_times(mutation->ctx, mutation->meta, &from.entry, err);
	if (r < 0)
		return r;
	if (eb_name_equal(renaming->from, renaming->to)) {
		eb_entry_clear(&renaming->moved);
		eb_entry_copy(&renaming->moved, &from.entry);
		return renaming->flags & EB_RENAME_NO_REPLACE
			       ? eb_require_free(mutation, &from, err)
			       : 0;
	}
	r = eb_plan_name(mutation, renaming->to, &to, err);
	if (r == 0)
		r = eb_entry_read_times(mutation->ctx, mutation->meta, &to.entry, err);
	if (r == 0)
		r = check_renaming(mutation, renaming, &from, &to, err);
	if (r == 0)
		r = plan_moves(mutation, renaming, &from, &to, err);
	if (r < 0)
		return r;
	if (eb_txn_bytes(&mutation->txn) + RECEIPT_BYTES > EB_TXN_MAX_BYTES)
		return eb_error_set(err, EB_E_LOCKED,
				    "its locks are too large for a rename to take along; wait "
				    "until there are fewer");
	eb_plan_read_back(mutation, renaming->to);
	return eb_plan_admit(mutation, err);
}

int eb_rename_entries(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *from,
		      const struct eb_name *to, unsigned flags, const struct eb_lock_fence *fence,
		      struct eb_entry *moved, struct eb_entry *returned, bool *has_holds,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry arrived = { 0 };
	struct renaming renaming = { .from = from, .to = to, .flags = flags, .fence = fence };

	if (from->directory == 0 || to->directory == 0)
		return eb_error_set(err, -EINVAL, "the top directory cannot be moved or replaced");

	int r = eb_mutate_entry(ctx, meta, plan_renaming, &renaming, &renaming.moved, &arrived,
				err);

	if (r == 0 && renaming.predecessor)
		eb_inherit_histories(ctx, meta, renaming.predecessor, arrived.directory,
				     flags & EB_RENAME_EXCHANGE);
	renaming.returned.revision = arrived.revision;
	if (r == 0 && moved)
		eb_entry_copy(moved, &arrived);
	if (r == 0 && returned)
		eb_entry_copy(returned, &renaming.returned);
	eb_entry_clear(&renaming.returned);
	*has_holds = renaming.has_holds;
	return r;
}
