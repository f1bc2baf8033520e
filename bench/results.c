#include "bench/results.h"

#include <math.h>
#include <string.h>

const char *const eb_workload_names[EB_WORKLOAD_COUNT] = {
	[EB_WORKLOAD_STATE] = "state",		 [EB_WORKLOAD_RANDOM] = "random",
	[EB_WORKLOAD_SMALL] = "small",		 [EB_WORKLOAD_IN_PLACE] = "in-place",
	[EB_WORKLOAD_ENCRYPTION] = "encryption", [EB_WORKLOAD_SERIES] = "series",
	[EB_WORKLOAD_NEIGHBOUR] = "neighbour",	 [EB_WORKLOAD_SCALE] = "scale",
	[EB_WORKLOAD_MEMBERS] = "members",	 [EB_WORKLOAD_DIFF] = "diff",
	[EB_WORKLOAD_FOLLOW] = "follow",	 [EB_WORKLOAD_TRIPS] = "trips",
	[EB_WORKLOAD_TERRAFORM] = "terraform",	 [EB_WORKLOAD_GROWTH] = "growth",
	[EB_WORKLOAD_START_UP] = "start-up",
};

const char *const eb_step_names[EB_STEP_COUNT] = {
	[EB_STEP_FIRST_WRITE] = "first-write",
	[EB_STEP_COLD_READ] = "cold-read",
	[EB_STEP_ONE_EDIT] = "1-edit",
	[EB_STEP_HUNDRED_EDITS] = "100-edits",
	[EB_STEP_FIVE_EDITS] = "5-edits",
	[EB_STEP_REPLACE] = "replace",
	[EB_STEP_WRITE_FSYNC] = "write-fsync",
	[EB_STEP_PUT_P50] = "put-p50",
	[EB_STEP_PUT_P99] = "put-p99",
	[EB_STEP_DIFF] = "diff",
	[EB_STEP_ONE_FOLLOWER] = "1-follower",
	[EB_STEP_FIFTY_FOLLOWERS] = "50-followers",
	[EB_STEP_PUT] = "put",
	[EB_STEP_GET] = "get",
	[EB_STEP_LS] = "ls",
	[EB_STEP_REREAD] = "reread",
	[EB_STEP_NEW_NAME] = "new-name",
	[EB_STEP_RENAME] = "rename",
	[EB_STEP_EXCLUSIVE_RENAME] = "excl-rename",
	[EB_STEP_SED] = "sed-i",
	[EB_STEP_LOCKED_SAVE] = "locked-save",
	[EB_STEP_FIRST_APPLY] = "first-apply",
	[EB_STEP_APPLY] = "apply",
	[EB_STEP_VERSION] = "version",
	[EB_STEP_TRUNCATE] = "truncate",
	[EB_STEP_COPY_ALL] = "cp-r",
	[EB_STEP_CAT_ALL] = "cat-all",
	[EB_STEP_REMOVE_ALL] = "rm-r",
	[EB_STEP_PUBLISH] = "put-r",
	[EB_STEP_REPUBLISH] = "put-r-again",
	[EB_STEP_PUT_WHEN_DUE] = "put-when-due",
	[EB_STEP_PUT_WITH_LIMIT] = "put-with-limit",
	[EB_STEP_DF] = "df",
	[EB_STEP_GC] = "gc",
	[EB_STEP_BACKUP] = "backup-save",
	[EB_STEP_VERIFY] = "verify",
	[EB_STEP_NS_LS] = "ns-ls",
	[EB_STEP_LS_ATTRIBUTES] = "ls-attributes",
	[EB_STEP_DEEP_CAT] = "deep-cat",
	[EB_STEP_IDLE_AGENT] = "idle-agent",
	[EB_STEP_SYNCED_SAVE] = "synced-save",
};

const char *const eb_subject_names[EB_SUBJECT_COUNT] = {
	[EB_SUBJECT_MOUNT] = "mount",
	[EB_SUBJECT_ENCRYPTED_MOUNT] = "encrypted-mount",
	[EB_SUBJECT_COMMAND] = "command",
	[EB_SUBJECT_HTTP] = "http",
	[EB_SUBJECT_AGENT] = "agent",
	[EB_SUBJECT_LIBRARY] = "library",
	[EB_SUBJECT_ZSTD_SCRIPT] = "zstd-script",
	[EB_SUBJECT_GZIP_SCRIPT] = "gzip-script",
	[EB_SUBJECT_RAW_ETCD] = "raw-etcd",
	[EB_SUBJECT_ZSTD_ALONE] = "zstd-alone",
	[EB_SUBJECT_IDLE] = "idle",
	[EB_SUBJECT_LOCAL_BACKEND] = "local-backend",
	[EB_SUBJECT_PG_BACKEND] = "pg-backend",
	[EB_SUBJECT_ETCDCTL] = "etcdctl",
};

#define FIGURE(field, heading, unit, quantile)                                                     \
	{                                                                                          \
#field, heading, offsetof(struct eb_cost, field), EB_UNIT_##unit, quantile         \
	}

