/* Fails each call of each operation in turn, in each way. Every time, the store must hold the old
 * state or the new, the caller must have been told the truth, and nothing may be damaged. */
#include <inttypes.h>
#include <stdio.h>

#include "store/names.h"
#include "store/space/gc.h"
#include "store/tree/history.h"
#include "store/tree/lookup.h"
#include "store/tree/unlink.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"

#define SMALL (3 * EB_KIB)
#define LARGE (1300 * EB_KIB)
#define TEXT (600 * EB_KIB)

static const char *const paths[] = { "a", "b" };

struct operation {
	const char *name;
	void (*prepare)(struct rig *rig);
	int (*run)(struct rig *rig);
	bool collects; /* what it changes does not show in files */
};

static void two_files(struct rig *rig)
{
	rig_put_noise(rig, "a", 1, SMALL);
	rig_put_noise(rig, "a", 2, SMALL);
	rig_put_noise(rig, "b", 3, SMALL);
}

static void text_file(struct rig *rig)
{
	BYTES text = rig_text(1, TEXT);

	rig_put(rig, "a", &text);
}

/* More chunks than one transaction deletes, and a history to shorten. */
static void garbage(struct rig *rig)
{
	two_files(rig);
	for (uint8_t i = 0; i < 45; i += 15) {
		EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

		for (uint8_t n = i; n < i + 15; n++) {
			struct eb_id id = { { n } };

			eb_txn_put(&txn,
				   eb_key_chunk(&rig->store->ns->keys, EB_AREA_DATA, &id).text,
				   eb_span_text("x"), 0);
			eb_txn_put(&txn,
				   eb_key_chunk(&rig->store->ns->keys, EB_AREA_STAMP, &id).text,
				   eb_span_text(""), 0);
		}
		ASSERT_OK(eb_etcd_txn(test_ctx, rig->etcd, &txn, NULL, &rig->err), &rig->err);
	}
	rig_remove(rig, "b");
	rig_retain(rig, 1, 0);
}

static int put_small(struct rig *rig)
{
	BYTES content = rig_noise(4, SMALL);

	return rig_try_put(rig, "a", &content);
}

static int put_large(struct rig *rig)
{
	BYTES content = rig_noise(5, LARGE);

	return rig_try_put(rig, "a", &content);
}

static int put_patched(struct rig *rig)
{
	BYTES text = rig_text(1, TEXT);

	text.data[TEXT / 8] ^= 1;
	return rig_try_put(rig, "a", &text);
}

static const struct eb_name name_a = { EB_ROOT_DIRECTORY, "a" };
static const struct eb_name name_b = { EB_ROOT_DIRECTORY, "b" };

static int rename_over(struct rig *rig)
{
	return eb_rename(test_ctx, rig->store->meta, &name_a, &name_b, 0, NULL, NULL, NULL,
			 &rig->err);
}

static int remove_file(struct rig *rig)
{
	return eb_remove(test_ctx, rig->store->meta, &name_a, EB_REMOVE_FILE, NULL, NULL,
			 &rig->err);
}

static int purge_file(struct rig *rig)
{
	return eb_remove(test_ctx, rig->store->meta, &name_a, EB_REMOVE_FILE | EB_REMOVE_PURGE,
			 NULL, NULL, &rig->err);
}

static int roll_back(struct rig *rig)
{
	return eb_rollback_exactly(test_ctx, rig->store->meta, &(struct eb_save){ .name = name_a },
				   1, NULL, &rig->err);
}

static int collect(struct rig *rig)
{
	return eb_collect(test_ctx, rig->store->space, NULL, NULL, &rig->err);
}

static const struct operation operations[] = {
	{ "small put", two_files, put_small, false },
	{ "large put", two_files, put_large, false },
	{ "patched put", text_file, put_patched, false },
	{ "rename", two_files, rename_over, false },
	{ "remove", two_files, remove_file, false },
	{ "purge", two_files, purge_file, false },
	{ "rollback", two_files, roll_back, false },
	{ "gc", garbage, collect, true },
};

/* For a read, a lost request or reply is the same as a refusal, so those strike only writes. */
static const struct mode {
	const char *name;
	struct eb_fault_plan plan;
	bool purge_first; /* a held write arrives only after the files have been purged */
} modes[] = {
	{ "refused once", { .fault = EB_FAULT_REFUSE }, false },
	{ "reply lost once", { .fault = EB_FAULT_LOSE_REPLY }, false },
	{ "dropped once", { .fault = EB_FAULT_DROP, .writes_only = true }, false },
	{ "late once", { .fault = EB_FAULT_HOLD, .writes_only = true }, false },
	{ "late, after a purge", { .fault = EB_FAULT_HOLD, .writes_only = true }, true },
	{ "refused for good", { .fault = EB_FAULT_REFUSE, .then = EB_FAULT_REFUSE }, false },
	{ "reply lost, then refused",
	  { .fault = EB_FAULT_LOSE_REPLY, .then = EB_FAULT_REFUSE, .writes_only = true },
	  false },
	{ "replies lost for good",
	  { .fault = EB_FAULT_LOSE_REPLY, .then = EB_FAULT_LOSE_REPLY, .writes_only = true },
	  false },
	{ "late for good",
	  { .fault = EB_FAULT_HOLD, .then = EB_FAULT_HOLD, .writes_only = true },
	  false },
};

static void describe_generation(const struct eb_generation *generation, struct eb_buf *out)
{
	eb_buf_printf(out, " %" PRIu64 "=%.8s", generation->number,
		      eb_id_text(&generation->root.id).text);
}

