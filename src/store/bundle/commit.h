/* commit.h - make a stored tree the next generation of a bundle. */
#pragma once
#include "store/bundle/snapshot.h"
#include "store/tree/publish.h"
#include "store/write/upload.h"

/* Borrows all that it points to. */
struct eb_bundle_commit {
	const struct eb_save *save;
	const struct eb_tree *tree;
	const struct eb_generation *content; /* its root, listing and added bytes */

	/* What keeps the chunks from the collector. Either may be NULL. */
	struct eb_upload *upload;
	const struct eb_generation *base; /* else EB_UPLOAD_UNSURE */

	struct eb_snapshot *read_ahead; /* as in struct eb_publication */

	bool changed;	/* set unless the bundle was like that already */
	bool has_holds; /* set if those of its files need reconciling */
};

int eb_bundle_commit(const struct eb_ctx *ctx, struct eb_meta *meta,
		     struct eb_bundle_commit *commit, struct eb_entry *entry, struct eb_error *err);
