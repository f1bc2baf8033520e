/* cmd_df.c - etcdblob df */
#include <inttypes.h>

#include "commands/all_namespaces.h"
#include "store/space/usage.h"

#define UNREADABLE "some records are unreadable, so nothing can be reclaimed: run 'etcdblob verify'"

static const char *const quota_sources[] = {
	[EB_QUOTA_ASSUMED] = "assumed",
	[EB_QUOTA_CONFIGURED] = "configured",
	[EB_QUOTA_METRICS] = "metrics",
	[EB_QUOTA_STATUS] = "status",
};

static void describe_cluster(json_t *object, const struct eb_quota_status *quota)
{
	eb_json_bool(object, "measured", quota->measured);
	eb_json_bool(object, "alarm", quota->alarm);
	eb_json_number(object, "quota_bytes", quota->quota);
	eb_json_text(object, "quota_source", quota_sources[quota->quota_source]);
	eb_json_number(object, "file_bytes", quota->file_size);
	eb_json_number(object, "in_use_bytes", quota->in_use);
	eb_json_number(object, "headroom_bytes", quota->headroom);
}

static void describe(json_t *object, const char *name, const struct eb_usage *usage)
{
	eb_json_text(object, "namespace", name);
	eb_json_number(object, "files", usage->files);
	eb_json_number(object, "directories", usage->directories);
	eb_json_number(object, "generations", usage->generations);
	eb_json_number(object, "chunks", usage->chunks);
	eb_json_number(object, "logical_bytes", usage->logical_bytes);
	eb_json_number(object, "stored_bytes", usage->stored_bytes);
	eb_json_number(object, "current_bytes", usage->current_bytes);
	eb_json_number(object, "history_bytes", usage->history_bytes);
	eb_json_number(object, "busy_bytes", usage->busy_bytes);
	eb_json_number(object, "reclaimable_bytes", usage->reclaimable_bytes);
	eb_json_number(object, "limit_bytes", usage->limit_bytes);
	eb_json_number(object, "available_bytes", usage->capacity.available);
	eb_json_number(object, "unreadable_records", usage->unreadable);
	describe_cluster(eb_json_object(object, "cluster", true), &usage->quota);
}

static void add_size(struct eb_table *table, const char *label, uint64_t bytes)
{
	eb_table_field(table, label, "%s", eb_text_size(bytes).text);
}

static void print_text(const char *name, const struct eb_usage *usage)
{
	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new("\t");
	const struct eb_quota_status *quota = &usage->quota;

	eb_table_field(&table, "Namespace", "%s", name);
	eb_table_field(&table, "Files", "%" PRIu64 ", in %" PRIu64 " generations", usage->files,
		       usage->generations);
	add_size(&table, "Logical", usage->logical_bytes);
	add_size(&table, "Stored", usage->stored_bytes);
	add_size(&table, "  current", usage->current_bytes);
	add_size(&table, "  history", usage->history_bytes);
	add_size(&table, "  open or being saved", usage->busy_bytes);
	add_size(&table, "  reclaimable", usage->reclaimable_bytes);
	if (usage->limit_bytes > 0)
		add_size(&table, "Limit", usage->limit_bytes);
	add_size(&table, "Available", usage->capacity.available);
	eb_table_field(&table, "Cluster quota", "%s (%s)", eb_text_size(quota->quota).text,
		       quota_sources[quota->quota_source]);
	if (quota->measured) {
		add_size(&table, "  database file", quota->file_size);
		add_size(&table, "  in use", quota->in_use);
	}
	add_size(&table, "  headroom", quota->headroom);
	eb_table_print(&table);
}

static void remark_on(const struct eb_quota_status *quota)
{
	if (quota->alarm)
		eb_remark("etcd's space alarm is up: purge what you can, then run "
			  "'etcdblob gc --compact --defrag'");
	if (!quota->measured)
		eb_remark("etcd denies this user its status, so the headroom counts only this "
			  "namespace");
}

static int measure_one(struct eb_store *store, json_t *item, struct eb_table *table, void *quota,
		       struct eb_error *err)
{
	struct eb_usage usage = { 0 };
	int r = eb_usage_measure(eb_cli_ctx, store->space, &usage, err);

	if (r < 0)
		return r;
	*(struct eb_quota_status *)quota = usage.quota;
	describe(item, eb_store_namespace(store), &usage);
	EB_TABLE_ROW(table, eb_store_namespace(store), eb_number_text(usage.files).text,
		     eb_text_size(usage.logical_bytes).text, eb_text_size(usage.stored_bytes).text,
		     eb_text_size(usage.history_bytes).text,
		     eb_text_size(usage.reclaimable_bytes).text,
		     usage.limit_bytes ? eb_text_size(usage.limit_bytes).text : NULL,
		     eb_text_size(usage.capacity.available).text);
	return usage.unreadable > 0 ? eb_error_set(err, EB_E_CORRUPT, UNREADABLE) : 0;
}

static int run_in_all(struct eb_cli *cli, struct eb_error *err)
{
	struct eb_quota_status quota = { .measured = true };
	EB_CLEANUP(eb_all_namespaces_clear)
	struct eb_all_namespaces all = {
		.access = EB_ACCESS_READ,
		.headings = "NAMESPACE\t>FILES\t>LOGICAL\t>STORED\t>HISTORY\t>RECLAIMABLE\t>"
			    "LIMIT\t>AVAILABLE",
		.visit = measure_one,
		.context = &quota,
	};
	int r = eb_all_namespaces_visit(cli, &all, err);

	if (r < 0)
		return r;
	r = eb_all_namespaces_report(cli, &all, EB_NO_NAMESPACES);
	remark_on(&quota);
	return r == 0 && quota.alarm ? EB_EXIT_NO_SPACE : r;
}

static int run_df(struct eb_cli *cli, struct eb_error *err)
{
	if (eb_cli_has(cli, "all-namespaces"))
		return run_in_all(cli, err);

	json_auto_t *object = json_object();
	struct eb_store *store = NULL;
	struct eb_usage usage = { 0 };
	int r = eb_cli_store(cli, EB_ACCESS_READ, &store, err);

	if (r == 0)
		r = eb_usage_measure(eb_cli_ctx, store->space, &usage, err);
	if (r < 0)
		return r;
	describe(object, eb_store_namespace(store), &usage);
	if (eb_cli_has(cli, "json"))
		eb_json_print(object);
	else
		print_text(eb_store_namespace(store), &usage);
	remark_on(&usage.quota);
	if (usage.unreadable > 0)
		eb_remark(UNREADABLE);
	return 0;
}

const struct eb_command eb_cmd_df[] = {
	{
		.name = "df",
		.summary = "Show the space that a namespace uses, and what is left",
		.description =
			"Logical bytes are the sizes of the current files. Stored bytes are what "
			"their chunks "
			"and those of their history take, after compression and sharing.\n"
			"The headroom is what saves may add to the cluster before they are "
			"refused. It "
			"stops short of etcd's quota, so that other clients can still write.",
		.options = EB_OPTIONS(EB_ALL_NAMESPACES_OPTIONS),
		.examples = EB_EXAMPLES({ "df -n prod", "Show one namespace" },
					{ "df -A", "Show them all" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_df,
	},
	{ 0 },
};
