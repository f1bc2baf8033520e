/* records.h - a dump's names and histories in memory, to find a file without etcd. No I/O. */
#pragma once
#include "base/map.h"
#include "store/format/keys.h"
#include "store/format/tags.h"

/* Start with keys.coding set, and all else zero. */
struct eb_records {
	struct eb_keyspace keys;
	struct eb_map values; /* struct eb_buf, by relative key */
};

void eb_records_clear(struct eb_records *records);

/* Passes over a record that no path leads to. */
void eb_records_add(struct eb_records *records, const char *key, struct eb_span value);

/* All zeros may be cleared. */
struct eb_found {
	struct eb_chunk_ref root;

	/* Only if the dump caught a bundle's publication half done. Then `root` is the bundle's,
	 * and the file is the one at this path in its listing. */
	char *within;
	struct eb_chunk_ref listing;
};

void eb_found_clear(struct eb_found *found);

/* Follows the rules of store/tree/path.h, and links. With a `ref`, finds a removed file too. */
int eb_records_find(const struct eb_records *records, const char *path,
		    struct eb_generation_ref ref, struct eb_found *found, struct eb_error *err);
