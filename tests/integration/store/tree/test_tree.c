/* Names, directories, history and locks. */
#include <stdatomic.h>

#include "base/system.h"
#include "etcd/lease.h"
#include "store/names.h"
#include "store/namespace/admin.h"
#include "store/namespace/session.h"
#include "store/read/pin.h"
#include "store/tree/create.h"
#include "store/tree/history.h"
#include "store/tree/lock.h"
#include "store/tree/path.h"
#include "store/tree/rename.h"
#include "store/tree/unlink.h"
#include "store/write/writer.h"
#include "tests/integration/rig.h"
#include "tests/support/fault.h"

static struct rig open_keeping_ten(void)
{
	struct eb_settings settings = rig_keeping(10);

	return rig_open(etcd_fixture, &settings, NULL);
}

static int try_save(struct rig *rig, const struct eb_save *save, const char *text)
{
	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(rig->store->io, &save->name, NULL);

	ASSERT_OK(eb_writer_write(test_ctx, writer, text, strlen(text), &rig->err), &rig->err);
	return eb_writer_commit(test_ctx, writer, save, NULL, NULL, &rig->err);
}

static void put(struct rig *rig, const char *path, const char *text)
{
	ASSERT_OK(try_save(rig, &(struct eb_save){ .name = rig_name(rig, path) }, text), &rig->err);
}

static int try_move(struct rig *rig, const char *from, const char *to, unsigned flags)
{
	struct eb_name old = rig_name(rig, from);
	struct eb_name new = rig_name(rig, to);

	return eb_rename(test_ctx, rig->store->meta, &old, &new, flags,
			 &(struct eb_lock_fence){ .advisory = true }, NULL, NULL, &rig->err);
}

static void move(struct rig *rig, const char *from, const char *to)
{
	ASSERT_OK(try_move(rig, from, to, 0), &rig->err);
}

/* Each retained generation as "number:content ", newest first. */
static void assert_history(struct rig *rig, const char *path, const char *expected)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	BYTES found = { 0 };
	struct eb_name name;

	if (eb_resolve(test_ctx, rig->store->meta, path, EB_RESOLVE_REMOVED, &name, &rig->err) == 0)
		eb_history_read(test_ctx, rig->store->meta, &name, &history, &rig->err);
	for (size_t i = 0; i < history.count; i++) {
		EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
		uint64_t number = history.generations[i].number;

		ASSERT_OK(
			eb_reader_open(test_ctx, rig->store->io, &name, number, &reader, &rig->err),
			&rig->err);
		eb_buf_printf(&found, "%d:", (int)number);
		ASSERT_OK(eb_reader_stream(test_ctx, reader, rig_append, &found, &rig->err),
			  &rig->err);
		eb_buf_printf(&found, " ");
	}
	ck_assert_str_eq(eb_buf_text(&found), expected);
}

static void make_link(struct rig *rig, const char *path, char *target)
{
	struct eb_entry model = eb_entry_new(S_IFLNK);
	struct eb_name name = rig_name(rig, path);

	model.target = target;
	ASSERT_OK(eb_make(test_ctx, rig->store->meta, &name, &model, NULL, &rig->err), &rig->err);
}

static void assert_resolves(struct rig *rig, const char *path, const char *expected)
{
	EB_AUTO_FREE char *found = NULL;
	struct eb_name name;

	ASSERT_OK(eb_resolve(test_ctx, rig->store->meta, path, EB_RESOLVE_FOLLOW, &name, &rig->err),
		  &rig->err);
	ASSERT_OK(eb_path_of(test_ctx, rig->store->meta, &name, &found, &rig->err), &rig->err);
	ck_assert_str_eq(found, expected);
}

START_TEST(history_follows_the_name_through_every_way_of_saving)
{
	RIG rig = open_keeping_ten();

	put(&rig, "f", "a");
	move(&rig, "f", "f~"); /* vim */
	put(&rig, "f", "b");
	rig_remove(&rig, "f"); /* install */
	put(&rig, "f", "c");
	put(&rig, "temporary", ""); /* mktemp */
	put(&rig, "temporary", "d");
	move(&rig, "temporary", "f");
	assert_history(&rig, "f", "4:d 3:c 2:b 1:a ");
	assert_history(&rig, "temporary", "");

	move(&rig, "f", "f~"); /* young, and over a file, but no temporary: a rename brought it */
	assert_history(&rig, "f", "4:d 3:c 2:b 1:a ");
	assert_history(&rig, "f~", "2:d 1:a ");
}
END_TEST

