/* Damage is never read as bytes, verification names it, and saving again repairs it. */
#include "chunk/patch.h"
#include "proto/store.pb-c.h"
#include "store/format/protobuf.h"
#include "store/format/record_file.h"
#include "store/format/record_other.h"
#include "store/format/sealed.h"
#include "store/namespace/keyfile.h"
#include "store/space/gc.h"
#include "tests/integration/rig.h"
#include "verify/verify.h"

#define REPORT EB_CLEANUP(eb_verify_report_clear) struct eb_verify_report

static struct eb_verify_report verify(struct rig *rig, const char *path)
{
	struct eb_name name = rig_name(rig, path);
	struct eb_verify_report report;

	ASSERT_OK(eb_verify(test_ctx, rig->store->meta,
			    &(struct eb_verify_options){ .name = &name }, &report, &rig->err),
		  &rig->err);
	return report;
}

static struct eb_id_text short_id(const struct eb_id *id)
{
	struct eb_id_text text = eb_id_text(id);

	text.text[16] = '\0';
	return text;
}

static void assert_one_damaged(struct rig *rig, const char *path, const char *reason)
{
	REPORT report = verify(rig, "");

	ck_assert_uint_eq(report.damage_count, 1);
	ck_assert_str_eq(report.damage[0].path, path);
	ASSERT_CONTAINS(report.damage[0].reason, reason);
}

/* Through a client that has nothing cached. */
static void assert_refused(struct rig *rig, const char *path, int code)
{
	RIG other = rig_join(etcd_fixture, rig);
	BYTES got = { 0 };

	ck_assert_int_eq(rig_try_get(&other, path, 0, &got), code);
}

enum harm {
	FLIP,
	TRUNCATE,
	SWAP,
	OVERSIZE,
	LOSE_DATA,
	LOSE_BOTH,
	HARMS
};

static void harm_chunk(struct rig *rig, const struct eb_id *id, enum harm harm)
{
	struct eb_key key = eb_key_chunk(&rig->store->ns->keys, EB_AREA_DATA, id);
	BYTES value = { 0 };

	rig_raw_get(rig, key.text, &value);
	if (harm == FLIP) {
		value.data[value.size / 2] ^= 1;
	} else if (harm == TRUNCATE) {
		value.size /= 2;
	} else if (harm == SWAP) {
		eb_chunk_encode(&rig->store->ns->keys.coding, EB_CHUNK_DATA, id,
				eb_span_text("other"), &value);
	} else if (harm == OVERSIZE) {
		memset(eb_buf_reserve(&value, EB_CHUNK_STORED_MAX), 0, EB_CHUNK_STORED_MAX);
		value.size = EB_CHUNK_STORED_MAX + 1;
	}
	if (harm < LOSE_DATA)
		rig_raw_put(rig, key.text, eb_buf_span(&value));
	else
		rig_raw_delete(rig, key.text);
	if (harm == LOSE_BOTH)
		rig_raw_delete(rig, eb_key_chunk(&rig->store->ns->keys, EB_AREA_STAMP, id).text);
}

enum victim {
	ONLY_CHUNK,
	ONE_OF_MANY,
	MANIFEST,
	VICTIMS
};

static void harm_and_repair(enum victim victim, enum harm harm, const char *key_file)
{
	struct eb_settings settings = rig_keeping(5);
	RIG rig = rig_open(etcd_fixture, &settings,
			   &(struct eb_store_config){ .key_file = key_file });
	BYTES content = rig_noise(1, victim == ONLY_CHUNK ? 1000 : 1100 * EB_KIB);

	rig_put_noise(&rig, "d/f", 2, 100);
	rig_put(&rig, "d/f", &content);
	rig_put_noise(&rig, "whole", 3, 100);
	rig_assert_holds(&rig, "d/f", &content); /* so that it is cached */

	struct eb_chunk_ref item =
		victim == ONE_OF_MANY ? rig_item(&rig, "d/f", 1) : rig_root(&rig, "d/f");

	harm_chunk(&rig, &item.id, harm);
	assert_refused(&rig, "d/f", EB_E_CORRUPT);

	REPORT report = verify(&rig, "");

	ck_assert_uint_eq(report.damage_count, 1);
	ck_assert_str_eq(report.damage[0].path, "d/f");
	ck_assert(report.damage[0].current && report.marked);
	ck_assert_uint_eq(report.damage[0].generation_count, 1);
	ck_assert_uint_eq(report.damage[0].generations[0], 2);
	ck_assert_uint_eq(report.damage[0].last_good, 1);
	ASSERT_CONTAINS(report.damage[0].reason, short_id(&item.id).text);

	RIG fresh = rig_join(etcd_fixture, &rig);

	rig_put(harm % 2 ? &rig : &fresh, "d/f", &content);
	rig_assert_sound(&rig);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DAMAGED), 0);
}

