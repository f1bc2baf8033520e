#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "commands/entry.h"
#include "commands/upkeep.h"
#include "kube/bundle.h"
#include "store/file.h"
#include "store/tree/path.h"
#include "store/write/writer.h"
#include "terraform/secrets.h"

/* For all states together, so that a gzip bomb gains nothing by coming in pieces. */
#define EXPANSION_MAX 200
#define ANY_EXPANSION_UP_TO (512 * EB_MIB)

enum {
	NAMES_SHOWN = 8 /* in a message */
};

/* A state, or else an object that is to be a bundle. */
struct import {
	const struct eb_secret_state *state;
	const struct eb_kube_object *object;
	const char *name;
	const char *k8s_namespace;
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

static int read_objects(const char *file, struct eb_kube_objects *objects, uint64_t *size,
			struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };
	bool piped = strcmp(file, "-") == 0;
	EB_AUTO_CLOSE int fd = piped ? dup(STDIN_FILENO) : open(file, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return eb_error_errno(err, "cannot open %s", file);

	int r = eb_kube_read_text(fd, &text, err);

	*size = text.size;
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

/* With neither --name nor --all, the states are meant if there are any. */
static void list_candidates(const struct eb_cli *cli, const struct eb_kube_objects *objects,
			    const struct eb_secrets *secrets, struct imports *all)
{
	bool only_states =
		secrets->count > 0 && !eb_cli_has(cli, "name") && !eb_cli_has(cli, "all");

	for (const struct eb_secret_state *each = secrets->states;
	     each < secrets->states + secrets->count; each++)
		EB_PUSH(all->items, all->count,
			(struct import){ .state = each,
					 .name = each->name,
					 .k8s_namespace = each->k8s_namespace });
	for (size_t i = 0; !only_states && i < objects->count; i++) {
		const struct eb_kube_object *each = &objects->items[i];

		if (!eb_secret_is_state_part(each))
			EB_PUSH(all->items, all->count,
				(struct import){ .object = each,
						 .name = each->name,
						 .k8s_namespace = each->k8s_namespace });
	}
}

static bool spans_namespaces(const struct imports *all)
{
	for (size_t i = 1; i < all->count; i++)
		if (strcmp(all->items[i].k8s_namespace, all->items[0].k8s_namespace) != 0)
			return true;
	return false;
}

static char *label_of(const struct import *import, bool qualified)
{
	return qualified && *import->k8s_namespace
		       ? eb_format("%s/%s", import->k8s_namespace, import->name)
		       : eb_strdup(import->name);
}

static int choose(const struct eb_cli *cli, const struct imports *candidates,
		  struct imports *imports, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };
	const char *wanted = eb_cli_value(cli, "name");
	const char *path = eb_cli_argument(cli, 1);
	bool qualified = spans_namespaces(candidates);
	bool all = eb_cli_has(cli, "all");

	for (size_t i = 0; i < candidates->count; i++) {
		struct import import = candidates->items[i];
		EB_AUTO_FREE char *label = label_of(&import, qualified);
		EB_AUTO_FREE char *full = label_of(&import, true);

		if (i <= NAMES_SHOWN)
			eb_buf_printf(&names, "%s%s", i ? ", " : "",
				      i < NAMES_SHOWN ? label : "...");
		if (wanted && strcmp(wanted, import.name) != 0 && strcmp(wanted, full) != 0)
			continue;
		import.path =
			all ? eb_format("%s/%s%s", path, label, import.state ? ".tfstate" : "")
			    : eb_strdup(path);
		EB_PUSH(imports->items, imports->count, import);
	}
	if (imports->count == 0)
		return eb_error_set(err, -ENOENT, "nothing is named %s; the input has %s", wanted,
				    eb_buf_text(&names));
	if (imports->count > 1 && !all)
		return eb_error_set(err, -EINVAL,
				    "the input has several %s: choose one with --name, or take "
				    "--all into a directory. It has %s",
				    imports->items[1].state ? "states" : "objects",
				    eb_buf_text(&names));
	return 0;
}

static int check_object(const struct eb_cli *cli, const struct eb_kube_object *object,
			struct eb_error *err)
{
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs data = { 0 };
	int r = eb_cli_has(cli, "all") ? eb_kube_check_name(object, err) : 0;

