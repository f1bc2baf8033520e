/* What the collector deletes, what it must not, and when it runs by itself. */
#include "base/system.h"
#include "base/text.h"
#include "store/format/record_file.h"
#include "store/read/reader.h"
#include "store/space/auto_gc.h"
#include "store/space/gc.h"
#include "store/space/stamps.h"
#include "store/space/usage.h"
#include "tests/integration/rig.h"

#define DAY_MS EB_DEFAULT_KEEP_REMOVED_MS

static uint64_t stored_bytes(struct rig *rig)
{
	uint64_t bytes = 0;

	ASSERT_OK(eb_stamps_total(test_ctx, rig->store->ns, &bytes, &rig->err), &rig->err);
	return bytes;
}

START_TEST(a_replaced_file_leaves_only_the_new_bytes)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_collect_report dry;
	struct eb_usage usage;

	rig_put_noise(&rig, "f", 1, 14 * EB_MIB);
	rig_put_noise(&rig, "f", 2, EB_MIB);
	int64_t before = rig_count(&rig, EB_AREA_DATA);

	ASSERT_OK(eb_usage_measure(test_ctx, rig.store->space, &usage, &rig.err), &rig.err);
	ASSERT_OK(eb_collect(test_ctx, rig.store->space,
			     &(struct eb_collect_options){ .dry_run = true }, &dry, &rig.err),
		  &rig.err);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DATA), before);

	uint64_t received = eb_etcd_traffic(rig.etcd).bytes_received;
	struct eb_collect_report report = rig_collect(&rig);

	ck_assert_uint_lt(eb_etcd_traffic(rig.etcd).bytes_received - received, 64 * EB_KIB);
	ck_assert_uint_ge(report.deleted_bytes, 14 * EB_MIB);
	ck_assert_uint_eq(report.deleted_bytes, dry.deleted_bytes);
	ck_assert_uint_eq(report.deleted_bytes, usage.reclaimable_bytes);
	ck_assert_uint_eq(report.kept_bytes, usage.current_bytes);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DATA), before - (int64_t)report.deleted_chunks);
	ck_assert_uint_lt(stored_bytes(&rig), EB_MIB + 8 * EB_KIB);
	rig_assert_sound(&rig);
}
END_TEST

START_TEST(a_patch_keeps_its_base_after_the_bases_generation_is_gone)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES text = rig_text(1, 2 * EB_MIB);

	rig_put(&rig, "f", &text);
	text.data[100] ^= 1;
	rig_put(&rig, "f", &text);
	ck_assert_int_eq(rig_item(&rig, "f", 0).kind, EB_REF_PATCH);
	ck_assert_uint_eq(rig_collect(&rig).deleted_chunks, 1); /* the old manifest */

	RIG other = rig_join(etcd_fixture, &rig);

	rig_assert_holds(&other, "f", &text);
}
END_TEST

START_TEST(an_open_file_outlives_its_purge)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	RIG other = rig_join(etcd_fixture, &rig);
	BYTES content = rig_noise(1, 3 * EB_MIB);
	BYTES got = { 0 };
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	struct eb_name name = rig_name(&other, "f");

	rig_put(&rig, "f", &content);
	ASSERT_OK(eb_reader_open(test_ctx, other.store->io, &name, 0, &reader, &other.err),
		  &other.err);
	rig_purge(&rig, "f");

	struct eb_collect_report report = rig_collect(&rig);

	ck_assert_uint_eq(report.deleted_chunks, 0);
	ck_assert_uint_ge(report.busy_bytes, content.size);
	ASSERT_OK(eb_reader_stream(test_ctx, reader, rig_append, &got, &other.err), &other.err);
	ASSERT_SAME_BYTES(eb_buf_span(&got), eb_buf_span(&content));

	eb_reader_close(EB_TAKE(reader));
	rig_close(&other);
	ck_assert_uint_eq(rig_collect(&rig).kept_chunks, 0);
}
END_TEST

