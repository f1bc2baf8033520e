#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "backup/elapsed.h"
#include "backup/extract.h"
#include "backup/order.h"
#include "base/system.h"
#include "commands/all_namespaces.h"
#include "commands/backup_file.h"
#include "commands/backup_options.h"
#include "commands/backup_report.h"
#include "commands/entry.h"
#include "commands/output_file.h"

#define LATEST "latest"

/* Gives a backend for --file, and otherwise a place. */
static int choose_destination(struct eb_cli *cli, struct eb_backup_destination *destination,
			      struct eb_backend **file, struct eb_error *err)
{
	const char *path = eb_cli_value(cli, "file");
	bool elsewhere = eb_cli_has(cli, "dir") || eb_cli_has_s3(cli);

	if (!path && elsewhere)
		return eb_cli_backup_destination(cli, "dir", destination, err);
	if (!path)
		return eb_error_set(err, -EINVAL,
				    "say where backups are kept: give --file, --dir, --s3-config, "
				    "or --s3-bucket and the other --s3-* flags");
	if (elsewhere)
		return eb_error_set(err, -EINVAL,
				    "--file goes with neither --dir nor --s3-*; name one place");
	if (!*path)
		return eb_error_set(err, -EINVAL, "the file's name is empty");
	*file = eb_backend_of_file(path);
	return 0;
}

static int open_backend(struct eb_cli *cli, struct eb_backend **backend, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_destination_clear) struct eb_backup_destination destination = { 0 };
	int r = choose_destination(cli, &destination, backend, err);

	return r != 0 || *backend
		       ? r
		       : eb_backup_destination_open(eb_cli_ctx, &destination, backend, err);
}

static int open_folder(struct eb_cli *cli, struct eb_backend **backend, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_destination_clear) struct eb_backup_destination destination = { 0 };
	int r = eb_cli_backup_destination(cli, "dir", &destination, err);

	return r != 0 ? r : eb_backup_destination_open(eb_cli_ctx, &destination, backend, err);
}

static int run_save(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_destination_clear) struct eb_backup_destination destination = { 0 };
	EB_CLEANUP(eb_backup_result_clear) struct eb_backup_result result = { 0 };
	EB_AUTO(eb_backend_free) struct eb_backend *file = NULL;
	struct eb_meter meter = eb_meter_start("backup", 0);
	struct eb_backup_request request = { .context = &meter };
	struct eb_store *store = NULL;
	int r = eb_cli_number(cli, "retention", 1, EB_RETENTION_MAX, &request.retention, err);

	if (r == 0)
		r = choose_destination(cli, &destination, &file, err);
	if (file && request.retention > 0)
		return eb_error_set(err, -EINVAL, "--retention needs a folder: use --dir or S3");
	if (file && eb_cli_has(cli, "json") && strcmp(file->where, "-") == 0)
		return eb_error_set(err, -EINVAL,
				    "--json and --file - both need standard output; keep one");
	if (r == 0)
		r = eb_cli_store(cli, EB_ACCESS_READ, &store, err);
	if (r != 0)
		return r;
	request.backend = file;
	request.destination = file ? NULL : &destination;
	request.progress = file ? NULL : eb_meter_update; /* a file shows its own */
	r = eb_backup_save(eb_cli_ctx, store, &request, &result, err);
	eb_meter_end(&meter);
	if (r == 0)
		eb_show_saved_backup(&result, eb_cli_has(cli, "json"));
	return r;
}

static int run_ls(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list list = { 0 };
	EB_AUTO(eb_backend_free) struct eb_backend *backend = NULL;
	int r = open_backend(cli, &backend, err);

	if (r == 0)
		r = eb_backend_list(backend, &list, err);
	if (r != 0)
		return r;
	if (eb_backups_order(backend, &list, err) < 0)
		eb_log(EB_LOG_WARNING, "listing by date alone: %s", eb_error_message(err).text);
	eb_show_backups(backend, &list, eb_cli_has(cli, "json"));
	if (list.count == 0 && !eb_cli_has(cli, "json"))
		eb_remark("There are no backups in %s.", backend->where);
	return 0;
}

