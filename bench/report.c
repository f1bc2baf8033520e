#include "bench/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/pool.h"

enum {
	COLUMNS_MAX = 24
};

/* The peers that the others' speed is set against. */
static const struct {
	enum eb_subject subject;
	const char *heading;
} baselines[] = {
	{ EB_SUBJECT_ZSTD_SCRIPT, "vs zstd" }, { EB_SUBJECT_GZIP_SCRIPT, "vs gzip" },
	{ EB_SUBJECT_RAW_ETCD, "vs raw" },     { EB_SUBJECT_LOCAL_BACKEND, "vs local" },
	{ EB_SUBJECT_PG_BACKEND, "vs pg" },    { EB_SUBJECT_ETCDCTL, "vs etcdctl" },
};

struct eb_short_text eb_show_number(double value, const char *suffix)
{
	struct eb_short_text out = { "" };
	int places = (fabs(value) < 99.95) + (fabs(value) < 9.995);

	if (isfinite(value))
		(void)snprintf(out.text, sizeof(out.text), "%.*f%s", places, value, suffix);
	return out;
}

struct eb_short_text eb_show_seconds(double seconds)
{
	return seconds < 1 ? eb_show_number(1000 * seconds, " ms") : eb_show_number(seconds, " s");
}

struct eb_short_text eb_show_bytes(double bytes)
{
	return bytes >= 0 ? eb_text_size((uint64_t)bytes) : (struct eb_short_text){ "" };
}

/* The machine, in a phrase. The caller frees it. */
static char *describe_machine(void)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf cpus = { 0 };
	struct utsname kernel = { 0 };
	struct sysinfo memory = { 0 };

	(void)eb_file_read("/proc/cpuinfo", 16 * EB_MIB, &cpus, NULL);
	(void)uname(&kernel);
	(void)sysinfo(&memory);

	const char *line = strstr(eb_buf_text(&cpus), "model name");
	const char *colon = line ? strstr(line, ": ") : NULL;
	const char *model = colon ? colon + 2 : kernel.machine;
	EB_AUTO_FREE char *text =
		eb_format("%zu CPUs (%.*s), %s of memory, Linux %.*s", eb_cpu_count(),
			  (int)strcspn(model, "\n"), model,
			  eb_text_size((uint64_t)memory.totalram * memory.mem_unit).text,
			  (int)strspn(kernel.release, "0123456789."), kernel.release);

	return eb_escape(text);
}

/* Filled row by row, headings first. A column with nothing under its heading is left out. */
struct table {
	size_t columns;
	size_t text_columns; /* the rest are aligned to the right */
	char **cells;
	size_t count;
};

static void add(struct table *table, const char *text)
{
	EB_PUSH(table->cells, table->count, eb_strdup(text));
}

static void print_rule(const struct table *table, const int *widths, struct eb_buf *out)
{
	for (size_t column = 0; column < table->columns; column++) {
		if (widths[column] == 0)
			continue;
		eb_buf_printf(out, "|");
		for (int i = 0; i <= widths[column]; i++)
			eb_buf_printf(out, "-");
		eb_buf_printf(out, "%c", column < table->text_columns ? '-' : ':');
	}
	eb_buf_printf(out, "|\n");
}

/* Prints the table and frees it. */
static void finish_table(struct table *table, struct eb_buf *out)
{
	int widths[COLUMNS_MAX] = { 0 };

	for (size_t i = table->count; i-- > 0;) {
		int *width = &widths[i % table->columns];

		if (i >= table->columns || *width > 0)
			*width = EB_MAX(*width, (int)strlen(table->cells[i]));
	}
	for (size_t i = 0; i < table->count; i++) {
		size_t column = i % table->columns;
		int width = column < table->text_columns ? -widths[column] : widths[column];

		if (width != 0)
			eb_buf_printf(out, "| %*s ", width, table->cells[i]);
		if (column + 1 == table->columns)
			eb_buf_printf(out, "|\n");
		if (i + 1 == table->columns)
			print_rule(table, widths, out);
		free(table->cells[i]);
	}
	free(table->cells);
}