START_TEST(one_handle_keeps_its_last_three_saves)
{
	RIG rig = open_keeping_ten();
	struct eb_save save = { .name = rig_name(&rig, "f"), .series = 77 };

	put(&rig, "f", "before");
	for (char text[] = "a"; text[0] <= 't'; text[0]++)
		ASSERT_OK(try_save(&rig, &save, text), &rig.err);
	assert_history(&rig, "f", "21:t 20:s 19:r 1:before ");
}
END_TEST

START_TEST(history_outlives_its_directory_until_a_purge)
{
	RIG rig = open_keeping_ten();
	struct eb_name top = rig_name(&rig, "a");
	struct eb_name revived;

	put(&rig, "a/b/f", "one");
	ASSERT_OK(eb_remove_all(test_ctx, rig.store->meta, &top, false, NULL, &rig.err), &rig.err);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_ENTRY), 1);
	assert_history(&rig, "a/b/f", "1:one ");
	ASSERT_OK(eb_resolve(test_ctx, rig.store->meta, "a/b/f", EB_RESOLVE_MAKE_PARENTS, &revived,
			     &rig.err),
		  &rig.err);
	put(&rig, "a/b/f", "two");
	assert_history(&rig, "a/b/f", "2:two 1:one ");

	struct eb_name inner = rig_name(&rig, "a/b");

	ASSERT_OK(eb_remove_all(test_ctx, rig.store->meta, &inner, false, NULL, &rig.err),
		  &rig.err);
	ASSERT_OK(eb_remove_all(test_ctx, rig.store->meta, &top, true, NULL, &rig.err), &rig.err);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_HISTORY), 0);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_PLACE), 1);
}
END_TEST

START_TEST(a_removed_file_comes_back_as_it_was)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry removed = { 0 };
	EB_CLEANUP(eb_entry_clear) struct eb_entry back = { 0 };
	RIG rig = open_keeping_ten();
	struct eb_name name = rig_name(&rig, "f");

	put(&rig, "f", "one");
	ASSERT_OK(eb_set_attributes(test_ctx, rig.store->meta, &name, 0,
				    &(struct eb_attributes){ .set = EB_SET_MODE, .mode = 0640 },
				    NULL, &rig.err),
		  &rig.err);
	ASSERT_OK(eb_remove(test_ctx, rig.store->meta, &name, EB_REMOVE_FILE, NULL, &removed,
			    &rig.err),
		  &rig.err);
	ASSERT_OK(eb_undo_remove(test_ctx, rig.store->meta, &name, &removed, NULL, &rig.err),
		  &rig.err);
	assert_history(&rig, "f", "1:one ");

	rig_remove(&rig, "f");
	ASSERT_OK(eb_rollback_exactly(test_ctx, rig.store->meta, &(struct eb_save){ .name = name },
				      1, &back, &rig.err),
		  &rig.err);
	ck_assert_uint_eq(back.mode, S_IFREG | 0640);
	assert_history(&rig, "f", "2:one 1:one ");
	ck_assert_int_eq(eb_rollback_exactly(test_ctx, rig.store->meta,
					     &(struct eb_save){ .name = name }, 9, NULL, &rig.err),
			 -ENOENT);
	rig_remove(&rig, "f");
	ck_assert_int_eq(eb_undo_remove(test_ctx, rig.store->meta, &name, &removed, NULL, &rig.err),
			 EB_E_CONFLICT);
}
END_TEST

