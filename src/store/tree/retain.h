/* retain.h - write a name's history, at a cost that does not depend on its length. */
#pragma once
#include "store/txn/name_state.h"

/* Numbers `generation`, and makes it the newest of the state's history, which the caller has
 * vacated and then puts. Plans the writes of all other keys. Adds to *garbage about what that may
 * free. */
int eb_plan_generation(struct eb_mutation *mutation, struct eb_name_state *state,
		       struct eb_generation *generation, uint64_t *garbage, struct eb_error *err);

/* Takes a temporary's generations out of the state's history, which the caller then puts. Those of
 * earlier files of its name stay. Does nothing if the file is no temporary. */
int eb_plan_forget_temporary(struct eb_mutation *mutation, struct eb_name_state *state,
			     int64_t now_ns, struct eb_error *err);

/* Deletes the whole history. Unless etcd is full, its numbers and its directory's id outlast it. */
void eb_plan_purge(struct eb_mutation *mutation, const struct eb_name_state *state);