/* How many times faster than the peer one of etcdblob's rows is, or NAN. */
static double speedup(const struct eb_results *results, struct eb_row_key key, enum eb_subject peer)
{
	double seconds = eb_results_summary(results, key).seconds;

	if (key.subject > EB_SUBJECT_LIBRARY)
		return NAN;
	key.subject = peer;
	return eb_results_summary(results, key).seconds / seconds;
}

/* How many times longer the step took than at a tenth of the size, or NAN. */
static double growth(const struct eb_results *results, struct eb_row_key key)
{
	double seconds = eb_results_summary(results, key).seconds;

	if (key.workload != EB_WORKLOAD_GROWTH || key.step == EB_STEP_IDLE_AGENT)
		return NAN;
	key.size /= 10;
	return seconds / eb_results_summary(results, key).seconds;
}

/* From the fastest run to the slowest, as a percentage of the median. */
static double spread(const struct eb_row *row, double median)
{
	double least = median;
	double most = median;

	for (size_t i = 0; i < row->sample_count; i++) {
		least = fmin(least, row->samples[i].seconds);
		most = fmax(most, row->samples[i].seconds);
	}
	return row->sample_count > 1 ? 100 * (most - least) / median : NAN;
}

static struct eb_short_text show_figure(enum eb_unit unit, double value)
{
	struct eb_short_text out = { "" };

	if (unit == EB_UNIT_SECONDS)
		return eb_show_seconds(value);
	if (unit == EB_UNIT_BYTES)
		return eb_show_bytes(value);
	if (isfinite(value))
		(void)snprintf(out.text, sizeof(out.text), "%.0f", value);
	return out;
}

static void add_headings(struct table *table)
{
	static const char *const first[] = { "Step",   "Subject", "Size",  "Time",
					     "Spread", "MiB/s",	  "Growth" };

	for (size_t i = 0; i < EB_COUNT(first); i++)
		add(table, first[i]);
	for (size_t i = 1; i < EB_FIGURE_COUNT; i++)
		add(table, eb_figures[i].heading);
	for (size_t i = 0; i < EB_COUNT(baselines); i++)
		add(table, baselines[i].heading);
	table->columns = table->count;
}

static void add_row(struct table *table, const struct eb_results *results, const struct eb_row *row)
{
	struct eb_row_key key = row->key;
	struct eb_cost cost = eb_results_summary(results, key);

	add(table, eb_step_names[key.step]);
	add(table, eb_subject_names[key.subject]);
	add(table, eb_show_size(key).text);
	add(table, eb_show_seconds(cost.seconds).text);
	add(table, eb_show_number(spread(row, cost.seconds), "%").text);
	add(table, eb_show_number(eb_results_speed(results, key), "").text);
	add(table, eb_show_number(growth(results, key), "x").text);
	for (size_t i = 1; i < EB_FIGURE_COUNT; i++)
		add(table,
		    show_figure(eb_figures[i].unit, *eb_figure_in(&cost, &eb_figures[i])).text);
	for (size_t i = 0; i < EB_COUNT(baselines); i++)
		add(table, eb_show_number(speedup(results, key, baselines[i].subject), "x").text);
}

struct eb_short_text eb_show_size(struct eb_row_key key)
{
	return show_figure(key.step >= EB_STEP_COPY_ALL ? EB_UNIT_NUMBER : EB_UNIT_BYTES,
			   key.size ? (double)key.size : NAN);
}

static void print_workload(const struct eb_results *results, enum eb_workload workload,
			   struct eb_buf *out)
{
	struct table table = { .text_columns = 2 };

	add_headings(&table);
	for (size_t i = 0; i < results->row_count; i++)
		if (results->rows[i].key.workload == workload)
			add_row(&table, results, &results->rows[i]);
	eb_buf_printf(out, "\n### %s", eb_workload_names[workload]);
	if (results->round_trip_ms[workload] > 0)
		eb_buf_printf(out, ", with round trips of %s",
			      eb_text_duration(results->round_trip_ms[workload]).text);
	if (results->bandwidth > 0)
		eb_buf_printf(out, ", at %s/s", eb_text_size(results->bandwidth).text);
	eb_buf_printf(out, "\n\n");
	finish_table(&table, out);
}

