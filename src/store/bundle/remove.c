#include "store/bundle/remove.h"

#include <errno.h>

#include "store/bundle/publication.h"

static int plan_contents(struct eb_mutation *mutation, const struct eb_name_state *state,
			 void *context, struct eb_error *err)
{
	int r = eb_publication_check(mutation, context, state, err);

	eb_plan_forget_directory(mutation, state->entry.directory);
	return r < 0 ? r
		     : eb_publication_plan(mutation, context, &state->entry, &(uint64_t){ 0 }, err);
}

int eb_unlink_whole(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_unlink *request,
		    struct eb_entry *out, struct eb_error *err)
{
	static const struct eb_tree nothing;
	EB_CLEANUP(eb_entry_clear) struct eb_entry removed = { 0 };
	EB_CLEANUP(eb_publication_clear)
	struct eb_publication publication = { .wanted = &nothing, .fence = request->fence };

	request->plan_contents = plan_contents;
	request->contents_context = &publication;

	int r = eb_unlink(ctx, meta, request, &removed, err);

	request->contents_context = NULL;
	if (r < 0)
		return r;
	if (eb_is_bundle(&removed.generation))
		eb_publication_complete(ctx, meta, &publication, removed.revision);
	if (request->purge_is_due)
		r = eb_unlink(ctx, meta,
			      &(struct eb_unlink){ .name = request->name,
						   .flags = EB_REMOVE_PURGE,
						   .fence = request->fence },
			      NULL, err);
	/* Whatever has taken the name since is not ours to purge. */
	if (r < 0 && r != -ENOENT)
		return eb_error_wrap(err, EB_E_OUTCOME_UNKNOWN, "removed, but not yet purged");
	if (out)
		eb_entry_copy(out, &removed);
	return 0;
}
