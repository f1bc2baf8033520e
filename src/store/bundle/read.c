#include "store/bundle/read.h"

#include <errno.h>

#include "base/parallel.h"
#include "chunk/cut.h"
#include "store/bundle/snapshot.h"
#include "store/format/protobuf.h"

#define THREADS 8

void eb_stored_tree_clear(struct eb_stored_tree *stored)
{
	eb_entry_clear(&stored->entry);
	eb_tree_clear(&stored->tree);
	*stored = (struct eb_stored_tree){ 0 };
}

int eb_stored_tree_load(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
			const struct eb_generation *generation, int64_t revision,
			struct eb_stored_tree *stored, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf bytes = { 0 };
	struct eb_generation listing = { .root = generation->listing };

	*stored = (struct eb_stored_tree){ .io = io, .name = *name, .revision = revision };
	if (!eb_is_bundle(generation))
		return eb_error_set(err, -ENOTDIR, "that generation is a file's, and no bundle's");
	if (listing.root.size > EB_LISTING_BYTES_MAX)
		return eb_record_refuse(err, EB_E_CORRUPT, "listing");
	eb_generation_copy(&stored->entry.generation, generation);

	EB_AUTO(eb_reader_close)
	struct eb_reader *reader = eb_reader_new(io, name, &listing, revision);
	size_t size = (size_t)listing.root.size;
	ssize_t got = eb_reader_read(ctx, reader, eb_buf_reset(&bytes, size), size, 0, err);

	return got < 0 ? (int)got
		       : eb_listing_decode(eb_span_of(bytes.data, size), &stored->tree, err);
}

/* Returns 1 to be tried again. */
static int try_read(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
		    struct eb_stored_tree *stored, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_snapshot_clear) struct eb_snapshot snapshot = { 0 };
	int r = eb_name_state_read(ctx, io->meta, name, &state, err);

	if (r == 0)
		r = eb_require_entry(&state, err);
	if (r == 0 && !S_ISDIR(state.entry.mode))
		r = eb_error_set(err, -ENOTDIR, "it is not a directory");
	if (r < 0)
		return r;

	/* Nothing else has changed it since its publication began, so there is no need to wait. */
	if (state.publication.bundle == state.entry.directory &&
	    eb_is_bundle(&state.entry.generation)) {
		r = eb_stored_tree_load(ctx, io, name, &state.entry.generation, state.revision,
					stored, err);
	} else {
		r = eb_snapshot_read(ctx, io->meta, &state, false, &snapshot, err);
		if (r == 0 && snapshot.unsettled)
			return eb_await_publication(ctx, io->meta, state.publication,
						    state.publication.bundle, err);
		*stored = (struct eb_stored_tree){ io,	  *name,	 state.revision,
						   { 0 }, snapshot.tree, true };
		snapshot.tree = (struct eb_tree){ 0 };
	}
	eb_entry_clear(&stored->entry);
	eb_entry_copy(&stored->entry, &state.entry);
	return r == EB_E_COMPACTED ? 1 : r;
}

int eb_stored_tree_read(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
			struct eb_stored_tree *stored, struct eb_error *err)
{
	int r = 0;

	*stored = (struct eb_stored_tree){ 0 };
	while ((r = try_read(ctx, io, name, stored, err)) > 0)
		eb_stored_tree_clear(stored);
	for (size_t i = 0; r == 0 && i < stored->tree.count; i++)
		if (!stored->tree.items[i].mode)
			r = eb_error_wrap(err, eb_record_refuse(err, EB_E_CORRUPT, "entry"), "%s",
					  stored->tree.items[i].path);
	return r;
}

int eb_stored_tree_published(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			     struct eb_stored_tree *published, struct eb_error *err)
{
	*published = (struct eb_stored_tree){ 0 };
	if (!stored->is_live || !eb_is_bundle(&stored->entry.generation))
		return 0;
	return eb_stored_tree_load(ctx, stored->io, &stored->name, &stored->entry.generation,
				   stored->revision, published, err);
}

int eb_stored_tree_object(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			  struct eb_object_type *object, struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree published = { 0 };
	int r = eb_stored_tree_published(ctx, stored, &published, err);

	*object = stored->is_live ? published.tree.object : stored->tree.object;
	return r;
}

struct eb_reader *eb_stored_tree_open(const struct eb_stored_tree *stored, size_t index)
{
	const struct eb_tree_item *item = &stored->tree.items[index];
	struct eb_generation file = { .root = item->root, .number = item->generation };
	struct eb_name name = stored->name;

	if (stored->is_live)
		(void)eb_name_make(stored->tree.items[item->parent].directory, item->name, &name,
				   NULL);
	return eb_reader_new(stored->io, &name, &file, stored->revision);
}

/* A job is one large file, or a batch of small ones. */
struct visit {
	const struct eb_ctx *ctx;
	const struct eb_stored_tree *stored;
	eb_file_visitor *visitor;
	void *context;
	size_t *starts; /* of each job, and then the end */
	size_t start_count;
};

static bool is_small(const struct eb_tree_item *item)
{
	return item->root.size <= EB_CHUNK_MIN && !eb_ref_is_manifest(&item->root);
}

static int visit_files(size_t job, void *context, struct eb_error *err)
{
	const struct visit *visit = context;
	const struct eb_stored_tree *stored = visit->stored;
	const struct eb_tree_item *items = stored->tree.items;
	struct eb_source source = { .io = stored->io,
				    .name = stored->name,
				    .revision = stored->revision };
	struct eb_cached *chunks[EB_CONTENT_BATCH] = { 0 };
	struct eb_chunk_ref refs[EB_CONTENT_BATCH];
	size_t count = 0;

	for (size_t i = visit->starts[job]; i < visit->starts[job + 1]; i++)
		if (items[i].root.size > 0 && is_small(&items[i]))
			refs[count++] = items[i].root;

	/* Any other failure is met again below, where the file is known. */
	int r = count ? eb_content_get(visit->ctx, &source, refs, count, chunks, err) : 0;

	r = eb_unanswered(r) ? r : 0;
	for (size_t i = visit->starts[job]; r == 0 && i < visit->starts[job + 1]; i++) {
		EB_AUTO(eb_reader_close)
		struct eb_reader *reader =
			S_ISREG(items[i].mode) ? eb_stored_tree_open(stored, i) : NULL;

		r = reader ? visit->visitor(i, reader, visit->context, err) : 0;
		if (r < 0)
			eb_error_wrap(err, r, "%s", items[i].path);
	}
	eb_content_release(stored->io, chunks, count);
	return r;
}

int eb_stored_tree_each_file(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			     eb_file_visitor *visit, void *context, struct eb_error *err)
{
	struct visit work = { ctx, stored, visit, context, NULL, 0 };

	for (size_t i = 0; i < stored->tree.count; i++)
		if (i == 0 || i - work.starts[work.start_count - 1] == EB_CONTENT_BATCH ||
		    !is_small(&stored->tree.items[i - 1]))
			EB_PUSH(work.starts, work.start_count, i);
	EB_PUSH(work.starts, work.start_count, stored->tree.count);

	int r = eb_parallel(ctx, work.start_count - 1, THREADS, visit_files, &work, err);

	free(work.starts);
	return r;
}
