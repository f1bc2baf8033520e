#include "backup/order.h"

#include <errno.h>
#include <string.h>

#include "base/map.h"
#include "base/system.h"

#define RECENT 8

/* Fails only if the backend does. `lineage` may be NULL. */
static int read_header(struct eb_backend *backend, struct eb_backup_info *item,
		       struct eb_lineage *lineage, struct eb_error *err)
{
	EB_CLEANUP(eb_archive_clear) struct eb_archive archive = eb_backend_archive(backend);
	EB_CLEANUP(eb_archive_header_clear) struct eb_archive_header header = { 0 };
	int r = backend->kind->peek(backend, eb_backup_name(&item->id).text, err);

	if (r == 0)
		r = eb_archive_read_header(&archive, &header, err);
	item->has_header = r == 0;
	item->too_new = r == EB_E_TOO_NEW;
	item->position = header.position;
	item->elapsed = header.elapsed;
	item->retention = header.retention;
	if (lineage)
		*lineage = header.lineage;
	return r == EB_E_CORRUPT || r == EB_E_TOO_NEW || r == -ENOENT ? 0 : r;
}

static int newest_first(const void *first, const void *second)
{
	const struct eb_backup_info *a = first;
	const struct eb_backup_info *b = second;
	int order = eb_backup_position_compare(b->position, a->position);

	return order ? order : (b->id.time_ns > a->id.time_ns) - (b->id.time_ns < a->id.time_ns);
}

/* For a list of one store's backups. */
static int order_store(struct eb_backend *backend, struct eb_backup_list *list,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list known = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		int r = read_header(backend, &list->items[i], NULL, err);

		if (r < 0)
			return r;
		if (list->items[i].has_header)
			EB_PUSH(known.items, known.count, list->items[i]);
	}
	if (known.count == 0)
		return 0;
	qsort(known.items, known.count, sizeof(*known.items), newest_first);
	for (size_t i = 0, next = 0; i < list->count; i++)
		if (list->items[i].has_header)
			list->items[i] = known.items[next++];
	return 0;
}

/* Takes up to `most` that are dated in the future, and as many that are not. */
static int list_store(struct eb_backend *backend, uint64_t store, size_t most,
		      struct eb_backup_list *list, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list all = { 0 };
	int r = eb_backend_list(backend, &all, err);
	int64_t now_ns = eb_wall_ns();
	size_t taken[2] = { 0 };

	*list = (struct eb_backup_list){ 0 };
	for (size_t i = 0; r == 0 && i < all.count; i++)
		if (all.items[i].id.store == store &&
		    taken[all.items[i].id.time_ns > now_ns]++ < most)
			EB_PUSH(list->items, list->count, all.items[i]);
	return r < 0 ? r : order_store(backend, list, err);
}

int eb_backups_of_store(struct eb_backend *backend, uint64_t store, struct eb_backup_list *list,
			struct eb_error *err)
{
	return list_store(backend, store, SIZE_MAX, list, err);
}

int eb_recent_backups_of_store(struct eb_backend *backend, uint64_t store,
			       struct eb_backup_list *list, struct eb_error *err)
{
	return list_store(backend, store, RECENT, list, err);
}

static void free_list(void *list)
{
	eb_backup_list_clear(list);
	free(list);
}

/* store -> struct eb_backup_list */
static void stores_clear(struct eb_map *stores)
{
	eb_map_clear_with(stores, free_list);
}

static struct eb_backup_list *list_for(struct eb_map *stores, uint64_t store)
{
	struct eb_span key = eb_span_of(&store, sizeof(store));

	if (!eb_map_has(stores, key))
		eb_map_put(stores, key, EB_NEW(struct eb_backup_list));
	return eb_map_get(stores, key);
}

/* Of one namespace's name, or with NULL of all. */
static int order_stores(struct eb_backend *backend, const struct eb_backup_list *all,
			const char *namespace_name, struct eb_map *stores, struct eb_error *err)
{
	int r = 0;

	for (size_t i = 0; i < all->count; i++) {
		if (namespace_name && strcmp(all->items[i].id.namespace_name, namespace_name) != 0)
			continue;

		struct eb_backup_list *list = list_for(stores, all->items[i].id.store);

		EB_PUSH(list->items, list->count, all->items[i]);
	}
	for (struct eb_map_cursor cursor = { 0 }; r == 0 && eb_map_next(stores, &cursor);)
		r = order_store(backend, cursor.value, err);
	return r;
}

