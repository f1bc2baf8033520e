#include "backup/restore.h"

#include <errno.h>
#include <string.h>

#include "backup/dump_check.h"
#include "backup/restore_target.h"
#include "base/log.h"
#include "base/system.h"
#include "chunk/cipher.h"
#include "store/format/record_other.h"
#include "store/namespace/key_wrap.h"
#include "store/space/admission.h"
#include "store/space/quota.h"
#include "sync/pause.h"

#define REQUEST_BYTES (768 * EB_KIB)
#define CLEAN_UP_MS 3000

struct eb_restore {
	struct eb_cipher *cipher;
	struct eb_dump_check check;

	struct eb_restore_target target; /* with no namespace: only checking */
	uint64_t limit_bytes; /* the namespace's, which counts only once it is complete */
	bool filling;
	bool paused_sync;
};

int eb_restore_check_target(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			    const struct eb_store_config *config, struct eb_error *err)
{
	EB_CLEANUP(eb_restore_target_clear) struct eb_restore_target target = { 0 };
	int r = eb_restore_target_init(ctx, &target, etcd, config, err);

	return r < 0 ? r : eb_restore_claim(&target, false, err);
}

int eb_restore_check_space(const struct eb_ctx *ctx, struct eb_etcd *etcd,
			   const struct eb_store_config *config, uint64_t bytes,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_restore_target_clear) struct eb_restore_target target = { 0 };
	struct eb_quota_status quota;

	/* There the guard frees space as it goes. */
	if (config->private_cluster)
		return 0;

	int r = eb_restore_target_init(ctx, &target, etcd, config, err);

	if (r == 0)
		r = eb_restore_claim(&target, false, err);
	if (r == 0)
		r = eb_quota_read(ctx, target.space, true, &quota, err);
	if (r != 0 || bytes <= quota.headroom)
		return r;
	return eb_error_set(
		err, -ENOSPC,
		"the backup needs %s, and etcd has room for %s under its quota of %s%s; "
		"raise the quota, or free space and run 'etcdblob gc --compact --defrag'",
		eb_text_size(bytes).text, eb_text_size(quota.headroom).text,
		eb_text_size(quota.quota).text,
		quota.quota_source == EB_QUOTA_ASSUMED ? " (assumed; see --quota)" : "");
}

/* Opens the data key if that can be done, and binds it to the new name. */
static int take_key(struct eb_restore *restore, struct eb_settings *settings,
		    const struct eb_store_config *config, const char *source_name,
		    struct eb_error *err)
{
	const char *name = config->namespace_name ? config->namespace_name : source_name;
	bool renamed = strcmp(name, source_name) != 0;

	if (settings->wrapped_key.size > 0 && !config->key_file && !renamed)
		return 0;
	if (settings->wrapped_key.size > 0 && !config->key_file)
		return eb_error_set(err, -ENOKEY,
				    "it is encrypted, and was made of namespace %s; to restore it "
				    "as %s, give its key (%s) with --key-file",
				    source_name, name, settings->key_fingerprint);

	int r = eb_settings_unwrap_key(settings, source_name, config->key_file, &restore->cipher,
				       err);

	restore->check = (struct eb_dump_check){ .cipher = restore->cipher, .totals.opened = true };
	if (r < 0 || !restore->cipher || !renamed)
		return r;
	return eb_settings_wrap_key(settings, name, restore->cipher, config->key_file, err);
}

static int claim(struct eb_restore *restore, const struct eb_settings *settings,
		 struct eb_error *err)
{
	struct eb_restore_target *target = &restore->target;

	eb_settings_copy(&target->settings, settings);
	eb_random_bytes(target->settings.store_id, EB_STORE_ID_SIZE);
	target->settings.incomplete = true;
	target->settings.limit_bytes = 0;
	restore->limit_bytes = settings->limit_bytes;

	int r = eb_restore_claim(target, false, err);

	if (r == 0 && !eb_quota_fits_record(target->ctx, target->space))
		r = eb_space_admit(target->ctx, target->space, 1, err);
	if (r == 0)
		r = eb_restore_claim(target, true, err);
	restore->filling = r == 0;
	return r;
}

int eb_restore_begin(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		     const struct eb_store_config *config, const char *source_name,
		     struct eb_span stored_settings, struct eb_restore **out, struct eb_error *err)
{
	EB_AUTO(eb_restore_free) struct eb_restore *restore = EB_NEW(struct eb_restore);
	EB_CLEANUP(eb_settings_clear) struct eb_settings settings = { 0 };
	int r = eb_settings_decode(stored_settings, &settings, err);

	if (r == EB_E_CORRUPT ||
	    (r == 0 && (settings.incomplete || eb_settings_check(&settings, NULL) < 0)))
		return eb_error_set(err, EB_E_CORRUPT, "its settings are not a namespace's");
	if (r == 0)
		r = take_key(restore, &settings, config, source_name, err);
	if (r == 0 && etcd) {
		struct eb_store_config named = *config;

		named.namespace_name = named.namespace_name ? named.namespace_name : source_name;
		r = eb_restore_target_init(ctx, &restore->target, etcd, &named, err);
		if (r == 0)
			r = claim(restore, &settings, err);
	}
	if (r == 0)
		*out = EB_TAKE(restore);
	return r;
}

