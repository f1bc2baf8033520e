/* A regular file can be read again, so it goes straight to a writer. What comes from a pipe cannot,
 * so it goes through a draft, which can be rescued if the save fails. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "bundle/local_tree.h"
#include "commands/entry.h"
#include "rescue/rescue.h"
#include "store/bundle.h"
#include "store/tree/path.h"
#include "store/write/writer.h"

enum {
	MOST_UPLOADS = 3
};

struct put {
	const char *source; /* for messages */
	int fd;
	struct stat status;
	uint64_t wanted_generation;
	struct eb_store *store;
	struct eb_path_save to;
	char *path; /* if it is not as it was typed */
	struct eb_entry entry;
};

static void put_clear(struct put *put)
{
	eb_close_auto(&put->fd);
	eb_entry_clear(&put->entry);
	free(put->path);
}

static int read_request(const struct eb_cli *cli, struct put *put, struct eb_error *err)
{
	const char *mode = eb_cli_value(cli, "mode");
	const char *file = eb_cli_argument(cli, 0);
	const char *path = eb_cli_argument(cli, 1);

	/* As with cp. A pipe has no name to go by. */
	if (*path && eb_path_names_directory(path) && strcmp(file, "-") != 0 &&
	    !eb_starts_with(file, "/dev/"))
		put->path = eb_format("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/",
				      basename(file));
	put->to.path = put->path ? put->path : path;

	int r = eb_path_check_file(put->to.path, err);

	if (r == 0 && mode && eb_cli_mode(mode, &put->to.save.attributes, err) < 0)
		r = eb_error_wrap(err, -EINVAL, "--mode");
	put->to.save.message = eb_cli_value(cli, "message");
	return r;
}

