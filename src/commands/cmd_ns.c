#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/output.h"
#include "store/namespace/admin.h"
#include "store/rekey.h"

struct subject {
	struct eb_etcd *etcd;
	struct eb_store_config config;
};

/* The namespace is the first argument, or else the one of the connection settings. */
static int open_subject(struct eb_cli *cli, struct subject *subject, struct eb_error *err)
{
	const char *name = eb_cli_argument(cli, 0);
	struct eb_target *target = NULL;
	int r = name ? eb_namespace_check_name(name, err) : 0;

	if (r < 0)
		return r;
	r = eb_cli_target(cli, &target, err);
	if (r < 0)
		return r;
	subject->config = target->store;
	if (name)
		subject->config.namespace_name = name;
	return eb_cli_etcd(cli, &subject->etcd, err);
}

static int64_t default_keep_removed_ms(const struct eb_settings *settings)
{
	return EB_MAX(settings->keep_for_ms, EB_DEFAULT_KEEP_REMOVED_MS);
}

static int apply_retention(struct eb_settings *settings, struct eb_cli *cli, struct eb_error *err)
{
	bool by_time = eb_cli_has(cli, "keep-for");
	bool removed_is_default = settings->keep_removed_ms == default_keep_removed_ms(settings);
	uint64_t keep = by_time && settings->keep_exactly ? EB_DEFAULT_KEEP : settings->keep;
	int r = eb_cli_number(cli, "keep", 1, EB_KEEP_MAX, &keep, err);

	if (r < 0 && strpbrk(eb_cli_value(cli, "keep"), "smhdwy"))
		return eb_error_set(
			err, r, "--keep takes a number of generations; for a time, use --keep-for");
	if (r < 0)
		return r;
	settings->keep = (uint32_t)keep;
	if (by_time || eb_cli_has(cli, "keep"))
		settings->keep_exactly = !by_time;
	r = eb_cli_duration(cli, "keep-for", &settings->keep_for_ms, err);
	if (removed_is_default)
		settings->keep_removed_ms = default_keep_removed_ms(settings);
	return r < 0 ? r : eb_cli_duration(cli, "keep-removed", &settings->keep_removed_ms, err);
}

static int apply_limits(struct eb_settings *settings, void *cli, struct eb_error *err)
{
	const char *limit = eb_cli_value(cli, "limit");
	int r = apply_retention(settings, cli, err);

	if (limit && strcasecmp(limit, "none") == 0)
		settings->limit_bytes = 0;
	else if (r == 0)
		r = eb_cli_size(cli, "limit", &settings->limit_bytes, err);
	return r;
}

static int apply_label(struct eb_pairs *labels, const char *change, struct eb_error *err)
{
	EB_AUTO_FREE char *key = eb_strdup(change);
	char *equals = strchr(key, '=');
	char *end = equals ? equals : strrchr(key, '-');

	if (!end || (!equals && end[1]))
		return eb_error_set(err, -EINVAL, "'%s' is neither KEY=VALUE nor KEY-", change);
	*end = '\0';

	int r = eb_label_check(key, end + 1, err);

	if (r == 0 && equals)
		eb_pairs_set(labels, key, eb_span_text(end + 1));
	else if (r == 0)
		eb_pairs_remove(labels, key);
	return r;
}

static int apply_labels(struct eb_settings *settings, void *cli, struct eb_error *err)
{
	int r = 0;

	for (size_t i = 1; r == 0 && eb_cli_argument(cli, i); i++)
		r = apply_label(&settings->labels, eb_cli_argument(cli, i), err);
	return r;
}

static int run_create(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = eb_settings_default();
	const char *codec = eb_cli_value(cli, "codec");
	bool encrypt = eb_cli_has(cli, "encrypt");
	struct subject subject = { 0 };
	int r = apply_limits(&settings, cli, err);

	if (r == 0 && codec)
		r = eb_codec_parse(codec, &settings.codec, err);
	for (size_t i = 0; r == 0 && eb_cli_value_at(cli, "label", i); i++)
		r = apply_label(&settings.labels, eb_cli_value_at(cli, "label", i), err);
	if (r == 0)
		r = open_subject(cli, &subject, err);
	if (r < 0)
		return r;
	if (encrypt && !subject.config.key_file)
		return eb_error_set(err, -EINVAL,
				    "--encrypt needs --key-file; 'etcdblob keygen FILE' makes one");
	if (!encrypt && subject.config.key_file)
		return eb_error_set(err, -EINVAL,
				    "the key file %s is set; add --encrypt, or leave the key out",
				    subject.config.key_file);
	return eb_namespace_create(eb_cli_ctx, subject.etcd, &subject.config, &settings, err);
}

