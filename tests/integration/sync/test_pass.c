/* Each test runs a rival's step, or a crash, before every call of a pass in turn. */
#include <stdio.h>

#include "base/system.h"
#include "store/names.h"
#include "store/tree/unlink.h"
#include "sync/pass.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"

#define PATH "f"

/* A source and one target under a prefix of their own, seen through the rival's client. */
struct world {
	char prefix[32];
	struct rig source;
	struct rig target;
	struct eb_etcd *agent;
	void (*rival)(struct world *world);
	int calls_left;
};

static struct rig open_namespace(struct eb_etcd *etcd, const char *prefix, const char *name)
{
	struct eb_store_config config = { .prefix = prefix,
					  .namespace_name = name,
					  .create = true };
	struct rig rig = { .etcd = etcd };

	ASSERT_OK(eb_store_open(test_ctx, etcd, &config, &rig.store, &rig.err), &rig.err);
	return rig;
}

static void world_open(struct world *world, int at)
{
	struct eb_rule rule = { .path = PATH, .selector_text = "" };
	struct eb_etcd *etcd = etcd_server_connect(etcd_fixture);

	*world = (struct world){ .agent = etcd_server_connect(etcd_fixture), .calls_left = at };
	snprintf(world->prefix, sizeof(world->prefix), "/%llx",
		 (unsigned long long)eb_random_u64());
	world->source = open_namespace(etcd, world->prefix, "source");
	world->target = open_namespace(etcd, world->prefix, "target");
	rig_put_noise(&world->source, PATH, 1, 10);
	ck_assert_int_eq(eb_rule_write(test_ctx, world->source.store, &rule, NULL), 0);
}

static void world_close(struct world *world)
{
	eb_store_close(world->source.store);
	eb_store_close(world->target.store);
	eb_etcd_close(world->source.etcd);
	eb_etcd_close(world->agent);
}

static void pass(const struct world *world, struct eb_etcd *etcd)
{
	EB_CLEANUP(eb_sync_report_clear) struct eb_sync_report report = { 0 };
	const struct eb_home home = { .etcd = etcd, .store.prefix = world->prefix };
	EB_AUTO(eb_site_close) struct eb_site *site = NULL;

	ck_assert_int_eq(eb_site_open(&home, EB_HOME_CONTEXT, &site, NULL), 0);
	eb_sync_pass(test_ctx, site, "source", site, false, &report);
}

static enum eb_fault spring(const struct eb_fault_target *attempt, void *context)
{
	struct world *world = context;

	if (strcmp(attempt->method, "Txn") == 0 && world->calls_left-- == 0)
		world->rival(world);
	return EB_FAULT_NONE;
}

/* False once the pass ended before the rival's turn. */
static bool pass_against(struct world *world, void (*rival)(struct world *world))
{
	world->rival = rival;
	eb_fault_set_hook(world->agent, spring, world);
	pass(world, world->agent);
	eb_fault_set_hook(world->agent, NULL, NULL);
	return world->calls_left < 0;
}

static void assert_target_has(struct world *world, uint64_t seed)
{
	BYTES content = rig_noise(seed, 10);

	rig_assert_holds(&world->target, PATH, &content);
}

static void put_a_strangers_file(struct world *world)
{
	struct eb_name name = rig_name(&world->target, PATH);

	eb_remove(test_ctx, world->target.store->meta, &name, EB_REMOVE_FILE, NULL, NULL, NULL);
	rig_put_noise(&world->target, PATH, 99, 10);
}

enum {
	FIRST_COPY,
	UPDATE,
	REMOVAL,
	KINDS
};

static void give_work(struct world *world, int kind)
{
	if (kind != FIRST_COPY)
		pass(world, world->source.etcd);
	if (kind == UPDATE)
		rig_put_noise(&world->source, PATH, 2, 10);
	if (kind == REMOVAL)
		rig_remove(&world->source, PATH);
}

START_TEST(a_strangers_file_survives_whenever_it_comes)
{
	for (int at = 0;; at++) {
		EB_CLEANUP(world_close) struct world world;

		world_open(&world, at);
		give_work(&world, _i);
		if (!pass_against(&world, put_a_strangers_file)) {
			ck_assert_int_ge(at, 10);
			return;
		}
		pass(&world, world.agent);
		assert_target_has(&world, 99);
	}
}
END_TEST

static void save_and_sync(struct world *world)
{
	rig_put_noise(&world->source, PATH, 3, 10);
	pass(world, world->source.etcd);
}

START_TEST(a_slow_agent_never_undoes_a_faster_one)
{
	for (int at = 0;; at++) {
		EB_CLEANUP(world_close) struct world world;

		world_open(&world, at);
		give_work(&world, _i);
		if (!pass_against(&world, save_and_sync)) {
			ck_assert_int_ge(at, 10);
			return;
		}
		assert_target_has(&world, 3);
	}
}
END_TEST

START_TEST(the_next_pass_finishes_what_a_killed_one_began)
{
	for (uint64_t at = 1;; at++) {
		EB_CLEANUP(world_close) struct world world;

		world_open(&world, 0);
		give_work(&world, _i);
		eb_fault_arm(world.agent, (struct eb_fault_plan){ .at = at,
								  .writes_only = true,
								  .fault = EB_FAULT_LOSE_REPLY,
								  .then = EB_FAULT_REFUSE,
								  .give_up = true });
		pass(&world, world.agent);
		if (!eb_fault_disarm(world.agent)) {
			ck_assert_uint_ge(at, 2);
			return;
		}
		pass(&world, world.source.etcd);
		ck_assert_int_eq(rig_count(&world.target, EB_AREA_NAME_NOTE), _i != REMOVAL);
		ck_assert_int_eq(rig_count_top(&world.target, EB_AREA_ENTRY), _i != REMOVAL);
		if (_i != REMOVAL)
			assert_target_has(&world, _i == UPDATE ? 2 : 1);
	}
}
END_TEST

static enum eb_fault count_writes(const struct eb_fault_target *attempt, void *count)
{
	*(int *)count += attempt->writes || strcmp(attempt->method, "Txn") != 0;
	return EB_FAULT_NONE;
}

START_TEST(an_idle_pass_takes_no_lease_and_writes_nothing)
{
	EB_CLEANUP(world_close) struct world world;
	int writes = 0;

	world_open(&world, 0);
	rig_put_noise(&world.source, PATH, 1, 2 * EB_MIB);
	eb_fault_set_hook(world.agent, count_writes, &writes);
	pass(&world, world.source.etcd);
	pass(&world, world.agent);
	ck_assert_int_eq(rig_count_top(&world.target, EB_AREA_ENTRY), 1);
	ck_assert_int_eq(writes, 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("sync");
	TCase *races = test_case(suite, "races");

	tcase_add_unchecked_fixture(races, etcd_fixture_start, etcd_fixture_stop);
	tcase_add_loop_test(races, a_strangers_file_survives_whenever_it_comes, 0, KINDS);
	tcase_add_loop_test(races, a_slow_agent_never_undoes_a_faster_one, 0, KINDS);
	tcase_add_loop_test(races, the_next_pass_finishes_what_a_killed_one_began, 0, KINDS);
	tcase_add_test(races, an_idle_pass_takes_no_lease_and_writes_nothing);
	return suite;
}
