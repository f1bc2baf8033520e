#include "store/tree/unlink.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/system.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/tree/history.h"
#include "store/tree/hold_edges.h"
#include "store/tree/path.h"
#include "store/tree/retain.h"
#include "store/tree/run.h"
#include "store/txn/fence.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

void eb_plan_forget_directory(struct eb_mutation *mutation, uint64_t directory)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;

	eb_txn_delete(&mutation->txn, eb_key_number(keys, EB_AREA_PLACE, directory).text);
	eb_txn_delete(&mutation->txn, eb_key_number(keys, EB_AREA_TOUCHED, directory).text);
}

int eb_plan_end_directory(struct eb_mutation *mutation, const struct eb_name_state *state,
			  struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const char *const areas[] = { EB_AREA_ENTRY, EB_AREA_CLAIM };
	const struct eb_keyspace *keys = &mutation->ns->keys;
	uint64_t directory = state->entry.directory;

	for (size_t i = 0; i < EB_COUNT(areas); i++) {
		struct eb_key prefix = eb_key_in_directory(keys, areas[i], directory);

		eb_txn_get(&txn, (struct eb_get){
					 .key = prefix.text, .prefix = true, .count_only = true });
		eb_txn_if_prefix(&mutation->txn, prefix.text, EB_CREATE_REVISION, EB_EQUAL, 0);
	}

	int r = eb_await_publication(mutation->ctx, mutation->meta, state->publication, directory,
				     err);

	if (r >= 0)
		r = eb_etcd_txn(mutation->ctx, mutation->ns->etcd, &txn, &reply, err);
	if (r < 0)
		return r;
	if (reply->results[0].count > 0 || reply->results[1].count > 0)
		return eb_error_set(err, -ENOTEMPTY, "the directory is not empty");
	eb_plan_forget_directory(mutation, directory);
	return 0;
}

struct removal {
	struct eb_unlink *request;

	/* What the last plan found. */
	struct eb_entry entry;
	bool purge;
	uint64_t removed_directory; /* of the history that a purge deleted */

	struct eb_error held; /* why it was only marked */
};

static bool takes_contents(const struct eb_name_state *state, unsigned flags)
{
	return (flags & EB_REMOVE_BUNDLE) && eb_is_bundle(&state->entry.generation);
}

static int check_removal(const struct eb_name_state *state, unsigned flags, struct eb_error *err)
{
	bool purge = flags & EB_REMOVE_PURGE;
	int r = 0;

	if (state->name.directory == 0)
		return eb_error_advise(err, -EINVAL, EB_REMEDY_REMOVE_NAMESPACE,
				       "the top directory stays");
	/* A purge is also the way to be rid of damaged records, but not of a newer release's. */
	if (!purge || state->entry_status == EB_E_TOO_NEW || state->history_status == EB_E_TOO_NEW)
		r = eb_require_readable(state, err);
	if (r == 0 && !state->entry_revision && !(purge && state->history_revision))
		r = eb_require_entry(state, err);
	if (r < 0 || state->entry.mode == 0 || takes_contents(state, flags))
		return r;
	if (S_ISDIR(state->entry.mode) && !(flags & EB_REMOVE_DIRECTORY))
		return eb_error_set(err, -EISDIR, "it is a directory");
	if (!S_ISDIR(state->entry.mode) && !(flags & EB_REMOVE_FILE))
		return eb_error_set(err, -ENOTDIR, "it is not a directory");
	return 0;
}

/* Refuses to remove a held file, having planned its mark if that is wanted. */
static int plan_refusal(struct eb_mutation *mutation, struct removal *removal,
			const struct eb_name_state *state, const struct eb_hold_edges *holders,
			const struct eb_hold_edge *earlier, struct eb_error *err)
{
	struct eb_hold_edge mark = eb_edge_new(EB_EDGE_PENDING, removal->request->name, NULL);

	if (!(removal->request->flags & EB_REMOVE_WHEN_FREE))
		return eb_held_error(mutation->ctx, mutation->meta, holders, NULL, err);
	eb_held_error(mutation->ctx, mutation->meta, holders,
		      "it is marked for deletion, and stays readable until the last hold ends",
		      &removal->held);
	mark.purge = removal->request->flags & EB_REMOVE_PURGE;
	mark.generation_id = state->entry.generation.id;
	if (earlier && (earlier->purge || !mark.purge))
		return 0;
	/* Whoever ends this hold will find the mark. */
	eb_edge_keep(mutation, &holders->items[0]);
	eb_edge_write(mutation, &mark);
	return 0;
}