START_TEST(rename_refuses_what_rename_2_does)
{
	RIG rig = open_keeping_ten();

	put(&rig, "f", "file");
	put(&rig, "d/e/g", "deep");
	put(&rig, "full/h", "other");
	ck_assert_int_eq(try_move(&rig, "none", "x", 0), -ENOENT);
	ck_assert_int_eq(try_move(&rig, "f", "d", 0), -EISDIR);
	ck_assert_int_eq(try_move(&rig, "d", "f", 0), -ENOTDIR);
	ck_assert_int_eq(try_move(&rig, "d", "full", 0), -ENOTEMPTY);
	ck_assert_int_eq(try_move(&rig, "d", "d/e/x", 0), -EINVAL);
	ck_assert_int_eq(try_move(&rig, "d/e", "d", EB_RENAME_EXCHANGE), -EINVAL);
	ck_assert_int_eq(try_move(&rig, "f", "full/h", EB_RENAME_NO_REPLACE), -EEXIST);
	ck_assert_int_eq(try_move(&rig, "f", "none", EB_RENAME_EXCHANGE), -ENOENT);
	move(&rig, "f", "f");
	assert_history(&rig, "f", "1:file ");

	ASSERT_OK(try_move(&rig, "f", "full/h", EB_RENAME_EXCHANGE), &rig.err);
	ASSERT_OK(try_move(&rig, "d/e", "full", EB_RENAME_EXCHANGE), &rig.err);
	assert_history(&rig, "f", "2:other 1:file ");
	assert_history(&rig, "d/e/h", "1:file ");
	assert_history(&rig, "full/h", "2:file 1:other ");
	assert_resolves(&rig, "full/g", "full/g");
	rig_assert_sound(&rig);
}
END_TEST

/* Runs a rival's change between a plan's reads and its transaction. */
struct rival {
	struct rig *rig;
	void (*act)(struct rig *rig);
};

static enum eb_fault act_before_write(const struct eb_fault_target *attempt, void *context)
{
	struct rival *rival = context;

	if (attempt->writes && rival->act) {
		rival->act(rival->rig);
		rival->act = NULL;
	}
	return EB_FAULT_NONE;
}

static void move_b_into_a(struct rig *rig)
{
	move(rig, "b", "a/x/b");
}

START_TEST(crossed_moves_make_no_cycle)
{
	RIG rig = open_keeping_ten();
	RIG other = rig_join(etcd_fixture, &rig);
	struct rival rival = { &other, move_b_into_a };

	put(&rig, "a/x/f", "");
	put(&rig, "b/y/f", "");
	eb_fault_set_hook(rig.etcd, act_before_write, &rival);
	ck_assert_int_eq(try_move(&rig, "a", "b/y/a", 0), -EINVAL);
	eb_fault_set_hook(rig.etcd, NULL, NULL);
	assert_resolves(&rig, "a/x/b/y/f", "a/x/b/y/f");
}
END_TEST

static void fill_d(struct rig *rig)
{
	put(rig, "d/new", "");
}

static void remove_d(struct rig *rig)
{
	struct eb_name name = rig_name(rig, "d");

	ASSERT_OK(eb_remove_all(test_ctx, rig->store->meta, &name, false, NULL, &rig->err),
		  &rig->err);
}

START_TEST(no_file_lands_in_a_removed_directory)
{
	RIG rig = open_keeping_ten();
	RIG other = rig_join(etcd_fixture, &rig);
	struct eb_save save = { .name = rig_name(&rig, "d/f") };
	struct eb_name directory = rig_name(&rig, "d");
	struct rival rival = { &other, fill_d };

	eb_fault_set_hook(rig.etcd, act_before_write, &rival);
	ck_assert_int_eq(eb_remove(test_ctx, rig.store->meta, &directory, EB_REMOVE_DIRECTORY, NULL,
				   NULL, &rig.err),
			 -ENOTEMPTY);
	rival.act = remove_d;
	ck_assert_int_eq(try_save(&rig, &save, "late"), -ENOENT);
	eb_fault_set_hook(rig.etcd, NULL, NULL);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_ENTRY), 1);
}
END_TEST

START_TEST(paths_follow_links_within_the_namespace)
{
	RIG rig = open_keeping_ten();
	struct eb_name name;

	put(&rig, "v1/cert", "pem");
	make_link(&rig, "live/current", "../v1");
	make_link(&rig, "cert", "live/current/./cert");
	make_link(&rig, "out", "../x");
	make_link(&rig, "absolute", "/etc");
	make_link(&rig, "loop", "loop");
	assert_resolves(&rig, "//./cert", "v1/cert");
	assert_resolves(&rig, "live/current/", "v1");
	assert_resolves(&rig, "/", "");
	ck_assert_int_eq(eb_resolve(test_ctx, rig.store->meta, "out/f", 0, &name, &rig.err),
			 -ENOENT);
	ck_assert_int_eq(eb_resolve(test_ctx, rig.store->meta, "absolute/f", 0, &name, &rig.err),
			 -ENOENT);
	ck_assert_int_eq(eb_resolve(test_ctx, rig.store->meta, "loop/f", 0, &name, &rig.err),
			 -ELOOP);
	ck_assert_int_eq(eb_resolve(test_ctx, rig.store->meta, "v1/cert/f", 0, &name, &rig.err),
			 -ENOTDIR);
	ck_assert_int_eq(eb_resolve(test_ctx, rig.store->meta, "v1/../cert", 0, &name, &rig.err),
			 -EINVAL);
}
END_TEST

