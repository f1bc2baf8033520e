#include "backup/backend.h"

#include <string.h>
#include <unistd.h>

void eb_shelved_list_clear(struct eb_shelved_list *list)
{
	free(list->items);
	*list = (struct eb_shelved_list){ 0 };
}

void eb_shelved_list_offer(struct eb_shelved_list *list, const char *name, uint64_t size)
{
	struct eb_shelved item = { .size = size };

	if (eb_backup_name_parse(name, &item.id))
		EB_PUSH(list->items, list->count, item);
}

void eb_shelf_free(struct eb_shelf *shelf)
{
	if (!shelf)
		return;
	free(shelf->where);
	shelf->kind->free(shelf);
}

char *eb_shelf_location(const struct eb_shelf *shelf, const char *name)
{
	return eb_format("%s%s", shelf->where, shelf->one_file ? "" : name);
}

static int newest_first(const void *first, const void *second)
{
	const struct eb_backup_id *a = &((const struct eb_shelved *)first)->id;
	const struct eb_backup_id *b = &((const struct eb_shelved *)second)->id;

	if (a->time_ns != b->time_ns)
		return a->time_ns > b->time_ns ? -1 : 1;
	return strcmp(eb_backup_name(a).text, eb_backup_name(b).text);
}

int eb_shelf_list(struct eb_shelf *shelf, struct eb_shelved_list *list, struct eb_error *err)
{
	size_t kept = 1;

	*list = (struct eb_shelved_list){ 0 };

	int r = shelf->kind->list(shelf, list, err);

	if (r < 0 || list->count == 0)
		return r;
	qsort(list->items, list->count, sizeof(*list->items), newest_first);

	/* A backup on two pages of a listing must not count twice towards retention. */
	for (size_t i = 1; i < list->count; i++)
		if (newest_first(&list->items[kept - 1], &list->items[i]) != 0)
			list->items[kept++] = list->items[i];
	list->count = kept;
	return 0;
}

static ssize_t read_shelf(void *out, size_t size, void *context, struct eb_error *err)
{
	struct eb_shelf *shelf = context;

	return shelf->kind->read(shelf, out, size, err);
}

struct eb_archive eb_shelf_archive(struct eb_shelf *shelf)
{
	return (struct eb_archive){ .source = read_shelf, .context = shelf };
}