static int edit(struct eb_cli *cli, eb_settings_editor *editor, struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings trial = eb_settings_default();
	struct subject subject = { 0 };
	int r = editor(&trial, cli, err); /* a bad value is refused without waiting for etcd */

	if (r == 0)
		r = open_subject(cli, &subject, err);
	return r < 0 ? r
		     : eb_namespace_edit(eb_cli_ctx, subject.etcd, &subject.config, editor, cli,
					 err);
}

static int run_set(struct eb_cli *cli, struct eb_error *err)
{
	if (!eb_cli_has(cli, "keep") && !eb_cli_has(cli, "keep-for") &&
	    !eb_cli_has(cli, "keep-removed") && !eb_cli_has(cli, "limit"))
		return eb_error_set(err, -EINVAL,
				    "ns set needs --keep, --keep-for, --keep-removed or --limit");
	return edit(cli, apply_limits, err);
}

static int run_label(struct eb_cli *cli, struct eb_error *err)
{
	return edit(cli, apply_labels, err);
}

static const char *problem_of(const struct eb_namespace_info *item)
{
	if (item->status == EB_E_TOO_NEW)
		return "stored by a newer release";
	if (item->status < 0)
		return "its settings are damaged";
	return item->settings.incomplete ? "a restore into it has not finished" : NULL;
}

static void add_json(json_t *object, const struct eb_namespace_info *item)
{
	const struct eb_settings *settings = &item->settings;
	bool encrypted = settings->wrapped_key.size > 0;

	eb_json_text(object, "name", item->name);
	eb_json_text(object, "problem", problem_of(item));
	if (item->status < 0)
		return;

	json_t *labels = json_object();

	for (size_t i = 0; i < settings->labels.count; i++)
		eb_json_text(labels, settings->labels.items[i].name,
			     (const char *)settings->labels.items[i].value);
	eb_json_text(object, "codec", eb_codec_name(settings->codec));
	eb_json_number(object, "keep", settings->keep);
	json_object_set_new(object, "keep_for_seconds",
			    settings->keep_exactly ? json_null()
						   : json_integer(settings->keep_for_ms / 1000));
	eb_json_number(object, "format", settings->format);
	eb_json_number(object, "keep_removed_seconds", (uint64_t)settings->keep_removed_ms / 1000);
	eb_json_number(object, "limit", settings->limit_bytes);
	eb_json_bool(object, "encrypted", encrypted);
	eb_json_text(object, "key_fingerprint", encrypted ? settings->key_fingerprint : NULL);
	eb_json_bool(object, "rekeying", settings->rekeying);
	eb_json_time(object, "created", settings->created_ns);
	json_object_set_new(object, "labels", labels);
}

static void add_row(struct eb_table *table, const struct eb_namespace_info *item)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf labels = { 0 };
	const struct eb_settings *settings = &item->settings;
	const char *encrypted = settings->wrapped_key.size ? "yes" : "no";

	if (problem_of(item))
		eb_log(EB_LOG_WARNING, "namespace %s: %s", item->name, problem_of(item));
	if (item->status < 0) {
		EB_TABLE_ROW(table, item->name, "?", "?", "?", "?", "?", "?", "?");
		return;
	}
	for (size_t i = 0; i < settings->labels.count; i++)
		eb_buf_printf(&labels, "%s%s=%s", i ? "," : "", settings->labels.items[i].name,
			      (const char *)settings->labels.items[i].value);
	EB_TABLE_ROW(table, item->name, eb_codec_name(settings->codec),
		     eb_number_text(settings->keep).text,
		     settings->keep_exactly ? NULL : eb_text_duration(settings->keep_for_ms).text,
		     eb_text_duration(settings->keep_removed_ms).text,
		     settings->limit_bytes ? eb_text_size(settings->limit_bytes).text : NULL,
		     settings->rekeying ? "rekeying" : encrypted,
		     labels.size ? eb_buf_text(&labels) : NULL);
}

