#include "store/rekey.h"

#include <errno.h>
#include <string.h>

#include "chunk/cipher.h"
#include "store/format/record_other.h"
#include "store/format/sealed.h"
#include "store/namespace/admin.h"
#include "store/namespace/key_wrap.h"
#include "store/space/admission.h"
#include "store/space/compact.h"
#include "store/space/quota.h"
#include "store/space/stamps.h"

#define CHUNK_PAGE 8
#define RECORD_PAGE (EB_TXN_MAX_OPS - 1)
#define REQUEST_BYTES (768 * EB_KIB)
#define RACES_MAX 100

/* Where space is short already, this share of the quota is written between two compactions. */
#define SHORT_SHARE 64

struct rekey {
	const struct eb_ctx *ctx;
	const struct eb_store_config *config;
	const struct eb_rekey_options *options;
	struct eb_rekey_report *report;
	const char *name;
	struct eb_store *store;
	struct eb_settings walked_for;
	uint64_t budget; /* bytes of etcd's database that may be written without another look */
	bool has_written;
	uint64_t done;
	uint64_t total;
};

/* One transaction's worth of a page. */
struct batch {
	struct eb_txn txn;
	size_t seen;
	uint64_t resealed;
	uint64_t damaged;
	uint64_t chunk_bytes;
	uint64_t cost;
};

static void rekey_clear(struct rekey *rekey)
{
	eb_store_close(rekey->store);
	eb_settings_clear(&rekey->walked_for);
}

static void batch_clear(struct batch *batch)
{
	eb_txn_clear(&batch->txn);
}

/* K1 */
static int add_key(struct eb_settings *settings, void *context, struct eb_error *err)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = NULL;
	const struct rekey *rekey = context;
	const char *new_key_file = rekey->options->new_key_file;

	rekey->report->begun = false;
	if (settings->wrapped_key.size == 0)
		return eb_error_advise(err, -EKEYREJECTED, EB_REMEDY_ENCRYPT_NAMESPACE,
				       "namespace %s is not encrypted", rekey->name);
	if (settings->incomplete)
		return eb_error_advise(err, EB_E_CORRUPT, EB_REMEDY_FINISH_RESTORE,
				       "namespace %s is an unfinished restore", rekey->name);

	int r = eb_settings_unwrap_key(settings, rekey->name, new_key_file, &cipher, err);

	if (r != -EKEYREJECTED)
		return r < 0 ? r : 1;
	r = eb_settings_unwrap_key(settings, rekey->name, rekey->config->key_file, &cipher, err);
	if (r == 0)
		r = eb_cipher_add_key(cipher, err);
	if (r == 0)
		r = eb_settings_wrap_key(settings, rekey->name, cipher, new_key_file, err);
	rekey->report->begun = r == 0;
	return r;
}

/* K3 */
static int revoke_old_keys(struct eb_settings *settings, void *context, struct eb_error *err)
{
	EB_AUTO(eb_cipher_free) struct eb_cipher *cipher = NULL;
	const struct rekey *rekey = context;
	const char *new_key_file = rekey->options->new_key_file;
	int r = eb_settings_unwrap_key(settings, rekey->name, new_key_file, &cipher, err);

	if (r < 0 || !eb_cipher_is_rekeying(cipher))
		return r < 0 ? r : 1;
	if (!eb_span_equal(eb_buf_span(&settings->wrapped_key),
			   eb_buf_span(&rekey->walked_for.wrapped_key)))
		return eb_error_set(err, EB_E_CONFLICT, "another rekey has begun meanwhile");
	eb_cipher_revoke_old_keys(cipher);
	return eb_settings_wrap_key(settings, rekey->name, cipher, new_key_file, err);
}

/* What is rewritten takes its space twice until etcd is compacted. That must not make space short,
 * or the collector would drop history for it. `at_least` is for where it is short anyway. */
static int renew_budget(struct rekey *rekey, uint64_t at_least, struct eb_error *err)
{
	struct eb_quota_status quota;
	int r = eb_quota_read(rekey->ctx, rekey->store->space, true, &quota, err);

	if (r < 0)
		return r;

	uint64_t short_from = quota.quota - eb_quota_excess(quota.quota, quota.quota);

	rekey->budget = short_from - EB_MIN(short_from, quota.in_use);
	if (at_least > 0)
		rekey->budget = EB_MAX(rekey->budget, EB_MAX(at_least, quota.quota / SHORT_SHARE));
	rekey->budget = quota.alarm ? 0 : EB_MIN(rekey->budget, quota.headroom);
	return 0;
}

