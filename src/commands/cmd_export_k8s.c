#include <errno.h>
#include <string.h>

#include "commands/entry.h"
#include "kube/bundle.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"
#include "terraform/secrets.h"

static int add_label(struct eb_pairs *labels, const char *given, struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_strdup(given);
	char *value = copy;
	const char *key = strsep(&value, "=");

	if (!value)
		return eb_error_set(err, -EINVAL, "--label takes KEY=VALUE, not \"%s\"", given);

	int r = eb_label_check(key, value, err);

	if (r == 0)
		eb_pairs_set(labels, key, eb_span_text(value));
	return r;
}

static int read_labels(const struct eb_cli *cli, struct eb_pairs *labels, struct eb_error *err)
{
	const char *k8s_namespace = eb_cli_value(cli, "k8s-namespace");
	int r = 0;

	if (k8s_namespace && !eb_kube_name_valid(k8s_namespace))
		return eb_error_set(err, -EINVAL,
				    "--k8s-namespace takes lower-case letters, digits and dashes");
	for (size_t i = 0; eb_cli_value_at(cli, "label", i) && r == 0; i++)
		r = add_label(labels, eb_cli_value_at(cli, "label", i), err);
	return r;
}

/* Terraform would take the number for that of a part. */
static int check_suffix(const char *suffix, struct eb_error *err)
{
	const char *dash = strrchr(suffix, '-');

	if (!dash || dash[1 + strspn(dash + 1, "0123456789")])
		return 0;
	return eb_error_set(
		err, -EINVAL,
		"Terraform refuses the secret_suffix \"%s\", which ends in a dash and "
		"a number; use one such as \"%s-state\", in --name and in the backend block",
		suffix, suffix);
}

static int read_home(const struct eb_cli *cli, struct eb_secret_home *home, struct eb_error *err)
{
	const char *name = eb_cli_value(cli, "name");

	home->k8s_namespace = eb_cli_value(cli, "k8s-namespace");
	if (!name)
		return eb_error_set(err, -EINVAL,
				    "export-k8s needs --name, such as --name tfstate-default-app");

	int r = eb_secret_home_locate(home, name, eb_cli_value(cli, "workspace"), err);

	if (r == 0)
		r = check_suffix(home->suffix, err);
	if (r == 0 && !eb_cli_has(cli, "workspace") && strcmp(name, home->name) == 0 &&
	    strchr(home->suffix, '-'))
		return eb_error_set(err, -EINVAL,
				    "the name %s does not show where the workspace ends; add "
				    "--workspace, such as --workspace %s",
				    name, home->workspace);
	return r < 0 ? r : read_labels(cli, &home->labels, err);
}

static void advise(const struct eb_secret_home *home, size_t count)
{
	EB_AUTO_FREE char *surplus = eb_secret_part_name(home->name, count);
	EB_AUTO_FREE char *command = eb_secrets_surplus_command(home, count);

	eb_remark("%zu Secret%s for workspace \"%s\" with secret_suffix \"%s\"%s", count,
		  count == 1 ? "" : "s", home->workspace, home->suffix,
		  count == 1 ? "" : "; OpenTofu cannot read more than one");
	eb_remark("%s and any later part are surplus, and would make the state unreadable. "
		  "Delete them with:",
		  surplus);
	eb_remark("%s", command);
}

static int export_state(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_secret_home_clear) struct eb_secret_home home = { 0 };
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	EB_AUTO(json_decref)
	json_t *list =
		eb_must(json_pack("{s:s, s:s, s:[]}", "apiVersion", "v1", "kind", "List", "items"));
	json_t *items = json_object_get(list, "items");
	const char *path = eb_cli_argument(cli, 0);
	int r = read_home(cli, &home, err);

	if (r == 0)
		r = eb_cli_open_generation(cli, path, NULL, &reader, err);
	if (r < 0)
		return r;
	r = eb_secrets_pack(eb_cli_ctx, &home, reader, items, err);
	if (r < 0)
		return eb_blame_path(path, r, err);
	eb_json_print(list);
	advise(&home, json_array_size(items));
	return 0;
}

