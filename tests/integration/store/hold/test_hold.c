#include <stdio.h>

#include "store/hold/hold.h"
#include "store/hold/reconcile.h"
#include "store/names.h"
#include "store/tree/lookup.h"
#include "store/tree/rename.h"
#include "store/tree/unlink.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"

#define RACES 1000
#define RACING_PAIRS 4
#define RACES_TIMEOUT_SECONDS 600 /* under a sanitizer, on a busy machine */
#define RM (EB_REMOVE_FILE | EB_REMOVE_WHEN_FREE)

static struct eb_name file(struct rig *rig, const char *path)
{
	rig_put_noise(rig, path, 1, 10);
	return rig_name(rig, path);
}

static bool exists(struct rig *rig, const struct eb_name *name)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	int r = eb_lookup(test_ctx, rig->store->meta, name, &entry, &rig->err);

	ck_assert(r == 0 || r == -ENOENT);
	return r == 0;
}

static size_t holder_count(struct rig *rig, const struct eb_name *name)
{
	EB_CLEANUP(eb_holds_clear) struct eb_holds holds = { 0 };

	ASSERT_OK(eb_holds_read(test_ctx, rig->store->meta, name, &holds, &rig->err), &rig->err);
	return holds.holder_count;
}

static void hold(struct rig *rig, const struct eb_name *secret, const struct eb_name *holder)
{
	ASSERT_OK(eb_hold_add(test_ctx, rig->store->meta, secret, holder, &rig->err), &rig->err);
}

static int rm(struct rig *rig, const struct eb_name *name, unsigned flags)
{
	return eb_remove(test_ctx, rig->store->meta, name, flags, NULL, NULL, &rig->err);
}

struct race {
	struct rig *rig;
	struct eb_name secret;
	struct eb_name holder;
	int result;
};

static void *add_hold(void *argument)
{
	struct race *race = argument;

	race->result =
		eb_hold_add(test_ctx, race->rig->store->meta, &race->secret, &race->holder, NULL);
	return NULL;
}

/* Even rounds remove the secret, odd ones the holder. */
static void *run_races(void *argument)
{
	struct rig *remover = argument;
	RIG adder = rig_join(etcd_fixture, remover);
	struct race race = { &adder, file(remover, "secret"), file(remover, "holder"), 0 };

	for (int round = 0; round < RACES / RACING_PAIRS; round++) {
		const struct eb_name *victim = round % 2 ? &race.holder : &race.secret;
		pthread_t thread = eb_thread_start("adder", add_hold, &race);

		/* The add reads more before it writes, so the removal gets varying handicaps. */
		for (int i = 0; i < round / 2 % 6; i++)
			exists(remover, &race.holder);

		int removed = rm(remover, victim, EB_REMOVE_FILE | EB_REMOVE_PURGE);

		pthread_join(thread, NULL);
		ck_assert(race.result == 0 || race.result == -ENOENT);
		ck_assert_int_eq(removed,
				 race.result == 0 && victim == &race.secret ? EB_E_HELD : 0);
		ck_assert(exists(remover, victim) == (removed != 0));
		ck_assert_int_eq(rig_count(remover, EB_AREA_HOLD), removed ? 2 : 0);
		if (removed == 0)
			file(remover, victim->text);
		else
			ck_assert_int_eq(eb_hold_remove(test_ctx, adder.store->meta, &race.secret,
							&race.holder, NULL),
					 0);
	}
	return NULL;
}

START_TEST(of_a_hold_and_a_removal_one_wins_and_nothing_dangles)
{
	struct rig rigs[RACING_PAIRS];
	pthread_t threads[RACING_PAIRS];

	for (size_t i = 0; i < RACING_PAIRS; i++)
		rigs[i] = rig_open(etcd_fixture, NULL, NULL);
	for (size_t i = 0; i < RACING_PAIRS; i++)
		threads[i] = eb_thread_start("remover", run_races, &rigs[i]);
	for (size_t i = 0; i < RACING_PAIRS; i++) {
		pthread_join(threads[i], NULL);
		rig_close(&rigs[i]);
	}
}
END_TEST

