#include <errno.h>
#include <string.h>

#include "commands/entry.h"
#include "commands/holds.h"
#include "commands/upkeep.h"
#include "store/file.h"
#include "store/tree/path.h"

typedef int hold_change(const struct eb_ctx *ctx, struct eb_meta *meta,
			const struct eb_name *secret, const struct eb_name *holder,
			struct eb_error *err);

static int change_holds(struct eb_cli *cli, hold_change *change, struct eb_error *err)
{
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	struct eb_name secret;
	struct eb_name holder;
	int r = 0;

	if (!eb_cli_has(cli, "for"))
		return eb_error_set(err, -EINVAL, "say which file needs it, with --for PATH");
	for (size_t i = 0; r == 0 && eb_cli_value_at(cli, "for", i); i++)
		r = eb_path_check_given(eb_cli_value_at(cli, "for", i), err);
	if (r == 0)
		r = eb_cli_store_for(cli, path, EB_ACCESS_WRITE, &store, err);
	if (r == 0)
		r = eb_cli_find_name(store, path, &secret, err);
	for (size_t i = 0; r == 0 && eb_cli_value_at(cli, "for", i); i++) {
		const char *holder_path = eb_cli_value_at(cli, "for", i);

		r = eb_cli_find_name(store, holder_path, &holder, err);
		if (r == 0 && (r = change(eb_cli_ctx, store->meta, &secret, &holder, err)) < 0)
			eb_error_wrap(err, r, "%s for %s", path, holder_path);
	}
	if (r == 0)
		eb_cli_upkeep(cli, store);
	return r;
}

static int run_add(struct eb_cli *cli, struct eb_error *err)
{
	return change_holds(cli, eb_hold_add, err);
}

static int run_rm(struct eb_cli *cli, struct eb_error *err)
{
	return change_holds(cli, eb_hold_remove, err);
}

static int run_keep(struct eb_cli *cli, struct eb_error *err)
{
	const char *path = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	struct eb_name secret;
	int r = eb_cli_store_for(cli, path, EB_ACCESS_WRITE, &store, err);

	if (r == 0)
		r = eb_cli_find_name(store, path, &secret, err);
	return r < 0 ? r
		     : eb_blame_path(path, eb_hold_keep(eb_cli_ctx, store->meta, &secret, err),
				     err);
}

struct secret {
	char *path;
	struct eb_shown_holds shown;
};

struct secrets {
	struct secret *items;
	size_t count;
};

static void secrets_clear(struct secrets *secrets)
{
	for (size_t i = 0; i < secrets->count; i++) {
		free(secrets->items[i].path);
		eb_shown_holds_clear(&secrets->items[i].shown);
	}
	free(secrets->items);
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct secret *)a)->path, ((const struct secret *)b)->path);
}

static int read_secrets(struct eb_store *store, const char *only, struct secrets *secrets,
			struct eb_error *err)
{
	EB_AUTO_FREE struct eb_name *names = only ? EB_NEW(struct eb_name) : NULL;
	size_t count = 1;
	int r = only ? eb_cli_find_name(store, only, names, err)
		     : eb_holds_list(eb_cli_ctx, store->meta, &names, &count, err);

	secrets->items = eb_alloc(count + 1, sizeof(*secrets->items));
	for (size_t i = 0; r == 0 && i < count; i++) {
		struct secret *secret = &secrets->items[secrets->count];

		r = eb_shown_holds_read(store, &names[i], &secret->shown, err);
		if (r == 0 && (secret->shown.holds.holder_count || secret->shown.holds.pending))
			r = eb_path_of(eb_cli_ctx, store->meta, &names[i], &secret->path, err);
		if (secret->path)
			secrets->count++;
		else
			eb_shown_holds_clear(&secret->shown);
	}
	qsort(secrets->items, secrets->count, sizeof(*secrets->items), by_path);
	return r;
}

