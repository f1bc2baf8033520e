#include "backup/restore_target.h"

#include <errno.h>
#include <string.h>

#include "backup/dump_keys.h"
#include "store/format/record_other.h"

int eb_restore_target_init(const struct eb_ctx *ctx, struct eb_restore_target *target,
			   struct eb_etcd *etcd, const struct eb_store_config *config,
			   struct eb_error *err)
{
	int r = eb_namespace_new(etcd, config, &target->ns, err);

	target->ctx = ctx;
	target->space = eb_space_new(target->ns);
	return r;
}

void eb_restore_target_clear(struct eb_restore_target *target)
{
	eb_txn_clear(&target->batch);
	eb_space_free(target->space);
	eb_namespace_free(target->ns);
	eb_settings_clear(&target->settings);
}

static int overtaken(const struct eb_restore_target *target, struct eb_error *err)
{
	return eb_error_set(err, EB_E_CONFLICT,
			    "another restore or change took over namespace %s, so this one stopped",
			    target->ns->config.namespace_name);
}

static int occupied(const struct eb_restore_target *target, const char *what, struct eb_error *err)
{
	return eb_error_set(err, -EEXIST,
			    "namespace %s %s; restore into another with --namespace, or remove it "
			    "first with 'etcdblob ns rm'",
			    target->ns->config.namespace_name, what);
}

static void require_ours(const struct eb_restore_target *target, struct eb_txn *txn)
{
	eb_txn_if_revision(txn, eb_key(&target->ns->keys, EB_AREA_SETTINGS).text,
			   target->settings.revision);
}

void eb_restore_send(struct eb_restore_target *target)
{
	require_ours(target, &target->batch);
	target->call = eb_etcd_txn_start(target->ctx, target->ns->etcd, &target->batch);
	eb_txn_clear(&target->batch);
}

int eb_restore_wait(struct eb_restore_target *target, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	if (!target->call)
		return 0;
	int r = eb_call_finish(target->ctx, EB_TAKE(target->call), &reply, err);

	return r < 0 || reply->succeeded ? r : overtaken(target, err);
}

/* R3. A finished namespace may have been relabelled since, so the bytes need not be the same. */
static bool shows_our_put(const struct eb_restore_target *target, const struct eb_kv *kv)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings found = { 0 };

	return kv && eb_settings_decode(kv->value, &found, NULL) == 0 &&
	       found.incomplete == target->settings.incomplete &&
	       memcmp(found.store_id, target->settings.store_id, EB_STORE_ID_SIZE) == 0;
}

static int put_settings_if(struct eb_restore_target *target, struct eb_txn *txn,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&target->ns->keys, EB_AREA_SETTINGS);

	eb_settings_encode(&target->settings, &record);
	eb_txn_put(txn, key.text, eb_buf_span(&record), 0);
	eb_txn_else_get(txn, (struct eb_get){ .key = key.text });

	int r = eb_etcd_txn(target->ctx, target->ns->etcd, txn, &reply, err);

	if (r < 0)
		return r;
	if (!reply->succeeded && !shows_our_put(target, eb_reply_kv(reply, 0)))
		return overtaken(target, err);
	target->settings.revision =
		reply->succeeded ? reply->revision : eb_reply_kv(reply, 0)->mod_revision;
	return 0;
}

int eb_restore_put_settings(struct eb_restore_target *target, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	require_ours(target, &txn);
	return put_settings_if(target, &txn, err);
}

static int send_deletions(struct eb_restore_target *target, struct eb_error *err)
{
	if (eb_txn_has_writes(&target->batch))
		eb_restore_send(target);
	return eb_restore_wait(target, err);
}

static int delete_record(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct eb_restore_target *target = context;

	eb_txn_delete(&target->batch, kv->key);
	return eb_txn_ops(&target->batch) < EB_TXN_MAX_OPS ? 0 : send_deletions(target, err);
}