	return r < 0 ? r : eb_kube_data(object, &data, err);
}

static int count_piece(struct eb_span bytes, void *context, struct eb_error *err)
{
	uint64_t *room = context;

	if (bytes.size > *room)
		return eb_error_set(
			err, -EFBIG,
			"the states unpack to over %s and over %d times the input's size, "
			"which real ones do not; check where they came from",
			eb_text_size(ANY_EXPANSION_UP_TO).text, EXPANSION_MAX);
	*room -= bytes.size;
	return eb_ctx_check(eb_cli_ctx, err);
}

static int check_imports(const struct eb_cli *cli, const struct imports *imports,
			 uint64_t input_size, struct eb_error *err)
{
	EB_CLEANUP(eb_map_clear) struct eb_map paths = { 0 };
	uint64_t room = EB_MAX(ANY_EXPANSION_UP_TO, EXPANSION_MAX * input_size);
	int r = 0;

	for (size_t i = 0; r == 0 && i < imports->count; i++) {
		struct import *import = &imports->items[i];

		if (eb_map_put(&paths, eb_span_text(import->path), import))
			return eb_error_set(
				err, -EINVAL,
				"two objects would become %s; import Secrets and ConfigMaps apart",
				import->path);
		if (import->state && eb_path_names_directory(import->path))
			return eb_error_set(err, -EINVAL,
					    "%s is a directory; name a file, or give --all",
					    import->path);
		r = import->state ? eb_secrets_unpack(import->state, count_piece, &room, err)
				  : check_object(cli, import->object, err);
	}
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

static int spare_different_bundle(struct eb_store *store, struct import *import,
				  struct eb_error *err)
{
	EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree stored = { 0 };
	struct eb_save *save = &import->to.save;
	int r = import->to.parents_missing
			? -ENOENT
			: eb_stored_tree_read(eb_cli_ctx, store->io, &save->name, &stored, err);

	save->expect = EB_EXPECT_ID;
	save->expected = stored.entry.generation.id;
	if (r == 0)
		r = eb_kube_bundle_matches(eb_cli_ctx, &stored, import->object, err);
	if (r == 0)
		return eb_error_set(err, -EEXIST,
				    "a different bundle is there, so nothing was imported; give "
				    "another path, or replace it with --force");
	return r > 0 || r == -ENOENT ? 0 : r;
}

static int check_destination(const struct eb_cli *cli, struct eb_store *store,
			     struct import *import, struct eb_error *err)
{
	struct eb_save *save = &import->to.save;
	bool force = eb_cli_has(cli, "force");

	if (import->object)
		save->kind = force ? EB_SAVE_OVER_DIRECTORY : EB_SAVE_BUNDLE;

	int r = eb_path_save_begin(eb_cli_ctx, store, &import->to, err);

	if (r == 0 && save->expect == EB_EXPECT_ANYTHING && !force)
		r = (import->state ? spare_different : spare_different_bundle)(store, import, err);
	return eb_blame_path(import->path, r, err);
}

static int write_piece(struct eb_span bytes, void *writer, struct eb_error *err)
{
	return eb_writer_write(eb_cli_ctx, writer, bytes.data, bytes.size, err);
}

static int save_state(struct eb_store *store, struct import *import, struct eb_entry *entry,
		      struct eb_error *err)
{
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(store->io, &import->to.save.name, NULL);
	int r = eb_secrets_unpack(import->state, write_piece, writer, err);

	if (r == 0)
		r = eb_writer_finish(eb_cli_ctx, writer, err);
	if (r == 0)
		r = eb_path_save_make_parents(eb_cli_ctx, store, &import->to, err);
	return r < 0 ? r : eb_writer_commit(eb_cli_ctx, writer, &import->to.save, entry, NULL, err);
}

static int save_import(struct eb_store *store, struct import *import, json_t *report,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	int r = import->state ? save_state(store, import, &entry, err)
			      : eb_kube_bundle_save(eb_cli_ctx, store, &import->to, import->object,
						    &entry, err);

	if (r < 0)
		return eb_blame_path(import->path, r, err);
	if (!report) {
		eb_remark("imported %s as %s, generation %" PRIu64 " (%s)", import->name,
			  import->path, entry.generation.number,
			  eb_text_size(eb_entry_size(&entry)).text);
		return 0;
	}

	json_t *object = eb_json_append(report);

	eb_json_text(object, "secret", import->name);
	eb_json_number(object, "parts", import->state ? import->state->part_count : 1);
	eb_json_text(object, "path", import->path);
	eb_json_number(object, "generation", entry.generation.number);
	eb_json_number(object, "size", eb_entry_size(&entry));
	return 0;
}

/* Every object and every destination is checked before the first is saved. */
static int run_import(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_kube_objects_clear) struct eb_kube_objects objects = { 0 };
	EB_CLEANUP(eb_secrets_clear) struct eb_secrets secrets = { 0 };
	EB_CLEANUP(imports_clear) struct imports imports = { 0 };
	EB_CLEANUP(imports_clear) struct imports candidates = { 0 };
	EB_AUTO(json_decref) json_t *report = eb_cli_has(cli, "json") ? json_array() : NULL;
	struct eb_save save = { 0 };
	struct eb_store *store = NULL;
	uint64_t input_size = 0;
	int r = eb_path_check_given(eb_cli_argument(cli, 1), err);

	if (r == 0)
		r = read_objects(eb_cli_argument(cli, 0), &objects, &input_size, err);
	if (r == 0)
		r = eb_secrets_find(&objects, &secrets, err);
	if (r == 0) {
		list_candidates(cli, &objects, &secrets, &candidates);
		r = choose(cli, &candidates, &imports, err);
	}
	if (r == 0)
		r = check_imports(cli, &imports, input_size, err);
	if (r == 0)
		r = eb_cli_store_to_save(cli, eb_cli_argument(cli, 1), &save, &store, err);
	for (size_t i = 0; i < imports.count && r == 0; i++) {
		struct eb_path_save *to = &imports.items[i].to;

		*to = (struct eb_path_save){ .path = imports.items[i].path, .save = save };
		r = check_destination(cli, store, &imports.items[i], err);
	}
	for (size_t i = 0; i < imports.count && r == 0; i++)
		r = save_import(store, &imports.items[i], report, err);
	if (r != 0)
		return r;
	if (report)
		eb_json_print(report);
	eb_cli_upkeep(cli, store);
	return 0;
}

static const struct eb_option import_options[] = {
	{ "name", 0, "NAME", "Take this object, or a state by its first Secret: [NAMESPACE/]NAME",
	  EB_PLAIN },
	{ "all", 0, NULL,
	  "Take everything, as PATH/NAME or PATH/NAME.tfstate; from several namespaces, under "
	  "PATH/NAMESPACE",
	  EB_PLAIN },
	{ "force", 0, NULL, "Replace a file or directory that has other content", EB_PLAIN },
	{ "if-generation", 0, "N", "Only if this generation is current; 0: only if new", EB_PLAIN },
	{ 0 },
};

const struct eb_command eb_cmd_import_k8s[] = {
	{
		.name = "import-k8s",
		.summary = "Import Secrets and ConfigMaps, or Terraform's states in Secrets",
		.description =
			"A Secret or ConfigMap becomes a bundle, with a private file for each "
			"key.\n"
			"The Secrets of Terraform's kubernetes backend become a state. If a "
			"part is missing, empty or damaged, or bytes follow the gzip stream, it "
			"names the Secret, changes nothing and exits with 6.\n"
			"The input may have 1 GiB and 4 million values, and an object 4 MiB. A "
			"state over 256 MiB may unpack to 200 times its size.",
		.arguments = EB_ARGUMENTS(
			{ "FILE", "YAML or JSON, as 'kubectl get' prints it; - for standard input",
			  EB_LOCAL_FILE },
			{ "PATH", "Where to save it, or with --all a directory", EB_PLAIN }),
		.options = import_options,
		.examples = EB_EXAMPLES(
			{ "kubectl get secrets -l tfstate=true -o json | "
			  "etcdblob import-k8s --all - imported",
			  "Import every state" },
			{ "import-k8s secret.yaml tls/web", "Make a bundle of a Secret" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_import,
	},
	{ 0 },
};