static int send_batch(struct eb_restore_target *target, struct eb_error *err)
{
	int r = eb_restore_wait(target, err);

	if (r < 0 || !eb_txn_has_writes(&target->batch))
		return r;
	r = eb_space_admit(target->ctx, target->space, eb_txn_bytes(&target->batch), err);
	if (r == 0)
		eb_restore_send(target);
	return r;
}

/* For up to two more puts, of this many bytes. */
static int flush_if_full(struct eb_restore_target *target, size_t bytes, struct eb_error *err)
{
	bool fits = eb_txn_ops(&target->batch) + 2 <= EB_TXN_MAX_OPS &&
		    eb_txn_bytes(&target->batch) + bytes <= REQUEST_BYTES;

	return fits ? 0 : send_batch(target, err);
}

static int take_record(const char *key, struct eb_span value, void *context, struct eb_error *err)
{
	struct eb_restore *restore = context;
	int r = eb_dump_check_record(&restore->check, key, value, err);

	if (r < 0 || !restore->target.ns)
		return r;
	r = flush_if_full(&restore->target, value.size, err);
	if (r == 0 && !restore->paused_sync && eb_pause_needed_for(key)) {
		eb_pause_put(&restore->target.ns->keys, &restore->target.batch);
		restore->paused_sync = true;
	}
	if (r == 0)
		eb_txn_put(&restore->target.batch, eb_key(&restore->target.ns->keys, key).text,
			   value, 0);
	return r;
}

static int take_chunk(const struct eb_id *id, struct eb_span stored, void *context,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf stamp = { 0 };
	struct eb_restore *restore = context;
	int r = eb_dump_check_chunk(&restore->check, id, stored, err);

	if (r < 0 || !restore->target.ns)
		return r;
	r = flush_if_full(&restore->target, stored.size, err);
	if (r < 0)
		return r;

	const struct eb_keyspace *keys = &restore->target.ns->keys;

	eb_stamp_encode(stored.size, &stamp);
	eb_txn_put(&restore->target.batch, eb_key_chunk(keys, EB_AREA_DATA, id).text, stored, 0);
	eb_txn_put(&restore->target.batch, eb_key_chunk(keys, EB_AREA_STAMP, id).text,
		   eb_buf_span(&stamp), 0);
	return 0;
}

struct eb_dump_sink eb_restore_sink(struct eb_restore *restore)
{
	return (struct eb_dump_sink){ take_record, take_chunk, restore };
}

int eb_restore_put_lineage(struct eb_restore *restore, const struct eb_lineage *lineage,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	struct eb_restore_target *target = &restore->target;

	eb_lineage_encode(lineage, &record);

	int r = flush_if_full(target, record.size, err);

	if (r == 0)
		eb_txn_put(&target->batch, eb_key(&target->ns->keys, EB_AREA_LINEAGE).text,
			   eb_buf_span(&record), 0);
	return r;
}

int eb_restore_finish(struct eb_restore *restore, struct eb_dump_totals *totals,
		      struct eb_error *err)
{
	struct eb_restore_target *target = &restore->target;
	int r = eb_dump_check_end(&restore->check, err);

	*totals = restore->check.totals;
	if (r < 0 || !target->ns)
		return r;
	r = send_batch(target, err);
	if (r == 0)
		r = eb_restore_wait(target, err);
	if (r < 0)
		return r;

	/* Even if no answer comes, this put may land: from here on nothing is deleted. */
	restore->filling = false;
	target->settings.incomplete = false;
	target->settings.limit_bytes = restore->limit_bytes;
	r = eb_restore_put_settings(target, err);
	if (r == 0 && restore->paused_sync)
		eb_log(EB_LOG_WARNING, "the restored sync rules are paused; check them with "
				       "'etcdblob sync status', "
				       "and start them with 'etcdblob sync resume'");
	return r;
}

static void delete_what_was_written(struct eb_restore *restore)
{
	struct eb_error why = { 0 };

	restore->target.ctx = EB_CTX_DETACHED(CLEAN_UP_MS);
	eb_restore_wait(&restore->target, NULL);
	if (eb_restore_empty(&restore->target, &why) < 0)
		eb_log(EB_LOG_DEBUG, "the unfinished restore stays: %s",
		       eb_error_message(&why).text);
}

void eb_restore_free(struct eb_restore *restore)
{
	if (!restore)
		return;
	if (restore->filling)
		delete_what_was_written(restore);
	eb_restore_target_clear(&restore->target);
	eb_dump_check_clear(&restore->check);
	eb_cipher_free(restore->cipher);
	free(restore);
}
