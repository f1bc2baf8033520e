/* overlap_policy.h - whether a save with no lock builds on the current state. No I/O.
 *
 * Such a save says neither who sends it nor what it read. Terraform adds one to the serial at each
 * try, refused or not, and keeps its connection while it is not idle for long.
 *
 * O1  A run that began on an older state first sends a serial that is not above the current one.
 * O2  Its next try may be above it. So a refusal is recorded with the file, for every server, and
 *     a save that could be that try must show that it is not: by its connection, or by keeping
 *     every resource.
 * O3  `state push -force` and migration send any serial and lineage, straight after a read.
 * O4  A run that began with no state reads again before it saves. If it finds one, it sends that
 *     back in place of its own, and would take success to mean that its own was saved.
 */
#pragma once
#include "store/format/types.h"

/* What one connection has seen of a state. All zeros is nothing. */
struct eb_sighting {
	uint64_t generation_id; /* that it last read or saved, or 0 */
	bool just_read;
	bool was_missing; /* at some read since its last save */
};

/* O2. All zeros is none. */
struct eb_refusal {
	uint64_t next_serial; /* the highest that a refused run would try next */
	int64_t until_ms;     /* on the wall clock */
};

struct eb_unlocked_save {
	const struct eb_generation *current; /* with its state's record */
	struct eb_state_info next;
	uint64_t size;
	bool same_bytes;
	struct eb_sighting seen;
	bool proxied; /* so other clients may share the connection */
	struct eb_refusal refusal;
};

enum eb_overlap {
	EB_OVERLAP_NONE,
	EB_OVERLAP_POSSIBLE, /* allow it only if it keeps every resource */
	EB_OVERLAP_CERTAIN,
};

/* Whether it is a whole state with a lineage, which the rules need. */
bool eb_is_comparable(const struct eb_state_info *info);

enum eb_overlap eb_overlap_judge(const struct eb_unlocked_save *save, int64_t now_ms);

/* The record after one more refusal. `refused` is all zeros if the body was not read. */
struct eb_refusal eb_refusal_after(struct eb_refusal earlier, const struct eb_state_info *current,
				   const struct eb_state_info *refused, int64_t now_ms);
