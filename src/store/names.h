/* names.h - remove and rename, and then bring the holds of those names up to date. */
#pragma once
#include "store/txn/mutate.h"

/* `out` gets what was removed, with the revision of its removal. EB_E_HELD names a held file's
 * holders. Removing a holder ends its holds, and completes the deletions that waited for that. */
int eb_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	      unsigned flags, const struct eb_lock_fence *fence, struct eb_entry *out,
	      struct eb_error *err);

/* Removes a file, or by its id a bundle, for good, in one transaction with `extra`. EB_E_CONFLICT
 * unless its current generation has this id, or that is 0. */
int eb_remove_generation(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
			 uint64_t id, const struct eb_lock_fence *fence, struct eb_extra_plan extra,
			 struct eb_error *err);

/* Removes a name and all under it, a bundle in one step, stopping at the first failure. The root
 * itself stays. Files that are held from outside are marked as by EB_REMOVE_WHEN_FREE; they stay,
 * with their directories, and give EB_E_HELD once all else has gone. */
int eb_remove_all(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  bool purge, const struct eb_lock_fence *fence, struct eb_error *err);

/* As rename(2), with its error codes; moving a directory into itself is -EINVAL. A file becomes
 * the next generation of its new name, and its locks and holds go with it. `moved` gets the entry
 * now at `to`; after an exchange, `returned` gets the one now at `from`. */
int eb_rename(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *from,
	      const struct eb_name *to, unsigned flags, const struct eb_lock_fence *fence,
	      struct eb_entry *moved, struct eb_entry *returned, struct eb_error *err);
