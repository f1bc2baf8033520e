#include "backup/status_record.h"

#include <errno.h>

#include "store/format/sealed.h"
#include "store/namespace/session.h"
#include "store/space/quota.h"

struct editing {
	eb_status_record_editor *edit;
	const void *context;
};

static int get_key(const struct eb_ctx *ctx, const struct eb_meta *meta, const char *area,
		   struct eb_reply **reply, struct eb_error *err)
{
	return eb_etcd_get(ctx, meta->ns->etcd,
			   (struct eb_get){ .key = eb_key(&meta->ns->keys, area).text }, reply,
			   err);
}

static int require_space(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_error *err)
{
	if (eb_quota_fits_record(ctx, meta->space))
		return 0;
	return eb_error_set(err, -ENOSPC, "etcd is full, or does not answer");
}

int eb_status_record_read(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_buf *record,
			  struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int r = get_key(ctx, meta, EB_AREA_BACKUP_STATUS, &reply, err);

	record->size = 0;
	if (r < 0 || !eb_reply_kv(reply, 0))
		return r;
	return eb_value_open(&meta->ns->keys, eb_reply_kv(reply, 0), record, err);
}

static int plan_edit(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	const struct editing *editing = context;
	struct eb_key key = eb_key(&mutation->ns->keys, EB_AREA_BACKUP_STATUS);
	int r = get_key(mutation->ctx, mutation->meta, EB_AREA_BACKUP_STATUS, &reply, err);

	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(reply, 0);

	if (kv && eb_value_open(&mutation->ns->keys, kv, &record, NULL) < 0)
		record.size = 0;
	editing->edit(&record, editing->context);
	eb_txn_if_revision(&mutation->txn, key.text, kv ? kv->mod_revision : 0);
	eb_value_put(&mutation->ns->keys, &mutation->txn, key.text, eb_buf_span(&record), 0);
	return 0;
}

int eb_status_record_edit(const struct eb_ctx *ctx, struct eb_meta *meta,
			  eb_status_record_editor *edit, const void *context, struct eb_error *err)
{
	struct editing editing = { edit, context };
	int r = require_space(ctx, meta, err);

	return r < 0 ? r : eb_mutate_bookkeeping(ctx, meta, plan_edit, &editing, NULL, err);
}

static int plan_lock(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&mutation->ns->keys, EB_AREA_BACKUP_LOCK);
	int64_t lease = 0;
	int r = eb_plan_lease(mutation, &lease, err);

	(void)context;
	if (r == 0)
		r = get_key(mutation->ctx, mutation->meta, EB_AREA_BACKUP_LOCK, &reply, err);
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
	int r = require_space(ctx, meta, err);

	return r < 0 ? r : eb_mutate_bookkeeping(ctx, meta, plan_lock, NULL, lock, err);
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
