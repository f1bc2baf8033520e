/* lock.c - one key per holder under the name. A holder is admitted by a transaction that compares
 * that no lock on the name has come or changed since it found none in its way. */
#include "store/tree/lock.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "store/format/record_other.h"
#include "store/format/sealed.h"
#include "store/namespace/session.h"
#include "store/tree/run.h"
#include "store/txn/name_cache.h"

#define LOCKS_PER_PAGE 256

/* Renames that can overtake one search for a lock. */
#define CHASES_MAX 16

/* Finds a lock by its id alone. Owns nothing, so a retry job can keep it. */
struct lock_handle {
	struct eb_meta *meta;
	struct eb_name name;
	char id[EB_LOCK_ID_MAX + 1];
	enum eb_lock_kind kind;
	bool abandoned;
	bool by_force;	    /* its holder does not know */
	const char *author; /* who uses force */
};

static struct lock_handle handle_of(struct eb_meta *meta, const struct eb_name *name,
				    const char *id)
{
	struct lock_handle handle = { .meta = meta, .name = *name };

	snprintf(handle.id, sizeof(handle.id), "%s", id);
	return handle;
}

static struct lock_handle holders_handle(struct eb_meta *meta, const struct eb_lock *lock)
{
	struct lock_handle handle = handle_of(meta, &lock->name, lock->id);

	handle.kind = lock->kind;
	handle.abandoned = lock->abandoned;
	return handle;
}

/* Looks for a lock that is not on its name: a rename may have taken it along. A total lock's id is
 * its client's choice, so it tells nothing beyond its own name. */
static int chase(const struct eb_ctx *ctx, struct eb_meta *meta, const char *id,
		 enum eb_lock_kind kind, struct eb_name *name, struct eb_error *err)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks all = { 0 };
	int r = kind == EB_LOCK_TOTAL ? 0 : eb_locks_list(ctx, meta, NULL, &all, err);

	for (size_t i = 0; i < all.count; i++) {
		if (all.items[i].kind == kind && strcmp(all.items[i].id, id) == 0) {
			*name = all.items[i].name;
			return 0;
		}
	}
	return r < 0 ? r : eb_error_set(err, -ENOLCK, "lock %s expired or was broken", id);
}

struct taking {
	const struct eb_lock *lock;
	bool must_be_held;
	struct eb_lock *blocker;
};

static bool is_covered(const struct eb_lock *wanted, const struct eb_lock *held)
{
	for (size_t i = 0; i < wanted->range_count; i++) {
		const struct eb_lock_range *range = &wanted->ranges[i];
		bool covered = false;

		for (size_t j = 0; j < held->range_count && !covered; j++)
			covered = held->ranges[j].first <= range->first &&
				  held->ranges[j].last >= range->last &&
				  held->ranges[j].exclusive >= range->exclusive;
		if (!covered)
			return false;
	}
	return true;
}

static int require_no_conflict(struct eb_mutation *mutation, const struct eb_name_state *state,
			       const struct taking *taking, const struct eb_held_lock *own,
			       struct eb_error *err)
{
	/* Giving up part of a lock must work even beside one that a rename brought. */
	if (own && is_covered(taking->lock, &own->lock))
		return 0;
	for (size_t i = 0; i < state->lock_count; i++) {
		const struct eb_lock *held = &state->locks[i].lock;

		if (&state->locks[i] == own || !eb_lock_conflict(held, taking->lock))
			continue;
		/* A refusal is final only if it rests on a new read. */
		if (taking->blocker && !mutation->used_cache)
			eb_lock_copy(taking->blocker, held);
		return eb_locked_error(held, err);
	}
	eb_keep_locks(mutation, state);
	return 0;
}

static int plan_taking(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	const struct taking *taking = context;
	const struct eb_lock *lock = taking->lock;
	int64_t lease = 0;

	/* So any lock in an older format is an older release's, or a reader's. */
	mutation->upgrades = !mutation->ns->config.read_only;

	int r = eb_plan_name(mutation, &lock->name, &state, err);
	const struct eb_held_lock *own = eb_find_lock(&state, lock->id);

	if (own && own->lock.kind != lock->kind)
		own = NULL;
	if (r == 0 && !own && taking->must_be_held)
		r = eb_error_set(err, -ENOLCK, "lock %s expired or was broken", lock->id);
	if (r == 0)
		r = require_no_conflict(mutation, &state, taking, own, err);
	if (r == 0 && !own && lock->kind != EB_LOCK_TOTAL)
		r = eb_plan_lease(mutation, &lease, err);
	if (r < 0)
		return r;

	struct eb_key key =
		eb_lock_key(mutation->meta, &lock->name, own ? own->holder : eb_new_number());

	eb_lock_encode(lock, &record);
	eb_txn_if_revision(&mutation->txn, key.text, own ? own->mod_revision : 0);
	eb_value_put(&mutation->ns->keys, &mutation->txn, key.text, eb_buf_span(&record),
		     own ? own->lease : lease);
	eb_plan_read_back(mutation, &lock->name);
	return 0;
}

static int check_lock(const struct eb_lock *lock, struct eb_error *err)
{
	if (lock->id[0] == '\0' || lock->range_count == 0)
		return eb_error_set(err, -EINVAL, "a lock needs an id and a range");
	if (lock->range_count > EB_LOCK_RANGES_MAX ||
	    (lock->info && strlen(lock->info) > EB_LOCK_INFO_MAX))
		return eb_error_set(err, -E2BIG, "a lock may have %d ranges and %zu KiB of text",
				    EB_LOCK_RANGES_MAX, EB_LOCK_INFO_MAX / EB_KIB);
	return 0;
}

