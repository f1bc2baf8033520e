/* libetcdblob through its public header. The store's own interface only sets scenes. */
#include <etcdblob.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"
#include "lib/internal.h"
#include "store/hold/hold.h"
#include "store/namespace/admin.h"
#include "store/tree/create.h"
#include "store/tree/lock.h"
#include "tests/support/etcd_server.h"
#include "tests/support/support.h"

#define ASSERT_STATUS(call, wanted)                                                                \
	do {                                                                                       \
		int status_ = (call);                                                              \
		ck_assert_msg(status_ == (wanted), "%s gave %d: %s", #call, status_,               \
			      eb_blob_message());                                                  \
	} while (0)
#define ASSERT_DONE(call) ASSERT_STATUS(call, EB_BLOB_OK)

static char space[32];
static struct eb_blob_options *options;
static struct eb_blob_store *store;
static struct eb_etcd *etcd;
static struct eb_store *inner;

static void set_up(void)
{
	struct eb_error err = { 0 };

	(void)snprintf(space, sizeof(space), "n%ju", (uintmax_t)eb_random_u64());
	options = eb_blob_options_new();
	ASSERT_DONE(eb_blob_options_set(options, "endpoints", etcd_server_endpoints(etcd_fixture)));
	ASSERT_DONE(eb_blob_options_set(options, "namespace", space));
	ASSERT_DONE(eb_blob_store_open(options, EB_BLOB_CREATE, &store));
	etcd = etcd_server_connect(etcd_fixture);
	ASSERT_OK(eb_store_open(test_ctx, etcd,
				&(struct eb_store_config){ .namespace_name = space }, &inner, &err),
		  &err);
}

static void tear_down(void)
{
	eb_store_close(inner);
	eb_etcd_close(etcd);
	eb_blob_store_close(store);
	eb_blob_options_free(options);
}

static struct eb_blob_writer *start_saving(const char *path, uint64_t condition, const char *text)
{
	struct eb_blob_writer *writer = NULL;

	ASSERT_DONE(eb_blob_writer_open(store, path, condition, &writer));
	ASSERT_DONE(eb_blob_writer_write(writer, text, strlen(text)));
	return writer;
}

static int finish(struct eb_blob_writer *writer)
{
	int status = eb_blob_writer_commit(writer, NULL);

	eb_blob_writer_close(writer);
	return status;
}

static void save(const char *path, const char *text)
{
	ASSERT_DONE(finish(start_saving(path, EB_BLOB_ALWAYS, text)));
}

static void assert_reads(const char *path, uint64_t generation, const char *wanted)
{
	struct eb_blob_reader *reader = NULL;
	char text[64] = "";
	size_t got = 0;

	ASSERT_DONE(eb_blob_reader_open(store, path, generation, &reader));
	ASSERT_DONE(eb_blob_reader_read(reader, text, sizeof(text) - 1, &got));
	ck_assert_str_eq(text, wanted);
	eb_blob_reader_close(reader);
}

static int stat_status(const char *path)
{
	struct eb_blob_info *info = NULL;
	int status = eb_blob_stat(store, path, &info);

	eb_blob_info_free(info);
	return status;
}

static int open_status(const struct eb_blob_options *given, unsigned flags)
{
	struct eb_blob_store *other = store;
	int status = eb_blob_store_open(given, flags, &other);

	ck_assert((other == NULL) == (status < 0));
	eb_blob_store_close(other);
	return status;
}

static void spoil(const char *area, const char *name)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	struct eb_error err = { 0 };
	struct eb_keyspace keys;
	struct eb_name place;

	ASSERT_OK(eb_keyspace_make(NULL, space, &keys, &err), &err);
	ASSERT_OK(eb_name_make(EB_ROOT_DIRECTORY, name, &place, &err), &err);
	eb_txn_put(&txn, eb_key_name(&keys, area, &place).text, eb_span_text("\xff\xff"), 0);
	ASSERT_OK(eb_etcd_txn(test_ctx, etcd, &txn, NULL, &err), &err);
}

