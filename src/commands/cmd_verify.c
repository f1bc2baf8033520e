/* cmd_verify.c - etcdblob verify */
#include <inttypes.h>

#include "commands/all_namespaces.h"
#include "commands/entry.h"
#include "store/file.h"
#include "store/tree/path.h"
#include "verify/verify.h"

static void add_damage(json_t *array, const struct eb_damage *damage)
{
	json_t *object = eb_json_append(array);

	eb_json_text(object, "path", damage->path);
	eb_json_text(object, "reason", damage->reason);
	eb_json_bool(object, "current", damage->current);
	json_t *generations = eb_json_array(object, "generations");
	for (size_t i = 0; i < damage->generation_count; i++)
		json_array_append_new(generations,
				      json_integer((json_int_t)damage->generations[i]));
	if (damage->last_good > 0)
		eb_json_number(object, "last_good_generation", damage->last_good);
	else
		json_object_set_new(object, "last_good_generation", json_null());
}

static void describe(json_t *object, const struct eb_verify_report *report)
{
	eb_json_number(object, "files", report->files);
	eb_json_number(object, "generations", report->generations);
	eb_json_number(object, "chunks", report->chunks);
	eb_json_number(object, "stored_bytes", report->bytes);
	eb_json_number(object, "damaged_chunks", report->damaged_chunks);
	eb_json_number(object, "stray_chunks", report->stray_chunks);
	eb_json_bool(object, "marked", report->marked);
	json_t *damaged = eb_json_array(object, "damaged");
	for (size_t i = 0; i < report->damage_count; i++)
		add_damage(damaged, &report->damage[i]);
}

static void print_damage(const struct eb_damage *damage)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf line = { 0 };

	eb_buf_printf(&line, "%s: damaged", damage->path);
	for (size_t i = 0; i < damage->generation_count; i++)
		eb_buf_printf(&line, "%s%" PRIu64, i == 0 ? " in generation " : ", ",
			      damage->generations[i]);
	if (damage->last_good > 0)
		eb_buf_printf(&line, "; last good generation %" PRIu64, damage->last_good);
	else if (damage->generation_count > 0)
		eb_buf_printf(&line, "; no good generation");
	eb_print("%s (%s)", eb_buf_text(&line), damage->reason);
}

static void print_text(const struct eb_verify_report *report)
{
	for (size_t i = 0; i < report->damage_count; i++)
		print_damage(&report->damage[i]);
	eb_print("Checked %" PRIu64 " files, %" PRIu64 " generations and %" PRIu64 " chunks (%s)%s",
		 report->files, report->generations, report->chunks,
		 eb_text_size(report->bytes).text, report->damage_count == 0 ? ": no damage" : "");
	if (report->stray_chunks > 0)
		eb_print("%" PRIu64
			 " chunks lacked their data or their stamp; no file is the worse for it",
			 report->stray_chunks);
}

static int damage_error(const struct eb_verify_report *report, struct eb_error *err)
{
	const char *remedy = "save the right bytes again, roll back, or use 'rm --purge' on the "
			     "file or on its damaged --generation";

	if (report->damaged_chunks > 0 && !report->marked)
		remedy = "etcd took no mark of it, so run verify with the right and the room to "
			 "write "
			 "before saving the bytes again";
	return eb_error_set(err, EB_E_CORRUPT, "found damage under %zu name%s; %s",
			    report->damage_count, report->damage_count == 1 ? "" : "s", remedy);
}

static int check(struct eb_store *store, const char *path, struct eb_verify_report *report,
		 struct eb_error *err)
{
	EB_CLEANUP(eb_meter_end) struct eb_meter meter = eb_meter_start("verify", 0);
	struct eb_verify_options options = { .progress = eb_meter_update, .context = &meter };
	struct eb_name name;

	if (!path)
		return eb_verify(eb_cli_ctx, store->meta, &options, report, err);

	int r = eb_resolve(eb_cli_ctx, store->meta, path,
			   EB_RESOLVE_REMOVED | eb_follow_if_directory(path), &name, err);

	options.name = &name;
	if (r == 0)
		r = eb_verify(eb_cli_ctx, store->meta, &options, report, err);
	return eb_blame_path(path, r, err);
}

static int verify_one(struct eb_store *store, json_t *item, struct eb_table *table, void *context,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_verify_report_clear) struct eb_verify_report report = { 0 };
	int r = check(store, NULL, &report, err);

	(void)context;
	if (r < 0)
		return r;
	describe(item, &report);
	EB_TABLE_ROW(table, eb_store_namespace(store), eb_number_text(report.files).text,
		     eb_number_text(report.generations).text, eb_text_size(report.bytes).text,
		     eb_number_text(report.damage_count).text);
	if (report.damage_count == 0)
		return 0;
	return eb_error_set(err, EB_E_CORRUPT, "%s is damaged%s; see 'etcdblob verify -n %s'",
			    report.damage[0].path, report.damage_count > 1 ? ", among others" : "",
			    eb_store_namespace(store));
}

static int run_in_all(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_all_namespaces_clear)
	struct eb_all_namespaces all = {
		.access = EB_ACCESS_WRITE,
		.headings = "NAMESPACE\t>FILES\t>GENERATIONS\t>STORED\t>DAMAGED",
		.visit = verify_one,
	};
	int r = eb_all_namespaces_visit(cli, &all, err);

	return r < 0 ? r : eb_all_namespaces_report(cli, &all, EB_NO_NAMESPACES);
}

static int run_verify(struct eb_cli *cli, struct eb_error *err)
{
	if (eb_cli_has(cli, "all-namespaces"))
		return run_in_all(cli, err);

	json_auto_t *object = json_object();
	EB_CLEANUP(eb_verify_report_clear) struct eb_verify_report report = { 0 };
	struct eb_store *store = NULL;
	const char *path = eb_cli_argument(cli, 0);
	int r = eb_cli_store_for(cli, path ? path : "/", EB_ACCESS_WRITE, &store, err);

	if (r == 0)
		r = check(store, path, &report, err);
	if (r < 0)
		return r;
	describe(object, &report);
	if (eb_cli_has(cli, "json"))
		eb_json_print(object);
	else
		print_text(&report);
	return report.damage_count > 0 ? damage_error(&report, err) : 0;
}

const struct eb_command eb_cmd_verify[] = {
	{
		.name = "verify",
		.summary = "Check every retained generation for damage",
		.description = "Reads each chunk from etcd and checks it against its hash. Names "
			       "each damaged file "
			       "and its last good generation, and exits with 6 if there is any.\n"
			       "Damaged chunks are marked in etcd, so that saving the right bytes "
			       "again repairs "
			       "them, in every file and generation that shares them.",
		.arguments = EB_ARGUMENTS({ "PATH",
					    "A file or directory; by default the whole namespace",
					    EB_OPTIONAL }),
		.options = EB_OPTIONS(EB_ALL_NAMESPACES_OPTIONS),
		.examples =
			EB_EXAMPLES({ "verify", "Check the namespace" },
				    { "verify prod.tfstate", "Check one file and its history" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_verify,
	},
	{ 0 },
};
