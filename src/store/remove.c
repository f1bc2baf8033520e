/* remove.c - take names away, with or without their history. */
#include <errno.h>

#include "base/system.h"
#include "store/history.h"
#include "store/path.h"
#include "store/retention.h"
#include "store/retire.h"
#include "store/slot.h"
#include "store/tree.h"
#include "store/value.h"

int eb_slot_end_directory(struct eb_plan *plan, const struct eb_slot *slot, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const char *const areas[] = { EB_AREA_ENTRY, EB_AREA_CLAIM };
	const struct eb_root *root = &plan->store->root;
	uint64_t directory = slot->entry.directory;

	for (size_t i = 0; i < EB_COUNT(areas); i++) {
		struct eb_key prefix = eb_key_in_directory(root, areas[i], directory);

		eb_txn_get(&txn, (struct eb_get){
					 .key = prefix.text, .prefix = true, .count_only = true });
		eb_txn_if_prefix(&plan->txn, prefix.text, EB_CREATE_REVISION, EB_EQUAL, 0);
	}

	int r = eb_etcd_txn(plan->store->etcd, &txn, &reply, err);

	if (r < 0)
		return r;
	if (reply->results[0].count > 0 || reply->results[1].count > 0)
		return eb_error_set(err, -ENOTEMPTY, "the directory is not empty");
	eb_txn_delete(&plan->txn, eb_key_number(root, EB_AREA_PLACE, directory).text);
	eb_txn_delete(&plan->txn, eb_key_number(root, EB_AREA_TOUCHED, directory).text);
	return 0;
}

struct removal {
	const struct eb_name *name;
	unsigned flags;
	const struct eb_guard *guard;
	struct eb_entry entry;
	uint64_t removed_directory; /* of the history that a purge deleted */
};

static int check_removal(const struct eb_slot *slot, unsigned flags, struct eb_error *err)
{
	bool purge = flags & EB_REMOVE_PURGE;
	int r = 0;

	if (slot->name.directory == 0)
		return eb_error_set(
			err, -EINVAL,
			"the top directory stays; 'etcdblob ns rm' removes a namespace");
	/* A purge is also the way to be rid of damaged records, but not of a newer release's. */
	if (!purge || slot->entry_status == -EPROTONOSUPPORT ||
	    slot->history_status == -EPROTONOSUPPORT)
		r = eb_slot_require_readable(slot, err);
	if (r == 0 && !slot->entry_revision && !(purge && slot->history_revision))
		r = eb_slot_require_entry(slot, err);
	if (r < 0 || slot->entry.mode == 0)
		return r;
	if (S_ISDIR(slot->entry.mode) && !(flags & EB_REMOVE_DIRECTORY))
		return eb_error_set(err, -EISDIR, "it is a directory");
	if (!S_ISDIR(slot->entry.mode) && !(flags & EB_REMOVE_FILE))
		return eb_error_set(err, -ENOTDIR, "it is not a directory");
	return 0;
}

static void plan_purge(struct eb_plan *plan, const struct eb_slot *slot)
{
	uint64_t freed = 0;

	eb_txn_delete(&plan->txn,
		      eb_key_name(&plan->store->root, EB_AREA_HISTORY, &slot->name).text);
	for (size_t i = 0; i < slot->history.count; i++)
		freed += slot->history.generations[i].added_bytes;
	eb_retire(plan, EB_MAX(freed, slot->entry.generation.root.size));
}

static int plan_removal(struct eb_plan *plan, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_slot_clear) struct eb_slot slot = { 0 };
	struct removal *removal = context;
	struct eb_store *store = plan->store;
	int r = eb_plan_slot(plan, removal->name, &slot, err);

	if (r == 0)
		r = check_removal(&slot, removal->flags, err);
	if (r == 0)
		r = eb_slot_require_guard(plan, &slot, NULL, removal->guard, err);
	if (r == 0 && S_ISDIR(slot.entry.mode))
		r = eb_slot_end_directory(plan, &slot, err);
	if (r < 0)
		return r;
	eb_entry_clear(&removal->entry);
	eb_entry_copy(&removal->entry, &slot.entry);
	removal->removed_directory = slot.history.removed_directory;
	eb_txn_delete(&plan->txn, eb_key_name(&store->root, EB_AREA_ENTRY, removal->name).text);
	if (removal->flags & EB_REMOVE_PURGE) {
		plan_purge(plan, &slot);
		return 0;
	}
	eb_history_vacate(&slot.history, &slot.entry, eb_wall_ns());
	eb_put_history(store, &plan->txn, removal->name, &slot.history);
	eb_put_touched(store, &plan->txn, removal->name->directory);
	return 0;
}

/* Directories whose histories are yet to be purged. */
struct purging {
	struct eb_store *store;
	uint64_t *pending;
	size_t count;
};

static int remove_one(struct purging *purging, const struct eb_name *name, unsigned flags,
		      const struct eb_guard *guard, struct eb_entry *out, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry removed = { 0 };
	struct removal removal = { .name = name, .flags = flags, .guard = guard };
	int r = eb_mutate_entry(purging->store, plan_removal, &removal, &removal.entry, &removed,
				err);

	if (r < 0)
		return r;
	if ((flags & EB_REMOVE_PURGE) && removed.directory)
		EB_PUSH(purging->pending, purging->count, removed.directory);
	if ((flags & EB_REMOVE_PURGE) && removal.removed_directory)
		EB_PUSH(purging->pending, purging->count, removal.removed_directory);
	if (out)
		eb_entry_copy(out, &removed);
	return 0;
}