START_TEST(a_large_file_streams_both_ways_and_outlives_its_name_and_store)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf bytes = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf back = { 0 };
	struct eb_blob_writer *writer = start_saving("a/b/big", EB_BLOB_IF_ABSENT, "");
	struct eb_blob_reader *reader = NULL;
	const size_t piece = 99991;
	uint64_t generation = 0;
	size_t got = 0;

	test_random_bytes(&(struct test_random){ 1 }, 50 * piece, &bytes);
	for (size_t at = 0; at < bytes.size; at += piece)
		ASSERT_DONE(eb_blob_writer_write(writer, bytes.data + at, piece));
	ASSERT_STATUS(stat_status("a"), EB_BLOB_NOT_FOUND);
	ASSERT_DONE(eb_blob_writer_commit(writer, &generation));
	ck_assert_uint_eq(generation, 1);
	ASSERT_STATUS(eb_blob_writer_commit(writer, NULL), EB_BLOB_INVALID);
	ASSERT_STATUS(eb_blob_writer_write(writer, "x", 1), EB_BLOB_INVALID);
	eb_blob_writer_close(writer);

	ASSERT_DONE(eb_blob_reader_open(store, "/a//b/big", EB_BLOB_CURRENT, &reader));
	ASSERT_DONE(eb_blob_remove(store, "a", EB_BLOB_RECURSIVE | EB_BLOB_PURGE));
	eb_blob_store_close(EB_TAKE(store));
	ck_assert_uint_eq(eb_blob_reader_size(reader), bytes.size);
	ASSERT_DONE(
		eb_blob_reader_read_at(reader, bytes.size - 3, eb_buf_reserve(&back, 9), 9, &got));
	ASSERT_SAME_BYTES(eb_span_of(back.data, got), eb_span_of(bytes.data + bytes.size - 3, 3));
	ASSERT_DONE(eb_blob_reader_read_at(reader, UINT64_MAX, back.data, 9, &got));
	ck_assert_uint_eq(got, 0);
	do {
		ASSERT_DONE(eb_blob_reader_read(reader, eb_buf_reserve(&back, 70001), 70001, &got));
		back.size += got;
	} while (got == 70001);
	ASSERT_SAME_BYTES(eb_buf_span(&back), eb_buf_span(&bytes));
	eb_blob_reader_close(reader);
}
END_TEST

START_TEST(a_condition_is_checked_at_the_start_and_in_the_commit)
{
	struct eb_blob_writer *late = start_saving("d/f", EB_BLOB_IF_ABSENT, "late");

	save("d/f", "one");
	ASSERT_STATUS(finish(late), EB_BLOB_CONFLICT);
	ASSERT_STATUS(eb_blob_writer_open(store, "d/f", EB_BLOB_IF_ABSENT, &late),
		      EB_BLOB_CONFLICT);
	ck_assert_ptr_null(late);
	ASSERT_STATUS(eb_blob_writer_open(store, "d/f", 2, &late), EB_BLOB_CONFLICT);
	ASSERT_STATUS(eb_blob_writer_open(store, "none/f", 1, &late), EB_BLOB_CONFLICT);

	/* A namesake is another file, with another number. */
	late = start_saving("d/f", 1, "late");
	ASSERT_DONE(eb_blob_remove(store, "d/f", EB_BLOB_PURGE));
	save("d/f", "namesake");
	ASSERT_STATUS(finish(late), EB_BLOB_CONFLICT);
	ASSERT_STATUS(eb_blob_writer_open(store, "d/f", 1, &late), EB_BLOB_CONFLICT);
	ASSERT_DONE(finish(start_saving("d/f", 2, "two")));
	assert_reads("d/f", EB_BLOB_CURRENT, "two");
}
END_TEST

