#include "fuse/lookup/readdir.h"

#include "fuse/lookup/history.h"
#include "fuse/lookup/revalidate.h"

struct eb_listing {
	pthread_mutex_t mutex; /* the kernel takes turns, but in a way that no tool can see */
	struct eb_node *directory;
	uint64_t id;
	struct eb_map unpublished; /* the names that came first, not to be listed twice */

	struct eb_page page;
	uint64_t page_offset; /* of its first name */
	uint64_t page_began;  /* the clock before it was read; 0: its entries make no nodes */
	bool started;
	bool stored; /* the page is one of the store's */
};

int eb_listing_open(struct eb_task *task, struct eb_node *directory, struct eb_listing **out)
{
	int r = eb_fs_confirm(task, directory, true);

	if (r < 0)
		return r;

	struct eb_listing *listing = EB_NEW(struct eb_listing);

	EB_LOCK_SCOPE(&task->fs->mutex);
	pthread_mutex_init(&listing->mutex, NULL);
	listing->directory = directory;
	listing->id = directory->entry.directory;
	eb_map_put(&task->fs->listings, eb_span_of((void *)&listing, sizeof(void *)), listing);
	*out = listing;
	return 0;
}

static void free_listing(void *pointer)
{
	struct eb_listing *listing = pointer;

	eb_map_clear(&listing->unpublished);
	eb_page_clear(&listing->page);
	pthread_mutex_destroy(&listing->mutex);
	free(listing);
}

void eb_listing_close(struct eb_fs *fs, struct eb_listing *listing)
{
	pthread_mutex_lock(&fs->mutex);
	eb_map_remove(&fs->listings, eb_span_of((void *)&listing, sizeof(void *)));
	pthread_mutex_unlock(&fs->mutex);
	free_listing(listing);
}

void eb_listings_close_all(struct eb_fs *fs)
{
	eb_map_clear_with(&fs->listings, free_listing);
}

static void add_plain(struct eb_page *page, const char *name, const struct eb_node *node)
{
	EB_PUSH(page->items, page->count,
		(struct eb_listed){
			.name = eb_strdup(name),
			.entry = { .inode = node->shown_inode, .mode = node->entry.mode },
		});
}

static void start(struct eb_fs *fs, struct eb_listing *listing)
{
	struct eb_map_cursor cursor = { 0 };

	eb_map_clear(&listing->unpublished);
	eb_page_clear(&listing->page);
	listing->page = (struct eb_page){ .more = true };
	listing->page_offset = 0;
	listing->page_began = 0;
	listing->started = true;
	listing->stored = false;

	EB_LOCK_SCOPE(&fs->mutex);
	const struct eb_node *above =
		eb_nodes_directory(&fs->nodes, listing->directory->name.directory);

	add_plain(&listing->page, ".", listing->directory);
	add_plain(&listing->page, "..", above ? above : listing->directory);
	while (listing->directory->kind == EB_NODE_STORED &&
	       eb_map_next(&fs->open_nodes, &cursor)) {
		const struct eb_node *node = cursor.value;

		if (!node->unpublished || node->state != EB_CURRENT ||
		    node->name.directory != listing->id)
			continue;
		add_plain(&listing->page, node->name.text, node);
		eb_map_put(&listing->unpublished, eb_span_text(node->name.text), NULL);
	}
}

static int next_page(struct eb_task *task, struct eb_listing *listing)
{
	EB_CLEANUP(eb_page_clear) struct eb_page other = { 0 };
	struct eb_page page = listing->page;
	const struct eb_page *previous = listing->stored ? &page : NULL;
	bool stored = listing->directory->kind == EB_NODE_STORED;
	uint64_t began = stored ? eb_fs_tick(task->fs) : 0;
	int r = stored ? eb_list(&task->ctx, task->fs->store->meta, listing->id, previous, &other,
				 &task->err)
		       : eb_fs_history_list(task, listing->directory, &other);

	if (r < 0)
		return r;
	listing->page_offset += page.count;
	listing->page_began = began;
	listing->stored = stored;
	listing->page = other;
	other = page;
	return 0;
}

/* Leaves `described` without a node if the page is too old to speak for the name. */
static void describe(struct eb_task *task, const struct eb_listing *listing,
		     const struct eb_listed *item, struct fuse_entry_param *described)
{
	struct eb_nodes *nodes = &task->fs->nodes;
	struct eb_name name;
	struct eb_observation observation = { &name, &item->entry, item->entry.revision,
					      listing->page_began, false };

	if (!listing->page_began || item->status < 0 ||
	    eb_name_make(listing->id, item->name, &name, NULL) < 0)
		return;

	EB_LOCK_SCOPE(&task->fs->mutex);
	if (eb_nodes_outdated(nodes, &observation))
		return;

	struct eb_node *node = eb_nodes_obtain(nodes, &observation);

	node->listed = eb_nodes_tick(nodes);
	*described = eb_fs_describe(task->fs, node);
	if (node->trusted)
		described->entry_timeout =
			S_ISDIR(node->entry.mode) ? EB_DIRECTORY_NAME_LIFE : EB_LISTED_NAME_LIFE;
}

struct reply {
	fuse_req_t request;
	bool plus;
	char *out;
	size_t room;
};

/* False if there is no room for it. */
static bool add_name(struct eb_task *task, const struct eb_listing *listing, uint64_t offset,
		     struct reply *reply)
{
	const struct eb_listed *item = &listing->page.items[offset - listing->page_offset];
	off_t next = (off_t)offset + 1;

	/* An unreadable entry has no inode number, and readdir(3) would skip one of 0. */
	struct fuse_entry_param described = {
		.attr = { .st_ino = item->entry.inode ? item->entry.inode : UINT32_MAX,
			  .st_mode = item->entry.mode },
	};
	size_t size = reply->plus ? fuse_add_direntry_plus(reply->request, NULL, 0, item->name,
							   &described, next)
				  : fuse_add_direntry(reply->request, NULL, 0, item->name,
						      &described.attr, next);

	if (listing->stored && eb_map_has(&listing->unpublished, eb_span_text(item->name)))
		return true;
	if (size > reply->room)
		return false;
	if (reply->plus) {
		describe(task, listing, item, &described);
		fuse_add_direntry_plus(reply->request, reply->out, size, item->name, &described,
				       next);
	} else {
		fuse_add_direntry(reply->request, reply->out, size, item->name, &described.attr,
				  next);
	}
	reply->out += size;
	reply->room -= size;
	return true;
}

/* A reply never spans two pages: the kernel may pass on only part of it, and ask for the rest. */
ssize_t eb_listing_read(struct eb_task *task, struct eb_listing *listing, uint64_t offset,
			bool plus, char *out, size_t size)
{
	struct reply reply = { task->request, plus, out, size };

	EB_LOCK_SCOPE(&listing->mutex);
	if (!listing->started || offset == 0 || offset < listing->page_offset)
		start(task->fs, listing);
	for (;;) {
		while (offset < listing->page_offset + listing->page.count &&
		       add_name(task, listing, offset, &reply))
			offset++;
		if (reply.out > out || !listing->page.more ||
		    offset < listing->page_offset + listing->page.count)
			return reply.out - out;

		int r = next_page(task, listing);

		if (r < 0)
			return r;
	}
}
