#include "store/tree/guard.h"

#include <inttypes.h>

#include "base/text.h"

int eb_state_info_of(const struct eb_mutation *mutation, struct eb_guarded file,
		     struct eb_state_info *info, struct eb_error *err)
{
	const struct eb_meta *meta = mutation->meta;

	*info = file.generation->state;
	if (info->kind != EB_STATE_UNKNOWN || !file.name)
		return 0;

	int r = meta->examine(mutation->ctx, meta->io, &file.name->name, file.generation,
			      file.name->revision, info, err);

	return r == EB_E_CORRUPT ? 0 : r;
}

static bool is_whole_state(const struct eb_state_info *info)
{
	return eb_is_state(info) && info->whole;
}

int eb_require_whole(const struct eb_mutation *mutation, enum eb_guard guard,
		     struct eb_guarded arriving, struct eb_guarded replaced, struct eb_error *err)
{
	uint64_t size = arriving.generation->root.size;
	uint64_t old_size = replaced.generation->root.size;
	struct eb_state_info next = arriving.generation->state;
	struct eb_state_info old = { 0 };

	if (guard == EB_GUARD_NOTHING || old_size == 0 || next.whole)
		return 0;
	if (guard == EB_GUARD_CONTENT && size == 0)
		return eb_error_advise(err, EB_E_NOT_WHOLE, EB_REMEDY_FORCE_SAVE,
				       "the input is empty, and would replace a file of %s",
				       eb_text_size(old_size).text);

	int r = eb_state_info_of(mutation, replaced, &old, err);

	if (r < 0 || !is_whole_state(&old))
		return r;
	r = eb_state_info_of(mutation, arriving, &next, err);
	if (r < 0 || next.whole || (next.kind == EB_STATE_UNKNOWN && size > 0))
		return r;
	if (size == 0)
		return eb_error_advise(err, EB_E_NOT_WHOLE, EB_REMEDY_FORCE_SAVE,
				       "an empty file would replace a state (serial %" PRIu64 ")",
				       old.serial);
	return eb_error_advise(
		err, EB_E_NOT_WHOLE, EB_REMEDY_FORCE_SAVE,
		"a file that is cut off after %s would replace a state (serial %" PRIu64 ")",
		eb_text_size(size).text, old.serial);
}