static int purge_history(const struct eb_name *name, const struct eb_history *history,
			 void *context, struct eb_error *err)
{
	const struct eb_guard guard = { .advisory = true };
	int r = remove_one(context, name, EB_REMOVE_PURGE, &guard, NULL, err);

	(void)history;
	/* With neither type allowed, a name that is in use again is refused, and stays. */
	return r == -ENOENT || r == -EISDIR || r == -ENOTDIR ? 0 : r;
}

/* Each step deletes the record that led to it, so even a cycle ends. */
static int purge_pending(struct purging *purging, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && purging->count > 0)
		r = eb_history_each(purging->store, purging->pending[--purging->count],
				    purge_history, purging, err);
	free(purging->pending);
	return r;
}

int eb_remove(struct eb_store *store, const struct eb_name *name, unsigned flags,
	      const struct eb_guard *guard, struct eb_entry *out, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry removed = { 0 };
	struct purging purging = { .store = store };
	int r = remove_one(&purging, name, flags, guard, &removed, err);

	if (r < 0)
		return r;
	r = purge_pending(&purging, err);
	if (r < 0)
		return eb_error_wrap(err, -EINPROGRESS,
				     "removed, but history under it stays until it expires");
	if (out)
		eb_entry_copy(out, &removed);
	return 0;
}

/* A directory that is being emptied. */
struct level {
	struct eb_name name;
	uint64_t directory; /* 0 once it has been listed */
};

struct sweep {
	struct eb_store *store;
	unsigned flags;
	const struct eb_guard *guard;
	struct level *levels; /* a stack; the deepest is last */
	size_t depth;
	uint64_t listing; /* the directory whose children are being visited */
	struct eb_map entered;
};

static int enter_level(struct sweep *sweep, const struct eb_name *name, uint64_t directory,
		       struct eb_error *err)
{
	struct eb_span key = eb_span_of(&directory, sizeof(directory));

	if (eb_map_has(&sweep->entered, key))
		return eb_too_deep(err);
	eb_map_put(&sweep->entered, key, NULL);
	EB_PUSH(sweep->levels, sweep->depth, (struct level){ *name, directory });
	return 0;
}

static int sweep_away(const struct sweep *sweep, const struct eb_name *name, struct eb_error *err)
{
	int r = eb_remove(sweep->store, name, sweep->flags, sweep->guard, NULL, err);

	return r == 0 || r == -ENOENT ? 0 : eb_error_wrap(err, r, "%s", name->text);
}

/* Removes a child, or stacks it if it is a directory. */
static int remove_child(const struct eb_listed *item, void *context, struct eb_error *err)
{
	struct sweep *sweep = context;
	struct eb_name name;
	int r = eb_name_make(sweep->listing, item->name, &name, err);

	if (r < 0)
		return r;
	return S_ISDIR(item->entry.mode) ? enter_level(sweep, &name, item->entry.directory, err)
					 : sweep_away(sweep, &name, err);
}

static int run_sweep(struct sweep *sweep, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && sweep->depth > 0) {
		struct level *level = &sweep->levels[sweep->depth - 1];

		if (level->directory) {
			sweep->listing = level->directory;
			level->directory = 0;
			r = eb_list_each(sweep->store, sweep->listing, remove_child, sweep, err);
			continue;
		}
		sweep->depth--;
		if (level->name.directory)
			r = sweep_away(sweep, &level->name, err);
	}
	return r;
}

int eb_remove_all(struct eb_store *store, const struct eb_name *name, bool purge,
		  const struct eb_guard *guard, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	unsigned flags = EB_REMOVE_FILE | EB_REMOVE_DIRECTORY | (purge ? EB_REMOVE_PURGE : 0);
	struct sweep sweep = { .store = store, .flags = flags, .guard = guard };
	int r = eb_lookup(store, name, &entry, err);

	if (r < 0 && r != -ENOENT && r != -EBADMSG)
		return r;
	if (!S_ISDIR(entry.mode))
		return eb_remove(store, name, flags, guard, NULL, err);
	enter_level(&sweep, name, entry.directory, err);
	r = run_sweep(&sweep, err);
	free(sweep.levels);
	eb_map_clear(&sweep.entered);
	if (r < 0 || !purge || name->directory != 0)
		return r;

	struct purging purging = { .store = store };

	EB_PUSH(purging.pending, purging.count, entry.directory);
	return purge_pending(&purging, err);
}

struct undoing {
	const struct eb_name *name;
	const struct eb_entry *removed;
	struct eb_entry entry;
};

static int plan_undo(struct eb_plan *plan, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_slot_clear) struct eb_slot slot = { 0 };
	struct undoing *undoing = context;
	int r = eb_plan_slot(plan, undoing->name, &slot, err);

	if (r == 0)
		r = eb_slot_require_free(plan, &slot, err);
	if (r == -EEXIST ||
	    (r == 0 && (slot.history.count == 0 ||
			slot.history.generations[0].id != undoing->removed->generation.id)))
		return eb_error_set(err, -ESTALE, "the name has been used since");
	if (r < 0)
		return r;
	eb_entry_clear(&undoing->entry);
	eb_entry_copy(&undoing->entry, undoing->removed);
	slot.history.removed_ns = 0;
	eb_put_entry(plan->store, &plan->txn, undoing->name, &undoing->entry);
	eb_put_history(plan->store, &plan->txn, undoing->name, &slot.history);
	eb_put_touched(plan->store, &plan->txn, undoing->name->directory);
	return 0;
}

int eb_undo_remove(struct eb_store *store, const struct eb_name *name,
		   const struct eb_entry *removed, struct eb_entry *out, struct eb_error *err)
{
	struct undoing undoing = { .name = name, .removed = removed };

	return eb_mutate_entry(store, plan_undo, &undoing, &undoing.entry, out, err);
}
