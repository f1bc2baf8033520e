/* retention.h - which generations a history keeps. Pure decisions, with no I/O.
 *
 * A name keeps its newest `keep` generations, and those with a tag. Unless that number is exact, it
 * also keeps what was replaced within the period `keep_for`, and the last generation of each day
 * for 90 days. Of those, the shortest-lived go first: past EB_KEEP_MAX, or when space is short.
 */
#pragma once
#include "store/format/clock_record.h"
#include "store/format/settings.h"

#define EB_KEEP_DAILY_MS (90 * EB_DAY_MS)

/* How long a name's last number and directory outlast its history. */
#define EB_KEEP_LAST_MS (30 * EB_DAY_MS)

/* Where `keep` is exact, this many saves in a row of one open handle stay. */
#define EB_SERIES_KEPT 3

/* A file that is renamed over another this soon after its only save was a temporary. */
#define EB_TEMPORARY_NS (60 * INT64_C(1000000000))

/* How long a name that was unlinked or renamed away on a mount is expected back. */
#define EB_RETURN_GRACE_MS 10000

/* The settings at one moment. Each period is given as the last revision that it has passed for. */
struct eb_retention {
	uint32_t keep;
	bool exactly;
	int64_t replaced_until;
	int64_t daily_until;
	int64_t removed_until;
	int64_t awaited_until;
	int64_t last_until;
};

struct eb_retention eb_retention_at(const struct eb_settings *settings,
				    const struct eb_clock *clock);

enum eb_verdict {
	EB_KEEP,
	EB_KEEP_IF_ROOM,
	EB_DROP,
};

/* One verdict for each generation of a whole history; free() them. */
enum eb_verdict *eb_retention_judge(const struct eb_retention *retention,
				    const struct eb_history *history);

/* Whether a removed name's history, last written at this revision, has had its time. */
bool eb_retention_expired(const struct eb_retention *retention, const struct eb_history *history,
			  int64_t revision);

/* How long a generation other than the newest was current. */
uint64_t eb_history_lifetime_ns(const struct eb_history *history, size_t index);

/* About how many stored bytes dropping a generation may free, given the size of the next. */
uint64_t eb_generation_garbage(const struct eb_generation *generation, uint64_t next_size);

/* The entry's generation, if it has one, is current under this name no longer. */
void eb_history_end_generation(struct eb_history *history, const struct eb_entry *entry,
			       int64_t now_ns);

/* The same, and a directory has been removed. */
void eb_history_vacate(struct eb_history *history, const struct eb_entry *entry, int64_t now_ns);

/* Numbers `generation` above the history's newest and `last_number`, and adds a copy as the current
 * one. Vacate the history first. If `merge` is set and the bytes are those of the newest, the two
 * become one, which tells when and by whom the bytes were first saved. */
void eb_history_add(struct eb_history *history, struct eb_generation *generation,
		    uint64_t last_number, bool merge);

/* The last removal or rename turned out to be a step of a save. */
void eb_history_forget_removal(struct eb_history *history);

void eb_history_drop(struct eb_history *history, size_t index);

/* How many of the newest generations are those of a temporary, if this file is renamed over another
 * now. 0 if it is no temporary. */
size_t eb_history_of_temporary(const struct eb_history *history, const struct eb_entry *entry,
			       int64_t now_ns);
