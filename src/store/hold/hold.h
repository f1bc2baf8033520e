/* hold.h - keep a file for as long as others need it.
 *
 * A hold joins two names, the secret's and the holder's, so every kind of save keeps it. While a
 * file is held eb_remove() refuses with EB_E_HELD, and can mark it to go when it is free.
 */
#pragma once
#include "store/tree/hold_edges.h"

struct eb_hold {
	struct eb_name other; /* the holder; among `needs`, the secret */
	struct eb_attribution added;
};

/* The holds on both sides of one name. */
struct eb_holds {
	struct eb_hold *holders;
	size_t holder_count;
	struct eb_hold *needs;
	size_t need_count;
	bool pending; /* it goes when its last hold does */
	bool purge;   /* and takes its history along */
	struct eb_attribution marked;
};

/* The secret is a file or a bundle; the holder is a file or a directory. A hold that is there
 * already is no error. EB_E_HOLD_CYCLE if the secret needs the holder, by any chain of holds;
 * EB_E_CONFLICT if its deletion is pending. */
int eb_hold_add(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		const struct eb_name *holder, struct eb_error *err);

/* Then completes the pending deletions that this frees. -ENOENT if there is no such hold. */
int eb_hold_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		   const struct eb_name *holder, struct eb_error *err);

/* Takes back a pending deletion; -ENOENT if there is none. */
int eb_hold_keep(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		 struct eb_error *err);

/* One read, unless the file was renamed a moment ago. */
int eb_holds_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  struct eb_holds *holds, struct eb_error *err);
void eb_holds_clear(struct eb_holds *holds);

/* The names that are held or pending. The caller frees *names. */
int eb_holds_list(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_name **names,
		  size_t *count, struct eb_error *err);