START_TEST(a_pin_whose_manifest_is_gone_stops_nothing)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_chunk_ref gone = { .kind = EB_REF_MANIFEST, .size = 5 * EB_MIB, .id = { { 1 } } };
	BYTES pin = { 0 };

	rig_put_noise(&rig, "f", 1, 100);
	rig_purge(&rig, "f");
	eb_manifest_encode(&gone, 1, &pin);
	rig_raw_put(&rig, eb_key_number(&rig.store->ns->keys, EB_AREA_PIN, 7).text,
		    eb_buf_span(&pin));
	ck_assert_uint_eq(rig_collect(&rig).deleted_chunks, 1);
}
END_TEST

START_TEST(any_unreadable_root_stops_every_delete)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	const struct eb_keyspace *keys = &rig.store->ns->keys;
	struct eb_name name = rig_name(&rig, "other");

	rig_put_noise(&rig, "f", 1, 100);
	rig_put_noise(&rig, "f", 2, 2 * EB_MIB);
	struct eb_chunk_ref manifest = rig_root(&rig, "f");
	int64_t chunks = rig_count(&rig, EB_AREA_STAMP);
	const struct eb_key roots[] = {
		eb_key_name(keys, EB_AREA_ENTRY, &name),
		eb_key_name(keys, EB_AREA_HISTORY, &name),
		eb_key_number(keys, EB_AREA_PIN, 7),
		eb_key_chunk(keys, EB_AREA_DATA, &manifest.id),
	};

	for (size_t i = 0; i < EB_COUNT(roots); i++) {
		rig_raw_put(&rig, roots[i].text, eb_span_text("\xff\xff\xff"));
		ck_assert_int_eq(eb_collect(test_ctx, rig.store->space, NULL, NULL, &rig.err),
				 EB_E_CORRUPT);
		ck_assert_int_eq(rig.err.remedy, EB_REMEDY_REPLACE_DAMAGED_FILE);
		rig_raw_delete(&rig, roots[i].text);
	}
	/* The manifest is now missing. */
	ck_assert_int_eq(eb_collect(test_ctx, rig.store->space, NULL, NULL, &rig.err),
			 EB_E_CORRUPT);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_STAMP), chunks);

	rig_purge(&rig, "f");
	ck_assert_uint_eq(rig_collect(&rig).kept_chunks, 0);
}
END_TEST

START_TEST(removed_names_expire_also_under_removed_directories)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES got = { 0 };

	rig_put_noise(&rig, "stays", 1, 100);
	rig_put_noise(&rig, "a/b/c/f", 2, 100);
	rig_put_noise(&rig, "a/g", 3, 100);
	rig_remove(&rig, "a");
	ck_assert_uint_eq(rig_collect(&rig).deleted_chunks, 0);
	ASSERT_OK(rig_try_get(&rig, "a/b/c/f", 1, &got), &rig.err);

	rig_retain(&rig, 1, 0);
	struct eb_collect_report report = rig_collect(&rig);

	ck_assert_uint_eq(report.expired_names, 5);
	ck_assert_uint_eq(report.deleted_chunks, 2);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_HISTORY), 1);
	rig_assert_sound(&rig);
}
END_TEST

static void set_awaited(struct rig *rig, const char *path, bool awaited)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	struct eb_name name = rig_name(rig, path);
	struct eb_key key = eb_key_name(&rig->store->ns->keys, EB_AREA_HISTORY, &name);
	BYTES value = { 0 };

	rig_raw_get(rig, key.text, &value);
	ASSERT_OK(eb_history_decode(eb_buf_span(&value), &history, &rig->err), &rig->err);
	history.may_return = awaited;
	eb_history_encode(&history, &value);
	rig_raw_put(rig, key.text, eb_buf_span(&value));
}

