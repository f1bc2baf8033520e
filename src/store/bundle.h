/* bundle.h - save a whole tree as one generation of a bundle, or bring an old one back.
 *
 * A bundle is a directory whose entry has a generation. bundle/publication.h argues why nobody sees
 * a part of a change.
 */
#pragma once
#include "store/bundle/content.h"
#include "store/file.h"

/* Makes the name exactly that tree. A tree that is there already makes no generation. The save's
 * kind is not EB_SAVE_FILE. Parents are made as by eb_path_save_make_parents(). */
int eb_bundle_save(const struct eb_ctx *ctx, struct eb_store *store, struct eb_path_save *to,
		   const struct eb_tree_source *source, struct eb_entry *entry,
		   struct eb_error *err);

/* The same for a generation that the name retains. Sends no chunk. */
int eb_bundle_restore(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_save *save,
		      const struct eb_generation *old, int64_t revision, struct eb_entry *entry,
		      struct eb_error *err);

/* Follows links. With a `ref` of all zeros, any directory as it is now. Clear it either way. */
int eb_path_tree(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		 struct eb_generation_ref ref, struct eb_stored_tree *stored, struct eb_error *err);

/* Reads the files of a stored tree, which must outlive the source. */
struct eb_tree_source eb_tree_source_of(struct eb_stored_tree *stored);
