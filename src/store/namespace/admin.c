#include "store/namespace/admin.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"
#include "chunk/cipher.h"
#include "store/format/record_other.h"
#include "store/format/sealed.h"
#include "store/namespace/clock.h"
#include "store/namespace/key_wrap.h"

static const char *name_of(const struct eb_store_config *config)
{
	return config->namespace_name ? config->namespace_name : EB_DEFAULT_NAMESPACE;
}

static int keyspace_of(const struct eb_store_config *config, struct eb_keyspace *keys,
		       struct eb_error *err)
{
	int r = eb_namespace_check_name(name_of(config), err);

	return r < 0 ? r : eb_keyspace_make(config->prefix, name_of(config), keys, err);
}

static int no_such_namespace(const struct eb_store_config *config, struct eb_error *err)
{
	return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_NAMESPACE, "there is no namespace %s",
			       name_of(config));
}

/* On success the reply's first result is the settings key. */
static int fetch_settings(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			  const struct eb_store_config *config, struct eb_keyspace *keys,
			  struct eb_reply **reply, struct eb_error *err)
{
	int r = keyspace_of(config, keys, err);

	if (r < 0)
		return r;
	r = eb_etcd_get(ctx, etcd, (struct eb_get){ .key = eb_key(keys, EB_AREA_SETTINGS).text },
			reply, err);
	return r == 0 && !eb_reply_kv(*reply, 0) ? no_such_namespace(config, err) : r;
}

int eb_namespace_decode(const struct eb_store_config *config, const struct eb_kv *kv,
			struct eb_settings *settings, struct eb_error *err)
{
	*settings = (struct eb_settings){ 0 };
	if (!kv)
		return no_such_namespace(config, err);

	int r = eb_settings_decode(kv->value, settings, err);

	if (r < 0)
		return eb_error_wrap(err, r, "namespace %s", name_of(config));
	settings->revision = kv->mod_revision;
	return 0;
}

int eb_namespace_read(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		      const struct eb_store_config *config, struct eb_settings *settings,
		      uint64_t *cluster_id, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_keyspace keys;
	int r = fetch_settings(ctx, etcd, config, &keys, &reply, err);

	*settings = (struct eb_settings){ 0 };
	if (r < 0)
		return r;
	*cluster_id = reply->cluster_id;
	return eb_namespace_decode(config, eb_reply_kv(reply, 0), settings, err);
}

int eb_namespace_get(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		     const struct eb_store_config *config, struct eb_settings *settings,
		     struct eb_error *err)
{
	uint64_t cluster_id = 0;

	return eb_namespace_read(ctx, etcd, config, settings, &cluster_id, err);
}

/* Adds the settings to `txn`, to replace those that were read. Returns 1 if someone else got in
 * first. A resent copy knows its own work by the value.
 *
 * Writing them upgrades the format. Every change compares the settings, so from then on an older
 * release changes nothing. It could not release a lock either, so none may be held. */
static int write_settings(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			  const struct eb_keyspace *keys, struct eb_txn *txn,
			  const struct eb_settings *settings, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(keys, EB_AREA_SETTINGS);
	int r = eb_settings_check(settings, err);

	if (r < 0)
		return r;
	eb_settings_encode(settings, &record);
	eb_txn_if_revision(txn, key.text, settings->revision);
	eb_txn_put(txn, key.text, eb_buf_span(&record), 0);
	eb_txn_else_get(txn, (struct eb_get){ .key = key.text });
	if (settings->format < EB_FORMAT)
		eb_txn_if_prefix(txn, eb_key(keys, EB_AREA_LOCK).text, EB_CREATE_REVISION, EB_EQUAL,
				 0);
	r = eb_etcd_txn(ctx, etcd, txn, &reply, err);
	if (r < 0 || reply->succeeded)
		return r;

	const struct eb_kv *current = eb_reply_kv(reply, 0);

	if (current && current->mod_revision == settings->revision)
		return eb_error_advise(
			err, -EBUSY, EB_REMEDY_END_OLD_LOCKS,
			"an older etcdblob holds a lock in this namespace, which must "
			"be upgraded to format %d before it is changed",
			EB_FORMAT);
	return current && eb_span_equal(current->value, eb_buf_span(&record)) ? 0 : 1;
}

