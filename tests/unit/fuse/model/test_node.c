#include "fuse/model/node.h"
#include "tests/support/support.h"

static struct eb_nodes nodes;
static const struct eb_name one = { EB_ROOT_DIRECTORY, "one" };
static const struct eb_name two = { EB_ROOT_DIRECTORY, "two" };

#define FILE_OF(number, generation_id)                                                             \
	(&(struct eb_entry){ .inode = (number), .mode = S_IFREG, .generation.id = (generation_id) })
#define DIRECTORY_OF(number)                                                                       \
	(&(struct eb_entry){ .inode = (number), .mode = S_IFDIR, .directory = (number) })

static void begin(void)
{
	eb_nodes_init(&nodes, DIRECTORY_OF(EB_ROOT_DIRECTORY));
	eb_nodes_watch_live(&nodes, 1);
}

static struct eb_node *read_since(uint64_t began, const struct eb_name *name,
				  const struct eb_entry *entry, int64_t revision)
{
	return eb_nodes_obtain(&nodes,
			       &(struct eb_observation){ name, entry, revision, began, false });
}

static struct eb_node *read_now(const struct eb_name *name, const struct eb_entry *entry,
				int64_t revision)
{
	return read_since(eb_nodes_tick(&nodes), name, entry, revision);
}

static void watch(const struct eb_name *name, const struct eb_entry *entry, int64_t revision)
{
	eb_nodes_learn(&nodes, &(struct eb_observation){ name, entry, revision, 0, true });
}

START_TEST(each_generation_has_a_node_and_all_follow_a_rename)
{
	begin();

	struct eb_node *first = read_now(&one, FILE_OF(5, 1), 10);

	ck_assert_ptr_eq(read_now(&one, FILE_OF(5, 1), 11), first);

	struct eb_node *second = read_now(&one, FILE_OF(5, 2), 12);

	ck_assert_ptr_ne(second, first);
	ck_assert_int_eq(first->state, EB_SUPERSEDED);
	ck_assert_uint_eq(second->shown_inode, first->shown_inode);
	watch(&one, NULL, 13);
	watch(&two, FILE_OF(5, 2), 13);
	ck_assert_ptr_null(eb_nodes_current(&nodes, &one));
	ck_assert_ptr_eq(eb_nodes_current(&nodes, &two), second);
	ck_assert(eb_name_equal(&first->name, &two));

	eb_node_drop(&nodes, first, 2);
	eb_node_drop(&nodes, second, 1);
	ck_assert_uint_eq(nodes.by_inode.count, 1);
	ck_assert_uint_eq(nodes.by_name.count, 1);
	eb_nodes_clear(&nodes);
}

START_TEST(a_late_report_or_a_slow_read_changes_nothing)
{
	begin();

	uint64_t slow = eb_nodes_tick(&nodes);
	struct eb_node *node = read_now(&one, FILE_OF(5, 3), 30);

	watch(&one, FILE_OF(5, 2), 20);
	ck_assert_ptr_eq(read_since(slow, &one, FILE_OF(5, 1), 10), node);
	ck_assert_ptr_eq(read_since(slow, &one, NULL, 9), node);
	ck_assert(node->trusted);
	eb_nodes_clear(&nodes);
}

START_TEST(a_new_read_wins_though_etcd_was_restored)
{
	begin();

	struct eb_node *node = read_now(&one, FILE_OF(5, 3), 30);

	ck_assert_ptr_ne(read_now(&one, FILE_OF(5, 1), 10), node);
	node = read_now(&two, FILE_OF(6, 1), 40);
	eb_nodes_watch_live(&nodes, 10);
	watch(&two, NULL, 11);
	ck_assert_int_eq(node->state, EB_SUPERSEDED);
	eb_nodes_clear(&nodes);
}

