#include "store/namespace/namespace.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/map.h"
#include "chunk/cipher.h"
#include "store/format/record_other.h"
#include "store/namespace/admin.h"
#include "store/namespace/key_wrap.h"

#define MARKS_PAGE 4096

/* Which marks were last downloaded. */
struct marks_version {
	int64_t count; /* -1: more have been put since */
	int64_t revision;
	uint64_t epoch; /* of the client */
};

struct eb_namespace_state {
	struct eb_cipher *cipher;
	pthread_mutex_t mutex; /* guards what follows */
	struct eb_settings settings;
	uint64_t ring_epoch;   /* of the client, when the ring was read */
	struct eb_map damaged; /* a set of chunk ids */
	struct marks_version marks;
	bool has_marks; /* at the last lookup */
};

static struct eb_store_config complete_config(const struct eb_store_config *given)
{
	struct eb_store_config config = *given;

	config.prefix = eb_strdup(given->prefix ? given->prefix : EB_DEFAULT_PREFIX);
	config.namespace_name =
		eb_strdup(given->namespace_name ? given->namespace_name : EB_DEFAULT_NAMESPACE);
	config.key_file = eb_strdup(given->key_file);
	config.first_use.path = NULL;
	config.inherited_locks = eb_strdup(given->inherited_locks);
	if (config.cache_bytes == 0)
		config.cache_bytes = EB_DEFAULT_CACHE_BYTES;
	if (config.lease_seconds <= 0)
		config.lease_seconds = EB_DEFAULT_LEASE_SECONDS;
	return config;
}

int eb_namespace_new(struct eb_etcd *etcd, const struct eb_store_config *config,
		     struct eb_namespace **out, struct eb_error *err)
{
	EB_AUTO(eb_namespace_free) struct eb_namespace *ns = EB_NEW(struct eb_namespace);

	ns->etcd = etcd;
	ns->config = complete_config(config);
	ns->state = EB_NEW(struct eb_namespace_state);
	ns->state->settings.incomplete = true;
	pthread_mutex_init(&ns->state->mutex, NULL);

	int r = eb_namespace_check_name(ns->config.namespace_name, err);

	if (r == 0)
		r = eb_keyspace_make(ns->config.prefix, ns->config.namespace_name, &ns->keys, err);
	if (r == 0)
		*out = EB_TAKE(ns);
	return r;
}

static int refresh_ring(void *context, struct eb_error *err)
{
	struct eb_namespace *ns = context;
	int64_t revision = 0;

	return eb_revision_now(EB_CTX_DETACHED(eb_etcd_timeout_ms(ns->etcd)), ns, &revision, err);
}

int eb_namespace_open(const struct eb_ctx *ctx, struct eb_namespace *ns,
		      const struct eb_reply *first, struct eb_error *err)
{
	const struct eb_store_config *config = &ns->config;
	struct eb_settings *settings = &ns->state->settings;
	int r = eb_namespace_decode(config, eb_reply_kv(first, 0), settings, err);

	ns->cluster_id = first->cluster_id;
	if (r == -ENOENT && config->create && !config->read_only) {
		struct eb_settings defaults = eb_settings_default();

		r = eb_nothing_changed(
			ctx, eb_namespace_create(ctx, ns->etcd, config, &defaults, err), err);
		if (r == 0 || r == -EEXIST)
			r = eb_namespace_read(ctx, ns->etcd, config, settings, &ns->cluster_id,
					      err);
	}
	if (r < 0)
		return r;
	if (settings->incomplete)
		return eb_error_advise(err, EB_E_CORRUPT, EB_REMEDY_FINISH_RESTORE,
				       "namespace %s is an unfinished restore",
				       config->namespace_name);
	r = eb_settings_unwrap_key(settings, config->namespace_name, config->key_file,
				   &ns->state->cipher, err);
	ns->keys.coding =
		(struct eb_coding){ .codec = settings->codec, .cipher = ns->state->cipher };
	ns->state->ring_epoch = eb_etcd_epoch(ns->etcd);
	if (ns->state->cipher)
		eb_cipher_set_refresher(ns->state->cipher, refresh_ring, ns);
	return r;
}