static int find_namespaces(struct eb_cli *cli, struct eb_namespace_list *list, struct eb_error *err)
{
	const char *name = eb_cli_argument(cli, 0);
	struct subject subject = { 0 };
	int r = open_subject(cli, &subject, err);

	if (r < 0)
		return r;
	if (!name)
		return eb_namespace_list(eb_cli_ctx, subject.etcd, subject.config.prefix, list,
					 err);
	EB_PUSH(list->items, list->count, (struct eb_namespace_info){ 0 });
	memcpy(list->items[0].name, name, strlen(name) + 1);
	return eb_namespace_get(eb_cli_ctx, subject.etcd, &subject.config, &list->items[0].settings,
				err);
}

static int run_ls(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_namespace_list_clear) struct eb_namespace_list list = { 0 };
	EB_AUTO(json_decref) json_t *json = eb_cli_has(cli, "json") ? json_array() : NULL;
	EB_CLEANUP(eb_table_clear)
	struct eb_table table = eb_table_new(
		"NAME\tCODEC\t>KEEP\t>KEEP-FOR\t>KEEP-REMOVED\t>LIMIT\tENCRYPTED\tLABELS");
	int r = find_namespaces(cli, &list, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < list.count; i++) {
		if (json)
			add_json(eb_json_append(json), &list.items[i]);
		else
			add_row(&table, &list.items[i]);
	}
	if (json)
		eb_json_print(json);
	else if (list.count)
		eb_table_print(&table);
	else
		eb_remark("No namespaces yet; the first put or mount makes one.");
	return 0;
}

static int run_rm(struct eb_cli *cli, struct eb_error *err)
{
	struct subject subject = { 0 };
	int r = open_subject(cli, &subject, err);

	if (r < 0)
		return r;
	r = eb_namespace_remove(eb_cli_ctx, subject.etcd, &subject.config, eb_cli_has(cli, "force"),
				err);
	if (r == -ENOTEMPTY)
		return eb_error_set(
			err, r,
			"namespace '%s' is not empty; --force deletes its files and their "
			"history for good",
			subject.config.namespace_name);
	return r;
}

static void show_progress(uint64_t done, uint64_t total, void *meter)
{
	((struct eb_meter *)meter)->total = total;
	eb_meter_update(done, meter);
}

static int rekey(const struct subject *subject, struct eb_rekey_options options,
		 struct eb_rekey_report *report, struct eb_error *err)
{
	EB_CLEANUP(eb_meter_end) struct eb_meter meter = eb_meter_start("rekey", 0);

	options.progress = show_progress;
	options.context = &meter;
	return eb_rekey(eb_cli_ctx, subject->etcd, &subject->config, &options, report, err);
}

static int run_rekey(struct eb_cli *cli, struct eb_error *err)
{
	struct eb_rekey_options options = { .new_key_file = eb_cli_value(cli, "new-key-file"),
					    .compact = eb_cli_has(cli, "compact") };
	struct eb_rekey_report report = { 0 };
	struct subject subject = { 0 };

	if (!options.new_key_file)
		return eb_error_set(
			err, -EINVAL,
			"ns rekey needs --new-key-file; 'etcdblob keygen FILE' makes one");

	int r = open_subject(cli, &subject, err);

	if (r == 0)
		r = rekey(&subject, options, &report, err);
	if (r < 0)
		return r;
	if (report.damaged > 0)
		eb_log(EB_LOG_WARNING,
		       "%" PRIu64 " damaged values were left as they were; run 'etcdblob verify'",
		       report.damaged);
	if (!report.begun && report.values == 0)
		eb_remark("Namespace %s has the key in %s already.", subject.config.namespace_name,
			  options.new_key_file);
	else
		eb_remark(
			"Re-encrypted namespace %s under %s. The old key still opens older backups "
			"and snapshots, and etcd's old revisions until 'etcdblob gc --compact "
			"--defrag'.",
			subject.config.namespace_name, options.new_key_file);
	return 0;
}

#define LIMIT_OPTIONS                                                                              \
	{ "keep-for", 0, "TIME", "How long a replaced generation stays (at first 7d)", EB_PLAIN }, \
		{ "keep", 0, "N",                                                                  \
		  "Keep exactly N generations of each file; with --keep-for, at least N",          \
		  EB_PLAIN },                                                                      \
		{ "keep-removed", 0, "TIME",                                                       \
		  "How long a removed file's history stays (at first 90d)", EB_PLAIN },            \
	{                                                                                          \
		"limit", 0, "SIZE", "Refuse saves past this much stored data, or 'none'", EB_PLAIN \
	}

