#include "history/diff.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "history/bundle_diff.h"
#include "history/text_diff.h"
#include "store/rollback.h"
#include "terraform/state_diff.h"

#define BLOCK EB_MIB

const struct eb_diff_list eb_diff_lists[3] = { { "added", '+' },
					       { "changed", '~' },
					       { "removed", '-' } };

struct comparison {
	struct eb_file_history file;
	const struct eb_generation *sides[2]; /* the first may be NULL */
	const char *path;
	json_t *diff;
};

static int select_named(const struct eb_history *history, const char *text,
			const struct eb_generation **found, struct eb_error *err)
{
	struct eb_generation_ref ref = { 0 };
	int r = text ? eb_generation_ref_parse(text, &ref, err) : 0;

	return r < 0 ? r : eb_history_select(history, ref, found, err);
}

static int choose_sides(struct comparison *comparison, const struct eb_diff_request *request,
			struct eb_error *err)
{
	const struct eb_history *history = &comparison->file.history;
	const struct eb_generation **sides = comparison->sides;
	int r = select_named(history, request->to, &sides[1], err);

	if (r < 0)
		return r;
	return request->from ? select_named(history, request->from, &sides[0], err)
			     : eb_before_run(history, (size_t)(sides[1] - history->generations),
					     &sides[0], err);
}

/* Returns 1 if they are. Equal bytes can be stored in different ways, as after a rekey. */
static int are_equal(const struct comparison *comparison, struct eb_error *err)
{
	const struct eb_file_history *file = &comparison->file;
	const struct eb_generation *const *sides = comparison->sides;
	uint64_t size = eb_size_of(sides[1]);

	if (!sides[0] || eb_size_of(sides[0]) != size)
		return 0;
	if (eb_same_bytes(&sides[0]->root, &sides[1]->root))
		return 1;
	if (eb_is_bundle(sides[1]))
		return 0;

	EB_AUTO(eb_reader_close)
	struct eb_reader *old =
		eb_reader_new(file->store->io, &file->name, sides[0], file->history.revision);
	EB_AUTO(eb_reader_close)
	struct eb_reader *next =
		eb_reader_new(file->store->io, &file->name, sides[1], file->history.revision);
	EB_AUTO_FREE uint8_t *blocks = eb_alloc(2, BLOCK);

	for (uint64_t at = 0; at < size; at += BLOCK) {
		ssize_t got = eb_reader_read(file->ctx, old, blocks, BLOCK, at, err);

		if (got >= 0)
			got = eb_reader_read(file->ctx, next, blocks + BLOCK, BLOCK, at, err);
		if (got < 0 || memcmp(blocks, blocks + BLOCK, (size_t)got) != 0)
			return (int)EB_MIN(got, 0);
	}
	return 1;
}

static int compare_states(const struct comparison *comparison, bool values, struct eb_error *err)
{
	EB_CLEANUP(eb_loaded_state_clear) struct eb_loaded_state old = { 0 };
	EB_CLEANUP(eb_loaded_state_clear) struct eb_loaded_state next = { 0 };
	int r = eb_state_load(&comparison->file, comparison->sides[0], &old, err);

	if (r == 0 && old.usable)
		r = eb_state_load(&comparison->file, comparison->sides[1], &next, err);
	if (r < 0 || !next.usable)
		return r;
	eb_json_text(comparison->diff, "kind", "state");
	eb_states_diff(&old.instances, &next.instances, values, comparison->diff);
	return 0;
}

static int compare_texts(const struct comparison *comparison, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf text = { 0 };
	int r = eb_generations_diff(&comparison->file, comparison->path, comparison->sides, &text,
				    err);

	if (r <= 0)
		return r;
	eb_json_text(comparison->diff, "kind", "text");
	eb_json_text(comparison->diff, "text", eb_buf_text(&text));
	return 0;
}

static void describe(const struct comparison *comparison, bool equal)
{
	const struct eb_generation *const *sides = comparison->sides;
	json_t *diff = comparison->diff;

	eb_json_text(diff, "path", comparison->path);
	json_object_set_new(diff, "from",
			    sides[0] ? json_integer((json_int_t)sides[0]->number) : json_null());
	eb_json_number(diff, "to", sides[1]->number);
	eb_json_bool(diff, "equal", equal);
	eb_json_text(diff, "kind", "other");
	for (size_t i = 0; i < EB_COUNT(eb_diff_lists); i++)
		eb_json_array(diff, eb_diff_lists[i].field);
}

static int compare(struct comparison *comparison, bool values, struct eb_error *err)
{
	const struct eb_generation *const *sides = comparison->sides;
	int equal = are_equal(comparison, err);

	if (equal < 0)
		return equal;
	describe(comparison, equal);
	if (eb_is_bundle(sides[1]) && (!sides[0] || eb_is_bundle(sides[0])))
		return eb_bundles_diff(&comparison->file, sides[0], sides[1], values,
				       comparison->diff, err);
	if (eb_is_bundle(sides[1]) || (sides[0] && eb_is_bundle(sides[0])))
		return 0;
	/* A state is never shown as text, where nothing would be masked. */
	if (eb_is_state(&sides[1]->state) || (sides[0] && eb_is_state(&sides[0]->state)))
		return compare_states(comparison, values, err);
	return values && !equal ? compare_texts(comparison, err) : 0;
}

int eb_diff(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_diff_request *request,
	    json_t **diff, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_path_tidy(request->path);
	json_auto_t *result = eb_must(json_object());
	struct comparison comparison = { .path = path, .diff = result };
	int r = eb_file_history_read(ctx, store, request->path, &comparison.file, err);

	if (r == 0)
		r = choose_sides(&comparison, request, err);
	if (r == 0)
		r = compare(&comparison, request->values, err);
	eb_file_history_clear(&comparison.file);
	if (r == 0)
		*diff = EB_TAKE(result);
	return r;
}

char *eb_diff_value_text(const json_t *value)
{
	const json_t *before = json_object_get(value, "before");
	const json_t *after = json_object_get(value, "after");
	EB_AUTO_FREE char *old = before ? eb_json_dump(before, 0) : NULL;
	EB_AUTO_FREE char *next = after ? eb_json_dump(after, 0) : NULL;

	if (json_is_true(json_object_get(value, "sensitive")))
		return eb_strdup("(sensitive)");
	return old ? eb_format("%s -> %s", old, next ? next : "(none)") : EB_TAKE(next);
}

const char *eb_diff_verdict(const json_t *diff)
{
	const char *kind = json_string_value(json_object_get(diff, "kind"));

	for (size_t i = 0; i < EB_COUNT(eb_diff_lists); i++)
		if (json_array_size(json_object_get(diff, eb_diff_lists[i].field)) > 0)
			return NULL;
	if (json_is_true(json_object_get(diff, "equal")))
		return "The generations are equal.";
	if (strcmp(kind, "state") == 0)
		return "No resource or output changed.";
	return strcmp(kind, "text") == 0 ? NULL : "The generations differ.";
}