static int add_metadata(const struct eb_cli *cli, const struct eb_pairs *labels, json_t *object,
			struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_path_tidy(eb_cli_argument(cli, 0));
	const char *name = eb_cli_has(cli, "name") ? eb_cli_value(cli, "name") : eb_path_last(path);
	json_t *metadata = eb_json_object(object, "metadata", true);
	json_t *fields = labels->count ? eb_json_object(metadata, "labels", true) : NULL;

	if (!eb_kube_name_valid(name))
		return eb_error_set(
			err, -EINVAL,
			"'%s' cannot name an object; give --name, with lower-case letters, "
			"digits, dots and dashes",
			name);
	eb_json_text(metadata, "name", name);
	if (eb_cli_has(cli, "k8s-namespace"))
		eb_json_text(metadata, "namespace", eb_cli_value(cli, "k8s-namespace"));
	for (size_t i = 0; i < labels->count; i++)
		eb_json_text(fields, labels->items[i].name, (const char *)labels->items[i].value);
	return 0;
}

static int export_bundle(struct eb_cli *cli, struct eb_store *store, const struct eb_pairs *labels,
			 struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree stored = { 0 };
	json_auto_t *object = eb_must(json_pack("{s:s, s:n}", "apiVersion", "v1", "kind"));
	struct eb_generation_ref ref;
	int r = eb_cli_generation_ref(eb_cli_value(cli, "generation"), NULL, &ref, err);

	if (r == 0)
		r = add_metadata(cli, labels, object, err);
	if (r == 0)
		r = eb_path_tree(eb_cli_ctx, store, eb_cli_argument(cli, 0), ref, &stored, err);
	if (r == 0)
		r = eb_kube_bundle_export(eb_cli_ctx, &stored, object, err);
	if (r == 0 && eb_cli_has(cli, "type"))
		json_object_set_new(object, "type", json_string(eb_cli_value(cli, "type")));
	if (r == 0)
		eb_json_print(object);
	return eb_blame_path(eb_cli_argument(cli, 0), r, err);
}

static int run_export(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs labels = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	struct eb_name name;
	int r = read_labels(cli, &labels, err);

	if (r == 0)
		r = eb_cli_store_for(cli, path, EB_ACCESS_READ, &store, err);
	if (r != 0)
		return r;
	r = eb_resolve(eb_cli_ctx, store->meta, path, EB_RESOLVE_FOLLOW, &name, err);
	if (r == 0)
		r = eb_lookup(eb_cli_ctx, store->meta, &name, &entry, err);
	/* A removed state still has its older generations. */
	if (r < 0 && !eb_cli_has(cli, "generation"))
		return eb_blame_path(path, r, err);
	return S_ISDIR(entry.mode) ? export_bundle(cli, store, &labels, err)
				   : export_state(cli, err);
}

static const struct eb_option export_options[] = {
	{ "name", 0, "NAME", "The object's name; for a state, tfstate-WORKSPACE-SUFFIX", EB_PLAIN },
	{ "workspace", 0, "NAME", "The workspace, if its name or the suffix has a dash", EB_PLAIN },
	{ "type", 0, "TYPE", "A Secret's type (default: as imported, or Opaque)", EB_PLAIN },
	{ "k8s-namespace", 0, "NAME", "Put this Kubernetes namespace in the Secrets", EB_PLAIN },
	{ "label", 0, "KEY=VALUE", "A label; for a state, each one in the backend's settings",
	  EB_REPEATS },
	{ "generation", 0, "N", "Export an older generation", EB_PLAIN },
	{ 0 },
};

const struct eb_command eb_cmd_export_k8s[] = {
	{
		.name = "export-k8s",
		.summary = "Print a bundle as a Secret, or a state as Terraform's Secrets",
		.description = "A directory becomes one Secret, or the ConfigMap that it was "
			       "imported from.\n"
			       "A state becomes a list with the labels of Terraform's kubernetes "
			       "backend. The "
			       "command tells how to delete the surplus parts that a larger state "
			       "may have left.",
		.arguments = EB_ARGUMENTS({ "PATH", "The directory or state", EB_PLAIN }),
		.options = export_options,
		.examples =
			EB_EXAMPLES({ "etcdblob export-k8s app.tfstate --name tfstate-default-app "
				      "| kubectl apply --server-side --force-conflicts -f -",
				      "Move a state back" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_export,
	},
	{ 0 },
};