void eb_report_markdown(const struct eb_results *results, struct eb_buf *out)
{
	EB_AUTO_FREE char *machine = describe_machine();
	EB_AUTO_FREE char *etcd = eb_escape(results->etcd_version);

	eb_buf_printf(out, "etcdblob %s on %s.\n", EB_VERSION, machine);
	eb_buf_printf(out, "etcd %s, %s. Medians of %" PRIu64 " run%s.\n", etcd,
		      results->own_etcd ? "started anew for each subject" : "as given",
		      results->runs, results->runs == 1 ? "" : "s");
	for (size_t i = 0; i < EB_SUBJECT_COUNT; i++) {
		if (results->skipped[i])
			eb_buf_printf(out, "Left out %s: %s.\n", eb_subject_names[i],
				      results->skipped[i]);
	}
	for (size_t i = 0; i < results->row_count; i++) {
		if (i == 0 || results->rows[i].key.workload != results->rows[i - 1].key.workload)
			print_workload(results, results->rows[i].key.workload, out);
	}
}

static json_t *real_or_null(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

static json_t *count_or_null(double value)
{
	return isfinite(value) ? json_integer(llround(value)) : json_null();
}

static json_t *row_json(const struct eb_results *results, const struct eb_row *row)
{
	struct eb_row_key key = row->key;
	struct eb_cost cost = eb_results_summary(results, key);
	json_t *samples = json_array();
	json_t *speedups = json_object();

	for (size_t i = 0; i < row->sample_count; i++)
		json_array_append_new(samples, real_or_null(row->samples[i].seconds));
	for (size_t i = 0; i < EB_COUNT(baselines); i++) {
		double ratio = speedup(results, key, baselines[i].subject);

		if (isfinite(ratio))
			json_object_set_new(speedups, eb_subject_names[baselines[i].subject],
					    json_real(ratio));
	}

	json_t *object =
		json_pack("{ss ss ss sI sI so so so}", "workload", eb_workload_names[key.workload],
			  "step", eb_step_names[key.step], "subject", eb_subject_names[key.subject],
			  "size", (json_int_t)key.size, "round_trip_ms",
			  (json_int_t)results->round_trip_ms[key.workload], "mib_per_second",
			  real_or_null(eb_results_speed(results, key)), "speed_against", speedups,
			  "run_seconds", samples);

	for (size_t i = 0; i < EB_FIGURE_COUNT; i++) {
		double value = *eb_figure_in(&cost, &eb_figures[i]);

		json_object_set_new(object, eb_figures[i].name,
				    eb_figures[i].unit == EB_UNIT_SECONDS ? real_or_null(value)
									  : count_or_null(value));
	}
	return object;
}

json_t *eb_report_json(const struct eb_results *results)
{
	EB_AUTO_FREE char *machine = describe_machine();
	EB_AUTO_FREE char *etcd = eb_escape(results->etcd_version);
	json_t *rows = json_array();
	json_t *skipped = json_object();

	for (size_t i = 0; i < results->row_count; i++)
		json_array_append_new(rows, row_json(results, &results->rows[i]));
	for (size_t i = 0; i < EB_SUBJECT_COUNT; i++) {
		if (results->skipped[i])
			json_object_set_new(skipped, eb_subject_names[i],
					    json_string(results->skipped[i]));
	}
	return eb_must(json_pack("{ss ss ss sb sI sI so so sI}", "version", EB_VERSION, "machine",
				 machine, "etcd_version", etcd, "own_etcd", results->own_etcd,
				 "size", (json_int_t)results->size, "runs",
				 (json_int_t)results->runs, "skipped", skipped, "results", rows,
				 "bandwidth", (json_int_t)results->bandwidth));
}
