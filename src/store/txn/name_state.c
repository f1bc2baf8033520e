#include "store/txn/name_state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "store/format/protobuf.h"
#include "store/format/sealed.h"

#define DAMAGE_MARKS_MAX 10000
#define GUARD_COMPARES_MAX 60

/* The reads of a slot, in order. */
enum {
	SETTINGS,
	DAMAGE,
	PARENT,
	ENTRY,
	HISTORY,
	CLAIM,
	LOCKS,
	TIES,
	STEPS
};

void eb_slot_copy(struct eb_slot *to, const struct eb_slot *from)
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

void eb_slot_clear(struct eb_slot *slot)
{
	eb_entry_clear(&slot->entry);
	eb_history_clear(&slot->history);
	for (size_t i = 0; i < slot->lock_count; i++)
		eb_lock_clear(&slot->locks[i].lock);
	free(slot->locks);
	*slot = (struct eb_slot){ 0 };
}

struct eb_key eb_lock_key(const struct eb_meta *meta, const struct eb_name *name, uint64_t holder)
{
	struct eb_key key = eb_key_under_name(&meta->ns->keys, EB_AREA_LOCK, name);
	size_t size = strlen(key.text);

	snprintf(key.text + size, sizeof(key.text) - size, "%016" PRIx64, holder);
	return key;
}

bool eb_slot_lock_read(const struct eb_meta *meta, const struct eb_kv *kv,
		       struct eb_slot_lock *held)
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

static void fill_slot(const struct eb_meta *meta, const struct eb_reply *reply,
		      struct eb_slot *slot)
{
	const struct eb_kv *entry = eb_reply_kv(reply, ENTRY);
	const struct eb_kv *history = eb_reply_kv(reply, HISTORY);
	const struct eb_kv *claim = eb_reply_kv(reply, CLAIM);
	const struct eb_result *locks = &reply->results[LOCKS];

	slot->revision = reply->revision;
	slot->has_parent = reply->results[PARENT].count > 0 || slot->name.directory == 0;
	slot->has_ties = reply->results[TIES].count > 0;
	if (entry) {
		slot->entry_revision = entry->mod_revision;
		slot->entry_status = eb_open_entry(&meta->ns->keys, entry, &slot->entry, NULL);
	}
	slot->entry.revision = reply->revision;
	if (history) {
		slot->history_revision = history->mod_revision;
		slot->history_status =
			eb_open_history(&meta->ns->keys, history, &slot->history, NULL);
	}
	if (claim) {
		slot->claim_revision = claim->mod_revision;
		/* Only its maker needs to recognise a claim, so byte order does not matter. */
		if (claim->value.size == sizeof(slot->claim))
			memcpy(&slot->claim, claim->value.data, sizeof(slot->claim));
	}
	for (size_t i = 0; i < locks->kv_count; i++) {
		struct eb_slot_lock held;

		if (eb_slot_lock_read(meta, &locks->kvs[i], &held))
			EB_PUSH(slot->locks, slot->lock_count, held);
	}
}

static void confirm_step(const struct eb_meta *meta, const struct eb_kv *kv,
			 struct eb_path_step *step)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };

	step->confirmed = kv && eb_open_entry(&meta->ns->keys, kv, &entry, NULL) == 0 &&
			  entry.inode == step->inode;
}

int eb_slot_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		 struct eb_slot *slot, struct eb_error *err)
{
	return eb_slot_read_along(ctx, meta, NULL, 0, name, slot, err);
}

