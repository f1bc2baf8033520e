/* gc_policy.h - when a pass of the collector is due. Pure decisions, with the clock passed in. */
#pragma once
#include "store/format/settings.h"

struct eb_collect_report {
	uint64_t deleted_chunks;
	uint64_t deleted_bytes;
	uint64_t kept_chunks;
	uint64_t kept_bytes;
	uint64_t busy_bytes;	      /* of those kept: only for an open file or a save under way */
	uint64_t expired_names;	      /* removed names whose history had had its time */
	uint64_t trimmed_generations; /* old generations that were dropped */
	uint64_t sheddable;	      /* generations that are kept only while there is room */
};

struct eb_pass_summary {
	int64_t revision; /* at which it marked */
	int64_t duration_ns;

	const struct eb_collect_report *report;
};

/* Passes are at most this far apart. They find what expired, and what dead writers left. */
#define EB_GC_INTERVAL_MS INT64_C(3600000)

/* So much garbage is worth a pass, however much is kept. */
#define EB_GARBAGE_ENOUGH (32 * EB_MIB)

/* What the last pass left for the next. */
struct eb_gc_schedule {
	int64_t not_before_ns; /* another client has the pass until then */
	int64_t due_ns;
	uint64_t kept_bytes;
};

/* As if an empty pass had begun at this time. */
struct eb_gc_schedule eb_gc_schedule_at(const struct eb_settings *settings, int64_t time_ns);
struct eb_gc_schedule eb_gc_schedule_after(const struct eb_settings *settings,
					   const struct eb_pass_summary *pass, int64_t now_ns);

bool eb_gc_is_due(const struct eb_gc_schedule *last, uint64_t garbage, int64_t now_ns);

/* Whether a pass over this many keys is short enough for a command to wait for. */
bool eb_gc_is_quick(uint64_t keys, int64_t round_trip_ns);
