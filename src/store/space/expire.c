/* expire.c - each transaction here compares the revision of the history that it changes, so a
 * second or late copy of it fails, and none needs a receipt. */
#include "store/space/expire.h"

#include <errno.h>

#include "store/format/sealed.h"
#include "store/space/quota.h"

#define BATCH 60 /* two compares each */

struct expiring {
	const struct eb_ctx *ctx;
	struct eb_space *space;
	const struct eb_marks *marks;
	struct eb_collect_report *report;
};

static struct eb_key key_of(const struct expiring *expiring, const struct eb_expiry *expiry)
{
	return eb_key_name(&expiring->space->ns->keys, EB_AREA_HISTORY, &expiry->name);
}

/* Returns 1 if it landed, and 0 if a compare failed. */
static int send_txn(const struct expiring *expiring, struct eb_txn *txn, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_space *space = expiring->space;

	eb_txn_if_revision(txn, eb_key(&space->ns->keys, EB_AREA_SETTINGS).text,
			   expiring->marks->settings_revision);
	int r = eb_etcd_txn(expiring->ctx, space->ns->etcd, txn, &reply, err);

	return r < 0 ? r : reply->succeeded;
}

static int delete_together(const struct expiring *expiring, const struct eb_expiry *const *expiries,
			   size_t count, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	for (size_t i = 0; i < count; i++) {
		struct eb_key key = key_of(expiring, expiries[i]);
		uint64_t directory = expiries[i]->removed_directory;

		eb_txn_if_revision(&txn, key.text, expiries[i]->revision);
		eb_txn_delete(&txn, key.text);
		/* The record of a removed directory is the only way to the histories below it. */
		if (directory)
			eb_txn_if_prefix(&txn,
					 eb_key_in_directory(&expiring->space->ns->keys,
							     EB_AREA_HISTORY, directory)
						 .text,
					 EB_CREATE_REVISION, EB_EQUAL, 0);
	}

	int r = send_txn(expiring, &txn, err);

	if (r > 0)
		expiring->report->expired_names += count;
	return r;
}

/* Deletes those that it can, and puts NULL in their place. */
static int delete_batch(const struct expiring *expiring, const struct eb_expiry **expiries,
			size_t count, struct eb_error *err)
{
	int all = delete_together(expiring, expiries, count, err);

	for (size_t i = 0; i < count && all >= 0; i++) {
		int r = all == 0 && count > 1 ? delete_together(expiring, &expiries[i], 1, err)
					      : all;

		if (r < 0)
			return r;
		if (r > 0)
			expiries[i] = NULL;
	}
	return EB_MIN(all, 0);
}

/* Each round frees the directories one level further up. */
static int delete_expired(const struct expiring *expiring, bool directories, struct eb_error *err)
{
	const struct eb_marks *marks = expiring->marks;
	EB_AUTO_FREE const struct eb_expiry **left = eb_alloc(marks->expiry_count, sizeof(void *));
	size_t count = 0;

	for (size_t i = 0; i < marks->expiry_count; i++)
		if (marks->expiries[i].expired &&
		    (marks->expiries[i].removed_directory != 0) == directories)
			left[count++] = &marks->expiries[i];

	for (size_t before = SIZE_MAX; count > 0 && count < before;) {
		for (size_t at = 0; at < count; at += BATCH) {
			int r = delete_batch(expiring, &left[at], EB_MIN(count - at, BATCH), err);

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

static int trim(const struct expiring *expiring, const struct eb_expiry *expiry,
		struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = key_of(expiring, expiry);
	int r = eb_etcd_get(expiring->ctx, expiring->space->ns->etcd,
			    (struct eb_get){ .key = key.text }, &reply, err);

	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(reply, 0);

	if (!kv || kv->mod_revision != expiry->revision)
		return 0;
	r = eb_open_history(&expiring->space->ns->keys, kv, &history, err);
	if (r < 0)
		return r;

	while (history.count > expiring->marks->keep)
		eb_generation_clear(&history.generations[--history.count]);
	eb_txn_if_revision(&txn, key.text, expiry->revision);
	eb_put_history(&expiring->space->ns->keys, &txn, &expiry->name, &history);
	r = send_txn(expiring, &txn, err);
	if (r > 0)
		expiring->report->trimmed_generations += expiry->surplus;
	return EB_MIN(r, 0);
}

static int trim_all(const struct expiring *expiring, struct eb_error *err)
{
	size_t trimmed = 0;

	for (size_t i = 0; i < expiring->marks->expiry_count; i++) {
		if (expiring->marks->expiries[i].expired)
			continue;
		if (trimmed++ % BATCH == 0 && !eb_quota_fits_record(expiring->ctx, expiring->space))
			return 0;

		int r = trim(expiring, &expiring->marks->expiries[i], err);

		if (r < 0)
			return r == -ENOSPC ? 0 : r;
	}
	return 0;
}

int eb_expire(const struct eb_ctx *ctx, struct eb_space *space, const struct eb_marks *marks,
	      struct eb_collect_report *report, struct eb_error *err)
{
	const struct expiring expiring = { ctx, space, marks, report };
	int r = delete_expired(&expiring, false, err);

	if (r == 0)
		r = delete_expired(&expiring, true, err);
	return r < 0 ? r : trim_all(&expiring, err);
}