static int open_source(const char *file, struct put *put, struct eb_error *err)
{
	bool standard = strcmp(file, "-") == 0;

	put->source = standard ? "standard input" : file;
	put->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			   : open(file, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (put->fd < 0 || fstat(put->fd, &put->status) < 0)
		return eb_error_errno(err, "cannot open %s", put->source);
	if ((fcntl(put->fd, F_GETFL) & O_ACCMODE) == O_WRONLY)
		return eb_error_set(err, -EBADF, "%s is not open for reading", put->source);
	if (S_ISDIR(put->status.st_mode))
		return eb_error_set(err, -EINVAL,
				    "%s is a directory; give -r to save it as a bundle",
				    put->source);
	if ((uint64_t)put->status.st_size > EB_FILE_MAX)
		return eb_error_set(err, -EFBIG, "%s is over the limit of %s for one file",
				    put->source, eb_text_size(EB_FILE_MAX).text);
	return 0;
}

static int prepare_commit(struct put *put, struct eb_error *err)
{
	/* Ctrl-C also ends whatever feeds a pipe, and that looks just like the end of the input. */
	if (eb_ctx_cancelled(eb_cli_ctx))
		return eb_error_set(err, -EINTR, "interrupted; nothing was saved");
	return eb_path_save_make_parents(eb_cli_ctx, put->store, &put->to, err);
}

static int check_source_unchanged(const struct put *put, struct eb_error *err)
{
	const struct stat *before = &put->status;
	struct stat after;

	if (fstat(put->fd, &after) < 0)
		return eb_error_errno(err, "cannot read %s", put->source);
	if (after.st_size != before->st_size || after.st_mtim.tv_sec != before->st_mtim.tv_sec ||
	    after.st_mtim.tv_nsec != before->st_mtim.tv_nsec)
		return eb_error_set(err, -EIO,
				    "%s changed while it was read, so nothing was saved; try again "
				    "when it is complete",
				    put->source);
	return 0;
}

static int upload_file(struct put *put, struct eb_error *err)
{
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(put->store->io, &put->to.save.name, NULL);
	EB_CLEANUP(eb_meter_end)
	struct eb_meter meter = eb_meter_start(put->to.path, (uint64_t)put->status.st_size);
	int r = eb_writer_write_from(eb_cli_ctx, writer, put->fd, eb_meter_update, &meter, err);

	if (r >= 0)
		r = check_source_unchanged(put, err);
	if (r == 0)
		r = eb_writer_finish(eb_cli_ctx, writer, err);
	if (r == 0)
		r = prepare_commit(put, err);
	return r < 0 ? r
		     : eb_writer_commit(eb_cli_ctx, writer, &put->to.save, &put->entry, NULL, err);
}

static int put_file(struct put *put, struct eb_error *err)
{
	off_t start = lseek(put->fd, 0, SEEK_CUR);
	int r = upload_file(put, err);

	for (int uploads = 1; r == EB_E_CHUNKS_LOST && uploads < MOST_UPLOADS; uploads++) {
		if (lseek(put->fd, start, SEEK_SET) < 0)
			break;
		r = upload_file(put, err);
	}
	return r;
}

/* A draft states its condition by its base: it replaces that generation, or with none a free name.
 */
static int start_draft(struct put *put, struct eb_draft **draft, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *base = NULL;
	int r = put->wanted_generation ? eb_reader_open(eb_cli_ctx, put->store->io,
							&put->to.save.name, 0, &base, err)
				       : 0;

	if (r == -ENOENT || (base && eb_reader_generation(base)->id != put->to.save.expected))
		return eb_path_not_at(put->to.path, put->wanted_generation, err);
	if (r < 0)
		return r;
	*draft = eb_draft_new(put->store->io, &put->to.save.name, base);
	return base ? eb_draft_truncate(*draft, 0, err) : 0;
}

static int fill_draft(struct put *put, struct eb_draft *draft, struct eb_error *err)
{
	EB_CLEANUP(eb_meter_end) struct eb_meter meter = eb_meter_start(put->to.path, 0);
	EB_CLEANUP(eb_buf_wipe) struct eb_buf piece = { 0 };

	eb_buf_reserve(&piece, EB_MIB);
	(void)fcntl(put->fd, F_SETPIPE_SZ, (int)EB_MIB); /* fewer, larger reads, if it is a pipe */
	meter.enabled = meter.enabled && !isatty(put->fd);
	for (;;) {
		ssize_t size = eb_input_read(put->fd, piece.data, EB_MIB);

		if (size == 0 || size == -EINTR)
			return 0;
		if (size < 0)
			return eb_error_set(err, (int)size, "cannot read %s: %s", put->source,
					    strerror((int)-size));

		int r = eb_draft_write(eb_cli_ctx, draft, piece.data, (size_t)size,
				       eb_draft_size(draft), err);

		if (r < 0)
			return r;
		eb_meter_update(eb_draft_size(draft), &meter);
	}
}

static int put_stream(struct put *put, struct eb_error *err)
{
	EB_AUTO(eb_draft_free) struct eb_draft *draft = NULL;
	bool conditional = put->to.save.expect != EB_EXPECT_ANYTHING;
	int r = start_draft(put, &draft, err);

	if (r == 0)
		r = fill_draft(put, draft, err);
	if (r < 0)
		return r;
	r = prepare_commit(put, err);
	if (r == 0)
		r = eb_draft_commit(eb_cli_ctx, draft, &put->to.save,
				    conditional ? EB_RACE_REFUSE : EB_RACE_REPLACE, &put->entry,
				    err);

	/* Once the user has stopped us, the input may not be whole. */
	if (r >= 0 || r == -EINTR || (r == EB_E_NOT_WHOLE && eb_draft_size(draft) == 0))
		return r;

	EB_AUTO_FREE char *path = eb_path_tidy(put->to.path);
	struct eb_error_message reason = eb_error_message(err);
	struct eb_rescue_request request = {
		.path = path,
		.reason = reason.text,
		.mode = put->to.save.attributes.mode,
		.only_new = conditional,
		.reason_reported = true,
	};

	(void)eb_rescue_draft(eb_cli_ctx, put->store, draft, &request, NULL,
			      NULL); /* it logs the outcome */
	return r;
}

/* Whoever names /dev/null means an empty file. As standard input it is most often cron's. */
static bool names_null_device(const struct eb_cli *cli)
{
	return strcmp(eb_cli_argument(cli, 0), "/dev/null") == 0;
}

static int put_one(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(put_clear) struct put put = { .fd = -1 };
	int r = read_request(cli, &put, err);

	if (r == 0)
		r = open_source(eb_cli_argument(cli, 0), &put, err);
	if (r == 0)
		r = eb_cli_store_to_save(cli, put.to.path, &put.to.save, &put.store, err);
	if (r < 0)
		return r;
	put.wanted_generation = put.to.save.expected;
	if (eb_cli_has(cli, "force"))
		put.to.save.guard = EB_GUARD_NOTHING;
	else if (!S_ISREG(put.status.st_mode) && !names_null_device(cli))
		put.to.save.guard = EB_GUARD_CONTENT;
	r = eb_path_save_begin(EB_CLI_READS_ONCE, put.store, &put.to, err);
	if (r == 0)
		r = S_ISREG(put.status.st_mode) ? put_file(&put, err) : put_stream(&put, err);
	if (r < 0)
		return eb_blame_path(put.to.path, r, err);
	eb_cli_saved(cli, put.store, put.to.path, &put.entry);
	return 0;
}

static int put_tree(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_local_tree_clear) struct eb_local_tree local = { 0 };
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	bool force = eb_cli_has(cli, "force");
	struct eb_store *store = NULL;
	struct eb_path_save to = {
		.path = eb_cli_argument(cli, 1),
		.save = { .kind = force ? EB_SAVE_OVER_DIRECTORY : EB_SAVE_BUNDLE,
			  .guard = force ? EB_GUARD_NOTHING : EB_GUARD_STATES,
			  .message = eb_cli_value(cli, "message") },
	};
	int r = eb_cli_has(cli, "mode")
			? eb_error_set(err, -EINVAL,
				       "--mode does not go with -r, which keeps each mode")
			: eb_path_check_given(to.path, err);

	if (r == 0)
		r = eb_local_tree_read(eb_cli_argument(cli, 0), &local, err);
	if (r == 0)
		r = eb_cli_store_to_save(cli, to.path, &to.save, &store, err);
	if (r != 0)
		return r;

	struct eb_tree_source source = eb_local_tree_source(&local);

	r = eb_path_save_begin(EB_CLI_READS_ONCE, store, &to, err);
	if (r == 0)
		r = eb_bundle_save(eb_cli_ctx, store, &to, &source, &entry, err);
	if (r == 0)
		eb_cli_saved(cli, store, to.path, &entry);
	return eb_blame_path(to.path, r, err);
}