static int respect_bundle(struct eb_mutation *mutation, const struct eb_name_state *state,
			  uint64_t directory, struct eb_error *err)
{
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges holders = { 0 };
	struct eb_name bundle;
	int r = eb_place_read(mutation->ctx, mutation->meta, directory, &bundle, err);

	if (r == 0)
		r = eb_plan_edges(mutation, &bundle, &edges, err);
	if (r == 0)
		r = eb_plan_holders(mutation, &edges, &holders, err);
	if (r == 0 && holders.count > 0)
		r = eb_lies_within(mutation->ctx, mutation->meta, state->name.directory, directory,
				   err);
	if (r > 0)
		return eb_error_wrap(
			err, eb_held_error(mutation->ctx, mutation->meta, &holders, NULL, err),
			"its bundle %s", bundle.text);
	return r;
}

/* A link or a directory has no history to name its bundle. */
static int respect_bundles_above(struct eb_mutation *mutation, const struct eb_name_state *state,
				 struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key holds = eb_key(&mutation->ns->keys, EB_AREA_HOLD);
	struct eb_name place = state->name;
	int r = eb_etcd_get(
		mutation->ctx, mutation->ns->etcd,
		(struct eb_get){ .key = holds.text, .prefix = true, .count_only = true }, &reply,
		err);

	if (r < 0 || reply->results[0].count == 0)
		return r;
	for (size_t depth = 0;
	     r == 0 && place.directory > EB_ROOT_DIRECTORY && depth < EB_DEPTH_MAX; depth++) {
		EB_CLEANUP(eb_name_state_clear) struct eb_name_state above = { 0 };

		r = eb_place_read(mutation->ctx, mutation->meta, place.directory, &place, err);
		if (r == 0)
			r = eb_name_state_read(mutation->ctx, mutation->meta, &place, &above, err);
		if (r == 0 && above.has_holds && eb_is_bundle(&above.entry.generation))
			r = respect_bundle(mutation, state, above.entry.directory, err);
	}
	return r;
}

int eb_respect_bundles_holds(struct eb_mutation *mutation, const struct eb_name_state *state,
			     struct eb_error *err)
{
	int r = 0;

	if (!state->entry_revision || state->name.directory == EB_ROOT_DIRECTORY)
		return 0;
	if (S_ISLNK(state->entry.mode) || S_ISDIR(state->entry.mode))
		r = respect_bundles_above(mutation, state, err);
	else if (state->history.bundle)
		r = respect_bundle(mutation, state, state->history.bundle, err);
	return r == -ENOENT || r == EB_E_CORRUPT ? 0 : r;
}

/* What a bundle's unfinished removal has yet to take away would outlast the purge, out of reach. */
static int await_removal(struct eb_mutation *mutation, const struct eb_name_state *state,
			 struct eb_error *err)
{
	uint64_t directory = state->history.removed_directory;
	int r = directory ? eb_await_publication(mutation->ctx, mutation->meta, state->publication,
						 directory, err)
			  : 0;

	return r > 0 ? EB_E_REPLAN : r;
}

/* Sets removal->held if the file must stay. */
static int respect_holds(struct eb_mutation *mutation, struct removal *removal,
			 const struct eb_name_state *state, struct eb_error *err)
{
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges holders = { 0 };
	int r = eb_plan_edges_of(mutation, state, &edges, err);

	removal->request->has_holds = state->has_holds;
	if (r == 0 && state->entry_revision)
		r = eb_plan_holders(mutation, &edges, &holders, err);
	if (r < 0)
		return r;

	const struct eb_hold_edge *mark = eb_edges_pending(&edges, state);

	if (removal->request->if_pending && !(mark && state->entry_revision))
		return eb_error_set(err, -ENOENT, "no deletion is pending");
	if (holders.count > 0)
		return plan_refusal(mutation, removal, state, &holders, mark, err);
	if (mark)
		eb_edge_cut(mutation, mark);
	else
		eb_plan_end_pending(mutation, state);
	removal->purge = (removal->request->flags & EB_REMOVE_PURGE) || (mark && mark->purge);
	return 0;
}