START_TEST(nothing_is_published_by_closing_or_after_a_failed_write)
{
	struct eb_blob_writer *writer = start_saving("f", EB_BLOB_ALWAYS, "first half");

	ASSERT_STATUS(eb_blob_writer_write(writer, NULL, 5), EB_BLOB_INVALID);
	ASSERT_STATUS(finish(writer), EB_BLOB_INVALID);
	eb_blob_writer_close(start_saving("f", EB_BLOB_ALWAYS, "dropped"));
	ASSERT_STATUS(stat_status("f"), EB_BLOB_NOT_FOUND);
}
END_TEST

START_TEST(a_commit_that_meets_a_lock_can_be_repeated)
{
	struct eb_blob_writer *writer = start_saving("f", EB_BLOB_ALWAYS, "patient");
	struct eb_blob_writer *cut_short = start_saving("f", EB_BLOB_ALWAYS, "first half");
	struct eb_name name = { EB_ROOT_DIRECTORY, "f" };
	EB_CLEANUP(eb_lock_clear) struct eb_lock lock = eb_lock_new(&name, EB_LOCK_TOTAL);
	struct eb_error err = { 0 };

	EB_PUSH(lock.ranges, lock.range_count, (struct eb_lock_range){ 0, UINT64_MAX, true });
	ASSERT_OK(eb_lock_take(test_ctx, inner->meta, &lock, NULL, &err), &err);
	ASSERT_STATUS(eb_blob_writer_commit(writer, NULL), EB_BLOB_LOCKED);
	ASSERT_STATUS(eb_blob_writer_commit(cut_short, NULL), EB_BLOB_LOCKED);
	ASSERT_STATUS(eb_blob_writer_write(cut_short, "rest", 4), EB_BLOB_INVALID);
	ASSERT_OK(eb_lock_release(test_ctx, inner->meta, &lock, &err), &err);
	ASSERT_DONE(finish(writer));
	ASSERT_STATUS(finish(cut_short), EB_BLOB_INVALID);
	assert_reads("f", EB_BLOB_CURRENT, "patient");
}
END_TEST

START_TEST(a_pipe_is_the_wrong_type_and_no_conflict)
{
	struct eb_blob_writer *writer = start_saving("p", EB_BLOB_ALWAYS, "late");
	struct eb_entry fifo = eb_entry_new(S_IFIFO);
	struct eb_blob_reader *reader = NULL;
	struct eb_error err = { 0 };

	ASSERT_OK(eb_make(test_ctx, inner->meta, &(struct eb_name){ EB_ROOT_DIRECTORY, "p" }, &fifo,
			  NULL, &err),
		  &err);
	ASSERT_STATUS(finish(writer), EB_BLOB_WRONG_TYPE);
	ASSERT_STATUS(eb_blob_writer_open(store, "p", EB_BLOB_ALWAYS, &writer), EB_BLOB_WRONG_TYPE);
	ASSERT_STATUS(eb_blob_reader_open(store, "p", EB_BLOB_CURRENT, &reader),
		      EB_BLOB_WRONG_TYPE);
}
END_TEST

START_TEST(a_removed_or_replaced_namespace_is_no_conflict)
{
	struct eb_blob_writer *writer = start_saving("f", EB_BLOB_ALWAYS, "late");
	struct eb_blob_reader *reader = NULL;
	struct eb_blob_list *list = NULL;
	struct eb_error err = { 0 };

	ASSERT_OK(eb_namespace_remove(test_ctx, etcd,
				      &(struct eb_store_config){ .namespace_name = space }, true,
				      &err),
		  &err);
	ASSERT_STATUS(finish(writer), EB_BLOB_STORE_GONE);
	ASSERT_STATUS(stat_status("f"), EB_BLOB_STORE_GONE);

	ASSERT_DONE(open_status(options, EB_BLOB_CREATE));
	ASSERT_STATUS(eb_blob_reader_open(store, "f", EB_BLOB_CURRENT, &reader),
		      EB_BLOB_STORE_GONE);
	ASSERT_STATUS(eb_blob_writer_open(store, "f", EB_BLOB_ALWAYS, &writer), EB_BLOB_STORE_GONE);
	ASSERT_STATUS(eb_blob_list_directory(store, "/", &list), EB_BLOB_STORE_GONE);
	ASSERT_STATUS(eb_blob_remove(store, "f", 0), EB_BLOB_STORE_GONE);
}
END_TEST