/* Runs a rival's hold just before one of another client's calls. */
struct ambush {
	struct race race;
	int calls_left;
};

static enum eb_fault spring(const struct eb_fault_target *attempt, void *context)
{
	struct ambush *ambush = context;

	if (strcmp(attempt->method, "Txn") == 0 && ambush->calls_left-- == 0)
		add_hold(&ambush->race);
	return EB_FAULT_NONE;
}

START_TEST(a_hold_at_any_point_of_a_removal_or_rename_is_respected)
{
	for (int at = 0;; at++) {
		RIG rig = rig_open(etcd_fixture, NULL, NULL);
		RIG rival = rig_join(etcd_fixture, &rig);
		struct ambush ambush = { { &rival, file(&rig, "secret"), file(&rig, "holder"), 0 },
					 at };
		struct eb_name moved = rig_name(&rig, "moved");

		eb_fault_set_hook(rig.etcd, spring, &ambush);

		int r = _i ? eb_rename(test_ctx, rig.store->meta, &ambush.race.secret, &moved, 0,
				       NULL, NULL, NULL, NULL)
			   : rm(&rig, &ambush.race.secret, EB_REMOVE_FILE);

		eb_fault_set_hook(rig.etcd, NULL, NULL);
		if (ambush.calls_left >= 0) {
			ck_assert_int_ge(at, 2);
			return;
		}
		ck_assert_int_eq(ambush.race.result, 0);
		ck_assert_int_eq(r, _i ? 0 : EB_E_HELD);
		ck_assert_uint_eq(holder_count(&rig, _i ? &moved : &ambush.race.secret), 1);
		ck_assert_int_eq(rig_count(&rig, EB_AREA_HOLD), 2);
	}
}
END_TEST

START_TEST(two_holds_cannot_close_a_cycle_together)
{
	for (int at = 0;; at++) {
		RIG rig = rig_open(etcd_fixture, NULL, NULL);
		RIG rival = rig_join(etcd_fixture, &rig);
		struct eb_name a = file(&rig, "a");
		struct eb_name b = file(&rig, "b");
		struct ambush ambush = { { &rival, file(&rig, "c"), file(&rig, "d"), 0 }, at };

		/* The two new holds share no name. */
		hold(&rig, &b, &ambush.race.secret);
		hold(&rig, &ambush.race.holder, &a);
		eb_fault_set_hook(rig.etcd, spring, &ambush);

		int r = eb_hold_add(test_ctx, rig.store->meta, &a, &b, &rig.err);

		eb_fault_set_hook(rig.etcd, NULL, NULL);
		if (ambush.calls_left >= 0) {
			ck_assert_int_ge(at, 4);
			return;
		}
		ck_assert_int_eq(ambush.race.result, 0);
		ck_assert_int_eq(r, EB_E_HOLD_CYCLE);
		ASSERT_CONTAINS(rig.err.cause, "cycle");
	}
}
END_TEST

START_TEST(settling_finishes_what_a_dead_client_left)
{
	for (uint64_t at = 1;; at++) {
		RIG rig = rig_open(etcd_fixture, NULL, NULL);
		RIG agent = rig_join(etcd_fixture, &rig);
		struct eb_name chain[] = { file(&rig, "ca"), file(&rig, "key"), file(&rig, "app") };
		int64_t wait_ms = 0;

		for (size_t i = 0; i < 2; i++)
			hold(&rig, &chain[i], &chain[i + 1]);
		for (size_t i = 0; i < 2; i++)
			ck_assert_int_eq(rm(&rig, &chain[i], RM), EB_E_HELD);
		eb_fault_arm(rig.etcd, (struct eb_fault_plan){ .at = at,
							       .writes_only = true,
							       .then = EB_FAULT_REFUSE,
							       .give_up = true });
		rm(&rig, &chain[2], RM);

		bool struck = eb_fault_disarm(rig.etcd);

		if (struck)
			ASSERT_OK(eb_holds_reconcile(test_ctx, agent.store->meta, &wait_ms,
						     &agent.err),
				  &agent.err);
		ck_assert_int_eq(rig_count_top(&agent, EB_AREA_ENTRY), 0);
		ck_assert_int_eq(rig_count(&agent, EB_AREA_HOLD), 0);
		if (!struck) {
			ck_assert_uint_ge(at, 5);
			return;
		}
	}
}
END_TEST

