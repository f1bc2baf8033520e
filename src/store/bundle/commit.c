#include "store/bundle/commit.h"

#include <errno.h>

#include "store/bundle/publication.h"
#include "store/format/sealed.h"
#include "store/tree/create.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

struct committing {
	struct eb_bundle_commit *commit;
	struct eb_publication publication;
	struct eb_entry entry;
};

static int require_base(struct eb_mutation *mutation, const struct eb_name_state *state,
			const struct eb_generation *base, struct eb_error *err)
{
	EB_CLEANUP(eb_generation_clear) struct eb_generation found = { 0 };
	int r = eb_find_generation(mutation->ctx, mutation->meta, state, base->number, &found,
				   &(int64_t){ 0 }, err);

	eb_keep_generation(mutation, state, &found);
	return r == -ENOENT || (r == 0 && !eb_same_bytes(&found.root, &base->root))
		       ? EB_UPLOAD_UNSURE
		       : r;
}

static bool changes_nothing(const struct committing *committing, const struct eb_entry *current)
{
	const struct eb_bundle_commit *commit = committing->commit;

	return committing->publication.steps.count == 0 && !commit->save->extra.plan &&
	       current->mode == commit->tree->items[0].mode &&
	       eb_same_bytes(&current->generation.listing, &commit->content->listing);
}

static int plan_top(struct eb_mutation *mutation, struct committing *committing,
		    struct eb_name_state *state, uint64_t *freed, struct eb_error *err)
{
	const struct eb_bundle_commit *commit = committing->commit;
	struct eb_entry *entry = &committing->entry;

	if (!entry->mode) {
		*entry = eb_entry_new(S_IFDIR);
		entry->directory = eb_plan_directory(mutation, state);
		eb_put_touched(&mutation->ns->keys, &mutation->txn, state->name.directory);
	}
	entry->mode = commit->tree->items[0].mode;
	return eb_plan_next_generation(mutation, state, commit->save, commit->content, entry, freed,
				       err);
}

static int plan_commit(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct committing *committing = context;
	struct eb_bundle_commit *commit = committing->commit;
	const struct eb_save *save = commit->save;
	uint64_t freed = 0;
	int r = eb_plan_name(mutation, &save->name, &state, err);

	if (r == 0)
		r = eb_require_savable(mutation, &state, save, err);
	if (r == 0)
		r = eb_publication_check(mutation, &committing->publication, &state, err);
	if (r < 0)
		return r;
	eb_entry_clear(&committing->entry);
	eb_entry_copy(&committing->entry, &state.entry);
	commit->changed = !changes_nothing(committing, &state.entry);
	if (!commit->changed) {
		eb_plan_end_pending(mutation, &state);
		return 0;
	}
	r = commit->base ? require_base(mutation, &state, commit->base, err) : 0;
	if (r == 0 && commit->upload)
		r = eb_upload_plan(commit->upload, mutation, err);
	if (r == 0 && save->extra.plan)
		r = save->extra.plan(mutation, save->extra.context, err);
	if (r == 0)
		r = plan_top(mutation, committing, &state, &freed, err);
	if (r == 0)
		r = eb_publication_plan(mutation, &committing->publication, &committing->entry,
					&freed, err);
	if (r == 0 && freed > 0)
		eb_hint_garbage(mutation, freed);
	return r < 0 ? r : eb_plan_admit(mutation, err);
}

int eb_bundle_commit(const struct eb_ctx *ctx, struct eb_meta *meta,
		     struct eb_bundle_commit *commit, struct eb_entry *entry, struct eb_error *err)
{
	struct committing committing = {
		.commit = commit,
		.publication = { .wanted = commit->tree,
				 .fence = &commit->save->fence,
				 .read_ahead = commit->read_ahead,
				 .guards_states = commit->save->guard != EB_GUARD_NOTHING },
	};
	int r = eb_mutate_entry(ctx, meta, plan_commit, &committing, &committing.entry, entry, err);

	if (r == 0 && commit->changed)
		eb_publication_complete(ctx, meta, &committing.publication, entry->revision);
	commit->has_holds = r == 0 && commit->changed && committing.publication.has_holds;
	eb_publication_clear(&committing.publication);
	return r;
}
