/* Runs a rival's whole operation before each call of another, in turn: collector against writer,
 * and a restore from a snapshot against both. */
#include <inttypes.h>
#include <stdatomic.h>

#include "base/system.h"
#include "etcd/lease.h"
#include "etcd/maintenance.h"
#include "store/names.h"
#include "store/namespace/session.h"
#include "store/space/quota.h"
#include "store/tree/history.h"
#include "store/write/writer.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"
#include "verify/verify.h"

#define LARGE (1300 * EB_KIB)

struct race {
	struct rig actor;
	struct rig rival;
	struct etcd_server *server;
	struct eb_buf content; /* what "f" must hold in the end */
	void (*interfere)(struct race *race);

	int64_t lease; /* the actor's first */
	bool writes_only;
	uint64_t at;
	uint64_t calls;
	pthread_mutex_t mutex; /* holds back the actor's other threads while the rival runs */
	bool struck;
};

static enum eb_fault before_attempt(const struct eb_fault_target *attempt, void *context)
{
	struct race *race = context;

	if (strcmp(attempt->method, "Txn") != 0 || (race->writes_only && !attempt->writes))
		return EB_FAULT_NONE;

	EB_LOCK_SCOPE(&race->mutex);
	if (++race->calls == race->at) {
		race->interfere(race);
		race->struck = true;
	}
	return EB_FAULT_NONE;
}

static void race_begin(struct race *race, struct etcd_server *server, uint64_t at)
{
	*race = (struct race){ .server = server, .at = at, .mutex = PTHREAD_MUTEX_INITIALIZER };
	race->rival = rig_open(server, NULL, NULL);
	race->actor = rig_join(server, &race->rival);
}

static void race_arm(struct race *race, void (*interfere)(struct race *race))
{
	race->interfere = interfere;
	eb_fault_set_hook(race->actor.etcd, before_attempt, race);
}

/* Waits for a rival that is under way, perhaps on one of the actor's background threads. */
static void race_disarm(struct race *race)
{
	EB_LOCK_SCOPE(&race->mutex);

	race->at = 0;
}

/* A save may be refused, if it says that it can be done again. */
static void save(struct race *race, struct rig *rig)
{
	int r = rig_try_put(rig, "f", &race->content);

	if (r == EB_E_CHUNKS_LOST)
		r = rig_try_put(rig, "f", &race->content);
	ASSERT_OK(r, &rig->err);
}

static bool race_end(struct race *race, bool saved)
{
	eb_fault_set_hook(race->actor.etcd, NULL, NULL);
	rig_close(&race->actor);

	RIG judge = rig_join(race->server, &race->rival);

	rig_close(&race->rival);
	rig_assert_sound(&judge);
	if (saved)
		rig_assert_holds(&judge, "f", &race->content);
	eb_buf_clear(&race->content);
	return race->struck;
}

static void collect(struct race *race)
{
	rig_collect(&race->rival);
}

static void purge_base_and_collect(struct race *race)
{
	rig_purge(&race->rival, "f");
	rig_collect(&race->rival);
}

static void rival_saves(struct race *race)
{
	save(race, &race->rival);
}

static const size_t sizes[] = { 100, LARGE };

/* The chunks that the save wants are in etcd already, as garbage. */
static void leave_as_garbage(struct race *race, size_t size)
{
	race->content = rig_noise(1, size);
	rig_put(&race->rival, "old", &race->content);
	rig_purge(&race->rival, "old");
}

START_TEST(a_pass_at_any_point_of_a_save_takes_nothing_from_it)
{
	struct race race;
	uint64_t at = 0;

	do {
		race_begin(&race, etcd_fixture, ++at);
		leave_as_garbage(&race, sizes[_i]);
		race_arm(&race, collect);
		rig_put(&race.actor, "f", &race.content);
	} while (race_end(&race, true));
	ck_assert_uint_gt(at, 2);
}
END_TEST

START_TEST(a_save_at_any_point_of_a_pass_keeps_its_chunks)
{
	struct race race;
	uint64_t at = 0;

	do {
		race_begin(&race, etcd_fixture, ++at);
		leave_as_garbage(&race, sizes[_i]);
		race_arm(&race, rival_saves);
		rig_collect(&race.actor);
	} while (race_end(&race, race.struck));
	ck_assert_uint_gt(at, 6);
}
END_TEST

START_TEST(a_save_whose_base_is_purged_and_collected_is_whole_or_refused)
{
	struct race race;
	uint64_t at = 0;

	do {
		race_begin(&race, etcd_fixture, ++at);
		race.content = rig_text(1, _i == 0 ? 20 * EB_KIB : LARGE);
		rig_put(&race.rival, "f", &race.content);
		race.content.data[10] ^= 1;
		race_arm(&race, purge_base_and_collect);
		save(&race, &race.actor);
		race_disarm(&race);
		/* The rival may have come after the commit. */
		if (rig_count_top(&race.rival, EB_AREA_ENTRY) == 0)
			save(&race, &race.actor);
	} while (race_end(&race, true));
	ck_assert_uint_gt(at, 2);
}
END_TEST

