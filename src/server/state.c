#include "server/state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "store/names.h"
#include "store/space/admission.h"
#include "store/tree/lock.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"
#include "store/tree/presence.h"
#include "store/tree/unlink.h"
#include "terraform/lock_info.h"

#define RETURN_WAIT_MS 1000
#define RETURN_POLL_MS 100

int eb_state_resolve(const struct eb_state *state, bool make_parents, struct eb_name *name,
		     struct eb_error *err)
{
	return eb_resolve(EB_STATE_READS_ONCE(state), state->store->meta, state->path,
			  EB_RESOLVE_FOLLOW | (make_parents ? EB_RESOLVE_MAKE_PARENTS : 0U), name,
			  err);
}

struct eb_lock_fence eb_state_fence(const struct eb_state *state)
{
	return (struct eb_lock_fence){ .author = state->author,
				       .lock_ids = &state->lock_id,
				       .lock_count = state->lock_id ? 1 : 0 };
}

struct eb_short_text eb_etag_of(uint64_t generation_id)
{
	struct eb_short_text etag;

	(void)snprintf(etag.text, sizeof(etag.text), "\"%016" PRIx64 "\"", generation_id);
	return etag;
}

bool eb_etag_matches(const char *header, uint64_t generation_id)
{
	return generation_id &&
	       (strcmp(header, "*") == 0 || strstr(header, eb_etag_of(generation_id).text));
}

bool eb_state_is_conditional(const struct eb_state *state)
{
	return state->if_match || state->if_none_match;
}

int eb_state_check_conditions(const struct eb_state *state, uint64_t generation_id,
			      struct eb_error *err)
{
	if (state->if_match && !eb_etag_matches(state->if_match, generation_id))
		return eb_error_set(
			err, EB_E_CONFLICT,
			"If-Match does not have the file's ETag; read the file again, and "
			"send the ETag with its quotes");
	if (state->if_none_match && eb_etag_matches(state->if_none_match, generation_id))
		return eb_error_set(err, EB_E_CONFLICT,
				    "the file exists, and matches If-None-Match");
	return 0;
}

int eb_state_expected(const struct eb_state *state, uint64_t *generation_id, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_name name;

	*generation_id = 0;
	if (!eb_state_is_conditional(state))
		return 0;

	int r = state->store ? eb_state_resolve(state, false, &name, err) : -ENOENT;

	if (r == 0)
		r = eb_lookup(EB_STATE_READS_ONCE(state), state->store->meta, &name, &entry, err);
	*generation_id = entry.generation.id;
	return r < 0 && r != -ENOENT ? r : eb_state_check_conditions(state, *generation_id, err);
}

/* For a state that was not found: 1 if it is there now or may be about to be, and 0 if it is gone.
 * The first name that is missing on its path decides, since its directory may have gone too. */
static int is_awaited(const struct eb_state *state, struct eb_error *err)
{
	bool moving = false;

	for (size_t end = 0; state->path[end];) {
		EB_CLEANUP(eb_presence_clear) struct eb_presence presence = { 0 };
		struct eb_name name;

		end += strspn(state->path + end, "/");
		end += strcspn(state->path + end, "/");

		EB_AUTO_FREE char *start = eb_format("%.*s", (int)end, state->path);
		int r = eb_resolve(state->ctx, state->store->meta, start, EB_RESOLVE_FOLLOW, &name,
				   err);

		if (r == 0 && !name.text[0])
			continue;
		if (r == 0)
			r = eb_presence_read(state->ctx, state->store->meta, &name, &presence, err);
		if (r < 0)
			return r == -ENOENT ? 0 : r;
		moving |= presence.makes_way;
		if (!presence.entry.mode)
			return presence.awaited_ms > 0 || moving;
	}
	return 1;
}

int eb_state_open(const struct eb_state *state, struct eb_reader **reader, struct eb_error *err)
{
	int64_t deadline_ms = eb_monotonic_ms() + RETURN_WAIT_MS;
	struct eb_state try = *state;

	do {
		struct eb_name name;
		int r = eb_state_resolve(&try, false, &name, err);

		if (r == 0)
			r = eb_reader_open(EB_STATE_READS_ONCE(&try), state->store->io, &name, 0,
					   reader, err);
		if (r != -ENOENT)
			return r;
		r = is_awaited(state, err);
		if (r == 0)
			return eb_error_set(err, -ENOENT, "no such state");
		if (r > 0)
			r = eb_ctx_sleep(state->ctx, RETURN_POLL_MS, err);
		if (r < 0)
			return r;
		try.began_ns = eb_monotonic_ns();
	} while (eb_monotonic_ms() < deadline_ms);
	return eb_error_set(err, EB_E_CONTENDED,
			    "a mount is writing the state, or has just removed it; try again in a "
			    "few seconds");
}

static int break_lock(const struct eb_state *state, const struct eb_lock *lock, const char *author,
		      struct eb_error *err)
{
	int r = eb_lock_break(state->ctx, state->store->meta, &lock->name, lock->id, author, err);

	return r == -ENOENT ? 0 : r;
}

static int release_lock(const struct eb_state *state, const struct eb_lock *lock,
			struct eb_error *err)
{
	int r = eb_lock_release(state->ctx, state->store->meta, lock, err);

	return r == -ENOLCK ? 0 : r;
}