START_TEST(a_claim_keeps_others_out_until_its_save)
{
	RIG rig = open_keeping_ten();
	RIG other = rig_join(etcd_fixture, &rig);
	struct eb_save save = { .name = rig_name(&rig, "d/f") };
	struct eb_name directory = rig_name(&rig, "d");
	uint64_t claim = 0;
	uint64_t second = 0;

	put(&rig, "g", "");
	ASSERT_OK(eb_claim(test_ctx, rig.store->meta, &save.name, &claim, &rig.err), &rig.err);
	ck_assert_int_eq(eb_claim(test_ctx, other.store->meta, &save.name, &second, &other.err),
			 EB_E_CLAIMED);
	ck_assert_int_eq(try_save(&other, &save, "theirs"), EB_E_CLAIMED);
	ck_assert_int_eq(try_move(&other, "g", "d/f", 0), EB_E_CLAIMED);
	ck_assert_int_eq(eb_remove(test_ctx, other.store->meta, &directory, EB_REMOVE_DIRECTORY,
				   NULL, NULL, &other.err),
			 -ENOTEMPTY);
	ASSERT_OK(eb_claim_release(test_ctx, rig.store->meta, &save.name, claim, &rig.err),
		  &rig.err);
	ASSERT_OK(eb_claim(test_ctx, other.store->meta, &save.name, &save.claim, &other.err),
		  &other.err);
	ASSERT_OK(try_save(&other, &save, "claimed"), &other.err);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_CLAIM), 0);
	assert_history(&rig, "d/f", "1:claimed ");
}
END_TEST

#define LOCK EB_CLEANUP(eb_lock_clear) struct eb_lock

static struct eb_lock lock_of(struct rig *rig, const char *path, enum eb_lock_kind kind,
			      struct eb_lock_range range)
{
	struct eb_name name = rig_name(rig, path);
	struct eb_lock lock = eb_lock_new(&name, kind);

	EB_PUSH(lock.ranges, lock.range_count, range);
	return lock;
}

START_TEST(locks_exclude_by_kind_and_range)
{
	RIG rig = open_keeping_ten();
	LOCK writer = lock_of(&rig, "f", EB_LOCK_RANGES, (struct eb_lock_range){ 0, 9, true });
	LOCK reader = lock_of(&rig, "f", EB_LOCK_RANGES, (struct eb_lock_range){ 9, 20, false });
	LOCK whole =
		lock_of(&rig, "f", EB_LOCK_FLOCK, (struct eb_lock_range){ 0, UINT64_MAX, true });
	LOCK total = lock_of(&rig, "f", EB_LOCK_TOTAL, (struct eb_lock_range){ 99, 99, false });
	LOCK blocker = { 0 };

	ASSERT_OK(eb_lock_take(test_ctx, rig.store->meta, &writer, NULL, &rig.err), &rig.err);
	ck_assert_int_eq(eb_lock_take(test_ctx, rig.store->meta, &reader, &blocker, &rig.err),
			 EB_E_LOCKED);
	ck_assert_str_eq(blocker.id, writer.id);
	writer.ranges[0].last = 8;
	ASSERT_OK(eb_lock_change(test_ctx, rig.store->meta, &writer, NULL, &rig.err), &rig.err);
	ASSERT_OK(eb_lock_take(test_ctx, rig.store->meta, &reader, NULL, &rig.err), &rig.err);
	ASSERT_OK(eb_lock_take(test_ctx, rig.store->meta, &whole, NULL, &rig.err), &rig.err);
	ck_assert_int_eq(eb_lock_take(test_ctx, rig.store->meta, &total, NULL, &rig.err),
			 EB_E_LOCKED);
	ck_assert_int_eq(try_save(&rig, &(struct eb_save){ .name = writer.name }, "x"),
			 EB_E_LOCKED);
	ck_assert_int_eq(
		eb_lock_break(test_ctx, rig.store->meta, &writer.name, "wrong", NULL, &rig.err),
		-ENOENT);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_LOCK), 3);
}
END_TEST

