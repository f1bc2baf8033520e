#include "store/tree/create.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "store/format/sealed.h"
#include "store/namespace/session.h"
#include "store/tree/lookup.h"
#include "store/txn/fence.h"
#include "store/txn/name_cache.h"

struct making {
	const struct eb_name *name;
	const struct eb_entry *model;
	struct eb_entry entry;
};

/* The id of the removed directory of this name, or 0. */
static uint64_t revive_directory(struct eb_mutation *mutation, struct eb_name_state *state)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_key last = eb_key_name_hash(keys, EB_AREA_LAST_DIRECTORY, &state->name);
	uint64_t removed = state->history.removed_directory;

	/* The files of one that a mount moved aside are still awaited under the new one. */
	if (state->last_directory.revision && !state->last_directory.may_return) {
		eb_txn_if_revision(&mutation->txn, last.text, state->last_directory.revision);
		eb_txn_delete(&mutation->txn, last.text);
	}
	if (!removed)
		return state->last_directory.moved_ns ? 0 : state->last_directory.value;
	state->history.removed_directory = 0;
	return removed;
}

uint64_t eb_plan_directory(struct eb_mutation *mutation, struct eb_name_state *state)
{
	uint64_t revived = revive_directory(mutation, state);
	uint64_t directory = revived ? revived : eb_new_number();

	eb_put_place(&mutation->ns->keys, &mutation->txn, directory, &state->name);
	return directory;
}

static int plan_make(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct making *making = context;
	struct eb_entry *entry = &making->entry;
	int r = eb_plan_name(mutation, making->name, &state, err);

	if (r == 0)
		r = eb_require_free(mutation, &state, err);
	if (r == 0)
		r = eb_require_fence(mutation, &state, NULL,
				     &(struct eb_lock_fence){ .advisory = true }, err);
	if (r < 0)
		return r;
	eb_entry_clear(entry);
	eb_entry_copy(entry, making->model);
	if (S_ISDIR(entry->mode)) {
		bool had_history = state.history.removed_directory;

		entry->directory = eb_plan_directory(mutation, &state);
		if (had_history)
			eb_put_history(&mutation->ns->keys, &mutation->txn, making->name,
				       &state.history);
	}
	eb_put_entry(&mutation->ns->keys, &mutation->txn, making->name, entry);
	eb_put_touched(&mutation->ns->keys, &mutation->txn, making->name->directory);
	return eb_plan_admit(mutation, err);
}

int eb_make(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	    const struct eb_entry *model, struct eb_entry *out, struct eb_error *err)
{
	struct making making = { .name = name, .model = model };
	size_t target_size = model->target ? strlen(model->target) : 0;

	if (S_ISREG(model->mode) || !(model->mode & S_IFMT) ||
	    S_ISLNK(model->mode) != (target_size > 0))
		return eb_error_set(err, -EINVAL, "a file needs content, and a link a target");
	if (target_size >= EB_PATH_MAX)
		return eb_error_set(err, -ENAMETOOLONG, "a link's target must be under %d bytes",
				    EB_PATH_MAX);
	return eb_mutate_entry(ctx, meta, plan_make, &making, &making.entry, out, err);
}

struct changing {
	const struct eb_name *name;
	uint64_t inode;
	const struct eb_attributes *change;
	struct eb_entry entry;
};

static int plan_attributes(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct changing *changing = context;
	struct eb_meta *meta = mutation->meta;
	int r = eb_plan_name(mutation, changing->name, &state, err);

	if (r == 0)
		r = eb_require_entry(&state, err);
	if (r == 0 && changing->inode && changing->inode != state.entry.inode)
		r = eb_error_set(err, EB_E_CONFLICT, "another file has taken its name");
	if (r == 0)
		r = eb_require_fence(mutation, &state, NULL,
				     &(struct eb_lock_fence){ .advisory = true }, err);
	if (r == 0)
		r = eb_entry_read_times(mutation->ctx, meta, &state.entry, err);
	if (r == 0)
		r = eb_entry_apply(&state.entry, changing->change, err);
	if (r < 0)
		return r;
	if (S_ISDIR(state.entry.mode) && (changing->change->set & EB_SET_MTIME))
		eb_txn_delete(&mutation->txn,
			      eb_key_number(&meta->ns->keys, EB_AREA_TOUCHED, state.entry.directory)
				      .text);
	eb_put_entry(&meta->ns->keys, &mutation->txn, changing->name, &state.entry);
	eb_entry_clear(&changing->entry);
	eb_entry_copy(&changing->entry, &state.entry);
	return eb_plan_admit(mutation, err);
}

int eb_set_attributes(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		      uint64_t inode, const struct eb_attributes *change, struct eb_entry *out,
		      struct eb_error *err)
{
	struct changing changing = { .name = name, .inode = inode, .change = change };

	return eb_mutate_entry(ctx, meta, plan_attributes, &changing, &changing.entry, out, err);
}

struct claim {
	struct eb_meta *meta;
	struct eb_name name;
	uint64_t number;
};

static int plan_claim(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	const struct claim *claim = context;
	int64_t lease = 0;
	int r = eb_plan_name(mutation, &claim->name, &state, err);

	if (r == 0)
		r = eb_require_free(mutation, &state, err);
	if (r == 0)
		r = eb_plan_lease(mutation, &lease, err);
	if (r < 0)
		return r;
	eb_txn_put(&mutation->txn,
		   eb_key_name(&mutation->ns->keys, EB_AREA_CLAIM, &claim->name).text,
		   eb_span_of(&claim->number, sizeof(claim->number)), lease);
	eb_plan_read_back(mutation, &claim->name);
	return 0;
}

static int plan_release(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	const struct claim *claim = context;
	int r = eb_plan_name(mutation, &claim->name, &state, err);

	if (r < 0)
		return r;
	if (!state.claim_revision || state.claim != claim->number)
		return eb_error_set(err, -ENOENT, "the claim is gone");
	return eb_require_unclaimed(mutation, &state, claim->number, err);
}

static int release_claim(const struct eb_ctx *ctx, const void *argument, struct eb_error *err)
{
	struct claim claim = *(const struct claim *)argument;
	int r = eb_mutate(ctx, claim.meta, plan_release, &claim, NULL, err);

	return r == -ENOENT ? 0 : r;
}

int eb_claim(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	     uint64_t *claim, struct eb_error *err)
{
	struct claim wanted = { meta, *name, eb_new_number() };
	int r = eb_mutate(ctx, meta, plan_claim, &wanted, NULL, err);

	if (r == EB_E_OUTCOME_UNKNOWN)
		eb_session_retry(meta->ns->session, release_claim, &wanted, sizeof(wanted));
	*claim = r == 0 ? wanted.number : 0;
	return r;
}

int eb_claim_release(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		     uint64_t claim, struct eb_error *err)
{
	struct claim held = { meta, *name, claim };
	int r = release_claim(ctx, &held, err);

	if (r < 0)
		eb_session_retry(meta->ns->session, release_claim, &held, sizeof(held));
	return r;
}
