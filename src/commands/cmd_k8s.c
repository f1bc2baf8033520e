#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "commands/entry.h"
#include "store/file.h"
#include "store/space/auto_gc.h"
#include "store/tree/path.h"
#include "store/write/writer.h"
#include "terraform/secrets.h"

enum {
	STATES_NAMED = 8 /* in a message */
};

/* A state that is to be imported. */
struct import {
	const struct eb_secret_state *state;
	char *path;
	struct eb_path_save to;
};

struct imports {
	struct import *items;
	size_t count;
};

static void imports_clear(struct imports *imports)
{
	for (size_t i = 0; i < imports->count; i++)
		free(imports->items[i].path);
	free(imports->items);
}

static int read_objects(const char *file, struct eb_kube_objects *objects, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	bool piped = strcmp(file, "-") == 0;
	EB_AUTO_CLOSE int fd = piped ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return eb_error_errno(err, "cannot open %s", file);

	int r = eb_kube_read_text(fd, &text, err);

	if (r == 0)
		r = eb_kube_parse(&text, objects, err);
	if (r == -EINVAL) {
		struct eb_error fault = *err;

		eb_error_set(err, r, "%s; give what 'kubectl get -o json' or '-o yaml' prints",
			     fault.cause);
	}
	if (r == 0 && objects->count == 0)
		r = eb_error_set(err, -ENOENT,
				 "it has no Secret or ConfigMap; check the namespace that kubectl "
				 "was given");
	return r < 0 ? eb_error_wrap(err, r, "%s", piped ? "standard input" : file) : 0;
}

static bool spans_namespaces(const struct eb_secrets *secrets)
{
	for (size_t i = 1; i < secrets->count; i++)
		if (strcmp(secrets->states[i].k8s_namespace, secrets->states[0].k8s_namespace) != 0)
			return true;
	return false;
}

static char *state_label(const struct eb_secret_state *state, bool qualified)
{
	return qualified ? eb_format("%s/%s", state->k8s_namespace, state->name)
			 : eb_strdup(state->name);
}

static int choose(const struct eb_cli *cli, const struct eb_secrets *secrets,
		  struct imports *imports, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };
	const char *wanted = eb_cli_value(cli, "name");
	const char *path = eb_cli_argument(cli, 1);
	bool qualified = spans_namespaces(secrets);
	bool all = eb_cli_has(cli, "all");

	for (size_t i = 0; i < secrets->count; i++) {
		const struct eb_secret_state *state = &secrets->states[i];
		EB_AUTO_FREE char *label = state_label(state, qualified);
		EB_AUTO_FREE char *full = state_label(state, true);

		if (i <= STATES_NAMED)
			eb_buf_printf(&names, "%s%s", i ? ", " : "",
				      i < STATES_NAMED ? label : "...");
		if (wanted && strcmp(wanted, state->name) != 0 && strcmp(wanted, full) != 0)
			continue;
		EB_PUSH(imports->items, imports->count,
			(struct import){ .state = state,
					 .path = all ? eb_format("%s/%s.tfstate", path, label)
						     : eb_strdup(path) });
	}
	if (imports->count == 0)
		return eb_error_set(err, -ENOENT, "no state is named %s; the input has %s", wanted,
				    eb_buf_text(&names));
	if (imports->count > 1 && !all)
		return eb_error_set(err, -EINVAL,
				    "the input has several states: choose one with --name, or take "
				    "--all into a directory. It has %s",
				    eb_buf_text(&names));
	return 0;
}

static int check_import(const struct import *import, struct eb_error *err)
{
	if (eb_path_names_directory(import->path))
		return eb_error_set(err, -EINVAL, "%s is a directory; name a file, or give --all",
				    import->path);

	int r = eb_secrets_unpack(import->state, NULL, NULL, err);

	return r == EB_E_CORRUPT ? eb_error_wrap(err, r, "nothing was imported") : r;
}

struct comparison {
	struct eb_reader *reader;
	uint64_t offset;
};