START_TEST(a_held_file_goes_with_its_holder)
{
	struct eb_error err = { 0 };

	save("secret", "key");
	save("holder", "state");
	ASSERT_OK(eb_hold_add(test_ctx, inner->meta,
			      &(struct eb_name){ EB_ROOT_DIRECTORY, "secret" },
			      &(struct eb_name){ EB_ROOT_DIRECTORY, "holder" }, &err),
		  &err);
	ASSERT_STATUS(eb_blob_remove(store, "secret", 0), EB_BLOB_HELD);
	assert_reads("secret", EB_BLOB_CURRENT, "key");
	ASSERT_DONE(eb_blob_remove(store, "holder", 0));
	ASSERT_STATUS(stat_status("secret"), EB_BLOB_NOT_FOUND);
}
END_TEST

START_TEST(history_survives_removal_until_a_purge)
{
	struct eb_blob_writer *writer = start_saving("d/f", EB_BLOB_ALWAYS, "one");
	struct eb_blob_list *list = NULL;
	int64_t before = eb_wall_ns();

	ASSERT_DONE(eb_blob_writer_set_author(writer, "pipeline 7"));
	ASSERT_DONE(finish(writer));
	save("d/f", "second");
	ASSERT_STATUS(eb_blob_remove(store, "d", 0), EB_BLOB_WRONG_TYPE);
	ASSERT_STATUS(eb_blob_remove(store, "d/f/", EB_BLOB_RECURSIVE), EB_BLOB_WRONG_TYPE);
	ASSERT_DONE(eb_blob_remove(store, "d/", EB_BLOB_RECURSIVE));
	ASSERT_DONE(eb_blob_history(store, "d/f", &list));
	ck_assert_uint_eq(eb_blob_list_count(list), 2);
	ck_assert_uint_eq(eb_blob_info_generation(eb_blob_list_item(list, 0)), 2);
	ck_assert_uint_eq(eb_blob_info_size(eb_blob_list_item(list, 0)), 6);
	ck_assert_int_ge(eb_blob_info_mtime_ns(eb_blob_list_item(list, 0)), before);
	ck_assert_str_eq(eb_blob_info_author(eb_blob_list_item(list, 1)), "pipeline 7");
	ck_assert_ptr_null(eb_blob_list_item(list, 2));
	eb_blob_list_free(list);
	assert_reads("d/f", 1, "one");
	ASSERT_DONE(eb_blob_remove(store, "d/f", EB_BLOB_PURGE));
	ASSERT_STATUS(eb_blob_history(store, "d/f", &list), EB_BLOB_NOT_FOUND);
	ck_assert_ptr_null(list);
}
END_TEST