START_TEST(a_removed_directory_outlives_the_histories_below_it)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES got = { 0 };

	rig_put_noise(&rig, "d/f", 1, 100);
	rig_remove(&rig, "d");
	rig_retain(&rig, 1, 0);
	set_awaited(&rig, "d/f", true);
	ck_assert_uint_eq(rig_collect(&rig).expired_names, 0);
	ASSERT_OK(rig_try_get(&rig, "d/f", 1, &got), &rig.err);

	set_awaited(&rig, "d/f", false);
	ck_assert_uint_eq(rig_collect(&rig).expired_names, 2);
}
END_TEST

START_TEST(a_lowered_keep_is_applied_by_itself)
{
	struct eb_settings settings = rig_keeping(5);
	RIG rig = rig_open(etcd_fixture, &settings, NULL);
	BYTES got = { 0 };

	for (uint64_t seed = 1; seed <= 5; seed++)
		rig_put_noise(&rig, "f", seed, 100);
	rig_collect(&rig);
	ck_assert_int_eq(eb_collect_if_due(test_ctx, rig.store->space, &rig.err), 0);

	rig_retain(&rig, 2, DAY_MS);
	ck_assert_int_eq(eb_collect_if_due(test_ctx, rig.store->space, &rig.err), 1);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DATA), 2);
	ASSERT_OK(rig_try_get(&rig, "f", 4, &got), &rig.err);
	ck_assert_int_eq(rig_try_get(&rig, "f", 3, &got), -ENOENT);
}
END_TEST

START_TEST(short_lived_clients_add_up_what_they_retire)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	int passes = 0;

	for (uint64_t seed = 1; seed <= 9; seed++) {
		RIG client = rig_join(etcd_fixture, &rig);

		rig_put_noise(&client, "f", seed, 600 * EB_KIB);
		passes += eb_collect_if_due(test_ctx, client.store->space, &client.err);
	}
	ck_assert_int_eq(passes, 2);
	ck_assert_uint_lt(stored_bytes(&rig), 700 * EB_KIB);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_TICKET), 0);

	uint64_t calls = eb_etcd_traffic(rig.etcd).calls;

	ck_assert_int_eq(eb_collect_if_due(test_ctx, rig.store->space, &rig.err), 0);
	ck_assert_uint_eq(eb_etcd_traffic(rig.etcd).calls, calls + 1);
}
END_TEST

START_TEST(a_purge_makes_a_pass_due)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);

	rig_put_noise(&rig, "f", 1, 3 * EB_MIB);
	ck_assert_int_eq(eb_collect_if_due(test_ctx, rig.store->space, &rig.err), 0);
	rig_purge(&rig, "f");
	ck_assert_int_eq(eb_collect_if_due(test_ctx, rig.store->space, &rig.err), 1);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DATA), 0);
	ck_assert_int_eq(eb_collect_if_due(test_ctx, rig.store->space, &rig.err), 0);
}
END_TEST

START_TEST(time_alone_makes_a_pass_due)
{
	struct eb_settings settings = rig_keeping(1);

	settings.keep_removed_ms = 200;
	RIG rig = rig_open(etcd_fixture, &settings, NULL);

	rig_put_noise(&rig, "f", 1, 100);
	rig_remove(&rig, "f");
	while (rig_count(&rig, EB_AREA_DATA) > 0) {
		ASSERT_OK(eb_collect_if_due(test_ctx, rig.store->space, &rig.err), &rig.err);
		eb_sleep_ms(50);
	}
	ck_assert_int_eq(rig_count(&rig, EB_AREA_HISTORY), 0);
}
END_TEST

RIG_SUITE("gc", a_replaced_file_leaves_only_the_new_bytes,
	  a_patch_keeps_its_base_after_the_bases_generation_is_gone,
	  an_open_file_outlives_its_purge, a_pin_whose_manifest_is_gone_stops_nothing,
	  any_unreadable_root_stops_every_delete,
	  removed_names_expire_also_under_removed_directories,
	  a_removed_directory_outlives_the_histories_below_it, a_lowered_keep_is_applied_by_itself,
	  short_lived_clients_add_up_what_they_retire, a_purge_makes_a_pass_due,
	  time_alone_makes_a_pass_due)
