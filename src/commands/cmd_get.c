#include <string.h>

#include "commands/entry.h"
#include "commands/output_file.h"
#include "store/file.h"

/* As with cp, a folder gets a file of the same name. The caller frees the result. */
static char *output_path(const char *file, const char *path)
{
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);
	struct stat status;

	if (file && strcmp(file, "-") != 0 && stat(file, &status) == 0 && S_ISDIR(status.st_mode))
		return eb_format("%s/%s", file, eb_path_last(tidy));
	return eb_strdup(file);
}

static int copy_out(struct eb_reader *reader, const char *path, const char *file,
		    struct eb_error *err)
{
	EB_AUTO_FREE char *output = output_path(file, path);
	EB_CLEANUP(eb_destination_discard) struct eb_destination destination = { 0 };
	int r = eb_destination_open(&destination, output, eb_reader_size(reader), err);

	if (r < 0)
		return r;
	r = eb_reader_stream(eb_cli_ctx, reader, eb_destination_write, &destination, err);
	return r < 0 ? eb_blame_path(path, r, err) : eb_destination_commit(&destination, err);
}

static int run_get(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	const char *path = eb_cli_argument(cli, 0);
	int r = eb_cli_open_generation(cli, path, eb_cli_value(cli, "at"), &reader, err);

	return r < 0 ? r : copy_out(reader, path, eb_cli_argument(cli, 1), err);
}

const struct eb_command eb_cmd_get[] = {
	{
		.name = "get",
		.summary = "Read a file",
		.description =
			"Reads one whole generation of PATH, and checks each chunk before passing "
			"it "
			"on.\n"
			"A regular FILE is replaced only once the new content is complete and on "
			"disk. "
			"It keeps its mode, and a new one gets 0600. A symbolic link is followed, "
			"a "
			"device or pipe is written to, and a folder gets a file named after PATH.",
		.arguments =
			EB_ARGUMENTS({ "PATH", "The file in the namespace", EB_PLAIN },
				     { "FILE|-", "Where to write it (default: standard output)",
				       EB_OPTIONAL | EB_LOCAL_FILE }),
		.options = EB_OPTIONS(
			{ "generation", 0, "N",
			  "Read this generation or tag, even of a removed file", EB_PLAIN },
			{ "at", 0, "TIME", "Read what was current then: a date and time, or an age",
			  EB_PLAIN }),
		.examples = EB_EXAMPLES({ "get prod/app.tfstate app.tfstate", "Fetch a state" },
					{ "get app.json --generation 6 | diff - app.json",
					  "See what has changed" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_get,
	},
	{ 0 },
};