static int run_prune(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list removed = { 0 };
	EB_AUTO(eb_backend_free) struct eb_backend *backend = NULL;
	struct eb_pruning pruning = { .dry_run = eb_cli_has(cli, "dry-run") };
	struct eb_store *store = NULL;
	int r = eb_cli_number(cli, "retention", 1, EB_RETENTION_MAX, &pruning.retention, err);

	if (r == 0)
		r = open_folder(cli, &backend, err);
	if (r == 0)
		r = eb_cli_store(cli, EB_ACCESS_READ, &store, err);
	if (r != 0)
		return r;
	pruning.store = eb_backup_store_of(store);
	r = eb_backup_prune(backend, &pruning, &removed, err);
	if (r == 0 || removed.count > 0)
		eb_show_backups(backend, &removed, eb_cli_has(cli, "json"));
	if (r == 0 && !eb_cli_has(cli, "json"))
		eb_remark("%s %zu of namespace %s's backups in %s.",
			  pruning.dry_run ? "Would remove" : "Removed", removed.count,
			  eb_store_namespace(store), backend->where);
	return r;
}

static int require_listed(const struct eb_backend *backend, const struct eb_backup_list *list,
			  const char *name, struct eb_error *err)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcmp(eb_backup_name(&list->items[i].id).text, name) == 0)
			return 0;
	return eb_error_set(err, -ENOENT, "%s has no backup '%s'; 'etcdblob backup ls' lists them",
			    backend->where, name);
}

static int run_rm(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list list = { 0 };
	EB_AUTO(eb_backend_free) struct eb_backend *backend = NULL;
	int r = open_folder(cli, &backend, err);

	if (r == 0)
		r = eb_backend_list(backend, &list, err);
	for (size_t i = 0; r == 0 && eb_cli_argument(cli, i); i++)
		r = require_listed(backend, &list, eb_cli_argument(cli, i), err);
	for (size_t i = 0; r == 0 && eb_cli_argument(cli, i); i++)
		r = backend->kind->remove(backend, eb_cli_argument(cli, i), err);
	return r;
}

/* Beside --file, a NAME can only confirm which backup that is. */
static int confirm_name(struct eb_backend *file, const char *name, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list list = { 0 };

	if (!name || strcmp(name, LATEST) == 0 || strcmp(name, file->where) == 0 ||
	    strcmp(name, basename(file->where)) == 0)
		return 0;

	int r = file->kind->open(file, name, err);

	if (r == 0 && file->one_pass)
		return eb_error_set(err, -EINVAL, "leave out NAME when --file is a pipe");
	if (r == 0)
		r = eb_backend_list(file, &list, err);
	if (r == 0 && require_listed(file, &list, name, NULL) < 0)
		return eb_error_set(err, -ENOENT,
				    "%s is not the backup '%s'; leave NAME out, and choose the "
				    "namespace with --namespace",
				    file->where, name);
	return r;
}

/* `latest` gives the name room to live in. */
static int choose_backup(const char *name, const struct eb_store_config *config,
			 struct eb_backup_load *load, struct eb_backup_name *latest,
			 struct eb_error *err)
{
	load->name = name;
	if (load->backend->one_file)
		return confirm_name(load->backend, name, err);
	if (!name || !*name || strchr(name, '/') || strspn(name, ".") == strlen(name))
		return eb_error_set(err, -EINVAL,
				    "give NAME as 'etcdblob backup ls' lists it, with no folder, "
				    "or '" LATEST "'");
	if (strcmp(name, LATEST) != 0)
		return 0;
	load->name = latest->text;
	return eb_backup_find_latest(load->backend, config->namespace_name, latest, err);
}

