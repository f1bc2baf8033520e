/* expire.c - each transaction here compares the revisions of the keys that it changes, so a second
 * or late copy of it fails, and none needs a receipt. */
#include "store/space/expire.h"

#include <errno.h>

#include "base/system.h"
#include "store/format/sealed.h"
#include "store/format/tags.h"
#include "store/space/quota.h"

#define RECORD_BATCH 30 /* up to four operations each */
#define KEY_BATCH 120
#define KEY_PAGE 1024

/* Under an etcd that is nearly full, each put is also a step towards its alarm. */
#define PUTS_PER_LOOK 30

struct expiring {
	const struct eb_ctx *ctx;
	struct eb_space *space;
	const struct eb_keyspace *keys;
	const struct eb_expiries *expiries;
	struct eb_collect_report *report;
	struct eb_txn txn; /* being built */
};

void eb_expiries_clear(struct eb_expiries *expiries)
{
	free(expiries->expired);
	free(expiries->outdated);
	free(expiries->dropped);
	free(expiries->sheddable);
	*expiries = (struct eb_expiries){ 0 };
}

static int shortest_lived_last(const void *a, const void *b)
{
	uint64_t first_ns = ((const struct eb_found_generation *)a)->lifetime_ns;
	uint64_t second_ns = ((const struct eb_found_generation *)b)->lifetime_ns;

	return (first_ns < second_ns) - (first_ns > second_ns);
}

void eb_expiries_shed(struct eb_expiries *expiries, uint64_t bytes)
{
	if (bytes > 0 && expiries->sheddable_count > 0)
		qsort(expiries->sheddable, expiries->sheddable_count, sizeof(*expiries->sheddable),
		      shortest_lived_last);
	for (uint64_t freed = 0; freed < bytes && expiries->sheddable_count > 0;) {
		struct eb_found_generation shed = expiries->sheddable[--expiries->sheddable_count];

		freed += shed.bytes;
		EB_PUSH(expiries->dropped, expiries->dropped_count, shed);
	}
}

/* Sends and clears the transaction. Returns 1 if it landed, and 0 if a compare failed. */
static int send_txn(struct expiring *expiring, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	eb_txn_if_revision(&expiring->txn, eb_key(expiring->keys, EB_AREA_SETTINGS).text,
			   expiring->expiries->settings_revision);

	int r = eb_etcd_txn(expiring->ctx, expiring->space->ns->etcd, &expiring->txn, &reply, err);

	eb_txn_clear(&expiring->txn);
	return r < 0 ? r : reply->succeeded;
}

static void plan_deletion(struct expiring *expiring, const struct eb_found_record *record,
			  bool may_put)
{
	const struct eb_keyspace *keys = expiring->keys;
	struct eb_key key = eb_key_name(keys, EB_AREA_HISTORY, &record->name);
	struct eb_txn *txn = &expiring->txn;

	eb_txn_if_revision(txn, key.text, record->revision);
	eb_txn_delete(txn, key.text);
	if (record->id)
		eb_txn_delete_prefix(
			txn, eb_key_in_directory(keys, EB_AREA_GENERATION, record->id).text);
	/* The record of a removed directory is the only way to the histories below it. */
	if (record->removed_directory)
		eb_txn_if_prefix(
			txn,
			eb_key_in_directory(keys, EB_AREA_HISTORY, record->removed_directory).text,
			EB_CREATE_REVISION, EB_EQUAL, 0);
	if (!may_put || record->revision <= expiring->expiries->retention.last_until)
		return;
	if (record->number)
		eb_put_last(keys, txn, EB_AREA_LAST_NUMBER, &record->name,
			    (struct eb_last){ .value = record->number });
	if (record->removed_directory)
		eb_put_last(keys, txn, EB_AREA_LAST_DIRECTORY, &record->name,
			    (struct eb_last){ .value = record->removed_directory });
}

static int delete_together(struct expiring *expiring, const struct eb_found_record *const *records,
			   size_t count, bool may_put, struct eb_error *err)
{
	for (size_t i = 0; i < count; i++)
		plan_deletion(expiring, records[i], may_put);

	int r = send_txn(expiring, err);

	if (r > 0)
		expiring->report->expired_names += count;
	return r;
}

/* Deletes those that it can, and puts NULL in their place. */
static int delete_batch(struct expiring *expiring, const struct eb_found_record **records,
			size_t count, struct eb_error *err)
{
	bool may_put = eb_quota_fits_record(expiring->ctx, expiring->space);
	int all = delete_together(expiring, records, count, may_put, err);

	for (size_t i = 0; i < count && all >= 0; i++) {
		int r = all == 0 && count > 1
				? delete_together(expiring, &records[i], 1, may_put, err)
				: all;

		if (r < 0)
			return r;
		if (r > 0)
			records[i] = NULL;
	}
	return EB_MIN(all, 0);
}

/* Each round frees the directories one level further up. */
static int delete_expired(struct expiring *expiring, bool directories, struct eb_error *err)
{
	const struct eb_expiries *expiries = expiring->expiries;
	EB_AUTO_FREE const struct eb_found_record **left =
		eb_alloc(expiries->expired_count + 1, sizeof(void *));
	size_t count = 0;

	for (size_t i = 0; i < expiries->expired_count; i++)
		if ((expiries->expired[i].removed_directory != 0) == directories)
			left[count++] = &expiries->expired[i];

	for (size_t before = SIZE_MAX; count > 0 && count < before;) {
		for (size_t at = 0; at < count; at += RECORD_BATCH) {
			int r = delete_batch(expiring, &left[at], EB_MIN(count - at, RECORD_BATCH),
					     err);

			if (r < 0)
				return r;
		}
		before = count;
		count = 0;
		for (size_t i = 0; i < before; i++)
			if (left[i])
				left[count++] = left[i];
	}
	return 0;
}