static void add_rows(struct eb_table *table, const struct secret *secret)
{
	const struct eb_holds *holds = &secret->shown.holds;
	EB_AUTO_FREE char *pending = eb_pending_text(holds);

	for (size_t i = 0; i < EB_MAX(holds->holder_count, 1); i++) {
		const struct eb_shown_hold *hold = &secret->shown.holders[i];
		EB_AUTO_FREE char *holder = hold->path ? eb_shown_hold_text(hold) : NULL;

		EB_TABLE_ROW(table, secret->path, holder,
			     holder ? eb_text_time(hold->added.time_ns).text : NULL, pending);
	}
}

static int run_ls(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(secrets_clear) struct secrets secrets = { 0 };
	EB_AUTO(json_decref) json_t *list = json_array();
	EB_CLEANUP(eb_table_clear)
	struct eb_table table = eb_table_new("SECRET\tHELD FOR\tSINCE\tDELETION");
	const char *only = eb_cli_argument(cli, 0);
	struct eb_store *store = NULL;
	int r = eb_cli_store_for(cli, only ? only : "/", EB_ACCESS_READ, &store, err);

	if (r == 0)
		r = read_secrets(store, only, &secrets, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < secrets.count; i++) {
		json_t *object = eb_json_append(list);

		eb_json_text(object, "path", secrets.items[i].path);
		eb_json_holds(object, &secrets.items[i].shown);
		add_rows(&table, &secrets.items[i]);
	}
	eb_cli_print_list(cli, list, &table, "There are no holds.");
	return 0;
}

const struct eb_command eb_cmd_hold[] = {
	{
		.name = "hold",
		.summary = "Keep a file for as long as others need it",
		.description =
			"A held file cannot be unlinked on a mount, and 'etcdblob rm' only marks "
			"it: it stays readable, and goes when its last hold or holder does. It can "
			"still be saved over, and that ends a pending deletion.",
	},
	{
		.name = "hold add",
		.summary = "Record that one file needs another",
		.description =
			"Holds SECRET for as long as PATH exists. A hold that would make a "
			"cycle is refused, and so is one on a file whose deletion is pending.",
		.arguments = EB_ARGUMENTS({ "SECRET", "The file to keep", EB_PLAIN }),
		.options = EB_OPTIONS(
			{ "for", 0, "PATH", "The file or directory that needs it", EB_REPEATS }),
		.examples = EB_EXAMPLES({ "hold add cloud.key --for prod.tfstate",
					  "Keep a credential while a state needs it" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_add,
	},
	{
		.name = "hold rm",
		.summary = "End a hold",
		.description = "Ends the hold of PATH on SECRET. If it was the last, and SECRET is "
			       "marked for deletion, SECRET goes now.",
		.arguments = EB_ARGUMENTS({ "SECRET", "The held file", EB_PLAIN }),
		.options = EB_OPTIONS({ "for", 0, "PATH", "The holder", EB_REPEATS }),
		.examples = EB_EXAMPLES(
			{ "hold rm cloud.key --for prod.tfstate", "The state no longer needs it" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_rm,
	},
	{
		.name = "hold keep",
		.summary = "Take back a pending deletion",
		.description = "Removes the mark that 'etcdblob rm' left on a held file. Its holds "
			       "stay as they are.",
		.arguments = EB_ARGUMENTS({ "SECRET", "The marked file", EB_PLAIN }),
		.examples = EB_EXAMPLES({ "hold keep cloud.key", "Keep it after all" }),
		.flags = EB_COMMAND_CONNECTS,
		.run = run_keep,
	},
	{
		.name = "hold ls",
		.summary = "List holds and pending deletions",
		.description = "Lists each held file with its holders, and says whether its "
			       "deletion is pending.",
		.arguments = EB_ARGUMENTS({ "SECRET", "List only this file's", EB_OPTIONAL }),
		.examples = EB_EXAMPLES({ "hold ls", "See what is pending, and why" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON | EB_COMMAND_DEFAULT,
		.run = run_ls,
	},
	{ 0 },
};
