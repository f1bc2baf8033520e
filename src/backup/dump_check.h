/* dump_check.h - hold a stream to the rules in dump.h, on its way out of etcd or back in.
 *
 * Each record of the tree must open, and each chunk must match its id. The stream must hold exactly
 * the chunks that its records need. It takes about 200 bytes of memory for each chunk, and keeps
 * the patches to manifests, and their bases.
 */
#pragma once
#include "backup/dump.h"
#include "base/map.h"

struct eb_dump_need {
	struct eb_id id;
	enum eb_chunk_kind kind;
	bool met;
	bool is_listed; /* a manifest whose items are needed, unlike those of a mere base */

	struct eb_chunk_ref *roots; /* the patched manifests that this is a part of */
	size_t root_count;
	struct eb_buf stored; /* once it is met, if there are any */
};

/* Start with `cipher` and totals.opened set, and all else zero. If totals.opened is false, values
 * cannot be read, and only keys, order and sizes are checked. */
struct eb_dump_check {
	const struct eb_cipher *cipher; /* borrowed */
	struct eb_dump_totals totals;

	struct eb_dump_need **needs; /* in the order in which they were found */
	size_t need_count;
	struct eb_map need_of;
	struct eb_key last_key;
	bool has_root_entry;
	bool has_root_place;
	struct eb_buf plain;
};

void eb_dump_check_clear(struct eb_dump_check *check);

/* Each gives EB_E_CORRUPT or EB_E_TOO_NEW. */
int eb_dump_check_record(struct eb_dump_check *check, const char *key, struct eb_span value,
			 struct eb_error *err);
int eb_dump_check_chunk(struct eb_dump_check *check, const struct eb_id *id, struct eb_span stored,
			struct eb_error *err);
int eb_dump_check_end(const struct eb_dump_check *check, struct eb_error *err);
