#include <errno.h>
#include <string.h>

#include "bundle/follow.h"
#include "bundle/install.h"
#include "commands/entry.h"
#include "commands/output_file.h"
#include "store/bundle.h"

#define MOST_READS 4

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

static int get_file(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	const char *path = eb_cli_argument(cli, 0);
	int r = eb_cli_open_generation(cli, path, eb_cli_value(cli, "at"), &reader, err);

	return r < 0 ? r : copy_out(reader, path, eb_cli_argument(cli, 1), err);
}

static int get_tree(struct eb_cli *cli, struct eb_error *err)
{
	const char *path = eb_cli_argument(cli, 0);
	struct eb_install to = { .path = eb_cli_argument(cli, 1) };
	struct eb_store *store = NULL;
	struct eb_generation_ref ref;
	int r = eb_cli_generation_ref(eb_cli_value(cli, "generation"), eb_cli_value(cli, "at"),
				      &ref, err);

	if (r == 0)
		r = eb_cli_store_for(cli, path, EB_ACCESS_READ, &store, err);
	if (r < 0)
		return r;
	r = EB_E_COLLECTED;
	for (int i = 0; r == EB_E_COLLECTED && i < MOST_READS; i++) {
		EB_CLEANUP(eb_stored_tree_clear) struct eb_stored_tree stored = { 0 };

		r = eb_blame_path(path, eb_path_tree(eb_cli_ctx, store, path, ref, &stored, err),
				  err);
		if (r == 0)
			r = eb_install_tree(eb_cli_ctx, &stored, &to, err);
	}
	return EB_MIN(r, 0);
}

static int follow(struct eb_cli *cli, struct eb_error *err)
{
	const char *path = eb_cli_argument(cli, 0);
	const char *given = eb_cli_argument(cli, 1);
	bool is_tree = eb_cli_has(cli, "recursive");
	EB_AUTO_FREE char *destination = is_tree ? eb_strdup(given) : output_path(given, path);
	struct eb_follow request = { path, destination, is_tree, eb_cli_value(cli, "exec") };
	struct eb_target *target = NULL;
	struct eb_etcd *etcd = NULL;
	int r = eb_cli_has(cli, "generation") || eb_cli_has(cli, "at")
			? eb_error_set(err, -EINVAL,
				       "--follow takes the newest, so give no --generation or --at")
			: eb_path_check_given(path, err);

	if (r == 0)
		r = eb_cli_target(cli, &target, err);
	if (r == 0)
		r = eb_cli_etcd(cli, &etcd, err);
	if (r != 0)
		return r;
	if (!eb_cli_has(cli, "log-level"))
		eb_log_setup(EB_LOG_INFO, EB_LOG_TO_STDERR);
	target->store.read_only = true;
	eb_cli_reload_on_hangup();
	return eb_blame_path(path, eb_follow(eb_cli_ctx, etcd, &target->store, &request, err), err);
}

static int run_get(struct eb_cli *cli, struct eb_error *err)
{
	const char *destination = eb_cli_argument(cli, 1);
	bool follows = eb_cli_has(cli, "follow");

	if (eb_cli_has(cli, "exec") && !follows)
		return eb_error_set(err, -EINVAL, "--exec needs --follow");
	if (!follows && !eb_cli_has(cli, "recursive"))
		return get_file(cli, err);
	if (!destination || !*destination || strcmp(destination, "-") == 0)
		return eb_error_set(
			err, -EINVAL,
			"-r and --follow need a place to write to; name one after PATH");
	return follows ? follow(cli, err) : get_tree(cli, err);
}

const struct eb_command eb_cmd_get[] = {
	{
		.name = "get",
		.summary = "Read a file or a directory, once or whenever it changes",
		.description =
			"Reads one whole generation of PATH, and checks each chunk before passing "
			"it "
			"on.\n"
			"A regular FILE is replaced only once the new content is complete and on "
			"disk. "
			"It keeps its mode, and a new one gets 0600. A symbolic link is followed, "
			"a "
			"device or pipe is written to, and a folder gets a file named after PATH.\n"
			"With -r, FILE becomes the directory PATH as it is at one moment, in one "
			"step. A directory "
			"with files that etcdblob did not write is never replaced.\n"
			"With --follow it stays in the foreground, and keeps FILE current. While "
			"etcd is down or PATH "
			"is missing, FILE keeps its last good content.",
		.arguments =
			EB_ARGUMENTS({ "PATH", "The file in the namespace", EB_PLAIN },
				     { "FILE|-", "Where to write it (default: standard output)",
				       EB_OPTIONAL | EB_LOCAL_FILE }),
		.options = EB_OPTIONS(
			{ "recursive", 'r', NULL, "Read a directory or bundle", EB_PLAIN },
			{ "follow", 0, NULL, "Keep FILE current", EB_PLAIN },
			{ "exec", 0, "COMMAND",
			  "With --follow, run this through sh after each change", EB_PLAIN },
			{ "generation", 0, "N",
			  "Read this generation or tag, even of a removed file", EB_PLAIN },
			{ "at", 0, "TIME", "Read what was current then: a date and time, or an age",
			  EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "get prod/app.tfstate app.tfstate", "Fetch a state" },
			{ "get app.json --generation 6 | diff - app.json", "See what has changed" },
			{ "get -r certs/web /run/tls --follow --exec 'nginx -s reload'",
			  "Deliver each renewal" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_get,
	},
	{ 0 },
};
