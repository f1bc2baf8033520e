#include <errno.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/output.h"
#include "commands/entry.h"
#include "commands/upkeep.h"
#include "store/file.h"

static int check_path(const struct eb_cli *cli, const char *path, struct eb_error *err)
{
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);
	int r = eb_path_check_given(path, err);

	if (r < 0 || *tidy)
		return r;
	if (!eb_cli_has(cli, "recursive"))
		return eb_error_set(err, -EINVAL, "'%s' is the namespace's root; -r empties it",
				    path);
	return eb_cli_confirm(cli, err, "Remove everything in the namespace?");
}

static int remove_path(const struct eb_cli *cli, struct eb_store *store, const char *path,
		       bool may_be_gone, struct eb_error *err)
{
	int r = eb_path_remove(eb_cli_ctx, store, path, eb_cli_has(cli, "recursive"),
			       eb_cli_has(cli, "purge"), err);

	if (r == -EISDIR)
		return eb_error_set(err, r, "'%s' is a directory; give -r to remove it", path);
	if (r == -ENOENT && may_be_gone)
		return 0;
	return eb_blame_path(path, r, err);
}

/* A held path does not stop the rest, which may include its holders; it gets a second turn. */
static int remove_paths(const struct eb_cli *cli, struct eb_store *store, struct eb_error *err)
{
	EB_AUTO_FREE const char **held = NULL;
	size_t count = 0;
	int result = 0;

	for (size_t i = 0; eb_cli_argument(cli, i); i++) {
		const char *path = eb_cli_argument(cli, i);
		int r = remove_path(cli, store, path, eb_cli_has(cli, "force"), err);

		if (r == EB_E_HELD && eb_cli_argument(cli, i + 1))
			EB_PUSH(held, count, path);
		else if (r < 0 && r != EB_E_HELD)
			return r;
		else
			result = r;
	}
	for (size_t i = 0; i < count; i++) {
		struct eb_error why = { 0 };
		int r = remove_path(cli, store, held[i], true, &why);

		if (r < 0 && result < 0)
			eb_remark("etcdblob: %s", eb_error_message(err).text);
		if (r < 0)
			result = eb_error_copy(err, r, &why);
	}
	return result;
}

static int purge_generation(struct eb_cli *cli, struct eb_error *err)
{
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	struct eb_generation_ref ref;

	if (!eb_cli_has(cli, "purge") || eb_cli_has(cli, "recursive") || eb_cli_has(cli, "force") ||
	    eb_cli_argument(cli, 1))
		return eb_error_set(
			err, -EINVAL,
			"--generation needs --purge and one path, and neither -r nor -f");

	int r = eb_cli_generation_ref(eb_cli_value(cli, "generation"), NULL, &ref, err);

	if (r == 0)
		r = eb_cli_store_for(cli, path, EB_ACCESS_WRITE, &store, err);
	if (r != 0)
		return r;
	r = eb_path_purge_damaged(eb_cli_ctx, store, path, ref, err);
	if (r == 0)
		eb_cli_upkeep(cli, store);
	return eb_blame_path(path, r, err);
}

static int run_rm(struct eb_cli *cli, struct eb_error *err)
{
	struct eb_store *store = NULL;
	int r = 0;

	if (eb_cli_has(cli, "generation"))
		return purge_generation(cli, err);
	for (size_t i = 0; r == 0 && eb_cli_argument(cli, i); i++)
		r = check_path(cli, eb_cli_argument(cli, i), err);
	if (r == 0)
		r = eb_cli_etcd(cli, &(struct eb_etcd *){ NULL }, err);
	if (r < 0)
		return r;
	r = eb_cli_store_to_use(
		cli, (struct eb_first_use){ .path = eb_cli_argument(cli, 0), .writes = true },
		EB_ACCESS_WRITE, &store, err);
	if (r == -ENOENT && eb_cli_has(cli, "force"))
		return 0;
	if (r == 0)
		r = remove_paths(cli, store, err);
	if (r < 0)
		return r;
	eb_cli_upkeep(cli, store);
	if (eb_cli_has(cli, "purge") && isatty(STDERR_FILENO))
		eb_remark("Purged. The bytes stay on etcd's disks until they are collected, and "
			  "etcd is "
			  "compacted and defragmented.");
	return 0;
}

const struct eb_command eb_cmd_rm[] = {
	{
		.name = "rm",
		.summary = "Remove files or directories",
		.description =
			"Removes each PATH in turn, and stops at the first that fails. A removed "
			"file's history stays for a while, 90 days by default, and 'etcdblob "
			"rollback' brings the file back.\n"
			"A file that another holds is only marked, and the exit status is 4: it "
			"stays readable, and goes with its last hold. See 'etcdblob hold'.\n"
			"--purge drops the history too, and works when etcd is full. It is not "
			"erasure: the bytes stay on etcd's disks until they are collected, and "
			"etcd is "
			"compacted and defragmented.",
		.arguments = EB_ARGUMENTS({ "PATH", "What to remove", EB_REPEATS }),
		.options = EB_OPTIONS(
			{ "recursive", 'r', NULL, "Remove a directory and all under it", EB_PLAIN },
			{ "purge", 0, NULL, "Drop the history too, even of what is removed already",
			  EB_PLAIN },
			{ "generation", 0, "N", "With --purge, drop only this damaged generation",
			  EB_PLAIN },
			{ "force", 'f', NULL, "Pass over a path that does not exist", EB_PLAIN }),
		.examples = EB_EXAMPLES({ "rm -r staging", "Remove a directory" },
					{ "rm --purge leaked.key", "Remove a file for good" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_CONFIRMS,
		.run = run_rm,
	},
	{ 0 },
};