START_TEST(a_lock_goes_with_a_rename)
{
	RIG rig = open_keeping_ten();
	RIG other = rig_join(etcd_fixture, &rig);
	LOCK lock = lock_of(&rig, "f", EB_LOCK_RANGES, (struct eb_lock_range){ 0, 9, true });

	put(&rig, "f", "x");
	ASSERT_OK(eb_lock_take(test_ctx, rig.store->meta, &lock, NULL, &rig.err), &rig.err);
	move(&other, "f", "g");
	put(&other, "f", "free again");
	ASSERT_OK(eb_lock_change(test_ctx, rig.store->meta, &lock, NULL, &rig.err), &rig.err);
	ck_assert_str_eq(lock.name.text, "g");
	move(&other, "g", "h");
	ASSERT_OK(eb_lock_release(test_ctx, rig.store->meta, &lock, &rig.err), &rig.err);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_LOCK), 0);
	ck_assert_int_eq(eb_lock_release(test_ctx, rig.store->meta, &lock, &rig.err), -ENOLCK);
}
END_TEST

START_TEST(locks_too_large_for_one_request_hold_up_a_rename)
{
	RIG rig = open_keeping_ten();
	struct eb_name from = rig_name(&rig, "f");
	struct eb_name to = rig_name(&rig, "g");
	const struct eb_lock_fence fence = { .advisory = true };

	put(&rig, "f", "x");
	for (uint64_t holder = 0; holder < 20; holder++) {
		LOCK lock = eb_lock_new(&from, EB_LOCK_RANGES);

		for (uint64_t i = 0; i < EB_LOCK_RANGES_MAX; i++) {
			uint64_t at = INT64_MAX / 2 + 2 * (holder * EB_LOCK_RANGES_MAX + i);

			EB_PUSH(lock.ranges, lock.range_count,
				(struct eb_lock_range){ at, at, false });
		}
		ASSERT_OK(eb_lock_take(test_ctx, rig.store->meta, &lock, NULL, &rig.err), &rig.err);
	}
	ck_assert_int_eq(
		eb_rename(test_ctx, rig.store->meta, &from, &to, 0, &fence, NULL, NULL, &rig.err),
		EB_E_LOCKED);
	ASSERT_CONTAINS(rig.err.cause, "too large");
}
END_TEST

START_TEST(a_lost_lease_fences_its_locks_and_keeps_its_pins)
{
	RIG rig = open_keeping_ten();
	LOCK lock = lock_of(&rig, "f", EB_LOCK_RANGES, (struct eb_lock_range){ 0, 9, true });
	const char *ids[] = { lock.id };
	struct eb_save save = { .name = lock.name, .fence = { .lock_ids = ids, .lock_count = 1 } };
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	int64_t lease = 0;

	rig_put_noise(&rig, "f", 1, EB_MIB);
	ASSERT_OK(eb_reader_open(test_ctx, rig.store->io, &lock.name, 0, &reader, &rig.err),
		  &rig.err);
	ASSERT_OK(eb_lock_take(test_ctx, rig.store->meta, &lock, NULL, &rig.err), &rig.err);
	ASSERT_OK(try_save(&rig, &save, "held"), &rig.err);
	ASSERT_OK(eb_session_lease(test_ctx, rig.store->ns->session, &lease, &rig.err), &rig.err);
	ASSERT_OK(eb_lease_revoke(test_ctx, rig.etcd, lease, &rig.err), &rig.err);
	ck_assert_int_eq(try_save(&rig, &save, "fenced"), -ENOLCK);
	ck_assert_int_eq(eb_lock_change(test_ctx, rig.store->meta, &lock, NULL, &rig.err), -ENOLCK);
	put(&rig, "f", "on a new lease");
	while (rig_count(&rig, EB_AREA_PIN) == 0)
		eb_sleep_ms(10);
	eb_reader_close(EB_TAKE(reader));
	while (rig_count(&rig, EB_AREA_PIN) > 0)
		eb_sleep_ms(10);
}
END_TEST

