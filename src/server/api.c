#include "server/api.h"

#include <errno.h>

#include "history/runs.h"
#include "history/undo.h"
#include "store/tree/path.h"
#include "json/entry.h"

int eb_find_directory(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		      uint64_t *directory, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_name name;
	int r = eb_resolve(ctx, store->meta, path, EB_RESOLVE_FOLLOW, &name, err);

	if (r == 0)
		r = eb_lookup(ctx, store->meta, &name, &entry, err);
	*directory = entry.directory;
	if (r == 0 && !S_ISDIR(entry.mode))
		return eb_error_set(err, -ENOTDIR,
				    "it is not a directory; leave out the last slash");
	return r;
}

char *eb_visible_path(const struct eb_grants *grants, const struct eb_store *store,
		      const char *directory, const struct eb_listed *item)
{
	EB_AUTO_FREE char *path = eb_format("%s%s%s", directory, *directory ? "/" : "", item->name);

	return eb_grants_right(grants, eb_store_namespace(store), path,
			       S_ISDIR(item->entry.mode)) == EB_RIGHT_NONE
		       ? NULL
		       : EB_TAKE(path);
}

struct listing {
	const struct eb_exchange *request;
	json_t *list;
};

static int list_entry(const struct eb_listed *item, void *context, struct eb_error *err)
{
	const struct listing *listing = context;
	const struct eb_exchange *request = listing->request;
	EB_AUTO_FREE char *path =
		eb_visible_path(&request->grants, request->state.store, request->state.path, item);

	(void)err;
	if (path)
		eb_json_entry(eb_json_append(listing->list), path, &item->entry);
	return 0;
}

enum MHD_Result eb_api_list(struct eb_exchange *request)
{
	const struct eb_state *state = &request->state;
	json_auto_t *list = eb_must(json_array());
	uint64_t directory = 0;
	int r = eb_find_directory(state->ctx, state->store, state->path, &directory, &request->err);

	if (r == 0)
		r = eb_list_each(state->ctx, state->store->meta, directory, list_entry,
				 &(struct listing){ request, list }, &request->err);
	return r < 0 ? eb_respond_with_failure(request, r) : eb_respond_with_json(request, list);
}

enum MHD_Result eb_api_history(struct eb_exchange *request)
{
	EB_CLEANUP(eb_file_history_clear) struct eb_file_history file = { 0 };
	const struct eb_state *state = &request->state;
	int r = eb_file_history_read(state->ctx, state->store, state->path, &file, &request->err);

	if (r < 0)
		return eb_respond_with_failure(request, r);

	json_auto_t *list = eb_history_json(&file.history);

	return eb_respond_with_json(request, list);
}

int eb_requested_diff(struct eb_exchange *request, json_t **diff)
{
	char *const *given = request->query.of;
	const struct eb_diff_request asked = { request->state.path, given[EB_PARAMETER_FROM],
					       given[EB_PARAMETER_TO],
					       given[EB_PARAMETER_VALUES] != NULL };
	EB_COMPARISON_SCOPE(request);

	return eb_diff(request->state.ctx, request->state.store, &asked, diff, &request->err);
}

enum MHD_Result eb_api_diff(struct eb_exchange *request)
{
	json_auto_t *diff = NULL;
	int r = eb_requested_diff(request, &diff);

	return r < 0 ? eb_respond_with_failure(request, r) : eb_respond_with_json(request, diff);
}

static int roll_back(struct eb_exchange *request, json_t **report)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const struct eb_state *state = &request->state;
	struct eb_rollback asked = { .path = state->path,
				     .undo = request->query.of[EB_PARAMETER_UNDO] != NULL,
				     .exact = request->query.of[EB_PARAMETER_EXACT] != NULL,
				     .fence = eb_state_fence(state),
				     .message = state->message };
	int r = eb_query_generation(&request->query, &asked.to, &request->err);
	EB_COMPARISON_SCOPE(request);

	if (r == 0)
		r = eb_state_expected(state, &asked.expected_id, &request->err);
	if (r == 0)
		r = eb_rollback_and_report(state->ctx, state->store, &asked, &entry, report,
					   &request->err);
	request->generation = (struct eb_served){ entry.generation.number, entry.generation.id };
	return r;
}

enum MHD_Result eb_api_rollback(struct eb_exchange *request)
{
	json_auto_t *report = NULL;
	int r = roll_back(request, &report);

	return r < 0 ? eb_respond_with_failure(request, r) : eb_respond_with_json(request, report);
}
