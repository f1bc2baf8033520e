#include "backup/status.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backup/elapsed.h"
#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "proto/backup.pb-c.h"
#include "store/format/protobuf.h"
#include "store/format/sealed.h"
#include "store/namespace/session.h"
#include "store/space/quota.h"

/* Holds the time, and is not sealed. */
#define AREA_SKIPPED EB_AREA_UPKEEP "backup-skipped"

#define RECORD_BYTES_MAX (64 * EB_KIB)
#define RECORD_MS 10000
#define GRACE_MAX_MS INT64_C(3600000)

#define READ_TEXT(field, array) eb_field_to_text(field, array, sizeof(array))
#define SET_TEXT(array, text) snprintf(array, sizeof(array), "%s", text)

static bool decode_series(const Etcdblob__BackupSeries *message, struct eb_backup_series *series)
{
	if (!message)
		return true;
	series->success_ns = message->success_time;
	series->success_elapsed = message->success_elapsed;
	series->error_ns = message->error_time;
	series->failing = message->failing;
	return series->success_ns >= 0 && READ_TEXT(message->error, series->error);
}

static bool decode_results(const Etcdblob__BackupStatus *message, struct eb_backup_status *status)
{
	status->size = message->size;
	status->scheduled_elapsed = message->scheduled_elapsed;
	status->scheduled_ns = message->scheduled_time;
	return status->scheduled_ns >= 0 && decode_series(message->all, &status->all) &&
	       decode_series(message->scheduled, &status->scheduled) &&
	       READ_TEXT(message->name, status->name.text) &&
	       READ_TEXT(message->location, status->location);
}

bool eb_backup_status_decode(struct eb_span bytes, uint64_t store, struct eb_backup_status *status)
{
	EB_AUTO_MESSAGE Etcdblob__BackupStatus *message =
		eb_message_unpack(&etcdblob__backup_status__descriptor, bytes, RECORD_BYTES_MAX);

	*status = (struct eb_backup_status){ 0 };
	if (bytes.size == 0)
		return true;
	if (!message || message->interval_ms < 0)
		return false;
	status->restored = message->store != store;
	status->restored_from = status->restored ? message->store : 0;
	status->interval_ms = message->interval_ms;
	if (READ_TEXT(message->s3_config, status->s3_config) &&
	    READ_TEXT(message->scheduled_destination, status->scheduled_destination) &&
	    (status->restored || decode_results(message, status)))
		return true;
	*status = (struct eb_backup_status){ 0 };
	return false;
}

static Etcdblob__BackupSeries encode_series(const struct eb_backup_series *series)
{
	Etcdblob__BackupSeries message = ETCDBLOB__BACKUP_SERIES__INIT;

	message.success_time = series->success_ns;
	message.success_elapsed = series->success_elapsed;
	message.error_time = series->error_ns;
	message.error = eb_field_of_text(series->error);
	message.failing = series->failing;
	return message;
}

static void encode(const struct eb_backup_status *status, uint64_t store, struct eb_buf *out)
{
	Etcdblob__BackupStatus message = ETCDBLOB__BACKUP_STATUS__INIT;
	Etcdblob__BackupSeries all = encode_series(&status->all);
	Etcdblob__BackupSeries scheduled = encode_series(&status->scheduled);

	message.store = store;
	message.all = &all;
	message.name = eb_field_of_text(status->name.text);
	message.location = eb_field_of_text(status->location);
	message.size = status->size;
	message.s3_config = eb_field_of_text(status->s3_config);
	message.scheduled = &scheduled;
	message.scheduled_destination = eb_field_of_text(status->scheduled_destination);
	message.interval_ms = status->interval_ms;
	message.scheduled_elapsed = status->scheduled_elapsed;
	message.scheduled_time = status->scheduled_ns;
	eb_message_pack(&message.base, out);
}

/* Gives the record's revision too, even with EB_E_CORRUPT; that is 0 if there is no record. */
static int read_status(const struct eb_ctx *ctx, struct eb_store *store,
		       struct eb_backup_status *status, int64_t *revision, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	struct eb_key key = eb_key(&store->ns->keys, EB_AREA_BACKUP_STATUS);
	int r = eb_etcd_get(ctx, store->ns->etcd, (struct eb_get){ .key = key.text }, &reply, err);
	const struct eb_kv *kv = r == 0 ? eb_reply_kv(reply, 0) : NULL;

	*status = (struct eb_backup_status){ 0 };
	*revision = kv ? kv->mod_revision : 0;
	if (kv &&
	    (eb_value_open(&store->ns->keys, kv, &record, NULL) < 0 ||
	     !eb_backup_status_decode(eb_buf_span(&record), eb_backup_store_of(store), status)))
		return eb_error_set(
			err, EB_E_CORRUPT,
			"the record of backups is damaged; the next backup replaces it");
	return r;
}