/* No watch sees a history go. Sync finds out by itself in the end; this only wakes it. */
static int announce_purge(struct eb_mutation *mutation, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_key notes = eb_key(keys, EB_AREA_NOTE);
	int r = eb_etcd_get(
		mutation->ctx, mutation->ns->etcd,
		(struct eb_get){ .key = notes.text, .prefix = true, .count_only = true }, &reply,
		err);

	if (r == 0 && reply->results[0].count > 0)
		eb_value_put(keys, &mutation->txn, eb_key(keys, EB_AREA_PURGED).text,
			     eb_span_text(""), 0);
	return r;
}

int eb_plan_announce_removal(struct eb_mutation *mutation, uint64_t directory, bool purge,
			     struct eb_error *err)
{
	if (mutation->full)
		return 0;
	if (purge)
		return announce_purge(mutation, err);
	eb_put_touched(&mutation->ns->keys, &mutation->txn, directory);
	return 0;
}

void eb_plan_vacate(struct eb_mutation *mutation, struct eb_name_state *state, bool purge,
		    const struct eb_unlink *request)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;
	const struct eb_lock_fence *fence = request ? request->fence : NULL;

	state->history.may_return = request && (request->flags & EB_REMOVE_MAY_RETURN);
	eb_txn_delete(&mutation->txn, eb_key_name(keys, EB_AREA_ENTRY, &state->name).text);
	if (!state->history.may_return)
		eb_txn_delete(&mutation->txn,
			      eb_key_name(keys, EB_AREA_NAME_NOTE, &state->name).text);
	if (purge)
		eb_plan_purge(mutation, state);
	if (purge || mutation->full)
		return;
	eb_history_vacate(&state->history, &state->entry, eb_wall_ns());
	if (eb_has_generation(&state->entry))
		eb_history_note(&state->history, EB_HISTORY_REMOVED, fence ? fence->author : NULL);
	eb_put_history(keys, &mutation->txn, &state->name, &state->history);
}

static int plan_removal(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct removal *removal = context;
	struct eb_unlink *request = removal->request;
	int r = eb_plan_name(mutation, request->name, &state, err);

	removal->held.code = 0;
	if (r == 0)
		r = check_removal(&state, request->flags, err);
	if (r == 0 && request->generation_id && request->generation_id != state.entry.generation.id)
		r = eb_error_set(err, EB_E_CONFLICT, "conflict: it has been saved since");
	if (r == 0)
		r = eb_respect_bundles_holds(mutation, &state, err);
	if (r == 0)
		r = respect_holds(mutation, removal, &state, err);
	if (r < 0 || removal->held.code)
		return r;
	r = eb_require_fence(mutation, &state, NULL, request->fence, err);
	if (r == 0 && removal->purge)
		r = await_removal(mutation, &state, err);
	if (r == 0 && request->extra.plan)
		r = request->extra.plan(mutation, request->extra.context, err);
	request->purge_is_due = removal->purge && takes_contents(&state, request->flags);
	removal->purge &= !request->purge_is_due;
	if (r == 0 && takes_contents(&state, request->flags))
		r = request->plan_contents(mutation, &state, request->contents_context, err);
	else if (r == 0 && S_ISDIR(state.entry.mode))
		r = eb_plan_end_directory(mutation, &state, err);
	if (r < 0)
		return r;
	eb_entry_clear(&removal->entry);
	eb_entry_copy(&removal->entry, &state.entry);
	removal->removed_directory = state.history.removed_directory;
	mutation->removes = true;
	if (mutation->full && !removal->purge && S_ISDIR(state.entry.mode))
		return eb_error_advise(err, -ENOSPC, EB_REMEDY_PURGE,
				       "etcd is too full to note where the directory's history is");
	eb_plan_vacate(mutation, &state, removal->purge, request);
	return eb_plan_announce_removal(mutation, request->name->directory, removal->purge, err);
}

