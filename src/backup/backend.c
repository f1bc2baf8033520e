#include "backup/backend.h"

#include <string.h>
#include <unistd.h>

void eb_backup_list_clear(struct eb_backup_list *list)
{
	free(list->items);
	*list = (struct eb_backup_list){ 0 };
}

void eb_backup_list_offer(struct eb_backup_list *list, const char *name, uint64_t size)
{
	struct eb_backup_info item = { .size = size };

	if (eb_backup_name_parse(name, &item.id))
		EB_PUSH(list->items, list->count, item);
}

void eb_backend_free(struct eb_backend *backend)
{
	if (!backend)
		return;
	free(backend->where);
	backend->kind->free(backend);
}

char *eb_backend_location(const struct eb_backend *backend, const char *name)
{
	return eb_format("%s%s", backend->where, backend->one_file ? "" : name);
}

static int newest_first(const void *first, const void *second)
{
	const struct eb_backup_id *a = &((const struct eb_backup_info *)first)->id;
	const struct eb_backup_id *b = &((const struct eb_backup_info *)second)->id;

	if (a->time_ns != b->time_ns)
		return a->time_ns > b->time_ns ? -1 : 1;
	return strcmp(eb_backup_name(a).text, eb_backup_name(b).text);
}

int eb_backend_list(struct eb_backend *backend, struct eb_backup_list *list, struct eb_error *err)
{
	size_t kept = 1;

	*list = (struct eb_backup_list){ 0 };

	int r = backend->kind->list(backend, list, err);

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

static ssize_t read_backend(void *out, size_t size, void *context, struct eb_error *err)
{
	struct eb_backend *backend = context;

	return backend->kind->read(backend, out, size, err);
}

struct eb_archive eb_backend_archive(struct eb_backend *backend)
{
	return (struct eb_archive){ .source = read_backend, .context = backend };
}
