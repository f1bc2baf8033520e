/* Bundles, trees, going back, holds and watches, through the public header alone. */
#include <etcdblob.h>
#include <stdio.h>

#include "base/system.h"
#include "store/namespace/admin.h"
#include "tests/support/etcd_server.h"
#include "tests/support/support.h"

#define ASSERT_STATUS(call, wanted)                                                                \
	do {                                                                                       \
		int status_ = (call);                                                              \
		ck_assert_msg(status_ == (wanted), "%s gave %d: %s", #call, status_,               \
			      eb_blob_message());                                                  \
	} while (0)
#define ASSERT_DONE(call) ASSERT_STATUS(call, EB_BLOB_OK)

#define PATIENCE_MS 40000

EB_DEFINE_AUTO(struct eb_blob_bundle, eb_blob_bundle_free)
EB_DEFINE_AUTO(struct eb_blob_tree, eb_blob_tree_close)
EB_DEFINE_AUTO(struct eb_blob_watch, eb_blob_watch_close)
EB_DEFINE_AUTO(struct eb_blob_list, eb_blob_list_free)

static char space[32];
static struct eb_blob_store *store;

static void set_up(void)
{
	struct eb_blob_options *options = eb_blob_options_new();

	(void)snprintf(space, sizeof(space), "n%ju", (uintmax_t)eb_random_u64());
	ASSERT_DONE(eb_blob_options_set(options, "endpoints", etcd_server_endpoints(etcd_fixture)));
	ASSERT_DONE(eb_blob_options_set(options, "namespace", space));
	ASSERT_DONE(eb_blob_store_open(options, EB_BLOB_CREATE, &store));
	eb_blob_options_free(options);
}

static void tear_down(void)
{
	eb_blob_store_close(store);
}

static void save(const char *path, const char *text)
{
	struct eb_blob_writer *writer = NULL;

	ASSERT_DONE(eb_blob_writer_open(store, path, EB_BLOB_ALWAYS, &writer));
	ASSERT_DONE(eb_blob_writer_write(writer, text, strlen(text)));
	ASSERT_DONE(eb_blob_writer_commit(writer, NULL));
	eb_blob_writer_close(writer);
}

/* From the tree, or with NULL from the store. */
static void assert_reads(const struct eb_blob_tree *tree, const char *path, const char *wanted)
{
	struct eb_blob_reader *reader = NULL;
	char text[128] = "";
	size_t got = 0;

	ASSERT_DONE(tree ? eb_blob_tree_reader_open(tree, path, &reader)
			 : eb_blob_reader_open(store, path, EB_BLOB_CURRENT, &reader));
	ASSERT_DONE(eb_blob_reader_read(reader, text, sizeof(text) - 1, &got));
	ck_assert_str_eq(text, wanted);
	eb_blob_reader_close(reader);
}

static int publish(const char *path, const char *text, uint64_t condition, unsigned flags,
		   uint64_t *generation)
{
	EB_AUTO(eb_blob_bundle_free) struct eb_blob_bundle *bundle = eb_blob_bundle_new();

	ASSERT_DONE(eb_blob_bundle_add_file(bundle, "private/key", 0600, text, strlen(text)));
	ASSERT_DONE(eb_blob_bundle_add_file(bundle, "/crt", 0644, text, strlen(text)));
	return eb_blob_bundle_commit(store, path, bundle, condition, flags, generation);
}

