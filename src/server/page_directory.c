#include "server/page_directory.h"

#include <errno.h>
#include <string.h>

#include "server/api.h"
#include "server/html.h"
#include "store/namespace/admin.h"
#include "store/tree/lock.h"
#include "terraform/lock_info.h"

/* A page shows the files below its directory too, as far as these allow. The rest gets links. */
#define FILES_MAX 1000
#define DIRECTORIES_MAX 200
#define NAMESPACES_MAX 30

struct listing {
	const struct eb_exchange *request;
	struct eb_buf page;
	size_t files;
	size_t directories;

	struct eb_store *store;
	struct eb_locks locks;
};

struct level {
	struct listing *listing;
	const char *path;
	uint64_t directory;
};

static void listing_clear(struct listing *listing)
{
	eb_buf_clear(&listing->page);
	eb_locks_clear(&listing->locks);
}

static void add_locks(struct listing *listing, uint64_t directory, const char *name)
{
	for (size_t i = 0; i < listing->locks.count; i++) {
		const struct eb_lock *lock = &listing->locks.items[i];

		if (lock->name.directory != directory || strcmp(lock->name.text, name) != 0)
			continue;

		EB_AUTO_FREE char *holder = eb_lock_holder(lock);

		EB_HTML(&listing->page, "<p class=\"changed\">Locked by %s since ", holder);
		eb_page_time(&listing->page, lock->since_ns);
		EB_MARKUP(&listing->page, "</p>");
	}
}

static void add_file(const struct level *level, const char *path, const struct eb_listed *item)
{
	struct listing *listing = level->listing;
	const struct eb_generation *generation = &item->entry.generation;
	EB_AUTO_FREE char *url = eb_url_of(EB_PAGES, eb_store_namespace(listing->store), path, "");

	listing->files++;
	EB_HTML(&listing->page,
		"<li><div class=\"row\"><a href=\"%s\">%s</a><span>%s</span></div><p "
		"class=\"dim\">%s by %s, ",
		url, path, eb_text_size(generation->root.size).text,
		generation->run.operation[0] ? generation->run.operation : "saved",
		generation->author);
	eb_page_time(&listing->page, generation->time_ns);
	EB_MARKUP(&listing->page, "</p>");
	add_locks(listing, level->directory, item->name);
	EB_MARKUP(&listing->page, "</li>\n");
}

static int add_entry(const struct eb_listed *item, void *context, struct eb_error *err)
{
	const struct level *level = context;
	struct listing *listing = level->listing;
	EB_AUTO_FREE char *path =
		eb_visible_path(&listing->request->grants, listing->store, level->path, item);

	if (path && S_ISREG(item->entry.mode))
		add_file(level, path, item);
	if (!path || !S_ISDIR(item->entry.mode))
		return 0;
	if (listing->files < FILES_MAX && listing->directories++ < DIRECTORIES_MAX)
		return eb_list_each(listing->request->state.ctx, listing->store->meta,
				    item->entry.directory, add_entry,
				    &(struct level){ listing, path, item->entry.directory }, err);

	EB_AUTO_FREE char *url = eb_url_of(EB_PAGES, eb_store_namespace(listing->store), path, "/");

	EB_HTML(&listing->page, "<li><a href=\"%s\">%s/</a></li>\n", url, path);
	return 0;
}

static int add_directory(struct listing *listing, const char *path, struct eb_error *err)
{
	const struct eb_ctx *ctx = listing->request->state.ctx;
	struct level level = { .listing = listing, .path = path };
	int r = eb_find_directory(ctx, listing->store, path, &level.directory, err);

	eb_locks_clear(&listing->locks);
	if (r == 0)
		r = eb_locks_list(ctx, listing->store->meta, NULL, &listing->locks, err);
	EB_MARKUP(&listing->page, "<ul class=\"list\">\n");

	size_t start = listing->page.size;

	if (r == 0)
		r = eb_list_each(ctx, listing->store->meta, level.directory, add_entry, &level,
				 err);
	if (r == 0 && listing->page.size == start)
		EB_MARKUP(&listing->page, "<li class=\"dim\">No files.</li>");
	EB_MARKUP(&listing->page, "</ul>\n");
	return r;
}

enum MHD_Result eb_page_directory(struct eb_exchange *request)
{
	EB_CLEANUP(listing_clear)
	struct listing listing = { .request = request, .store = request->state.store };

	eb_page_begin(&listing.page, &request->address);

	int r = add_directory(&listing, request->state.path, &request->err);

	return r < 0 ? eb_respond_with_failure(request, r) : eb_page_send(request, &listing.page);
}

/* One namespace's trouble must not hide the others. */
static int add_namespace(struct listing *listing, const char *name, bool with_files,
			 struct eb_error *err)
{
	const struct eb_exchange *request = listing->request;
	struct eb_stores *stores = request->service->stores;
	EB_AUTO_FREE char *url = eb_url_of(EB_PAGES, name, "", "");

	EB_HTML(&listing->page, "<h2><a href=\"%s\">%s</a></h2>\n", url, name);
	if (!with_files)
		return 0;

	int r = eb_stores_borrow(request->state.ctx, stores, name, false, &listing->store, err);

	if (r == 0) {
		r = add_directory(listing, "", err);
		eb_stores_give_back(request->state.ctx, stores, listing->store);
	}
	if (r < 0)
		EB_HTML(&listing->page, "<p class=\"dim\">%s</p>\n",
			r == -ENOENT ? "No files." : eb_error_message(err).text);
	return eb_unanswered(r) ? r : 0;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The server's role may not be allowed to list them, so that is tried only for a grant of all. */
static int find_namespaces(struct eb_exchange *request, char ***names, size_t *count)
{
	EB_CLEANUP(eb_namespace_list_clear) struct eb_namespace_list list = { 0 };
	bool all = false;

	for (size_t i = 0; i < request->grants.count; i++) {
		char *name = eb_grant_namespace(&request->grants.items[i]);

		all |= !name;
		if (name)
			EB_PUSH(*names, *count, name);
	}

	int r = all ? eb_stores_list(request->state.ctx, request->service->stores, &list,
				     &request->err)
		    : 0;

	if (r == -EACCES)
		EB_PUSH(*names, *count, eb_strdup(request->service->probe_namespace));
	for (size_t i = 0; i < list.count; i++)
		EB_PUSH(*names, *count, eb_strdup(list.items[i].name));
	if (*count > 0)
		qsort(*names, *count, sizeof(**names), by_name);
	return r == -EACCES ? 0 : r;
}

enum MHD_Result eb_page_namespaces(struct eb_exchange *request)
{
	EB_CLEANUP(listing_clear) struct listing listing = { .request = request };
	char **names = NULL;
	size_t count = 0;
	int r = find_namespaces(request, &names, &count);

	eb_page_begin(&listing.page, &request->address);
	for (size_t i = 0; r == 0 && i < count; i++)
		if (i == 0 || strcmp(names[i], names[i - 1]) != 0)
			r = add_namespace(&listing, names[i],
					  i < NAMESPACES_MAX && listing.files < FILES_MAX,
					  &request->err);
	if (count == 0)
		EB_MARKUP(&listing.page, "<p class=\"dim\">No namespaces yet.</p>\n");
	eb_free_strings(names, count);
	return r < 0 ? eb_respond_with_failure(request, r) : eb_page_send(request, &listing.page);
}
