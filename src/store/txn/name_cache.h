/* name_cache.h - the last few lookups. Safe from any thread.
 *
 * A change that follows a lookup can skip its own read, because it compares all that it relies on.
 * The names also hint at which file a temporary is about to replace.
 */
#pragma once
#include "store/txn/name_state.h"

struct eb_recent *eb_recent_new(void);
void eb_recent_free(struct eb_recent *recent);

/* Takes over the slot, leaving it empty. */
void eb_recent_remember(struct eb_meta *meta, struct eb_slot *slot);

/* False unless the name was read a moment ago. Taking also ends the read's use for others. */
bool eb_recent_peek(struct eb_meta *meta, const struct eb_name *name, struct eb_slot *slot);
bool eb_recent_take(struct eb_meta *meta, const struct eb_name *name, struct eb_slot *slot);

/* Names lately looked up in a directory, the latest first. Returns how many. */
size_t eb_recent_names(struct eb_meta *meta, uint64_t directory, struct eb_name *names,
		       size_t capacity);

/* Reads a slot for a plan, perhaps from a recent lookup, and compares its entry and history. */
int eb_plan_slot(struct eb_mutation *plan, const struct eb_name *name, struct eb_slot *slot,
		 struct eb_error *err);
