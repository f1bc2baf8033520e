/* read.h - the trees of bundles and directories, and the bytes of their files. */
#pragma once
#include "store/format/listing.h"
#include "store/read/reader.h"

/* A tree, and where and when its files were retained. All zeros is empty. */
struct eb_stored_tree {
	struct eb_io *io;
	struct eb_name name;
	int64_t revision;
	struct eb_entry
		entry; /* the top's, if it is a directory now; of an old one, its generation */
	struct eb_tree tree;
	bool is_live; /* it was read from entries, and not from a listing */
};

void eb_stored_tree_clear(struct eb_stored_tree *stored);

/* A directory as it is now, at one revision. */
int eb_stored_tree_read(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
			struct eb_stored_tree *stored, struct eb_error *err);

/* A generation of a bundle that the name retained at `revision`. */
int eb_stored_tree_load(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
			const struct eb_generation *generation, int64_t revision,
			struct eb_stored_tree *stored, struct eb_error *err);

/* The generation of a bundle that was read as it is now. Empty for any other tree. */
int eb_stored_tree_published(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			     struct eb_stored_tree *published, struct eb_error *err);

/* Entries do not have it, so this may read the listing. */
int eb_stored_tree_object(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			  struct eb_object_type *object, struct eb_error *err);

/* A reader of one of its files. It pins nothing, so it needs no right to write. */
struct eb_reader *eb_stored_tree_open(const struct eb_stored_tree *stored, size_t index);

/* Visits each file, on several threads at once. Small ones are fetched many to a call. */
typedef int eb_file_visitor(size_t index, struct eb_reader *reader, void *context,
			    struct eb_error *err);
int eb_stored_tree_each_file(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			     eb_file_visitor *visit, void *context, struct eb_error *err);
