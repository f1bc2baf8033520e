#include <errno.h>

#include "commands/entry.h"
#include "store/tree/create.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"

static int check_paths(const struct eb_cli *cli, size_t first, struct eb_error *err)
{
	int r = 0;

	for (size_t i = first; r == 0 && eb_cli_argument(cli, i); i++)
		r = eb_path_check_given(eb_cli_argument(cli, i), err);
	return r;
}

static int make_directory(struct eb_store *store, const char *path,
			  const struct eb_attributes *mode, bool parents, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry found = { 0 };
	struct eb_entry model = eb_entry_new(S_IFDIR);
	struct eb_name name;
	int r = eb_entry_apply(&model, mode, err);

	if (r == 0)
		r = eb_resolve(eb_cli_ctx, store->meta, path,
			       parents ? eb_make_parents_for(model.mode) | EB_RESOLVE_FOLLOW : 0,
			       &name, err);
	if (r == 0)
		r = eb_make(eb_cli_ctx, store->meta, &name, &model, NULL, err);
	if (r == -EEXIST && parents &&
	    eb_lookup(eb_cli_ctx, store->meta, &name, &found, NULL) == 0 && S_ISDIR(found.mode))
		return 0;
	return r;
}

static int run_mkdir(struct eb_cli *cli, struct eb_error *err)
{
	struct eb_attributes mode = { 0 };
	struct eb_store *store = NULL;
	int r = check_paths(cli, 0, err);

	if (r == 0 && eb_cli_has(cli, "mode"))
		r = eb_cli_mode(eb_cli_value(cli, "mode"), &mode, err);
	if (r == 0)
		r = eb_cli_store(cli, EB_ACCESS_CREATE, &store, err);
	for (size_t i = 0; r == 0 && eb_cli_argument(cli, i); i++) {
		const char *path = eb_cli_argument(cli, i);

		r = eb_blame_path(
			path, make_directory(store, path, &mode, eb_cli_has(cli, "parents"), err),
			err);
	}
	return r;
}

static int run_chmod(struct eb_cli *cli, struct eb_error *err)
{
	struct eb_attributes mode = { 0 };
	struct eb_store *store = NULL;
	int r = eb_cli_mode(eb_cli_argument(cli, 0), &mode, err);

	if (r == 0)
		r = check_paths(cli, 1, err);
	if (r == 0)
		r = eb_cli_store(cli, EB_ACCESS_WRITE, &store, err);
	for (size_t i = 1; r == 0 && eb_cli_argument(cli, i); i++) {
		const char *path = eb_cli_argument(cli, i);
		struct eb_name name;

		r = eb_resolve(eb_cli_ctx, store->meta, path, EB_RESOLVE_FOLLOW, &name, err);
		if (r == 0)
			r = eb_set_attributes(eb_cli_ctx, store->meta, &name, 0, &mode, NULL, err);
		r = eb_blame_path(path, r, err);
	}
	return r;
}

const struct eb_command eb_cmd_mkdir[] = {
	{
		.name = "mkdir",
		.summary = "Make directories",
		.description = "Makes each PATH, with mode 0700 unless another is given. It exits "
			       "with 4 if the name is taken.",
		.arguments = EB_ARGUMENTS({ "PATH", "What to make", EB_REPEATS }),
		.options = EB_OPTIONS({ "parents", 'p', NULL,
					"Make missing parents, and accept a directory that exists",
					EB_PLAIN },
				      { "mode", 'm', "OCTAL", "Set its permissions", EB_PLAIN }),
		.examples = EB_EXAMPLES({ "mkdir -p --mode 755 shared/certs",
					  "Make a directory that all can enter" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_mkdir,
	},
	{
		.name = "chmod",
		.summary = "Set permissions",
		.description = "Sets the mode of each PATH, following links. That makes no "
			       "generation. Modes apply on a mount and to what 'get -r' writes.",
		.arguments = EB_ARGUMENTS({ "OCTAL", "The mode, such as 640", EB_PLAIN },
					  { "PATH", "What to change", EB_REPEATS }),
		.examples = EB_EXAMPLES({ "chmod 644 certs/ca.pem", "Let everyone read a file" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_chmod,
	},
	{ 0 },
};