START_TEST(a_removed_namespace_takes_no_more_saves)
{
	EB_CLEANUP(eb_namespace_list_clear) struct eb_namespace_list list = { 0 };
	RIG rig = open_keeping_ten();
	const struct eb_store_config *config = &rig.store->ns->config;
	struct eb_save save = { .name = rig_name(&rig, "f") };
	struct eb_settings settings = eb_settings_default();
	EB_AUTO_FREE char *stranger = eb_format("%s/%s", config->prefix, config->namespace_name);
	size_t listed = 0;

	put(&rig, "f", "x");
	rig_raw_put(&rig, stranger, eb_span_text("not ours"));
	ASSERT_OK(eb_namespace_list(test_ctx, rig.etcd, config->prefix, &list, &rig.err), &rig.err);
	for (size_t i = 0; i < list.count; i++)
		listed += strcmp(list.items[i].name, config->namespace_name) == 0;
	ck_assert_uint_eq(listed, 1);
	ck_assert_int_eq(eb_namespace_remove(test_ctx, rig.etcd, config, false, &rig.err),
			 -ENOTEMPTY);
	ASSERT_OK(eb_namespace_remove(test_ctx, rig.etcd, config, true, &rig.err), &rig.err);
	ck_assert_int_eq(try_save(&rig, &save, "gone"), EB_E_NAMESPACE_GONE);
	ck_assert_int_eq(rig_count(&rig, ""), 0);
	ASSERT_OK(eb_namespace_create(test_ctx, rig.etcd, config, &settings, &rig.err), &rig.err);
	ck_assert_int_eq(try_save(&rig, &save, "a namesake"), EB_E_NAMESPACE_GONE);
}
END_TEST

static enum eb_fault note_write(const struct eb_fault_target *attempt, void *seen)
{
	if (attempt->writes)
		atomic_store((atomic_bool *)seen, true);
	return EB_FAULT_NONE;
}

static int do_nothing(const struct eb_ctx *ctx, const void *argument, struct eb_error *err)
{
	(void)ctx;
	(void)argument;
	(void)err;
	return 0;
}

START_TEST(pins_do_not_come_back_into_a_namesake)
{
	static atomic_bool restoring;
	RIG rig = open_keeping_ten();
	RIG other = rig_join(etcd_fixture, &rig);
	struct eb_settings settings = eb_settings_default();
	struct eb_chunk_ref root = { 0 };
	uint64_t pin = 0;
	int64_t lease = 0;

	rig_put_noise(&other, "f", 1, EB_MIB);
	root = rig_root(&other, "f");
	ASSERT_OK(eb_pin_take(test_ctx, rig.store->io, &root, &pin, &rig.err), &rig.err);
	ASSERT_OK(eb_session_lease(test_ctx, rig.store->ns->session, &lease, &rig.err), &rig.err);
	ASSERT_OK(eb_namespace_remove(test_ctx, rig.etcd, &rig.store->ns->config, true, &rig.err),
		  &rig.err);
	ASSERT_OK(eb_namespace_create(test_ctx, rig.etcd, &rig.store->ns->config, &settings,
				      &rig.err),
		  &rig.err);

	eb_fault_set_hook(rig.etcd, note_write, &restoring);
	eb_session_lost(rig.store->ns->session, lease);
	while (!atomic_load(&restoring))
		eb_sleep_ms(1);
	/* The keepalive thread does one thing at a time, so it has finished once a later retry job
	 * has run. */
	eb_session_retry(rig.store->ns->session, do_nothing, "", 1);
	eb_session_drain(test_ctx, rig.store->ns->session, 60000);
	ck_assert_int_eq(rig_count(&rig, EB_AREA_PIN), 0);
}
END_TEST

RIG_SUITE("tree", history_follows_the_name_through_every_way_of_saving,
	  one_handle_keeps_its_last_three_saves, history_outlives_its_directory_until_a_purge,
	  a_removed_file_comes_back_as_it_was, rename_refuses_what_rename_2_does,
	  crossed_moves_make_no_cycle, no_file_lands_in_a_removed_directory,
	  paths_follow_links_within_the_namespace, a_claim_keeps_others_out_until_its_save,
	  locks_exclude_by_kind_and_range, a_lock_goes_with_a_rename,
	  locks_too_large_for_one_request_hold_up_a_rename,
	  a_lost_lease_fences_its_locks_and_keeps_its_pins, a_removed_namespace_takes_no_more_saves,
	  pins_do_not_come_back_into_a_namesake)