/* Directories whose histories are yet to be purged. */
struct purging {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	uint64_t *pending;
	size_t count;
};

static int remove_one(struct purging *purging, struct eb_unlink *request, struct eb_entry *out,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry removed = { 0 };
	struct removal removal = { .request = request };
	int r = eb_mutate_entry(purging->ctx, purging->meta, plan_removal, &removal, &removal.entry,
				&removed, err);

	if (r == -ENOSPC && removal.held.code)
		return eb_error_wrap(err, r, "it is held, and cannot be marked for deletion");
	if (r < 0)
		return r;
	if (removal.held.code)
		return eb_error_copy(err, EB_E_HELD, &removal.held);
	if (removal.purge && removed.directory)
		EB_PUSH(purging->pending, purging->count, removed.directory);
	if (removal.purge && removal.removed_directory)
		EB_PUSH(purging->pending, purging->count, removal.removed_directory);
	if (out)
		eb_entry_copy(out, &removed);
	return 0;
}

static int purge_history(const struct eb_name *name, const struct eb_history *history,
			 void *context, struct eb_error *err)
{
	const struct eb_lock_fence fence = { .advisory = true };
	struct eb_unlink request = { .name = name, .flags = EB_REMOVE_PURGE, .fence = &fence };
	int r = remove_one(context, &request, NULL, err);

	(void)history;
	/* With neither type allowed, a name that is in use again is refused, and stays. */
	return r == -ENOENT || r == -EISDIR || r == -ENOTDIR ? 0 : r;
}

/* Each step deletes the record that led to it, so even a cycle ends. */
static int purge_pending(struct purging *purging, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && purging->count > 0)
		r = eb_history_each(purging->ctx, purging->meta, purging->pending[--purging->count],
				    purge_history, purging, err);
	free(purging->pending);
	return r;
}

int eb_purge_removed(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		     struct eb_error *err)
{
	struct purging purging = { .ctx = ctx, .meta = meta };

	EB_PUSH(purging.pending, purging.count, directory);
	return purge_pending(&purging, err);
}

int eb_unlink(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_unlink *request,
	      struct eb_entry *out, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry removed = { 0 };
	struct purging purging = { .ctx = ctx, .meta = meta };
	int r = remove_one(&purging, request, &removed, err);

	if (r < 0)
		return r;
	r = purge_pending(&purging, err);
	if (r < 0)
		return eb_error_wrap(err, EB_E_OUTCOME_UNKNOWN,
				     "removed, but history under it stays until it expires");
	if (out)
		eb_entry_copy(out, &removed);
	return 0;
}

struct undoing {
	const struct eb_name *name;
	const struct eb_entry *removed;
	struct eb_entry entry;
};

static int plan_undo(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct undoing *undoing = context;
	int r = eb_plan_name(mutation, undoing->name, &state, err);

	if (r == 0)
		r = eb_require_free(mutation, &state, err);
	if (r == -EEXIST || r == EB_E_CLAIMED ||
	    (r == 0 && (state.history.count == 0 ||
			state.history.generations[0].id != undoing->removed->generation.id)))
		return eb_error_set(err, EB_E_CONFLICT, "the name has been used since");
	if (r < 0)
		return r;
	eb_entry_clear(&undoing->entry);
	eb_entry_copy(&undoing->entry, undoing->removed);
	state.history.removed_ns = 0;
	eb_history_forget_removal(&state.history);
	eb_put_entry(&mutation->ns->keys, &mutation->txn, undoing->name, &undoing->entry);
	eb_put_history(&mutation->ns->keys, &mutation->txn, undoing->name, &state.history);
	eb_put_touched(&mutation->ns->keys, &mutation->txn, undoing->name->directory);
	return 0;
}

int eb_undo_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		   const struct eb_entry *removed, struct eb_entry *out, struct eb_error *err)
{
	struct undoing undoing = { .name = name, .removed = removed };

	return eb_mutate_entry(ctx, meta, plan_undo, &undoing, &undoing.entry, out, err);
}
