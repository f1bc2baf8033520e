#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "bench/bench.h"
#include "bench/report.h"
#include "bench/targets.h"
#include "cli/cli.h"
#include "cli/output.h"

#define DEFAULT_WORKLOADS "state,random,small"
#define SMALLEST_SIZE (64 * EB_KIB)
#define LARGEST_SIZE EB_GIB

enum {
	DEFAULT_RUNS = 3,
	MOST_RUNS = 1000,
	MOST_SAVES = 100000,
};

/* Turns "a,b" or "all" into a bit for each name. */
static int parse_set(const char *option, const char *text, const char *const *names, unsigned count,
		     unsigned *set, struct eb_error *err)
{
	EB_AUTO_FREE char *list = eb_strdup(text);
	EB_CLEANUP(eb_buf_clear) struct eb_buf choices = { 0 };

	for (unsigned i = 0; i < count; i++)
		eb_buf_printf(&choices, "%s, ", names[i]);
	for (char *rest = list; rest;) {
		const char *word = eb_trim(strsep(&rest, ","));
		unsigned bits = strcasecmp(word, "all") == 0 ? (1U << count) - 1 : 0;

		for (unsigned i = 0; i < count; i++)
			bits |= strcasecmp(word, names[i]) == 0 ? 1U << i : 0;
		if (bits == 0)
			return eb_error_set(err, -EINVAL,
					    "--%s: '%s' is unknown; choose from %sor all", option,
					    word, eb_buf_text(&choices));
		*set |= bits;
	}
	return 0;
}

static const char *value_or(const struct eb_cli *cli, const char *option, const char *fallback)
{
	return eb_cli_has(cli, option) ? eb_cli_value(cli, option) : fallback;
}

static int read_options(struct eb_cli *cli, struct eb_bench_options *options, struct eb_error *err)
{
	const char *temporary = getenv("TMPDIR");
	int r = eb_cli_size(cli, "size", &options->size, err);

	/* Not /tmp, which is often in memory, where etcd's fsyncs would cost nothing. */
	options->folder = value_or(cli, "folder", temporary && *temporary ? temporary : "/var/tmp");
	if (r == 0 && (options->size < SMALLEST_SIZE || options->size > LARGEST_SIZE))
		r = eb_error_set(err, -EINVAL, "--size must be from 64KiB to 1GiB");
	if (r == 0)
		r = eb_cli_number(cli, "runs", 1, MOST_RUNS, &options->runs, err);
	if (r == 0)
		r = eb_cli_number(cli, "saves", 1, MOST_SAVES, &options->saves, err);
	if (r == 0)
		r = parse_set("workloads", value_or(cli, "workloads", DEFAULT_WORKLOADS),
			      eb_workload_names, EB_WORKLOAD_COUNT, &options->workloads, err);
	if (r == 0)
		r = parse_set("subjects", value_or(cli, "subjects", "all"), eb_subject_names,
			      EB_SUBJECT_COUNT, &options->subjects, err);
	if (r == 0 && eb_cli_names_cluster(cli))
		r = eb_cli_target(cli, &options->given, err);
	return r;
}

static void print_results(const struct eb_cli *cli, const struct eb_results *results)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	if (eb_cli_has(cli, "json")) {
		EB_AUTO(json_decref) json_t *report = eb_report_json(results);

		eb_json_print(report);
		return;
	}
	eb_report_markdown(results, &text);
	(void)fputs(eb_buf_text(&text), stdout);
}

static int write_chart(struct eb_new_file *file, const struct eb_results *results,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf svg = { 0 };

	eb_report_chart(results, &svg);

	int r = eb_write_all(file->fd, svg.data, svg.size);

	if (r < 0)
		return eb_error_set(err, r, "cannot write %s: %s", file->path, strerror(-r));
	return eb_new_file_commit(file, err);
}

static int run_bench(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_results_clear) struct eb_results results = { 0 };
	EB_CLEANUP(eb_new_file_discard) struct eb_new_file chart = { 0 };
	struct eb_bench_options options = {
		.size = EB_BENCH_SIZE,
		.runs = DEFAULT_RUNS,
		.saves = EB_BENCH_SAVES,
		.ctx = eb_cli_ctx,
		.remark = eb_remark,
	};
	int r = read_options(cli, &options, err);

	/* Opened first, so that a bad path does not waste a run. */
	if (r == 0 && eb_cli_has(cli, "chart"))
		r = eb_new_file_open(&chart, eb_cli_value(cli, "chart"), 0666, err);
	if (r == 0)
		r = eb_bench_run(&options, &results, err);
	if (r < 0)
		return r;
	print_results(cli, &results);
	return chart.path ? write_chart(&chart, &results, err) : 0;
}

const struct eb_command eb_cmd_bench[] = {
	{
		.name = "bench",
		.summary = "Measure etcdblob beside scripts and raw etcd",
		.description =
			"Saves generated files through the mount, the command and the library, and "
			"through their peers: gzip and zstd scripts, and raw etcd. Reads each back "
			"and "
			"compares it. Prints Markdown tables of time, bytes that etcd received and "
			"peak memory, and sets them against the project's targets. The default "
			"workloads take about a minute.\n"
			"It starts its own etcd, unless --endpoints, --context or --local names "
			"one. "
			"There it writes gigabytes, in namespaces named bench-*, and deletes them; "
			"etcd gets the space back only when it compacts. Do not aim it at a "
			"cluster "
			"that others depend on.",
		.options = EB_OPTIONS(
			{ "size", 0, "SIZE", "Size of the file (default 64MiB)", EB_PLAIN },
			{ "runs", 0, "N", "Runs to take the median of (default 3)", EB_PLAIN },
			{ "workloads", 0, "LIST",
			  "Any of state, random, small, in-place, encryption, series, neighbour, "
			  "scale, members, diff and follow, or all (default " DEFAULT_WORKLOADS ")",
			  EB_PLAIN },
			{ "subjects", 0, "LIST",
			  "Any of mount, encrypted-mount, command, library, zstd-script, "
			  "gzip-script, "
			  "raw-etcd, zstd-alone and idle (default all)",
			  EB_PLAIN },
			{ "saves", 0, "N", "Saves in the series workload (default 100)", EB_PLAIN },
			{ "folder", 0, "DIR",
			  "Where temporary files and etcd's data go (default $TMPDIR or /var/tmp)",
			  EB_LOCAL_FOLDER },
			{ "chart", 0, "FILE", "Also draw the first workload as SVG",
			  EB_LOCAL_FILE }),
		.examples = EB_EXAMPLES(
			{ "bench", "Run the main workloads" },
			{ "bench --workloads all --runs 5 --chart bench.svg",
			  "Check every target" },
			{ "bench --workloads state --subjects mount,zstd-script --size 16MiB",
			  "Compare two subjects" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_bench,
	},
	{ 0 },
};
