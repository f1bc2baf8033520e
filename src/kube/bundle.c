#include "kube/bundle.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define DEFAULT_TYPE "Opaque"

static int check_shape(const struct eb_tree *tree, struct eb_error *err)
{
	uint64_t size = 0;

	for (size_t i = 1; i < tree->count; i++) {
		const struct eb_tree_item *item = &tree->items[i];

		if (!S_ISREG(item->mode) || !eb_kube_key_valid(item->name))
			return eb_error_set(
				err, -EINVAL,
				"%s cannot be a key; Kubernetes takes only files, named with "
				"letters, digits, '.', '_' and '-'",
				item->path);
		size += item->root.size;
	}
	if (size > EB_KUBE_DATA_MAX)
		return eb_error_set(err, -EFBIG, "it has %s, and Kubernetes takes %s",
				    eb_text_size(size).text, eb_text_size(EB_KUBE_OBJECT_MAX).text);
	return 0;
}

struct reading {
	const struct eb_ctx *ctx;
	struct eb_pairs *data;
};

static int read_value(size_t index, struct eb_reader *reader, void *context, struct eb_error *err)
{
	const struct reading *reading = context;
	const struct eb_pair *pair = &reading->data->items[index - 1];
	ssize_t size = eb_reader_read(reading->ctx, reader, pair->value, pair->size, 0, err);

	return (int)EB_MIN(size, 0);
}

int eb_kube_bundle_data(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			struct eb_pairs *data, struct eb_error *err)
{
	int r = check_shape(&stored->tree, err);

	for (size_t i = 1; r == 0 && i < stored->tree.count; i++) {
		const struct eb_tree_item *item = &stored->tree.items[i];
		size_t size = (size_t)item->root.size;

		EB_PUSH(data->items, data->count,
			(struct eb_pair){ eb_strdup(item->name), eb_alloc(size + 1, 1), size });
	}
	return r < 0 ? r
		     : eb_stored_tree_each_file(ctx, stored, read_value,
						&(struct reading){ ctx, data }, err);
}

static struct eb_span value_of(const struct eb_pair *pair)
{
	return eb_span_of(pair->value, pair->size);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct eb_pair *)a)->name, ((const struct eb_pair *)b)->name);
}

static int sorted_data(const struct eb_kube_object *object, struct eb_pairs *data,
		       struct eb_error *err)
{
	int r = eb_kube_data(object, data, err);

	if (data->count > 0)
		qsort(data->items, data->count, sizeof(*data->items), by_name);
	return r;
}

int eb_kube_bundle_matches(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			   const struct eb_kube_object *object, struct eb_error *err)
{
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs wanted = { 0 };
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs found = { 0 };
	int r = sorted_data(object, &wanted, err);

	if (r < 0 || stored->tree.count != wanted.count + 1 || check_shape(&stored->tree, NULL) < 0)
		return r;
	r = eb_kube_bundle_data(ctx, stored, &found, err);
	for (size_t i = 0; r == 0 && i < found.count; i++)
		if (by_name(&found.items[i], &wanted.items[i]) != 0 ||
		    !eb_span_equal(value_of(&found.items[i]), value_of(&wanted.items[i])))
			return 0;
	return r < 0 ? r : 1;
}

static int lend_value(const struct eb_ctx *ctx, size_t index, eb_sink *sink, void *sink_context,
		      void *data, struct eb_error *err)
{
	(void)ctx;
	return sink(value_of(&((const struct eb_pairs *)data)->items[index - 1]), sink_context,
		    err);
}

int eb_kube_bundle_save(const struct eb_ctx *ctx, struct eb_store *store, struct eb_path_save *to,
			const struct eb_kube_object *object, struct eb_entry *entry,
			struct eb_error *err)
{
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs data = { 0 };
	EB_CLEANUP(eb_tree_clear) struct eb_tree tree = { 0 };
	int r = sorted_data(object, &data, err);

	if (r == 0 && strlen(object->type) >= sizeof(tree.object.type))
		r = eb_error_set(err, -EINVAL, "the Secret's type has over %zu bytes; shorten it",
				 sizeof(tree.object.type) - 1);
	(void)snprintf(tree.object.kind, sizeof(tree.object.kind), "%s",
		       eb_kube_kind_name(object->kind));
	(void)snprintf(tree.object.type, sizeof(tree.object.type), "%s", object->type);
	if (r == 0)
		r = eb_tree_add(&tree, (struct eb_tree_item){ .mode = S_IFDIR | 0700 }, err);
	for (size_t i = 0; r == 0 && i < data.count; i++)
		r = eb_tree_add(
			&tree,
			(struct eb_tree_item){ .name = data.items[i].name, .mode = S_IFREG | 0600 },
			err);
	return r < 0 ? r
		     : eb_bundle_save(ctx, store, to,
				      &(struct eb_tree_source){ .tree = &tree,
								.read = lend_value,
								.context = &data,
								.sets_object = true },
				      entry, err);
}

static void add_value(json_t *object, bool is_secret, const struct eb_pair *pair)
{
	bool as_text =
		!is_secret && eb_utf8_valid(value_of(pair)) && !memchr(pair->value, 0, pair->size);
	const char *field = is_secret || as_text ? "data" : "binaryData";
	EB_AUTO_FREE unsigned char *encoded = eb_alloc(pair->size / 3 + 2, 4);

	EVP_EncodeBlock(encoded, pair->value, (int)pair->size);
	if (!json_object_get(object, field))
		json_object_set_new(object, field, json_object());
	json_object_set_new(json_object_get(object, field), pair->name,
			    json_string((const char *)(as_text ? pair->value : encoded)));
}

int eb_kube_bundle_export(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			  json_t *object, struct eb_error *err)
{
	EB_CLEANUP(eb_pairs_clear) struct eb_pairs data = { 0 };
	struct eb_object_type was;
	size_t size = 0;
	int r = eb_stored_tree_object(ctx, stored, &was, err);
	bool is_secret = strcmp(was.kind, eb_kube_kind_name(EB_KUBE_CONFIG_MAP)) != 0;
	bool has_type = was.type[0] && eb_utf8_valid(eb_span_text(was.type));

	if (r == 0)
		r = eb_kube_bundle_data(ctx, stored, &data, err);
	json_object_set_new(
		object, "kind",
		json_string(eb_kube_kind_name(is_secret ? EB_KUBE_SECRET : EB_KUBE_CONFIG_MAP)));
	if (is_secret)
		json_object_set_new(object, "type",
				    json_string(has_type ? was.type : DEFAULT_TYPE));
	for (size_t i = 0; r == 0 && i < data.count; i++) {
		add_value(object, is_secret, &data.items[i]);
		size += data.items[i].size;
	}
	if (size > EB_KUBE_OBJECT_MAX)
		return eb_error_set(err, -EFBIG, "it has %s, and Kubernetes takes %s",
				    eb_text_size(size).text, eb_text_size(EB_KUBE_OBJECT_MAX).text);
	return r;
}
