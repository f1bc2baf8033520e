#include "tests/support/etcd_probe.h"

#include <stdatomic.h>

#include "base/system.h"

#define PATIENCE_MS 40000

struct eb_etcd *probe_open(struct eb_etcd_config config)
{
	struct eb_etcd *etcd = NULL;
	struct eb_error err = { 0 };

	ASSERT_OK(eb_etcd_open(&config, &etcd, &err), &err);
	return etcd;
}

static int put(struct eb_etcd *etcd, const char *key, const char *value, struct eb_reply **reply,
	       struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	eb_txn_put(&txn, key, eb_span_text(value), 0);
	return eb_etcd_txn(test_ctx, etcd, &txn, reply, err);
}

int probe_try_put(struct eb_etcd *etcd, const char *key, const char *value, struct eb_error *err)
{
	return put(etcd, key, value, NULL, err);
}

int64_t probe_put(struct eb_etcd *etcd, const char *key, const char *value)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_error err = { 0 };

	ASSERT_OK(put(etcd, key, value, &reply, &err), &err);
	return reply->revision;
}

int64_t probe_version(struct eb_etcd *etcd, const char *key)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_error err = { 0 };

	ASSERT_OK(eb_etcd_get(test_ctx, etcd, (struct eb_get){ .key = key }, &reply, &err), &err);
	return eb_reply_kv(reply, 0) ? eb_reply_kv(reply, 0)->version : 0;
}

static void on_live(int64_t revision, void *context)
{
	struct watch_record *record = context;

	record->revision = revision;
	record->lives++;
}

static void on_events(const struct eb_event *events, size_t count, void *context)
{
	struct watch_record *record = context;

	/* In order, and no revision split between two calls. */
	ck_assert_int_gt(events[0].kv.mod_revision, record->revision);
	record->batches++;
	for (size_t i = 0; i < count; i++) {
		ck_assert_int_ge(events[i].kv.mod_revision, record->revision);
		record->revision = events[i].kv.mod_revision;
		record->value_bytes += events[i].kv.value.size;
		atomic_fetch_add(events[i].deleted ? &record->deletes : &record->puts, 1);
	}
}

static void on_lost(const struct eb_error *why, void *context)
{
	struct watch_record *record = context;

	if (record->losses == 0)
		record->why = *why;
	record->losses++;
}

void watch_record_start(struct watch_record *record, struct eb_etcd *etcd, const char *prefix)
{
	static const struct eb_watch_handler handler = { on_live, on_events, on_lost };

	*record = (struct watch_record){ 0 };
	record->watch = eb_watch_start(etcd, prefix, &handler, record);
}

void watch_record_stop(struct watch_record *record)
{
	eb_watch_stop(EB_TAKE(record->watch));
}

void probe_await(const atomic_int *counter, int count, const char *name)
{
	int64_t deadline_ms = eb_monotonic_ms() + PATIENCE_MS;

	while (*counter < count && eb_monotonic_ms() < deadline_ms)
		eb_sleep_ms(5);
	ck_assert_msg(*counter >= count, "%s is %d, not %d", name, *counter, count);
}
