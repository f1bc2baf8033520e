/* map.h - a hash table from bytes to pointers. It copies keys and does no locking. */
#pragma once
#include "base/buf.h"

struct eb_map_node;

/* All zeros is an empty map. */
struct eb_map {
	struct eb_map_node **buckets;
	size_t bucket_count;
	size_t count;
};

/* All zeros is before the first element. */
struct eb_map_cursor {
	struct eb_span key; /* a NUL follows it */
	void *value;
	size_t bucket;
	struct eb_map_node *next;
};

void *eb_map_get(const struct eb_map *map, struct eb_span key);
bool eb_map_has(const struct eb_map *map, struct eb_span key);

/* Both return the value that the key had, or NULL. A set stores NULL values. */
void *eb_map_put(struct eb_map *map, struct eb_span key, void *value);
void *eb_map_remove(struct eb_map *map, struct eb_span key);

/* Steps to the next element, in no order. Only the current one may be removed meanwhile. */
bool eb_map_next(const struct eb_map *map, struct eb_map_cursor *cursor);

/* Leaves an empty map. eb_map_clear() does not touch the values. */
void eb_map_clear(struct eb_map *map);
void eb_map_clear_with(struct eb_map *map, void (*free_value)(void *value));