START_TEST(a_listing_shows_each_type_and_passes_over_damage)
{
	static const int types[] = { EB_BLOB_DIRECTORY, EB_BLOB_FILE, EB_BLOB_SYMLINK,
				     EB_BLOB_UNREADABLE };
	struct eb_blob_writer *writer = start_saving("b", EB_BLOB_ALWAYS, "text");
	struct eb_entry link = eb_entry_new(S_IFLNK);
	struct eb_blob_list *list = NULL;
	struct eb_blob_info *info = NULL;
	struct eb_error err = { 0 };

	ASSERT_STATUS(eb_blob_writer_set_mode(writer, 0100644), EB_BLOB_INVALID);
	ASSERT_DONE(eb_blob_writer_set_mode(writer, 0640));
	ASSERT_DONE(finish(writer));
	save("a/inside", "");
	link.target = "b";
	ASSERT_OK(eb_make(test_ctx, inner->meta, &(struct eb_name){ EB_ROOT_DIRECTORY, "c" }, &link,
			  NULL, &err),
		  &err);
	spoil(EB_AREA_ENTRY, "d");

	ASSERT_DONE(eb_blob_list_directory(store, "/", &list));
	ck_assert_uint_eq(eb_blob_list_count(list), EB_COUNT(types));
	for (size_t i = 0; i < EB_COUNT(types); i++) {
		ck_assert_int_eq(eb_blob_info_name(eb_blob_list_item(list, i))[0], 'a' + i);
		ck_assert_int_eq(eb_blob_info_type(eb_blob_list_item(list, i)), types[i]);
	}
	ck_assert_uint_eq(eb_blob_info_mode(eb_blob_list_item(list, 1)), 0640);
	ck_assert_str_eq(eb_blob_info_author(eb_blob_list_item(list, 3)), "");
	eb_blob_list_free(list);

	ASSERT_DONE(eb_blob_stat(store, "./c", &info));
	ck_assert_str_eq(eb_blob_info_name(info), "c");
	ck_assert_str_eq(eb_blob_info_target(info), "b");
	eb_blob_info_free(info);
	assert_reads("c", EB_BLOB_CURRENT, "text");
	ASSERT_STATUS(stat_status("d"), EB_BLOB_DAMAGED);
	ASSERT_STATUS(eb_blob_list_directory(store, "b", &list), EB_BLOB_WRONG_TYPE);
	ASSERT_STATUS(eb_blob_writer_open(store, "a", EB_BLOB_ALWAYS, &writer), EB_BLOB_WRONG_TYPE);
}
END_TEST

START_TEST(wrong_calls_get_a_status_and_a_printable_message)
{
	struct eb_blob_writer *writer = NULL;

	ASSERT_STATUS(stat_status("gone\033[2J\xff"), EB_BLOB_NOT_FOUND);
	ASSERT_CONTAINS(eb_blob_message(), "gone\\x1b[2J\\xff");
	ASSERT_STATUS(stat_status(""), EB_BLOB_INVALID);
	ASSERT_STATUS(stat_status("a/../b"), EB_BLOB_INVALID);
	ASSERT_STATUS(stat_status(NULL), EB_BLOB_INVALID);
	ASSERT_STATUS(eb_blob_writer_open(store, "a/", EB_BLOB_ALWAYS, &writer), EB_BLOB_INVALID);
	ASSERT_STATUS(eb_blob_remove(store, "a", 4), EB_BLOB_INVALID);
	ASSERT_STATUS(eb_blob_options_set(options, "private", "true"), EB_BLOB_INVALID);
	ASSERT_STATUS(open_status(options, EB_BLOB_CREATE | EB_BLOB_READ_ONLY), EB_BLOB_INVALID);
	ASSERT_DONE(eb_blob_options_set(options, "timeout", "soon"));
	ASSERT_STATUS(open_status(options, 0), EB_BLOB_INVALID);
	ASSERT_CONTAINS(eb_blob_message(), "timeout");

	for (int status = EB_BLOB_NOT_WHOLE; status <= EB_BLOB_OK; status++)
		ck_assert_str_ne(eb_blob_status_text(status), eb_blob_status_text(-1000));
}
END_TEST

