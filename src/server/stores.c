#include "server/stores.h"

#include <errno.h>
#include <string.h>

#include "base/system.h"
#include "store/space/auto_gc.h"
#include "store/tree/lock.h"
#include "store/tree/path.h"

/* Each store has its own threads and cache, so few are kept once nobody uses them. */
#define CACHE_BYTES (8 * EB_MIB)
enum {
	KEPT_STORES = 8
};

struct slot {
	struct eb_store *store;
	uint8_t store_id[EB_STORE_ID_SIZE];
	size_t borrowers;
	int64_t borrowed_ms;
};

struct eb_stores {
	struct eb_etcd *etcd;
	struct eb_store_config config;
	struct eb_keyring keyring;
	pthread_mutex_t mutex;
	struct slot *slots; /* mutex */
	size_t count;	    /* mutex */
};

struct eb_stores *eb_stores_new(struct eb_etcd *etcd, const struct eb_store_config *config,
				const struct eb_keyring *keyring)
{
	struct eb_stores *stores = EB_NEW(struct eb_stores);

	stores->etcd = etcd;
	stores->config = *config;
	stores->keyring = *keyring;
	stores->config.cache_bytes = CACHE_BYTES;
	stores->config.pins_late = true;
	pthread_mutex_init(&stores->mutex, NULL);
	return stores;
}

void eb_stores_free(struct eb_stores *stores)
{
	if (!stores)
		return;
	for (size_t i = 0; i < stores->count; i++)
		eb_store_close(stores->slots[i].store);
	pthread_mutex_destroy(&stores->mutex);
	free(stores->slots);
	free(stores);
}

static struct eb_store_config config_of(const struct eb_stores *stores, const char *namespace_name)
{
	struct eb_store_config config = stores->config;

	config.namespace_name = namespace_name;
	return config;
}

/* Lends the open store of this id. If there is none, `fresh` becomes it, unless that is NULL. */
static struct eb_store *lend(struct eb_stores *stores, const char *namespace_name,
			     const uint8_t *store_id, struct eb_store *fresh)
{
	EB_LOCK_SCOPE(&stores->mutex);
	size_t i = 0;

	while (i < stores->count &&
	       (memcmp(stores->slots[i].store_id, store_id, EB_STORE_ID_SIZE) != 0 ||
		strcmp(eb_store_namespace(stores->slots[i].store), namespace_name) != 0))
		i++;
	if (i == stores->count) {
		if (!fresh)
			return NULL;
		EB_PUSH(stores->slots, stores->count, (struct slot){ .store = fresh });
		memcpy(stores->slots[i].store_id, store_id, EB_STORE_ID_SIZE);
	}
	stores->slots[i].borrowers++;
	stores->slots[i].borrowed_ms = eb_monotonic_ms();
	return stores->slots[i].store;
}

struct eb_store *eb_stores_borrow_open(struct eb_stores *stores, const char *namespace_name)
{
	EB_LOCK_SCOPE(&stores->mutex);
	struct slot *latest = NULL;

	for (size_t i = 0; i < stores->count; i++) {
		struct slot *slot = &stores->slots[i];

		if (strcmp(eb_store_namespace(slot->store), namespace_name) == 0 &&
		    (!latest || slot->borrowed_ms >= latest->borrowed_ms))
			latest = slot;
	}
	if (!latest)
		return NULL;
	latest->borrowers++;
	latest->borrowed_ms = eb_monotonic_ms();
	return latest->store;
}

int eb_stores_borrow_for(const struct eb_ctx *ctx, struct eb_stores *stores,
			 const char *namespace_name, struct eb_first_use use, bool create,
			 struct eb_store **store, struct eb_error *err)
{
	struct eb_store *open = eb_path_first_name(use.path, &(struct eb_name){ 0 })
					? eb_stores_borrow_open(stores, namespace_name)
					: NULL;

	if (open && use.writes)
		eb_store_expect_write(open);

	int r = open ? eb_path_read_ahead(ctx, open->meta, use.path, err) : -ENOENT;

	if (r == 0) {
		*store = open;
		return 0;
	}
	if (open)
		eb_stores_give_back(ctx, stores, open);
	return eb_unanswered(r) ? r
				: eb_stores_borrow(ctx, stores, namespace_name, create, store, err);
}

