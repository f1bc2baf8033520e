/* state.h - lock, unlock and delete a state as Terraform's http backend means them.
 *
 * Clients repeat a request whose answer they missed, so each of these may be done twice. Where
 * one gives EB_E_LOCKED, eb_state_holder() says who is in the way.
 */
#pragma once
#include "base/text.h"
#include "server/overlap_policy.h"
#include "store/read/reader.h"
#include "store/store.h"

/* Which generation a request read or saved. All zeros is none. */
struct eb_served {
	uint64_t number;
	uint64_t id;
};

struct eb_state {
	const struct eb_ctx *ctx;
	int64_t began_ns; /* of the request */
	struct eb_store *store;
	const char *path;
	const char *lock_id; /* the lock that the client says it holds, or NULL */
	const char *author;
	struct eb_sighting *seen; /* by the connection; reads and saves update it */
	bool proxied;
	const char *message;  /* or NULL */
	const char *if_match; /* the headers, or NULL */
	const char *if_none_match;
};

#define EB_STATE_READS_ONCE(state) EB_CTX_READS_SINCE((state)->ctx, (state)->began_ns)

/* Follows symbolic links, so that the state is the file that a mount would open. */
int eb_state_resolve(const struct eb_state *state, bool make_parents, struct eb_name *name,
		     struct eb_error *err);

/* Requires the client's lock if it names one, and no lock otherwise. Points into *state. */
struct eb_lock_fence eb_state_fence(const struct eb_state *state);

struct eb_short_text eb_etag_of(uint64_t generation_id);
bool eb_etag_matches(const char *header, uint64_t generation_id);
bool eb_state_is_conditional(const struct eb_state *state);

/* EB_E_CONFLICT unless the request's conditions hold for this generation, which is 0 for none. */
int eb_state_check_conditions(const struct eb_state *state, uint64_t generation_id,
			      struct eb_error *err);

/* Checks them for the current generation, and gives its id; 0 if there are none, or no file. */
int eb_state_expected(const struct eb_state *state, uint64_t *generation_id, struct eb_error *err);

/* -ENOENT only if the state is gone. While a mount may be replacing it, this waits a moment, and
 * then gives EB_E_CONTENDED. */
int eb_state_open(const struct eb_state *state, struct eb_reader **reader, struct eb_error *err);

/* Refuses a run whose save is sure to fail, such as one of a state over `max_size`. */
int eb_state_lock(const struct eb_state *state, struct eb_span info, uint64_t max_size,
		  struct eb_error *err);

/* With no id in the info or the state, as from Terraform's force-unlock, it frees any lock. */
int eb_state_unlock(const struct eb_state *state, struct eb_span info, struct eb_error *err);

/* Releases the sender's own lock with no read, if the store remembers it on the path. Returns 1 if
 * it did, and 0 if the request is for eb_state_unlock(). */
int eb_state_unlock_known(const struct eb_state *state, struct eb_span info, struct eb_error *err);

/* The store may be NULL. */
int eb_state_delete(const struct eb_state *state, struct eb_error *err);

/* Lock-info JSON, which the caller frees; NULL if nobody holds the state any more. */
char *eb_state_holder(const struct eb_state *state);

/* Frees the locks taken over HTTP that are older than this, on one path or with NULL on all. */
void eb_state_expire_locks(const struct eb_state *state, int64_t max_age_ms);