START_TEST(opening_says_why_it_cannot)
{
	EB_AUTO_FREE char *nowhere = eb_format("unix:%s/no-etcd", test_folder());
	struct eb_blob_store *read_only = NULL;

	save("f", "kept");
	ASSERT_DONE(eb_blob_store_open(options, EB_BLOB_READ_ONLY, &read_only));
	ASSERT_STATUS(eb_blob_remove(read_only, "f", 0), EB_BLOB_DENIED);
	eb_blob_store_close(read_only);

	ASSERT_DONE(eb_blob_options_set(options, "namespace", "missing"));
	ASSERT_STATUS(open_status(options, 0), EB_BLOB_NOT_FOUND);
	ASSERT_DONE(eb_blob_options_set(options, "endpoints", nowhere));
	ASSERT_DONE(eb_blob_options_set(options, "timeout", "100ms"));
	ASSERT_STATUS(open_status(options, 0), EB_BLOB_UNAVAILABLE);
}
END_TEST

static void count_warning(const char *message, void *count)
{
	ASSERT_CONTAINS(message, "overrides");
	++*(int *)count;
}

START_TEST(the_users_settings_count_only_when_asked_for)
{
	EB_AUTO_FREE char *folder = eb_format("%s/etcdblob", test_folder());
	EB_AUTO_FREE char *file = eb_format("%s/config", folder);
	EB_AUTO_FREE char *text = eb_format("[default]\nendpoints = %s/\nnamespace = %s\n",
					    etcd_server_endpoints(etcd_fixture), space);
	struct eb_blob_options *named = eb_blob_options_new();
	struct eb_error err = { 0 };
	int warnings = 0;

	ASSERT_OK(eb_make_private_folder(folder, &err), &err);
	ASSERT_OK(eb_file_replace(file, eb_span_text(text), 0600, &err), &err);
	*strrchr(folder, '/') = '\0';
	setenv("XDG_CONFIG_HOME", folder, 1);
	setenv("ETCDCTL_ENDPOINTS", etcd_server_endpoints(etcd_fixture), 1);
	ASSERT_STATUS(open_status(NULL, 0), EB_BLOB_INVALID);
	ASSERT_DONE(open_status(NULL, EB_BLOB_USER_SETTINGS));

	eb_blob_on_warning(count_warning, &warnings);
	ASSERT_DONE(eb_blob_options_set(named, "context", "default"));
	ASSERT_DONE(open_status(named, 0));
	ck_assert_int_eq(warnings, 0);
	ASSERT_DONE(open_status(named, EB_BLOB_USER_SETTINGS));
	ck_assert_int_eq(warnings, 1);
	eb_blob_on_warning(NULL, NULL);

	/* The command would ignore ETCDCTL_ENDPOINTS here, so the library must not go there. */
	ASSERT_OK(eb_file_replace(file, eb_span_text("[local]\nlease = 5s\n"), 0600, &err), &err);
	setenv("ETCDBLOB_CONTEXT", "local", 1);
	ASSERT_STATUS(open_status(NULL, EB_BLOB_USER_SETTINGS), EB_BLOB_INVALID);
	ASSERT_CONTAINS(eb_blob_message(), "cluster status local");
	ASSERT_DONE(open_status(options, EB_BLOB_USER_SETTINGS));
	eb_blob_options_free(named);
}
END_TEST

enum {
	RACERS = 4,
	RACER_SAVES = 5
};

static int save_on_current(void)
{
	struct eb_blob_reader *reader = NULL;
	struct eb_blob_writer *writer = NULL;
	int status = eb_blob_reader_open(store, "f", EB_BLOB_CURRENT, &reader);

	if (status == EB_BLOB_OK)
		status =
			eb_blob_writer_open(store, "f", eb_blob_reader_generation(reader), &writer);
	if (status == EB_BLOB_OK)
		status = eb_blob_writer_write(writer, "x", 1);
	if (status == EB_BLOB_OK)
		status = eb_blob_writer_commit(writer, NULL);
	eb_blob_writer_close(writer);
	eb_blob_reader_close(reader);
	return status;
}

static void *race(void *outcome)
{
	int *status = outcome;

	for (int i = 0; *status == EB_BLOB_OK && i < RACER_SAVES; i++) {
		do
			*status = save_on_current();
		while (*status == EB_BLOB_CONFLICT);
	}
	return NULL;
}

