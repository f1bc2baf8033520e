/* scrub.c - one key says when the next scrub is due. The agent that moves it on does the scrub: by
 * an hour at first, in case it is killed, and by a day once it is done. An agent that cannot write
 * the key could mark nothing either, and does not scrub.
 *
 * Another key has the result. Once a reader marks a chunk as damaged, or a save repairs one, that
 * is out of date, and the next scrub is due at once. */
#include "agent/scrub.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "backup/elapsed.h"
#include "base/log.h"
#include "store/space/quota.h"
#include "verify/verify.h"

#define AREA_SCRUB EB_AREA_UPKEEP "scrub"
#define INTERVAL_SECONDS 86400
#define RETRY_SECONDS 3600
#define LOGGED_MAX 100

/* Stored as it is here, big-endian. */
struct result {
	uint64_t names;
	uint64_t marks; /* of damaged chunks, afterwards */
};

/* In place of the marks while a scrub is changing them, and of the names until one has ended. */
#define UNDER_WAY UINT64_MAX

struct records {
	struct eb_reply *reply;
	const struct eb_kv *due;
	bool has_result;
	struct result result;
	uint64_t marks;
};

static void records_clear(struct records *records)
{
	eb_reply_free(records->reply);
}

static int read_records(const struct eb_ctx *ctx, struct eb_store *store, struct records *records,
			struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	const struct eb_keyspace *keys = &store->ns->keys;

	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, AREA_SCRUB).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_SCRUB_RESULT).text });
	eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_DAMAGED).text,
					  .prefix = true,
					  .count_only = true });

	int r = eb_etcd_txn(ctx, store->ns->etcd, &txn, &records->reply, err);

	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(records->reply, 1);
	struct result stored = { 0 };

	records->due = eb_reply_kv(records->reply, 0);
	records->marks = (uint64_t)records->reply->results[2].count;
	records->has_result = kv && kv->value.size == sizeof(stored);
	if (records->has_result)
		memcpy(&stored, kv->value.data, sizeof(stored));
	records->result = (struct result){ be64toh(stored.names), be64toh(stored.marks) };
	return 0;
}

int eb_scrub_damage(const struct eb_ctx *ctx, struct eb_store *store, int64_t *names,
		    struct eb_error *err)
{
	EB_CLEANUP(records_clear) struct records records = { 0 };
	int r = read_records(ctx, store, &records, err);

	*names = records.has_result && records.result.names <= INT64_MAX
			 ? (int64_t)records.result.names
			 : -1;
	return r;
}

static bool is_outdated(const struct records *records)
{
	return !records->has_result ||
	       (records->result.marks != UNDER_WAY && records->result.marks != records->marks);
}

/* A time more than an interval away is from before the clock was reset. */
static bool is_due(const struct eb_kv *kv, int64_t now)
{
	uint64_t due = 0;

	if (!kv || kv->value.size != sizeof(due))
		return true;
	memcpy(&due, kv->value.data, sizeof(due));
	due = be64toh(due);
	return due <= (uint64_t)now || due > (uint64_t)now + INTERVAL_SECONDS + RETRY_SECONDS;
}

/* Returns 1 and gives the key's new revision, unless it has changed or may not be written. */
static int postpone(const struct eb_ctx *ctx, struct eb_store *store, int64_t seconds,
		    struct result result, int64_t *revision, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&store->ns->keys, AREA_SCRUB);
	int64_t now = eb_elapsed_now(ctx, store, true);
	uint64_t due = htobe64((uint64_t)(now + seconds));
	struct result stored = { htobe64(result.names), htobe64(result.marks) };

	if (now == 0 || !eb_quota_fits_record(ctx, store->space))
		return 0;
	eb_txn_if_exists(&txn, eb_key(&store->ns->keys, EB_AREA_SETTINGS).text);
	eb_txn_if_revision(&txn, key.text, *revision);
	eb_txn_put(&txn, key.text, eb_span_of(&due, sizeof(due)), 0);
	eb_txn_put(&txn, eb_key(&store->ns->keys, EB_AREA_SCRUB_RESULT).text,
		   eb_span_of(&stored, sizeof(stored)), 0);

	int r = eb_etcd_txn(ctx, store->ns->etcd, &txn, &reply, err);

	if (r < 0)
		return r == -EACCES ? 0 : r;
	*revision = reply->revision;
	return reply->succeeded;
}

static void log_report(const char *name, const struct eb_verify_report *report)
{
	for (size_t i = 0; i < EB_MIN(report->damage_count, LOGGED_MAX); i++)
		eb_log(EB_LOG_WARNING, "namespace %s: %s: %s", name, report->damage[i].path,
		       report->damage[i].reason);
	if (report->damage_count == 0)
		eb_log(EB_LOG_INFO, "scrubbed namespace %s: no damage", name);
	else
		eb_log(EB_LOG_WARNING,
		       "scrubbed namespace %s: damage under %zu name%s; see 'etcdblob verify'",
		       name, report->damage_count, report->damage_count == 1 ? "" : "s");
}

int eb_agent_scrub(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	EB_CLEANUP(eb_verify_report_clear) struct eb_verify_report report = { 0 };
	EB_CLEANUP(records_clear) struct records before = { 0 };
	EB_CLEANUP(records_clear) struct records after = { 0 };
	const struct eb_ctx *ctx = pass->ctx;
	int r = read_records(ctx, store, &before, err);

	if (r < 0)
		return r;

	int64_t revision = before.due ? before.due->mod_revision : 0;
	int64_t now = eb_elapsed_now(ctx, store, false);
	struct result result = { before.has_result ? before.result.names : UNDER_WAY, UNDER_WAY };

	/* Where the clock has no reading, ask again after trying to start it. */
	if (!is_outdated(&before) &&
	    !is_due(before.due, now ? now : eb_elapsed_now(ctx, store, true)))
		return 0;
	r = postpone(ctx, store, RETRY_SECONDS, result, &revision, err);
	if (r <= 0)
		return r;
	r = eb_verify(ctx, store->meta, NULL, &report, err);
	if (r < 0)
		return eb_error_wrap(err, r, "scrub");
	r = read_records(ctx, store, &after, err);
	result = (struct result){ report.damage_count, after.marks };
	if (r == 0)
		r = postpone(ctx, store, INTERVAL_SECONDS, result, &revision, err);
	log_report(eb_store_namespace(store), &report);
	return EB_MIN(r, 0);
}
