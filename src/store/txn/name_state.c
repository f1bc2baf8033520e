#include "store/txn/name_state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/system.h"
#include "base/text.h"
#include "store/format/protobuf.h"
#include "store/format/sealed.h"
#include "store/namespace/generations.h"

/* A call starts with these reads, */
enum {
	SETTINGS,
	DAMAGE,
	PUBLICATION,
	SHARED_READS
};

/* and goes on with these for each name. */
enum {
	PARENT,
	ENTRY,
	HISTORY,
	LAST_NUMBER,
	LAST_DIRECTORY,
	CLAIM,
	LOCKS,
	EDGES,
	NAME_READS
};

void eb_name_state_copy(struct eb_name_state *to, const struct eb_name_state *from)
{
	*to = *from;
	eb_entry_copy(&to->entry, &from->entry);
	eb_history_copy(&to->history, &from->history);
	to->locks = NULL;
	to->lock_count = 0;
	for (size_t i = 0; i < from->lock_count; i++) {
		EB_PUSH(to->locks, to->lock_count, from->locks[i]);
		eb_lock_copy(&to->locks[i].lock, &from->locks[i].lock);
	}
}

void eb_name_state_clear(struct eb_name_state *state)
{
	eb_entry_clear(&state->entry);
	eb_history_clear(&state->history);
	for (size_t i = 0; i < state->lock_count; i++)
		eb_lock_clear(&state->locks[i].lock);
	free(state->locks);
	*state = (struct eb_name_state){ 0 };
}

struct eb_key eb_lock_key(const struct eb_meta *meta, const struct eb_name *name, uint64_t holder)
{
	struct eb_key key = eb_key_under_name(&meta->ns->keys, EB_AREA_LOCK, name);
	size_t size = strlen(key.text);

	snprintf(key.text + size, sizeof(key.text) - size, "%016" PRIx64, holder);
	return key;
}

bool eb_held_lock_read(const struct eb_meta *meta, const struct eb_kv *kv,
		       struct eb_held_lock *held)
{
	struct eb_lock *lock = &held->lock;
	const char *holder = NULL;
	struct eb_name name;

	if (!eb_key_parse_name(eb_key_within(&meta->ns->keys, EB_AREA_LOCK, kv->key), &name,
			       &holder) ||
	    !eb_key_parse_number(holder, &held->holder))
		return false;
	if (eb_open_lock(&meta->ns->keys, kv, lock, NULL) < 0) {
		*lock = (struct eb_lock){ .kind = EB_LOCK_TOTAL, .process = "(unreadable)" };
		snprintf(lock->id, sizeof(lock->id), "%s", holder);
		EB_PUSH(lock->ranges, lock->range_count,
			(struct eb_lock_range){ 0, UINT64_MAX, true });
	}
	lock->name = name;
	held->lease = kv->lease;
	held->create_revision = kv->create_revision;
	held->mod_revision = kv->mod_revision;
	return true;
}

struct eb_under_way eb_under_way_of(const struct eb_meta *meta, const struct eb_kv *kv)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry bundle = { 0 };

	if (kv)
		(void)eb_open_entry(&meta->ns->keys, kv, &bundle, NULL);
	return (struct eb_under_way){ kv ? kv->create_revision : 0, bundle.directory };
}

int eb_await_publication(const struct eb_ctx *ctx, struct eb_meta *meta,
			 struct eb_under_way publication, uint64_t directory, struct eb_error *err)
{
	return publication.revision
		       ? meta->await_publication(ctx, meta->io, publication.bundle, directory, err)
		       : 0;
}

static void fill_state(const struct eb_meta *meta, const struct eb_reply *reply, size_t first,
		       struct eb_name_state *state)
{
	const struct eb_kv *entry = eb_reply_kv(reply, first + ENTRY);
	const struct eb_kv *history = eb_reply_kv(reply, first + HISTORY);
	const struct eb_kv *claim = eb_reply_kv(reply, first + CLAIM);
	const struct eb_result *locks = &reply->results[first + LOCKS];

