#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "bench/bench.h"
#include "bench/report.h"
#include "cli/cli.h"
#include "cli/output.h"

#define DEFAULT_WORKLOADS "state,random,small"
#define SMALLEST_SIZE (64 * EB_KIB)
#define LARGEST_SIZE EB_GIB
#define DEFAULT_SIZE (64 * EB_MIB)
#define LEAST_BANDWIDTH EB_KIB

enum {
	DEFAULT_RUNS = 3,
	MOST_RUNS = 1000,
	MOST_SAVES = 100000,
	DEFAULT_SAVES = 100,
	DEFAULT_FILES = 10000,
	MOST_FILES = 20000,
	LONGEST_ROUND_TRIP_MS = 1000,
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

static int read_link(struct eb_cli *cli, struct eb_link_shape *link, struct eb_error *err)
{
	int r = eb_cli_duration(cli, "round-trip", &link->round_trip_ms, err);

	if (r == 0)
		r = eb_cli_size(cli, "bandwidth", &link->bandwidth, err);
	if (r < 0)
		return r;
	if (link->round_trip_ms > LONGEST_ROUND_TRIP_MS)
		return eb_error_set(err, -EINVAL, "--round-trip must be at most 1s");
	if (eb_cli_has(cli, "bandwidth") && link->bandwidth < LEAST_BANDWIDTH)
		return eb_error_set(err, -EINVAL, "--bandwidth must be at least 1KiB");
	if ((link->round_trip_ms > 0 || link->bandwidth > 0) && eb_cli_names_cluster(cli))
		return eb_error_set(err, -EINVAL,
				    "--round-trip and --bandwidth are for the etcd that bench "
				    "starts; leave them out to measure the network to yours");
	return 0;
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
		r = eb_cli_number(cli, "files", 1, MOST_FILES, &options->files, err);
	if (r == 0)
		r = read_link(cli, &options->link, err);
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
		.size = DEFAULT_SIZE,
		.runs = DEFAULT_RUNS,
		.saves = DEFAULT_SAVES,
		.files = DEFAULT_FILES,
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
			"Saves generated files through the mount, the command, the server and the "
			"library, and through their peers: gzip and zstd scripts, raw etcd, and "
			"Terraform's local and pg backends. Reads each back and compares it. "
			"Prints "
			"Markdown tables of time, round trips, writes, bytes each way and peak "
			"memory. The default workloads take about a minute.\n"
			"It starts its own etcd, unless --endpoints, --context or --local names "
			"one. There it works in namespaces named bench-*, and removes them; etcd "
			"gets the space back only when it compacts. At the default size that is "
			"gigabytes, so give a small --size on a cluster that others depend on.",
		.options = EB_OPTIONS(
			{ "size", 0, "SIZE", "Size of the file (default 64MiB)", EB_PLAIN },
			{ "runs", 0, "N", "Runs to take the median of (default 3)", EB_PLAIN },
			{ "workloads", 0, "LIST",
			  "Any of state, random, small, in-place, encryption, series, neighbour, "
			  "scale, members, diff, follow, trips, terraform, growth and start-up, or "
			  "all (default " DEFAULT_WORKLOADS ")",
			  EB_PLAIN },
			{ "subjects", 0, "LIST",
			  "Any of mount, encrypted-mount, command, http, agent, library, "
			  "zstd-script, gzip-script, raw-etcd, zstd-alone, idle, local-backend, "
			  "pg-backend and etcdctl (default all)",
			  EB_PLAIN },
			{ "saves", 0, "N", "Saves in the series workload (default 100)", EB_PLAIN },
			{ "files", 0, "N",
			  "Files in the growth workload, before ten times as many (default 10000)",
			  EB_PLAIN },
			{ "round-trip", 0, "TIME",
			  "Put etcd this far away (default none, but 20ms for trips)", EB_PLAIN },
			{ "bandwidth", 0, "SIZE",
			  "Carry at most this much a second to etcd, and as much back", EB_PLAIN },
			{ "folder", 0, "DIR",
			  "Where temporary files and etcd's data go (default $TMPDIR or /var/tmp)",
			  EB_LOCAL_FOLDER },
			{ "chart", 0, "FILE", "Also draw the first workload as SVG",
			  EB_LOCAL_FILE }),
		.examples = EB_EXAMPLES(
			{ "bench", "Run the main workloads" },
			{ "bench --workloads all --runs 5 --chart bench.svg",
			  "Run and draw everything" },
			{ "bench --workloads trips,terraform --round-trip 100ms --runs 1",
			  "Measure a distant etcd" },
			{ "bench --workloads state --subjects mount,zstd-script --size 16MiB",
			  "Compare two subjects" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_bench,
	},
	{ 0 },
};
