#include <stdio.h>
#include <string.h>

#include "commands/entry.h"
#include "history/feed.h"

static void print_text(const json_t *event)
{
	const char *what = json_string_value(json_object_get(event, "event"));
	const char *author = json_string_value(json_object_get(event, "author"));
	uint64_t generation = (uint64_t)json_integer_value(json_object_get(event, "generation"));

	if (strcmp(what, "gap") == 0)
		eb_print("gap      changes were missed, and cannot be replayed");
	else
		eb_print("%-8s %s%s%s%s%s", what, json_string_value(json_object_get(event, "path")),
			 generation ? "  generation " : "",
			 generation ? eb_number_text(generation).text : "", author ? "  by " : "",
			 author ? author : "");
}

static int print_event(const json_t *event, void *as_json, struct eb_error *err)
{
	EB_AUTO_FREE char *line = *(const bool *)as_json ? eb_json_dump(event, JSON_COMPACT) : NULL;

	if (line)
		(void)puts(line);
	else
		print_text(event);
	return fflush(stdout) == 0 ? 0 : eb_error_errno(err, "cannot write the output");
}

static int run_watch(struct eb_cli *cli, struct eb_error *err)
{
	const char *given = eb_cli_argument(cli, 0) ? eb_cli_argument(cli, 0) : "/";
	EB_AUTO_FREE char *path = eb_path_tidy(given);
	bool as_json = eb_cli_has(cli, "json");
	struct eb_store *store = NULL;
	int r = eb_cli_store_for(cli, given, EB_ACCESS_READ, &store, err);

	return r < 0 ? r : eb_feed_run(eb_cli_ctx, store, path, print_event, &as_json, err);
}

const struct eb_command eb_cmd_watch[] = {
	{
		.name = "watch",
		.summary = "Print each change as it happens",
		.description = "Prints a line whenever a name is saved, created, changed in its "
			       "mode or times, or removed, "
			       "on any host. A rename is a removal and an arrival.\n"
			       "After a break it replays what it missed. If etcd no longer has "
			       "that, it prints a gap.",
		.arguments = EB_ARGUMENTS(
			{ "PATH", "Only this file, or what is under this directory", EB_OPTIONAL }),
		.examples = EB_EXAMPLES(
			{ "watch prod --json", "Feed changes to a script, one object to a line" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON | EB_COMMAND_SERVICE,
		.run = run_watch,
	},
	{ 0 },
};
