#include "store/txn/fence.h"

#include <errno.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"

#define FENCE_COMPARES_MAX 16
#define FENCE_NAME_READS_MAX 4 /* past this, one read of all locks is quicker */
#define LOCKS_PER_PAGE 256

struct store_tag {
	char text[2 * EB_STORE_ID_SIZE + 2]; /* "STORE_ID:" */
};

static struct store_tag tag_of(struct eb_namespace *ns)
{
	struct store_tag tag = { 0 };

	eb_hex_encode(eb_namespace_settings(ns).store_id, EB_STORE_ID_SIZE, tag.text);
	tag.text[sizeof(tag.text) - 2] = ':';
	return tag;
}

/* Steps to the next id. The cursor starts as the variable's value, which may be NULL. */
static char *next_inherited(struct eb_namespace *ns, const char **cursor)
{
	const char *word = *cursor ? strstr(*cursor, tag_of(ns).text) : NULL;

	if (!word)
		return NULL;
	*cursor = strchr(word, ':') + 1;
	return eb_must(strndup(*cursor, strcspn(*cursor, " ")));
}

char *eb_last_inherited_lock(struct eb_namespace *ns)
{
	const char *cursor = ns->config.inherited_locks;
	char *last = NULL;

	for (char *id = NULL; (id = next_inherited(ns, &cursor)); last = id)
		free(last);
	return last;
}

char *eb_locks_bequeath(struct eb_namespace *ns, const char *id)
{
	const char *earlier = ns->config.inherited_locks;

	return eb_format("%s%s%s%s", earlier ? earlier : "", earlier ? " " : "", tag_of(ns).text,
			 id);
}

bool eb_is_own_lock(struct eb_namespace *ns, const struct eb_lock_fence *fence, const char *id)
{
	const char *cursor = ns->config.inherited_locks;
	bool own = false;

	for (size_t i = 0; fence && i < fence->lock_count; i++)
		own |= strcmp(id, fence->lock_ids[i]) == 0;
	for (char *each = NULL; (each = next_inherited(ns, &cursor)); free(each))
		own |= strcmp(id, each) == 0;
	return own;
}

static int require_no_other_lock(struct eb_mutation *mutation, const struct eb_name_state *state,
				 const struct eb_lock_fence *fence, struct eb_error *err)
{
	for (size_t i = 0; i < state->lock_count; i++)
		if (!eb_is_own_lock(mutation->ns, fence, state->locks[i].lock.id))
			return eb_locked_error(&state->locks[i].lock, err);
	eb_keep_locks(mutation, state);
	return 0;
}

static int lock_lost(const char *id, struct eb_error *err)
{
	return eb_error_set(
		err, -ENOLCK,
		"lock %s is not held: it expired or was broken; lock the file again and "
		"read it anew",
		id);
}

static void compare_lock(struct eb_mutation *mutation, const struct eb_held_lock *held)
{
	eb_txn_if(&mutation->txn, eb_lock_key(mutation->meta, &held->lock.name, held->holder).text,
		  EB_CREATE_REVISION, EB_EQUAL, held->create_revision);
}

/* Proves any number of locks held with one compare for each lease. A lock that is read here can be
 * lost in two ways: with its lease, and so with all that share it; or by being broken, which gives
 * the settings a new revision, and every mutation compares the one from before it planned. */
struct census {
	struct eb_mutation *mutation;
	struct eb_map missing; /* ids */
	struct eb_map leases;
	unsigned reads;
};

static void clear_census(struct census *census)
{
	eb_map_clear(&census->missing);
	eb_map_clear(&census->leases);
}

static int count_lock(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct census *census = context;
	struct eb_span lease = eb_span_of(&kv->lease, sizeof(kv->lease));
	struct eb_held_lock held;

	(void)err;
	if (!eb_held_lock_read(census->mutation->meta, kv, &held))
		return 0;
	if (eb_map_remove(&census->missing, eb_span_text(held.lock.id)) &&
	    (!kv->lease || !eb_map_put(&census->leases, lease, census)))
		compare_lock(census->mutation, &held);
	eb_lock_clear(&held.lock);
	return 0;
}

/* Those on a name, or with NULL all of the namespace's. */
static int count_locks(struct census *census, const struct eb_name *name, struct eb_error *err)
{
	struct eb_namespace *ns = census->mutation->ns;
	struct eb_key prefix = name ? eb_key_under_name(&ns->keys, EB_AREA_LOCK, name)
				    : eb_key(&ns->keys, EB_AREA_LOCK);
	int64_t revision = 0;

	census->reads++;
	return eb_etcd_scan(census->mutation->ctx, ns->etcd, prefix.text, LOCKS_PER_PAGE, &revision,
			    count_lock, census, err);
}

