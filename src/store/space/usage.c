#include "store/space/usage.h"

#include <errno.h>

#include "store/namespace/admin.h"
#include "store/space/admission.h"
#include "store/space/mark.h"
#include "store/space/quota.h"

#define TRIES 5

struct tally {
	const struct eb_marks *marks;
	struct eb_usage *usage;
};

static int add_chunk(const struct eb_stamp *stamp, void *context, struct eb_error *err)
{
	const struct tally *tally = context;
	struct eb_usage *usage = tally->usage;
	enum eb_need need = eb_marks_need(tally->marks, stamp);

	(void)err;
	usage->chunks++;
	usage->stored_bytes += stamp->stored_size;
	if (need == EB_NEED_CURRENT)
		usage->current_bytes += stamp->stored_size;
	else if (need == EB_NEED_BUSY)
		usage->busy_bytes += stamp->stored_size;
	else if (need == EB_NEED_HISTORY || usage->unreadable > 0)
		usage->history_bytes += stamp->stored_size;
	else
		usage->reclaimable_bytes += stamp->stored_size;
	return 0;
}

static int count_chunks(const struct eb_ctx *ctx, struct eb_store *store, struct eb_usage *usage,
			struct eb_error *err)
{
	EB_CLEANUP(eb_marks_clear) struct eb_marks marks = { 0 };
	int r = eb_mark(ctx, store, &marks, err);

	if (r < 0)
		return r;
	*usage = (struct eb_usage){
		.files = marks.files,
		.directories = marks.directories,
		.generations = marks.generations,
		.logical_bytes = marks.logical_bytes,
		.unreadable = marks.unreadable - marks.unreadable_lapsed,
	};
	return eb_stamps_each(ctx, store, marks.revision, add_chunk,
			      &(struct tally){ &marks, usage }, err);
}

int eb_usage_measure(const struct eb_ctx *ctx, struct eb_store *store, struct eb_usage *usage,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	int r = EB_E_COMPACTED;

	for (int try = 0; r == EB_E_COMPACTED && try < TRIES; try++)
		r = count_chunks(ctx, store, usage, err);
	if (r == 0)
		r = eb_room_read(ctx, store, true, &usage->room, err);
	if (r < 0)
		return r;

	eb_store_settings(store, &settings);
	usage->limit_bytes = settings.limit_bytes;
	usage->capacity =
		eb_space_capacity_of(&usage->room, usage->limit_bytes, usage->stored_bytes);
	return 0;
}