START_TEST(a_state_is_recorded_and_is_not_replaced_by_a_part)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	struct eb_error err = { 0 };

	save("s", "{\"serial\":7,\"lineage\":\"one\"}");
	save("s", "{\"serial\":3,\"lineage\":\"two\"}");
	ASSERT_STATUS(finish(start_saving("s", EB_BLOB_ALWAYS, "{\"serial\":8")),
		      EB_BLOB_NOT_WHOLE);
	ASSERT_STATUS(finish(start_saving("s", EB_BLOB_ALWAYS, "")), EB_BLOB_NOT_WHOLE);
	ASSERT_OK(eb_path_history(test_ctx, inner, "s", NULL, &history, &err), &err);
	ck_assert_uint_eq(history.count, 2);
	ck_assert_uint_eq(history.highest_serial, 7);
	ck_assert_uint_eq(history.generations[0].state.serial, 3);
	ck_assert_str_eq(history.generations[1].state.lineage, "one");
}
END_TEST

START_TEST(threads_share_a_store_but_not_a_message)
{
	struct eb_blob_info *info = NULL;
	pthread_t threads[RACERS];
	int statuses[RACERS] = { EB_BLOB_OK };

	save("f", "first");
	ASSERT_STATUS(stat_status("absent"), EB_BLOB_NOT_FOUND);
	for (size_t i = 0; i < RACERS; i++)
		threads[i] = eb_thread_start("racer", race, &statuses[i]);
	for (size_t i = 0; i < RACERS; i++) {
		pthread_join(threads[i], NULL);
		ck_assert_int_eq(statuses[i], EB_BLOB_OK);
	}
	ASSERT_CONTAINS(eb_blob_message(), "absent");
	ASSERT_DONE(eb_blob_stat(store, "f", &info));
	ck_assert_uint_eq(eb_blob_info_generation(info), 1 + RACERS * RACER_SAVES);
	eb_blob_info_free(info);
}
END_TEST

START_TEST(a_forked_child_is_refused_instead_of_hanging)
{
	int status = 0;
	pid_t child = fork();

	if (child == 0) {
		bool refused = eb_blob_remove(store, "f", 0) == EB_BLOB_INVALID &&
			       strstr(eb_blob_message(), "forked");

		eb_blob_store_close(store);
		/* Not exit: a sanitizer would report the parent's threads and memory. */
		execlp(refused ? "true" : "false", "child", NULL);
		_exit(2);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
	save("f", "the parent carries on");
}
END_TEST

Suite *test_suite(void)
{
	const TTest *const tests[] = {
		a_large_file_streams_both_ways_and_outlives_its_name_and_store,
		a_condition_is_checked_at_the_start_and_in_the_commit,
		nothing_is_published_by_closing_or_after_a_failed_write,
		a_commit_that_meets_a_lock_can_be_repeated,
		a_pipe_is_the_wrong_type_and_no_conflict,
		a_removed_or_replaced_namespace_is_no_conflict,
		a_held_file_goes_with_its_holder,
		history_survives_removal_until_a_purge,
		a_listing_shows_each_type_and_passes_over_damage,
		wrong_calls_get_a_status_and_a_printable_message,
		opening_says_why_it_cannot,
		the_users_settings_count_only_when_asked_for,
		a_state_is_recorded_and_is_not_replaced_by_a_part,
		threads_share_a_store_but_not_a_message,
		a_forked_child_is_refused_instead_of_hanging,
	};
	Suite *suite = suite_create("library");
	TCase *all = test_case(suite, "library");

	tcase_add_unchecked_fixture(all, etcd_fixture_start, etcd_fixture_stop);
	tcase_add_checked_fixture(all, set_up, tear_down);
	for (size_t i = 0; i < EB_COUNT(tests); i++)
		tcase_add_test(all, tests[i]);
	return suite;
}