START_TEST(each_harm_is_refused_named_and_repaired_by_saving_again)
{
	for (enum victim victim = 0; victim < VICTIMS; victim++)
		for (enum harm harm = 0; harm < HARMS; harm++)
			harm_and_repair(victim, harm, NULL);
}
END_TEST

START_TEST(the_same_holds_in_an_encrypted_namespace)
{
	EB_AUTO_FREE char *key_file = eb_format("%s/key", test_folder());

	ck_assert_int_eq(eb_keyfile_create(key_file, NULL, NULL), 0);
	for (enum victim victim = 0; victim < VICTIMS; victim++)
		harm_and_repair(victim, victim == MANIFEST ? FLIP : SWAP, key_file);
}
END_TEST

START_TEST(a_damaged_patch_or_base_is_found_and_saving_again_gives_a_whole_file)
{
	for (int base = 0; base < 2; base++) {
		RIG rig = rig_open(etcd_fixture, NULL, NULL);
		BYTES text = rig_text(1, 1500 * EB_KIB);

		rig_put(&rig, "f", &text);
		text.data[10] ^= 1;
		rig_put(&rig, "f", &text);

		struct eb_chunk_ref item = rig_item(&rig, "f", 0);

		ck_assert_int_eq(item.kind, EB_REF_PATCH);
		harm_chunk(&rig, base ? &item.base : &item.patch, FLIP);
		assert_refused(&rig, "f", EB_E_CORRUPT);
		assert_one_damaged(&rig, "f", short_id(base ? &item.base : &item.patch).text);
		rig_put(&rig, "f", &text);
		rig_assert_sound(&rig);
		rig_collect(&rig);
		ck_assert_int_eq(rig_count(&rig, EB_AREA_DAMAGED), 0);
	}
}
END_TEST

static struct eb_id store_chunk(struct rig *rig, enum eb_chunk_kind kind, struct eb_span plain)
{
	struct eb_id id = eb_id_of(NULL, kind, plain);
	BYTES stamp = { 0 };
	BYTES stored = { 0 };

	eb_chunk_encode(&rig->store->ns->keys.coding, kind, &id, plain, &stored);
	eb_stamp_encode(stored.size, &stamp);
	rig_raw_put(rig, eb_key_chunk(&rig->store->ns->keys, EB_AREA_DATA, &id).text,
		    eb_buf_span(&stored));
	rig_raw_put(rig, eb_key_chunk(&rig->store->ns->keys, EB_AREA_STAMP, &id).text,
		    eb_buf_span(&stamp));
	return id;
}

static struct eb_chunk_ref store_manifest(struct rig *rig, const struct eb_chunk_ref *items,
					  size_t count)
{
	struct eb_chunk_ref item = { .kind = EB_REF_MANIFEST };
	BYTES bytes = { 0 };

	for (size_t i = 0; i < count; i++)
		item.size += items[i].size;
	eb_manifest_encode(items, count, &bytes);
	item.id = store_chunk(rig, EB_CHUNK_MANIFEST, eb_buf_span(&bytes));
	return item;
}

static struct eb_chunk_ref store_data(struct rig *rig, const char *text)
{
	return (struct eb_chunk_ref){ .kind = EB_REF_DATA,
				      .size = strlen(text),
				      .id = store_chunk(rig, EB_CHUNK_DATA, eb_span_text(text)) };
}