/* A batch in which anything has changed is left to the next pass. */
static int delete_dropped(struct expiring *expiring, struct eb_error *err)
{
	const struct eb_expiries *expiries = expiring->expiries;

	for (size_t at = 0; at < expiries->dropped_count; at += KEY_BATCH) {
		size_t count = EB_MIN(expiries->dropped_count - at, KEY_BATCH);

		for (size_t i = at; i < at + count; i++) {
			const struct eb_found_generation *dropped = &expiries->dropped[i];
			struct eb_key key = eb_key_generation(expiring->keys, dropped->history,
							      dropped->number);

			eb_txn_if(&expiring->txn, key.text, EB_MOD_REVISION, EB_LESS,
				  dropped->revision + 1);
			eb_txn_delete(&expiring->txn, key.text);
		}

		int r = send_txn(expiring, err);

		if (r < 0)
			return r;
		expiring->report->trimmed_generations += r > 0 ? count : 0;
	}
	return 0;
}

/* One step towards a record that holds only the newest generation. Returns 1 if more are needed. */
static int rewrite(struct expiring *expiring, const struct eb_found_record *record,
		   struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const struct eb_retention *retention = &expiring->expiries->retention;
	struct eb_namespace *ns = expiring->space->ns;
	struct eb_key key = eb_key_name(&ns->keys, EB_AREA_HISTORY, &record->name);
	size_t most = eb_namespace_settings(ns).format == EB_FORMAT ? KEY_BATCH : 0;
	int r = eb_etcd_get(expiring->ctx, ns->etcd, (struct eb_get){ .key = key.text }, &reply,
			    err);
	const struct eb_kv *kv = r == 0 ? eb_reply_kv(reply, 0) : NULL;

	if (kv)
		r = eb_open_history(&ns->keys, kv, &history, err);
	if (r < 0 || !kv)
		return r;

	size_t surplus = history.count;

	for (size_t i = history.count; retention->exactly && i > retention->keep; i--)
		if (!eb_is_tagged(&history, &history.generations[i - 1]))
			eb_history_drop(&history, i - 1);
	surplus -= history.count;
	if (record->lacks_removal && kv->mod_revision == record->revision)
		history.removed_ns = eb_wall_ns();
	eb_txn_if_revision(&expiring->txn, key.text, kv->mod_revision);
	eb_put_older(&ns->keys, &expiring->txn, &history, most);
	eb_put_history(&ns->keys, &expiring->txn, &record->name, &history);
	r = send_txn(expiring, err);
	if (r > 0)
		expiring->report->trimmed_generations += surplus;
	return r <= 0 ? r : most > 0 && history.count > 1;
}

static int rewrite_outdated(struct expiring *expiring, struct eb_error *err)
{
	size_t puts = 0;

	for (size_t i = 0; i < expiring->expiries->outdated_count;) {
		if (puts++ % PUTS_PER_LOOK == 0 &&
		    !eb_quota_has_headroom(expiring->ctx, expiring->space))
			return 0;

		int r = rewrite(expiring, &expiring->expiries->outdated[i], err);

		if (r < 0)
			return r == -ENOSPC ? 0 : r;
		if (r == 0)
			i++;
		else
			puts = 0;
	}
	return 0;
}

int eb_expire(const struct eb_ctx *ctx, struct eb_space *space, const struct eb_expiries *expiries,
	      struct eb_collect_report *report, struct eb_error *err)
{
	struct expiring expiring = { ctx, space, &space->ns->keys, expiries, report, { 0 } };
	int r = delete_expired(&expiring, false, err);

	if (r == 0)
		r = delete_expired(&expiring, true, err);
	if (r == 0)
		r = delete_dropped(&expiring, err);
	return r < 0 ? r : rewrite_outdated(&expiring, err);
}

static int delete_if_old(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct expiring *expiring = context;

	if (kv->mod_revision > expiring->expiries->retention.last_until)
		return 0;
	eb_txn_if(&expiring->txn, kv->key, EB_MOD_REVISION, EB_LESS, kv->mod_revision + 1);
	eb_txn_delete(&expiring->txn, kv->key);

	int r = eb_txn_ops(&expiring->txn) < KEY_BATCH ? 0 : send_txn(expiring, err);

	return EB_MIN(r, 0);
}

int eb_expire_last(const struct eb_ctx *ctx, struct eb_space *space,
		   const struct eb_expiries *expiries, struct eb_error *err)
{
	struct expiring expiring = { ctx, space, &space->ns->keys, expiries, NULL, { 0 } };
	int64_t revision = 0;

	if (expiries->retention.last_until == 0)
		return 0;

	int r = eb_etcd_scan(ctx, space->ns->etcd, eb_key(expiring.keys, EB_AREA_LAST).text,
			     KEY_PAGE, &revision, delete_if_old, &expiring, err);

	if (r == 0 && eb_txn_has_writes(&expiring.txn))
		r = send_txn(&expiring, err);
	eb_txn_clear(&expiring.txn);
	return EB_MIN(r, 0);
}
