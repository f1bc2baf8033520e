/* expire.h - drop the history that the settings no longer retain. */
#pragma once
#include "store/format/retention.h"
#include "store/space/gc_policy.h"
#include "store/space/space.h"

/* A history's record, as it was found. */
struct eb_found_record {
	struct eb_name name;
	int64_t revision;
	uint64_t id;
	uint64_t number; /* of its newest generation; 0: none */
	uint64_t removed_directory;
	bool lacks_removal; /* its file was removed when etcd had no room to say so */
};

/* An older generation's key, as it was found. */
struct eb_found_generation {
	uint64_t history;
	uint64_t number;
	int64_t revision;
	uint64_t lifetime_ns;
	uint64_t bytes; /* about what dropping it frees */
};

/* All zeros is nothing to do. */
struct eb_expiries {
	struct eb_retention retention;
	int64_t settings_revision;

	struct eb_found_record *expired;
	size_t expired_count;
	struct eb_found_record *outdated; /* to be written anew */
	size_t outdated_count;
	struct eb_found_generation *dropped;
	size_t dropped_count;
	size_t dropped_from_records;
	struct eb_found_generation *sheddable;
	size_t sheddable_count;
};

void eb_expiries_clear(struct eb_expiries *expiries);

/* Has the shortest-lived of the sheddable generations dropped too, for about this many bytes. */
void eb_expiries_shed(struct eb_expiries *expiries, uint64_t bytes);

/* Carries out each that has not changed since it was found, and adds it to the report. Writing a
 * record anew takes a put, so that waits for another pass if etcd is full. */
int eb_expire(const struct eb_ctx *ctx, struct eb_space *space, const struct eb_expiries *expiries,
	      struct eb_collect_report *report, struct eb_error *err);

/* Deletes the last numbers and directories that have had their time. */
int eb_expire_last(const struct eb_ctx *ctx, struct eb_space *space,
		   const struct eb_expiries *expiries, struct eb_error *err);