	state->revision = reply->revision;
	state->has_parent = reply->results[first + PARENT].count > 0 || state->name.directory == 0;
	state->has_holds = reply->results[first + EDGES].count > 0;
	if (entry) {
		state->entry_revision = entry->mod_revision;
		state->entry_status = eb_open_entry(&meta->ns->keys, entry, &state->entry, NULL);
	}
	state->entry.revision = reply->revision;
	if (history) {
		state->history_revision = history->mod_revision;
		state->history_status =
			eb_open_history(&meta->ns->keys, history, &state->history, NULL);
	}
	/* A file that is removed when etcd is full leaves its record as it was. */
	if (state->history.count > 0 && state->history.removed_ns == 0 &&
	    state->entry_status == 0 && !eb_has_generation(&state->entry))
		state->history.removed_ns = EB_MAX(state->history.generations[0].time_ns, 1);
	state->last_number = eb_open_last(&meta->ns->keys, eb_reply_kv(reply, first + LAST_NUMBER));
	state->last_directory =
		eb_open_last(&meta->ns->keys, eb_reply_kv(reply, first + LAST_DIRECTORY));
	if (claim) {
		state->claim_revision = claim->mod_revision;
		/* Only its maker needs to recognise a claim, so byte order does not matter. */
		if (claim->value.size == sizeof(state->claim))
			memcpy(&state->claim, claim->value.data, sizeof(state->claim));
	}
	for (size_t i = 0; i < locks->kv_count; i++) {
		struct eb_held_lock held;

		if (eb_held_lock_read(meta, &locks->kvs[i], &held))
			EB_PUSH(state->locks, state->lock_count, held);
	}
}

static void confirm_step(const struct eb_meta *meta, const struct eb_kv *kv,
			 struct eb_path_step *step)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };

	step->confirmed = kv && eb_open_entry(&meta->ns->keys, kv, &entry, NULL) == 0 &&
			  entry.inode == step->inode;
}

static void ask_for_name(const struct eb_keyspace *keys, struct eb_txn *txn,
			 const struct eb_name *name)
{
	eb_txn_get(txn,
		   (struct eb_get){ .key = eb_key_number(keys, EB_AREA_PLACE, name->directory).text,
				    .count_only = true });
	eb_txn_get(txn, (struct eb_get){ .key = eb_key_name(keys, EB_AREA_ENTRY, name).text });
	eb_txn_get(txn, (struct eb_get){ .key = eb_key_name(keys, EB_AREA_HISTORY, name).text });
	eb_txn_get(txn, (struct eb_get){
				.key = eb_key_name_hash(keys, EB_AREA_LAST_NUMBER, name).text });
	eb_txn_get(txn, (struct eb_get){
				.key = eb_key_name_hash(keys, EB_AREA_LAST_DIRECTORY, name).text });
	eb_txn_get(txn, (struct eb_get){ .key = eb_key_name(keys, EB_AREA_CLAIM, name).text });
	eb_txn_get(txn, (struct eb_get){ .key = eb_key_under_name(keys, EB_AREA_LOCK, name).text,
					 .prefix = true });
	eb_txn_get(txn, (struct eb_get){ .key = eb_key_under_name(keys, EB_AREA_HOLD, name).text,
					 .prefix = true,
					 .count_only = true });
}

size_t eb_name_states_ask(const struct eb_keyspace *keys, struct eb_txn *txn,
			  const struct eb_name *names, size_t count)
{
	size_t first =
		eb_txn_get(txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_SETTINGS).text });

	eb_txn_get(txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_DAMAGED).text,
					 .prefix = true,
					 .count_only = true });
	eb_txn_get(txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_PUBLICATION).text });
	for (size_t i = 0; i < count; i++)
		ask_for_name(keys, txn, &names[i]);
	return first;
}

int eb_name_states_take(struct eb_meta *meta, const struct eb_reply *reply, size_t first,
			struct eb_name_state *states, size_t count, struct eb_error *err)
{
	int r = eb_namespace_learn_settings(meta->ns, eb_reply_kv(reply, first + SETTINGS), err);

