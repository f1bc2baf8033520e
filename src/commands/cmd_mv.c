#include <errno.h>
#include <string.h>

#include "commands/entry.h"
#include "store/file.h"
#include "store/names.h"
#include "store/tree/lock.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"
#include "store/tree/rename.h"

static bool is_directory(struct eb_store *store, const char *path, int *r, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_name name;

	*r = eb_resolve(eb_cli_ctx, store->meta, path, EB_RESOLVE_FOLLOW, &name, err);
	if (*r == 0)
		*r = eb_lookup(eb_cli_ctx, store->meta, &name, &entry, err);
	return *r == 0 && S_ISDIR(entry.mode);
}

/* As with mv(1), a directory means a name inside it. The caller frees *to. */
static int choose_destination(const struct eb_cli *cli, struct eb_store *store, char **to,
			      struct eb_error *err)
{
	EB_AUTO_FREE char *source = eb_path_tidy(eb_cli_argument(cli, 0));
	const char *typed = eb_cli_argument(cli, 1);
	bool exact = eb_cli_has(cli, "no-target-directory") || eb_cli_has(cli, "exchange");
	int r = 0;
	bool inside =
		!exact && (eb_path_names_directory(typed) || is_directory(store, typed, &r, err));
	EB_AUTO_FREE char *whole = eb_format("%s/%s", typed, inside ? eb_path_last(source) : "");

	*to = eb_path_tidy(whole);
	if (exact && eb_path_names_directory(typed))
		r = eb_resolve(eb_cli_ctx, store->meta, typed, 0, &(struct eb_name){ 0 }, err);

	/* A link that leads nowhere is no directory, and may be replaced. */
	return r == -ENOENT || r == -ELOOP || r == -EXDEV || r == -EINVAL ? 0 : r;
}

/* Makes the parents of `to`, unless the move is sure to fail. */
static int make_way(struct eb_store *store, const char *from, const struct eb_name *source,
		    const char *to, struct eb_name *target, struct eb_error *err)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	size_t size = strlen(from);

	if (strncmp(from, to, size) == 0 && to[size] == '/')
		return eb_error_set(err, -EINVAL, "a directory cannot move into itself");

	int r = eb_locks_list(eb_cli_ctx, store->meta, source, &locks, err);

	if (r == 0 && locks.count)
		return eb_error_set(err, EB_E_LOCKED,
				    "it is locked; 'etcdblob locks' shows by whom");
	return r < 0 ? r
		     : eb_resolve(eb_cli_ctx, store->meta, to, EB_RESOLVE_MAKE_PARENTS, target,
				  err);
}

static int move(struct eb_cli *cli, struct eb_store *store, const char *from, unsigned flags,
		struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	EB_AUTO_FREE char *to = NULL;
	struct eb_name source;
	struct eb_name target;
	int r = eb_resolve(eb_cli_ctx, store->meta, eb_cli_argument(cli, 0), 0, &source, err);

	if (r == 0)
		r = eb_lookup(eb_cli_ctx, store->meta, &source, &entry, err);
	if (r < 0)
		return eb_blame_path(from, r, err);
	eb_entry_clear(&entry);
	r = choose_destination(cli, store, &to, err);
	if (r == 0)
		r = eb_resolve(eb_cli_ctx, store->meta, to, 0, &target, err);
	if (r == -ENOENT && !(flags & EB_RENAME_EXCHANGE))
		r = make_way(store, from, &source, to, &target, err);
	if (r == 0)
		r = eb_rename(eb_cli_ctx, store->meta, &source, &target, flags, NULL, &entry, NULL,
			      err);
	if (r < 0)
		return eb_error_wrap(err, r, "cannot move %s to %s", from, to);
	eb_cli_saved(cli, store, to, &entry);
	return 0;
}

static int run_mv(struct eb_cli *cli, struct eb_error *err)
{
	EB_AUTO_FREE char *from = eb_path_tidy(eb_cli_argument(cli, 0));
	unsigned flags = (eb_cli_has(cli, "no-clobber") ? EB_RENAME_NO_REPLACE : 0) |
			 (eb_cli_has(cli, "exchange") ? EB_RENAME_EXCHANGE : 0);
	struct eb_store *store = NULL;
	int r = eb_path_check_given(eb_cli_argument(cli, 0), err);

	if (r == 0 && !*from)
		r = eb_error_set(err, -EINVAL, "the namespace's root cannot be moved");
	if (r == 0 && flags == (EB_RENAME_NO_REPLACE | EB_RENAME_EXCHANGE))
		r = eb_error_set(err, -EINVAL, "--exchange does not go with --no-clobber");
	if (r == 0)
		r = eb_cli_store_for(cli, eb_cli_argument(cli, 1), EB_ACCESS_WRITE, &store, err);
	return r != 0 ? r : move(cli, store, from, flags, err);
}

const struct eb_command eb_cmd_mv[] = {
	{
		.name = "mv",
		.summary = "Rename a file or directory",
		.description =
			"Renames FROM in one step, however much lies under it, and makes missing "
			"parents of TO. If TO is a directory or ends in a slash, FROM moves into "
			"it.\n"
			"History stays with each name: a file becomes the next generation of TO, "
			"so "
			"what it replaced can be rolled back.",
		.arguments = EB_ARGUMENTS({ "FROM", "What to move", EB_PLAIN },
					  { "TO", "Its new path", EB_PLAIN }),
		.options = EB_OPTIONS(
			{ "no-clobber", 0, NULL, "Exit 4 rather than replace anything", EB_PLAIN },
			{ "no-target-directory", 'T', NULL, "Take TO as the new path in any case",
			  EB_PLAIN },
			{ "exchange", 0, NULL, "Swap the two, which must both exist", EB_PLAIN }),
		.examples = EB_EXAMPLES(
			{ "mv app.tfstate prod/", "Move a file into a directory" },
			{ "mv --exchange tls.new tls", "Swap a certificate and its key at once" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_mv,
	},
	{ 0 },
};
