#include <inttypes.h>

#include "commands/entry.h"
#include "commands/holds.h"
#include "store/file.h"
#include "store/read/footprint.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"

enum {
	MOST_LOOKUPS = 5
};

static int examine(struct eb_store *store, const struct eb_name *name, struct eb_entry *entry,
		   struct eb_footprint *footprint, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	int r = eb_lookup(eb_cli_ctx, store->meta, name, entry, err);

	if (r < 0 || !S_ISREG(entry->mode))
		return r;
	r = eb_reader_open_generation(eb_cli_ctx, store->io, name, &entry->generation,
				      entry->revision, &reader, err);
	return r < 0 ? r : eb_reader_footprint(eb_cli_ctx, reader, footprint, err);
}

static void add_origin(json_t *object, const struct eb_origin *origin)
{
	json_t *fields = eb_json_object(object, "origin", origin->path);

	if (!fields)
		return;
	eb_json_id(fields, "cluster", origin->cluster_id);
	eb_json_text(fields, "namespace", origin->namespace_name);
	eb_json_text(fields, "path", origin->path);
	eb_json_number(fields, "generation", origin->generation);
}

static void print_json(const char *path, const struct eb_entry *entry,
		       const struct eb_footprint *footprint, const struct eb_shown_holds *holds)
{
	EB_AUTO(json_decref) json_t *object = json_object();

	eb_json_entry(object, path, entry);
	if (S_ISREG(entry->mode)) {
		eb_json_number(object, "stored_size", footprint->stored_size);
		eb_json_number(object, "chunks", footprint->chunks);
		eb_json_number(object, "patched_chunks", footprint->patched);
	}
	if (eb_has_generation(entry)) {
		eb_json_time(object, "time", entry->generation.time_ns);
		add_origin(object, &entry->generation.origin);
	}
	eb_json_holds(object, holds);
	eb_json_print(object);
}

static void add_file_fields(struct eb_table *table, const struct eb_generation *generation,
			    const struct eb_footprint *footprint)
{
	const struct eb_origin *origin = &generation->origin;
	uint64_t size = generation->root.size;

	if (size < EB_KIB)
		eb_table_field(table, "Size:", "%s", eb_text_size(size).text);
	else
		eb_table_field(table, "Size:", "%s (%" PRIu64 " bytes)", eb_text_size(size).text,
			       size);
	eb_table_field(table, "Stored size:", "%s", eb_text_size(footprint->stored_size).text);
	eb_table_field(table, "Chunks:", "%" PRIu64 " (%" PRIu64 " patched)", footprint->chunks,
		       footprint->patched);
	eb_table_field(table, "Generation:", "%" PRIu64, generation->number);
	eb_table_field(table, "Saved:", "%s by %s", eb_text_time(generation->time_ns).text,
		       generation->author);
	if (origin->path)
		eb_table_field(table, "Copy of:",
			       "%s in namespace %s of cluster %016" PRIx64 ", generation %" PRIu64,
			       origin->path, origin->namespace_name, origin->cluster_id,
			       origin->generation);
}

static void print_text(const char *path, const struct eb_entry *entry,
		       const struct eb_footprint *footprint, const struct eb_shown_holds *holds)
{
	EB_CLEANUP(eb_table_clear) struct eb_table table = eb_table_new("\t");

	eb_table_field(&table, "Path:", "%s", path);
	eb_table_field(&table, "Type:", "%s", eb_entry_type(entry));
	if (S_ISREG(entry->mode))
		add_file_fields(&table, &entry->generation, footprint);
	if (eb_is_bundle(&entry->generation))
		eb_table_field(&table, "Bundle:", "generation %" PRIu64 ", %s, saved %s by %s",
			       entry->generation.number, eb_text_size(eb_entry_size(entry)).text,
			       eb_text_time(entry->generation.time_ns).text,
			       entry->generation.author);
	if (entry->target)
		eb_table_field(&table, "Target:", "%s", entry->target);
	eb_table_field(&table, "Mode:", "%04" PRIo32 " (%s)", entry->mode & ALLPERMS,
		       eb_mode_text(entry->mode).text);
	eb_table_field(&table, "Owner:", "%" PRIu32 ":%" PRIu32, entry->uid, entry->gid);
	eb_table_field(&table, "Modified:", "%s", eb_text_time(entry->mtime_ns).text);
	eb_table_holds(&table, holds);
	eb_table_print(&table);
}

static int run_stat(struct eb_cli *cli, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	EB_CLEANUP(eb_shown_holds_clear) struct eb_shown_holds holds = { 0 };
	const char *path = eb_cli_argument(cli, 0);
	struct eb_footprint footprint = { 0 };
	struct eb_store *store = NULL;
	struct eb_name name;
	int r = eb_cli_store_for(cli, path, EB_ACCESS_READ, &store, err);

	if (r < 0)
		return r;
	r = eb_resolve(eb_cli_ctx, store->meta, path, eb_follow_if_directory(path), &name, err);
	if (r == 0)
		r = examine(store, &name, &entry, &footprint, err);
	for (int lookups = 1; eb_lost_race(r) && lookups < MOST_LOOKUPS; lookups++) {
		eb_entry_clear(&entry);
		r = examine(store, &name, &entry, &footprint, err);
	}
	if (r == 0)
		r = eb_shown_holds_read(store, &name, &holds, err);
	if (r < 0)
		return eb_blame_path(path, r, err);
	if (eb_cli_has(cli, "json"))
		print_json(path, &entry, &footprint, &holds);
	else
		print_text(path, &entry, &footprint, &holds);
	return 0;
}

const struct eb_command eb_cmd_stat[] = {
	{
		.name = "stat",
		.summary = "Show a file's generation, size and cost",
		.description = "Shows what PATH is. For a file, the stored size is that of the "
			       "compressed chunks it needs, which other files and generations may "
			       "share. A symbolic link is shown itself.",
		.arguments = EB_ARGUMENTS({ "PATH", "The file or directory", EB_PLAIN }),
		.examples = EB_EXAMPLES({ "stat --json app.json | jq .generation",
					  "Learn the number for put --if-generation" }),
		.flags = EB_COMMAND_CONNECTS | EB_COMMAND_JSON,
		.run = run_stat,
	},
	{ 0 },
};
