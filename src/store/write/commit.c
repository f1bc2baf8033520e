#include "store/write/commit.h"

#include <errno.h>

#include "store/read/pin.h"
#include "store/txn/name_cache.h"

#define SECURINGS_MAX 8

struct commit {
	struct eb_encoder *encoder;
	const struct eb_source *base; /* NULL if nothing depends on it */
	const struct eb_generation *content;
	const struct eb_save *save;
	uint64_t pin;
	struct eb_entry entry;
};

static int require_base(struct eb_mutation *mutation, const struct eb_source *base,
			struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	int r = eb_plan_name(mutation, &base->name, &state, err);

	return r < 0 || eb_name_retains(&state, &base->root) ? r : EB_UPLOAD_UNSURE;
}

static int plan_commit(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct commit *commit = context;
	int r = eb_plan_name(mutation, &commit->save->name, &state, err);

	if (r < 0)
		return r;

	bool is_new = state.entry_revision == 0;
	bool base_is_safe = !commit->base || eb_name_retains(&state, &commit->base->root);

	r = eb_plan_publish(mutation, &state, commit->save, commit->content, &commit->entry, err);
	if (r == 0 && !base_is_safe)
		r = require_base(mutation, commit->base, err);
	if (r == 0)
		r = eb_upload_plan(commit->encoder->upload, mutation, err);
	if (r == 0 && commit->pin)
		r = eb_plan_pin(mutation, &commit->content->root, commit->pin, err);
	if (r != 0 || (is_new && eb_plan_read_for_rename(mutation, &commit->save->name)))
		return r;
	/* A rename, or the lock's next save or its release, is likely to follow. */
	if (commit->save->claim || commit->save->fence.lock_count > 0)
		eb_plan_read_back(mutation, &commit->save->name);
	return r;
}

static int secure_chunks(const struct eb_ctx *ctx, struct commit *commit, struct eb_error *err)
{
	size_t count = 0;
	EB_AUTO_FREE struct eb_id *ids = eb_layout_chunks(&commit->encoder->layout, &count);

	commit->base = NULL;
	return eb_upload_secure(ctx, commit->encoder->upload, ids, count, err);
}

static int run_commit(const struct eb_ctx *ctx, struct commit *commit, struct eb_entry *entry,
		      struct eb_error *err)
{
	for (int i = 0; i < SECURINGS_MAX; i++) {
		int r = eb_mutate_entry(ctx, commit->encoder->io->meta, plan_commit, commit,
					&commit->entry, entry, err);

		if (r != EB_UPLOAD_UNSURE)
			return r;
		r = secure_chunks(ctx, commit, err);
		if (r < 0)
			return r;
	}
	return eb_error_set(
		err, -ETIMEDOUT,
		"the connection to etcd keeps breaking; no file was changed; try again");
}

int eb_commit(const struct eb_ctx *ctx, struct eb_encoder *encoder, const struct eb_source *base,
	      const struct eb_generation *content, const struct eb_save *save,
	      struct eb_entry *entry, struct eb_reader **reader, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry saved = { 0 };
	struct eb_io *io = encoder->io;
	const struct eb_chunk_ref *root = &content->root;
	bool is_large = root->size > EB_UNPINNED_MAX || eb_ref_is_manifest(root);
	struct commit commit = {
		.encoder = encoder,
		.base = atomic_load(&encoder->borrowed) ? base : NULL,
		.content = content,
		.save = save,
		.pin = reader && is_large && !save->closes ? eb_new_number() : 0,
	};
	int r = run_commit(ctx, &commit, &saved, err);

	if (r == EB_E_OUTCOME_UNKNOWN)
		eb_pin_drop(io, commit.pin);
	if (r < 0)
		return r;
	eb_upload_committed(encoder->upload);
	if (commit.pin)
		eb_pin_keep(io, root, commit.pin);
	if (reader) {
		*reader = eb_reader_new(io, &save->name, &saved.generation, saved.revision);
		eb_reader_adopt(*reader, &encoder->layout,
				is_large && save->closes ? eb_pin_later(io, root) : commit.pin);
	}
	if (entry)
		eb_entry_copy(entry, &saved);
	return 0;
}