static int load_backup(struct eb_cli *cli, bool restore, struct eb_error *err)
{
	EB_AUTO(eb_backend_free) struct eb_backend *backend = NULL;
	struct eb_meter meter = eb_meter_start(restore ? "restore" : "verify", 0);
	EB_CLEANUP(eb_backup_load_clear)
	struct eb_backup_load load = { .ctx = eb_cli_ctx,
				       .progress = eb_meter_update,
				       .context = &meter };
	const struct eb_store_config *config = NULL;
	struct eb_etcd *etcd = NULL;
	struct eb_backup_name latest;
	int r = open_backend(cli, &backend, err);

	load.backend = backend;
	if (r == 0 && restore)
		r = eb_cli_target(cli, &(struct eb_target *){ NULL }, err);
	if (r == 0)
		r = eb_cli_offline_config(cli, &config, err);
	if (r == 0)
		r = choose_backup(eb_cli_argument(cli, 0), config, &load, &latest, err);
	if (r == 0 && restore)
		r = eb_cli_etcd(cli, &etcd, err);
	if (r == 0)
		r = restore ? eb_backup_restore(&load, etcd, config, err)
			    : eb_backup_verify(&load, config->key_file, err);
	eb_meter_end(&meter);
	if (r != 0)
		return r;
	eb_show_loaded_backup(&load, restore ? config->namespace_name : NULL,
			      eb_cli_has(cli, "json"));
	if (restore && load.header.s3_config && load.header.left_out.size == 0)
		eb_log(EB_LOG_WARNING,
		       "backups use the S3 settings in '%s', which are now as they were then; if "
		       "credentials have been rotated since, put the current ones there, and check "
		       "'etcdblob backup status'",
		       load.header.s3_config);
	return 0;
}

static int run_restore(struct eb_cli *cli, struct eb_error *err)
{
	return load_backup(cli, true, err);
}

static int run_verify(struct eb_cli *cli, struct eb_error *err)
{
	return load_backup(cli, false, err);
}

static int run_get(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO(eb_backend_free) struct eb_backend *backend = NULL;
	EB_CLEANUP(eb_backup_load_clear) struct eb_backup_load load = { .ctx = eb_cli_ctx };
	EB_CLEANUP(eb_destination_discard) struct eb_destination output = { 0 };
	const char *name = eb_cli_argument(cli, 1) ? eb_cli_argument(cli, 0) : NULL;
	struct eb_extraction extraction = { .path = eb_cli_argument(cli, name ? 1 : 0),
					    .sink = eb_destination_write,
					    .context = &output };
	const struct eb_store_config *config = NULL;
	struct eb_backup_name latest;
	int r = eb_path_check_given(extraction.path, err);

	if (r == 0)
		r = eb_cli_generation_ref(eb_cli_value(cli, "generation"), eb_cli_value(cli, "at"),
					  &extraction.ref, err);
	if (r == 0)
		r = open_backend(cli, &backend, err);
	load.backend = backend;
	if (r == 0)
		r = eb_cli_offline_config(cli, &config, err);
	if (r == 0)
		r = choose_backup(name, config, &load, &latest, err);
	if (r == 0)
		r = eb_destination_open(&output, eb_cli_value(cli, "output"), 0, err);
	if (r != 0)
		return r;
	extraction.key_file = config->key_file;
	r = eb_backup_extract(&load, &extraction, err);
	return r < 0 ? r : eb_destination_commit(&output, err);
}

struct status_query {
	int64_t max_age_ms;
	bool reset;

	struct eb_backup_status status;
	enum eb_backup_health health;
};

static int ask_status(struct eb_store *store, struct status_query *query, struct eb_error *err)
{
	int r = query->reset ? eb_backup_status_reset(eb_cli_ctx, store, err) : 0;

	if (r == 0)
		r = eb_backup_status_read(eb_cli_ctx, store, &query->status, err);
	if (r == 0)
		query->health = eb_backup_health(&query->status, eb_wall_ns(),
						 eb_elapsed_now(eb_cli_ctx, store, false),
						 query->max_age_ms);
	return r;
}

static int status_of_one(struct eb_store *store, json_t *item, struct eb_table *table,
			 void *context, struct eb_error *err)
{
	struct status_query *query = context;
	int r = ask_status(store, query, err);

	return r != 0 ? r
		      : eb_add_backup_status(eb_store_namespace(store), &query->status,
					     query->health, item, table, err);
}

