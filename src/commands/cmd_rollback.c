#include <errno.h>

#include "commands/diff_report.h"
#include "commands/entry.h"
#include "history/undo.h"

static void print_undone(const char *path, const json_t *report)
{
	const json_t *undone = json_object_get(report, "undone");

	eb_print("%s has the content of generation %" JSON_INTEGER_FORMAT " again.", path,
		 json_integer_value(json_object_get(report, "restored")));
	if (!json_is_object(undone) || eb_diff_verdict(undone))
		return;
	eb_print("It forgets these changes, which undo does not reverse anywhere else:");
	eb_print_diff(undone);
}

static int roll_back(struct eb_cli *cli, struct eb_rollback request, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_store *store = NULL;
	json_auto_t *report = NULL;

	request.path = eb_cli_argument(cli, 0);
	request.exact = eb_cli_has(cli, "exact");
	request.message = eb_cli_value(cli, "message");

	int r = eb_cli_store_for(cli, request.path, EB_ACCESS_WRITE, &store, err);

	if (r < 0)
		return r;
	r = eb_rollback_and_report(eb_cli_ctx, store, &request, &entry, &report, err);
	if (r < 0)
		return eb_blame_path(request.path, r, err);
	if (request.undo && !eb_cli_has(cli, "json"))
		print_undone(request.path, report);
	if (entry.generation.state.kind == EB_STATE_ENCRYPTED)
		eb_remark("The state is encrypted, so its serial went back, and what it forgets "
			  "cannot be shown. Discard any saved plans.");
	eb_cli_report_save(cli, store, report, &entry);
	return 0;
}

static int run_rollback(struct eb_cli *cli, struct eb_error *err)
{
	const char *generation = eb_cli_argument(cli, 1);
	struct eb_rollback request = { 0 };

	if (!generation && !eb_cli_has(cli, "at"))
		return eb_error_set(
			err, -EINVAL,
			"rollback needs N or --at; 'etcdblob undo' takes back the last run");

	int r = eb_cli_generation_ref(generation, eb_cli_value(cli, "at"), &request.to, err);

	return r < 0 ? r : roll_back(cli, request, err);
}

static int run_undo(struct eb_cli *cli, struct eb_error *err)
{
	return roll_back(cli, (struct eb_rollback){ .undo = true }, err);
}

// clang-format off
#define SHARED_OPTIONS \
	{ "exact", 0, NULL, "Restore a state's old serial too", EB_PLAIN }, \
	{ "message", 'm', "TEXT", "Say why, for the history", EB_PLAIN }
// clang-format on

const struct eb_command eb_cmd_rollback[] = {
	{
		.name = "rollback",
		.summary = "Bring back an earlier generation",
		.description =
			"Makes a new generation with the content of generation N, so a rollback "
			"can "
			"itself be undone. A removed file comes back, and so do its removed parent "
			"directories.\n"
			"A state gets a serial above any that it has had, so that Terraform "
			"refuses "
			"plans that were saved earlier. No other byte changes.",
		.arguments = EB_ARGUMENTS(
			{ "PATH", "The file", EB_PLAIN },
			{ "N", "A generation that history lists, or a tag", EB_OPTIONAL }),
		.options = EB_OPTIONS({ "at", 0, "TIME",
					"Go to what was current then: a date and time, or an age",
					EB_PLAIN },
				      SHARED_OPTIONS),
		.examples =
			EB_EXAMPLES({ "rollback prod/app.tfstate 6", "Go back to generation 6" },
				    { "rollback app.json --at 2h", "Go back two hours" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_rollback,
	},
	{
		.name = "undo",
		.summary = "Take back the last run or removal",
		.description = "Rolls PATH back to what was current before its last run, and "
			       "prints what it "
			       "forgets by that. Resources that the run created are not destroyed. "
			       "An undo is "
			       "a run too, so a second one takes back the first.",
		.arguments = EB_ARGUMENTS({ "PATH", "The file", EB_PLAIN }),
		.options = EB_OPTIONS(SHARED_OPTIONS),
		.examples = EB_EXAMPLES({ "undo prod/app.tfstate", "Forget the last apply" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_undo,
	},
	{ 0 },
};
