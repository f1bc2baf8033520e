#include "store/bundle.h"

#include <errno.h>

#include "base/parallel.h"
#include "store/bundle/commit.h"
#include "store/bundle/publication.h"
#include "store/hold/reconcile.h"
#include "store/tree/path.h"
#include "store/txn/name_cache.h"

#define UPLOADS_MAX 3
#define SECURINGS_MAX 8

/* Beside the steps of a few files. */
#define CHUNKS_IN_COMMIT 16

static int commit_and_reconcile(const struct eb_ctx *ctx, struct eb_store *store,
				struct eb_bundle_commit *commit, struct eb_entry *entry,
				struct eb_error *err)
{
	int r = eb_bundle_commit(ctx, store->meta, commit, entry, err);

	if (commit->has_holds)
		(void)eb_holds_reconcile(ctx, store->meta, &(int64_t){ 0 }, NULL);
	return r;
}

/* The name's newest generation, if that is a bundle's and can be read. */
static int load_base(const struct eb_ctx *ctx, struct eb_store *store,
		     const struct eb_path_save *to, struct eb_stored_tree *base,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	const struct eb_name *name = &to->save.name;

	if (to->parents_missing)
		return 0;

	int r = eb_name_cache_peek(store->meta, name, &state)
			? 0
			: eb_name_state_read(ctx, store->meta, name, &state, err);

	if (r < 0 || state.history.count == 0 || !eb_is_bundle(state.history.generations))
		return r;
	r = eb_stored_tree_load(ctx, store->io, name, state.history.generations, state.revision,
				base, err);
	if (r < 0)
		eb_stored_tree_clear(base);
	if (!eb_is_bundle(
		    &state.entry.generation)) /* it was removed, and a new one starts afresh */
		base->tree.object = (struct eb_object_type){ 0 };
	return eb_unanswered(r) ? r : 0;
}

static int commit_content(const struct eb_ctx *ctx, struct eb_store *store,
			  struct eb_bundle_commit *commit, struct eb_bundle_content *content,
			  struct eb_entry *entry, struct eb_error *err)
{
	for (int i = 0; i < SECURINGS_MAX; i++) {
		int r = commit_and_reconcile(ctx, store, commit, entry, err);

		if (r == 0 && commit->changed)
			eb_upload_committed(content->upload);
		/* Even an unchanged tree may bring chunks that repair damaged ones. */
		else if (r == 0)
			r = eb_upload_flush(ctx, content->upload, 0, err);
		if (r != EB_UPLOAD_UNSURE)
			return r;
		commit->base = NULL;
		r = eb_bundle_content_secure(ctx, store->io, content, err);
		if (r < 0)
			return r;
	}
	return eb_error_set(
		err, -ETIMEDOUT,
		"the connection to etcd keeps breaking; nothing was changed; try again");
}

/* A commit that leaves its steps for later has room for the last chunks. */
static bool takes_steps(const struct eb_tree *old, const struct eb_tree *next)
{
	EB_CLEANUP(eb_steps_clear) struct eb_steps steps = eb_steps_between(old, next, false);

	return steps.count > EB_STEPS_AT_ONCE_MAX;
}

struct preparation {
	const struct eb_ctx *ctx;
	struct eb_store *store;
	const struct eb_name *name;
	const struct eb_tree_source *source;
	const struct eb_stored_tree *base;
	struct eb_bundle_content *content;
	struct eb_snapshot *live;
};

/* The live tree takes a round trip for each level, so it is read while the files are sent. */
static int prepare(size_t job, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	const struct preparation *work = context;
	struct eb_meta *meta = work->store->meta;

	if (job == 0)
		return eb_bundle_content_store(work->ctx, work->store->io, work->source, work->base,
					       work->content, err);
	if (eb_name_cache_peek_since(meta, work->name, 0, &state) && S_ISDIR(state.entry.mode) &&
	    eb_snapshot_read(work->ctx, meta, &state, true, work->live, NULL) < 0)
		eb_snapshot_clear(work->live);
	return 0;
}

