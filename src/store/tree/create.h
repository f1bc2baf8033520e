/* create.h - changes to one name that make no generation: new entries, claims, attributes. */
#pragma once
#include "store/txn/name_state.h"

/* Makes anything but a file from `model` (see eb_entry_new). -EEXIST if the name is taken,
 * EB_E_CLAIMED if it is claimed. A directory takes over the history that lay under a removed one of
 * its name. */
int eb_make(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	    const struct eb_entry *model, struct eb_entry *out, struct eb_error *err);

/* Gives a new directory its id and place. It gets the id of a removed one of its name, so that
 * files in it go on with their histories and numbers. The caller puts the entry and the history. */
uint64_t eb_plan_directory(struct eb_mutation *mutation, struct eb_name_state *state);

/* EB_E_CONFLICT if `inode` is not 0 and the name now has another. */
int eb_set_attributes(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		      uint64_t inode, const struct eb_attributes *change, struct eb_entry *out,
		      struct eb_error *err);

/* A claim reserves a missing name for the file that will be saved there. It ends with that save,
 * on release, or with the store's lease. Fails as eb_make() does if the name is not free. */
int eb_claim(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	     uint64_t *claim, struct eb_error *err);

int eb_claim_release(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		     uint64_t claim, struct eb_error *err);