static int compare_piece(struct eb_span bytes, void *context, struct eb_error *err)
{
	struct comparison *comparison = context;
	EB_AUTO_FREE uint8_t *stored = eb_resize(NULL, bytes.size + 1, 1);
	ssize_t got = eb_reader_read(eb_cli_ctx, comparison->reader, stored, bytes.size,
				     comparison->offset, err);

	comparison->offset += bytes.size;
	if (got < 0)
		return (int)got;
	return eb_span_equal(bytes, eb_span_of(stored, (size_t)got)) ? 0 : -EEXIST;
}

/* Lets the save replace only what is there now, and only if that is empty or has the same bytes. */
static int spare_different(struct eb_store *store, struct import *import, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	struct eb_save *save = &import->to.save;
	int r = import->to.parents_missing
			? -ENOENT
			: eb_reader_open(eb_cli_ctx, store->io, &save->name, 0, &reader, err);

	save->expect = EB_EXPECT_ID;
	save->expected = reader ? eb_reader_generation(reader)->id : 0;
	if (r < 0 || eb_reader_size(reader) == 0)
		return r == -ENOENT ? 0 : r;

	struct comparison comparison = { reader, 0 };

	r = eb_secrets_unpack(import->state, compare_piece, &comparison, err);
	if (r == -EEXIST || (r == 0 && comparison.offset != eb_reader_size(reader)))
		return eb_error_set(err, -EEXIST,
				    "a different file is there, so nothing was imported; give "
				    "another path, or replace it with --force");
	return r;
}

static int write_piece(struct eb_span bytes, void *writer, struct eb_error *err)
{
	return eb_writer_write(eb_cli_ctx, writer, bytes.data, bytes.size, err);
}

static int save_import(struct eb_store *store, struct import *import, json_t *report,
		       struct eb_error *err)
{
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(store->io, &import->to.save.name, NULL);
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	int r = eb_secrets_unpack(import->state, write_piece, writer, err);

	if (r == 0)
		r = eb_writer_finish(eb_cli_ctx, writer, err);
	if (r == 0)
		r = eb_path_save_make_parents(eb_cli_ctx, store, &import->to, err);
	if (r == 0)
		r = eb_writer_commit(eb_cli_ctx, writer, &import->to.save, &entry, NULL, err);
	if (r < 0)
		return eb_blame_path(import->path, r, err);
	if (!report) {
		eb_remark("imported %s as %s, generation %" PRIu64 " (%s)", import->state->name,
			  import->path, entry.generation.number,
			  eb_text_size(eb_entry_size(&entry)).text);
		return 0;
	}

	json_t *object = eb_json_append(report);

	eb_json_text(object, "secret", import->state->name);
	eb_json_number(object, "parts", import->state->part_count);
	eb_json_text(object, "path", import->path);
	eb_json_number(object, "generation", entry.generation.number);
	eb_json_number(object, "size", eb_entry_size(&entry));
	return 0;
}

/* Every state and every destination is checked before the first is saved. */
static int run_import(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_kube_objects_clear) struct eb_kube_objects objects = { 0 };
	EB_CLEANUP(eb_secrets_clear) struct eb_secrets secrets = { 0 };
	EB_CLEANUP(imports_clear) struct imports imports = { 0 };
	EB_AUTO(json_decref) json_t *report = eb_cli_has(cli, "json") ? json_array() : NULL;
	struct eb_save save = { 0 };
	struct eb_store *store = NULL;
	int r = eb_path_check_given(eb_cli_argument(cli, 1), err);

	if (r == 0)
		r = read_objects(eb_cli_argument(cli, 0), &objects, err);
	if (r == 0)
		r = eb_secrets_find(&objects, &secrets, err);
	if (r == 0 && secrets.count == 0)
		r = eb_error_set(err, -ENOENT, "no Secret in the input holds a Terraform state");
	if (r == 0)
		r = choose(cli, &secrets, &imports, err);
	for (size_t i = 0; i < imports.count && r == 0; i++)
		r = check_import(&imports.items[i], err);
	if (r == 0)
		r = eb_cli_store_to_save(cli, eb_cli_argument(cli, 1), &save, &store, err);
	for (size_t i = 0; i < imports.count && r == 0; i++) {
		struct eb_path_save *to = &imports.items[i].to;

		*to = (struct eb_path_save){ .path = imports.items[i].path, .save = save };
		r = eb_path_save_begin(eb_cli_ctx, store, to, err);
		if (r == 0 && save.expect == EB_EXPECT_ANYTHING && !eb_cli_has(cli, "force"))
			r = spare_different(store, &imports.items[i], err);
		r = eb_blame_path(to->path, r, err);
	}
	for (size_t i = 0; i < imports.count && r == 0; i++)
		r = save_import(store, &imports.items[i], report, err);
	if (r != 0)
		return r;
	if (report)
		eb_json_print(report);
	(void)eb_collect_if_due(eb_cli_ctx, store->space, NULL);
	return 0;
}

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

