/* name_cache.h - the last few lookups. Safe from any thread.
 *
 * A change that follows a lookup can skip its own read, because it compares all that it relies on.
 * The names also hint at which file a temporary is about to replace.
 */
#pragma once
#include "store/txn/name_state.h"

struct eb_name_cache *eb_name_cache_new(void);
void eb_name_cache_free(struct eb_name_cache *cache);

/* Takes over the state, leaving it empty. */
void eb_name_cache_remember(struct eb_meta *meta, struct eb_name_state *state);

/* The same for a state that was read whatever was being published, and is dropped if something was.
 */
void eb_name_cache_offer(struct eb_meta *meta, struct eb_name_state *state);
eb_name_taker eb_name_cache_take_in;

/* eb_name_state_read(), unless the context can do with a read that is remembered. */
int eb_name_look(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		 struct eb_name_state *state, struct eb_error *err);

bool eb_name_cache_peek_since(struct eb_meta *meta, const struct eb_name *name, int64_t since_ns,
			      struct eb_name_state *state);

/* False unless the name was read a moment ago. */
bool eb_name_cache_peek(struct eb_meta *meta, const struct eb_name *name,
			struct eb_name_state *state);

/* Names lately looked up in a directory, the latest first. Returns how many. */
size_t eb_name_cache_names(struct eb_meta *meta, uint64_t directory, struct eb_name *names,
			   size_t capacity);

/* Reads a name's state, perhaps from the cache, and compares its entry and history. */
int eb_plan_name(struct eb_mutation *mutation, const struct eb_name *name,
		 struct eb_name_state *state, struct eb_error *err);

/* Has the mutation read the name after its writes, for a change that is likely to follow. Call it
 * last. */
void eb_plan_read_back(struct eb_mutation *mutation, const struct eb_name *name);

/* The same for a new name and for the one that it is likely to be renamed over. False, having added
 * nothing, if it looks like the temporary of no recent name. */
bool eb_plan_read_for_rename(struct eb_mutation *mutation, const struct eb_name *name);
