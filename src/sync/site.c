#include "sync/site.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/system.h"

/* Each namespace is read little. */
#define CACHE_BYTES (4 * EB_MIB)
#define OPEN_MAX 4
#define IDLE_MS 3000

/* No watch tells that a role has changed. */
#define REFUSAL_MS 10000

/* For another cluster whose context sets none: a pass would rather report it and come back. */
#define AWAY_TIMEOUT_MS 5000

struct opened {
	struct eb_store *store;
	bool checked; /* it is known to be the namespace that has the name now */
	int64_t used_ms;
};

struct eb_keyring eb_home_keyring(const struct eb_home *home)
{
	return (struct eb_keyring){ .key_file = home->store.key_file,
				    .more_key_files = home->more_key_files,
				    .plain = home->plain_namespaces };
}

static int connect_away(struct eb_site *site, struct eb_error *err)
{
	struct eb_target *target = &site->target;
	int r = eb_target_of_context(site->context, target, err);

	if (r < 0)
		return r;
	if (!target->etcd.timeout_ms)
		target->etcd.timeout_ms =
			EB_MIN(eb_etcd_timeout_ms(site->home->etcd), AWAY_TIMEOUT_MS);
	site->config = target->store;
	if (!target->values.of[EB_SETTING_PREFIX])
		site->config.prefix = site->home->store.prefix;
	return eb_etcd_open(&target->etcd, &site->etcd, err);
}

int eb_site_open(const struct eb_home *home, const char *context, struct eb_site **out,
		 struct eb_error *err)
{
	EB_AUTO(eb_site_close) struct eb_site *site = EB_NEW(struct eb_site);

	site->home = home;
	site->context = eb_strdup(context);
	site->config = home->store;
	site->etcd = *context ? NULL : home->etcd;

	int r = *context ? connect_away(site, err) : 0;

	if (r < 0)
		return r;
	site->prefix = eb_strdup(site->config.prefix ? site->config.prefix : EB_DEFAULT_PREFIX);
	for (size_t size = strlen(site->prefix); size > 1 && site->prefix[size - 1] == '/'; size--)
		site->prefix[size - 1] = '\0';
	site->config.prefix = site->prefix;
	site->config.cache_bytes = CACHE_BYTES;
	site->config.read_only = home->store.read_only;
	*out = EB_TAKE(site);
	return 0;
}

static void close_opened(void *value)
{
	struct opened *opened = value;

	if (opened)
		eb_store_close(opened->store);
	free(opened);
}

void eb_site_close(struct eb_site *site)
{
	if (!site)
		return;
	eb_map_clear_with(&site->stores, close_opened);
	eb_namespace_list_clear(&site->list);
	if (*site->context)
		eb_etcd_close(site->etcd);
	eb_target_clear(&site->target);
	free(site->prefix);
	free(site->context);
	free(site);
}

bool eb_site_trusts_plain(const struct eb_site *site, const char *path)
{
	const struct eb_home *home = site->home;

	return home->trusts_plain && (!home->trusted_path || strcmp(home->trusted_path, path) == 0);
}

const char *eb_site_namespace(const struct eb_site *site)
{
	return site->target.values.of[EB_SETTING_NAMESPACE];
}

int eb_site_cluster_id(const struct eb_ctx *ctx, struct eb_site *site, uint64_t *id,
		       struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	/* Unlike a read, a transaction that does nothing needs no right to any key. */
	int r = eb_etcd_txn(ctx, site->etcd, &(struct eb_txn){ 0 }, &reply, err);

	if (r == 0)
		*id = reply->cluster_id;
	return r;
}

int eb_site_list(const struct eb_ctx *ctx, struct eb_site *site,
		 const struct eb_namespace_list **list, struct eb_error *err)
{
	*list = &site->list;
	if (site->listed)
		return 0;
	if (eb_monotonic_ms() >= site->refusal_ends_ms) {
		int r = eb_namespace_list(ctx, site->etcd, site->prefix, &site->list,
					  &site->refusal);

		site->listed = r == 0;
		if (r != -EACCES)
			return r < 0 ? eb_error_copy(err, r, &site->refusal) : 0;
		site->refusal_ends_ms = eb_monotonic_ms() + REFUSAL_MS;
	}
	return eb_error_copy(err, -EACCES, &site->refusal);
}

