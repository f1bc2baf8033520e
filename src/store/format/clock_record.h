/* clock_record.h - how long ago a revision was written. Pure, with the readings passed in.
 *
 * A tick says that etcd had reached a revision by some time. The time since is measured twice: by
 * the age of a lease, which etcd counts, and by hosts' clocks. The shorter one is believed. So a
 * clock that is wrong, like a lease that an election resets, can only make history last longer.
 */
#pragma once
#include "base/buf.h"

struct eb_tick {
	int64_t revision;
	int64_t elapsed; /* seconds that etcd has counted since the first tick */
	int64_t wall_ms;
};

/* All zeros has no ticks. The last tick is the present. */
struct eb_clock {
	struct eb_tick *ticks;
	size_t count;
	int64_t lease_age; /* in seconds, at the last tick */
	uint64_t cluster_id;
};

void eb_clock_clear(struct eb_clock *clock);

/* Adds a tick, and drops those that make ages no more than a sixteenth more exact. */
void eb_clock_advance(struct eb_clock *clock, int64_t revision, int64_t lease_age, int64_t wall_ms);

/* The last revision that is known to be this old; 0 if none is. */
int64_t eb_clock_revision_before(const struct eb_clock *clock, int64_t age_ms);

void eb_clock_encode(const struct eb_clock *clock, struct eb_buf *out);

/* Bytes that are unreadable, or that were copied from another cluster, give no ticks. `revision` is
 * that of the key. */
struct eb_clock eb_clock_decode(struct eb_span bytes, uint64_t cluster_id, int64_t revision);