static int run_put(struct eb_cli *cli, struct eb_error *err)
{
	return eb_cli_has(cli, "recursive") ? put_tree(cli, err) : put_one(cli, err);
}

const struct eb_command eb_cmd_put[] = {
	{
		.name = "put",
		.summary = "Save a file as the next generation of a path",
		.description =
			"Saves FILE as the next generation of PATH, and makes the namespace and "
			"parent "
			"directories if they are missing. Others see the old generation or the new "
			"one, never a part. Only what etcd does not have yet is sent.\n"
			"A FILE that changes while it is read is not saved. If what came from a "
			"pipe "
			"cannot be committed, it is kept for 'etcdblob recover'. A pipe does not "
			"tell "
			"whether its writer succeeded, so save the output of a command that may "
			"fail "
			"to a file first.\n"
			"An empty or cut-off file does not replace a Terraform state, and an empty "
			"pipe replaces no file that has content.\n"
			"With -r, PATH becomes exactly the directory FILE, in one step, as one "
			"generation of a bundle.",
		.arguments = EB_ARGUMENTS(
			{ "FILE|-", "The local file, or - for standard input", EB_LOCAL_FILE },
			{ "PATH", "Where to save it; a file goes into a PATH that ends in /",
			  EB_PLAIN }),
		.options = EB_OPTIONS(
			{ "recursive", 'r', NULL, "Save a directory as a bundle", EB_PLAIN },
			{ "if-generation", 0, "N",
			  "Save only if PATH is at generation N; 0: only if it is absent",
			  EB_PLAIN },
			{ "message", 'm', "TEXT", "Say why, for the history", EB_PLAIN },
			{ "force", 0, NULL,
			  "Replace a state with a cut-off file, or a plain directory with a bundle",
			  EB_PLAIN },
			{ "mode", 0, "OCTAL", "Set its permissions (a new file gets 0600)",
			  EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "put terraform.tfstate prod/app.tfstate", "Save a state" },
			{ "put -r tls/ certs/web", "Publish a certificate with its key" },
			{ "put new.json app.json --if-generation 7",
			  "Exit 4 if someone has saved since generation 7" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_put,
	},
	{ 0 },
};
