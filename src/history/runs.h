/* runs.h - a history by runs, with what each did to a state. */
#pragma once
#include "base/text.h"
#include "history/content.h"
#include "terraform/state_diff.h"

/* Counting takes a read of each run's last state, so by default it ends after this much. */
#define EB_COUNTED_RUNS 50
#define EB_COUNTED_BYTES (512 * EB_MIB)

/* Borrows from the history. */
struct eb_run_summary {
	const struct eb_generation *last; /* the run's others follow it */
	size_t generations;
	uint64_t added_bytes;
	bool counted;
	struct eb_change_counts changes;
	bool has_resources;
	size_t resources;
};

struct eb_runs {
	struct eb_run_summary *items; /* newest first */
	size_t count;
	bool stopped_counting;
};

/* A generation that cannot be read leaves runs uncounted. Clear the runs either way. */
int eb_runs_summarize(const struct eb_file_history *file, bool count_all, struct eb_runs *runs,
		      struct eb_error *err);
void eb_runs_clear(struct eb_runs *runs);

struct eb_short_text eb_run_numbers(const struct eb_run_summary *run); /* "7", "4-7" */
struct eb_short_text eb_changes_text(struct eb_change_counts changes); /* "+4 ~1 -1" */

/* "running" or "interrupted" for the last generation of such a run; otherwise NULL. */
const char *eb_run_status(const struct eb_history *history, const struct eb_generation *generation);

/* "removed by AUTHOR at TIME", and the like. The caller frees it. */
char *eb_history_event_text(const struct eb_history_event *event);

/* An array of the generations. */
json_t *eb_history_json(const struct eb_history *history);