static int require_own_locks(struct census *census, const struct eb_name_state *state,
			     const struct eb_name_state *other, const struct eb_lock_fence *fence,
			     struct eb_error *err)
{
	struct eb_map_cursor cursor = { 0 };

	for (size_t i = 0; i < fence->lock_count; i++) {
		const char *id = fence->lock_ids[i];
		const struct eb_held_lock *own = eb_find_lock(state, id);

		if (!own && other)
			own = eb_find_lock(other, id);
		if (!own)
			return lock_lost(id, err);
		if (i < FENCE_COMPARES_MAX)
			compare_lock(census->mutation, own);
		else
			eb_map_put(&census->missing, eb_span_text(id), census);
	}

	/* The states may be older than the settings' revision. */
	int r = census->missing.count > 0 ? count_locks(census, &state->name, err) : 0;

	if (r == 0 && census->missing.count > 0 && other)
		r = count_locks(census, &other->name, err);
	if (r == 0 && eb_map_next(&census->missing, &cursor))
		return lock_lost((const char *)cursor.key.data, err);
	return r;
}

static int require_other_names_locks(struct census *census, const struct eb_lock_fence *fence,
				     struct eb_error *err)
{
	const struct eb_lock_ref *end = fence->others + fence->other_count;
	const struct eb_lock_ref *lock = NULL;
	int r = 0;

	for (lock = fence->others; lock < end; lock++)
		eb_map_put(&census->missing, eb_span_text(lock->id), census);
	for (lock = fence->others; r == 0 && lock < end; lock++) {
		if (census->reads < FENCE_NAME_READS_MAX &&
		    eb_map_has(&census->missing, eb_span_text(lock->id)))
			r = count_locks(census, &lock->name, err);
	}
	if (r == 0 && census->missing.count > 0) /* a rename may have taken one along */
		r = count_locks(census, NULL, err);
	for (lock = fence->others; r == 0 && lock < end; lock++) {
		if (eb_map_has(&census->missing, eb_span_text(lock->id)) &&
		    !(fence->released && fence->released(lock->id, fence->context)))
			r = eb_error_set(
				err, -ENOLCK,
				"lock %s on %s expired or was broken; lock that file again "
				"and read anew what it protects",
				lock->id, lock->name.text);
	}
	return r;
}

static int require_inherited_locks(struct census *census, const struct eb_name_state *state,
				   struct eb_error *err)
{
	struct eb_namespace *ns = census->mutation->ns;
	const char *cursor = ns->config.inherited_locks;
	struct eb_map_cursor lost = { 0 };

	census->mutation->fenced = true;
	eb_map_clear(&census->missing);
	for (char *id = NULL; (id = next_inherited(ns, &cursor)); free(id)) {
		const struct eb_held_lock *held = eb_find_lock(state, id);

		if (held)
			compare_lock(census->mutation, held);
		else
			eb_map_put(&census->missing, eb_span_text(id), census);
	}

	int r = census->missing.count > 0 ? count_locks(census, NULL, err) : 0;

	return r == 0 && eb_map_next(&census->missing, &lost)
		       ? lock_lost((const char *)lost.key.data, err)
		       : r;
}

int eb_require_inherited_locks(struct eb_mutation *mutation, struct eb_error *err)
{
	EB_CLEANUP(clear_census) struct census census = { .mutation = mutation };

	return require_inherited_locks(&census, &(struct eb_name_state){ 0 }, err);
}

int eb_require_fence(struct eb_mutation *mutation, const struct eb_name_state *state,
		     const struct eb_name_state *other, const struct eb_lock_fence *fence,
		     struct eb_error *err)
{
	static const struct eb_lock_fence unlocked;
	EB_CLEANUP(clear_census) struct census census = { .mutation = mutation };

	fence = fence ? fence : &unlocked;

	int r = require_own_locks(&census, state, other, fence, err);

	if (r == 0 && fence->other_count > 0)
		r = require_other_names_locks(&census, fence, err);
	if (r == 0)
		r = require_inherited_locks(&census, state, err);
	if (r < 0 || fence->advisory)
		return r;
	r = require_no_other_lock(mutation, state, fence, err);
	return r < 0 || !other ? r : require_no_other_lock(mutation, other, fence, err);
}
