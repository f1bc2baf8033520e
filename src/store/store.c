#include "store/store.h"

#include <errno.h>
#include <string.h>

#include "chunk/cipher.h"
#include "store/format/record_other.h"
#include "store/internal.h"
#include "store/namespace/admin.h"
#include "store/namespace/key_wrap.h"
#include "store/txn/name_cache.h"

/* Workers also wait for etcd, so there are a few more of them than cores. */
#define WAITING_WORKERS 3
#define WORKERS_MAX 12

static struct eb_store_config complete_config(const struct eb_store_config *given)
{
	struct eb_store_config config = *given;

	config.prefix = eb_strdup(given->prefix ? given->prefix : EB_DEFAULT_PREFIX);
	config.namespace_name =
		eb_strdup(given->namespace_name ? given->namespace_name : EB_DEFAULT_NAMESPACE);
	config.key_file = eb_strdup(given->key_file);
	if (config.cache_bytes == 0)
		config.cache_bytes = EB_DEFAULT_CACHE_BYTES;
	if (config.lease_seconds <= 0)
		config.lease_seconds = EB_DEFAULT_LEASE_SECONDS;
	return config;
}

static int read_settings(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err)
{
	const struct eb_store_config *config = &store->config;
	int r = eb_namespace_read(ctx, store->etcd, config, &store->settings, &store->cluster_id,
				  err);

	if (r == -ENOENT && config->create && !config->read_only) {
		struct eb_settings defaults = eb_settings_default();

		r = eb_nothing_changed(
			ctx, eb_namespace_create(ctx, store->etcd, config, &defaults, err), err);
		if (r == 0 || r == -EEXIST)
			r = eb_namespace_read(ctx, store->etcd, config, &store->settings,
					      &store->cluster_id, err);
	}
	if (r == 0 && store->settings.incomplete)
		return eb_error_advise(err, EB_E_CORRUPT, EB_REMEDY_FINISH_RESTORE,
				       "namespace %s is an unfinished restore",
				       config->namespace_name);
	return r;
}

struct eb_store *eb_store_new(struct eb_etcd *etcd, const struct eb_store_config *config)
{
	struct eb_store *store = EB_NEW(struct eb_store);

	store->etcd = etcd;
	store->config = complete_config(config);
	store->workers = EB_MIN(eb_cpu_count() + WAITING_WORKERS, WORKERS_MAX);
	store->pool = eb_pool_new(store->workers);
	store->session = eb_session_new(store);
	store->cache = eb_cache_new(store->config.cache_bytes);
	store->recent = eb_recent_new();
	pthread_mutex_init(&store->mutex, NULL);
	return store;
}

int eb_store_open(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		  const struct eb_store_config *config, struct eb_store **out, struct eb_error *err)
{
	EB_AUTO(eb_store_close) struct eb_store *store = eb_store_new(etcd, config);

	config = &store->config;

	int r = eb_root_make(config->prefix, config->namespace_name, &store->root, err);

	if (r == 0)
		r = read_settings(ctx, store, err);
	if (r == 0)
		r = eb_settings_unwrap_key(&store->settings, config->namespace_name,
					   config->key_file, &store->cipher, err);
	if (r < 0)
		return r;
	store->coding = (struct eb_coding){ store->settings.codec, store->cipher };
	store->space = eb_space_new(store);
	*out = EB_TAKE(store);
	return 0;
}

void eb_store_close(struct eb_store *store)
{
	if (!store)
		return;
	atomic_store(&store->closing, true);
	eb_pool_free(store->pool);
	eb_session_free(store->session);
	if (store->space)
		eb_space_free(store->space);
	eb_cache_free(store->cache);
	eb_recent_free(store->recent);
	eb_cipher_free(store->cipher);
	eb_settings_clear(&store->settings);
	eb_map_clear(&store->damaged);
	pthread_mutex_destroy(&store->mutex);
	free((char *)store->config.prefix);
	free((char *)store->config.namespace_name);
	free((char *)store->config.key_file);
	free(store);
}

const char *eb_store_namespace(const struct eb_store *store)
{
	return store->config.namespace_name;
}

bool eb_store_encrypted(const struct eb_store *store)
{
	return store->cipher != NULL;
}

uint64_t eb_store_cluster_id(const struct eb_store *store)
{
	return store->cluster_id;
}

void eb_store_set_timeout(struct eb_store *store, int64_t timeout_ms)
{
	eb_etcd_set_timeout(store->etcd, timeout_ms);
}

int64_t eb_store_timeout_ms(const struct eb_store *store)
{
	return eb_etcd_timeout_ms(store->etcd);
}

void eb_store_settings(struct eb_store *store, struct eb_settings *settings)
{
	EB_GUARD(&store->mutex);

	eb_settings_copy(settings, &store->settings);
}

bool eb_store_is_namespace(struct eb_store *store, const struct eb_settings *settings)
{
	EB_GUARD(&store->mutex);

	return memcmp(settings->store_id, store->settings.store_id, EB_STORE_ID_SIZE) == 0;
}

int64_t eb_store_settings_revision(struct eb_store *store)
{
	EB_GUARD(&store->mutex);

	return store->settings.revision;
}

int eb_store_learn_settings(struct eb_store *store, const struct eb_kv *kv, struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	EB_GUARD(&store->mutex);

	if (kv && kv->mod_revision == store->settings.revision)
		return 0;

	int r = kv ? eb_settings_decode(kv->value, &settings, err) : 0;

	if (r < 0)
		return eb_error_wrap(err, r, "namespace %s", store->config.namespace_name);
	if (!kv || settings.incomplete ||
	    memcmp(settings.store_id, store->settings.store_id, EB_STORE_ID_SIZE) != 0)
		return eb_error_set(err, EB_E_NAMESPACE_GONE,
				    "namespace %s was removed while in use; open or mount it again",
				    store->config.namespace_name);
	if (!settings.wrapped_key.size != !store->settings.wrapped_key.size)
		return eb_error_set(err, EB_E_CORRUPT,
				    "the settings of namespace %s have %s a wrapped key, which no "
				    "etcdblob does; put them back from an etcd snapshot, or "
				    "restore a backup",
				    store->config.namespace_name,
				    settings.wrapped_key.size ? "gained" : "lost");
	settings.revision = kv->mod_revision;
	eb_settings_clear(&store->settings);
	eb_settings_copy(&store->settings, &settings);
	return 0;
}

void eb_store_learn_damage(struct eb_store *store, const struct eb_result *marks)
{
	EB_GUARD(&store->mutex);

	eb_map_clear(&store->damaged);
	for (size_t i = 0; i < marks->kv_count; i++) {
		const char *text = eb_key_within(&store->root, EB_AREA_DAMAGED, marks->kvs[i].key);
		struct eb_id id;

		if (text && eb_id_parse(text, &id))
			eb_map_put(&store->damaged, eb_id_span(&id), NULL);
	}
}

bool eb_store_is_damaged(struct eb_store *store, const struct eb_id *id)
{
	EB_GUARD(&store->mutex);

	return eb_map_has(&store->damaged, eb_id_span(id));
}

int eb_store_require_writable(const struct eb_store *store, struct eb_error *err)
{
	if (store->config.read_only)
		return eb_error_set(err, -EROFS, "namespace %s is open read-only",
				    store->config.namespace_name);
	return 0;
}