static int status_of_all(struct eb_cli *cli, struct status_query *query, struct eb_error *err)
{
	EB_CLEANUP(eb_all_namespaces_clear)
	struct eb_all_namespaces all = {
		.access = EB_ACCESS_READ,
		.headings = EB_BACKUP_STATUS_HEADINGS,
		.visit = status_of_one,
		.context = query,
	};
	int r = eb_all_namespaces_visit(cli, &all, err);

	if (r == 0)
		r = eb_all_namespaces_report(cli, &all, EB_NO_NAMESPACES);
	/* A check that is aimed at the wrong cluster or prefix must not pass. */
	return r == 0 && json_array_size(all.items) == 0 ? EB_EXIT_FAILED : r;
}

static int run_status(struct eb_cli *cli, struct eb_error *err)
{
	struct status_query query = { .reset = eb_cli_has(cli, "reset") };
	struct eb_store *store = NULL;
	int r = eb_cli_duration(cli, "max-age", &query.max_age_ms, err);

	if (r == 0 && eb_cli_has(cli, "max-age") && query.max_age_ms <= 0)
		return eb_error_set(err, -EINVAL, "--max-age must be above zero");
	if (r == 0 && eb_cli_has(cli, "all-namespaces"))
		return status_of_all(cli, &query, err);
	if (r == 0)
		r = eb_cli_store(cli, EB_ACCESS_READ, &store, err);
	if (r == 0)
		r = ask_status(store, &query, err);
	if (r != 0)
		return r;
	eb_show_backup_status(&query.status, query.health, eb_cli_has(cli, "json"));
	return query.health == EB_BACKUP_OK ? EB_EXIT_DONE : EB_EXIT_FAILED;
}

// clang-format off
#define FOLDER_OPTIONS { "dir", 0, "DIR", "A local folder of backups", EB_LOCAL_FOLDER }, EB_S3_OPTIONS
#define DESTINATION_OPTIONS { "file", 0, "FILE", "One backup in a local file; - is standard input or output", EB_LOCAL_FILE }, FOLDER_OPTIONS
#define NAME_ARGUMENT { "NAME", "A name that ls lists, or 'latest'; not needed with --file", EB_OPTIONAL }
// clang-format on