int eb_slot_read_along(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_path_step *steps,
		       size_t step_count, const struct eb_name *name, struct eb_slot *slot,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const struct eb_keyspace *keys = &meta->ns->keys;

	*slot = (struct eb_slot){ .name = *name };
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_SETTINGS).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_DAMAGED).text,
					  .prefix = true,
					  .limit = DAMAGE_MARKS_MAX });
	eb_txn_get(&txn,
		   (struct eb_get){ .key = eb_key_number(keys, EB_AREA_PLACE, name->directory).text,
				    .count_only = true });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key_name(keys, EB_AREA_ENTRY, name).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key_name(keys, EB_AREA_HISTORY, name).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key_name(keys, EB_AREA_CLAIM, name).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key_under_name(keys, EB_AREA_LOCK, name).text,
					  .prefix = true });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key_under_name(keys, EB_AREA_TIE, name).text,
					  .prefix = true,
					  .count_only = true });
	for (size_t i = 0; i < step_count; i++)
		eb_txn_get(&txn,
			   (struct eb_get){
				   .key = eb_key_name(keys, EB_AREA_ENTRY, &steps[i].name).text });

	int r = eb_etcd_txn(ctx, meta->ns->etcd, &txn, &reply, err);

	if (r == 0)
		r = eb_namespace_learn_settings(meta->ns, eb_reply_kv(reply, SETTINGS), err);
	if (r < 0)
		return r;
	eb_namespace_learn_damage(meta->ns, &reply->results[DAMAGE]);
	fill_slot(meta, reply, slot);
	for (size_t i = 0; i < step_count; i++)
		confirm_step(meta, eb_reply_kv(reply, STEPS + i), &steps[i]);
	return 0;
}

int eb_slot_require_readable(const struct eb_slot *slot, struct eb_error *err)
{
	if (slot->entry_status < 0)
		return eb_record_refuse(err, slot->entry_status, "entry");
	if (slot->history_status < 0)
		return eb_record_refuse(err, slot->history_status, "history");
	return 0;
}

int eb_slot_require_entry(const struct eb_slot *slot, struct eb_error *err)
{
	if (slot->entry_revision == 0)
		return eb_error_set(err, -ENOENT, "no such file or directory");
	return slot->entry_status < 0 ? eb_record_refuse(err, slot->entry_status, "entry") : 0;
}

int eb_slot_require_parent(struct eb_mutation *plan, const struct eb_slot *slot,
			   struct eb_error *err)
{
	if (!slot->has_parent)
		return eb_error_set(err, -ENOENT, "its directory does not exist");
	eb_txn_if_exists(&plan->txn,
			 eb_key_number(&plan->ns->keys, EB_AREA_PLACE, slot->name.directory).text);
	return 0;
}

int eb_slot_require_unclaimed(struct eb_mutation *plan, const struct eb_slot *slot, uint64_t claim,
			      struct eb_error *err)
{
	struct eb_key key = eb_key_name(&plan->ns->keys, EB_AREA_CLAIM, &slot->name);

	if (slot->claim_revision && (claim == 0 || claim != slot->claim))
		return eb_error_set(err, EB_E_CLAIMED,
				    "another writer is creating it; try again when it is done");
	eb_txn_if_revision(&plan->txn, key.text, slot->claim_revision);
	if (slot->claim_revision)
		eb_txn_delete(&plan->txn, key.text);
	return 0;
}

int eb_slot_require_free(struct eb_mutation *plan, const struct eb_slot *slot, struct eb_error *err)
{
	if (slot->entry_revision)
		return eb_error_set(err, -EEXIST, "it exists");

	int r = eb_slot_require_readable(slot, err);

	if (r == 0)
		r = eb_slot_require_parent(plan, slot, err);
	return r < 0 ? r : eb_slot_require_unclaimed(plan, slot, 0, err);
}

const struct eb_slot_lock *eb_slot_find_lock(const struct eb_slot *slot, const char *id)
{
	for (size_t i = 0; i < slot->lock_count; i++)
		if (strcmp(slot->locks[i].lock.id, id) == 0)
			return &slot->locks[i];
	return NULL;
}

void eb_slot_keep_locks(struct eb_mutation *plan, const struct eb_slot *slot)
{
	eb_txn_if_prefix(&plan->txn,
			 eb_key_under_name(&plan->ns->keys, EB_AREA_LOCK, &slot->name).text,
			 EB_MOD_REVISION, EB_LESS, slot->revision + 1);
}