const struct eb_figure eb_figures[EB_FIGURE_COUNT] = {
	FIGURE(seconds, "Time", SECONDS, 0.5),
	FIGURE(trips, "Trips", NUMBER, 0.5),
	FIGURE(calls, "Calls", NUMBER, 0.5),
	FIGURE(writes, "Writes", NUMBER, 0.5),
	FIGURE(etcd_bytes, "Sent", BYTES, 0.5),
	FIGURE(received_bytes, "Received", BYTES, 0.5),
	FIGURE(largest_reply, "Largest reply", BYTES, 0.5),
	FIGURE(stored_bytes, "Stored", BYTES, 0.5),
	FIGURE(etcd_seconds, "etcd's CPU", SECONDS, 0.5),
	FIGURE(threads, "Threads", NUMBER, 0.5),
	FIGURE(leases, "Leases", NUMBER, 0.5),
	FIGURE(peak_memory, "Memory", BYTES, 1),
};

double *eb_figure_in(struct eb_cost *cost, const struct eb_figure *figure)
{
	return (double *)((char *)cost + figure->offset);
}

struct eb_cost eb_cost_of_seconds(double seconds)
{
	struct eb_cost cost = { 0 };

	for (size_t i = 0; i < EB_FIGURE_COUNT; i++)
		*eb_figure_in(&cost, &eb_figures[i]) = NAN;
	cost.seconds = seconds;
	return cost;
}

struct eb_cost eb_cost_unknown(void)
{
	return eb_cost_of_seconds(NAN);
}

static int compare_keys(struct eb_row_key a, struct eb_row_key b)
{
	bool by_step = a.workload >= EB_WORKLOAD_TRIPS; /* whose steps have sizes of their own */
	const uint64_t first[] = { a.workload, by_step ? a.step : 0, a.size, a.step, a.subject };
	const uint64_t second[] = { b.workload, by_step ? b.step : 0, b.size, b.step, b.subject };

	for (size_t i = 0; i < EB_COUNT(first); i++) {
		if (first[i] != second[i])
			return first[i] < second[i] ? -1 : 1;
	}
	return 0;
}

bool eb_same_work(struct eb_row_key a, struct eb_row_key b)
{
	a.subject = b.subject;
	return compare_keys(a, b) == 0;
}

/* Sets *at to where the key's row is, or belongs. */
static bool find(const struct eb_results *results, struct eb_row_key key, size_t *at)
{
	for (*at = 0; *at < results->row_count; (*at)++) {
		int order = compare_keys(results->rows[*at].key, key);

		if (order >= 0)
			return order == 0;
	}
	return false;
}

void eb_results_add(struct eb_results *results, struct eb_row_key key, struct eb_cost cost)
{
	size_t at = 0;

	if (!find(results, key, &at)) {
		results->rows = eb_grow(results->rows, results->row_count, sizeof(struct eb_row));
		memmove(&results->rows[at + 1], &results->rows[at],
			(results->row_count++ - at) * sizeof(struct eb_row));
		results->rows[at] = (struct eb_row){ .key = key };
	}
	EB_PUSH(results->rows[at].samples, results->rows[at].sample_count, cost);
}

void eb_results_clear(struct eb_results *results)
{
	for (size_t i = 0; i < results->row_count; i++)
		free(results->rows[i].samples);
	free(results->rows);
	*results = (struct eb_results){ 0 };
}

static int compare_values(const void *a, const void *b)
{
	double first = *(const double *)a;
	double second = *(const double *)b;

	return (first > second) - (first < second);
}

double eb_quantile(double *values, size_t count, double fraction)
{
	for (size_t i = 0; i < count; i++) {
		if (isnan(values[i]))
			return NAN;
	}
	if (count == 0)
		return NAN;
	qsort(values, count, sizeof(*values), compare_values);

	double place = fraction * (double)(count - 1);
	size_t below = (size_t)place;
	size_t above = EB_MIN(below + 1, count - 1);

	return values[below] + (values[above] - values[below]) * (place - (double)below);
}

struct eb_cost eb_results_summary(const struct eb_results *results, struct eb_row_key key)
{
	size_t at = 0;

	if (!find(results, key, &at))
		return eb_cost_unknown();

	const struct eb_row *row = &results->rows[at];
	EB_AUTO_FREE double *values = eb_alloc(row->sample_count, sizeof(double));
	struct eb_cost summary = { 0 };

	for (const struct eb_figure *figure = eb_figures; figure < eb_figures + EB_FIGURE_COUNT;
	     figure++) {
		for (size_t i = 0; i < row->sample_count; i++)
			values[i] = *eb_figure_in(&row->samples[i], figure);
		*eb_figure_in(&summary, figure) =
			eb_quantile(values, row->sample_count, figure->quantile);
	}
	return summary;
}

double eb_results_speed(const struct eb_results *results, struct eb_row_key key)
{
	if (key.step >= EB_STEP_REPLACE)
		return NAN;
	return (double)key.size / (double)EB_MIB / eb_results_summary(results, key).seconds;
}
