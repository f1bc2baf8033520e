#include "fuse/model/lock_table.h"

#include <errno.h>
#include <string.h>

static void append_range(struct eb_lock *lock, struct eb_lock_range range)
{
	struct eb_lock_range *last =
		lock->range_count ? &lock->ranges[lock->range_count - 1] : NULL;

	if (last && last->exclusive == range.exclusive && last->last + 1 == range.first)
		last->last = range.last;
	else
		EB_PUSH(lock->ranges, lock->range_count, range);
}

int eb_ranges_apply(struct eb_lock *lock, const struct eb_lock_request *request)
{
	const struct eb_lock_range *change = &request->range;
	struct eb_lock result = { 0 };

	for (size_t i = 0; i < lock->range_count && lock->ranges[i].first < change->first; i++) {
		struct eb_lock_range before = lock->ranges[i];

		before.last = EB_MIN(before.last, change->first - 1);
		append_range(&result, before);
	}
	if (!request->unlock)
		append_range(&result, *change);
	for (size_t i = 0; i < lock->range_count; i++) {
		struct eb_lock_range after = lock->ranges[i];

		after.first = EB_MAX(after.first, change->last + 1);
		if (after.last > change->last)
			append_range(&result, after);
	}
	if (result.range_count > EB_LOCK_RANGES_MAX) {
		free(result.ranges);
		return -ENOLCK;
	}
	free(lock->ranges);
	lock->ranges = result.ranges;
	lock->range_count = result.range_count;
	return 0;
}

bool eb_ranges_cover(const struct eb_lock *lock, const struct eb_lock_range *range)
{
	uint64_t next = range->first;

	for (size_t i = 0; i < lock->range_count; i++) {
		const struct eb_lock_range *held = &lock->ranges[i];

		if (held->last < next)
			continue;
		if (held->first > next || (range->exclusive && !held->exclusive))
			return false;
		if (held->last >= range->last)
			return true;
		next = held->last + 1;
	}
	return false;
}

bool eb_ranges_yield(const struct eb_lock *lock, const struct eb_lock_request *request)
{
	if (!request->unlock && request->range.exclusive)
		return false;
	for (size_t i = 0; i < lock->range_count; i++) {
		const struct eb_lock_range *held = &lock->ranges[i];

		if (held->exclusive && held->first <= request->range.last &&
		    held->last >= request->range.first)
			return true;
	}
	return false;
}

bool eb_ranges_exclusive(const struct eb_lock *lock)
{
	struct eb_lock_request everything = { .range = { 0, EB_LOCK_END, false }, .unlock = true };

	return eb_ranges_yield(lock, &everything);
}

struct eb_holder *eb_lock_table_add(struct eb_lock_table *table, const struct eb_holder *model)
{
	struct eb_holder *holder = eb_memdup(model, sizeof(*model));

	holder->next = table->first;
	table->first = holder;
	return holder;
}

void eb_lock_table_remove(struct eb_lock_table *table, struct eb_holder *holder)
{
	struct eb_holder **link = &table->first;

	while (*link != holder)
		link = &(*link)->next;
	*link = holder->next;
	eb_lock_clear(&holder->lock);
	free(holder);
}

struct eb_holder *eb_lock_table_find(const struct eb_lock_table *table, const struct eb_name *name,
				     enum eb_lock_kind kind, uint64_t owner)
{
	struct eb_holder *holder = table->first;

	while (holder && !(holder->owner == owner && holder->lock.kind == kind &&
			   eb_name_equal(holder->name, name)))
		holder = holder->next;
	return holder;
}

struct eb_holder *eb_lock_table_through(const struct eb_lock_table *table,
					const struct eb_handle *handle)
{
	struct eb_holder *holder = table->first;

	while (holder && holder->handle != handle)
		holder = holder->next;
	return holder;
}

struct eb_holder *eb_lock_table_blocker(const struct eb_lock_table *table,
					const struct eb_name *name, const struct eb_lock *wanted)
{
	for (struct eb_holder *holder = table->first; holder; holder = holder->next) {
		if (!holder->overtaken && eb_name_equal(holder->name, name) &&
		    strcmp(holder->lock.id, wanted->id) != 0 &&
		    eb_lock_conflict(&holder->lock, wanted))
			return holder;
	}
	return NULL;
}
