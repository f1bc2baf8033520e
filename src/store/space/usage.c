#include "store/space/usage.h"

#include "base/system.h"
#include "store/namespace/clock.h"
#include "store/space/mark.h"
#include "store/space/quota.h"

#define TRIES 5
#define CAPACITY_VALID_MS 1000

static struct eb_capacity capacity_of(const struct eb_quota_status *quota, uint64_t limit,
				      uint64_t stored)
{
	uint64_t available = EB_MIN(quota->headroom, eb_left_of_limit(limit, stored));

	return (struct eb_capacity){ .total = stored + available, .available = available };
}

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

static int count_chunks(const struct eb_ctx *ctx, struct eb_space *space, struct eb_usage *usage,
			struct eb_error *err)
{
	EB_CLEANUP(eb_marks_clear) struct eb_marks marks = { 0 };
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = { 0 };
	int r = eb_clock_read(ctx, space->ns->etcd, &space->ns->keys, false, &clock, err);

	if (r == 0)
		r = eb_mark(ctx, space, &clock, &marks, err);

	if (r < 0)
		return r;
	*usage = (struct eb_usage){
		.files = marks.files,
		.directories = marks.directories,
		.generations = marks.generations,
		.logical_bytes = marks.logical_bytes,
		.unreadable = marks.unreadable - marks.unreadable_expired,
	};
	return eb_stamps_each(ctx, space->ns, marks.revision, add_chunk,
			      &(struct tally){ &marks, usage }, err);
}

int eb_usage_measure(const struct eb_ctx *ctx, struct eb_space *space, struct eb_usage *usage,
		     struct eb_error *err)
{
	int r = EB_E_COMPACTED;

	for (int try = 0; r == EB_E_COMPACTED && try < TRIES; try++)
		r = count_chunks(ctx, space, usage, err);
	if (r == 0)
		r = eb_quota_read(ctx, space, true, &usage->quota, err);
	if (r < 0)
		return r;

	struct eb_settings settings = eb_namespace_settings(space->ns);

	usage->limit_bytes = settings.limit_bytes;
	usage->capacity = capacity_of(&usage->quota, usage->limit_bytes, usage->stored_bytes);
	return 0;
}

static int measure_capacity(const struct eb_ctx *ctx, struct eb_space *space,
			    struct eb_capacity *capacity, struct eb_error *err)
{
	struct eb_quota_status quota;
	uint64_t stored = 0;
	int r = eb_quota_read(ctx, space, false, &quota, err);

	if (r == 0)
		r = eb_stamps_total(ctx, space->ns, &stored, err);
	if (r == 0)
		*capacity =
			capacity_of(&quota, eb_namespace_settings(space->ns).limit_bytes, stored);
	return r;
}

int eb_usage_capacity(const struct eb_ctx *ctx, struct eb_space *space,
		      struct eb_capacity *capacity, struct eb_error *err)
{
	pthread_mutex_lock(&space->mutex);
	bool known = space->has_capacity;
	bool valid = eb_monotonic_ms() < space->capacity_until_ms;

	*capacity = space->capacity;
	pthread_mutex_unlock(&space->mutex);
	if (valid)
		return 0;

	int r = measure_capacity(known ? EB_CTX_WITH_TIMEOUT(ctx, CAPACITY_VALID_MS) : ctx, space,
				 capacity, err);

	if (r < 0 && !known)
		return r;

	EB_LOCK_SCOPE(&space->mutex);
	space->capacity = *capacity;
	space->has_capacity = true;
	space->capacity_until_ms = eb_monotonic_ms() + CAPACITY_VALID_MS;
	return 0;
}