START_TEST(nothing_is_trusted_that_the_watch_may_have_missed)
{
	begin();

	uint64_t slow = eb_nodes_tick(&nodes);

	watch(&one, NULL, 11);
	ck_assert(!read_since(slow, &one, FILE_OF(5, 1), 10)->trusted);

	struct eb_node *node = read_now(&two, FILE_OF(6, 1), 12);

	ck_assert(node->trusted);
	eb_nodes_watch_lost(&nodes);
	ck_assert(!read_now(&two, FILE_OF(6, 1), 13)->trusted);
	slow = eb_nodes_tick(&nodes);
	eb_nodes_watch_live(&nodes, 20);
	ck_assert(!read_since(slow, &two, FILE_OF(6, 1), 14)->trusted);
	ck_assert(read_now(&two, FILE_OF(6, 1), 21)->trusted);
	eb_nodes_clear(&nodes);
}

START_TEST(an_unpublished_name_yields_to_a_save_unless_reserved)
{
	begin();

	struct eb_node *modest = eb_nodes_add_unpublished(&nodes, &one, FILE_OF(5, 0));
	struct eb_node *reserved = eb_nodes_add_unpublished(&nodes, &two, FILE_OF(6, 0));

	reserved->reserved = true;
	ck_assert_ptr_eq(read_now(&one, NULL, 10), modest);
	ck_assert_ptr_ne(read_now(&one, FILE_OF(7, 1), 11), modest);
	ck_assert_ptr_eq(read_now(&two, FILE_OF(8, 1), 12), reserved);
	eb_nodes_clear(&nodes);
}

START_TEST(a_commit_keeps_its_node_whichever_word_comes_first)
{
	begin();

	struct eb_node *node = read_now(&one, FILE_OF(5, 1), 10);
	struct eb_observation commit = { &one, FILE_OF(5, 2), 11, eb_nodes_tick(&nodes), true };

	node->committing = true;
	watch(&one, FILE_OF(5, 2), 11);
	node->committing = false;
	eb_node_advance(&nodes, node, &commit);
	watch(&one, FILE_OF(5, 2), 11);
	ck_assert_ptr_eq(eb_nodes_current(&nodes, &one), node);
	ck_assert(node->trusted);
	eb_nodes_clear(&nodes);
}

START_TEST(exchanged_directories_keep_their_nodes_and_are_marked)
{
	begin();

	struct eb_node *old = read_now(&one, DIRECTORY_OF(5), 10);
	struct eb_node *new = read_now(&two, DIRECTORY_OF(6), 10);

	ck_assert_int_eq(old->moved_ms, 0);
	watch(&one, DIRECTORY_OF(6), 11);
	watch(&two, DIRECTORY_OF(5), 11);
	ck_assert_ptr_eq(eb_nodes_current(&nodes, &one), new);
	ck_assert_ptr_eq(eb_nodes_current(&nodes, &two), old);
	ck_assert(old->moved_ms && new->moved_ms);

	EB_AUTO_FREE char *path = eb_nodes_path(&nodes, &(struct eb_name){ 5, "key" });

	ck_assert_str_eq(path, "two/key");
	eb_nodes_clear(&nodes);
}

START_TEST(a_directory_takes_its_mtime_from_the_watch_unless_a_read_is_newer)
{
	begin();

	struct eb_node *node = read_now(&one, DIRECTORY_OF(5), 10);

	watch(&one, DIRECTORY_OF(5), 10);
	eb_node_touch(node, 900, 9);
	ck_assert_int_eq(node->entry.mtime_ns, 0);
	ck_assert_int_eq(node->timed_revision, 10);
	eb_node_touch(node, 1100, 11);
	ck_assert_int_eq(node->entry.mtime_ns, 1100);
	ck_assert_int_eq(node->timed_revision, node->touched_revision);
	eb_node_touch(node, 0, 12);
	ck_assert_int_lt(node->timed_revision, node->touched_revision);
	eb_nodes_clear(&nodes);
}

TEST_SUITE("node", each_generation_has_a_node_and_all_follow_a_rename,
	   a_late_report_or_a_slow_read_changes_nothing, a_new_read_wins_though_etcd_was_restored,
	   nothing_is_trusted_that_the_watch_may_have_missed,
	   an_unpublished_name_yields_to_a_save_unless_reserved,
	   a_commit_keeps_its_node_whichever_word_comes_first,
	   exchanged_directories_keep_their_nodes_and_are_marked,
	   a_directory_takes_its_mtime_from_the_watch_unless_a_read_is_newer)