START_TEST(a_holder_may_have_more_holds_than_fit_a_transaction)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_name holder = file(&rig, "holder");
	struct eb_name moved = rig_name(&rig, "moved");

	for (int i = 0; i < 70; i++) {
		char path[16];

		snprintf(path, sizeof(path), "s%d", i);

		struct eb_name secret = file(&rig, path);

		hold(&rig, &secret, &holder);
		ck_assert_int_eq(rm(&rig, &secret, RM), EB_E_HELD);
	}
	ASSERT_OK(eb_rename(test_ctx, rig.store->meta, &holder, &moved, 0, NULL, NULL, NULL,
			    &rig.err),
		  &rig.err);
	ck_assert_int_eq(rig_count_top(&rig, EB_AREA_ENTRY), 71);
	ASSERT_OK(rm(&rig, &moved, RM), &rig.err);
	ck_assert_int_eq(rig_count_top(&rig, EB_AREA_ENTRY), 0);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_HOLD), 0);
}
END_TEST

START_TEST(a_secret_that_is_renamed_aside_stays_held_until_it_is_replaced)
{
	RIG rig = rig_open(etcd_fixture, NULL, NULL);
	struct eb_name names[] = { file(&rig, "key"), rig_name(&rig, "key~"),
				   rig_name(&rig, "key~~") };
	struct eb_name holder = file(&rig, "app");
	unsigned unlink = EB_REMOVE_FILE | EB_REMOVE_MAY_RETURN;

	hold(&rig, &names[0], &holder);
	for (size_t i = 0; i < 2; i++) {
		ck_assert_int_eq(eb_rename(test_ctx, rig.store->meta, &names[i], &names[i + 1],
					   EB_RENAME_MAY_RETURN, NULL, NULL, NULL, NULL),
				 0);
		ck_assert_int_eq(rm(&rig, &names[i + 1], unlink), EB_E_HELD);
	}
	file(&rig, "key");
	ASSERT_OK(rm(&rig, &names[2], unlink), &rig.err);
	ck_assert_int_eq(rm(&rig, &names[0], unlink), EB_E_HELD);
}
END_TEST

static uint64_t calls_to_save(struct rig *rig, const char *path)
{
	uint64_t before = eb_etcd_traffic(rig->etcd).calls;

	rig_put_noise(rig, path, 2, 10);
	return eb_etcd_traffic(rig->etcd).calls - before;
}

START_TEST(holds_add_no_call_to_a_save)
{
	RIG rig = rig_open(etcd_fixture, NULL, &(struct eb_store_config){ .lease_seconds = 600 });
	struct eb_name secret = file(&rig, "secret");
	struct eb_name holder = file(&rig, "holder");

	file(&rig, "plain");
	hold(&rig, &secret, &holder);

	uint64_t plain = calls_to_save(&rig, "plain");

	ck_assert_uint_le(calls_to_save(&rig, "secret"), plain);
	ck_assert_uint_le(calls_to_save(&rig, "holder"), plain);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("holds");
	TCase *holds = test_case(suite, "holds");

	tcase_set_timeout(holds, RACES_TIMEOUT_SECONDS);
	tcase_add_unchecked_fixture(holds, etcd_fixture_start, etcd_fixture_stop);
	tcase_add_test(holds, of_a_hold_and_a_removal_one_wins_and_nothing_dangles);
	tcase_add_loop_test(holds, a_hold_at_any_point_of_a_removal_or_rename_is_respected, 0, 2);
	tcase_add_test(holds, two_holds_cannot_close_a_cycle_together);
	tcase_add_test(holds, settling_finishes_what_a_dead_client_left);
	tcase_add_test(holds, a_holder_may_have_more_holds_than_fit_a_transaction);
	tcase_add_test(holds, a_secret_that_is_renamed_aside_stays_held_until_it_is_replaced);
	tcase_add_test(holds, holds_add_no_call_to_a_save);
	return suite;
}