const struct eb_command eb_cmd_ns[] = {
	{
		.name = "ns",
		.summary = "Make, list, change and remove namespaces",
		.description =
			"A namespace is one tree of files, with its own retention, codec and "
			"key. All of it lies under one prefix in etcd, so one role covers it. "
			"The first put or mount makes a namespace with the default settings.",
	},
	{
		.name = "ns create",
		.summary = "Make a namespace",
		.description =
			"Makes a namespace, or exits 4 if it exists. Its codec, and whether it "
			"is encrypted, are fixed for its life. With gzip, a file's stored chunks "
			"put end to end are a gzip file.",
		.arguments = EB_ARGUMENTS(
			{ "NAME", "Up to 63 letters, digits, '.', '_' and '-'", EB_PLAIN }),
		.options = EB_OPTIONS(
			LIMIT_OPTIONS,
			{ "codec", 0, "zstd|gzip", "How to compress (default zstd)", EB_PLAIN },
			{ "encrypt", 0, NULL, "Encrypt it under the key in --key-file", EB_PLAIN },
			{ "label", 0, "KEY=VALUE", "Give it a label; may be repeated",
			  EB_REPEATS }),
		.examples =
			EB_EXAMPLES({ "ns create prod --keep-for 30d", "Keep a longer history" },
				    { "ns create vault --encrypt --key-file vault.key",
				      "Encrypt a namespace" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_create,
	},
	{
		.name = "ns ls",
		.summary = "List namespaces and their settings",
		.description =
			"Lists every namespace under the prefix, which needs the right to read "
			"all of it. With a role for one namespace, give its NAME.",
		.arguments = EB_ARGUMENTS({ "NAME", "Only this namespace", EB_OPTIONAL }),
		.examples = EB_EXAMPLES({ "ns ls", "List the namespaces" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON | EB_COMMAND_DEFAULT,
		.run = run_ls,
	},
	{
		.name = "ns set",
		.summary = "Change a namespace's retention or limit",
		.description =
			"Changes the settings that are given, and keeps the rest. History beyond "
			"a lowered retention goes at the next gc.",
		.arguments = EB_ARGUMENTS(
			{ "NAME", "The namespace (default: that of --namespace)", EB_OPTIONAL }),
		.options = EB_OPTIONS(LIMIT_OPTIONS),
		.examples = EB_EXAMPLES({ "ns set prod --keep-removed 7d --limit 1GiB",
					  "Keep removed files for a week, within a limit" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_set,
	},
	{
		.name = "ns label",
		.summary = "Set or remove a namespace's labels",
		.description =
			"Makes all of the changes at once. Labels follow Kubernetes' rules, and "
			"'etcdblob sync' selects namespaces by them.",
		.arguments = EB_ARGUMENTS(
			{ "NAME", "The namespace", EB_PLAIN },
			{ "KEY=VALUE|KEY-", "A label to set, or one to remove", EB_REPEATS }),
		.examples = EB_EXAMPLES(
			{ "ns label web env=prod tier-", "Set one label and remove another" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_label,
	},
	{
		.name = "ns rm",
		.summary = "Delete a namespace",
		.description =
			"Deletes the namespace and all of its history, in one step that cannot "
			"be undone. It needs no key, and works when etcd is full.",
		.arguments = EB_ARGUMENTS({ "NAME", "The namespace", EB_PLAIN }),
		.options = EB_OPTIONS(
			{ "force", 'f', NULL, "Delete it even if it has files", EB_PLAIN }),
		.examples = EB_EXAMPLES({ "ns rm staging --force", "Delete it with its files" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_rm,
	},
	{
		.name = "ns rekey",
		.summary = "Re-encrypt a namespace under a new key",
		.description =
			"Revokes the key in --key-file: makes a new data key, and re-encrypts all "
			"files and history while the namespace stays in use. Clients are refused "
			"until their key file holds the new key. If it is interrupted, run it "
			"again.",
		.arguments = EB_ARGUMENTS(
			{ "NAME", "The namespace (default: that of --namespace)", EB_OPTIONAL }),
		.options = EB_OPTIONS(
			{ "new-key-file", 0, "FILE", "The key to use from now on", EB_LOCAL_FILE },
			{ "compact", 0, NULL, "Compact all of etcd whenever room runs out",
			  EB_PLAIN }),
		.examples =
			EB_EXAMPLES({ "ns rekey vault --key-file old.key --new-key-file new.key",
				      "Revoke a key" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_rekey,
	},
	{ 0 },
};
