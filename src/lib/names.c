/* names.c - describe, list and remove what a namespace holds. */

#include "lib/internal.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"

static enum eb_blob_type type_of(uint32_t mode)
{
	if (S_ISREG(mode))
		return EB_BLOB_FILE;
	if (S_ISDIR(mode))
		return EB_BLOB_DIRECTORY;
	return S_ISLNK(mode) ? EB_BLOB_SYMLINK : EB_BLOB_SPECIAL;
}

struct eb_blob_info eb_lib_info_of(const char *name, const struct eb_entry *entry)
{
	return (struct eb_blob_info){
		.name = eb_strdup(name),
		.type = type_of(entry->mode),
		.mode = entry->mode & ALLPERMS,
		.size = eb_entry_size(entry),
		.generation = entry->generation.number,
		.mtime_ns = entry->mtime_ns,
		.author = eb_strdup(entry->generation.author),
		.target = eb_strdup(entry->target),
	};
}

static void info_clear(struct eb_blob_info *info)
{
	free(info->name);
	free(info->author);
	free(info->target);
}

static int look_up(struct eb_store *store, const char *path, unsigned flags, struct eb_entry *entry,
		   struct eb_error *err)
{
	struct eb_name name;
	int r = eb_resolve(EB_BACKGROUND, store->meta, path, flags, &name, err);

	return r < 0 ? r : eb_lookup(EB_BACKGROUND, store->meta, &name, entry, err);
}

int eb_blob_stat(struct eb_blob_store *store, const char *path, struct eb_blob_info **info)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, path, info != NULL, &err);

	if (info)
		*info = NULL;
	if (r == 0)
		r = look_up(store->store, path, eb_follow_if_directory(path), &entry, &err);
	if (r < 0)
		return eb_lib_leave(r, path, &err);

	EB_AUTO_FREE char *tidy = eb_path_tidy(path);

	*info = EB_NEW(struct eb_blob_info);
	**info = eb_lib_info_of(eb_path_last(tidy), &entry);
	return EB_BLOB_OK;
}

static int add_listed(const struct eb_listed *item, void *context, struct eb_error *err)
{
	struct eb_blob_list *list = context;

	(void)err;
	if (item->status < 0)
		EB_PUSH(list->items, list->count,
			(struct eb_blob_info){ .name = eb_strdup(item->name),
					       .type = EB_BLOB_UNREADABLE });
	else
		EB_PUSH(list->items, list->count, eb_lib_info_of(item->name, &item->entry));
	return 0;
}

static int fill_with_names(struct eb_store *store, const char *path, struct eb_blob_list *list,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	int r = look_up(store, path, EB_RESOLVE_FOLLOW, &entry, err);

	if (r == 0 && !S_ISDIR(entry.mode))
		return eb_error_set(err, -ENOTDIR, "'%s' is not a directory", path);
	return r < 0 ? r
		     : eb_list_each(EB_BACKGROUND, store->meta, entry.directory, add_listed, list,
				    err);
}

static int fill_with_history(struct eb_store *store, const char *path, struct eb_blob_list *list,
			     struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);
	int r = eb_path_history(EB_BACKGROUND, store, path, NULL, &history, err);

	for (size_t i = 0; r == 0 && i < history.count; i++) {
		const struct eb_entry as_saved = { .mode = eb_is_bundle(&history.generations[i])
								   ? S_IFDIR
								   : S_IFREG,
						   .mtime_ns = history.generations[i].time_ns,
						   .generation = history.generations[i] };

		EB_PUSH(list->items, list->count, eb_lib_info_of(eb_path_last(tidy), &as_saved));
	}
	return r;
}

int eb_lib_list(struct eb_blob_store *store, const char *path, eb_list_filler *fill,
		struct eb_blob_list **out)
{
	struct eb_blob_list *list = EB_NEW(struct eb_blob_list);
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, path, out != NULL, &err);

	if (r == 0)
		r = fill(store->store, path, list, &err);
	if (r < 0)
		eb_blob_list_free(EB_TAKE(list));
	if (out)
		*out = list;
	return eb_lib_leave(r, path, &err);
}

int eb_blob_list_directory(struct eb_blob_store *store, const char *path,
			   struct eb_blob_list **list)
{
	return eb_lib_list(store, path, fill_with_names, list);
}

int eb_blob_history(struct eb_blob_store *store, const char *path, struct eb_blob_list **list)
{
	return eb_lib_list(store, path, fill_with_history, list);
}

int eb_blob_remove(struct eb_blob_store *store, const char *path, unsigned flags)
{
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, path, true, &err);

	if (r == 0)
		r = eb_lib_check_flags(flags, EB_BLOB_RECURSIVE | EB_BLOB_PURGE, &err);
	if (r == 0)
		r = eb_path_remove(EB_BACKGROUND, store->store, path,
				   (flags & EB_BLOB_RECURSIVE) != 0, (flags & EB_BLOB_PURGE) != 0,
				   &err);
	if (r == 0)
		eb_store_upkeep(EB_BACKGROUND, store->store);
	return eb_lib_leave(r, path, &err);
}

size_t eb_blob_list_count(const struct eb_blob_list *list)
{
	return list->count;
}

const struct eb_blob_info *eb_blob_list_item(const struct eb_blob_list *list, size_t index)
{
	return index < list->count ? &list->items[index] : NULL;
}

void eb_blob_list_free(struct eb_blob_list *list)
{
	if (!list)
		return;
	for (size_t i = 0; i < list->count; i++)
		info_clear(&list->items[i]);
	free(list->items);
	free(list);
}

const char *eb_blob_info_name(const struct eb_blob_info *info)
{
	return info->name;
}

int eb_blob_info_type(const struct eb_blob_info *info)
{
	return (int)info->type;
}

uint64_t eb_blob_info_size(const struct eb_blob_info *info)
{
	return info->size;
}

uint64_t eb_blob_info_generation(const struct eb_blob_info *info)
{
	return info->generation;
}

int64_t eb_blob_info_mtime_ns(const struct eb_blob_info *info)
{
	return info->mtime_ns;
}

uint32_t eb_blob_info_mode(const struct eb_blob_info *info)
{
	return info->mode;
}

const char *eb_blob_info_author(const struct eb_blob_info *info)
{
	return info->author ? info->author : "";
}

const char *eb_blob_info_target(const struct eb_blob_info *info)
{
	return info->target ? info->target : "";
}

void eb_blob_info_free(struct eb_blob_info *info)
{
	if (info)
		info_clear(info);
	free(info);
}
