/* name_state.h - all that etcd holds about one name, read at one revision. */
#pragma once
#include "store/format/lock_record.h"
#include "store/txn/mutate.h"

/* What a rename needs to move a lock. */
struct eb_held_lock {
	struct eb_lock lock;
	uint64_t holder; /* the last part of its key */
	int64_t lease;
	int64_t create_revision;
	int64_t mod_revision;
};

/* A publication of a bundle that has yet to reach all its names. All zeros is none. */
struct eb_under_way {
	int64_t revision; /* at which it began */
	uint64_t bundle;  /* its directory; 0 if the record is unreadable */
};

/* `kv` is the key EB_AREA_PUBLICATION, or NULL. */
struct eb_under_way eb_under_way_of(const struct eb_meta *meta, const struct eb_kv *kv);

/* As eb_publication_waiter, and 0 if there is none. */
int eb_await_publication(const struct eb_ctx *ctx, struct eb_meta *meta,
			 struct eb_under_way publication, uint64_t directory, struct eb_error *err);

/* A revision of 0 means that the key is missing. */
struct eb_name_state {
	struct eb_name name;
	int64_t revision; /* of the read */
	int64_t asked_ns; /* before the read, on eb_monotonic_ns()'s clock */
	bool has_parent;

	int64_t entry_revision;
	int entry_status; /* 0, or why the record is unreadable; it is then all zeros */
	struct eb_entry entry;

	int64_t history_revision;
	int history_status;
	struct eb_history history; /* as its record has it */
	struct eb_last last_number;
	struct eb_last last_directory;

	int64_t claim_revision;
	uint64_t claim;

	struct eb_held_lock *locks;
	size_t lock_count;

	bool has_holds; /* it takes part in holds: see hold_edges.h */

	struct eb_under_way publication; /* anywhere in the namespace */
};

/* One step of a path, as a caller remembers it. */
struct eb_path_step {
	struct eb_name name;
	uint64_t inode;
	bool confirmed; /* set if the name still has that inode */
};

#define EB_STEPS_MAX 112
#define EB_STATES_PER_READ 15

void eb_name_state_copy(struct eb_name_state *to, const struct eb_name_state *from);
void eb_name_state_clear(struct eb_name_state *state);

/* Reads from etcd, and refreshes the store's settings and damage marks in the same call. Waits
 * while a publication is changing the name's directory. */
int eb_name_state_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		       struct eb_name_state *state, struct eb_error *err);

/* The same, with the steps of eb_lookup_along(). */
int eb_name_state_read_along(const struct eb_ctx *ctx, struct eb_meta *meta,
			     struct eb_path_step *steps, size_t step_count,
			     const struct eb_name *name, struct eb_name_state *state,
			     struct eb_error *err);

/* Up to EB_STATES_PER_READ names in one call, whatever is being published. Clear them either way.
 */
int eb_name_states_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *names,
			size_t count, struct eb_name_state *states, struct eb_error *err);

/* The same in two halves, as part of another call. Asking returns the index of its first result,
 * which is the settings. Each state to be taken has its name and asked_ns, and is otherwise empty.
 */
size_t eb_name_states_ask(const struct eb_keyspace *keys, struct eb_txn *txn,
			  const struct eb_name *names, size_t count);
int eb_name_states_take(struct eb_meta *meta, const struct eb_reply *reply, size_t first,
			struct eb_name_state *states, size_t count, struct eb_error *err);

/* Checks up to EB_STEPS_MAX steps by themselves. */
int eb_steps_confirm(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_path_step *steps,
		     size_t count, struct eb_error *err);

/* The name's entry and history are still as they were read. */
void eb_keep_name(struct eb_mutation *mutation, const struct eb_name_state *state);

/* Each refuses, or adds the compares that keep its answer true until the mutation lands. */
int eb_require_readable(const struct eb_name_state *state, struct eb_error *err);
int eb_require_entry(const struct eb_name_state *state, struct eb_error *err);
int eb_require_history(const struct eb_name_state *state, struct eb_error *err);
int eb_require_parent(struct eb_mutation *mutation, const struct eb_name_state *state,
		      struct eb_error *err);

/* The name is free, in a directory that exists. */
int eb_require_free(struct eb_mutation *mutation, const struct eb_name_state *state,
		    struct eb_error *err);

/* No claim but `claim`, which the mutation then ends. */
int eb_require_unclaimed(struct eb_mutation *mutation, const struct eb_name_state *state,
			 uint64_t claim, struct eb_error *err);

/* No lock has come or changed since the read. */
void eb_keep_locks(struct eb_mutation *mutation, const struct eb_name_state *state);
const struct eb_held_lock *eb_find_lock(const struct eb_name_state *state, const char *id);
struct eb_key eb_lock_key(const struct eb_meta *meta, const struct eb_name *name, uint64_t holder);

/* Fills in a lock from its key and value; false if the key is no lock's. An unreadable record
 * becomes a total lock whose id is its holder, so that it can be listed and broken. */
bool eb_held_lock_read(const struct eb_meta *meta, const struct eb_kv *kv,
		       struct eb_held_lock *held);

/* True if the name's entry or record keeps these bytes from the collector. */
bool eb_name_retains(const struct eb_name_state *state, const struct eb_chunk_ref *root);

/* A copy of the retained generation of this number, and a revision at which it was retained.
 * -ENOENT says that there is none. */
int eb_find_generation(const struct eb_ctx *ctx, struct eb_meta *meta,
		       const struct eb_name_state *state, uint64_t number,
		       struct eb_generation *generation, int64_t *revision, struct eb_error *err);

/* EB_E_LOCKED, naming the holder. */
int eb_locked_error(const struct eb_lock *holder, struct eb_error *err);

/* Keeps an older generation's chunks from the collector until the mutation lands. */
void eb_keep_generation(struct eb_mutation *mutation, const struct eb_name_state *state,
			const struct eb_generation *found);
