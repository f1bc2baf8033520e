#include "store/tree/lookup.h"

#include <errno.h>
#include <sys/stat.h>

#include "store/format/sealed.h"
#include "store/txn/name_cache.h"

/* etcd walks the rest of the range for each page, so pages are large; but entries can have large
 * attributes, so they start small and grow as far as the sizes seen allow. */
#define PAGE_ENTRIES_FIRST 128
#define PAGE_ENTRIES_MIN 16
#define PAGE_ENTRIES_MAX 4096
#define PAGE_GROWTH 8
#define PAGE_BYTES (2 * EB_MIB)
#define FIRST_TOUCHED_MAX 256

/* The results of a page's call; only eb_list_ask_first() asks for the last. */
enum {
	SETTINGS,
	ENTRIES,
	PUBLICATION,
	TOUCHED
};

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

static int take_entry(const struct eb_ctx *ctx, struct eb_meta *meta,
		      const struct eb_name_state *state, struct eb_entry *entry,
		      struct eb_error *err)
{
	int r = eb_require_entry(state, err);

	if (r < 0)
		return r;
	eb_entry_copy(entry, &state->entry);
	r = eb_entry_read_times(ctx, meta, entry, err);
	if (r < 0)
		eb_entry_clear(entry);
	return r;
}

int eb_lookup(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	      struct eb_entry *entry, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	int r = eb_name_look(ctx, meta, name, &state, err);

	*entry = (struct eb_entry){ .revision = state.revision };
	return r < 0 ? r : take_entry(ctx, meta, &state, entry, err);
}

int eb_lookup_along(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_path_step *steps,
		    size_t step_count, const struct eb_name *name, struct eb_entry *entry,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	size_t done = EB_MIN(step_count, EB_STEPS_MAX);
	int r = eb_name_state_read_along(ctx, meta, steps, done, name, &state, err);

	for (; r == 0 && done < step_count; done += EB_STEPS_MAX)
		r = eb_steps_confirm(ctx, meta, steps + done,
				     EB_MIN(step_count - done, EB_STEPS_MAX), err);
	*entry = (struct eb_entry){ .revision = state.revision };
	if (r < 0)
		return r;
	r = take_entry(ctx, meta, &state, entry, err);
	eb_name_cache_remember(meta, &state);
	return r;
}

static void ask_for_page(const struct eb_keyspace *keys, struct eb_txn *txn, uint64_t directory,
			 const char *after, int64_t limit)
{
	struct eb_key prefix = eb_key_in_directory(keys, EB_AREA_ENTRY, directory);
	EB_AUTO_FREE char *last = after ? eb_format("%s%s", prefix.text, after) : NULL;

	eb_txn_get(txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_SETTINGS).text });
	eb_txn_get(txn,
		   (struct eb_get){
			   .key = prefix.text, .prefix = true, .after = last, .limit = limit });
	eb_txn_get(txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_PUBLICATION).text });
}

void eb_list_ask_first(const struct eb_keyspace *keys, struct eb_txn *txn)
{
	ask_for_page(keys, txn, EB_ROOT_DIRECTORY, NULL, PAGE_ENTRIES_FIRST);
	eb_txn_get(txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_TOUCHED).text,
					 .prefix = true,
					 .limit = FIRST_TOUCHED_MAX });
}

static int try_page(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		    const char *after, int64_t limit, struct eb_reply **reply, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *read = NULL;

	if (directory == EB_ROOT_DIRECTORY && !after && ctx->reads_since_ns)
		read = atomic_exchange(&meta->first_page, NULL);
	ask_for_page(&meta->ns->keys, &txn, directory, after, limit);

	int r = read ? 0 : eb_etcd_txn(ctx, meta->ns->etcd, &txn, &read, err);

	if (r == 0)
		r = eb_namespace_learn_settings(meta->ns, eb_reply_kv(read, SETTINGS), err);
	if (r == 0)
		r = eb_await_publication(ctx, meta,
					 eb_under_way_of(meta, eb_reply_kv(read, PUBLICATION)),
					 directory, err);
	if (r == 0)
		*reply = EB_TAKE(read);
	return r;
}

static int read_page(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		     const struct eb_page *previous, struct eb_reply **reply, struct eb_error *err)
{
	const char *after = previous ? previous->items[previous->count - 1].name : NULL;
	int64_t limit = previous ? previous->next_limit : PAGE_ENTRIES_FIRST;

	for (;;) {
		int r = try_page(ctx, meta, directory, after, limit, reply, err);

		if (r == -E2BIG && limit > PAGE_ENTRIES_FIRST)
			limit = PAGE_ENTRIES_FIRST;
		else if (r <= 0)
			return r;
	}
}

static int64_t next_limit(const struct eb_result *entries)
{
	size_t bytes = 1;

	for (size_t i = 0; i < entries->kv_count; i++)
		bytes += entries->kvs[i].value.size;

	size_t fitting = entries->kv_count * EB_MIN(PAGE_BYTES, PAGE_GROWTH * bytes) / bytes;

	return (int64_t)EB_MAX(EB_MIN(fitting, PAGE_ENTRIES_MAX), PAGE_ENTRIES_MIN);
}

/* False unless the reply has the mtimes of all directories. */
static bool take_touched(const struct eb_meta *meta, const struct eb_reply *reply,
			 struct eb_entry *const *directories, size_t count)
{
	if (reply->result_count <= TOUCHED || reply->results[TOUCHED].more)
		return false;
	for (size_t i = 0; i < reply->results[TOUCHED].kv_count; i++) {
		const struct eb_kv *kv = &reply->results[TOUCHED].kvs[i];
		uint64_t id = 0;

		(void)eb_key_parse_number(eb_key_within(&meta->ns->keys, EB_AREA_TOUCHED, kv->key),
					  &id);
		for (size_t k = 0; k < count; k++)
			if (directories[k]->directory == id)
				eb_apply_touched(kv, directories[k]);
	}
	return true;
}

int eb_list(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
	    const struct eb_page *previous, struct eb_page *page, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	size_t directory_count = 0;
	int r = read_page(ctx, meta, directory, previous, &reply, err);

	*page = (struct eb_page){ 0 };
	if (r < 0)
		return r;

	const struct eb_result *result = &reply->results[ENTRIES];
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
	page->next_limit = next_limit(result);
	if (!take_touched(meta, reply, directories, directory_count))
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

int eb_list_next(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		 struct eb_page *page, struct eb_error *err)
{
	EB_CLEANUP(eb_page_clear) struct eb_page previous = *page;

	return eb_list(ctx, meta, directory, previous.more ? &previous : NULL, page, err);
}

int eb_list_each(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		 eb_list_visitor *visit, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_page_clear) struct eb_page page = { 0 };
	int r = 0;

	do {
		r = eb_list_next(ctx, meta, directory, &page, err);
		for (size_t i = 0; r == 0 && i < page.count; i++)
			r = visit(&page.items[i], context, err);
	} while (r == 0 && page.more);
	return r;
}