int eb_namespace_create(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			const struct eb_store_config *config, const struct eb_settings *settings,
			struct eb_error *err)
{
	EB_AUTO(eb_cipher_free)
	struct eb_cipher *cipher = config->key_file ? eb_cipher_generate() : NULL;
	EB_CLEANUP(eb_settings_clear) struct eb_settings made = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_keyspace keys;
	struct eb_entry top = eb_entry_new(S_IFDIR);
	const struct eb_name top_name = { 0 };
	int r = keyspace_of(config, &keys, err);

	eb_settings_copy(&made, settings);
	eb_buf_clear(&made.wrapped_key);
	eb_random_bytes(made.store_id, sizeof(made.store_id));
	made.key_fingerprint[0] = '\0';
	made.created_ns = eb_wall_ns();
	made.revision = 0;
	made.format = EB_FORMAT;
	if (r == 0 && cipher)
		r = eb_settings_wrap_key(&made, name_of(config), cipher, config->key_file, err);
	if (r < 0)
		return r;
	keys.coding.cipher = cipher;
	top.inode = top.directory = EB_ROOT_DIRECTORY;
	top.mode = S_IFDIR | 0755;
	eb_put_entry(&keys, &txn, &top_name, &top);
	eb_put_place(&keys, &txn, EB_ROOT_DIRECTORY, &top_name);
	r = write_settings(ctx, etcd, &keys, &txn, &made, err);
	if (r == 0)
		eb_namespace_index(ctx, etcd, config, true);
	return r > 0 ? eb_error_advise(err, -EEXIST, EB_REMEDY_CHANGE_NAMESPACE,
				       "namespace %s exists", name_of(config))
		     : r;
}

int eb_namespace_edit(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		      const struct eb_store_config *config, eb_settings_editor *edit, void *context,
		      struct eb_error *err)
{
	struct eb_keyspace keys;
	int r = keyspace_of(config, &keys, err);

	if (r < 0)
		return r;
	do {
		EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
		EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

		r = eb_namespace_get(ctx, etcd, config, &settings, err);
		if (r < 0)
			return r;

		enum eb_codec codec = settings.codec;

		r = edit(&settings, context, err);
		if (r != 0)
			return EB_MIN(r, 0);
		if (settings.codec != codec)
			return eb_error_set(err, -EINVAL,
					    "a namespace's codec cannot change; make another "
					    "namespace and copy the files");
		/* New settings may ask for less history, and an upgrade leaves records to split. An
		 * empty schedule makes a collection due. */
		eb_txn_put(&txn, eb_key(&keys, EB_AREA_LAST_PASS).text, eb_span_text(""), 0);
		r = write_settings(ctx, etcd, &keys, &txn, &settings, err);
		if (r == 0 && settings.format < EB_FORMAT)
			eb_namespace_index(ctx, etcd, config, true);
	} while (r > 0);
	/* A shorter period then counts from now at the latest. */
	if (r == 0)
		eb_clock_tick(ctx, etcd, &keys);
	return r;
}

static int edit_nothing(struct eb_settings *settings, void *context, struct eb_error *err)
{
	(void)context;
	(void)err;
	return settings->format == EB_FORMAT;
}

int eb_namespace_upgrade(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			 const struct eb_store_config *config, struct eb_error *err)
{
	return eb_namespace_edit(ctx, etcd, config, edit_nothing, NULL, err);
}

int eb_namespace_remove(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			const struct eb_store_config *config, bool force, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *found = NULL;
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_keyspace keys;
	int r = fetch_settings(ctx, etcd, config, &keys, &found, err);

	if (r < 0)
		return r;

	const struct eb_kv *settings = eb_reply_kv(found, 0);

	eb_txn_if(&txn, settings->key, EB_CREATE_REVISION, EB_EQUAL, settings->create_revision);
	if (!force)
		eb_txn_if_prefix(&txn,
				 eb_key_in_directory(&keys, EB_AREA_ENTRY, EB_ROOT_DIRECTORY).text,
				 EB_CREATE_REVISION, EB_EQUAL, 0);
	eb_txn_delete_prefix(&txn, keys.root);
	eb_txn_else_get(&txn, (struct eb_get){ .key = settings->key });
	r = eb_etcd_txn(ctx, etcd, &txn, &reply, err);
	if (r == 0 && reply->succeeded)
		eb_namespace_index(ctx, etcd, config, false);
	if (r < 0 || reply->succeeded)
		return r;

	const struct eb_kv *current = eb_reply_kv(reply, 0);

	if (!current || current->create_revision != settings->create_revision)
		return 0;
	return eb_error_set(err, -ENOTEMPTY, "namespace %s is not empty", name_of(config));
}