void eb_site_forget(struct eb_site *site)
{
	struct eb_map_cursor cursor = { 0 };

	eb_namespace_list_clear(&site->list);
	site->listed = false;
	site->refusal_ends_ms = 0;
	while (eb_map_next(&site->stores, &cursor))
		((struct opened *)cursor.value)->checked = false;
}

static void unlist(struct eb_namespace_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (strcmp(list->items[i].name, name) != 0)
			continue;
		eb_settings_clear(&list->items[i].settings);
		list->items[i] = list->items[--list->count];
		return;
	}
}

void eb_site_refresh(const struct eb_ctx *ctx, struct eb_site *site, const char *name)
{
	struct opened *opened = eb_map_get(&site->stores, eb_span_text(name));
	struct eb_store_config config = { .prefix = site->prefix, .namespace_name = name };
	struct eb_namespace_info info = { 0 };

	if (opened)
		opened->checked = false;
	if (!site->listed)
		return;
	unlist(&site->list, name);
	snprintf(info.name, sizeof(info.name), "%s", name);
	info.status = eb_namespace_get(ctx, site->etcd, &config, &info.settings, NULL);
	if (info.status == 0 || info.status == EB_E_CORRUPT || info.status == EB_E_TOO_NEW)
		EB_PUSH(site->list.items, site->list.count, info);
	else if (info.status != -ENOENT)
		eb_site_forget(site);
}

int64_t eb_site_trim(struct eb_site *site, const struct eb_store *kept)
{
	for (;;) {
		const struct opened *oldest = NULL;
		struct eb_span name = { 0 };

		for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&site->stores, &cursor);) {
			const struct opened *each = cursor.value;

			if (each->store != kept && (!oldest || each->used_ms < oldest->used_ms)) {
				oldest = each;
				name = cursor.key;
			}
		}
		if (!oldest)
			return 0;

		int64_t left_ms = oldest->used_ms + IDLE_MS - eb_monotonic_ms();

		if (left_ms > 0 && site->stores.count <= OPEN_MAX)
			return left_ms;
		close_opened(eb_map_remove(&site->stores, name));
	}
}

static int reopen(const struct eb_ctx *ctx, struct eb_site *site, const char *name,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	struct opened *known = eb_map_get(&site->stores, eb_span_text(name));
	struct eb_store_config config = site->config;
	struct eb_keyring keyring = eb_home_keyring(site->home);
	struct opened opened = { .checked = true };

	keyring.any_plain = true;
	config.namespace_name = name;

	int r = eb_namespace_get(ctx, site->etcd, &config, &settings, err);

	if (r < 0 && r != -ENOENT)
		return r;
	if (r == 0 && known &&
	    eb_namespace_has_id(known->store->ns,
				eb_span_of(settings.store_id, EB_STORE_ID_SIZE))) {
		known->checked = true;
		return 0;
	}
	close_opened(eb_map_remove(&site->stores, eb_span_text(name)));
	if (r == 0)
		r = eb_keyring_open(ctx, site->etcd, &keyring, config, &settings, &opened.store,
				    err);
	if (r == 0)
		eb_map_put(&site->stores, eb_span_text(name), eb_memdup(&opened, sizeof(opened)));
	return r;
}

int eb_site_store(const struct eb_ctx *ctx, struct eb_site *site, const char *name,
		  struct eb_store **store, struct eb_error *err)
{
	struct opened *opened = eb_map_get(&site->stores, eb_span_text(name));
	int r = opened && opened->checked ? 0 : reopen(ctx, site, name, err);

	opened = eb_map_get(&site->stores, eb_span_text(name));
	if (opened)
		opened->used_ms = eb_monotonic_ms();
	*store = r == 0 && opened ? opened->store : NULL;
	return r;
}

int eb_site_create(const struct eb_ctx *ctx, struct eb_site *site, const char *name,
		   const char *key_file, struct eb_error *err)
{
	struct eb_settings settings = eb_settings_default();
	struct eb_store_config config = site->config;

	config.namespace_name = name;
	config.key_file = key_file;

	int r = eb_namespace_create(ctx, site->etcd, &config, &settings, err);

	return r == -EEXIST ? 0 : r;
}

const char *eb_site_key_of(const struct eb_site *site, const char *name)
{
	const struct opened *opened = eb_map_get(&site->stores, eb_span_text(name));

	return opened ? opened->store->ns->config.key_file : NULL;
}