static int read_home(const struct eb_cli *cli, struct eb_secret_home *home, struct eb_error *err)
{
	const char *name = eb_cli_value(cli, "name");

	home->k8s_namespace = eb_cli_value(cli, "k8s-namespace");
	if (!name)
		return eb_error_set(err, -EINVAL,
				    "export-k8s needs --name, such as --name tfstate-default-app");
	if (home->k8s_namespace && !eb_kube_name_valid(home->k8s_namespace))
		return eb_error_set(err, -EINVAL,
				    "--k8s-namespace takes lower-case letters, digits and dashes");

	int r = eb_secret_home_locate(home, name, eb_cli_value(cli, "workspace"), err);

	for (size_t i = 0; eb_cli_value_at(cli, "label", i) && r == 0; i++)
		r = add_label(&home->labels, eb_cli_value_at(cli, "label", i), err);
	return r;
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

static int run_export(struct eb_cli *cli, struct eb_error *err)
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

static const struct eb_option import_options[] = {
	{ "name", 0, "SECRET", "Take this state, by its first Secret: [NAMESPACE/]NAME", EB_PLAIN },
	{ "all", 0, NULL, "Take every state, as PATH/SECRET.tfstate", EB_PLAIN },
	{ "force", 0, NULL, "Replace a file that has other content", EB_PLAIN },
	{ "if-generation", 0, "N", "Only if this generation is current; 0: only if new", EB_PLAIN },
	{ 0 },
};

static const struct eb_option export_options[] = {
	{ "name", 0, "SECRET", "The first Secret, tfstate-WORKSPACE-SUFFIX; required", EB_PLAIN },
	{ "workspace", 0, "NAME", "The workspace, if its name has a dash", EB_PLAIN },
	{ "k8s-namespace", 0, "NAME", "Put this Kubernetes namespace in the Secrets", EB_PLAIN },
	{ "label", 0, "KEY=VALUE", "One of the labels in the backend's settings", EB_REPEATS },
	{ "generation", 0, "N", "Export an older generation", EB_PLAIN },
	{ 0 },
};

const struct eb_command eb_cmd_k8s[] = {
	{
		.name = "import-k8s",
		.summary = "Import states from the Secrets of Terraform's kubernetes backend",
		.description =
			"Puts the parts in order and checks the gzip stream to its CRC. If a "
			"part is missing, empty or damaged, or bytes follow the stream, it "
			"names the Secret, changes nothing and exits with 6.",
		.arguments = EB_ARGUMENTS(
			{ "FILE",
			  "What 'kubectl get secrets -o json' printed; - for standard input",
			  EB_LOCAL_FILE },
			{ "PATH", "The file to save, or with --all a directory", EB_PLAIN }),
		.options = import_options,
		.examples = EB_EXAMPLES({ "kubectl get secrets -l tfstate=true -o json | "
					  "etcdblob import-k8s --all - imported",
					  "Import every state" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_import,
	},
	{
		.name = "export-k8s",
		.summary = "Print a state as Secrets for Terraform's kubernetes backend",
		.description =
			"Prints a list for kubectl, with the backend's labels, and tells how "
			"to delete the surplus parts that a larger state may have left.",
		.arguments = EB_ARGUMENTS({ "PATH", "The state", EB_PLAIN }),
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