int eb_locked_error(const struct eb_lock *holder, struct eb_error *err)
{
	return eb_error_advise(err, EB_E_LOCKED, EB_REMEDY_BREAK_LOCK,
			       "locked by %s on %s since %s, with lock %s",
			       holder->process[0] ? holder->process : "a process",
			       holder->host[0] ? holder->host : "some host",
			       eb_text_time(holder->since_ns).text, holder->id);
}

static int require_no_other_lock(struct eb_mutation *plan, const struct eb_slot *slot,
				 const struct eb_guard *guard, struct eb_error *err)
{
	for (size_t i = 0; i < slot->lock_count; i++) {
		bool own = false;

		for (size_t j = 0; j < guard->lock_count; j++)
			own |= strcmp(slot->locks[i].lock.id, guard->lock_ids[j]) == 0;
		if (!own)
			return eb_locked_error(&slot->locks[i].lock, err);
	}
	eb_slot_keep_locks(plan, slot);
	return 0;
}

int eb_slot_require_guard(struct eb_mutation *plan, const struct eb_slot *slot,
			  const struct eb_slot *other, const struct eb_guard *guard,
			  struct eb_error *err)
{
	static const struct eb_guard unlocked;

	guard = guard ? guard : &unlocked;
	for (size_t i = 0; i < guard->lock_count; i++) {
		const struct eb_slot_lock *own = eb_slot_find_lock(slot, guard->lock_ids[i]);

		if (!own && other)
			own = eb_slot_find_lock(other, guard->lock_ids[i]);
		if (!own)
			return eb_error_set(err, -ENOLCK,
					    "lock %s is not held: it expired or was broken; lock "
					    "the file again and read it anew",
					    guard->lock_ids[i]);
		/* A commit has room for only so many compares; a lost lease loses them all. */
		if (i < GUARD_COMPARES_MAX)
			eb_txn_if(&plan->txn,
				  eb_lock_key(plan->meta, &own->lock.name, own->holder).text,
				  EB_CREATE_REVISION, EB_EQUAL, own->create_revision);
	}
	if (guard->advisory)
		return 0;

	int r = require_no_other_lock(plan, slot, guard, err);

	return r < 0 || !other ? r : require_no_other_lock(plan, other, guard, err);
}

static bool same_chunks(const struct eb_item *a, const struct eb_item *b)
{
	return a->kind == b->kind && eb_id_equal(&a->id, &b->id) &&
	       eb_id_equal(&a->base, &b->base) && eb_id_equal(&a->patch, &b->patch);
}

bool eb_slot_retains(const struct eb_slot *slot, const struct eb_item *root)
{
	for (size_t i = 0; i < slot->history.count; i++)
		if (same_chunks(&slot->history.generations[i].root, root))
			return true;
	return same_chunks(&slot->entry.generation.root, root);
}

int eb_slot_require_history(const struct eb_slot *slot, struct eb_error *err)
{
	if (slot->history_status < 0)
		return eb_record_refuse(err, slot->history_status, "history");
	if (slot->history.count == 0)
		return eb_error_set(err, -ENOENT,
				    slot->entry_revision ? "only regular files have a history"
							 : "no such file, and no history of one");
	return 0;
}

int eb_slot_find_generation(const struct eb_slot *slot, uint64_t number,
			    const struct eb_generation **generation, struct eb_error *err)
{
	*generation = slot->entry.generation.number == number && number != 0
			      ? &slot->entry.generation
			      : eb_history_find(&slot->history, number);
	if (*generation)
		return 0;

	int r = eb_slot_require_history(slot, err);

	if (r < 0)
		return r;
	eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_GENERATION,
			"generation %" PRIu64 " is not retained", number);
	return -ENOENT;
}
