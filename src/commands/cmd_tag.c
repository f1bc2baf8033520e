#include "commands/entry.h"
#include "store/tree/tag.h"

static int find_name(struct eb_cli *cli, struct eb_store **store, struct eb_name *name,
		     struct eb_error *err)
{
	int r = eb_tag_check(eb_cli_argument(cli, 1), err);

	if (r == 0)
		r = eb_cli_store_for(cli, eb_cli_argument(cli, 0), EB_ACCESS_WRITE, store, err);
	return r != 0 ? r : eb_cli_find_name(*store, eb_cli_argument(cli, 0), name, err);
}

static int run_add(struct eb_cli *cli, struct eb_error *err)
{
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	struct eb_generation_ref ref;
	struct eb_name name;
	uint64_t number = 0;
	int r = eb_cli_generation_ref(eb_cli_value(cli, "generation"), NULL, &ref, err);

	if (r == 0)
		r = find_name(cli, &store, &name, err);
	if (r != 0)
		return r;
	r = eb_path_generation(eb_cli_ctx, store, path, ref, &number, err);
	if (r == 0)
		r = eb_tag_add(eb_cli_ctx, store->meta, &name, eb_cli_argument(cli, 1), number,
			       eb_cli_has(cli, "force"), err);
	return eb_blame_path(path, r, err);
}

static int run_rm(struct eb_cli *cli, struct eb_error *err)
{
	struct eb_store *store = NULL;
	struct eb_name name;
	int r = find_name(cli, &store, &name, err);

	if (r != 0)
		return r;
	r = eb_tag_remove(eb_cli_ctx, store->meta, &name, eb_cli_argument(cli, 1), err);
	return eb_blame_path(eb_cli_argument(cli, 0), r, err);
}

static void add_tag(json_t *list, struct eb_table *table, const char *name,
		    const struct eb_generation *generation)
{
	json_t *object = eb_json_append(list);

	eb_json_text(object, "name", name);
	eb_json_number(object, "generation", generation->number);
	eb_json_time(object, "time", generation->time_ns);
	eb_json_text(object, "author", generation->author);
	EB_TABLE_ROW(table, name, eb_number_text(generation->number).text,
		     eb_text_time(generation->time_ns).text, generation->author);
}

static int run_ls(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	EB_CLEANUP(eb_table_clear)
	struct eb_table table = eb_table_new("TAG\t>GENERATION\tTIME\tAUTHOR");
	json_auto_t *list = json_array();
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	int r = eb_cli_store_for(cli, path, EB_ACCESS_READ, &store, err);

	if (r == 0)
		r = eb_blame_path(
			path, eb_path_history(eb_cli_ctx, store, path, NULL, &history, err), err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < history.count; i++)
		for (size_t k = 0; k < history.tag_count; k++)
			if (eb_generation_has_number(&history.generations[i],
						     history.tags[k].number))
				add_tag(list, &table, history.tags[k].name,
					&history.generations[i]);
	eb_cli_print_list(cli, list, &table, "It has no tags.");
	return 0;
}

static const struct eb_argument path_and_name[] = {
	{ "PATH", "The file", EB_PLAIN },
	{ "NAME", "The tag: letters, digits, '.', '_' and '-'", EB_PLAIN },
	{ 0 },
};

const struct eb_command eb_cmd_tag[] = {
	{
		.name = "tag",
		.summary = "Name generations, and keep them",
		.description =
			"A tagged generation never expires, even if its file is removed; only "
			"'rm --purge' deletes it. A tag serves wherever a generation's number "
			"does.",
	},
	{
		.name = "tag add",
		.summary = "Tag a generation",
		.description = "Tags the newest generation of PATH, or the one given. A file can "
			       "have 100 tags.",
		.arguments = path_and_name,
		.options = EB_OPTIONS({ "generation", 0, "N", "The generation to tag", EB_PLAIN },
				      { "force", 0, NULL,
					"Move the tag if another generation has it", EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "tag add prod/app.tfstate before-upgrade", "Keep today's state" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_add,
	},
	{
		.name = "tag rm",
		.summary = "Remove a tag",
		.description = "Its generation then expires like any other.",
		.arguments = path_and_name,
		.examples = EB_EXAMPLES({ "tag rm prod/app.tfstate before-upgrade", "Let it go" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_rm,
	},
	{
		.name = "tag ls",
		.summary = "List a file's tags",
		.description = "Lists the tags of PATH, those of the newest generation first.",
		.arguments = EB_ARGUMENTS({ "PATH", "The file", EB_PLAIN }),
		.examples = EB_EXAMPLES({ "tag ls prod/app.tfstate", "See what is kept for good" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_ls,
	},
	{ 0 },
};