START_TEST(a_tree_stays_as_it_was_while_its_bundle_moves_on)
{
	EB_AUTO(eb_blob_tree_close) struct eb_blob_tree *live = NULL;
	EB_AUTO(eb_blob_tree_close) struct eb_blob_tree *old = NULL;
	EB_AUTO(eb_blob_list_free) struct eb_blob_list *history = NULL;
	struct eb_blob_reader *reader = NULL;
	uint64_t generation = 0;

	ASSERT_DONE(publish("certs/web", "one", EB_BLOB_IF_ABSENT, 0, &generation));
	ASSERT_DONE(publish("certs/web", "one", EB_BLOB_ALWAYS, 0, &generation));
	ck_assert_uint_eq(generation, 1);
	ASSERT_DONE(eb_blob_tree_open(store, "certs/web", EB_BLOB_CURRENT, &live));
	ASSERT_STATUS(publish("certs/web", "two", 7, 0, NULL), EB_BLOB_CONFLICT);
	ASSERT_DONE(publish("certs/web", "two", 1, 0, &generation));
	ck_assert_uint_eq(generation, 2);
	assert_reads(NULL, "certs/web/private/key", "two");
	ASSERT_DONE(eb_blob_history(store, "certs/web", &history));
	ck_assert_int_eq(eb_blob_info_type(eb_blob_list_item(history, 1)), EB_BLOB_DIRECTORY);

	ASSERT_DONE(eb_blob_tree_open(store, "certs/web", 1, &old));
	ASSERT_DONE(eb_blob_undo(store, "certs/web", 0, NULL));
	assert_reads(NULL, "certs/web/crt", "one");
	eb_blob_store_close(EB_TAKE(store));
	ck_assert(eb_blob_tree_generation(live) == 1 && eb_blob_tree_generation(old) == 1);
	assert_reads(live, "private/key", "one");
	assert_reads(old, "./crt", "one");
	ASSERT_STATUS(eb_blob_tree_reader_open(old, "private", &reader), EB_BLOB_WRONG_TYPE);
	ASSERT_STATUS(eb_blob_tree_reader_open(old, "none", &reader), EB_BLOB_NOT_FOUND);
}
END_TEST

START_TEST(a_bundle_takes_its_parts_in_any_order)
{
	EB_AUTO(eb_blob_bundle_free) struct eb_blob_bundle *bundle = eb_blob_bundle_new();
	EB_AUTO(eb_blob_tree_close) struct eb_blob_tree *tree = NULL;
	EB_CLEANUP(eb_buf_clear) struct eb_buf shown = { 0 };

	ASSERT_DONE(eb_blob_bundle_add_file(bundle, "a-b/x", 0640, "xyz", 3));
	ASSERT_DONE(eb_blob_bundle_add_file(bundle, "a/y/empty", 0644, NULL, 0));
	ASSERT_DONE(eb_blob_bundle_add_link(bundle, "l", "a-b/x"));
	ASSERT_DONE(eb_blob_bundle_add_directory(bundle, "a/", 0711));
	save("d/plain", "in the way");
	ck_assert_int_lt(eb_blob_bundle_commit(store, "d", bundle, EB_BLOB_ALWAYS, 0, NULL), 0);
	ASSERT_CONTAINS(eb_blob_message(), "EB_BLOB_REPLACE_DIRECTORY");
	ASSERT_DONE(eb_blob_bundle_commit(store, "d", bundle, EB_BLOB_ALWAYS,
					  EB_BLOB_REPLACE_DIRECTORY, NULL));
	ASSERT_DONE(eb_blob_tree_open(store, "d", 1, &tree));
	for (size_t i = 0; i < eb_blob_list_count(eb_blob_tree_list(tree)); i++) {
		const struct eb_blob_info *info = eb_blob_list_item(eb_blob_tree_list(tree), i);

		eb_buf_printf(&shown, "%s:%o%s ", eb_blob_info_name(info), eb_blob_info_mode(info),
			      eb_blob_info_target(info));
	}
	ck_assert_str_eq(eb_buf_text(&shown),
			 "a:711 a-b:750 l:777a-b/x a/y:755 a-b/x:640 a/y/empty:644 ");
	ck_assert_uint_eq(eb_blob_info_size(eb_blob_list_item(eb_blob_tree_list(tree), 4)), 3);
	assert_reads(NULL, "d/l", "xyz");
}
END_TEST

