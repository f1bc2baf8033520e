#include "history/undo.h"

#include <inttypes.h>

#include "base/log.h"
#include "json/entry.h"

/* The undo has landed, so a failure here must not look like its own. */
static json_t *undone_by(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			 const struct eb_rollback_result *result)
{
	EB_AUTO_FREE char *from = eb_format("%" PRIu64, result->restored);
	EB_AUTO_FREE char *to = eb_format("%" PRIu64, result->replaced);
	struct eb_error why = { 0 };
	json_t *diff = json_null();

	if (result->replaced &&
	    eb_diff(ctx, store, &(struct eb_diff_request){ path, from, to, false }, &diff, &why) <
		    0)
		eb_log(EB_LOG_WARNING, "%s: undone, but what that changed cannot be shown: %s",
		       path, eb_error_message(&why).text);
	return diff;
}

int eb_rollback_and_report(const struct eb_ctx *ctx, struct eb_store *store,
			   const struct eb_rollback *request, struct eb_entry *entry,
			   json_t **report, struct eb_error *err)
{
	struct eb_rollback_result result = { 0 };
	int r = eb_rollback(ctx, store, request, &result, err);

	*entry = result.entry;
	if (r < 0)
		return r;
	*report = eb_must(json_object());
	eb_json_entry(*report, request->path, entry);
	eb_json_number(*report, "restored", result.restored);
	if (eb_is_state(&entry->generation.state))
		eb_json_number(*report, "serial", entry->generation.state.serial);
	if (request->undo)
		json_object_set_new(*report, "undone",
				    undone_by(ctx, store, request->path, &result));
	return 0;
}
