/* unlink.h - take one name away, with or without its history. names.h reconciles its holds. */
#pragma once
#include "store/txn/name_state.h"

enum eb_remove_flags {
	EB_REMOVE_FILE = 1 << 0,       /* anything but a directory; else -EISDIR */
	EB_REMOVE_DIRECTORY = 1 << 1,  /* an empty one; else -ENOTDIR or -ENOTEMPTY */
	EB_REMOVE_PURGE = 1 << 2,      /* history too, even if only history is left */
	EB_REMOVE_MAY_RETURN = 1 << 3, /* it may be a step of an editor's save, so the name keeps
					  its note, and for a while its holds (presence.h) */
	EB_REMOVE_WHEN_FREE = 1 << 4,  /* a held file is marked to go with its last hold */
	EB_REMOVE_BUNDLE = 1 << 5, /* with all that is in it, in one step: see bundle/remove.h */
};

struct eb_unlink {
	const struct eb_name *name;
	unsigned flags;
	const struct eb_lock_fence *fence;
	uint64_t generation_id; /* of the current generation, else EB_E_CONFLICT; 0: any */
	bool if_pending;	/* -ENOENT unless its deletion is pending */
	struct eb_extra_plan extra;
	bool has_holds; /* set if the name's holds need reconciling */

	/* For EB_REMOVE_BUNDLE. A bundle is only removed, even if it is to be purged. */
	int (*plan_contents)(struct eb_mutation *mutation, const struct eb_name_state *state,
			     void *context, struct eb_error *err);
	void *contents_context;
	bool purge_is_due;
};

/* `out` gets what was removed, with the revision of its removal. EB_E_HELD names the holders. */
int eb_unlink(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_unlink *request,
	      struct eb_entry *out, struct eb_error *err);

/* Deletes the histories of the removed names in a directory, and under them. */
int eb_purge_removed(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		     struct eb_error *err);

/* Puts back a file that eb_remove() returned, with the same generation, unless the name has been
 * used since (EB_E_CONFLICT). For a tool that unlinks its target and then fails to write the new
 * one. */
int eb_undo_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		   const struct eb_entry *removed, struct eb_entry *out, struct eb_error *err);

/* EB_E_HELD if a held bundle would lose the name. Or `rm -r` on a mount would empty one, and only
 * then be refused. */
int eb_respect_bundles_holds(struct eb_mutation *mutation, const struct eb_name_state *state,
			     struct eb_error *err);

/* The state's directory has no entry and no claim; the mutation then ends the directory. */
int eb_plan_end_directory(struct eb_mutation *mutation, const struct eb_name_state *state,
			  struct eb_error *err);

/* The same, for a caller that sees to it that the directory is empty. */
void eb_plan_forget_directory(struct eb_mutation *mutation, uint64_t directory);

/* The writes of a removal that has passed its checks: the first for each name, and the second once
 * for their directory. `request` may be NULL. */
void eb_plan_vacate(struct eb_mutation *mutation, struct eb_name_state *state, bool purge,
		    const struct eb_unlink *request);
int eb_plan_announce_removal(struct eb_mutation *mutation, uint64_t directory, bool purge,
			     struct eb_error *err);
