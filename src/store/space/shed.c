/* shed.c - etcd's size counts what was deleted until the next compaction, so it does not show what
 * shedding has freed. Going by it again and again would drop all history and gain nothing. So it is
 * believed once for each compaction, which the revision of the key EB_AREA_SHED tells. In between,
 * only the size of our own chunks counts. */
#include "store/space/shed.h"

#include "store/space/gc.h"
#include "store/space/quota.h"

/* Returns 1 if etcd was compacted since anyone last shed, and then we are the one to do it. */
static int take_turn(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *found = NULL;
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_namespace *ns = space->ns;
	struct eb_key key = eb_key(&ns->keys, EB_AREA_SHED);
	int64_t settings_revision = eb_namespace_settings(ns).revision;
	int r = eb_etcd_get(ctx, ns->etcd, (struct eb_get){ .key = key.text }, &found, err);

	if (r < 0)
		return r;

	int64_t last = eb_reply_kv(found, 0) ? eb_reply_kv(found, 0)->mod_revision : 0;
	struct eb_get then = { .key = key.text, .revision = last ? last : settings_revision };

	r = eb_etcd_get(ctx, ns->etcd, then, NULL, err);
	if (r != EB_E_COMPACTED)
		return r;
	if (!eb_quota_fits_record(ctx, space))
		return 0;
	eb_txn_if_revision(&txn, eb_key(&ns->keys, EB_AREA_SETTINGS).text, settings_revision);
	eb_txn_if_revision(&txn, key.text, last);
	eb_txn_put(&txn, key.text, eb_span_text(""), 0);
	r = eb_etcd_txn(ctx, ns->etcd, &txn, &reply, err);
	return r < 0 ? r : reply->succeeded;
}

int eb_shed_if_short(const struct eb_ctx *ctx, struct eb_space *space,
		     struct eb_collect_report *report, struct eb_error *err)
{
	struct eb_quota_status quota;

	if (report->sheddable == 0 || space->ns->config.private_cluster)
		return 0;

	int r = eb_quota_read(ctx, space, false, &quota, err);

	if (r < 0)
		return r;

	uint64_t in_use = quota.in_use - EB_MIN(quota.in_use, report->deleted_bytes);
	uint64_t of_cluster = eb_quota_excess(quota.quota, in_use);
	uint64_t own = eb_quota_excess(quota.quota, eb_cost_of_chunks(report->kept_bytes).cluster);

	r = of_cluster > 0 ? take_turn(ctx, space, err) : 0;

	struct eb_collect_options options = { .shed_bytes = r > 0 ? EB_MAX(own, of_cluster) : own };

	return r < 0 || options.shed_bytes == 0 ? EB_MIN(r, 0)
						: eb_collect(ctx, space, &options, report, err);
}
