#include "commands/diff_report.h"
#include "commands/entry.h"

static int run_diff(struct eb_cli *cli, struct eb_error *err)
{
	const struct eb_diff_request request = {
		.path = eb_cli_argument(cli, 0),
		.from = eb_cli_argument(cli, 1),
		.to = eb_cli_argument(cli, 2),
		.values = eb_cli_has(cli, "values"),
	};
	struct eb_store *store = NULL;
	json_auto_t *diff = NULL;
	int r = eb_cli_store_for(cli, request.path, EB_ACCESS_READ, &store, err);

	if (r == 0)
		r = eb_blame_path(request.path, eb_diff(eb_cli_ctx, store, &request, &diff, err),
				  err);
	if (r < 0)
		return r;
	if (eb_cli_has(cli, "json"))
		eb_json_print(diff);
	else
		eb_print_diff(diff);
	return 0;
}

const struct eb_command eb_cmd_diff[] = {
	{
		.name = "diff",
		.summary = "Compare two generations of a file",
		.description =
			"Shows what the last run did, or what changed from generation FROM to TO. "
			"For "
			"a state, it lists the resources and outputs that were added (+), changed "
			"(~) "
			"and removed (-), and which attributes changed. It exits with 0 either "
			"way.\n"
			"Values are shown only with --values, and those that the state marks as "
			"sensitive stay masked. Other text then gets a unified diff.",
		.arguments = EB_ARGUMENTS(
			{ "PATH", "The file", EB_PLAIN },
			{ "FROM", "A generation or tag (default: before the last run)",
			  EB_OPTIONAL },
			{ "TO", "A generation or tag (default: the newest)", EB_OPTIONAL }),
		.options = EB_OPTIONS(
			{ "values", 0, NULL, "Show values, or the lines of a text", EB_PLAIN }),
		.examples =
			EB_EXAMPLES({ "diff prod/app.tfstate", "See what the last apply did" },
				    { "diff app.json 3 5 --values", "Compare two generations" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_diff,
	},
	{ 0 },
};
