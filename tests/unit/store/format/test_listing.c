#include <errno.h>

#include "store/format/listing.h"
#include "tests/support/support.h"

enum {
	TOP,
	DIRECTORY,
	LINK
};

static int add(struct eb_tree *tree, size_t parent, const char *name, uint32_t type)
{
	struct eb_tree_item item = { .parent = parent, .name = name, .mode = type | 0700 };

	item.target = S_ISLNK(type) ? (char *)"/etc" : NULL;
	return eb_tree_add(tree, item, NULL);
}

static struct eb_tree sample(void)
{
	struct eb_tree tree = { 0 };

	ck_assert_int_eq(add(&tree, 0, NULL, S_IFDIR), 0);
	ck_assert_int_eq(add(&tree, TOP, "d", S_IFDIR), 0);
	ck_assert_int_eq(add(&tree, TOP, "link", S_IFLNK), 0);
	ck_assert_int_eq(add(&tree, DIRECTORY, "f", S_IFREG), 0);
	return tree;
}

START_TEST(a_listing_gives_back_its_tree)
{
	EB_CLEANUP(eb_tree_clear) struct eb_tree tree = sample();
	EB_CLEANUP(eb_tree_clear) struct eb_tree again = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf listing = { 0 };

	eb_listing_encode(&tree, &listing);
	ck_assert_int_eq(eb_listing_decode(eb_buf_span(&listing), &again, NULL), 0);
	ck_assert_uint_eq(eb_tree_index(&again, "d/f"), 3);
	ck_assert_str_eq(eb_tree_find(&again, "link")->target, "/etc");
	ck_assert_uint_eq(eb_tree_digest(&again), eb_tree_digest(&tree));
	again.items[3].mode ^= S_IXUSR;
	ck_assert_uint_ne(eb_tree_digest(&again), eb_tree_digest(&tree));
}
END_TEST

START_TEST(no_stored_name_leads_out_of_the_tree)
{
	static const struct {
		size_t parent;
		const char *name;
	} forged[] = { { DIRECTORY, ".." }, { DIRECTORY, "../../x" },
		       { DIRECTORY, "/x" }, { DIRECTORY, "" },
		       { LINK, "passwd" },  { TOP, "link" },
		       { 3, "x" },	    { 99, "x" } };

	for (size_t i = 0; i < EB_COUNT(forged); i++) {
		EB_CLEANUP(eb_tree_clear) struct eb_tree tree = sample();
		EB_CLEANUP(eb_buf_clear) struct eb_buf listing = { 0 };

		tree.items[3].parent = forged[i].parent;
		tree.items[3].name = forged[i].name;
		eb_listing_encode(&tree, &listing);
		ck_assert_int_eq(
			eb_listing_decode(eb_buf_span(&listing), &(struct eb_tree){ 0 }, NULL),
			EB_E_CORRUPT);
	}
}
END_TEST

TEST_SUITE("listing", a_listing_gives_back_its_tree, no_stored_name_leads_out_of_the_tree)