void eb_namespace_free(struct eb_namespace *ns)
{
	if (!ns)
		return;
	eb_cipher_free(ns->state->cipher);
	eb_settings_clear(&ns->state->settings);
	eb_map_clear(&ns->state->damaged);
	pthread_mutex_destroy(&ns->state->mutex);
	free(ns->state);
	free((char *)ns->config.prefix);
	free((char *)ns->config.namespace_name);
	free((char *)ns->config.key_file);
	free((char *)ns->config.inherited_locks);
	free(ns);
}

struct eb_settings eb_namespace_settings(struct eb_namespace *ns)
{
	EB_LOCK_SCOPE(&ns->state->mutex);
	struct eb_settings settings = ns->state->settings;

	settings.labels = (struct eb_pairs){ 0 };
	settings.wrapped_key = (struct eb_buf){ 0 };
	return settings;
}

void eb_namespace_copy_settings(struct eb_namespace *ns, struct eb_settings *settings)
{
	EB_LOCK_SCOPE(&ns->state->mutex);

	eb_settings_copy(settings, &ns->state->settings);
}

bool eb_namespace_has_id(struct eb_namespace *ns, struct eb_span store_id)
{
	return eb_span_equal(store_id,
			     eb_span_of(eb_namespace_settings(ns).store_id, EB_STORE_ID_SIZE));
}

/* Hold the mutex, so that whoever sees the new settings seals with their ring. */
static int learn_ring(struct eb_namespace *ns, const struct eb_settings *settings,
		      struct eb_error *err)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = NULL;
	const char *name = ns->config.namespace_name;
	const char *path = ns->config.key_file;
	struct stat status;

	/* Opening a pipe again would wait for a writer. */
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
	    eb_settings_unwrap_key(settings, name, path, &cipher, NULL) < 0)
		return eb_error_set(err, -EKEYREJECTED,
				    "namespace %s was rekeyed; put key %s in %s, with mode 0600",
				    name, settings->key_fingerprint, path);
	if (!eb_cipher_update(ns->state->cipher, cipher, settings->revision))
		return eb_error_set(
			err, EB_E_CORRUPT,
			"the settings of namespace %s now hold another namespace's data "
			"key; put them back from an etcd snapshot, or restore a backup",
			name);
	ns->state->ring_epoch = eb_etcd_epoch(ns->etcd);
	return 0;
}

int eb_namespace_learn_settings(struct eb_namespace *ns, const struct eb_kv *kv,
				struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	EB_LOCK_SCOPE(&ns->state->mutex);

	if (kv && kv->mod_revision == ns->state->settings.revision)
		return 0;

	int r = kv ? eb_settings_decode(kv->value, &settings, err) : 0;

	if (r < 0)
		return eb_error_wrap(err, r, "namespace %s", ns->config.namespace_name);
	if (!kv || settings.incomplete ||
	    memcmp(settings.store_id, ns->state->settings.store_id, EB_STORE_ID_SIZE) != 0)
		return eb_error_set(err, EB_E_NAMESPACE_GONE,
				    "namespace %s was removed while in use; open or mount it again",
				    ns->config.namespace_name);
	if (!settings.wrapped_key.size != !ns->state->settings.wrapped_key.size)
		return eb_error_set(err, EB_E_CORRUPT,
				    "the settings of namespace %s have %s a wrapped key, which no "
				    "etcdblob does; put them back from an etcd snapshot, or "
				    "restore a backup",
				    ns->config.namespace_name,
				    settings.wrapped_key.size ? "gained" : "lost");
	settings.revision = kv->mod_revision;
	if (ns->state->cipher && !eb_span_equal(eb_buf_span(&settings.wrapped_key),
						eb_buf_span(&ns->state->settings.wrapped_key))) {
		/* Unless etcd was restored, another thread's later read has overtaken this one. */
		if (settings.revision < ns->state->settings.revision &&
		    ns->state->ring_epoch == eb_etcd_epoch(ns->etcd))
			return 0;
		r = learn_ring(ns, &settings, err);
		if (r < 0)
			return r;
	}
	eb_settings_clear(&ns->state->settings);
	eb_settings_copy(&ns->state->settings, &settings);
	return 0;
}

