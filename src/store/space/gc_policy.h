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
	uint64_t trimmed_generations; /* beyond a `keep` that was lowered */
};

struct eb_pass_summary {
	int64_t revision; /* at which it marked */
	int64_t duration_ns;
	int64_t next_expiry_ns; /* of a removed name's history; INT64_MAX: none */
	const struct eb_collect_report *report;
};

/* So much garbage is worth a pass, however much is kept. */
#define EB_GARBAGE_ENOUGH (32 * EB_MIB)

/* What the last pass left for the next. */
struct eb_gc_schedule {
	int64_t not_before_ns; /* another client has the pass until then */
	int64_t due_ns;
	uint64_t kept_bytes;
	uint32_t keep; /* the retention that it applied */
	int64_t keep_removed_ms;
};

/* As if an empty pass had begun at this time. */
struct eb_gc_schedule eb_gc_schedule_at(const struct eb_settings *settings, int64_t time_ns);
struct eb_gc_schedule eb_gc_schedule_after(const struct eb_settings *settings,
					   const struct eb_pass_summary *pass, int64_t now_ns);

bool eb_gc_is_due(const struct eb_gc_schedule *last, const struct eb_settings *settings,
		  uint64_t garbage, int64_t now_ns);