static int check_run(const struct eb_state *state, const struct eb_lock *lock, uint64_t max_size,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	int r = eb_lookup(EB_STATE_READS_ONCE(state), state->store->meta, &lock->name, &entry, err);

	if (r < 0 && r != -ENOENT)
		return r;
	if (r == 0 && !S_ISREG(entry.mode))
		return eb_error_set(err, -EINVAL,
				    "'%s' is not a file, so no state can be saved there; check "
				    "lock_address",
				    state->path);
	if (eb_lock_is_for_plan(lock))
		return 0;
	if (eb_entry_size(&entry) > max_size)
		return eb_error_set(err, -EINVAL,
				    "the state is over the limit of %s, so this run could not save "
				    "it; raise --max-body",
				    eb_text_size(max_size).text);
	return eb_space_admit(state->ctx, state->store->space, 1, err);
}

int eb_state_lock(const struct eb_state *state, struct eb_span info, uint64_t max_size,
		  struct eb_error *err)
{
	const struct eb_lock_range everything = { 0, UINT64_MAX, true };
	EB_CLEANUP(eb_lock_clear)
	struct eb_lock lock = eb_lock_new(&(struct eb_name){ 0 }, EB_LOCK_TOTAL);
	int r = eb_lock_info_parse(info, &lock, err);

	EB_PUSH(lock.ranges, lock.range_count, everything);
	if (r == 0)
		r = eb_state_resolve(state, true, &lock.name, err);
	if (r == 0)
		r = check_run(state, &lock, max_size, err);
	return r < 0 ? r : eb_lock_take(state->ctx, state->store->meta, &lock, NULL, err);
}

/* A state whose directory is missing has no locks. */
static int list_locks(const struct eb_state *state, struct eb_locks *locks, struct eb_error *err)
{
	struct eb_name name;
	int r = state->path ? eb_state_resolve(state, false, &name, err) : 0;

	if (r < 0)
		return r == -ENOENT ? 0 : r;
	return eb_locks_list(EB_STATE_READS_ONCE(state), state->store->meta,
			     state->path ? &name : NULL, locks, err);
}

/* A holder sends back all that it locked with. OpenTofu's force-unlock has only the id. */
static bool is_from_holder(const struct eb_lock *lock, const struct eb_lock *named)
{
	return lock->kind == EB_LOCK_TOTAL && strcmp(named->operation, lock->operation) == 0;
}

int eb_state_unlock_known(const struct eb_state *state, struct eb_span info, struct eb_error *err)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock named = { 0 };
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state known = { 0 };

	if (eb_lock_info_parse(info, &named, NULL) < 0 ||
	    !eb_path_recall(state->store->meta, state->path, &known))
		return 0;

	const struct eb_held_lock *held = eb_find_lock(&known, named.id);

	if (!held || !is_from_holder(&held->lock, &named))
		return 0;

	int r = eb_lock_release(state->ctx, state->store->meta, &held->lock, err);

	return r == 0 ? 1 : (eb_unanswered(r) ? r : 0);
}

int eb_state_unlock(const struct eb_state *state, struct eb_span info, struct eb_error *err)
{
	EB_CLEANUP(eb_lock_clear) struct eb_lock named = { 0 };
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	const char *id = info.size ? named.id : state->lock_id;
	int r = info.size ? eb_lock_info_parse(info, &named, err) : 0;

	if (r == 0)
		r = list_locks(state, &locks, err);
	for (size_t i = 0; i < locks.count && r == 0; i++) {
		const struct eb_lock *lock = &locks.items[i];

		if (id && strcmp(lock->id, id) != 0)
			continue;
		if (id && (info.size ? is_from_holder(lock, &named) : lock->kind == EB_LOCK_TOTAL))
			return release_lock(state, lock, err);
		eb_log(EB_LOG_WARNING, "%s forces the lock %s on %s/%s", state->author, lock->id,
		       eb_store_namespace(state->store), state->path);
		r = break_lock(state, lock, state->author, err);
		if (id)
			return r;
	}
	if (r == 0 && id && locks.count > 0)
		return eb_error_set(err, EB_E_LOCKED, "the state is locked, but not with ID %s",
				    id);
	return r;
}

int eb_state_delete(const struct eb_state *state, struct eb_error *err)
{
	const struct eb_lock_fence fence = eb_state_fence(state);
	struct eb_name name;
	uint64_t expected = 0;
	int r = eb_state_expected(state, &expected, err);

	if (r < 0 || !state->store || (eb_state_is_conditional(state) && !expected))
		return r;
	r = eb_state_resolve(state, false, &name, err);
	if (r == 0)
		r = eb_remove_generation(state->ctx, state->store->meta, &name, expected, &fence,
					 (struct eb_extra_plan){ 0 }, err);
	return r == -ENOENT ? 0 : r;
}

char *eb_state_holder(const struct eb_state *state)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	struct eb_state now = *state;

	now.began_ns = 0; /* the lock may be newer than the request */
	if (list_locks(&now, &locks, NULL) < 0 || locks.count == 0)
		return NULL;
	return eb_lock_info_format(&locks.items[0], state->path);
}

void eb_state_expire_locks(const struct eb_state *state, int64_t max_age_ms)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	int64_t now_ms = eb_wall_ns() / EB_NS_PER_MS;

	if (max_age_ms == 0 || list_locks(state, &locks, NULL) < 0)
		return;
	for (size_t i = 0; i < locks.count; i++) {
		const struct eb_lock *lock = &locks.items[i];
		int64_t age_ms = now_ms - lock->since_ns / EB_NS_PER_MS;

		if (lock->kind == EB_LOCK_TOTAL && age_ms > max_age_ms &&
		    break_lock(state, lock, "serve --max-lock-age", NULL) == 0)
			eb_log(EB_LOG_WARNING, "freed the lock %s on %s in %s: it was %s old",
			       lock->id, lock->name.text, eb_store_namespace(state->store),
			       eb_text_duration(age_ms).text);
	}
}
