/* mutate.h - make a change exactly once.
 *
 * M1  A mutation compares the revision of everything it read, so it lands only on the state it saw.
 * M2  A transaction with a put also compares and advances a leased receipt key. So a second copy
 *     of it fails, and the receipt tells whether the first landed.
 * M3  Before a transaction is declared not to have landed, its receipt is advanced, so that no
 *     copy still on its way can land later.
 * M4  A transaction that only deletes needs no receipt, and so no lease: once it has landed, the
 *     revisions that it compares never come back.
 */
#pragma once
#include "store/space/space.h"

struct eb_name_cache;

struct eb_mutation;

/* Reads a generation that the name retained at `revision`, to tell what its record does not. */
typedef int eb_examiner(const struct eb_ctx *ctx, void *context, const struct eb_name *name,
			const struct eb_generation *generation, int64_t revision,
			struct eb_state_info *info, struct eb_error *err);

/* Waits for the publication of the bundle with this directory id to end, if `directory` lies in
 * that. Returns 1 if it did, and then what was read along with its key is out of date. */
typedef int eb_publication_waiter(const struct eb_ctx *ctx, void *context, uint64_t bundle,
				  uint64_t directory, struct eb_error *err);

/* What changes to names need. The layers of names and holds keep no other state. */
struct eb_meta {
	struct eb_namespace *ns;
	struct eb_space *space;
	struct eb_name_cache *name_cache;
	struct eb_reply *_Atomic first_page; /* of the top directory, until it is listed */

	/* From the layers above. */
	int (*require_inherited_locks)(struct eb_mutation *mutation, struct eb_error *err);
	eb_examiner *examine;
	eb_publication_waiter *await_publication;
	void *io;
};

/* Names whose states are among the results of a call. */
struct eb_asked_names {
	struct eb_name names[2];
	size_t count;
	size_t first; /* of their results */
	int64_t asked_ns;
};

typedef void eb_name_taker(struct eb_meta *meta, const struct eb_reply *reply,
			   const struct eb_asked_names *asked);

/* One try at a change. */
struct eb_mutation {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	struct eb_namespace *ns;
	struct eb_txn txn;
	bool fresh;	 /* reads must come from etcd, not from a recent lookup */
	bool used_cache; /* set by eb_plan_name() */
	int64_t lease;	 /* set by eb_plan_lease() */
	bool admitted;	 /* set by eb_plan_admit() */
	bool upgrades;	 /* it needs this release's format; true at first, except for bookkeeping */
	bool removes;	 /* set by a planner that can do with deletes alone, if etcd is full */
	bool full;	 /* such a planner must put nothing this time */
	bool fenced;	 /* the inherited locks have been required, or do not count */
	bool touches_settings; /* so that no change that was planned before this one can land */
	struct eb_asked_names read_back; /* these two are set by eb_plan_read_back() */
	eb_name_taker *take_in;
};

/* Outside eb_mutate(), for a planner's checks alone. Clear its txn afterwards. */
struct eb_mutation eb_mutation_new(const struct eb_ctx *ctx, struct eb_meta *meta);

/* Reads what it needs and fills in mutation->txn, or refuses. It runs again whenever a compare
 * fails, so it must leave its context fit for that. No writes means that there is nothing to do. */
typedef int eb_planner(struct eb_mutation *mutation, void *context, struct eb_error *err);

/* A feature's own compares and writes, for the transaction of a save or a removal. */
struct eb_extra_plan {
	eb_planner *plan; /* NULL: none */
	void *context;
};

/* Upgrades the namespace if need be, admits the puts, and adds the compares of the inherited locks,
 * the settings and the receipt. `revision`, which may be NULL, gets that of the change.
 *
 * If the reply to a transaction that only deletes is lost, the planner runs again. Should it then
 * find nothing left (-ENOENT), that is success. */
int eb_mutate(const struct eb_ctx *ctx, struct eb_meta *meta, eb_planner *planner, void *context,
	      int64_t *revision, struct eb_error *err);

/* The same for pins and locks, which change no file, so that a read-only store may put them. */
int eb_mutate_bookkeeping(const struct eb_ctx *ctx, struct eb_meta *meta, eb_planner *planner,
			  void *context, int64_t *revision, struct eb_error *err);

/* Hands a planner's entry to the caller, who may not want it, if the change landed. */
int eb_mutate_entry(const struct eb_ctx *ctx, struct eb_meta *meta, eb_planner *planner,
		    void *context, struct eb_entry *planned, struct eb_entry *out,
		    struct eb_error *err);

/* Admits what the mutation has so far as a change. Otherwise its puts count as bookkeeping or as a
 * removal, which are refused later: see eb_priority. */
int eb_plan_admit(struct eb_mutation *mutation, struct eb_error *err);

/* The lease for keys that should vanish with this client. */
int eb_plan_lease(struct eb_mutation *mutation, int64_t *lease, struct eb_error *err);

/* The same for a key that is sure to be deleted, or given to eb_session_discard(). */
int eb_plan_brief_lease(struct eb_mutation *mutation, int64_t *lease, struct eb_error *err);
