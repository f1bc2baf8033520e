#include "base/map.h"

#include <string.h>

#include "base/memory.h"

struct eb_map_node {
	struct eb_map_node *next;
	void *value;
	uint64_t hash;
	size_t key_size;
	uint8_t key[]; /* with a NUL after it */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 32);
}

static uint64_t hash_of(struct eb_span key)
{
	uint64_t hash = mix(0, key.size);

	for (size_t at = 0; at < key.size; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, key.data + at, EB_MIN(sizeof(word), key.size - at));
		hash = mix(hash, word);
	}
	return mix(hash, 0);
}

/* The link that points at the key's node, or the NULL that ends its chain. */
static struct eb_map_node **find(const struct eb_map *map, struct eb_span key, uint64_t hash)
{
	struct eb_map_node **link = &map->buckets[hash & (map->bucket_count - 1)];

	while (*link && ((*link)->hash != hash ||
			 !eb_span_equal(key, eb_span_of((*link)->key, (*link)->key_size))))
		link = &(*link)->next;
	return link;
}

static void grow(struct eb_map *map)
{
	size_t count = map->bucket_count > 0 ? 2 * map->bucket_count : 16;
	struct eb_map_node **buckets = eb_alloc(count, sizeof(struct eb_map_node *));

	for (size_t i = 0; i < map->bucket_count; i++) {
		while (map->buckets[i]) {
			struct eb_map_node *node = map->buckets[i];

			map->buckets[i] = node->next;
			node->next = buckets[node->hash & (count - 1)];
			buckets[node->hash & (count - 1)] = node;
		}
	}
	free(map->buckets);
	map->buckets = buckets;
	map->bucket_count = count;
}

void *eb_map_get(const struct eb_map *map, struct eb_span key)
{
	const struct eb_map_node *node = map->count > 0 ? *find(map, key, hash_of(key)) : NULL;

	return node ? node->value : NULL;
}

bool eb_map_has(const struct eb_map *map, struct eb_span key)
{
	return map->count > 0 && *find(map, key, hash_of(key));
}

void *eb_map_put(struct eb_map *map, struct eb_span key, void *value)
{
	if (map->count >= map->bucket_count)
		grow(map);

	uint64_t hash = hash_of(key);
	struct eb_map_node **link = find(map, key, hash);

	if (!*link) {
		*link = eb_alloc(1, sizeof(**link) + key.size + 1);
		(*link)->hash = hash;
		(*link)->key_size = key.size;
		if (key.size > 0)
			memcpy((*link)->key, key.data, key.size);
		map->count++;
	}

	void *old = (*link)->value;

	(*link)->value = value;
	return old;
}

void *eb_map_remove(struct eb_map *map, struct eb_span key)
{
	if (map->count == 0)
		return NULL;

	struct eb_map_node **link = find(map, key, hash_of(key));
	EB_AUTO_FREE struct eb_map_node *node = *link;

	if (!node)
		return NULL;
	*link = node->next;
	map->count--;
	return node->value;
}

bool eb_map_next(const struct eb_map *map, struct eb_map_cursor *cursor)
{
	struct eb_map_node *node = cursor->next;

	while (!node && cursor->bucket < map->bucket_count)
		node = map->buckets[cursor->bucket++];
	if (!node)
		return false;
	cursor->key = eb_span_of(node->key, node->key_size);
	cursor->value = node->value;
	cursor->next = node->next;
	return true;
}

void eb_map_clear(struct eb_map *map)
{
	eb_map_clear_with(map, NULL);
}

void eb_map_clear_with(struct eb_map *map, void (*free_value)(void *value))
{
	struct eb_map old = *map;

	*map = (struct eb_map){ 0 };
	for (size_t i = 0; i < old.bucket_count; i++) {
		while (old.buckets[i]) {
			struct eb_map_node *node = old.buckets[i];

			old.buckets[i] = node->next;
			if (free_value && node->value)
				free_value(node->value);
			free(node);
		}
	}
	free(old.buckets);
}
