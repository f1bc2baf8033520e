/* expire.c - each transaction here compares the revision of the history that it changes, so a
 * second or late copy of it fails, and none needs a receipt. */
#include "store/space/expire.h"

#include <errno.h>

#include "store/format/sealed.h"
#include "store/space/quota.h"

#define BATCH 60 /* two compares each */

struct expiry {
	const struct eb_ctx *ctx;
	struct eb_space *space;
	const struct eb_marks *marks;
	struct eb_collect_report *report;
};

static struct eb_key key_of(const struct expiry *expiry, const struct eb_lapse *lapse)
{
	return eb_key_name(&expiry->space->ns->keys, EB_AREA_HISTORY, &lapse->name);
}

/* Returns 1 if it landed, and 0 if a compare failed. */
static int run(const struct expiry *expiry, struct eb_txn *txn, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_space *space = expiry->space;

	eb_txn_if_revision(txn, eb_key(&space->ns->keys, EB_AREA_SETTINGS).text,
			   expiry->marks->settings_revision);
	int r = eb_etcd_txn(expiry->ctx, space->ns->etcd, txn, &reply, err);

	return r < 0 ? r : reply->succeeded;
}

static int delete_together(const struct expiry *expiry, const struct eb_lapse *const *lapses,
			   size_t count, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	for (size_t i = 0; i < count; i++) {
		struct eb_key key = key_of(expiry, lapses[i]);
		uint64_t directory = lapses[i]->removed_directory;

		eb_txn_if_revision(&txn, key.text, lapses[i]->revision);
		eb_txn_delete(&txn, key.text);
		/* The record of a removed directory is the only way to the histories below it. */
		if (directory)
			eb_txn_if_prefix(&txn,
					 eb_key_in_directory(&expiry->space->ns->keys,
							     EB_AREA_HISTORY, directory)
						 .text,
					 EB_CREATE_REVISION, EB_EQUAL, 0);
	}

	int r = run(expiry, &txn, err);

	if (r > 0)
		expiry->report->expired_names += count;
	return r;
}

/* Deletes those that it can, and puts NULL in their place. */
static int delete_batch(const struct expiry *expiry, const struct eb_lapse **lapses, size_t count,
			struct eb_error *err)
{
	int all = delete_together(expiry, lapses, count, err);

	for (size_t i = 0; i < count && all >= 0; i++) {
		int r = all == 0 && count > 1 ? delete_together(expiry, &lapses[i], 1, err) : all;

		if (r < 0)
			return r;
		if (r > 0)
			lapses[i] = NULL;
	}
	return EB_MIN(all, 0);
}

/* Each round frees the directories one level further up. */
static int delete_expired(const struct expiry *expiry, bool directories, struct eb_error *err)
{
	const struct eb_marks *marks = expiry->marks;
	EB_AUTO_FREE const struct eb_lapse **left = eb_alloc(marks->lapse_count, sizeof(void *));
	size_t count = 0;

	for (size_t i = 0; i < marks->lapse_count; i++)
		if (marks->lapses[i].expired &&
		    (marks->lapses[i].removed_directory != 0) == directories)
			left[count++] = &marks->lapses[i];

	for (size_t before = SIZE_MAX; count > 0 && count < before;) {
		for (size_t at = 0; at < count; at += BATCH) {
			int r = delete_batch(expiry, &left[at], EB_MIN(count - at, BATCH), err);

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

static int trim(const struct expiry *expiry, const struct eb_lapse *lapse, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = key_of(expiry, lapse);
	int r = eb_etcd_get(expiry->ctx, expiry->space->ns->etcd,
			    (struct eb_get){ .key = key.text }, &reply, err);

	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(reply, 0);

	if (!kv || kv->mod_revision != lapse->revision)
		return 0;
	r = eb_open_history(&expiry->space->ns->keys, kv, &history, err);
	if (r < 0)
		return r;

	while (history.count > expiry->marks->keep)
		eb_generation_clear(&history.generations[--history.count]);
	eb_txn_if_revision(&txn, key.text, lapse->revision);
	eb_put_history(&expiry->space->ns->keys, &txn, &lapse->name, &history);
	r = run(expiry, &txn, err);
	if (r > 0)
		expiry->report->trimmed_generations += lapse->surplus;
	return EB_MIN(r, 0);
}

static int trim_all(const struct expiry *expiry, struct eb_error *err)
{
	size_t trimmed = 0;

	for (size_t i = 0; i < expiry->marks->lapse_count; i++) {
		if (expiry->marks->lapses[i].expired)
			continue;
		if (trimmed++ % BATCH == 0 && !eb_room_for_record(expiry->ctx, expiry->space))
			return 0;

		int r = trim(expiry, &expiry->marks->lapses[i], err);

		if (r < 0)
			return r == -ENOSPC ? 0 : r;
	}
	return 0;
}

int eb_expire(const struct eb_ctx *ctx, struct eb_space *space, const struct eb_marks *marks,
	      struct eb_collect_report *report, struct eb_error *err)
{
	const struct expiry expiry = { ctx, space, marks, report };
	int r = delete_expired(&expiry, false, err);

	if (r == 0)
		r = delete_expired(&expiry, true, err);
	return r < 0 ? r : trim_all(&expiry, err);
}