const struct eb_command eb_cmd_backup[] = {
	{
		.name = "backup",
		.summary = "Back up and restore namespaces",
		.description =
			"A backup is one namespace at one moment, with history, in a file, a local "
			"folder or S3. It stays encrypted if the namespace is. 'etcdblob agent' "
			"makes backups on an interval.\n"
			"S3 settings come from --s3-* flags, or from a file in etcdblob that "
			"--s3-config names and that is read afresh each time. If any other --s3-* "
			"flag is given, that file is ignored whole, and the flags must name the "
			"endpoint, the bucket and both keys. A backup that is not encrypted leaves "
			"the file out. It has 'key = value' lines, or is k3s's Secret as YAML, "
			"JSON or a bundle. "
			"Its keys are etcd-s3- followed by endpoint, endpoint-ca, "
			"endpoint-ca-name, "
			"skip-ssl-verify, access-key, secret-key, session-token, bucket, "
			"bucket-lookup-type, folder, region, insecure, timeout, proxy or "
			"retention.",
	},
	{
		.name = "backup save",
		.summary = "Make a backup",
		.description =
			"Reads the namespace at one revision while it stays in use, and checks "
			"every chunk. The backup appears only once it is whole. The right to read "
			"is enough, but then 'backup status' does not learn of it.",
		.options = EB_OPTIONS(
			{ "retention", 0, "N", "Then prune, keeping this many backups", EB_PLAIN },
			DESTINATION_OPTIONS),
		.examples = EB_EXAMPLES({ "backup save --file prod.ebk", "Back up to a file" },
					{ "backup save --s3-config backup/s3.conf",
					  "Back up to the bucket that a stored file names" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_save,
	},
	{
		.name = "backup ls",
		.summary = "List backups",
		.description = "Lists every namespace's backups in the folder, newest first. It "
			       "needs etcd only for --s3-config.",
		.options = EB_OPTIONS(DESTINATION_OPTIONS),
		.examples = EB_EXAMPLES({ "backup ls --s3-bucket backups --s3-folder prod",
					  "List a folder, with credentials from AWS's variables" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_ls,
	},
	{
		.name = "backup restore",
		.summary = "Make a namespace from a backup",
		.description =
			"Checks the whole backup, then restores it into the namespace that "
			"--namespace names, which must be missing or empty. Until that is done the "
			"namespace cannot be opened; after an interruption, run it again.\n"
			"An encrypted backup needs its key to be restored under another name.",
		.arguments = EB_ARGUMENTS(NAME_ARGUMENT),
		.options = EB_OPTIONS(DESTINATION_OPTIONS),
		.examples = EB_EXAMPLES(
			{ "backup restore -n prod --file prod.ebk", "Restore from a file" },
			{ "backup restore -n prod latest --s3-bucket backups",
			  "Restore the newest backup of prod" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_restore,
	},
	{
		.name = "backup get",
		.summary = "Read one file out of a backup",
		.description =
			"Reads PATH as it was when the backup was made, or an older generation, "
			"and "
			"checks each chunk. It needs etcd only for --s3-config. The file's chunks "
			"wait in $TMPDIR or /var/tmp; from a pipe, others may too.",
		.arguments =
			EB_ARGUMENTS(NAME_ARGUMENT, { "PATH", "The file in the backup", EB_PLAIN }),
		.options = EB_OPTIONS(
			{ "output", 'o', "FILE", "Where to write it (default: standard output)",
			  EB_LOCAL_FILE },
			{ "generation", 0, "N",
			  "Read this generation or tag, even of a removed file", EB_PLAIN },
			{ "at", 0, "TIME", "Read what was current then: a date and time, or an age",
			  EB_PLAIN },
			DESTINATION_OPTIONS),
		.examples = EB_EXAMPLES({ "backup get --file prod.ebk app.tfstate -o app.tfstate",
					  "Get a state back" },
					{ "backup get -n prod latest app.tfstate --dir backups",
					  "Print it from the newest backup of prod" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_get,
	},
	{
		.name = "backup verify",
		.summary = "Check a backup without restoring it",
		.description = "Makes every check that a restore does. Without its key, only the "
			       "checksums of an encrypted backup can be checked.",
		.arguments = EB_ARGUMENTS(NAME_ARGUMENT),
		.options = EB_OPTIONS(DESTINATION_OPTIONS),
		.examples = EB_EXAMPLES({ "backup verify --file prod.ebk", "Check a file" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_verify,
	},
	{
		.name = "backup prune",
		.summary = "Remove all but the newest backups",
		.description =
			"Counts only this namespace's own backups, in exactly this folder. Those "
			"of a namesake stay, and so do those from before a restore.",
		.options = EB_OPTIONS(
			{ "retention", 0, "N", "Keep this many (default: as they were saved with)",
			  EB_PLAIN },
			{ "dry-run", 0, NULL, "Only list what would be removed", EB_PLAIN },
			FOLDER_OPTIONS),
		.examples = EB_EXAMPLES({ "backup prune --dry-run --s3-config backup/s3.conf",
					  "See what would go" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_prune,
	},
	{
		.name = "backup rm",
		.summary = "Remove backups by name",
		.description = "Removes the named backups, whichever namespace they are of. If one "
			       "is missing, none is removed.",
		.arguments = EB_ARGUMENTS({ "NAME", "A name that ls lists", EB_REPEATS }),
		.options = EB_OPTIONS(FOLDER_OPTIONS),
		.examples = EB_EXAMPLES(
			{ "backup rm --dir backups old-20260131T120000.000Z-5f0c9e4a7b21d386.ebk",
			  "Remove a backup of a namespace that is gone" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_rm,
	},
	{
		.name = "backup status",
		.summary = "Tell whether backups are being made",
		.description =
			"Shows the last success and the last error, from whichever host. Exits "
			"with 1 if backups are failing or overdue, or if none has been made. It "
			"reads only etcd, so the options that name a place change nothing.",
		.options = EB_OPTIONS(
			{ "max-age", 0, "TIME",
			  "Overdue past this age (default: by the agent's interval)", EB_PLAIN },
			{ "reset", 0, NULL, "First forget the errors and the agent's schedule",
			  EB_PLAIN },
			EB_ALL_NAMESPACES_OPTIONS, DESTINATION_OPTIONS),
		.examples = EB_EXAMPLES({ "backup status --max-age 25h", "Check a daily backup" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_status,
	},
	{ 0 },
};