	if (r < 0)
		return r;
	eb_namespace_learn_damage(meta->ns, reply->results[first + DAMAGE].count);
	for (size_t i = 0; i < count; i++) {
		states[i].publication =
			eb_under_way_of(meta, eb_reply_kv(reply, first + PUBLICATION));
		fill_state(meta, reply, first + SHARED_READS + i * NAME_READS, &states[i]);
	}
	return 0;
}

static int read_states(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_path_step *steps,
		       size_t step_count, const struct eb_name *names, size_t count,
		       struct eb_name_state *states, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const struct eb_keyspace *keys = &meta->ns->keys;

	for (size_t i = 0; i < count; i++)
		states[i] =
			(struct eb_name_state){ .name = names[i], .asked_ns = eb_monotonic_ns() };
	eb_name_states_ask(keys, &txn, names, count);
	for (size_t i = 0; i < step_count; i++)
		eb_txn_get(&txn,
			   (struct eb_get){
				   .key = eb_key_name(keys, EB_AREA_ENTRY, &steps[i].name).text });

	int r = eb_etcd_txn(ctx, meta->ns->etcd, &txn, &reply, err);

	if (r == 0)
		r = eb_name_states_take(meta, reply, 0, states, count, err);
	for (size_t i = 0; r == 0 && i < step_count; i++)
		confirm_step(meta, eb_reply_kv(reply, SHARED_READS + count * NAME_READS + i),
			     &steps[i]);
	return r;
}

int eb_name_states_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *names,
			size_t count, struct eb_name_state *states, struct eb_error *err)
{
	return read_states(ctx, meta, NULL, 0, names, count, states, err);
}

int eb_steps_confirm(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_path_step *steps,
		     size_t count, struct eb_error *err)
{
	return read_states(ctx, meta, steps, count, NULL, 0, NULL, err);
}

int eb_name_state_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		       struct eb_name_state *state, struct eb_error *err)
{
	return eb_name_state_read_along(ctx, meta, NULL, 0, name, state, err);
}

int eb_name_state_read_along(const struct eb_ctx *ctx, struct eb_meta *meta,
			     struct eb_path_step *steps, size_t step_count,
			     const struct eb_name *name, struct eb_name_state *state,
			     struct eb_error *err)
{
	const struct eb_name wanted = *name; /* which may be the state's own */

	for (;;) {

		int r = read_states(ctx, meta, steps, step_count, &wanted, 1, state, err);

		if (r == 0)
			r = eb_await_publication(ctx, meta, state->publication, wanted.directory,
						 err);
		if (r == 0)
			return 0;
		eb_name_state_clear(state);
		if (r < 0)
			return r;
	}
}

void eb_keep_name(struct eb_mutation *mutation, const struct eb_name_state *state)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;

	eb_txn_if_revision(&mutation->txn, eb_key_name(keys, EB_AREA_ENTRY, &state->name).text,
			   state->entry_revision);
	eb_txn_if_revision(&mutation->txn, eb_key_name(keys, EB_AREA_HISTORY, &state->name).text,
			   state->history_revision);
}

int eb_require_readable(const struct eb_name_state *state, struct eb_error *err)
{
	if (state->entry_status < 0)
		return eb_record_refuse(err, state->entry_status, "entry");
	if (state->history_status < 0)
		return eb_record_refuse(err, state->history_status, "history");
	return 0;
}

int eb_require_entry(const struct eb_name_state *state, struct eb_error *err)
{
	if (state->entry_revision == 0)
		return eb_error_set(err, -ENOENT, "no such file or directory");
	return state->entry_status < 0 ? eb_record_refuse(err, state->entry_status, "entry") : 0;
}

int eb_require_parent(struct eb_mutation *mutation, const struct eb_name_state *state,
		      struct eb_error *err)
{
	if (!state->has_parent)
		return eb_error_set(err, -ENOENT, "its directory does not exist");
	eb_txn_if_exists(
		&mutation->txn,
		eb_key_number(&mutation->ns->keys, EB_AREA_PLACE, state->name.directory).text);
	return 0;
}