static int try_save(const struct eb_ctx *ctx, struct eb_store *store, struct eb_path_save *to,
		    const struct eb_tree_source *source, const struct eb_stored_tree *base,
		    struct eb_entry *entry, struct eb_error *err)
{
	EB_CLEANUP(eb_bundle_content_clear) struct eb_bundle_content content = { 0 };
	EB_CLEANUP(eb_snapshot_clear) struct eb_snapshot live = { 0 };
	struct preparation work = { ctx, store, &to->save.name, source, base, &content, &live };
	size_t jobs = base->tree.count ? 2 : 1;
	int r = eb_parallel(ctx, jobs, jobs, prepare, &work, err);
	struct eb_bundle_commit commit = {
		.save = &to->save,
		.tree = &content.tree,
		.content = &content.generation,
		.upload = content.upload,
		.base = base->tree.count ? &base->entry.generation : NULL,
		.read_ahead = &live,
	};

	if (r == 0 && !takes_steps(&base->tree, &content.tree))
		r = eb_upload_flush(ctx, content.upload, CHUNKS_IN_COMMIT, err);
	if (r == 0)
		r = eb_upload_end(ctx, content.upload, err);
	if (r == 0)
		r = eb_path_save_make_parents(ctx, store, to, err);
	return r < 0 ? r : commit_content(ctx, store, &commit, &content, entry, err);
}

int eb_bundle_save(const struct eb_ctx *ctx, struct eb_store *store, struct eb_path_save *to,
		   const struct eb_tree_source *source, struct eb_entry *entry,
		   struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree base = { 0 };
	struct eb_tree tree = *source->tree; /* borrowed */
	struct eb_tree_source typed = *source;
	int r = load_base(ctx, store, to, &base, err);

	if (!source->sets_object)
		tree.object = base.tree.object;
	typed.tree = &tree;
	to->save.attributes.mode = source->tree->items[0].mode & ACCESSPERMS;
	for (int i = 0; i < UPLOADS_MAX && (i == 0 ? r == 0 : r == EB_E_CHUNKS_LOST); i++) {
		r = try_save(ctx, store, to, &typed, &base, entry, err);
		eb_stored_tree_clear(&base);
	}
	return r;
}

int eb_bundle_restore(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_save *save,
		      const struct eb_generation *old, int64_t revision, struct eb_entry *entry,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree stored = { 0 };
	struct eb_generation content = { .root = old->root, .listing = old->listing };
	struct eb_bundle_commit commit = {
		.save = save, .tree = &stored.tree, .content = &content, .base = old
	};
	int r = eb_stored_tree_load(ctx, store->io, &save->name, old, revision, &stored, err);

	if (r == 0)
		r = commit_and_reconcile(ctx, store, &commit, entry, err);
	if (r == EB_UPLOAD_UNSURE)
		return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_GENERATION,
				       "that generation is no longer retained");
	return r;
}

int eb_path_tree(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		 struct eb_generation_ref ref, struct eb_stored_tree *stored, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	const struct eb_generation *found = NULL;
	struct eb_name name;

	if (!ref.number && !ref.tag && !ref.at_ns) {
		int r = eb_resolve(ctx, store->meta, path, EB_RESOLVE_FOLLOW, &name, err);

		return r < 0 ? r : eb_stored_tree_read(ctx, store->io, &name, stored, err);
	}

	int r = eb_path_history(ctx, store, path, &name, &history, err);

	if (r == 0)
		r = eb_history_select(&history, ref, &found, err);
	return r < 0 ? r
		     : eb_stored_tree_load(ctx, store->io, &name, found, history.revision, stored,
					   err);
}

static int read_stored(const struct eb_ctx *ctx, size_t index, eb_sink *sink, void *sink_context,
		       void *context, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = eb_stored_tree_open(context, index);

	return eb_reader_stream(ctx, reader, sink, sink_context, err);
}

struct eb_tree_source eb_tree_source_of(struct eb_stored_tree *stored)
{
	return (struct eb_tree_source){
		.tree = &stored->tree, .read = read_stored, .context = stored, .sets_object = true
	};
}