int eb_stores_borrow(const struct eb_ctx *ctx, struct eb_stores *stores, const char *namespace_name,
		     bool create, struct eb_store **store, struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	struct eb_store_config config = config_of(stores, namespace_name);
	struct eb_store *fresh = NULL;

	/* Read each time, since the namespace may have been removed and made again. */
	int r = eb_namespace_get(ctx, stores->etcd, &config, &settings, err);

	if (r < 0 && !(r == -ENOENT && create))
		return r;
	*store = r == 0 && !settings.incomplete
			 ? lend(stores, namespace_name, settings.store_id, NULL)
			 : NULL;
	if (*store)
		return 0;

	config.create = create;
	r = eb_keyring_open(ctx, stores->etcd, &stores->keyring, config, r == 0 ? &settings : NULL,
			    &fresh, err);
	if (r < 0)
		return r;
	*store = lend(stores, namespace_name, eb_namespace_settings(fresh->ns).store_id, fresh);
	if (*store != fresh)
		eb_store_close(fresh);
	return 0;
}

/* Returns a store that is no longer kept, for closing outside the mutex. */
static struct eb_store *take_back(struct eb_stores *stores, const struct eb_store *store)
{
	EB_LOCK_SCOPE(&stores->mutex);
	struct slot *oldest = NULL;

	for (size_t i = 0; i < stores->count; i++) {
		struct slot *slot = &stores->slots[i];

		if (slot->store == store)
			slot->borrowers--;
		if (slot->borrowers == 0 && (!oldest || slot->borrowed_ms < oldest->borrowed_ms))
			oldest = slot;
	}
	if (!oldest || stores->count <= KEPT_STORES)
		return NULL;

	struct eb_store *surplus = oldest->store;

	*oldest = stores->slots[--stores->count];
	return surplus;
}

void eb_stores_give_back(const struct eb_ctx *ctx, struct eb_stores *stores, struct eb_store *store)
{
	EB_AUTO(eb_store_close) struct eb_store *surplus = take_back(stores, store);

	/* Its saves may have left garbage that no background pass has yet seen. */
	if (surplus)
		(void)eb_collect_if_due(ctx, surplus->space, NULL);
}

void eb_stores_each(const struct eb_ctx *ctx, struct eb_stores *stores,
		    void (*visit)(const struct eb_ctx *ctx, struct eb_store *store, void *context),
		    void *context)
{
	for (size_t i = 0;; i++) {
		struct eb_store *store = NULL;

		pthread_mutex_lock(&stores->mutex);
		if (i < stores->count) {
			stores->slots[i].borrowers++;
			store = stores->slots[i].store;
		}
		pthread_mutex_unlock(&stores->mutex);
		if (!store)
			return;
		visit(ctx, store, context);
		eb_stores_give_back(ctx, stores, store);
	}
}

int eb_stores_list(const struct eb_ctx *ctx, struct eb_stores *stores,
		   struct eb_namespace_list *list, struct eb_error *err)
{
	return eb_namespace_list(ctx, stores->etcd, stores->config.prefix, list, err);
}

static bool has_lock(const struct eb_ctx *ctx, struct eb_stores *stores, const char *namespace_name,
		     const char *id)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	struct eb_store *store = NULL;

	if (eb_stores_borrow(ctx, stores, namespace_name, false, &store, NULL) < 0)
		return false;
	(void)eb_locks_list(ctx, store->meta, NULL, &locks, NULL);
	eb_stores_give_back(ctx, stores, store);
	for (size_t i = 0; i < locks.count; i++)
		if (locks.items[i].kind == EB_LOCK_TOTAL && strcmp(locks.items[i].id, id) == 0)
			return true;
	return false;
}

bool eb_stores_have_lock(const struct eb_ctx *ctx, struct eb_stores *stores,
			 const char *likely_namespace, const char *id)
{
	EB_CLEANUP(eb_namespace_list_clear) struct eb_namespace_list list = { 0 };
	bool found = has_lock(ctx, stores, likely_namespace, id);

	if (!found)
		(void)eb_stores_list(ctx, stores, &list, NULL);
	for (size_t i = 0; i < list.count && !found; i++)
		found = strcmp(list.items[i].name, likely_namespace) != 0 &&
			has_lock(ctx, stores, list.items[i].name, id);
	return found;
}

int eb_stores_probe(const struct eb_ctx *ctx, struct eb_stores *stores, const char *namespace_name,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	const struct eb_store_config config = config_of(stores, namespace_name);
	int r = eb_namespace_get(ctx, stores->etcd, &config, &settings, err);

	return r == -ENOENT ? 0 : r;
}