int eb_backup_status_read(const struct eb_ctx *ctx, struct eb_store *store,
			  struct eb_backup_status *status, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&store->ns->keys, AREA_SKIPPED);
	uint64_t time_ns = 0;
	int r = read_status(ctx, store, status, &(int64_t){ 0 }, err);

	if (r == 0)
		r = eb_etcd_get(ctx, store->ns->etcd, (struct eb_get){ .key = key.text }, &reply,
				err);
	if (r != 0 || !eb_reply_kv(reply, 0))
		return r;

	struct eb_span value = eb_reply_kv(reply, 0)->value;
	EB_CLEANUP(eb_buf_clear) struct eb_buf text = { 0 };

	eb_buf_append(&text, value.data, value.size);
	if (!eb_key_parse_number(eb_buf_text(&text), &time_ns) || time_ns == 0 ||
	    time_ns > INT64_MAX)
		time_ns = (uint64_t)eb_wall_ns();
	status->skipped = status->scheduled.failing = true;
	status->scheduled.error_ns = (int64_t)time_ns;
	SET_TEXT(status->scheduled.error,
		 eb_store_encrypted(store) ? "an agent that makes backups has no key for this "
					     "namespace; give it the key with --other-key-file"
					   : "an agent that makes backups has keys, and this "
					     "namespace is plain; give it --plain-namespace");
	return 0;
}

void eb_backup_status_record_skip(const struct eb_ctx *ctx, struct eb_etcd *etcd,
				  const struct eb_store_config *config)
{
	EB_AUTO(eb_namespace_free) struct eb_namespace *ns = NULL;
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO_FREE char *now = eb_format("%016" PRIx64, (uint64_t)eb_wall_ns());

	if (eb_namespace_new(etcd, config, &ns, NULL) < 0)
		return;

	struct eb_key key = eb_key(&ns->keys, AREA_SKIPPED);

	if (eb_etcd_get(ctx, etcd, (struct eb_get){ .key = key.text }, &reply, NULL) < 0 ||
	    eb_reply_kv(reply, 0))
		return;

	struct eb_space *space = eb_space_new(ns);

	eb_txn_if_exists(&txn, eb_key(&ns->keys, EB_AREA_SETTINGS).text);
	eb_txn_put(&txn, key.text, eb_span_text(now), 0);
	if (eb_quota_fits_record(ctx, space))
		eb_etcd_txn(ctx, etcd, &txn, NULL, NULL);
	eb_space_free(space);
}

static void extend(struct eb_backup_series *series, const struct eb_backup_event *event)
{
	if (event->error) {
		series->error_ns = event->time_ns;
		SET_TEXT(series->error, event->error);
		series->failing = true;
	} else if (event->name) {
		series->success_ns = event->time_ns;
		series->success_elapsed = event->elapsed;
		series->failing = false;
	}
}

static void apply(struct eb_backup_status *status, const struct eb_backup_event *event)
{
	bool same_destination = strncmp(status->scheduled_destination, event->destination,
					EB_BACKUP_TEXT_MAX - 1) == 0;

	extend(&status->all, event);
	if (event->s3_config)
		SET_TEXT(status->s3_config, event->s3_config);
	if (event->name) {
		SET_TEXT(status->name.text, event->name);
		SET_TEXT(status->location, event->location);
		status->size = event->size;
	}
	if (event->interval_ms > 0) {
		status->interval_ms = event->interval_ms;
		SET_TEXT(status->scheduled_destination, event->destination);
		if (event->name || !same_destination) {
			status->scheduled_ns = event->name ? event->time_ns : 0;
			status->scheduled_elapsed = event->elapsed;
		}
	}
	if (event->interval_ms > 0 || (same_destination && event->name))
		extend(&status->scheduled, event);
}

static void reset(struct eb_backup_status *status)
{
	status->all = (struct eb_backup_series){ .success_ns = status->all.success_ns,
						 .success_elapsed = status->all.success_elapsed };
	status->scheduled = (struct eb_backup_series){ 0 };
	status->scheduled_destination[0] = '\0';
	status->interval_ms = status->scheduled_ns = 0;
}

struct change {
	struct eb_store *store;
	const struct eb_backup_event *event; /* NULL: a reset */
};

static int plan_change(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	const struct change *change = context;
	struct eb_key key = eb_key(&mutation->ns->keys, EB_AREA_BACKUP_STATUS);
	struct eb_backup_status status;
	int64_t revision = 0;
	int r = read_status(mutation->ctx, change->store, &status, &revision, err);

	if (r < 0 && r != EB_E_CORRUPT)
		return r;
	if (change->event)
		apply(&status, change->event);
	else
		reset(&status);
	if (!change->event || change->event->interval_ms > 0)
		eb_txn_delete(&mutation->txn, eb_key(&mutation->ns->keys, AREA_SKIPPED).text);
	encode(&status, eb_backup_store_of(change->store), &record);
	eb_txn_if_revision(&mutation->txn, key.text, revision);
	eb_value_put(&mutation->ns->keys, &mutation->txn, key.text, eb_buf_span(&record), 0);
	return 0;
}

/* Works in a store that was opened read-only, but never raises etcd's space alarm. */
static int mutate(const struct eb_ctx *ctx, struct eb_meta *meta, eb_planner *plan, void *context,
		  int64_t *revision, struct eb_error *err)
{
	if (!eb_quota_fits_record(ctx, meta->space))
		return eb_error_set(err, -ENOSPC, "etcd is full, or does not answer");
	return eb_mutate_bookkeeping(ctx, meta, plan, context, revision, err);
}

