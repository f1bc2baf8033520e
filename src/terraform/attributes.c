#include "terraform/attributes.h"

#include <string.h>

#include "terraform/sensitive.h"

/* Each level walks its text again, so what lies deeper is compared as a whole. */
#define DEPTH_MAX 32
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct comparison {
	eb_difference_visitor *visit; /* NULL: stop at the first difference */
	void *context;
	struct eb_buf path;
	size_t depth;
};

struct member {
	char *key;
	struct eb_span value;
};

struct members {
	struct member *items;
	size_t count;
};

static void members_clear(struct members *members)
{
	for (size_t i = 0; i < members->count; i++)
		free(members->items[i].key);
	free(members->items);
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct member *)a)->key, ((const struct member *)b)->key);
}

static struct members members_of(struct eb_span object)
{
	struct members members = { 0 };

	for (struct eb_json_walk walk = eb_json_walk(object); eb_json_step(&walk);) {
		char *key = eb_json_unquote(walk.key);

		EB_PUSH(members.items, members.count,
			(struct member){ key ? key : eb_strdup(""), walk.value });
	}
	if (members.count > 0)
		qsort(members.items, members.count, sizeof(*members.items), by_key);
	return members;
}

static bool compare(struct comparison *comparison, struct eb_span before, struct eb_span after,
		    const json_t *marks);

/* Goes into a member, or an element if `key` is NULL. */
static bool descend(struct comparison *comparison, const char *key, size_t index,
		    struct eb_span before, struct eb_span after, const json_t *marks)
{
	struct eb_buf *path = &comparison->path;
	size_t size = path->size;

	if (eb_span_equal(before, after))
		return true;
	if (!key)
		eb_buf_printf(path, "[%zu]", index);
	else if (*key && !key[strspn(key, NAME_LETTERS)])
		eb_buf_printf(path, "%s%s", size ? "." : "", key);
	else
		eb_append_key(path, key);
	comparison->depth++;

	bool go_on = compare(comparison, before, after, eb_sensitive_within(marks, key, index));

	comparison->depth--;
	path->size = size;
	return go_on;
}

static bool compare_objects(struct comparison *comparison, struct eb_span before,
			    struct eb_span after, const json_t *marks)
{
	static const struct eb_span missing;
	EB_CLEANUP(members_clear) struct members old = members_of(before);
	EB_CLEANUP(members_clear) struct members next = members_of(after);
	bool go_on = true;

	for (size_t i = 0, k = 0; go_on && (i < old.count || k < next.count);) {
		int order = k == next.count ? -1 : 1;

		if (i < old.count && k < next.count)
			order = by_key(&old.items[i], &next.items[k]);
		go_on = descend(comparison, order <= 0 ? old.items[i].key : next.items[k].key, 0,
				order <= 0 ? old.items[i].value : missing,
				order >= 0 ? next.items[k].value : missing, marks);
		i += order <= 0;
		k += order >= 0;
	}
	return go_on;
}

static bool compare_arrays(struct comparison *comparison, struct eb_span before,
			   struct eb_span after, const json_t *marks)
{
	struct eb_json_walk old = eb_json_walk(before);
	struct eb_json_walk next = eb_json_walk(after);

	for (size_t i = 0;; i++) {
		bool has_old = eb_json_step(&old);

		if (!eb_json_step(&next) && !has_old)
			return true;
		if (!descend(comparison, NULL, i, old.value, next.value, marks))
			return false;
	}
}

/* A provider's upgrade adds attributes that are null, and changes nothing by that. */
static bool is_unset(struct eb_span value)
{
	return value.size == 0 || eb_json_is(value, "null");
}

static bool same_scalar(struct eb_span before, struct eb_span after)
{
	EB_AUTO_FREE char *old = eb_json_unquote(before);
	EB_AUTO_FREE char *next = old ? eb_json_unquote(after) : NULL;

	/* The text ends at a NUL, so a string with one counts as changed. */
	return eb_span_equal(before, after) ||
	       (next && strcmp(old, next) == 0 && !memmem(before.data, before.size, "\\u0000", 6) &&
		!memmem(after.data, after.size, "\\u0000", 6));
}

static bool same_value(struct eb_span before, struct eb_span after, size_t depth)
{
	struct comparison quiet = { .depth = depth };
	bool same = compare(&quiet, before, after, NULL);

	eb_buf_clear(&quiet.path);
	return same;
}

static bool compare(struct comparison *comparison, struct eb_span before, struct eb_span after,
		    const json_t *marks)
{
	if (comparison->depth > 0) {
		before = eb_unwrap_typed(before, &marks);
		after = eb_unwrap_typed(after, &marks);
	}

	bool may_descend = comparison->depth < DEPTH_MAX && !eb_sensitive_cover(marks, after);

	if (may_descend && eb_json_is_object(before) && eb_json_is_object(after))
		return compare_objects(comparison, before, after, marks);
	if (may_descend && eb_json_is_array(before) && eb_json_is_array(after))
		return compare_arrays(comparison, before, after, marks);
	if (marks ? same_value(before, after, comparison->depth) : same_scalar(before, after))
		return true;
	if (comparison->depth == 1 && is_unset(before) && is_unset(after))
		return true;

	struct eb_difference difference = { eb_buf_text(&comparison->path), before, after,
					    marks != NULL };

	return comparison->visit && comparison->visit(&difference, comparison->context);
}

static struct eb_span value_of(const struct eb_instance *instance, const struct eb_instance *other)
{
	if (instance)
		return instance->value;
	return eb_span_text(other->kind == EB_INSTANCE_OUTPUT ? "" : "{}");
}

bool eb_attributes_compare(const struct eb_instance *before, const struct eb_instance *after,
			   eb_difference_visitor *visit, void *context)
{
	struct comparison comparison = { .visit = visit, .context = context };
	struct eb_span old = value_of(before, after);
	struct eb_span next = value_of(after, before);
	json_auto_t *marks = NULL;

	if (before && after && !eb_span_equal(before->status, after->status) &&
	    !(visit &&
	      visit(&(struct eb_difference){ "(status)", before->status, after->status, false },
		    context)))
		return false;
	if (eb_span_equal(old, next))
		return true;
	if (before)
		eb_sensitive_add(&marks, before);
	if (after)
		eb_sensitive_add(&marks, after);

	bool finished = compare(&comparison, old, next, marks);

	eb_buf_clear(&comparison.path);
	return finished;
}