static void forge_file(struct rig *rig, const char *path, struct eb_chunk_ref root)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_entry entry = eb_entry_new(S_IFREG);
	struct eb_name name = rig_name(rig, path);

	entry.generation = (struct eb_generation){ .number = 1, .id = 1, .root = root };
	eb_put_entry(&rig->store->ns->keys, &txn, &name, &entry);
	eb_put_history(&rig->store->ns->keys, &txn, &name,
		       &(struct eb_history){ .generations = &entry.generation, .count = 1 });
	ASSERT_OK(eb_etcd_txn(test_ctx, rig->etcd, &txn, NULL, &rig->err), &rig->err);
}

START_TEST(a_patch_that_gives_other_bytes_is_damage)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_chunk_ref item = { .kind = EB_REF_PATCH,
				     .size = 9,
				     .base = store_data(&rig, "old bytes").id };
	BYTES patch = { 0 };

	ck_assert(
		eb_patch_make(eb_span_text("old bytes"), eb_span_text("odd bytes"), 1000, &patch));
	item.patch = store_chunk(&rig, EB_CHUNK_PATCH, eb_buf_span(&patch));
	item.id = eb_id_of(NULL, EB_CHUNK_DATA, eb_span_text("new bytes"));
	forge_file(&rig, "f", item);
	assert_refused(&rig, "f", EB_E_CORRUPT);
	assert_one_damaged(&rig, "f", "does not give");
}
END_TEST

START_TEST(sizes_that_lie_are_damage)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_chunk_ref items[] = { store_data(&rig, "one"), store_data(&rig, "two") };
	struct eb_chunk_ref root = store_manifest(&rig, items, 2);

	root.size = EB_FILE_MAX;
	forge_file(&rig, "f", root);
	assert_refused(&rig, "f", EB_E_CORRUPT);
	assert_one_damaged(&rig, "f", "lists 6 bytes");

	items[1].size = EB_CHUNK_MAX;
	forge_file(&rig, "f", store_manifest(&rig, items, 2));
	assert_refused(&rig, "f", EB_E_CORRUPT);
	assert_one_damaged(&rig, "f", "has 3 bytes");

	items[1].size = UINT64_MAX;
	forge_file(&rig, "f", items[1]);
	assert_refused(&rig, "f", EB_E_CORRUPT);
	assert_one_damaged(&rig, "f", "");
}
END_TEST

START_TEST(manifests_that_loop_or_nest_without_end_are_refused)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_chunk_ref root = store_data(&rig, "x");
	BYTES plain = { 0 };
	BYTES stored = { 0 };

	for (int depth = 0; depth < 40; depth++)
		root = store_manifest(&rig, &root, 1);
	forge_file(&rig, "f", root);
	assert_refused(&rig, "f", EB_E_CORRUPT);
	assert_one_damaged(&rig, "f", "nested too deeply");
	ck_assert_uint_eq(rig_collect(&rig).deleted_chunks, 0);

	eb_manifest_encode(&root, 1, &plain);
	eb_chunk_encode(&rig.store->ns->keys.coding, EB_CHUNK_MANIFEST, &root.id,
			eb_buf_span(&plain), &stored);
	rig_raw_put(&rig, eb_key_chunk(&rig.store->ns->keys, EB_AREA_DATA, &root.id).text,
		    eb_buf_span(&stored));
	assert_refused(&rig, "f", EB_E_CORRUPT);
	assert_one_damaged(&rig, "f", short_id(&root.id).text);
	ck_assert_int_eq(eb_collect(test_ctx, rig.store->space, NULL, NULL, &rig.err),
			 EB_E_CORRUPT);
}
END_TEST

/* Three chunks that stand for a billion: nothing may try to list them all. */
START_TEST(a_manifest_that_multiplies_is_handled_in_bounded_memory)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	EB_AUTO_FREE struct eb_chunk_ref *items = eb_alloc(EB_MANIFEST_ITEMS_MAX, sizeof(*items));
	struct eb_chunk_ref root = store_data(&rig, "x");

	for (int depth = 0; depth < 3; depth++) {
		for (size_t i = 0; i < EB_MANIFEST_ITEMS_MAX; i++)
			items[i] = root;
		root = store_manifest(&rig, items, EB_MANIFEST_ITEMS_MAX);
	}
	forge_file(&rig, "f", root);
	ck_assert_uint_eq(rig_collect(&rig).kept_chunks, 4);

	assert_refused(&rig, "f", EB_E_CORRUPT);
	assert_one_damaged(&rig, "f", "too many pieces");
}
END_TEST