static const struct {
	const char *path;
	uint32_t mode;
	int status;
} bad_parts[] = {
	{ "d/f", 0600, EB_BLOB_INVALID },  { "d", 0600, EB_BLOB_INVALID },
	{ "../g", 0600, EB_BLOB_INVALID }, { "g", 04755, EB_BLOB_INVALID },
	{ NULL, 0600, EB_BLOB_INVALID },   { "d/f/g", 0600, EB_BLOB_WRONG_TYPE },
};

START_TEST(a_bundle_that_lacks_a_part_is_never_committed)
{
	EB_AUTO(eb_blob_bundle_free) struct eb_blob_bundle *bundle = eb_blob_bundle_new();
	struct eb_blob_tree *tree = NULL;
	int status = bad_parts[_i].status;

	ASSERT_DONE(eb_blob_bundle_add_file(bundle, "d/f", 0600, "1", 1));
	ASSERT_STATUS(
		eb_blob_bundle_add_file(bundle, bad_parts[_i].path, bad_parts[_i].mode, "2", 1),
		status);
	ASSERT_STATUS(eb_blob_bundle_commit(store, "b", bundle, EB_BLOB_ALWAYS, 0, NULL), status);
	ASSERT_STATUS(eb_blob_tree_open(store, "b", EB_BLOB_CURRENT, &tree), EB_BLOB_NOT_FOUND);
}
END_TEST

#define STATE(serial, note)                                                                        \
	"{\"version\":4,\"serial\":" #serial ",\"lineage\":\"l\",\"n\":" #note "}"

START_TEST(going_back_raises_a_states_serial_unless_it_is_exact)
{
	uint64_t generation = 0;

	save("s", STATE(1, 1));
	ASSERT_STATUS(eb_blob_undo(store, "s", 0, NULL), EB_BLOB_NOT_FOUND);
	save("s", STATE(2, 2));
	ASSERT_DONE(eb_blob_undo(store, "s", 0, &generation));
	ck_assert_uint_eq(generation, 3);
	assert_reads(NULL, "s", STATE(3, 1));
	ASSERT_DONE(eb_blob_remove(store, "s", 0));
	ASSERT_DONE(eb_blob_rollback(store, "s", 2, EB_BLOB_EXACT, NULL));
	assert_reads(NULL, "s", STATE(2, 2));
	ASSERT_STATUS(eb_blob_rollback(store, "s", 99, 0, NULL), EB_BLOB_NOT_FOUND);
	ASSERT_STATUS(eb_blob_rollback(store, "s", EB_BLOB_CURRENT, 0, NULL), EB_BLOB_INVALID);
	ASSERT_STATUS(eb_blob_undo(store, "s", 2, NULL), EB_BLOB_INVALID);
}
END_TEST

START_TEST(holds_are_added_listed_and_ended)
{
	EB_AUTO(eb_blob_list_free) struct eb_blob_list *list = NULL;
	struct eb_blob_info *info = NULL;

	save("secret", "key");
	save("prod/state", "state");
	ASSERT_DONE(eb_blob_hold_add(store, "secret", "prod/state"));
	ASSERT_STATUS(eb_blob_hold_add(store, "prod/state", "secret"), EB_BLOB_CONFLICT);
	ASSERT_STATUS(eb_blob_hold_add(store, "secret", "nobody"), EB_BLOB_NOT_FOUND);
	ASSERT_STATUS(eb_blob_hold_add(store, "secret", NULL), EB_BLOB_INVALID);
	ASSERT_DONE(eb_blob_holders(store, "secret", &list));
	ck_assert_uint_eq(eb_blob_list_count(list), 1);
	ck_assert_str_eq(eb_blob_info_name(eb_blob_list_item(list, 0)), "prod/state");

	ASSERT_STATUS(eb_blob_remove(store, "secret", 0), EB_BLOB_HELD);
	ASSERT_DONE(eb_blob_hold_keep(store, "secret"));
	ASSERT_STATUS(eb_blob_hold_keep(store, "secret"), EB_BLOB_NOT_FOUND);
	ASSERT_STATUS(eb_blob_remove(store, "secret", 0), EB_BLOB_HELD);
	ASSERT_DONE(eb_blob_hold_remove(store, "secret", "prod/state"));
	ASSERT_STATUS(eb_blob_stat(store, "secret", &info), EB_BLOB_NOT_FOUND);
}
END_TEST

