#include <errno.h>
#include <string.h>

#include "commands/entry.h"
#include "store/file.h"
#include "store/tree/history.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"

struct listing {
	struct eb_store *store;
	bool recursive;
	bool removed;
	json_t *json;	       /* with --json */
	struct eb_table table; /* with --long; it has no columns otherwise */
	size_t shown_from;     /* a path is shown without the directory that was asked for */
	struct eb_error unreadable;
};

/* One directory of a listing. */
struct level {
	struct listing *listing;
	const char *path;
};

static void listing_clear(struct listing *listing)
{
	json_decref(listing->json);
	eb_table_clear(&listing->table);
}

static void add_row(struct eb_table *table, const char *shown, const struct eb_entry *entry)
{
	bool file = eb_has_generation(entry);
	EB_AUTO_FREE char *link =
		entry->target ? eb_format("%s -> %s", shown, entry->target) : NULL;

	EB_TABLE_ROW(table, eb_mode_text(entry->mode).text,
		     file ? eb_text_size(eb_entry_size(entry)).text : NULL,
		     file ? eb_number_text(entry->generation.number).text : NULL,
		     entry->mtime_ns ? eb_text_time(entry->mtime_ns).text : NULL,
		     link ? link : shown);
}

static void show(struct listing *listing, const char *path, const struct eb_entry *entry)
{
	if (listing->json)
		eb_json_entry(eb_json_append(listing->json), path, entry);
	else if (listing->table.columns)
		add_row(&listing->table, path + listing->shown_from, entry);
	else
		eb_print("%s", path + listing->shown_from);
}

static int list_directory(struct listing *listing, const char *path, uint64_t directory,
			  struct eb_error *err);

static char *path_in(const struct level *level, const char *name)
{
	return eb_format("%s%s%s", level->path, *level->path ? "/" : "", name);
}

static int visit_entry(const struct eb_listed *item, void *context, struct eb_error *err)
{
	struct listing *listing = ((struct level *)context)->listing;
	EB_AUTO_FREE char *path = path_in(context, item->name);

	if (item->status < 0)
		eb_error_set(&listing->unreadable, item->status, "%s: %s", path,
			     item->status == EB_E_CORRUPT
				     ? "its entry is damaged; run 'etcdblob verify'"
				     : "a newer release stored it; upgrade etcdblob");
	if (!listing->removed)
		show(listing, path, &item->entry);
	if (listing->recursive && S_ISDIR(item->entry.mode))
		return list_directory(listing, path, item->entry.directory, err);
	return 0;
}

/* A removed name is shown as what it last was, with the time of its removal. */
static int visit_history(const struct eb_name *name, const struct eb_history *history,
			 void *context, struct eb_error *err)
{
	struct listing *listing = ((struct level *)context)->listing;
	EB_AUTO_FREE char *path = path_in(context, name->text);
	struct eb_entry last = { .uid = history->uid,
				 .gid = history->gid,
				 .mtime_ns = history->removed_ns };

	if (history->removed_ns && history->count) {
		last.mode = S_IFREG | (history->mode & ALLPERMS);
		last.generation = history->generations[0];
		show(listing, path, &last);
	}
	if (!history->removed_directory)
		return 0;
	last.mode = S_IFDIR | S_IRWXU;
	last.generation = (struct eb_generation){ 0 };
	show(listing, path, &last);
	return listing->recursive ? list_directory(listing, path, history->removed_directory, err)
				  : 0;
}

static int list_directory(struct listing *listing, const char *path, uint64_t directory,
			  struct eb_error *err)
{
	struct level level = { listing, path };
	int r = 0;

	if (strlen(path) > EB_PATH_MAX)
		return eb_error_set(err, -ELOOP, "directories are nested too deeply to list");
	if (listing->removed)
		r = eb_history_each(eb_cli_ctx, listing->store->meta, directory, visit_history,
				    &level, err);
	if (r == 0 && (!listing->removed || listing->recursive))
		r = eb_list_each(EB_CLI_READS_ONCE, listing->store->meta, directory, visit_entry,
				 &level, err);
	return r;
}