/* The files and their histories, as one line. A root's id stands for its bytes, which
 * verification then checks. */
static char *describe(struct rig *rig, bool with_history)
{
	BYTES out = { 0 };

	for (size_t i = 0; i < EB_COUNT(paths); i++) {
		EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
		EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
		struct eb_name name = rig_name(rig, paths[i]);
		int r = eb_lookup(test_ctx, rig->store->meta, &name, &entry, &rig->err);

		ASSERT_OK(r == -ENOENT ? 0 : r, &rig->err);
		eb_buf_printf(&out, "%s:", paths[i]);
		if (r == 0)
			describe_generation(&entry.generation, &out);
		r = with_history ? eb_history_read(test_ctx, rig->store->meta, &name, &history,
						   &rig->err)
				 : 0;
		ASSERT_OK(r == -ENOENT ? 0 : r, &rig->err);
		eb_buf_printf(&out, " [");
		for (size_t n = 0; n < history.count; n++)
			describe_generation(&history.generations[n], &out);
		eb_buf_printf(&out, " ] ");
	}
	return eb_strdup(eb_buf_text(&out));
}

struct trial {
	const struct operation *operation;
	const struct mode *mode;
	uint64_t at;
	const char *old_state;
	const char *new_state;
};

static void assert_truth(const struct trial *trial, struct rig *observer, int told,
			 const char *when)
{
	EB_AUTO_FREE char *state = describe(observer, !trial->operation->collects);
	bool is_old = strcmp(state, trial->old_state) == 0;
	bool is_new = strcmp(state, trial->new_state) == 0;
	bool truthful = told == EB_E_OUTCOME_UNKNOWN ? is_old || is_new
			: told == 0		     ? is_new
						     : is_old;

	ck_assert_msg(truthful, "%s, call %" PRIu64 " %s: told %d, but %s the store has %s",
		      trial->operation->name, trial->at, trial->mode->name, told, when, state);
}

static void assert_all_can_be_freed(struct rig *observer)
{
	rig_purge(observer, "a");
	rig_purge(observer, "b");
	rig_collect(observer);
	ck_assert_int_eq(rig_count(observer, EB_AREA_DATA), 0);
	ck_assert_int_eq(rig_count(observer, EB_AREA_STAMP), 0);
}

/* Returns false once the operation has too few calls for the fault to strike. */
static bool run_trial(const struct trial *trial)
{
	struct eb_settings settings = rig_keeping(2);
	struct eb_fault_plan plan = trial->mode->plan;
	RIG observer = rig_open(etcd_fixture, &settings, NULL);

	trial->operation->prepare(&observer);
	RIG victim = rig_join(etcd_fixture, &observer);

	plan.at = trial->at;
	plan.give_up = plan.then != EB_FAULT_NONE;
	eb_fault_arm(victim.etcd, plan);
	int told = trial->operation->run(&victim);
	bool struck = eb_fault_disarm(victim.etcd);

	ck_assert_msg(
		told == 0 || (plan.give_up && (told == -ETIMEDOUT || told == EB_E_OUTCOME_UNKNOWN)),
		"%s, call %" PRIu64 " %s: %s", trial->operation->name, trial->at, trial->mode->name,
		eb_error_message(&victim.err).text);
	assert_truth(trial, &observer, told, "at once");

	if (trial->mode->purge_first) {
		rig_purge(&observer, "a");
		rig_purge(&observer, "b");
	}
	rig_collect(&observer);
	ASSERT_OK(eb_fault_deliver(victim.etcd, &victim.err), &victim.err);
	if (trial->mode->purge_first)
		ck_assert_int_eq(rig_count_top(&observer, EB_AREA_ENTRY) +
					 rig_count_top(&observer, EB_AREA_HISTORY),
				 0);
	else
		assert_truth(trial, &observer, told, "later");
	rig_assert_sound(&observer);

	rig_close(&victim);
	assert_all_can_be_freed(&observer);
	return struck;
}

START_TEST(every_fault_leaves_the_old_or_the_new)
{
	const struct operation *operation = &operations[_i];
	struct eb_settings settings = rig_keeping(2);
	RIG model = rig_open(etcd_fixture, &settings, NULL);

	operation->prepare(&model);
	EB_AUTO_FREE char *old_state = describe(&model, !operation->collects);

	ASSERT_OK(operation->run(&model), &model.err);
	EB_AUTO_FREE char *new_state = describe(&model, !operation->collects);
	uint64_t faults = 0;

	ck_assert(operation->collects || strcmp(old_state, new_state) != 0);
	if (operation->run == put_patched)
		ck_assert_int_eq(rig_item(&model, "a", 0).kind, EB_REF_PATCH);

	for (size_t i = 0; i < EB_COUNT(modes); i++) {
		struct trial trial = { operation, &modes[i], 1, old_state, new_state };

		while (run_trial(&trial))
			trial.at++;
		ck_assert_uint_gt(trial.at, 1);
		faults += trial.at - 1;
	}
	printf("%s: %" PRIu64 " faults\n", operation->name, faults);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("fault sweep");
	TCase *all = test_case(suite, "sweep");

	tcase_add_unchecked_fixture(all, etcd_fixture_start, etcd_fixture_stop);
	tcase_add_loop_test(all, every_fault_leaves_the_old_or_the_new, 0, EB_COUNT(operations));
	return suite;
}