static void assert_next(struct eb_blob_watch *watch, const char *wanted)
{
	const char *path = NULL;

	ASSERT_DONE(eb_blob_watch_next(watch, wanted ? PATIENCE_MS : 50, &path));
	ck_assert_pstr_eq(path, wanted);
}

START_TEST(a_watch_tells_of_its_path_until_the_namespace_goes)
{
	EB_AUTO(eb_blob_watch_close) struct eb_blob_watch *watch = NULL;
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = etcd_server_connect(etcd_fixture);
	struct eb_error err = { 0 };
	const char *path = NULL;
	int status = EB_BLOB_OK;

	save("earlier", "0");
	ASSERT_DONE(eb_blob_watch_open(store, "/a/b/", &watch));
	assert_next(watch, NULL);
	save("a/bc", "beside it");
	save("a/b/f", "1");
	save("a/b/f", "2");
	ASSERT_DONE(eb_blob_remove(store, "a/b/f", 0));
	assert_next(watch, "a");
	assert_next(watch, "a/b");
	for (int i = 0; i < 3; i++)
		assert_next(watch, "a/b/f");
	assert_next(watch, NULL);

	ASSERT_OK(eb_namespace_remove(test_ctx, etcd,
				      &(struct eb_store_config){ .namespace_name = space }, true,
				      &err),
		  &err);
	do
		status = eb_blob_watch_next(watch, PATIENCE_MS, &path);
	while (path);
	ck_assert_int_eq(status, EB_BLOB_STORE_GONE);
	ASSERT_STATUS(eb_blob_watch_next(watch, 0, &path), EB_BLOB_STORE_GONE);
}
END_TEST

START_TEST(a_watch_that_is_left_behind_names_its_whole_path)
{
	EB_AUTO(eb_blob_bundle_free) struct eb_blob_bundle *bundle = eb_blob_bundle_new();
	EB_AUTO(eb_blob_watch_close) struct eb_blob_watch *watch = NULL;
	const char *path = NULL;

	for (int i = 0; i < 4500; i++) {
		EB_AUTO_FREE char *name = eb_format("%d", i);

		ASSERT_DONE(eb_blob_bundle_add_link(bundle, name, "target"));
	}
	ASSERT_DONE(eb_blob_watch_open(store, "/", &watch));
	ASSERT_DONE(eb_blob_bundle_commit(store, "many", bundle, EB_BLOB_ALWAYS, 0, NULL));
	do
		ASSERT_DONE(eb_blob_watch_next(watch, PATIENCE_MS, &path));
	while (path && *path);
	ck_assert_pstr_eq(path, "");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("library features");
	TCase *all = test_case(suite, "features");

	tcase_add_unchecked_fixture(all, etcd_fixture_start, etcd_fixture_stop);
	tcase_add_checked_fixture(all, set_up, tear_down);
	tcase_add_test(all, a_tree_stays_as_it_was_while_its_bundle_moves_on);
	tcase_add_test(all, a_bundle_takes_its_parts_in_any_order);
	tcase_add_loop_test(all, a_bundle_that_lacks_a_part_is_never_committed, 0,
			    EB_COUNT(bad_parts));
	tcase_add_test(all, going_back_raises_a_states_serial_unless_it_is_exact);
	tcase_add_test(all, holds_are_added_listed_and_ended);
	tcase_add_test(all, a_watch_tells_of_its_path_until_the_namespace_goes);
	tcase_add_test(all, a_watch_that_is_left_behind_names_its_whole_path);
	return suite;
}
