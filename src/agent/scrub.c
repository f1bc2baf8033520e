/* scrub.c - one key says when the next scrub is due. The agent that moves it on does the scrub: by
 * an hour at first, in case it is killed, and by a day once it is done. An agent that cannot write
 * the key could mark nothing either, and does not scrub. */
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
		    int64_t *revision, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(&store->ns->keys, AREA_SCRUB);
	int64_t now = eb_elapsed_now(ctx, store, true);
	uint64_t due = htobe64((uint64_t)(now + seconds));

	if (now == 0 || !eb_quota_fits_record(ctx, store->space))
		return 0;
	eb_txn_if_exists(&txn, eb_key(&store->ns->keys, EB_AREA_SETTINGS).text);
	eb_txn_if_revision(&txn, key.text, *revision);
	eb_txn_put(&txn, key.text, eb_span_of(&due, sizeof(due)), 0);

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
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const struct eb_ctx *ctx = pass->ctx;
	struct eb_key key = eb_key(&store->ns->keys, AREA_SCRUB);
	int r = eb_etcd_get(ctx, store->ns->etcd, (struct eb_get){ .key = key.text }, &reply, err);

	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(reply, 0);
	int64_t revision = kv ? kv->mod_revision : 0;
	int64_t now = eb_elapsed_now(ctx, store, false);

	/* Where the clock has no reading, ask again after trying to start it. */
	if (!is_due(kv, now ? now : eb_elapsed_now(ctx, store, true)))
		return 0;
	r = postpone(ctx, store, RETRY_SECONDS, &revision, err);
	if (r <= 0)
		return r;
	r = eb_verify(ctx, store->meta, NULL, &report, err);
	if (r < 0)
		return eb_error_wrap(err, r, "scrub");
	r = postpone(ctx, store, INTERVAL_SECONDS, &revision, err);
	log_report(eb_store_namespace(store), &report);
	return EB_MIN(r, 0);
}
