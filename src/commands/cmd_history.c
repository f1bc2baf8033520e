#include "commands/entry.h"
#include "history/runs.h"

enum column {
	GENERATION,
	SIZE,
	ADDED,
	TIME,
	AUTHOR,
	OPERATION,
	SERIAL,
	CHANGES,
	NOTES,
	COLUMNS
};

static const char *const headings[COLUMNS] = { ">GENERATION", ">SIZE",	 ">ADDED",
					       "TIME",	      "AUTHOR",	 "OPERATION",
					       ">SERIAL",     "CHANGES", "NOTES" };

static const char *separator(const struct eb_buf *notes)
{
	return notes->size ? "; " : "";
}

static char *notes_of(const struct eb_history *history, const struct eb_run_summary *run)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf notes = { 0 };
	const char *status = eb_run_status(history, run->last);

	if (status)
		eb_buf_printf(&notes, "%s", status);
	for (size_t i = run->generations; i-- > 0;) {
		const struct eb_generation *each = &run->last[i];

		if (each->message)
			eb_buf_printf(&notes, "%s\"%s\"", separator(&notes), each->message);
		for (size_t k = 0; k < history->tag_count; k++)
			if (eb_generation_has_number(each, history->tags[k].number))
				eb_buf_printf(&notes, "%stag %s", separator(&notes),
					      history->tags[k].name);
		for (size_t k = 0; k < each->event_count; k++) {
			EB_AUTO_FREE char *event = eb_history_event_text(&each->events[k]);

			eb_buf_printf(&notes, "%s%s", separator(&notes), event);
		}
	}
	return notes.size ? eb_strdup(eb_buf_text(&notes)) : NULL;
}

static void fill_row(const struct eb_history *history, const struct eb_run_summary *run, char **row)
{
	const struct eb_generation *last = run->last;

	row[GENERATION] = eb_strdup(eb_run_numbers(run).text);
	row[SIZE] = eb_strdup(eb_text_size(eb_generation_size(last)).text);
	row[ADDED] = eb_strdup(eb_text_size(run->added_bytes).text);
	row[TIME] = eb_strdup(eb_text_time(last->time_ns).text);
	row[AUTHOR] = eb_strdup(last->author);
	row[OPERATION] = last->run.operation[0] ? eb_strdup(last->run.operation) : NULL;
	row[SERIAL] = eb_is_state(&last->state) ? eb_strdup(eb_number_text(last->state.serial).text)
						: NULL;
	row[CHANGES] = run->counted ? eb_strdup(eb_changes_text(run->changes).text) : NULL;
	row[NOTES] = notes_of(history, run);
}

/* A column that no run has anything for is left out. */
static void print_runs(const struct eb_history *history, const struct eb_runs *runs)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf shown = { 0 };
	size_t count = runs->count * COLUMNS;
	char **cells = eb_alloc(count, sizeof(*cells));
	bool used[COLUMNS] = { false };

	for (size_t i = 0; i < runs->count; i++)
		fill_row(history, &runs->items[i], &cells[i * COLUMNS]);
	for (size_t i = 0; i < count; i++)
		used[i % COLUMNS] |= cells[i] != NULL;
	for (size_t i = 0; i < COLUMNS; i++)
		if (used[i])
			eb_buf_printf(&shown, "%s%s", i ? "\t" : "", headings[i]);

	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new(eb_buf_text(&shown));

	for (size_t i = 0; i < count; i++)
		if (used[i % COLUMNS])
			eb_table_cell(&table, "%s", cells[i] ? cells[i] : "-");
	eb_table_print(&table);
	eb_free_strings(cells, count);
}

static int show_runs(const struct eb_cli *cli, const struct eb_file_history *file,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_runs_clear) struct eb_runs runs = { 0 };
	int r = eb_runs_summarize(file, eb_cli_has(cli, "count-all"), &runs, err);

	if (r < 0)
		return r;
	print_runs(&file->history, &runs);
	if (runs.stopped_counting)
		eb_remark("Add --count-all for the changes of older runs.");
	if (file->history.removed_ns)
		eb_remark("%s was removed at %s; 'etcdblob rollback' brings it back.",
			  eb_cli_argument(cli, 0), eb_text_time(file->history.removed_ns).text);
	return 0;
}

static int run_history(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_file_history_clear) struct eb_file_history file = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	int r = eb_cli_store_for(cli, path, EB_ACCESS_READ, &store, err);

	if (r == 0)
		r = eb_blame_path(path, eb_file_history_read(eb_cli_ctx, store, path, &file, err),
				  err);
	if (r < 0 || !eb_cli_has(cli, "json"))
		return r < 0 ? r : show_runs(cli, &file, err);

	json_auto_t *list = eb_history_json(&file.history);

	eb_json_print(list);
	return 0;
}

const struct eb_command eb_cmd_history[] = {
	{
		.name = "history",
		.summary = "List who changed a file, and when",
		.description = "Lists the runs that PATH retains, newest first, even if it has "
			       "been removed. "
			       "The saves under one lock are one run; --json lists each "
			       "generation. ADDED is "
			       "what a run had to store in etcd. CHANGES counts the resources that "
			       "it added "
			       "to a state, changed and removed.",
		.arguments = EB_ARGUMENTS({ "PATH", "The file", EB_PLAIN }),
		.options = EB_OPTIONS({ "count-all", 0, NULL,
					"Count changes beyond the newest 50 runs or 512 MiB",
					EB_PLAIN }),
		.examples = EB_EXAMPLES({ "history prod/app.tfstate", "See which apply did what" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_history,
	},
	{ 0 },
};
