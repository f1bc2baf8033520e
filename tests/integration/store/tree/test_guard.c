/* The guard on generations that have no record of their content, as in format 1. */
#include "store/format/sealed.h"
#include "store/names.h"
#include "store/tree/lookup.h"
#include "tests/integration/rig.h"

static struct eb_buf state_of(size_t resources)
{
	struct eb_buf text = { 0 };

	eb_buf_printf(&text, "{\n  \"version\": 4,\n  \"serial\": 5,\n  \"lineage\": \"l\",\n"
			     "  \"resources\": [\n");
	for (size_t i = 0; i < resources; i++)
		eb_buf_printf(&text, "    \"%zu\",\n", i);
	eb_buf_printf(&text, "    null\n  ]\n}\n");
	return text;
}

static void put_unrecorded(struct rig *rig, const char *path, const struct eb_buf *content)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_name name = rig_name(rig, path);

	rig_put(rig, path, content);
	ASSERT_OK(eb_lookup(test_ctx, rig->store->meta, &name, &entry, &rig->err), &rig->err);
	entry.generation.state = (struct eb_state_info){ 0 };
	eb_put_entry(&rig->store->ns->keys, &txn, &name, &entry);
	ASSERT_OK(eb_etcd_txn(test_ctx, rig->etcd, &txn, NULL, &rig->err), &rig->err);
}

static int try_rename(struct rig *rig, const char *from, const char *to)
{
	struct eb_name source = rig_name(rig, from);
	struct eb_name target = rig_name(rig, to);

	return eb_rename(test_ctx, rig->store->meta, &source, &target, 0, NULL, NULL, NULL,
			 &rig->err);
}

START_TEST(unrecorded_generations_are_judged_by_their_bytes)
{
	RIG old = rig_open(etcd_fixture, NULL, NULL);
	BYTES whole = state_of(200000);
	BYTES part = state_of(200000);

	part.size -= 3;
	put_unrecorded(&old, "state", &whole);
	put_unrecorded(&old, "whole", &whole);
	put_unrecorded(&old, "part", &part);

	RIG rig = rig_join(etcd_fixture, &old);

	ck_assert_int_eq(rig_try_put(&rig, "state", &part), EB_E_NOT_WHOLE);
	ck_assert_int_eq(try_rename(&rig, "part", "state"), EB_E_NOT_WHOLE);
	ck_assert_int_eq(try_rename(&rig, "whole", "state"), 0);
	rig_assert_holds(&rig, "state", &whole);
	rig_put_string(&rig, "part", "");
}
END_TEST

RIG_SUITE("guard", unrecorded_generations_are_judged_by_their_bytes)
