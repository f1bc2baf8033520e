/* cmd_gc.c - etcdblob gc */
#include <errno.h>
#include <inttypes.h>

#include "commands/all_namespaces.h"
#include "store/space/auto_gc.h"
#include "store/space/compact.h"
#include "store/space/gc.h"

struct outcome {
	struct eb_collect_report report;
	bool dry_run;
	bool compacted;
	bool defragmented;
	size_t disarmed;
};

static void describe_collection(json_t *object, const struct outcome *outcome)
{
	const struct eb_collect_report *report = &outcome->report;

	eb_json_bool(object, "dry_run", outcome->dry_run);
	eb_json_number(object, "deleted_chunks", report->deleted_chunks);
	eb_json_number(object, "deleted_bytes", report->deleted_bytes);
	eb_json_number(object, "kept_chunks", report->kept_chunks);
	eb_json_number(object, "kept_bytes", report->kept_bytes);
	eb_json_number(object, "busy_bytes", report->busy_bytes);
	eb_json_number(object, "expired_names", report->expired_names);
	eb_json_number(object, "trimmed_generations", report->trimmed_generations);
}

static void describe_reclaiming(json_t *object, const struct outcome *outcome)
{
	eb_json_bool(object, "compacted", outcome->compacted);
	eb_json_bool(object, "defragmented", outcome->defragmented);
	eb_json_number(object, "disarmed_alarms", outcome->disarmed);
}

static void print_reclaiming(const struct outcome *outcome)
{
	if (outcome->compacted)
		eb_print("Compacted the cluster%s%s",
			 outcome->defragmented ? ", defragmented it" : "",
			 outcome->disarmed > 0 ? ", and lifted its space alarm" : "");
}

static void print_text(const struct outcome *outcome)
{
	const struct eb_collect_report *report = &outcome->report;

	eb_print("%s %" PRIu64 " chunk%s (%s); %" PRIu64 " kept (%s)",
		 outcome->dry_run ? "Would delete" : "Deleted", report->deleted_chunks,
		 report->deleted_chunks == 1 ? "" : "s", eb_text_size(report->deleted_bytes).text,
		 report->kept_chunks, eb_text_size(report->kept_bytes).text);
	if (report->expired_names > 0 || report->trimmed_generations > 0)
		eb_print("%s the history of %" PRIu64 " removed names, and %" PRIu64
			 " old generations",
			 outcome->dry_run ? "Would drop" : "Dropped", report->expired_names,
			 report->trimmed_generations);
	if (report->busy_bytes > 0)
		eb_print("%s is kept only for open files and saves under way",
			 eb_text_size(report->busy_bytes).text);
	print_reclaiming(outcome);
	if (!outcome->compacted && report->deleted_bytes > 0 && !outcome->dry_run)
		eb_print("etcd reuses the space after its next compaction; see --compact");
}

static int reclaim(struct eb_cli *cli, struct eb_store *store, struct outcome *outcome,
		   struct eb_error *err)
{
	int r = 0;

	if (eb_cli_has(cli, "compact")) {
		eb_remark("compacting is cluster-wide: it drops the old revisions of every key in "
			  "etcd");
		r = eb_reclaim_compact(eb_cli_ctx, store->space, err);
		outcome->compacted = r == 0;
	}
	if (r == 0 && eb_cli_has(cli, "defrag")) {
		eb_remark("defragmenting each member in turn; it serves nothing meanwhile");
		r = eb_reclaim_defragment(eb_cli_ctx, store->space, &outcome->disarmed, err);
		outcome->defragmented = r == 0;
	}
	return r;
}

static int collect_one(struct eb_store *store, json_t *item, struct eb_table *table, void *context,
		       struct eb_error *err)
{
	struct outcome outcome = *(const struct outcome *)context;
	const struct eb_collect_report *report = &outcome.report;
	int r = eb_collect(eb_cli_ctx, store->space,
			   &(struct eb_collect_options){ .dry_run = outcome.dry_run },
			   &outcome.report, err);

	if (r < 0)
		return r;
	describe_collection(item, &outcome);
	EB_TABLE_ROW(table, eb_store_namespace(store), eb_text_size(report->deleted_bytes).text,
		     eb_text_size(report->kept_bytes).text, eb_text_size(report->busy_bytes).text);
	return 0;
}

