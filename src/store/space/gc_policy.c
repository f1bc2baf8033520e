#include "store/space/gc_policy.h"

#include "base/text.h"

/* A pass reads in proportion to what is kept, so it waits for garbage in proportion too. */
#define GARBAGE_LEAST (2 * EB_MIB)
#define GARBAGE_SHARE 8

#define INTERVAL_LEAST_NS (2 * EB_NS_PER_SECOND)
#define INTERVAL_MOST_NS (EB_GC_INTERVAL_MS * EB_NS_PER_MS)
#define BUSY_RETRY_NS (30 * EB_NS_PER_SECOND)

#define QUICK_NS EB_NS_PER_SECOND
#define KEY_NS 100000
#define PASS_ROUND_TRIPS 20

struct eb_gc_schedule eb_gc_schedule_at(const struct eb_settings *settings, int64_t time_ns)
{
	int64_t interval_ms = EB_MIN(eb_settings_shortest_period_ms(settings), EB_GC_INTERVAL_MS);

	return (struct eb_gc_schedule){
		.due_ns = EB_MIN(time_ns, INT64_MAX - INTERVAL_MOST_NS) +
			  EB_MAX(interval_ms * EB_NS_PER_MS, INTERVAL_LEAST_NS),

	};
}

struct eb_gc_schedule eb_gc_schedule_after(const struct eb_settings *settings,
					   const struct eb_pass_summary *pass, int64_t now_ns)
{
	struct eb_gc_schedule next = eb_gc_schedule_at(settings, now_ns - pass->duration_ns);

	next.kept_bytes = pass->report->kept_bytes;

	if (pass->report->busy_bytes > 0)
		next.due_ns = EB_MIN(next.due_ns, now_ns + BUSY_RETRY_NS);
	/* However often names expire, passes that only time asks for take a small part of it. */
	next.due_ns =
		EB_MAX(next.due_ns, now_ns + EB_MIN(50 * pass->duration_ns, INTERVAL_MOST_NS));
	return next;
}

bool eb_gc_is_due(const struct eb_gc_schedule *last, uint64_t garbage, int64_t now_ns)
{
	uint64_t enough =
		EB_MIN(EB_MAX(last->kept_bytes / GARBAGE_SHARE, GARBAGE_LEAST), EB_GARBAGE_ENOUGH);

	/* A client whose clock runs ahead must not stop everyone from collecting. */
	if (EB_MAX(last->due_ns, last->not_before_ns) > now_ns + 2 * INTERVAL_MOST_NS)
		return true;
	if (now_ns < last->not_before_ns)
		return false;

	return now_ns >= last->due_ns || garbage >= enough;
}

bool eb_gc_is_quick(uint64_t keys, int64_t round_trip_ns)
{
	return (int64_t)EB_MIN(keys, INT32_MAX) * KEY_NS + PASS_ROUND_TRIPS * round_trip_ns <
	       QUICK_NS;
}
