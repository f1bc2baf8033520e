#include "json/skim.h"

#include <string.h>

static bool is_space(uint8_t byte)
{
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static const uint8_t *skip_space(const uint8_t *at, const uint8_t *end)
{
	while (at < end && is_space(*at))
		at++;
	return at;
}

/* These return what follows the value, or NULL if it does not end. */
static const uint8_t *skip_string(const uint8_t *start, const uint8_t *end)
{
	for (const uint8_t *at = start + 1; (at = memchr(at, '"', (size_t)(end - at))); at++) {
		size_t backslashes = 0;

		while (at[-1 - (ptrdiff_t)backslashes] == '\\')
			backslashes++;
		if (backslashes % 2 == 0)
			return at + 1;
	}
	return NULL;
}

static const uint8_t *skip_nested(const uint8_t *at, const uint8_t *end)
{
	static const bool matters[256] = { ['"'] = 1, ['{'] = 1, ['['] = 1, [']'] = 1, ['}'] = 1 };
	size_t depth = 0;

	do {
		while (at < end && !matters[*at])
			at++;
		if (at == end)
			return NULL;
		if (*at == '"') {
			at = skip_string(at, end);
		} else {
			depth = *at == '{' || *at == '[' ? depth + 1 : depth - 1;
			at++;
		}
	} while (at && depth > 0);
	return at;
}

static const uint8_t *skip_value(const uint8_t *start, const uint8_t *end)
{
	const uint8_t *at = start;

	if (at < end && (*at == '"' || *at == '{' || *at == '['))
		return skip_nested(at, end);
	while (at < end && *at != ',' && !is_space(*at))
		at++;
	return at > start ? at : NULL;
}

struct eb_span eb_json_root(struct eb_span text)
{
	if (text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0)
		text = eb_span_of(text.data + 3, text.size - 3);
	while (text.size > 0 && is_space(text.data[0]))
		text = eb_span_of(text.data + 1, text.size - 1);
	while (text.size > 0 && is_space(text.data[text.size - 1]))
		text.size--;
	return text;
}

bool eb_json_is_object(struct eb_span value)
{
	return value.size >= 2 && value.data[0] == '{' && value.data[value.size - 1] == '}';
}

bool eb_json_is_array(struct eb_span value)
{
	return value.size >= 2 && value.data[0] == '[' && value.data[value.size - 1] == ']';
}

bool eb_json_is(struct eb_span value, const char *text)
{
	return eb_span_equal(value, eb_span_text(text));
}

struct eb_json_walk eb_json_walk(struct eb_span value)
{
	if (!eb_json_is_object(value) && !eb_json_is_array(value))
		return (struct eb_json_walk){ 0 };
	return (struct eb_json_walk){ .at = value.data + 1,
				      .end = value.data + value.size - 1,
				      .in_object = eb_json_is_object(value) };
}

/* Takes a value and the separator after it. */
static bool take(struct eb_json_walk *walk, uint8_t separator, struct eb_span *value)
{
	const uint8_t *start = skip_space(walk->at, walk->end);
	const uint8_t *end = skip_value(start, walk->end);

	if (!end)
		return false;
	*value = eb_span_of(start, (size_t)(end - start));
	walk->at = skip_space(end, walk->end);
	return walk->at == walk->end ? separator == ',' : *walk->at++ == separator;
}

bool eb_json_step(struct eb_json_walk *walk)
{
	walk->value = (struct eb_span){ 0 };
	if (!walk->at || walk->failed || skip_space(walk->at, walk->end) == walk->end)
		return false;
	walk->failed =
		(walk->in_object && !(take(walk, ':', &walk->key) && walk->key.data[0] == '"')) ||
		!take(walk, ',', &walk->value);
	return !walk->failed;
}

bool eb_json_members(struct eb_span object, const char *const *names, struct eb_span *values,
		     size_t count)
{
	struct eb_json_walk walk = eb_json_walk(object);

	memset(values, 0, count * sizeof(*values));
	while (walk.in_object && eb_json_step(&walk))
		for (size_t i = 0; i < count; i++)
			if (eb_json_is(walk.key, names[i]))
				values[i] = walk.value;
	return walk.in_object && !walk.failed;
}

json_t *eb_json_parse(struct eb_span value)
{
	const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
	const char *text = (const char *)value.data;
	json_t *parsed = json_loadb(text, value.size, flags, NULL);

	/* Terraform's numbers have no upper bound. */
	return parsed ? parsed
		      : json_loadb(text, value.size, flags | JSON_DECODE_INT_AS_REAL, NULL);
}

char *eb_json_unquote(struct eb_span value)
{
	if (value.size < 2 || value.data[0] != '"')
		return NULL;
	if (!memchr(value.data, '\\', value.size))
		return eb_must(strndup((const char *)value.data + 1, value.size - 2));

	json_auto_t *parsed = eb_json_parse(value);

	return eb_strdup(json_string_value(parsed));
}
