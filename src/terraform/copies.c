#include "terraform/copies.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "terraform/sensitive.h"

#define DEPTH_MAX 64

/* Shorter ones turn up everywhere by chance. */
#define DIGITS_MIN 3
#define EMBEDDED_MIN 6

static struct eb_span unquoted(struct eb_span text)
{
	return text.size >= 2 ? eb_span_of(text.data + 1, text.size - 2) : text;
}

static void add_scalar(struct eb_marked_values *marked, struct eb_span value)
{
	bool is_string = value.size > 2 && value.data[0] == '"';
	bool is_number = value.size >= DIGITS_MIN && isdigit(value.data[value.size - 1]);

	if (!(is_string || is_number) || eb_map_has(&marked->scalars, value))
		return;
	eb_map_put(&marked->scalars, value, NULL);

	struct eb_span text = is_string ? unquoted(value) : value;
	struct eb_span start = eb_span_of(text.data, EMBEDDED_MIN);

	if (text.size < EMBEDDED_MIN)
		return;
	if (!eb_map_has(&marked->starts, start))
		eb_map_put(&marked->starts, start, EB_NEW(struct eb_buf));
	eb_buf_append(eb_map_get(&marked->starts, start), &text, sizeof(text));
}

static void gather(struct eb_marked_values *marked, struct eb_span value, const json_t *marks,
		   size_t depth)
{
	if (!marks || depth == DEPTH_MAX)
		return;
	value = eb_unwrap_typed(value, &marks);
	if (eb_sensitive_cover(marks, value))
		marks = json_true();
	add_scalar(marked, value);

	struct eb_json_walk walk = eb_json_walk(value);

	for (size_t i = 0; eb_json_step(&walk); i++) {
		EB_AUTO_FREE char *key = eb_json_unquote(walk.key);

		if (key && json_is_true(marks))
			eb_map_put(&marked->keys, eb_span_text(key), NULL);
		gather(marked, walk.value, eb_sensitive_within(marks, key, i), depth + 1);
	}
}

void eb_marked_values_add(struct eb_marked_values *marked, const struct eb_instances *instances)
{
	for (size_t i = 0; i < instances->count; i++) {
		json_auto_t *marks = NULL;

		eb_sensitive_add(&marks, &instances->items[i]);
		gather(marked, instances->items[i].value, marks, 0);
	}
}

static void free_spans(void *spans)
{
	eb_buf_clear(spans);
	free(spans);
}

void eb_marked_values_clear(struct eb_marked_values *marked)
{
	eb_map_clear(&marked->scalars);
	eb_map_clear(&marked->keys);
	eb_map_clear_with(&marked->starts, free_spans);
}

static bool embeds(const struct eb_marked_values *marked, struct eb_span text)
{
	for (size_t at = 0; marked->starts.count > 0 && at + EMBEDDED_MIN <= text.size; at++) {
		const struct eb_buf *spans =
			eb_map_get(&marked->starts, eb_span_of(text.data + at, EMBEDDED_MIN));

		for (size_t i = 0; spans && i < spans->size; i += sizeof(struct eb_span)) {
			struct eb_span secret;

			memcpy(&secret, spans->data + i, sizeof(secret));
			if (secret.size <= text.size - at &&
			    memcmp(text.data + at, secret.data, secret.size) == 0)
				return true;
		}
	}
	return false;
}

static bool holds(const struct eb_marked_values *marked, struct eb_span value, size_t depth)
{
	struct eb_json_walk walk = eb_json_walk(value);

	if (depth == DEPTH_MAX)
		return true;
	if (!walk.at)
		return eb_map_has(&marked->scalars, value) || embeds(marked, value);
	while (eb_json_step(&walk))
		if ((walk.in_object && eb_map_has(&marked->keys, unquoted(walk.key))) ||
		    holds(marked, walk.value, depth + 1))
			return true;
	return false;
}

bool eb_holds_marked(const struct eb_marked_values *marked, struct eb_span value)
{
	return marked->scalars.count + marked->keys.count > 0 && value.size > 0 &&
	       holds(marked, value, 0);
}

size_t eb_unmarked_length(const struct eb_marked_values *marked, const char *path)
{
	for (const char *step = strpbrk(path, ".["); step; step = strpbrk(step + 1, ".[")) {
		const char *end = eb_starts_with(step, "[\"") ? strstr(step + 2, "\"]") : NULL;
		EB_AUTO_FREE char *key =
			end ? eb_json_unquote(eb_span_of(step + 1, (size_t)(end - step)))
			    : eb_must(strndup(step + 1, strcspn(step + 1, ".[")));

		if (key && eb_map_has(&marked->keys, eb_span_text(key)))
			return (size_t)(step - path);
	}
	return strlen(path);
}
