/* content.h - store the files of a tree and its listing, on the way to a bundle's next generation.
 *
 * That generation's root lists the listing and every file, so whatever keeps, checks or copies a
 * file's chunks does the same for a bundle's.
 */
#pragma once
#include "store/bundle/read.h"
#include "store/write/upload.h"

/* A tree whose files have yet to be read. */
struct eb_tree_source {
	const struct eb_tree *tree; /* its roots do not count */

	/* Lends a file to the sink. Called on several threads at once. */
	int (*read)(const struct eb_ctx *ctx, size_t index, eb_sink *sink, void *sink_context,
		    void *context, struct eb_error *err);

	/* Called once all are read, to refuse a tree that has changed meanwhile. May be NULL. */
	int (*check)(void *context, struct eb_error *err);
	void *context;

	bool sets_object; /* else the bundle keeps the kind and type that it has */
};

struct eb_bundle_content {
	struct eb_upload *upload;
	struct eb_tree tree;
	struct eb_generation generation; /* its root, listing and added bytes */
};

/* Sends only what `base`, which may be all zeros, does not have. Clear the content either way. */
int eb_bundle_content_store(const struct eb_ctx *ctx, struct eb_io *io,
			    const struct eb_tree_source *source, const struct eb_stored_tree *base,
			    struct eb_bundle_content *content, struct eb_error *err);

/* Stamps every chunk, as eb_upload_secure() does. */
int eb_bundle_content_secure(const struct eb_ctx *ctx, struct eb_io *io,
			     struct eb_bundle_content *content, struct eb_error *err);
void eb_bundle_content_clear(struct eb_bundle_content *content);