int eb_require_unclaimed(struct eb_mutation *mutation, const struct eb_name_state *state,
			 uint64_t claim, struct eb_error *err)
{
	struct eb_key key = eb_key_name(&mutation->ns->keys, EB_AREA_CLAIM, &state->name);

	if (state->claim_revision && (claim == 0 || claim != state->claim))
		return eb_error_set(err, EB_E_CLAIMED,
				    "another writer is creating it; try again when it is done");
	eb_txn_if_revision(&mutation->txn, key.text, state->claim_revision);
	if (state->claim_revision)
		eb_txn_delete(&mutation->txn, key.text);
	return 0;
}

int eb_require_free(struct eb_mutation *mutation, const struct eb_name_state *state,
		    struct eb_error *err)
{
	if (state->entry_revision)
		return eb_error_set(err, -EEXIST, "it exists");

	int r = eb_require_readable(state, err);

	if (r == 0)
		r = eb_require_parent(mutation, state, err);
	return r < 0 ? r : eb_require_unclaimed(mutation, state, 0, err);
}

const struct eb_held_lock *eb_find_lock(const struct eb_name_state *state, const char *id)
{
	for (size_t i = 0; i < state->lock_count; i++)
		if (strcmp(state->locks[i].lock.id, id) == 0)
			return &state->locks[i];
	return NULL;
}

void eb_keep_locks(struct eb_mutation *mutation, const struct eb_name_state *state)
{
	eb_txn_if_prefix(&mutation->txn,
			 eb_key_under_name(&mutation->ns->keys, EB_AREA_LOCK, &state->name).text,
			 EB_MOD_REVISION, EB_LESS, state->revision + 1);
}

int eb_locked_error(const struct eb_lock *holder, struct eb_error *err)
{
	return eb_error_advise(err, EB_E_LOCKED, EB_REMEDY_BREAK_LOCK,
			       "locked by %s on %s since %s, with lock %s",
			       holder->process[0] ? holder->process : "a process",
			       holder->host[0] ? holder->host : "some host",
			       eb_text_time(holder->since_ns).text, holder->id);
}

bool eb_name_retains(const struct eb_name_state *state, const struct eb_chunk_ref *root)
{
	for (size_t i = 0; i < state->history.count; i++)
		if (eb_same_chunks(&state->history.generations[i].root, root))
			return true;
	return eb_same_chunks(&state->entry.generation.root, root);
}

int eb_require_history(const struct eb_name_state *state, struct eb_error *err)
{
	if (state->history_status < 0)
		return eb_record_refuse(err, state->history_status, "history");
	if (state->history.count == 0)
		return eb_error_set(err, -ENOENT,
				    state->entry_revision ? "only files and bundles have a history"
							  : "no such file, and no history of one");
	return 0;
}

int eb_find_generation(const struct eb_ctx *ctx, struct eb_meta *meta,
		       const struct eb_name_state *state, uint64_t number,
		       struct eb_generation *generation, int64_t *revision, struct eb_error *err)
{
	const struct eb_generation *known =
		eb_generation_has_number(&state->entry.generation, number)
			? &state->entry.generation
			: eb_history_find(&state->history, number);

	*generation = (struct eb_generation){ 0 };
	*revision = state->revision;
	if (known) {
		eb_generation_copy(generation, known);
		return 0;
	}

	int r = eb_require_history(state, err);

	if (r < 0)
		return r;
	r = eb_generation_read(ctx, meta->ns, &state->history, number, generation, revision, err);
	if (r != -ENOENT)
		return r;
	return eb_error_advise(err, r, EB_REMEDY_FIND_GENERATION,
			       "generation %" PRIu64 " is not retained", number);
}

void eb_keep_generation(struct eb_mutation *mutation, const struct eb_name_state *state,
			const struct eb_generation *found)
{
	if (found->mod_revision)
		eb_txn_if_revision(
			&mutation->txn,
			eb_key_generation(&mutation->ns->keys, state->history.id, found->number)
				.text,
			found->mod_revision);
}