START_TEST(an_item_of_a_newer_kind_stops_readers_and_the_collector)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_chunk_ref data = store_data(&rig, "needed in a way that we do not know");
	struct eb_id_text id = eb_id_text(&data.id);
	Etcdblob__Manifest manifest = ETCDBLOB__MANIFEST__INIT;
	Etcdblob__Item item = ETCDBLOB__ITEM__INIT;
	BYTES bytes = { 0 };

	item.kind = 9;
	item.size = data.size;
	item.id = id.text;
	manifest.items = (Etcdblob__Item *[]){ &item };
	manifest.n_items = 1;
	eb_message_pack(&manifest.base, &bytes);
	forge_file(&rig, "f",
		   (struct eb_chunk_ref){
			   .kind = EB_REF_MANIFEST,
			   .size = data.size,
			   .id = store_chunk(&rig, EB_CHUNK_MANIFEST, eb_buf_span(&bytes)) });

	assert_refused(&rig, "f", EB_E_TOO_NEW);
	assert_one_damaged(&rig, "f", "newer");
	ck_assert_int_eq(eb_collect(test_ctx, rig.store->space, NULL, NULL, &rig.err),
			 EB_E_TOO_NEW);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DATA), 2);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_DAMAGED), 0);
}
END_TEST

START_TEST(truncated_and_oversized_records_are_named_and_can_be_purged)
{
	static const char *const areas[] = { EB_AREA_ENTRY, EB_AREA_HISTORY };

	for (size_t i = 0; i < 2 * EB_COUNT(areas); i++) {
		RIG rig = rig_open(etcd_fixture, NULL, NULL);
		struct eb_name name = rig_name(&rig, "f");
		struct eb_key key = eb_key_name(&rig.store->ns->keys, areas[i / 2], &name);
		BYTES value = rig_noise(1, 1400 * EB_KIB);

		rig_put_noise(&rig, "f", 1, 100);
		if (i % 2) {
			rig_raw_get(&rig, key.text, &value);
			value.size -= 20;
		}
		rig_raw_put(&rig, key.text, eb_buf_span(&value));
		if (i < 2)
			assert_refused(&rig, "f", EB_E_CORRUPT);

		REPORT report = verify(&rig, "f");

		ck_assert_uint_eq(report.damage_count, 1);
		ck_assert(report.damage[0].current == (i < 2));
		ck_assert_uint_eq(report.damage[0].last_good, 1);
		rig_purge(&rig, "f");
		rig_assert_sound(&rig);
		ck_assert_uint_eq(rig_collect(&rig).kept_chunks, 0);
	}
}
END_TEST

START_TEST(orphans_and_directories_inside_themselves_are_found)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	BYTES value = { 0 };

	rig_put_noise(&rig, "d/f", 1, 100);

	struct eb_name outer = rig_name(&rig, "d");
	struct eb_name inner = rig_name(&rig, "d/loop");
	struct eb_key outer_key = eb_key_name(&rig.store->ns->keys, EB_AREA_ENTRY, &outer);
	struct eb_key inner_key = eb_key_name(&rig.store->ns->keys, EB_AREA_ENTRY, &inner);

	rig_raw_get(&rig, outer_key.text, &value);
	rig_raw_put(&rig, inner_key.text, eb_buf_span(&value));
	assert_one_damaged(&rig, "d/loop", "inside itself");

	rig_raw_delete(&rig, inner_key.text);
	rig_raw_delete(&rig, outer_key.text);

	REPORT report = verify(&rig, "");

	ck_assert_uint_eq(report.damage_count, 1);
	ASSERT_CONTAINS(report.damage[0].path, "/f");
	ASSERT_CONTAINS(report.damage[0].reason, "no path leads");
	ck_assert_uint_eq(rig_collect(&rig).deleted_chunks, 0);
}
END_TEST

