/* extents.h - the stretches of a file that have been written: in order, and apart. */
#pragma once
#include <stddef.h>
#include <stdint.h>

struct eb_extent {
	uint64_t start;
	uint64_t end;
};

struct eb_extents {
	struct eb_extent *items;
	size_t count;
};

void eb_extents_add(struct eb_extents *extents, uint64_t start, uint64_t end);

/* Drops everything from `size` on. */
void eb_extents_truncate(struct eb_extents *extents, uint64_t size);

/* The first extent that ends after the offset, or NULL. */
const struct eb_extent *eb_extents_from(const struct eb_extents *extents, uint64_t offset);

void eb_extents_clear(struct eb_extents *extents);
