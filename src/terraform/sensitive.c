#include "terraform/sensitive.h"

#include <string.h>

#define DEPTH_MAX 64

/* A member's marks are under ".KEY", and an element's under "#INDEX". NULL for any other step. */
static char *label_of(const json_t *step)
{
	const json_t *key = json_object_get(step, "value");

	if (json_is_object(key))
		key = json_object_get(key, "value");
	if (json_is_integer(key))
		return eb_format("#%" JSON_INTEGER_FORMAT, json_integer_value(key));
	return json_is_string(key) ? eb_format(".%s", json_string_value(key)) : NULL;
}

/* Takes over the marks, and returns them with the rest of the path added. */
static json_t *with_path(json_t *marks, const json_t *path, size_t depth)
{
	EB_AUTO_FREE char *label = label_of(json_array_get(path, depth));

	if (!label || json_is_true(marks) || depth == DEPTH_MAX) {
		json_decref(marks);
		return json_true();
	}
	marks = marks ? marks : eb_must(json_object());
	json_object_set_new(marks, label,
			    with_path(json_incref(json_object_get(marks, label)), path, depth + 1));
	return marks;
}

void eb_sensitive_add(json_t **marks, const struct eb_instance *instance)
{
	struct eb_span text = instance->sensitive;

	if (text.size == 0 || eb_json_is(text, "[]") || eb_json_is(text, "false") ||
	    eb_json_is(text, "null"))
		return;

	json_auto_t *paths = eb_json_parse(text);

	if (!json_is_array(paths))
		*marks = with_path(*marks, NULL, 0);
	for (size_t i = 0; i < json_array_size(paths); i++)
		*marks = with_path(*marks, json_array_get(paths, i), 0);
}

bool eb_sensitive_cover(const json_t *marks, struct eb_span value)
{
	char fitting = eb_json_is_object(value) ? '.' : '#';
	json_t *object = (json_t *)marks;

	if (!json_is_object(marks) || !(eb_json_is_object(value) || eb_json_is_array(value)))
		return marks != NULL;
	for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
		if (json_object_iter_key(at)[0] != fitting)
			return true;
	return false;
}

const json_t *eb_sensitive_within(const json_t *marks, const char *key, size_t index)
{
	if (!json_is_object(marks))
		return marks;

	EB_AUTO_FREE char *label = key ? eb_format(".%s", key) : eb_format("#%zu", index);

	return json_object_get(marks, label);
}

static bool is_type(struct eb_span value)
{
	return eb_json_is_array(value) || eb_json_is(value, "\"string\"") ||
	       eb_json_is(value, "\"number\"") || eb_json_is(value, "\"bool\"");
}

struct eb_span eb_unwrap_typed(struct eb_span value, const json_t **marks)
{
	struct eb_json_walk walk = eb_json_walk(value);
	struct eb_span inside = { 0 };
	bool typed = false;

	while (walk.in_object && eb_json_step(&walk)) {
		if (eb_json_is(walk.key, "\"value\""))
			inside = walk.value;
		else if (eb_json_is(walk.key, "\"type\"") && is_type(walk.value))
			typed = true;
		else
			return value;
	}
	if (!typed || inside.size == 0)
		return value;
	/* It may be an ordinary object of that shape, and then the mark is for all that is inside.
	 */
	if (json_object_get(*marks, ".value"))
		*marks = json_true();
	return inside;
}
