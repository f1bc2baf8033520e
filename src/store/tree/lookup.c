#include "store/tree/lookup.h"

#include <errno.h>
#include <sys/stat.h>

#include "store/format/sealed.h"
#include "store/txn/name_cache.h"

/* etcd walks the rest of the range for each page, so pages are large; but a page of entries with
 * the most extended attributes must still fit a reply, so a refused one is tried smaller. */
#define PAGE_ENTRIES 4096
#define PAGE_ENTRIES_MIN 16

/* Gives directories their mtimes, which lie under keys of their own. */
static int read_touched(const struct eb_ctx *ctx, struct eb_meta *meta,
			struct eb_entry *const *directories, size_t count, struct eb_error *err)
{
	for (size_t first = 0; first < count; first += EB_TXN_MAX_OPS) {
		EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
		EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
		size_t batch = EB_MIN(count - first, EB_TXN_MAX_OPS);

		for (size_t i = 0; i < batch; i++) {
			struct eb_key key = eb_key_number(&meta->ns->keys, EB_AREA_TOUCHED,
							  directories[first + i]->directory);

			eb_txn_get(&txn, (struct eb_get){ .key = key.text });
		}

		int r = eb_etcd_txn(ctx, meta->ns->etcd, &txn, &reply, err);

		if (r < 0)
			return r;
		for (size_t i = 0; i < batch; i++)
			eb_apply_touched(eb_reply_kv(reply, i), directories[first + i]);
	}
	return 0;
}

int eb_entry_read_times(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_entry *entry,
			struct eb_error *err)
{
	return S_ISDIR(entry->mode) ? read_touched(ctx, meta, &entry, 1, err) : 0;
}

int eb_lookup(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	      struct eb_entry *entry, struct eb_error *err)
{
	return eb_lookup_along(ctx, meta, NULL, 0, name, entry, err);
}

int eb_lookup_along(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_path_step *steps,
		    size_t step_count, const struct eb_name *name, struct eb_entry *entry,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	int r = eb_name_state_read_along(ctx, meta, steps, step_count, name, &state, err);

	*entry = (struct eb_entry){ .revision = state.revision };
	if (r < 0)
		return r;
	r = eb_require_entry(&state, err);
	if (r == 0) {
		eb_entry_copy(entry, &state.entry);
		r = eb_entry_read_times(ctx, meta, entry, err);
		if (r < 0)
			eb_entry_clear(entry);
	}
	eb_name_cache_remember(meta, &state);
	return r;
}

static int try_page(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		    struct eb_get entries, struct eb_reply **reply, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *read = NULL;

	eb_txn_get(&txn, entries);
	eb_txn_get(&txn,
		   (struct eb_get){ .key = eb_key(&meta->ns->keys, EB_AREA_PUBLICATION).text });

	int r = eb_etcd_txn(ctx, meta->ns->etcd, &txn, &read, err);

	if (r == 0)
		r = eb_await_publication(ctx, meta, eb_under_way_of(meta, eb_reply_kv(read, 1)),
					 directory, err);
	if (r == 0)
		*reply = EB_TAKE(read);
	return r;
}

static int read_page(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		     const char *after, struct eb_reply **reply, struct eb_error *err)
{
	struct eb_key prefix = eb_key_in_directory(&meta->ns->keys, EB_AREA_ENTRY, directory);
	EB_AUTO_FREE char *last = after ? eb_format("%s%s", prefix.text, after) : NULL;
	struct eb_get get = { .key = prefix.text, .prefix = true, .after = last };
	int r = -E2BIG;

	for (get.limit = PAGE_ENTRIES; r == -E2BIG && get.limit >= PAGE_ENTRIES_MIN;
	     get.limit /= 16)
		while ((r = try_page(ctx, meta, directory, get, reply, err)) > 0)
			continue;
	return r;
}

int eb_list(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory, const char *after,
	    struct eb_page *page, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	size_t directory_count = 0;
	int r = read_page(ctx, meta, directory, after, &reply, err);

	*page = (struct eb_page){ 0 };
	if (r < 0)
		return r;

	const struct eb_result *result = &reply->results[0];
	EB_AUTO_FREE struct eb_entry **directories = eb_alloc(result->kv_count + 1, sizeof(void *));

	page->items = eb_alloc(result->kv_count + 1, sizeof(*page->items));
	for (size_t i = 0; i < result->kv_count; i++) {
		const struct eb_kv *kv = &result->kvs[i];
		struct eb_listed *item = &page->items[page->count];
		struct eb_name name;

		if (!eb_key_parse_name(eb_key_within(&meta->ns->keys, EB_AREA_ENTRY, kv->key),
				       &name, NULL))
			continue;
		page->count++;
		item->name = eb_strdup(name.text);
		item->status = eb_open_entry(&meta->ns->keys, kv, &item->entry, NULL);
		item->entry.revision = reply->revision;
		if (S_ISDIR(item->entry.mode))
			directories[directory_count++] = &item->entry;
	}
	page->more = result->more && page->count > 0;
	r = read_touched(ctx, meta, directories, directory_count, err);
	if (r < 0)
		eb_page_clear(page);
	return r;
}

void eb_page_clear(struct eb_page *page)
{
	for (size_t i = 0; i < page->count; i++) {
		free(page->items[i].name);
		eb_entry_clear(&page->items[i].entry);
	}
	free(page->items);
	*page = (struct eb_page){ 0 };
}

int eb_list_each(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		 eb_list_visitor *visit, void *context, struct eb_error *err)
{
	EB_AUTO_FREE char *after = NULL;

	for (;;) {
		EB_CLEANUP(eb_page_clear) struct eb_page page = { 0 };
		int r = eb_list(ctx, meta, directory, after, &page, err);

		for (size_t i = 0; r == 0 && i < page.count; i++)
			r = visit(&page.items[i], context, err);
		if (r != 0 || !page.more)
			return r;
		free(after);
		after = EB_TAKE(page.items[page.count - 1].name);
	}
}