static void plan_history(struct eb_mutation *mutation, const struct lock_handle *handle,
			 struct eb_name_state *state, const struct eb_held_lock *held)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;

	if (state->history.count == 0 || eb_namespace_settings(mutation->ns).format < EB_FORMAT)
		return;
	if (handle->by_force)
		eb_history_note(&state->history, EB_HISTORY_LOCK_BROKEN, handle->author);
	else if (!handle->abandoned && eb_running_lock(state) == held)
		eb_run_settle(state);
	else
		return;
	eb_put_history(keys, &mutation->txn, &state->name, &state->history);
}

static int plan_breaking(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	const struct lock_handle *handle = context;
	int r = eb_plan_name(mutation, &handle->name, &state, err);
	const struct eb_held_lock *held = eb_find_lock(&state, handle->id);

	mutation->upgrades = false; /* this lock may be what stands in the way of that */
	if (r < 0)
		return r;
	if (!held || (!handle->by_force && held->lock.kind != handle->kind))
		return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_LOCK,
				       "it has no lock with id %s", handle->id);

	struct eb_key key = eb_lock_key(mutation->meta, &handle->name, held->holder);

	eb_txn_if(&mutation->txn, key.text, EB_CREATE_REVISION, EB_EQUAL, held->create_revision);
	eb_txn_delete(&mutation->txn, key.text);

	/* A commit on its way may rely on this lock without comparing it: see eb_require_fence().
	 */
	mutation->removes = true;
	mutation->touches_settings = handle->by_force && held->lease && !mutation->full;
	if (!mutation->full)
		plan_history(mutation, handle, &state, held);
	return 0;
}

int eb_lock_break(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  const char *id, const char *author, struct eb_error *err)
{
	struct lock_handle handle = handle_of(meta, name, strlen(id) <= EB_LOCK_ID_MAX ? id : "");

	handle.by_force = true;
	handle.author = author;
	return eb_mutate(ctx, meta, plan_breaking, &handle, NULL, err);
}

static int release(const struct eb_ctx *ctx, const void *argument, struct eb_error *err)
{
	struct lock_handle handle = *(const struct lock_handle *)argument;
	int r = -ENOENT;

	for (int i = 0; r == -ENOENT && i < CHASES_MAX; i++) {
		r = i > 0 ? chase(ctx, handle.meta, handle.id, handle.kind, &handle.name, err) : 0;
		if (r == 0)
			r = eb_mutate_bookkeeping(ctx, handle.meta, plan_breaking, &handle, NULL,
						  err);
	}
	return r;
}

int eb_lock_release(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_lock *lock,
		    struct eb_error *err)
{
	struct lock_handle handle = holders_handle(meta, lock);
	int r = release(ctx, &handle, err);

	if (r < 0 && r != -ENOLCK)
		eb_session_retry(meta->ns->session, release, &handle, sizeof(handle));
	return r;
}

int eb_lock_take(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_lock *lock,
		 struct eb_lock *blocker, struct eb_error *err)
{
	struct taking taking = { lock, false, blocker };
	int r = check_lock(lock, err);

	if (r == 0)
		r = eb_mutate_bookkeeping(ctx, meta, plan_taking, &taking, NULL, err);
	if (r == EB_E_OUTCOME_UNKNOWN && lock->kind != EB_LOCK_TOTAL) {
		struct lock_handle handle = holders_handle(meta, lock);

		eb_session_retry(meta->ns->session, release, &handle, sizeof(handle));
	}
	return r;
}

int eb_lock_change(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_lock *lock,
		   struct eb_lock *blocker, struct eb_error *err)
{
	struct taking taking = { lock, true, blocker };
	int r = check_lock(lock, err);

	for (int i = 0; r == 0; i++) {
		r = eb_mutate_bookkeeping(ctx, meta, plan_taking, &taking, NULL, err);
		if (r != -ENOLCK || i == CHASES_MAX)
			break;
		r = chase(ctx, meta, lock->id, lock->kind, &lock->name, err);
	}
	return r;
}

struct listing {
	struct eb_meta *meta;
	struct eb_locks *locks;
};

static int list_lock(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	const struct listing *listing = context;
	struct eb_held_lock held;

	(void)err;
	if (eb_held_lock_read(listing->meta, kv, &held))
		EB_PUSH(listing->locks->items, listing->locks->count, held.lock);
	return 0;
}

static int list_locks_of(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
			 struct eb_locks *locks, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	int r = eb_name_look(ctx, meta, name, &state, err);

	for (size_t i = 0; i < state.lock_count; i++)
		EB_PUSH(locks->items, locks->count, state.locks[i].lock);
	state.lock_count = 0;
	return r;
}

int eb_locks_list(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  struct eb_locks *locks, struct eb_error *err)
{
	struct listing listing = { meta, locks };
	int64_t revision = 0;

	*locks = (struct eb_locks){ 0 };
	int r = name ? list_locks_of(ctx, meta, name, locks, err)
		     : eb_etcd_scan(ctx, meta->ns->etcd, eb_key(&meta->ns->keys, EB_AREA_LOCK).text,
				    LOCKS_PER_PAGE, &revision, list_lock, &listing, err);

	if (r < 0)
		eb_locks_clear(locks);
	return r;
}
