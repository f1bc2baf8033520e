#include "backup/records.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "store/file.h"
#include "store/format/sealed.h"
#include "store/namespace/generations.h"

#define LINKS_MAX 40
#define NAMES_SHOWN 20

static void free_value(void *value)
{
	if (value)
		eb_buf_clear(value);
	free(value);
}

void eb_records_clear(struct eb_records *records)
{
	eb_map_clear_with(&records->values, free_value);
}

void eb_records_add(struct eb_records *records, const char *key, struct eb_span value)
{
	if (!eb_starts_with(key, EB_AREA_ENTRY) && !eb_starts_with(key, EB_AREA_HISTORY) &&
	    !eb_starts_with(key, EB_AREA_GENERATION) && strcmp(key, EB_AREA_PUBLICATION) != 0)
		return;

	struct eb_buf *copy = EB_NEW(struct eb_buf);

	memcpy(eb_buf_reset(copy, value.size + 1), value.data, value.size);
	copy->size = value.size;
	free_value(eb_map_put(&records->values, eb_span_text(key), copy));
}

void eb_found_clear(struct eb_found *found)
{
	free(found->within);
	*found = (struct eb_found){ 0 };
}

static bool get(const struct eb_records *records, const char *key, struct eb_kv *kv)
{
	const struct eb_buf *value = eb_map_get(&records->values, eb_span_text(key));

	if (value)
		*kv = (struct eb_kv){ .key = key, .value = eb_buf_span(value) };
	return value != NULL;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorted. The caller frees the array, but not the keys. */
static const char **keys_in(const struct eb_records *records, const char *area, uint64_t number,
			    size_t *count)
{
	struct eb_key prefix = eb_key_in_directory(&records->keys, area, number);
	const char **keys = NULL;
	size_t found = 0;

	for (struct eb_map_cursor at = { 0 }; eb_map_next(&records->values, &at);)
		if (eb_starts_with((const char *)at.key.data, prefix.text))
			EB_PUSH(keys, found, (const char *)at.key.data);
	if (keys)
		qsort(keys, found, sizeof(*keys), by_text);
	*count = found;
	return keys;
}

struct walk {
	const struct eb_records *records;
	bool through_removed;
	char *path; /* links rewrite it */
	char *rest;
	uint64_t *trail; /* the directories entered; the last is the one in hand */
	size_t depth;
	unsigned links;
	struct eb_entry publication;

	/* Of the name in hand; all zeros for what it lacks. */
	struct eb_entry entry;
	struct eb_history history;
};

static void walk_clear(struct walk *walk)
{
	free(walk->path);
	free(walk->trail);
	eb_entry_clear(&walk->publication);
	eb_entry_clear(&walk->entry);
	eb_history_clear(&walk->history);
}

static int read_name(struct walk *walk, const char *part, struct eb_error *err)
{
	const struct eb_keyspace *keys = &walk->records->keys;
	struct eb_name name;
	struct eb_kv kv;
	int r = eb_name_make(walk->trail[walk->depth - 1], part, &name, err);

	if (r < 0)
		return r;

	struct eb_key entry = eb_key_name(keys, EB_AREA_ENTRY, &name);
	struct eb_key history = eb_key_name(keys, EB_AREA_HISTORY, &name);

	if (get(walk->records, entry.text, &kv))
		r = eb_open_entry(keys, &kv, &walk->entry, err);
	if (r == 0 && get(walk->records, history.text, &kv))
		r = eb_open_history(keys, &kv, &walk->history, err);
	return r;
}

static int leaves_namespace(struct eb_error *err)
{
	return eb_error_set(err, -ENOENT,
			    "a symbolic link in the path leads out of the namespace; name its "
			    "target instead");
}

static int follow_link(struct walk *walk, struct eb_error *err)
{
	if (walk->entry.target[0] == '/')
		return leaves_namespace(err);
	if (++walk->links > LINKS_MAX)
		return eb_error_set(err, -ELOOP, "too many symbolic links in the path");

	EB_AUTO_FREE char *path =
		eb_format("%s/%s", walk->entry.target, walk->rest ? walk->rest : "");

	free(walk->path);
	walk->path = walk->rest = eb_path_tidy(path);
	return 0;
}

/* Returns 1 if the walk ends at this part. */
static int step(struct walk *walk, const char *part, struct eb_error *err)
{
	eb_entry_clear(&walk->entry);
	eb_history_clear(&walk->history);
	if (!*part)
		return 0;
	if (strcmp(part, "..") == 0)
		return --walk->depth == 0 ? leaves_namespace(err) : 0;

	int r = read_name(walk, part, err);

	if (r < 0)
		return r;
	if (S_ISLNK(walk->entry.mode))
		return follow_link(walk, err);

	uint64_t removed = walk->through_removed ? walk->history.removed_directory : 0;
	uint64_t directory = S_ISDIR(walk->entry.mode) ? walk->entry.directory : removed;

	if (!walk->rest || (directory && directory == walk->publication.directory))
		return 1;
	if (!directory && walk->history.removed_directory)
		return eb_error_set(err, -ENOENT,
				    "the directory %s had been removed; give --generation or --at",
				    part);
	if (!directory)
		return eb_error_set(err, -ENOENT, "the backup has no directory %s", part);
	EB_PUSH(walk->trail, walk->depth, directory);
	return 0;
}

/* Nothing else can list a backup's files. */
static int refuse_directory(const struct eb_records *records, uint64_t directory,
			    struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf names = { 0 };
	size_t count = 0;
	EB_AUTO_FREE const char **keys = keys_in(records, EB_AREA_ENTRY, directory, &count);

	for (size_t i = 0; i < count && i <= NAMES_SHOWN; i++)
		eb_buf_printf(&names, "%s%s", i ? ", " : "",
			      i < NAMES_SHOWN ? strrchr(keys[i], '/') + 1 : "...");
	return eb_error_set(err, -EISDIR, "it is a directory; name a file in it. It has %s",
			    count ? eb_buf_text(&names) : "none");
}

static int load_older(const struct eb_records *records, struct eb_history *history,
		      struct eb_error *err)
{
	size_t key_count = 0;
	EB_AUTO_FREE const char **keys =
		keys_in(records, EB_AREA_GENERATION, history->id, &key_count);
	struct eb_generation *older = NULL;
	size_t count = 0;
	struct eb_kv kv;
	int r = 0;

	for (size_t i = 0; r == 0 && i < key_count && get(records, keys[i], &kv); i++) {
		struct eb_generation generation;

		r = eb_open_generation(&records->keys, &kv, &generation, err);
		if (r == 0)
			EB_PUSH(older, count, generation);
	}
	eb_generations_append(history, older, count);
	return r;
}

static int find_in_history(struct walk *walk, struct eb_generation_ref ref, struct eb_found *found,
			   struct eb_error *err)
{
	struct eb_history *history = &walk->history;
	const struct eb_generation *generation = NULL;
	struct eb_error why = { 0 };
	int r = load_older(walk->records, history, err);

	if (r < 0)
		return r;
	/* The usual remedies name commands that need etcd. */
	if (eb_history_select(history, ref, &generation, &why) < 0)
		return eb_error_set(err, -ENOENT,
				    "%s; the backup's oldest generation is %" PRIu64
				    ", and its newest %" PRIu64,
				    why.cause, history->generations[history->count - 1].number,
				    history->generations[0].number);
	if (eb_is_bundle(generation))
		return eb_error_set(err, -EISDIR, "that is a bundle; name a file in it");
	found->root = generation->root;
	return 0;
}

static int conclude(struct walk *walk, bool ended_at_name, struct eb_generation_ref ref,
		    struct eb_found *found, struct eb_error *err)
{
	const struct eb_generation *bundle = &walk->publication.generation;
	const struct eb_entry *entry = &walk->entry;

	if (!ended_at_name)
		return refuse_directory(walk->records, walk->trail[walk->depth - 1], err);
	if (walk->rest && !eb_is_bundle(bundle))
		return eb_error_set(err, -ENOENT,
				    "its bundle had been removed; give --generation or --at");
	if (walk->rest) {
		*found = (struct eb_found){ bundle->root, eb_strdup(walk->rest), bundle->listing };
		return 0;
	}
	if (walk->through_removed && walk->history.count > 0)
		return find_in_history(walk, ref, found, err);
	if (S_ISDIR(entry->mode))
		return refuse_directory(walk->records, entry->directory, err);
	if (entry->mode && !S_ISREG(entry->mode))
		return eb_error_set(err, EB_E_NOT_REGULAR, "it is not a regular file");
	if (!entry->mode && walk->history.count > 0)
		return eb_error_set(
			err, -ENOENT,
			"it had been removed; its last content is --generation %" PRIu64,
			walk->history.generations[0].number);
	if (!entry->mode)
		return eb_error_set(err, -ENOENT, "the backup has no such file");
	if (walk->through_removed)
		return eb_error_set(err, -ENOENT, "the backup has no history of it");
	found->root = entry->generation.root;
	return 0;
}

int eb_records_find(const struct eb_records *records, const char *path,
		    struct eb_generation_ref ref, struct eb_found *found, struct eb_error *err)
{
	EB_CLEANUP(walk_clear)
	struct walk walk = { .records = records,
			     .through_removed = ref.number || ref.tag || ref.at_ns,
			     .path = eb_path_tidy(path) };
	struct eb_kv kv;
	int r = 0;

	EB_PUSH(walk.trail, walk.depth, EB_ROOT_DIRECTORY);
	if (!walk.through_removed && get(records, EB_AREA_PUBLICATION, &kv))
		r = eb_open_entry(&records->keys, &kv, &walk.publication, err);
	for (walk.rest = walk.path; r == 0 && walk.rest;)
		r = step(&walk, strsep(&walk.rest, "/"), err);
	return r < 0 ? r : conclude(&walk, r > 0, ref, found, err);
}