static void end_lease(struct race *race)
{
	ASSERT_OK(eb_lease_revoke(test_ctx, race->rival.etcd, race->lease, &race->rival.err),
		  &race->rival.err);
}

static void end_lease_and_collect(struct race *race)
{
	end_lease(race);
	rig_collect(&race->rival);
}

static void begin_with_lease(struct race *race, uint64_t at)
{
	race_begin(race, etcd_fixture, at);
	ASSERT_OK(eb_session_lease(test_ctx, race->actor.store->ns->session, &race->lease,
				   &race->actor.err),
		  &race->actor.err);
}

START_TEST(a_save_that_outlives_its_lease_still_lands)
{
	struct race race;
	uint64_t at = 0;

	do {
		begin_with_lease(&race, ++at);
		race.content = rig_noise(1, 3 * LARGE);
		race_arm(&race, end_lease);
		rig_put(&race.actor, "f", &race.content);
	} while (race_end(&race, true));
	ck_assert_uint_gt(at, 6);
}
END_TEST

START_TEST(a_save_whose_chunks_go_with_its_lease_is_whole_or_refused)
{
	struct race race;
	uint64_t at = 0;

	do {
		begin_with_lease(&race, ++at);
		race.content = rig_noise(1, 3 * LARGE);
		race_arm(&race, end_lease_and_collect);

		int r = rig_try_put(&race.actor, "f", &race.content);

		if (r < 0) {
			ck_assert_int_eq(r, EB_E_CHUNKS_LOST);
			ck_assert_int_eq(rig_count_top(&race.rival, EB_AREA_ENTRY), 0);
			rig_put(&race.actor, "f", &race.content);
		}
	} while (race_end(&race, true));
	ck_assert_uint_gt(at, 6);
}
END_TEST

/* The calls above overlap, so no one of them is sure to come after a chunk has landed. */
START_TEST(a_commit_whose_chunks_went_with_its_lease_is_refused)
{
	struct race race;

	begin_with_lease(&race, 0);
	race.content = rig_noise(1, 3 * LARGE);

	struct rig *actor = &race.actor;
	struct eb_save terms = { .name = rig_name(actor, "f") };
	struct eb_writer *writer = eb_writer_new(actor->store->io, &terms.name, NULL);

	ASSERT_OK(eb_writer_write(test_ctx, writer, race.content.data, race.content.size,
				  &actor->err),
		  &actor->err);
	ASSERT_OK(eb_writer_finish(test_ctx, writer, &actor->err), &actor->err);
	end_lease_and_collect(&race);
	ck_assert_int_eq(eb_writer_commit(test_ctx, writer, &terms, NULL, NULL, &actor->err),
			 EB_E_CHUNKS_LOST);
	ck_assert_int_eq(rig_count_top(&race.rival, EB_AREA_ENTRY), 0);
	eb_writer_free(writer);
	race_end(&race, false);
}
END_TEST

/* The first write lands unheard, and its receipt is gone before it is sent again. */
static enum eb_fault lose_reply_then_lease(const struct eb_fault_target *attempt, void *context)
{
	struct race *race = context;
	EB_LOCK_SCOPE(&race->mutex);

	if (attempt->writes && ++race->calls == 2)
		end_lease(race);
	return attempt->writes && race->calls == 1 ? EB_FAULT_LOSE_REPLY : EB_FAULT_NONE;
}

START_TEST(a_reply_lost_along_with_the_lease_is_an_unknown_outcome)
{
	struct race race;

	begin_with_lease(&race, 0);
	rig_retain(&race.rival, 3, EB_DEFAULT_KEEP_REMOVED_MS);
	rig_put_noise(&race.actor, "f", 1, 100);
	race.content = rig_noise(2, 100);
	eb_fault_set_hook(race.actor.etcd, lose_reply_then_lease, &race);
	ck_assert_int_eq(rig_try_put(&race.actor, "f", &race.content), EB_E_OUTCOME_UNKNOWN);
	ASSERT_CONTAINS(race.actor.err.cause, "outcome unknown");

	BYTES third = { 0 };

	ck_assert_int_eq(rig_try_get(&race.rival, "f", 3, &third), -ENOENT);
	race_end(&race, true);
}
END_TEST