static int make_room(struct rekey *rekey, uint64_t cost, struct eb_error *err)
{
	bool may_compact = rekey->options->compact || rekey->config->private_cluster;
	int r = eb_ctx_sleep(rekey->ctx, rekey->has_written ? EB_LAG_TICKS * EB_LAG_TICK_MS : 0,
			     err);

	if (r == 0)
		r = renew_budget(rekey, rekey->has_written ? 0 : cost, err);
	if (r == 0 && rekey->budget < cost && may_compact) {
		r = eb_reclaim_compact(rekey->ctx, rekey->store->space, err);
		if (r == 0)
			r = renew_budget(rekey, cost, err);
	}
	if (r < 0 || rekey->budget >= cost)
		return r;
	if (may_compact)
		return eb_error_advise(err, -ENOSPC, EB_REMEDY_FREE_CLUSTER, "etcd is nearly full");
	return eb_error_set(
		err, -ENOSPC,
		"etcd has no room for more until it is compacted; wait for that, or add "
		"--compact");
}

static int add_to_batch(const struct eb_keyspace *keys, const struct eb_kv *kv, struct batch *batch,
			struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf value = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf stamp = { 0 };
	const char *id_text = eb_key_within(keys, EB_AREA_DATA, kv->key);
	struct eb_id id;
	bool is_chunk = id_text && eb_id_parse(id_text, &id);

	batch->seen++;
	batch->chunk_bytes += is_chunk ? kv->value.size : 0;
	if (!eb_sealed_with_old_key(keys->coding.cipher, kv->value))
		return 0;

	int r = is_chunk ? eb_chunk_reseal(keys->coding.cipher, &id, kv->value, &value, err)
			 : eb_value_reseal(keys, kv, &value, err);

	batch->damaged += r == EB_E_CORRUPT;
	if (r < 0)
		return r == EB_E_CORRUPT ? 0 : r;
	eb_txn_if_revision(&batch->txn, kv->key, kv->mod_revision);
	eb_txn_put(&batch->txn, kv->key, eb_buf_span(&value), kv->lease);
	if (is_chunk && value.size != kv->value.size) { /* format 1 did not pad it */
		eb_stamp_encode(value.size, &stamp);
		eb_txn_put(&batch->txn, eb_key_chunk(keys, EB_AREA_STAMP, &id).text,
			   eb_buf_span(&stamp), 0);
	}
	batch->resealed++;
	batch->cost +=
		is_chunk ? eb_cost_of_chunks(value.size).cluster
			 : eb_cost_of_records(strlen(kv->key) + value.size, EB_PRIORITY_CHANGE)
				   .cluster;
	return 0;
}

/* Returns 1 if someone else changed one of its keys first. */
static int send_batch(struct rekey *rekey, struct batch *batch, int64_t settings_revision,
		      struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_namespace *ns = rekey->store->ns;
	struct eb_key settings = eb_key(&ns->keys, EB_AREA_SETTINGS);
	int r = rekey->budget < batch->cost ? make_room(rekey, batch->cost, err) : 0;

	/* As bookkeeping, since a change may drop history to get in. Records count double. */
	if (r == 0)
		r = eb_space_admit_records(rekey->ctx, rekey->store->space, batch->cost / 2,
					   EB_PRIORITY_BOOKKEEPING, err);
	if (r < 0)
		return r;
	eb_txn_if_revision(&batch->txn, settings.text, settings_revision);
	eb_txn_else_get(&batch->txn, (struct eb_get){ .key = settings.text });
	r = eb_etcd_txn(rekey->ctx, ns->etcd, &batch->txn, &reply, err);
	if (r < 0)
		return r == EB_E_LEASE_LOST ? 1 : r;
	rekey->budget -= batch->cost;
	rekey->has_written = true;
	if (reply->succeeded)
		return 0;
	r = eb_namespace_learn_settings(ns, eb_reply_kv(reply, 0), err);
	return r < 0 ? r : 1;
}

/* Deals with as many of the keys as one request takes, and says how many. Returns as send_batch().
 */
