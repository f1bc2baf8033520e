/* publish.h - the part of a plan that gives a name its next generation. */
#pragma once
#include "store/tree/save.h"
#include "store/txn/name_state.h"

/* Checks the save against the slot, and adds its compares and puts. Of `content` it takes the
 * root, sketch and added bytes. Replaces the contents of `entry` with the entry to be. The caller
 * sees to it that the root's chunks are stored and safe from collection. */
int eb_plan_publish(struct eb_plan *plan, struct eb_slot *slot, const struct eb_save *save,
		    const struct eb_generation *content, struct eb_entry *entry,
		    struct eb_error *err);

/* Numbers the entry's generation and adds it to the slot's history, in memory, under the
 * namespace's retention. Returns about how many stored bytes that may free. */
uint64_t eb_slot_add_generation(struct eb_store *store, struct eb_slot *slot,
				struct eb_entry *entry);
