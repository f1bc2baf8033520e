#include "store/write/extents.h"

#include <string.h>

#include "base/memory.h"

static size_t first_ending_from(const struct eb_extents *extents, uint64_t offset)
{
	size_t low = 0;
	size_t high = extents->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (extents->items[middle].end < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void eb_extents_add(struct eb_extents *extents, uint64_t start, uint64_t end)
{
	size_t first = first_ending_from(extents, start);
	size_t after = first;

	for (; after < extents->count && extents->items[after].start <= end; after++) {
		start = EB_MIN(start, extents->items[after].start);
		end = EB_MAX(end, extents->items[after].end);
	}
	if (after == first)
		extents->items = eb_grow(extents->items, extents->count, sizeof(*extents->items));
	memmove(&extents->items[first + 1], &extents->items[after],
		(extents->count - after) * sizeof(*extents->items));
	extents->items[first] = (struct eb_extent){ start, end };
	extents->count = extents->count + 1 - (after - first);
}

void eb_extents_truncate(struct eb_extents *extents, uint64_t size)
{
	size_t last = first_ending_from(extents, size);

	if (last == extents->count)
		return;
	extents->items[last].end = size;
	extents->count = last + (extents->items[last].start < size);
}

const struct eb_extent *eb_extents_from(const struct eb_extents *extents, uint64_t offset)
{
	size_t index = first_ending_from(extents, offset + 1);

	return index < extents->count ? &extents->items[index] : NULL;
}

void eb_extents_clear(struct eb_extents *extents)
{
	free(extents->items);
	*extents = (struct eb_extents){ 0 };
}