int eb_revision_now(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t *revision,
		    struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&ns->keys, EB_AREA_SETTINGS);
	int r = eb_etcd_get(ctx, ns->etcd, (struct eb_get){ .key = key.text }, &reply, err);

	if (r < 0)
		return r;
	*revision = reply->revision;
	return eb_namespace_learn_settings(ns, eb_reply_kv(reply, 0), err);
}

void eb_namespace_learn_damage(struct eb_namespace *ns, int64_t count)
{
	EB_LOCK_SCOPE(&ns->state->mutex);

	ns->state->has_marks = count > 0;
}

void eb_namespace_add_damage(struct eb_namespace *ns, struct eb_span id, bool marked)
{
	EB_LOCK_SCOPE(&ns->state->mutex);

	eb_map_put(&ns->state->damaged, id, NULL);
	if (marked)
		ns->state->marks.count = -1;
}

struct download {
	const struct eb_keyspace *keys;
	struct eb_map ids;
	struct marks_version version;
};

static int take_mark(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct download *download = context;
	const char *text = eb_key_within(download->keys, EB_AREA_DAMAGED, kv->key);
	struct eb_id id;

	(void)err;
	download->version.count++;
	if (text && eb_id_parse(text, &id))
		eb_map_put(&download->ids, eb_id_span(&id), NULL);
	return 0;
}

static int download_marks(const struct eb_ctx *ctx, struct eb_namespace *ns, struct eb_error *err)
{
	struct download download = { .keys = &ns->keys, .version.epoch = eb_etcd_epoch(ns->etcd) };
	int r = eb_etcd_scan(ctx, ns->etcd, eb_key(&ns->keys, EB_AREA_DAMAGED).text, MARKS_PAGE,
			     &download.version.revision, take_mark, &download, err);
	EB_LOCK_SCOPE(&ns->state->mutex);

	eb_map_clear(r == 0 ? &ns->state->damaged : &download.ids);
	if (r == 0) {
		ns->state->damaged = download.ids;
		ns->state->marks = download.version;
	}
	return r;
}

static bool may_have_marks(struct eb_namespace *ns, struct marks_version *known)
{
	EB_LOCK_SCOPE(&ns->state->mutex);

	*known = ns->state->marks;
	return ns->state->has_marks || known->count != 0;
}

int eb_namespace_read_damage(const struct eb_ctx *ctx, struct eb_namespace *ns,
			     struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct marks_version known;

	if (!may_have_marks(ns, &known))
		return 0;

	struct eb_key area = eb_key(&ns->keys, EB_AREA_DAMAGED);

	/* The compare sees a new mark, and the count one that is gone. */
	eb_txn_if_prefix(&txn, area.text, EB_MOD_REVISION, EB_LESS, known.revision + 1);
	eb_txn_get(&txn, (struct eb_get){ .key = area.text, .prefix = true, .count_only = true });

	int r = eb_etcd_txn(ctx, ns->etcd, &txn, &reply, err);

	if (r < 0 || (reply->succeeded && reply->results[0].count == known.count &&
		      known.epoch == eb_etcd_epoch(ns->etcd)))
		return r;
	r = download_marks(ctx, ns, err);
	return r == EB_E_COMPACTED ? download_marks(ctx, ns, err) : r;
}

bool eb_namespace_has_damage(struct eb_namespace *ns)
{
	return may_have_marks(ns, &(struct marks_version){ 0 });
}

bool eb_namespace_is_damaged(struct eb_namespace *ns, const struct eb_id *id)
{
	EB_LOCK_SCOPE(&ns->state->mutex);

	return eb_map_has(&ns->state->damaged, eb_id_span(id));
}

int eb_namespace_require_writable(const struct eb_namespace *ns, struct eb_error *err)
{
	if (ns->config.read_only)
		return eb_error_set(err, -EROFS, "namespace %s is open read-only",
				    ns->config.namespace_name);
	return 0;
}