static int reseal_some(struct rekey *rekey, const struct eb_kv *kvs, size_t count, size_t *seen,
		       struct eb_error *err)
{
	EB_CLEANUP(batch_clear) struct batch batch = { 0 };
	struct eb_namespace *ns = rekey->store->ns;
	int64_t settings_revision = eb_namespace_settings(ns).revision;
	int r = 0;

	while (r == 0 && batch.seen < count &&
	       (batch.resealed == 0 ||
		eb_txn_bytes(&batch.txn) + kvs[batch.seen].value.size <= REQUEST_BYTES))
		r = add_to_batch(&ns->keys, &kvs[batch.seen], &batch, err);
	if (r == 0 && batch.resealed > 0)
		r = send_batch(rekey, &batch, settings_revision, err);
	if (r != 0)
		return r;
	*seen = batch.seen;
	rekey->report->values += batch.resealed;
	rekey->report->damaged += batch.damaged;
	rekey->done += batch.chunk_bytes;
	if (rekey->options->progress)
		rekey->options->progress(EB_MIN(rekey->done, rekey->total), rekey->total,
					 rekey->options->context);
	return 0;
}

/* Moves `after` past what is done, and empties it at the end. Returns as send_batch(). */
static int reseal_page(struct rekey *rekey, struct eb_buf *after, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_namespace *ns = rekey->store->ns;
	struct eb_get get = { .key = ns->keys.root, .prefix = true, .after = eb_buf_text(after) };
	bool past_chunks = strcmp(get.after, eb_key(&ns->keys, EB_AREA_DATA "\xff").text) > 0;

	get.limit = past_chunks ? RECORD_PAGE : CHUNK_PAGE;

	int r = eb_etcd_get(rekey->ctx, ns->etcd, get, &reply, err);

	if (r < 0)
		return r;

	const struct eb_result *page = &reply->results[0];

	for (size_t at = 0, seen = 0; at < page->kv_count; at += seen) {
		r = reseal_some(rekey, page->kvs + at, page->kv_count - at, &seen, err);
		if (r != 0)
			return r;

		const char *last = page->kvs[at + seen - 1].key;
		/* Another program's key may go on past a NUL. */
		bool stuck = strcmp(last, eb_buf_text(after)) == 0;

		after->size = 0;
		eb_buf_printf(after, "%s%s", last, stuck ? "\x01" : "");
	}
	if (!page->more)
		after->size = 0;
	return 0;
}

/* K2. It takes every key, whatever its area, so that no kind of record is left out. */
static int walk(struct rekey *rekey, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf after = { 0 };
	int r = eb_stamps_total(rekey->ctx, rekey->store->ns, &rekey->total, err);

	eb_buf_printf(&after, "%s", rekey->store->ns->keys.root);
	for (unsigned races = 0; r >= 0 && after.size > 0;) {
		r = reseal_page(rekey, &after, err);
		races = r > 0 ? races + 1 : 0;
		if (races == RACES_MAX)
			return eb_error_set(err, EB_E_CONTENDED, "others kept changing it");
	}
	return r;
}

int eb_rekey(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_store_config *config,
	     const struct eb_rekey_options *options, struct eb_rekey_report *report,
	     struct eb_error *err)
{
	EB_CLEANUP(rekey_clear)
	struct rekey rekey = {
		.ctx = ctx,
		.config = config,
		.options = options,
		.report = report,
		.name = config->namespace_name ? config->namespace_name : EB_DEFAULT_NAMESPACE,
	};
	struct eb_store_config with_new_key = *config;

	*report = (struct eb_rekey_report){ 0 };
	with_new_key.key_file = options->new_key_file;
	with_new_key.create = false;

	int r = eb_namespace_edit(ctx, etcd, config, add_key, &rekey, err);

	if (r < 0)
		return r;
	r = eb_store_open(ctx, etcd, &with_new_key, &rekey.store, err);
	if (r == 0 && !eb_cipher_is_rekeying(rekey.store->ns->keys.coding.cipher))
		return 0;
	if (r == 0) {
		eb_namespace_copy_settings(rekey.store->ns, &rekey.walked_for);
		r = walk(&rekey, err);
	}
	if (r == 0)
		r = eb_namespace_edit(ctx, etcd, config, revoke_old_keys, &rekey, err);
	if (r < 0)
		return eb_error_wrap(err, r,
				     "namespace %s has the new key, but is not all re-encrypted "
				     "until this is run again",
				     rekey.name);
	return 0;
}
