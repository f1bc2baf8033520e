#include "tests/integration/rig.h"

#include <errno.h>
#include <inttypes.h>

#include "base/system.h"
#include "store/format/record_file.h"
#include "store/names.h"
#include "store/namespace/admin.h"
#include "store/namespace/fetch.h"
#include "store/space/gc.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"
#include "store/write/writer.h"
#include "verify/verify.h"

struct eb_settings rig_keeping(uint32_t generations)
{
	struct eb_settings settings = eb_settings_default();

	settings.keep = generations;
	settings.keep_exactly = true;
	return settings;
}

struct rig rig_open(struct etcd_server *server, const struct eb_settings *settings,
		    const struct eb_store_config *config)
{
	EB_AUTO_FREE char *name = eb_format("n%016" PRIx64, eb_random_u64());
	struct eb_store_config chosen = config ? *config : (struct eb_store_config){ 0 };
	struct eb_settings one = rig_keeping(1);
	struct rig rig = { .etcd = etcd_server_connect(server) };

	chosen.namespace_name = name;
	chosen.lease_seconds = 600; /* so that a stalled test machine loses no lease */
	ASSERT_OK(eb_namespace_create(test_ctx, rig.etcd, &chosen, settings ? settings : &one,
				      &rig.err),
		  &rig.err);
	ASSERT_OK(eb_store_open(test_ctx, rig.etcd, &chosen, &rig.store, &rig.err), &rig.err);
	return rig;
}

struct rig rig_join(struct etcd_server *server, const struct rig *other)
{
	struct rig rig = { .etcd = etcd_server_connect(server) };

	ASSERT_OK(
		eb_store_open(test_ctx, rig.etcd, &other->store->ns->config, &rig.store, &rig.err),
		&rig.err);
	return rig;
}

void rig_close(struct rig *rig)
{
	eb_store_close(rig->store);
	eb_etcd_close(rig->etcd);
	*rig = (struct rig){ 0 };
}

static int copy_retention(struct eb_settings *settings, void *context, struct eb_error *err)
{
	const struct eb_settings *wanted = context;

	(void)err;
	settings->keep = wanted->keep;
	settings->keep_exactly = true;
	settings->keep_removed_ms = wanted->keep_removed_ms;
	return 0;
}

void rig_retain(struct rig *rig, uint32_t generations, int64_t removed_ms)
{
	struct eb_settings wanted = { .keep = generations, .keep_removed_ms = removed_ms };

	ASSERT_OK(eb_namespace_edit(test_ctx, rig->etcd, &rig->store->ns->config, copy_retention,
				    &wanted, &rig->err),
		  &rig->err);
}

struct eb_buf rig_noise(uint64_t seed, size_t size)
{
	struct eb_buf bytes = { 0 };

	test_random_bytes(&(struct test_random){ seed << 32 }, size, &bytes);
	return bytes;
}

struct eb_buf rig_text(uint64_t seed, size_t size)
{
	struct eb_buf bytes = { 0 };

	test_random_text(&(struct test_random){ seed << 32 }, size, &bytes);
	return bytes;
}

struct eb_name rig_name(struct rig *rig, const char *path)
{
	struct eb_name name;

	if (eb_resolve(test_ctx, rig->store->meta, path, EB_RESOLVE_REMOVED, &name, NULL) < 0)
		ASSERT_OK(eb_resolve(test_ctx, rig->store->meta, path, EB_RESOLVE_MAKE_PARENTS,
				     &name, &rig->err),
			  &rig->err);
	return name;
}

int rig_try_put(struct rig *rig, const char *path, const struct eb_buf *content)
{
	struct eb_save save = { 0 };
	int r = eb_resolve(test_ctx, rig->store->meta, path, EB_RESOLVE_MAKE_PARENTS, &save.name,
			   &rig->err);

	if (r < 0)
		return r;

	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(rig->store->io, &save.name, NULL);

	r = eb_writer_write(test_ctx, writer, content->data, content->size, &rig->err);
	return r < 0 ? r : eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig->err);
}

int rig_append(struct eb_span bytes, void *buf, struct eb_error *err)
{
	(void)err;
	eb_buf_append(buf, bytes.data, bytes.size);
	return 0;
}

int rig_try_get(struct rig *rig, const char *path, uint64_t generation, struct eb_buf *content)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	struct eb_name name;
	int r = eb_resolve(test_ctx, rig->store->meta, path, EB_RESOLVE_REMOVED, &name, &rig->err);

	content->size = 0;
	if (r == 0)
		r = eb_reader_open(test_ctx, rig->store->io, &name, generation, &reader, &rig->err);
	return r < 0 ? r : eb_reader_stream(test_ctx, reader, rig_append, content, &rig->err);
}

void rig_put(struct rig *rig, const char *path, const struct eb_buf *content)
{
	ASSERT_OK(rig_try_put(rig, path, content), &rig->err);
}

void rig_put_noise(struct rig *rig, const char *path, uint64_t seed, size_t size)
{
	BYTES content = rig_noise(seed, size);

	rig_put(rig, path, &content);
}

void rig_assert_holds(struct rig *rig, const char *path, const struct eb_buf *content)
{
	BYTES got = { 0 };

	ASSERT_OK(rig_try_get(rig, path, 0, &got), &rig->err);
	ASSERT_SAME_BYTES(eb_buf_span(&got), eb_buf_span(content));
}

void rig_remove(struct rig *rig, const char *path)
{
	struct eb_name name = rig_name(rig, path);

	ASSERT_OK(eb_remove_all(test_ctx, rig->store->meta, &name, false, NULL, &rig->err),
		  &rig->err);
}

