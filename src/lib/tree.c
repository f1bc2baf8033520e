/* tree.c - a directory at one moment. */
#include "lib/internal.h"
#include "store/bundle.h"

struct eb_blob_tree {
	struct eb_blob_store *store;
	struct eb_stored_tree stored;
	struct eb_blob_list *list;
};

static struct eb_blob_list *list_of(const struct eb_tree *tree)
{
	struct eb_blob_list *list = EB_NEW(struct eb_blob_list);

	for (size_t i = 1; i < tree->count; i++) {
		const struct eb_tree_item *item = &tree->items[i];
		const struct eb_entry entry = { .mode = item->mode,
						.target = item->target,
						.generation = { .number = item->generation,
								.root = item->root } };

		EB_PUSH(list->items, list->count, eb_lib_info_of(item->path, &entry));
	}
	return list;
}

int eb_blob_tree_open(struct eb_blob_store *store, const char *path, uint64_t generation,
		      struct eb_blob_tree **tree)
{
	struct eb_stored_tree stored = { 0 };
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, path, tree != NULL, &err);

	if (tree)
		*tree = NULL;
	if (r == 0)
		r = eb_path_tree(EB_BACKGROUND, store->store, path,
				 (struct eb_generation_ref){ .number = generation }, &stored, &err);
	if (r < 0) {
		eb_stored_tree_clear(&stored);
		return eb_lib_leave(r, path, &err);
	}
	*tree = EB_NEW(struct eb_blob_tree);
	**tree = (struct eb_blob_tree){ eb_lib_share(store), stored, list_of(&stored.tree) };
	return EB_BLOB_OK;
}

uint64_t eb_blob_tree_generation(const struct eb_blob_tree *tree)
{
	return tree->stored.entry.generation.number;
}

const struct eb_blob_list *eb_blob_tree_list(const struct eb_blob_tree *tree)
{
	return tree->list;
}

static int find_file(const struct eb_tree *tree, const char *path, size_t *index,
		     struct eb_error *err)
{
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);

	*index = eb_tree_index(tree, tidy);
	if (*index == EB_NO_ITEM)
		return eb_error_set(err, -ENOENT, "the tree has no such file");
	if (!S_ISREG(tree->items[*index].mode))
		return eb_error_set(err, EB_E_NOT_REGULAR, "it is not a regular file");
	return 0;
}

int eb_blob_tree_reader_open(const struct eb_blob_tree *tree, const char *path,
			     struct eb_blob_reader **reader)
{
	struct eb_error err = { 0 };
	size_t index = 0;
	int r = eb_lib_enter(tree && path && reader, &err);

	if (reader)
		*reader = NULL;
	if (r == 0)
		r = eb_path_check_given(path, &err);
	if (r == 0)
		r = find_file(&tree->stored.tree, path, &index, &err);
	if (r == 0)
		*reader = eb_lib_reader_new(tree->store, eb_stored_tree_open(&tree->stored, index),
					    path);
	return eb_lib_leave(r, path, &err);
}

void eb_blob_tree_close(struct eb_blob_tree *tree)
{
	if (!tree || eb_lib_forked())
		return;
	eb_blob_list_free(tree->list);
	eb_stored_tree_clear(&tree->stored);
	eb_blob_store_close(tree->store);
	free(tree);
}
