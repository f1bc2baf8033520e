#include "store/namespace/clock.h"

#include "base/system.h"
#include "etcd/lease.h"

/* One lease serves every namespace of a cluster. It has no keys, and nobody renews it. Its id
 * spells "etcdblob". A much longer one would end after 2157, where Go leaves its monotonic clock.
 */
#define LEASE_ID INT64_C(0x65746364626c6f62)
#define LEASE_SECONDS (50 * 365 * INT64_C(86400))

/* Where etcd will not tell, the age stays as it was, and so no time passes. */
static int read_lease_age(const struct eb_ctx *ctx, struct eb_etcd *etcd, bool may_grant,
			  int64_t *age, struct eb_error *err)
{
	int64_t lease = LEASE_ID;
	int64_t left = 0;
	int r = eb_lease_time_left(ctx, etcd, lease, &left, err);

	/* A new leader adds a little, and a member that has just ceased to lead says "for ever". */
	if (r == 0 && left < 2 * LEASE_SECONDS)
		*age = EB_MAX(LEASE_SECONDS - left, 0);
	if (r == EB_E_LEASE_LOST && may_grant) {
		r = eb_lease_grant(ctx, etcd, LEASE_SECONDS, &lease, err);
		/* etcd rounds the time left down, so a lease is never seen younger than this. */
		*age = 1;
	}
	return eb_unanswered(r) ? r : 0;
}

int eb_clock_read(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_keyspace *keys,
		  bool tick, struct eb_clock *clock, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key(keys, EB_AREA_CLOCK);
	int r = eb_etcd_get(ctx, etcd, (struct eb_get){ .key = key.text }, &reply, err);

	*clock = (struct eb_clock){ 0 };
	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(reply, 0);

	clock->cluster_id = reply->cluster_id;
	if (kv)
		*clock = eb_clock_decode(kv->value, reply->cluster_id, kv->mod_revision);

	int64_t lease_age = clock->lease_age;

	r = read_lease_age(ctx, etcd, tick, &lease_age, err);
	if (r < 0)
		return r;
	eb_clock_advance(clock, reply->revision, lease_age, eb_wall_ns() / EB_NS_PER_MS);
	if (!tick)
		return 0;
	eb_clock_encode(clock, &record);
	eb_txn_if_exists(&txn, eb_key(keys, EB_AREA_SETTINGS).text);
	eb_txn_if_revision(&txn, key.text, kv ? kv->mod_revision : 0);
	eb_txn_put(&txn, key.text, eb_buf_span(&record), 0);
	r = eb_nothing_changed(ctx, eb_etcd_txn(ctx, etcd, &txn, NULL, err), err);
	return eb_unanswered(r) ? r : 0;
}

void eb_clock_tick(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_keyspace *keys)
{
	EB_CLEANUP(eb_clock_clear) struct eb_clock clock = { 0 };

	eb_clock_read(ctx, etcd, keys, true, &clock, NULL);
}
