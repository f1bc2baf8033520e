#include "store/format/listing.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "store/format/protobuf.h"

static int check_place(const struct eb_tree *tree, const struct eb_tree_item *model,
		       struct eb_error *err)
{
	if (tree->count > EB_TREE_NAMES_MAX)
		return eb_error_set(err, -E2BIG,
				    "it has over %d files and directories; take a part of it",
				    EB_TREE_NAMES_MAX);
	if (model->parent >= tree->count || !S_ISDIR(tree->items[model->parent].mode) ||
	    tree->items[model->parent].depth + 1 < tree->items[tree->count - 1].depth)
		return eb_error_set(err, -EINVAL, "%s is out of place", model->name);
	if (strlen(tree->items[model->parent].path) + 1 + strlen(model->name) >= EB_PATH_MAX)
		return eb_error_set(err, -ENAMETOOLONG,
				    "a path in it has over %d bytes; shorten it", EB_PATH_MAX - 1);
	return eb_name_make(EB_ROOT_DIRECTORY, model->name, &(struct eb_name){ 0 }, err);
}

int eb_tree_add(struct eb_tree *tree, struct eb_tree_item model, struct eb_error *err)
{
	int r = tree->count > 0 ? check_place(tree, &model, err) : 0;

	if (r < 0)
		return r;

	const struct eb_tree_item *parent = tree->count > 0 ? &tree->items[model.parent] : NULL;
	const char *name = parent ? model.name : "";
	EB_AUTO_FREE char *path =
		parent && parent->depth ? eb_format("%s/%s", parent->path, name) : eb_strdup(name);

	if (eb_map_has(&tree->indexes, eb_span_text(path)))
		return eb_error_set(err, -EEXIST, "%s is there twice", path);
	eb_map_put(&tree->indexes, eb_span_text(path),
		   eb_memdup(&tree->count, sizeof(tree->count)));
	model.name = path + strlen(path) - strlen(name);
	model.path = EB_TAKE(path);
	model.depth = parent ? parent->depth + 1 : 0;
	model.target = eb_strdup(model.target);
	EB_PUSH(tree->items, tree->count, model);
	return 0;
}

size_t eb_tree_index(const struct eb_tree *tree, const char *path)
{
	const size_t *index = eb_map_get(&tree->indexes, eb_span_text(path));

	return index ? *index : EB_NO_ITEM;
}

const struct eb_tree_item *eb_tree_find(const struct eb_tree *tree, const char *path)
{
	size_t index = eb_tree_index(tree, path);

	return index == EB_NO_ITEM ? NULL : &tree->items[index];
}

void eb_tree_clear(struct eb_tree *tree)
{
	for (size_t i = 0; i < tree->count; i++) {
		free(tree->items[i].path);
		free(tree->items[i].target);
	}
	free(tree->items);
	eb_map_clear_with(&tree->indexes, free);
	*tree = (struct eb_tree){ 0 };
}

struct eb_tree_item eb_tree_item_of(const struct eb_entry *entry)
{
	struct eb_tree_item item = { .mode = entry->mode,
				     .target = entry->target,
				     .directory = entry->directory,
				     .generation = entry->generation.number };

	if (S_ISREG(entry->mode)) {
		item.root = entry->generation.root;
		item.state = entry->generation.state;
	}
	return item;
}

bool eb_is_listable(uint32_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
}

bool eb_same_content(const struct eb_tree_item *a, const struct eb_tree_item *b)
{
	if ((a->mode & S_IFMT) != (b->mode & S_IFMT))
		return false;
	return S_ISLNK(a->mode) ? strcmp(a->target, b->target) == 0
				: eb_same_bytes(&a->root, &b->root);
}

uint64_t eb_tree_digest(const struct eb_tree *tree)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf listing = { 0 };
	uint64_t start = 0;

	eb_listing_encode(tree, &listing);

	struct eb_id id = eb_id_of(NULL, EB_CHUNK_DATA, eb_buf_span(&listing));

	memcpy(&start, id.bytes, sizeof(start));
	return le64toh(start);
}

void eb_listing_encode(const struct eb_tree *tree, struct eb_buf *out)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf packed = { 0 };

	/* Messages in a row read as one with all their names. */
	out->size = 0;
	for (size_t i = 0; i < tree->count; i++) {
		const struct eb_tree_item *item = &tree->items[i];
		Etcdblob__Listing listing = ETCDBLOB__LISTING__INIT;
		Etcdblob__ListedName name = ETCDBLOB__LISTED_NAME__INIT;
		struct eb_item_fields root;

		name.parent = (uint32_t)item->parent;
		name.name = eb_field_of_text(item->name);
		name.mode = item->mode;
		name.root = item->root.size ? eb_item_to_fields(&item->root, &root) : NULL;
		name.target = eb_field_of_text(item->target);
		name.state_kind = item->state.kind;
		name.whole = item->state.whole;
		name.serial = item->state.serial;
		name.lineage = eb_field_of_text(item->state.lineage);
		listing.names = (Etcdblob__ListedName *[]){ &name };
		listing.n_names = 1;
		if (i == 0) {
			listing.object_kind = eb_field_of_text(tree->object.kind);
			listing.object_type = eb_field_of_text(tree->object.type);
		}
		eb_message_pack(&listing.base, &packed);
		eb_buf_append(out, packed.data, packed.size);
	}
}

static int add_listed(struct eb_tree *tree, const Etcdblob__ListedName *listed)
{
	EB_AUTO_FREE char *target = NULL;
	char name[EB_NAME_MAX + 1];
	uint32_t mode = listed->mode;
	struct eb_tree_item item = {
		.name = name,
		.parent = listed->parent,
		.mode = mode,
		.state = { .whole = listed->whole, .serial = listed->serial },
	};

	if (!(tree->count ? eb_is_listable(mode) : S_ISDIR(mode)) ||
	    (mode & ~(uint32_t)(S_IFMT | ACCESSPERMS)) || (listed->root && !S_ISREG(mode)) ||
	    S_ISLNK(mode) != (listed->target.len > 0) || listed->state_kind > EB_STATE_ENCRYPTED ||
	    !eb_field_to_text(listed->name, name, sizeof(name)) ||
	    !eb_field_to_text(listed->lineage, item.state.lineage, sizeof(item.state.lineage)) ||
	    !eb_field_to_string(listed->target, EB_PATH_MAX - 1, &target))
		return EB_E_CORRUPT;
	item.target = target;
	item.state.kind = (enum eb_state_kind)listed->state_kind;

	int r = listed->root ? eb_item_from_fields(listed->root, &item.root) : 0;

	return r == 0 && eb_tree_add(tree, item, NULL) < 0 ? EB_E_CORRUPT : r;
}

int eb_listing_decode(struct eb_span bytes, struct eb_tree *tree, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Listing *listing =
		eb_message_unpack(&etcdblob__listing__descriptor, bytes, EB_LISTING_BYTES_MAX);
	int r = listing && listing->n_names > 0 ? 0 : EB_E_CORRUPT;

	*tree = (struct eb_tree){ 0 };
	if (r == 0 &&
	    (!eb_field_to_text(listing->object_kind, tree->object.kind,
			       sizeof(tree->object.kind)) ||
	     !eb_field_to_text(listing->object_type, tree->object.type, sizeof(tree->object.type))))
		r = EB_E_CORRUPT;
	for (size_t i = 0; r == 0 && i < listing->n_names; i++)
		r = add_listed(tree, listing->names[i]);
	if (r == 0)
		return 0;
	eb_tree_clear(tree);
	return eb_record_refuse(err, r, "listing");
}