/* The cluster is compacted once, at the end. */
static int run_in_all(struct eb_cli *cli, struct outcome *outcome, struct eb_error *err)
{
	EB_CLEANUP(eb_all_namespaces_clear)
	struct eb_all_namespaces all = {
		.access = outcome->dry_run ? EB_ACCESS_READ : EB_ACCESS_WRITE,
		.headings = outcome->dry_run ? "NAMESPACE\t>GARBAGE\t>KEPT\t>BUSY"
					     : "NAMESPACE\t>DELETED\t>KEPT\t>BUSY",
		.visit = collect_one,
		.context = outcome,
	};
	int r = eb_all_namespaces_visit(cli, &all, err);

	if (r < 0)
		return r;
	if (all.store)
		r = reclaim(cli, all.store, outcome, err);
	else if (eb_cli_has(cli, "compact"))
		r = eb_error_set(err, -ENOENT,
				 "nothing was compacted, since no namespace could be opened");
	for (size_t i = 0; i < json_array_size(all.items); i++)
		describe_reclaiming(json_array_get(all.items, i), outcome);

	int status = eb_all_namespaces_report(cli, &all, EB_NO_NAMESPACES);

	if (!eb_cli_has(cli, "json"))
		print_reclaiming(outcome);
	return r < 0 ? r : status;
}

static int run_auto(struct eb_cli *cli, struct eb_error *err)
{
	static const char *const others[] = { "dry-run", "compact", "defrag", "all-namespaces",
					      "json" };
	struct eb_store *store = NULL;

	for (size_t i = 0; i < EB_COUNT(others); i++)
		if (eb_cli_has(cli, others[i]))
			return eb_error_set(err, -EINVAL, "--auto does not go with --%s",
					    others[i]);

	int r = eb_cli_store(cli, EB_ACCESS_WRITE, &store, err);

	return r < 0 ? r : eb_collect_claimed(eb_cli_ctx, store->space, err);
}

static int run_gc(struct eb_cli *cli, struct eb_error *err)
{
	json_auto_t *object = json_object();
	struct outcome outcome = { .dry_run = eb_cli_has(cli, "dry-run") };
	struct eb_collect_options options = { .dry_run = outcome.dry_run };
	struct eb_store *store = NULL;

	if (eb_cli_has(cli, "auto"))
		return run_auto(cli, err);
	if (outcome.dry_run && (eb_cli_has(cli, "compact") || eb_cli_has(cli, "defrag")))
		return eb_error_set(err, -EINVAL,
				    "--dry-run does not go with --compact or --defrag");
	if (eb_cli_has(cli, "defrag") && !eb_cli_has(cli, "compact"))
		return eb_error_set(err, -EINVAL,
				    "--defrag frees only what is compacted; add --compact");
	if (eb_cli_has(cli, "all-namespaces"))
		return run_in_all(cli, &outcome, err);

	int r = eb_cli_store(cli, outcome.dry_run ? EB_ACCESS_READ : EB_ACCESS_WRITE, &store, err);

	if (r == 0)
		r = eb_collect(eb_cli_ctx, store->space, &options, &outcome.report, err);
	if (r < 0)
		return r;

	r = reclaim(cli, store, &outcome, err);
	describe_collection(object, &outcome);
	describe_reclaiming(object, &outcome);
	if (eb_cli_has(cli, "json"))
		eb_json_print(object);
	else
		print_text(&outcome);
	return r;
}

const struct eb_command eb_cmd_gc[] = {
	{
		.name = "gc",
		.summary = "Delete the chunks that nothing retains",
		.description =
			"Drops history that has had its time, then deletes the chunks that no "
			"generation, "
			"open file or save under way needs. Mounts and writing commands do this by "
			"themselves; run it to free space at once. It is safe beside any writer, "
			"and works "
			"while etcd's space alarm is up.\n"
			"etcd reuses the space only after a compaction. That affects every client "
			"of the "
			"cluster, so it happens only with --compact.",
		.options = EB_OPTIONS(
			{ "dry-run", 0, NULL, "Say what would be deleted, and change nothing",
			  EB_PLAIN },
			{ "compact", 0, NULL,
			  "Then drop the old revisions of every key in the cluster", EB_PLAIN },
			{ "defrag", 0, NULL,
			  "Then shrink each endpoint's file, pausing it, and lift the space alarm",
			  EB_PLAIN },
			{ "auto", 0, NULL,
			  "Make the quiet pass that commands leave to the background", EB_PLAIN },
			EB_ALL_NAMESPACES_OPTIONS),
		.examples = EB_EXAMPLES(
			{ "gc --dry-run", "See how much is garbage" },
			{ "gc --compact --defrag", "Bring a full cluster back into service" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_gc,
	},
	{ 0 },
};