static int find_removed_directory(struct eb_store *store, const struct eb_name *name,
				  struct eb_entry *entry, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };

	if (eb_history_read(eb_cli_ctx, store->meta, name, &history, NULL) < 0 ||
	    !history.removed_directory)
		return eb_error_set(err, -ENOENT, "no such directory, present or removed");
	entry->mode = S_IFDIR;
	entry->directory = history.removed_directory;
	return 0;
}

static int list_path(struct listing *listing, const char *path, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);
	unsigned flags = eb_follow_if_directory(path) | (listing->removed ? EB_RESOLVE_REMOVED : 0);
	struct eb_name name;
	/* A file may have taken the name of a removed directory. */
	int r = eb_resolve(EB_CLI_READS_ONCE, listing->store->meta, listing->removed ? tidy : path,
			   flags, &name, err);

	if (r < 0)
		return r;
	if (name.directory == 0)
		entry = (struct eb_entry){ .mode = S_IFDIR, .directory = EB_ROOT_DIRECTORY };
	else
		r = eb_lookup(EB_CLI_READS_ONCE, listing->store->meta, &name, &entry, err);
	if (listing->removed && (r == -ENOENT || (r == 0 && !S_ISDIR(entry.mode))))
		r = find_removed_directory(listing->store, &name, &entry, err);
	if (r < 0)
		return r;
	if (!S_ISDIR(entry.mode)) {
		show(listing, tidy, &entry);
		return 0;
	}
	listing->shown_from = *tidy ? strlen(tidy) + 1 : 0;
	return list_directory(listing, tidy, entry.directory, err);
}

/* Nobody has to make the default namespace, so before its first write it is simply empty. */
static bool is_unused_default(struct eb_cli *cli)
{
	struct eb_target *target = NULL;

	return eb_cli_target(cli, &target, NULL) == 0 &&
	       strcmp(target->store.namespace_name, EB_DEFAULT_NAMESPACE) == 0;
}

static int run_ls(struct eb_cli *cli, struct eb_error *err)
{
	const char *path = eb_cli_argument(cli, 0) ? eb_cli_argument(cli, 0) : "/";
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);
	EB_CLEANUP(listing_clear)
	struct listing listing = {
		.recursive = eb_cli_has(cli, "recursive"),
		.removed = eb_cli_has(cli, "removed"),
		.json = eb_cli_has(cli, "json") ? json_array() : NULL,
	};
	int r = eb_path_check_given(path, err);

	if (r == 0)
		r = eb_cli_etcd(cli, &(struct eb_etcd *){ NULL }, err);
	if (r < 0)
		return r;
	if (eb_cli_has(cli, "long"))
		listing.table =
			eb_table_new(listing.removed ? "MODE\t>SIZE\t>GENERATION\tREMOVED\tNAME"
						     : "MODE\t>SIZE\t>GENERATION\tMODIFIED\tNAME");
	r = eb_cli_store_to_use(cli, (struct eb_first_use){ .path = path, .lists = true },
				EB_ACCESS_READ, &listing.store, err);
	if (r == 0)
		r = eb_blame_path(path, list_path(&listing, path, err), err);
	else if (r == -ENOENT && !*tidy && is_unused_default(cli))
		r = 0;
	if (r < 0)
		return r;
	if (listing.json)
		eb_json_print(listing.json);
	else if (listing.table.cell_count > listing.table.columns)
		eb_table_print(&listing.table);
	*err = listing.unreadable;
	return err->code;
}

const struct eb_command eb_cmd_ls[] = {
	{
		.name = "ls",
		.summary = "List a directory",
		.description =
			"Lists names in byte order, one to a line. Characters that a terminal "
			"would obey are escaped, so scripts should read --json.",
		.arguments = EB_ARGUMENTS(
			{ "PATH", "A directory or a file (default: the root)", EB_OPTIONAL }),
		.options = EB_OPTIONS(
			{ "long", 'l', NULL, "Show mode, size, generation and time too", EB_PLAIN },
			{ "recursive", 'R', NULL, "List what lies in subdirectories too",
			  EB_PLAIN },
			{ "removed", 0, NULL, "List the removed names that still have history",
			  EB_PLAIN }),
		.examples = EB_EXAMPLES({ "ls -l prod", "List a directory in detail" },
					{ "ls -R --removed", "Find a file to bring back" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_ls,
	},
	{ 0 },
};