START_TEST(a_rollback_or_rename_never_names_collected_chunks)
{
	const struct eb_name from = { EB_ROOT_DIRECTORY, "f" };
	const struct eb_name to = { EB_ROOT_DIRECTORY, "g" };
	struct race race;
	uint64_t at = 0;

	do {
		race_begin(&race, etcd_fixture, ++at);
		rig_retain(&race.rival, 3, EB_DEFAULT_KEEP_REMOVED_MS);
		rig_put_noise(&race.rival, "f", 1, 100);
		rig_put_noise(&race.rival, "f", 2, 100);
		race_arm(&race, purge_base_and_collect);

		struct rig *actor = &race.actor;
		int r = _i == 0 ? eb_rollback_exactly(test_ctx, actor->store->meta,
						      &(struct eb_save){ .name = from }, 1, NULL,
						      &actor->err)
				: eb_rename(test_ctx, actor->store->meta, &from, &to, 0, NULL, NULL,
					    NULL, &actor->err);

		ck_assert_int_eq(r, race.struck ? -ENOENT : 0);
	} while (race_end(&race, false));
	ck_assert_uint_gt(at, 2);
}
END_TEST

static int64_t revision_of(struct rig *rig, size_t member)
{
	struct eb_etcd_status status;

	ASSERT_OK(eb_etcd_status(test_ctx, rig->etcd, member, &status, &rig->err), &rig->err);
	return status.revision;
}

static void compact(struct race *race)
{
	struct rig *rival = &race->rival;

	rig_raw_put(rival, "/elsewhere", eb_span_text("x"));
	ASSERT_OK(eb_etcd_compact(test_ctx, rival->etcd, revision_of(rival, EB_ANY_ENDPOINT),
				  &rival->err),
		  &rival->err);
}

static void assert_members_agree(struct rig *rig)
{
	int64_t deadline_ms = eb_monotonic_ms() + 30000;

	while (revision_of(rig, 0) != revision_of(rig, 1) ||
	       revision_of(rig, 1) != revision_of(rig, 2)) {
		ck_assert_msg(eb_monotonic_ms() < deadline_ms, "the members have diverged");
		eb_sleep_ms(10);
	}
}

/* Checks before every transaction, since a later one could even out the revisions again. */
static enum eb_fault check_members_first(const struct eb_fault_target *attempt, void *race)
{
	if (strcmp(attempt->method, "Txn") == 0)
		assert_members_agree(&((struct race *)race)->rival);
	return before_attempt(attempt, race);
}

START_TEST(a_compaction_at_any_point_of_a_pass_leaves_the_members_alike)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server =
		etcd_server_start((struct etcd_server_options){ .members = 3 });
	struct race race;
	uint64_t at = 0;

	do {
		race_begin(&race, server, ++at);
		leave_as_garbage(&race, 100);
		race.interfere = compact;
		eb_fault_set_hook(race.actor.etcd, check_members_first, &race);
		ck_assert_uint_eq(rig_collect(&race.actor).deleted_chunks, 1);
		assert_members_agree(&race.rival);
	} while (race_end(&race, false));
	ck_assert_uint_gt(at, 6);
}
END_TEST

static void restore(struct race *race)
{
	etcd_server_restore(race->server);
}

/* In the snapshot the chunks are a file's, under the very stamps that the pass compares. */
START_TEST(marks_from_before_a_restore_delete_nothing_after_it)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server = etcd_server_start((struct etcd_server_options){ 0 });
	struct race race;

	race_begin(&race, server, _i + 1); /* the tick, the fence, then the first delete */
	race.writes_only = true;
	race.content = rig_noise(1, LARGE);
	rig_put(&race.rival, "f", &race.content);
	etcd_server_snapshot(server);
	rig_purge(&race.rival, "f");

	race_arm(&race, restore);
	ck_assert_uint_eq(rig_collect(&race.actor).deleted_chunks, 0);
	ck_assert(race_end(&race, true));
}
END_TEST

static void raise_alarm(struct rig *rig)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	BYTES filler = rig_noise(2, EB_MIB);
	int r = 0;

	eb_txn_put(&txn, "/filler", eb_buf_span(&filler), 0);
	while (r == 0)
		r = eb_etcd_txn(test_ctx, rig->etcd, &txn, NULL, NULL);
	ck_assert_int_eq(r, -ENOSPC);
	while (eb_quota_fits_record(test_ctx, rig->store->space))
		eb_sleep_ms(10);
}

