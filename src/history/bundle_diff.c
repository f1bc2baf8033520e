#include "history/bundle_diff.h"

#include "history/text_diff.h"
#include "store/bundle/read.h"
#include "json/entry.h"

struct comparison {
	const struct eb_file_history *file;
	struct eb_stored_tree sides[2];
	bool values;
	json_t *diff;
	struct eb_buf text;
};

static void comparison_clear(struct comparison *comparison)
{
	eb_stored_tree_clear(&comparison->sides[0]);
	eb_stored_tree_clear(&comparison->sides[1]);
	eb_buf_wipe(&comparison->text);
}

/* A state is never shown as text, where nothing would be masked. */
static int add_text(struct comparison *comparison, const char *path,
		    const struct eb_tree_item *const items[2], struct eb_error *err)
{
	struct eb_generation files[2] = { 0 };
	const struct eb_generation *sides[2] = { 0 };

	for (size_t i = 0; i < 2; i++) {
		if (!items[i] || !S_ISREG(items[i]->mode))
			continue;
		if (eb_is_state(&items[i]->state))
			return 0;
		files[i].root = items[i]->root;
		files[i].number = comparison->sides[i].entry.generation.number;
		sides[i] = &files[i];
	}
	if (comparison->text.size > EB_TEXT_DIFF_MAX || !(sides[0] || sides[1]))
		return 0;

	int r = eb_generations_diff(comparison->file, path, sides, &comparison->text, err);

	return EB_MIN(r, 0);
}

static int compare_name(struct comparison *comparison, const char *path, struct eb_error *err)
{
	const struct eb_tree_item *old = eb_tree_find(&comparison->sides[0].tree, path);
	const struct eb_tree_item *next = eb_tree_find(&comparison->sides[1].tree, path);
	bool same_content = old && next && eb_same_content(old, next);
	bool same_mode = old && next && (old->mode & ACCESSPERMS) == (next->mode & ACCESSPERMS);
	const char *list = old ? "removed" : "added";

	if ((same_content && same_mode) || (!old && (!*path || !next)))
		return 0;

	json_t *item =
		eb_json_append(json_object_get(comparison->diff, old && next ? "changed" : list));
	json_t *attributes = old && next ? eb_json_array(item, "attributes") : NULL;

	eb_json_text(item, "address", *path ? path : ".");
	eb_json_text(item, "type",
		     eb_entry_type(&(struct eb_entry){ .mode = (next ? next : old)->mode }));
	if (attributes && !same_content)
		json_array_append_new(attributes, json_string("content"));
	if (attributes && !same_mode)
		json_array_append_new(attributes, json_string("mode"));
	return comparison->values && !same_content
		       ? add_text(comparison, path, (const struct eb_tree_item *[]){ old, next },
				  err)
		       : 0;
}

int eb_bundles_diff(const struct eb_file_history *file, const struct eb_generation *before,
		    const struct eb_generation *after, bool values, json_t *diff,
		    struct eb_error *err)
{
	EB_CLEANUP(comparison_clear)
	struct comparison comparison = { .file = file, .values = values, .diff = diff };
	const struct eb_generation *generations[] = { before, after };
	const struct eb_tree *old = &comparison.sides[0].tree;
	const struct eb_tree *next = &comparison.sides[1].tree;
	int r = 0;

	for (size_t i = before ? 0 : 1; r == 0 && i < EB_COUNT(generations); i++)
		r = eb_stored_tree_load(file->ctx, file->store->io, &file->name, generations[i],
					file->history.revision, &comparison.sides[i], err);
	for (size_t i = 0; r == 0 && i < next->count; i++)
		r = compare_name(&comparison, next->items[i].path, err);
	for (size_t i = 0; r == 0 && i < old->count; i++)
		if (!eb_tree_find(next, old->items[i].path))
			r = compare_name(&comparison, old->items[i].path, err);
	eb_json_text(diff, "kind", "bundle");
	if (comparison.text.size > 0)
		eb_json_text(diff, "text", eb_buf_text(&comparison.text));
	return r;
}