int eb_restore_empty(struct eb_restore_target *target, struct eb_error *err)
{
	static const char *const areas[] = {
		EB_AREA_ENTRY, EB_AREA_HISTORY, EB_AREA_PLACE,	EB_AREA_TOUCHED,    EB_AREA_DATA,
		EB_AREA_STAMP, EB_AREA_DAMAGED, EB_AREA_UPKEEP, EB_AREA_GENERATION, EB_AREA_LAST,
	};

	eb_txn_clear(&target->batch);
	for (size_t i = 0; i < EB_COUNT(areas); i++)
		eb_txn_delete_prefix(&target->batch, eb_key(&target->ns->keys, areas[i]).text);

	int r = send_deletions(target, err);

	if (r == 0)
		r = eb_dump_each_record(target->ctx, target->ns, 0, delete_record, target, err);
	return r < 0 ? r : send_deletions(target, err);
}

static int refuse_foreign_key(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	const struct eb_restore_target *target = context;

	return eb_error_set(err, -EEXIST,
			    "there is no namespace %s, yet etcd has the key %s; check --prefix, or "
			    "restore into another with --namespace",
			    target->ns->config.namespace_name, kv->key);
}

/* Checks that nobody would lose anything, and adds compares that keep that true. */
static int require_unused(struct eb_restore_target *target, struct eb_txn *txn,
			  struct eb_error *err)
{
	const struct eb_keyspace *keys = &target->ns->keys;
	const struct {
		struct eb_key prefix;
		const char *meaning;
	} uses[] = {
		{ eb_key_in_directory(keys, EB_AREA_ENTRY, EB_ROOT_DIRECTORY), "is not empty" },
		{ eb_key(keys, EB_AREA_HISTORY), "is not empty: it has removed files' history" },
		{ eb_key(keys, EB_AREA_LOCK), "is in use: it has a lock" },
		{ eb_key(keys, EB_AREA_CLAIM), "is in use: a file is being made in it" },
	};
	EB_CLEANUP(eb_txn_clear) struct eb_txn counts = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	for (size_t i = 0; i < EB_COUNT(uses); i++) {
		const char *prefix = uses[i].prefix.text;

		eb_txn_get(&counts,
			   (struct eb_get){ .key = prefix, .prefix = true, .count_only = true });
		eb_txn_if_prefix(txn, prefix, EB_CREATE_REVISION, EB_EQUAL, 0);
	}

	int r = eb_etcd_txn(target->ctx, target->ns->etcd, &counts, &reply, err);

	for (size_t i = 0; r == 0 && i < EB_COUNT(uses); i++)
		if (reply->results[i].count > 0)
			return occupied(target, uses[i].meaning, err);
	return r;
}

int eb_restore_claim(struct eb_restore_target *target, bool write, struct eb_error *err)
{
	EB_CLEANUP(eb_settings_clear) struct eb_settings old = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&target->ns->keys, EB_AREA_SETTINGS);
	int r = eb_etcd_get(target->ctx, target->ns->etcd, (struct eb_get){ .key = key.text },
			    &reply, err);

	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(reply, 0);

	if (!kv)
		r = eb_dump_each_record(target->ctx, target->ns, reply->revision,
					refuse_foreign_key, target, err);
	else if (eb_settings_decode(kv->value, &old, NULL) < 0)
		r = occupied(target, "has settings that this etcdblob cannot read", err);
	else if (!old.incomplete)
		r = require_unused(target, &txn, err);
	if (r < 0 || !write)
		return r;
	if (old.wrapped_key.size > 0 && !old.incomplete && target->settings.wrapped_key.size == 0)
		return occupied(target, "is encrypted, and this backup is not", err);

	eb_txn_if_revision(&txn, key.text, kv ? kv->mod_revision : 0);
	r = put_settings_if(target, &txn, err);
	if (r == 0)
		r = eb_restore_empty(target, err);
	return r < 0 ? r : eb_restore_put_settings(target, err); /* R2 */
}