bool eb_backup_status_record(const struct eb_ctx *ctx, struct eb_store *store,
			     const struct eb_backup_event *event)
{
	struct eb_error why = { 0 };
	int r = mutate(EB_CTX_WITH_TIMEOUT(ctx, RECORD_MS), store->meta, plan_change,
		       &(struct change){ store, event }, NULL, &why);

	if (r < 0)
		eb_log(EB_LOG_WARNING, "this is not recorded for 'etcdblob backup status': %s",
		       eb_error_message(&why).text);
	return r == 0;
}

int eb_backup_status_reset(const struct eb_ctx *ctx, struct eb_store *store, struct eb_error *err)
{
	return mutate(ctx, store->meta, plan_change, &(struct change){ store, NULL }, NULL, err);
}

enum eb_backup_health eb_backup_health(const struct eb_backup_status *status, int64_t now_ns,
				       int64_t elapsed, int64_t max_age_ms)
{
	const struct eb_backup_series *last =
		status->scheduled.success_ns ? &status->scheduled : &status->all;
	int64_t last_ns = last->success_ns;
	/* Whole seconds may be up to one too many. */
	int64_t counted_ms = eb_elapsed_ms(last->success_elapsed, elapsed) - 1000;
	int64_t age_ms = EB_MAX((now_ns - last_ns) / EB_NS_PER_MS, counted_ms);
	int64_t interval_ms = status->interval_ms;

	if (status->all.failing || status->scheduled.failing)
		return EB_BACKUP_FAILING;
	if (last_ns == 0)
		return EB_BACKUP_NONE;
	if (max_age_ms > 0)
		return age_ms > max_age_ms ? EB_BACKUP_OVERDUE : EB_BACKUP_OK;
	return interval_ms > 0 && age_ms - EB_MIN(interval_ms, GRACE_MAX_MS) > interval_ms
		       ? EB_BACKUP_OVERDUE
		       : EB_BACKUP_OK;
}

int eb_lineage_read(const struct eb_ctx *ctx, struct eb_store *store, struct eb_lineage *lineage,
		    struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&store->ns->keys, EB_AREA_LINEAGE);
	int r = eb_etcd_get(ctx, store->ns->etcd, (struct eb_get){ .key = key.text }, &reply, err);
	const struct eb_kv *kv = r == 0 ? eb_reply_kv(reply, 0) : NULL;

	eb_lineage_decode(kv ? kv->value : eb_span_text(""), lineage);
	return r;
}

static int plan_lineage(struct eb_mutation *mutation, void *record, struct eb_error *err)
{
	(void)err;
	eb_txn_put(&mutation->txn, eb_key(&mutation->ns->keys, EB_AREA_LINEAGE).text,
		   eb_buf_span(record), 0);
	return 0;
}

int eb_lineage_write(const struct eb_ctx *ctx, struct eb_store *store,
		     const struct eb_lineage *lineage, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };

	eb_lineage_encode(lineage, &record);
	return mutate(EB_CTX_WITH_TIMEOUT(ctx, RECORD_MS), store->meta, plan_lineage, &record, NULL,
		      err);
}

static int plan_lock(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&mutation->ns->keys, EB_AREA_BACKUP_LOCK);
	int64_t lease = 0;
	int r = eb_plan_lease(mutation, &lease, err);

	(void)context;
	if (r == 0)
		r = eb_etcd_get(mutation->ctx, mutation->ns->etcd,
				(struct eb_get){ .key = key.text }, &reply, err);
	if (r < 0)
		return r;

	/* One on our own lease was left by a try whose outcome we never learned. */
	const struct eb_kv *kv = eb_reply_kv(reply, 0);

	if (kv && kv->lease != lease)
		return eb_error_set(err, EB_E_LOCKED, "another agent is making a backup");
	eb_txn_if_revision(&mutation->txn, key.text, kv ? kv->mod_revision : 0);
	eb_txn_put(&mutation->txn, key.text, eb_span_text(""), lease);
	return 0;
}

int eb_backup_lock_take(const struct eb_ctx *ctx, struct eb_meta *meta, int64_t *lock,
			struct eb_error *err)
{
	return mutate(ctx, meta, plan_lock, NULL, lock, err);
}

struct lock {
	struct eb_meta *meta;
	int64_t revision;
};

static int delete_lock(const struct eb_ctx *ctx, const void *argument, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	const struct lock *lock = argument;
	struct eb_key key = eb_key(&lock->meta->ns->keys, EB_AREA_BACKUP_LOCK);

	eb_txn_if_revision(&txn, key.text, lock->revision);
	eb_txn_delete(&txn, key.text);
	return eb_etcd_txn(ctx, lock->meta->ns->etcd, &txn, NULL, err);
}

void eb_backup_lock_release(struct eb_meta *meta, int64_t lock)
{
	eb_session_retry(meta->ns->session, delete_lock, &(struct lock){ meta, lock },
			 sizeof(struct lock));
}