START_TEST(a_directory_whose_place_is_missing_or_wrong_is_named)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_key a =
		eb_key_number(&rig.store->ns->keys, EB_AREA_PLACE, rig_name(&rig, "a/f").directory);
	struct eb_key b =
		eb_key_number(&rig.store->ns->keys, EB_AREA_PLACE, rig_name(&rig, "b/f").directory);
	BYTES value = { 0 };

	rig_raw_get(&rig, a.text, &value);
	rig_raw_put(&rig, b.text, eb_buf_span(&value));
	assert_one_damaged(&rig, "b", "names another");
	rig_raw_put(&rig, b.text, eb_span_text("\xff"));
	assert_one_damaged(&rig, "b", "place of a directory");
	rig_raw_delete(&rig, a.text);

	REPORT report = verify(&rig, "");

	ck_assert_uint_eq(report.damage_count, 2);
	ck_assert_str_eq(report.damage[0].path, "a");
	ASSERT_CONTAINS(report.damage[0].reason, "missing");
}
END_TEST

START_TEST(keys_that_hold_no_name_are_reported)
{
	const char *const areas[] = { EB_AREA_ENTRY, EB_AREA_HISTORY };
	RIG rig = rig_open(etcd_fixture, NULL, NULL);

	for (size_t i = 0; i < EB_COUNT(areas); i++) {
		EB_AUTO_FREE char *key =
			eb_format("%sjunk", eb_key(&rig.store->ns->keys, areas[i]).text);

		rig_raw_put(&rig, key, eb_span_text("x"));

		REPORT report = verify(&rig, "");

		ck_assert_uint_eq(report.damage_count, 1);
		ASSERT_CONTAINS(report.damage[0].reason, "no valid name");
		rig_raw_delete(&rig, key);
	}
}
END_TEST

START_TEST(strays_are_made_harmless)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_chunk_ref unstamped = store_data(&rig, "data with no stamp");
	struct eb_chunk_ref hollow = store_data(&rig, "a stamp with no data");
	BYTES content = { 0 };

	rig_raw_delete(&rig, eb_key_chunk(&rig.store->ns->keys, EB_AREA_STAMP, &unstamped.id).text);
	rig_raw_delete(&rig, eb_key_chunk(&rig.store->ns->keys, EB_AREA_DATA, &hollow.id).text);

	REPORT report = verify(&rig, "");

	ck_assert_uint_eq(report.stray_chunks, 2);
	ck_assert_uint_eq(report.damage_count, 0);
	eb_buf_printf(&content, "a stamp with no data");
	rig_put(&rig, "f", &content);
	ck_assert_uint_eq(rig_collect(&rig).deleted_chunks, 1);
	rig_assert_sound(&rig);
}
END_TEST

START_TEST(shared_chunks_are_read_once_and_a_path_narrows_the_check)
{
	struct eb_settings settings = rig_keeping(5);
	RIG rig = rig_open(etcd_fixture, &settings, NULL);
	BYTES content = rig_noise(1, 3 * EB_MIB);

	rig_put(&rig, "a/one", &content);
	rig_put(&rig, "a/two", &content);
	rig_put_noise(&rig, "b/removed", 2, 100);

	struct eb_chunk_ref root = rig_root(&rig, "b/removed");

	harm_chunk(&rig, &root.id, FLIP);
	rig_remove(&rig, "b");

	uint64_t received = eb_etcd_traffic(rig.etcd).bytes_received;
	REPORT report = verify(&rig, "a");

	ck_assert_uint_lt(eb_etcd_traffic(rig.etcd).bytes_received - received, 4 * EB_MIB);
	ck_assert_uint_eq(report.files, 2);
	ck_assert_uint_eq(report.damage_count, 0);
	assert_one_damaged(&rig, "b/removed", "");
}
END_TEST

RIG_SUITE("verify", each_harm_is_refused_named_and_repaired_by_saving_again,
	  the_same_holds_in_an_encrypted_namespace,
	  a_damaged_patch_or_base_is_found_and_saving_again_gives_a_whole_file,
	  a_patch_that_gives_other_bytes_is_damage, sizes_that_lie_are_damage,
	  manifests_that_loop_or_nest_without_end_are_refused,
	  a_manifest_that_multiplies_is_handled_in_bounded_memory,
	  an_item_of_a_newer_kind_stops_readers_and_the_collector,
	  truncated_and_oversized_records_are_named_and_can_be_purged,
	  orphans_and_directories_inside_themselves_are_found, strays_are_made_harmless,
	  a_directory_whose_place_is_missing_or_wrong_is_named, keys_that_hold_no_name_are_reported,
	  shared_chunks_are_read_once_and_a_path_narrows_the_check)
