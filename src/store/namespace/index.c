#include "store/namespace/index.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "store/format/keys.h"
#include "store/format/record_other.h"

/* No namespace can have this name. */
#define INDEX ".names"
#define PAGE 4096

/* The names of folders under the prefix. Not each is a namespace's. */
struct folders {
	const struct eb_ctx *ctx;
	struct eb_etcd *etcd;
	struct eb_keyspace top;
	char **keys; /* "<prefix>/<name>/" */
	size_t count;
};

void eb_namespace_index(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			const struct eb_store_config *config, bool exists)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_keyspace top;

	if (eb_keyspace_make(config->prefix, "", &top, NULL) < 0)
		return;

	EB_AUTO_FREE char *key =
		eb_format("%s" INDEX "/%s", top.root,
			  config->namespace_name ? config->namespace_name : EB_DEFAULT_NAMESPACE);

	if (exists)
		eb_txn_put(&txn, key, eb_span_text(""), 0);
	else
		eb_txn_delete(&txn, key);
	(void)eb_etcd_txn(ctx, etcd, &txn, NULL, NULL);
}

static void folders_clear(struct folders *folders)
{
	while (folders->count > 0)
		free(folders->keys[--folders->count]);
	free(folders->keys);
}

static void add_folder(struct folders *folders, const char *name, size_t size)
{
	EB_PUSH(folders->keys, folders->count,
		eb_format("%s%.*s/", folders->top.root, (int)size, name));
}

static int add_indexed(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct folders *folders = context;
	const char *name = kv->key + folders->top.root_size + strlen(INDEX "/");

	(void)err;
	if (eb_namespace_check_name(name, NULL) == 0)
		add_folder(folders, name, strlen(name));
	return 0;
}

static int in_key_order(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Asks for the first key after `after`, and before a folder if that is not NULL. */
static struct eb_get first_key(const struct folders *folders, const char *after, const char *before)
{
	return (struct eb_get){ .key = folders->top.root,
				.prefix = true,
				.after = after,
				.before = before,
				.limit = 1,
				.keys_only = true };
}

/* Adds the folder of a key, and returns the key to search on from. */
static char *pass_over(struct folders *folders, const char *key)
{
	const char *name = key + folders->top.root_size;
	size_t size = strcspn(name, "/");

	/* A stranger's key may go on past a NUL. */
	if (name[size] != '/' || (uint8_t)name[size + 1] == 0xff)
		return eb_format("%s\x01", key);
	add_folder(folders, name, size);
	return eb_format("%s\xff", folders->keys[folders->count - 1]);
}

/* Adds the folders from that of a key on, up to `before`. */
static int search_from(struct folders *folders, const char *key, const char *before,
		       struct eb_error *err)
{
	EB_AUTO_FREE char *after = pass_over(folders, key);

	for (;;) {
		EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
		int r = eb_etcd_get(folders->ctx, folders->etcd, first_key(folders, after, before),
				    &reply, err);

		if (r < 0 || !eb_reply_kv(reply, 0))
			return r;
		free(after);
		after = pass_over(folders, eb_reply_kv(reply, 0)->key);
	}
}

/* Gap number i lies before folder i, of the `known` that came from the index. */
static int search_gaps(struct folders *folders, size_t known, size_t first, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	size_t end = EB_MIN(known + 1, first + EB_TXN_MAX_OPS);

	for (size_t i = first; i < end; i++) {
		EB_AUTO_FREE char *after = i > 0 ? eb_format("%s\xff", folders->keys[i - 1]) : NULL;

		eb_txn_get(&txn, first_key(folders, after, i < known ? folders->keys[i] : NULL));
	}
	int r = eb_etcd_txn(folders->ctx, folders->etcd, &txn, &reply, err);

	for (size_t i = first; r == 0 && i < end; i++) {
		const struct eb_kv *kv = eb_reply_kv(reply, i - first);

		if (kv)
			r = search_from(folders, kv->key, i < known ? folders->keys[i] : NULL, err);
	}
	return r;
}

static int find_folders(struct folders *folders, struct eb_error *err)
{
	int64_t revision = 0;

	add_folder(folders, INDEX, strlen(INDEX));
	int r = eb_etcd_scan(folders->ctx, folders->etcd, folders->keys[0], PAGE, &revision,
			     add_indexed, folders, err);
	size_t known = folders->count;

	qsort(folders->keys, known, sizeof(*folders->keys), in_key_order);
	for (size_t first = 0; r == 0 && first <= known; first += EB_TXN_MAX_OPS)
		r = search_gaps(folders, known, first, err);
	qsort(folders->keys, folders->count, sizeof(*folders->keys), in_key_order);
	return r;
}

static void add_namespace(struct eb_namespace_list *list, const char *name, const struct eb_kv *kv)
{
	EB_AUTO_FREE char *own = eb_must(strndup(name, strcspn(name, "/")));
	struct eb_namespace_info found = { 0 };

	if (eb_namespace_check_name(own, NULL) < 0)
		return;
	(void)snprintf(found.name, sizeof(found.name), "%s", own);
	found.status = eb_settings_decode(kv->value, &found.settings, NULL);
	found.settings.revision = kv->mod_revision;
	EB_PUSH(list->items, list->count, found);
}

static int read_settings(const struct folders *folders, size_t first,
			 struct eb_namespace_list *list, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	for (size_t i = first; i < EB_MIN(folders->count, first + EB_TXN_MAX_OPS); i++) {
		EB_AUTO_FREE char *key = eb_format("%s" EB_AREA_SETTINGS, folders->keys[i]);

		eb_txn_get(&txn, (struct eb_get){ .key = key });
	}
	int r = eb_etcd_txn(folders->ctx, folders->etcd, &txn, &reply, err);

	for (size_t i = 0; r == 0 && i < reply->result_count; i++) {
		const struct eb_kv *kv = eb_reply_kv(reply, i);

		if (kv)
			add_namespace(list, kv->key + folders->top.root_size, kv);
	}
	return r;
}

int eb_namespace_list(const struct eb_ctx *ctx, struct eb_etcd *etcd, const char *prefix,
		      struct eb_namespace_list *list, struct eb_error *err)
{
	EB_CLEANUP(folders_clear) struct folders folders = { .ctx = ctx, .etcd = etcd };
	int r = eb_keyspace_make(prefix, "", &folders.top, err);

	*list = (struct eb_namespace_list){ 0 };
	if (r == 0)
		r = find_folders(&folders, err);
	for (size_t first = 0; r == 0 && first < folders.count; first += EB_TXN_MAX_OPS)
		r = read_settings(&folders, first, list, err);
	if (r < 0)
		eb_namespace_list_clear(list);
	return r;
}

void eb_namespace_list_clear(struct eb_namespace_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		eb_settings_clear(&list->items[i].settings);
	free(list->items);
	*list = (struct eb_namespace_list){ 0 };
}