int eb_backups_order(struct eb_backend *backend, struct eb_backup_list *list, struct eb_error *err)
{
	EB_CLEANUP(stores_clear) struct eb_map stores = { 0 };
	int r = list->count > 1 ? order_stores(backend, list, NULL, &stores, err) : 0;

	for (size_t i = list->count; r == 0 && list->count > 1 && i-- > 0;) {
		struct eb_backup_list *own = list_for(&stores, list->items[i].id.store);

		list->items[i] = own->items[--own->count];
	}
	return r;
}

/* The last backup of a store. */
struct head {
	struct eb_backup_info backup;
	struct eb_lineage lineage;
};

struct heads {
	struct head *items;
	size_t count;
};

static void heads_clear(struct heads *heads)
{
	free(heads->items);
}

static int find_heads(struct eb_backend *backend, const char *namespace_name, struct heads *heads,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list all = { 0 };
	EB_CLEANUP(stores_clear) struct eb_map stores = { 0 };
	int r = eb_backend_list(backend, &all, err);

	if (r == 0)
		r = order_stores(backend, &all, namespace_name, &stores, err);
	for (struct eb_map_cursor cursor = { 0 }; r == 0 && eb_map_next(&stores, &cursor);) {
		const struct eb_backup_list *list = cursor.value;
		struct head head = { .backup = list->items[0] };

		r = read_header(backend, &head.backup, &head.lineage, err);
		EB_PUSH(heads->items, heads->count, head);
	}
	return r;
}

static bool is_related(const struct head *head, const struct eb_lineage *lineage)
{
	for (size_t i = 0; i < head->lineage.count; i++)
		if (eb_lineage_find(lineage, head->lineage.items[i].store))
			return true;
	return eb_lineage_find(lineage, head->backup.id.store) != NULL;
}

int eb_lineage_settle(struct eb_backend *backend, const char *namespace_name,
		      struct eb_lineage *lineage, struct eb_error *err)
{
	EB_CLEANUP(heads_clear) struct heads heads = { 0 };
	int r = find_heads(backend, namespace_name, &heads, err);

	for (size_t i = 0; r == 0 && i < heads.count; i++) {
		const struct eb_backup_info *last = &heads.items[i].backup;

		if (is_related(&heads.items[i], lineage))
			eb_lineage_add(lineage,
				       (struct eb_predecessor){ last->id.store, last->position });
	}
	lineage->settled = r == 0;
	return r;
}

static bool is_superseded(const struct eb_backup_info *backup, const struct heads *heads)
{
	for (size_t i = 0; i < heads->count; i++) {
		const struct head *other = &heads->items[i];
		const struct eb_predecessor *known =
			eb_lineage_find(&other->lineage, backup->id.store);

		if (known && other->backup.id.store != backup->id.store &&
		    eb_backup_position_compare(backup->position, known->last) <= 0)
			return true;
	}
	return false;
}

int eb_backup_find_latest(struct eb_backend *backend, const char *namespace_name,
			  struct eb_backup_name *name, struct eb_error *err)
{
	EB_CLEANUP(heads_clear) struct heads heads = { 0 };
	size_t candidates = 0;
	int r = find_heads(backend, namespace_name, &heads, err);

	if (r < 0)
		return r;
	if (heads.count == 0)
		return eb_error_set(err, -ENOENT,
				    "%s has no backup of a namespace %s; name one that 'etcdblob "
				    "backup ls' lists",
				    backend->where, namespace_name);
	for (size_t i = 0; i < heads.count; i++) {
		if (is_superseded(&heads.items[i].backup, &heads))
			continue;
		*name = eb_backup_name(&heads.items[i].backup.id);
		candidates++;
	}
	if (candidates != 1)
		return eb_error_set(err, -EINVAL,
				    "%s has backups of several namespaces called %s, and none took "
				    "over from all the others; name one that 'etcdblob backup ls' "
				    "lists",
				    backend->where, namespace_name);
	return 0;
}
