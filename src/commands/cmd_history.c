#include <errno.h>
#include <inttypes.h>

#include "commands/entry.h"
#include "store/file.h"
#include "store/tree/history.h"
#include "store/tree/path.h"

static int read_history(struct eb_store *store, const char *path, struct eb_history *history,
			struct eb_error *err)
{
	return eb_blame_path(path, eb_path_history(eb_cli_ctx, store, path, history, err), err);
}

static void print_json(const struct eb_history *history)
{
	EB_AUTO(json_decref) json_t *list = json_array();

	for (size_t i = 0; i < history->count; i++) {
		const struct eb_generation *generation = &history->generations[i];
		json_t *object = eb_json_append(list);

		eb_json_number(object, "generation", generation->number);
		eb_json_number(object, "size", generation->root.size);
		eb_json_time(object, "time", generation->time_ns);
		eb_json_text(object, "author", generation->author);
		eb_json_number(object, "added_size", generation->added_bytes);
		eb_json_bool(object, "current", i == 0 && !history->removed_ns);
	}
	eb_json_print(list);
}

static void print_table(const char *path, const struct eb_history *history)
{
	EB_CLEANUP(eb_table_clear)
	struct eb_table table = eb_table_new(">GENERATION\t>SIZE\t>ADDED\tTIME\tAUTHOR");

	for (size_t i = 0; i < history->count; i++) {
		const struct eb_generation *generation = &history->generations[i];

		EB_TABLE_ROW(&table, eb_number_text(generation->number).text,
			     eb_text_size(generation->root.size).text,
			     eb_text_size(generation->added_bytes).text,
			     eb_text_time(generation->time_ns).text, generation->author);
	}
	eb_table_print(&table);
	if (history->removed_ns)
		eb_remark("%s was removed at %s; 'etcdblob rollback' brings it back.", path,
			  eb_text_time(history->removed_ns).text);
}

static int run_history(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	int r = eb_cli_store_for(cli, path, EB_ACCESS_READ, &store, err);

	if (r == 0)
		r = read_history(store, path, &history, err);
	if (r < 0)
		return r;
	if (eb_cli_has(cli, "json"))
		print_json(&history);
	else
		print_table(path, &history);
	return 0;
}

/* Before any removed parent is made again. */
static int check_retained(struct eb_store *store, const char *path, uint64_t number,
			  struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	int r = read_history(store, path, &history, err);

	if (r == 0 && !eb_history_find(&history, number))
		return eb_error_set(err, -ENOENT,
				    "'%s' has no generation %" PRIu64
				    "; 'etcdblob history' lists those it has",
				    path, number);
	return r;
}

static int run_rollback(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	struct eb_name name;
	uint64_t number = 0;
	int r = eb_parse_u64(eb_cli_argument(cli, 1), &number, err);

	if (r < 0)
		return eb_error_wrap(err, r, "the generation");
	r = eb_cli_store_for(cli, path, EB_ACCESS_WRITE, &store, err);
	if (r == 0)
		r = check_retained(store, path, number, err);
	if (r < 0)
		return r;
	r = eb_resolve(eb_cli_ctx, store->meta, path, EB_RESOLVE_FOLLOW | EB_RESOLVE_MAKE_PARENTS,
		       &name, err);
	if (r == 0)
		r = eb_rollback(eb_cli_ctx, store->meta, &name, number, NULL, &entry, err);
	if (r < 0)
		return eb_blame_path(path, r, err);
	eb_cli_saved(cli, store, path, &entry);
	return 0;
}

const struct eb_command eb_cmd_history[] = {
	{
		.name = "history",
		.summary = "List a file's retained generations",
		.description =
			"Lists the generations that PATH retains, newest first, even if it has "
			"been removed. ADDED is what each save had to store in etcd.",
		.arguments = EB_ARGUMENTS({ "PATH", "The file", EB_PLAIN }),
		.examples =
			EB_EXAMPLES({ "history prod/app.tfstate", "See who saved it, and when" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_history,
	},
	{
		.name = "rollback",
		.summary = "Bring back an earlier generation",
		.description =
			"Makes a new generation with the content of generation N, so a rollback "
			"can itself be undone. It sends no data. A removed file comes back, and "
			"so do its removed parent directories.",
		.arguments = EB_ARGUMENTS({ "PATH", "The file", EB_PLAIN },
					  { "N", "A generation that history lists", EB_PLAIN }),
		.examples =
			EB_EXAMPLES({ "rollback prod/app.tfstate 6", "Go back to generation 6" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_rollback,
	},
	{ 0 },
};