void rig_purge(struct rig *rig, const char *path)
{
	struct eb_name name = rig_name(rig, path);
	int r = eb_remove_all(test_ctx, rig->store->meta, &name, true, NULL, &rig->err);

	ASSERT_OK(r == -ENOENT ? 0 : r, &rig->err);
}

struct eb_collect_report rig_collect(struct rig *rig)
{
	struct eb_collect_report report;

	ASSERT_OK(eb_collect(test_ctx, rig->store->space, NULL, &report, &rig->err), &rig->err);
	return report;
}

void rig_assert_sound(struct rig *rig)
{
	EB_CLEANUP(eb_verify_report_clear) struct eb_verify_report report = { 0 };

	ASSERT_OK(eb_verify(test_ctx, rig->store->meta, NULL, &report, &rig->err), &rig->err);
	if (report.damage_count > 0)
		ck_abort_msg("%s: %s", report.damage[0].path, report.damage[0].reason);
	ck_assert_uint_eq(report.stray_chunks, 0);
}

int64_t rig_count(struct rig *rig, const char *area)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key prefix = eb_key(&rig->store->ns->keys, area);
	struct eb_get get = { .key = prefix.text, .prefix = true, .count_only = true };

	ASSERT_OK(eb_etcd_get(test_ctx, rig->etcd, get, &reply, &rig->err), &rig->err);
	return reply->results[0].count;
}

int64_t rig_count_top(struct rig *rig, const char *area)
{
	const struct eb_keyspace *keys = &rig->store->ns->keys;

	return rig_count(rig,
			 eb_key_in_directory(keys, area, EB_ROOT_DIRECTORY).text + keys->root_size);
}

void rig_raw_get(struct rig *rig, const char *key, struct eb_buf *value)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	ASSERT_OK(
		eb_etcd_get(test_ctx, rig->etcd, (struct eb_get){ .key = key }, &reply, &rig->err),
		&rig->err);
	ck_assert_ptr_nonnull(eb_reply_kv(reply, 0));
	value->size = 0;
	rig_append(eb_reply_kv(reply, 0)->value, value, NULL);
}

void rig_raw_put(struct rig *rig, const char *key, struct eb_span value)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	eb_txn_put(&txn, key, value, 0);
	ASSERT_OK(eb_etcd_txn(test_ctx, rig->etcd, &txn, NULL, &rig->err), &rig->err);
}

void rig_raw_delete(struct rig *rig, const char *key)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	eb_txn_delete(&txn, key);
	ASSERT_OK(eb_etcd_txn(test_ctx, rig->etcd, &txn, NULL, &rig->err), &rig->err);
}

struct eb_chunk_ref rig_root(struct rig *rig, const char *path)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_name name = rig_name(rig, path);

	ASSERT_OK(eb_lookup(test_ctx, rig->store->meta, &name, &entry, &rig->err), &rig->err);
	return entry.generation.root;
}

struct eb_chunk_ref rig_item(struct rig *rig, const char *path, size_t index)
{
	struct eb_wanted manifest = { .id = rig_root(rig, path).id, .kind = EB_CHUNK_MANIFEST };
	EB_AUTO_FREE struct eb_chunk_ref *items = NULL;
	size_t count = 0;

	ASSERT_OK(eb_fetch(test_ctx, rig->store->ns, &manifest, 1, 0, &rig->err), &rig->err);
	ASSERT_OK(eb_manifest_decode(eb_buf_span(&manifest.plain), &items, &count, &rig->err),
		  &rig->err);
	eb_buf_clear(&manifest.plain);
	ck_assert_uint_lt(index, count);
	return items[index];
}

uint64_t rig_bytes_sent(const struct rig *rig)
{
	return eb_etcd_traffic(rig->etcd).bytes_sent;
}

void rig_assert_others_read(struct rig *rig, const char *path, const struct eb_buf *content)
{
	RIG other = rig_join(etcd_fixture, rig);

	rig_assert_holds(&other, path, content);
}

struct eb_reader *rig_open_reader(struct rig *rig, const char *path)
{
	struct eb_name name = rig_name(rig, path);
	struct eb_reader *reader = NULL;

	ASSERT_OK(eb_reader_open(test_ctx, rig->store->io, &name, 0, &reader, &rig->err),
		  &rig->err);
	return reader;
}

void rig_put_string(struct rig *rig, const char *path, const char *text)
{
	BYTES content = { 0 };

	eb_buf_printf(&content, "%s", text);
	rig_put(rig, path, &content);
}

void rig_assert_string(struct rig *rig, const char *path, const char *text)
{
	BYTES content = { 0 };

	ASSERT_OK(rig_try_get(rig, path, 0, &content), &rig->err);
	ck_assert_str_eq(eb_buf_text(&content), text);
}

enum eb_fault rig_stall_others(const struct eb_fault_target *attempt, void *context)
{
	struct rig_stall *stall = context;
	int64_t deadline_ms = eb_monotonic_ms() + 20000;

	if (pthread_equal(pthread_self(), stall->spared) || strcmp(attempt->method, "Txn") != 0)
		return EB_FAULT_NONE;
	stall->reached++;
	while (!stall->over && eb_monotonic_ms() < deadline_ms)
		eb_sleep_ms(1);
	stall->left++;
	return EB_FAULT_NONE;
}

Suite *rig_suite(const char *name, const TTest *const *tests, size_t count)
{
	Suite *suite = suite_create(name);
	TCase *all = test_case(suite, name);

	tcase_add_unchecked_fixture(all, etcd_fixture_start, etcd_fixture_stop);
	for (size_t i = 0; i < count; i++)
		tcase_add_test(all, tests[i]);
	return suite;
}