START_TEST(so_it_is_under_the_space_alarm_where_no_fence_can_be_put)
{
	static const char *const flags[] = { "--quota-backend-bytes=8388608", NULL };
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server =
		etcd_server_start((struct etcd_server_options){ .flags = flags });
	EB_CLEANUP(eb_verify_report_clear) struct eb_verify_report report = { 0 };
	struct race race;

	race_begin(&race, server, _i + 1); /* the oldest stamp, then the batch */
	race.writes_only = true;
	race.content = rig_noise(1, LARGE);
	rig_put(&race.rival, "f", &race.content);
	etcd_server_snapshot(server);
	rig_purge(&race.rival, "f");
	raise_alarm(&race.rival);

	race_arm(&race, restore);
	ck_assert_uint_eq(rig_collect(&race.actor).deleted_chunks, 0);
	ASSERT_OK(eb_verify(test_ctx, race.actor.store->meta, NULL, &report, &race.actor.err),
		  &race.actor.err);
	ck_assert_uint_eq(report.damage_count, 0);
	ck_assert_uint_le(report.stray_chunks, 1); /* which that has stamped again */
	ck_assert(race_end(&race, true));
}
END_TEST

/* The snapshot has the writer's key and lease, but not the chunks that it sent later. */
START_TEST(a_commit_after_a_restore_checks_its_chunks)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server = etcd_server_start((struct etcd_server_options){ 0 });
	RIG rig = rig_open(server, NULL, NULL);
	BYTES content = rig_noise(1, 24 * EB_MIB);
	struct eb_save save = { .name = rig_name(&rig, "f") };
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(rig.store->io, &save.name, NULL);
	size_t half = content.size / 2;

	ASSERT_OK(eb_writer_write(test_ctx, writer, content.data, half, &rig.err), &rig.err);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_WRITER), 1);
	etcd_server_snapshot(server);
	ASSERT_OK(eb_writer_write(test_ctx, writer, content.data + half, half, &rig.err), &rig.err);
	etcd_server_restore(server);

	ck_assert_int_eq(eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig.err),
			 EB_E_CHUNKS_LOST);
	ck_assert_int_eq(rig_count_top(&rig, EB_AREA_ENTRY), 0);
	rig_put(&rig, "f", &content);
	rig_assert_sound(&rig);
}
END_TEST

START_TEST(a_save_after_a_restore_relies_on_no_lost_generation)
{
	EB_AUTO(etcd_server_stop)
	struct etcd_server *server = etcd_server_start((struct etcd_server_options){ 0 });
	RIG rig = rig_open(server, NULL, NULL);
	BYTES text = rig_text(1, LARGE);
	EB_AUTO(eb_reader_close) struct eb_reader *base = NULL;
	struct eb_save save = { .name = rig_name(&rig, "f") };

	rig_put_noise(&rig, "f", 1, 100);
	etcd_server_snapshot(server);
	rig_put(&rig, "f", &text);
	rig_assert_holds(&rig, "f", &text);
	ASSERT_OK(eb_reader_open(test_ctx, rig.store->io, &save.name, 0, &base, &rig.err),
		  &rig.err);
	etcd_server_restore(server);

	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(rig.store->io, &save.name, base);

	text.data[10] ^= 1;
	int r = eb_writer_write(test_ctx, writer, text.data, text.size, &rig.err);

	if (r == 0)
		r = eb_writer_commit(test_ctx, writer, &save, NULL, NULL, &rig.err);
	rig_assert_sound(&rig);
	if (r < 0)
		rig_put(&rig, "f", &text);

	RIG judge = rig_join(server, &rig);

	rig_assert_holds(&judge, "f", &text);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("interleave");
	TCase *races = test_case(suite, "races");
	TCase *restores = test_case(suite, "own clusters");

	test_require_tool("etcdctl");
	tcase_add_unchecked_fixture(races, etcd_fixture_start, etcd_fixture_stop);
	tcase_add_loop_test(races, a_pass_at_any_point_of_a_save_takes_nothing_from_it, 0, 2);
	tcase_add_loop_test(races, a_save_at_any_point_of_a_pass_keeps_its_chunks, 0, 2);
	tcase_add_loop_test(races, a_save_whose_base_is_purged_and_collected_is_whole_or_refused, 0,
			    2);
	tcase_add_loop_test(races, a_rollback_or_rename_never_names_collected_chunks, 0, 2);
	tcase_add_test(races, a_save_that_outlives_its_lease_still_lands);
	tcase_add_test(races, a_save_whose_chunks_go_with_its_lease_is_whole_or_refused);
	tcase_add_test(races, a_commit_whose_chunks_went_with_its_lease_is_refused);
	tcase_add_test(races, a_reply_lost_along_with_the_lease_is_an_unknown_outcome);
	tcase_add_loop_test(restores, marks_from_before_a_restore_delete_nothing_after_it, 0, 3);
	tcase_add_loop_test(restores, so_it_is_under_the_space_alarm_where_no_fence_can_be_put, 0,
			    2);
	tcase_add_test(restores, a_compaction_at_any_point_of_a_pass_leaves_the_members_alike);
	tcase_add_test(restores, a_commit_after_a_restore_checks_its_chunks);
	tcase_add_test(restores, a_save_after_a_restore_relies_on_no_lost_generation);
	return suite;
}
