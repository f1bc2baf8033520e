#include "store/format/keys.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "store/format/settings.h"

#define NUMBER_DIGITS 16

int eb_keyspace_make(const char *prefix, const char *name, struct eb_keyspace *keys,
		     struct eb_error *err)
{
	prefix = prefix ? prefix : EB_DEFAULT_PREFIX;
	name = name ? name : EB_DEFAULT_NAMESPACE;

	size_t size = strlen(prefix);

	while (size > 0 && prefix[size - 1] == '/')
		size--;
	if (size == 0 || size > EB_PREFIX_MAX)
		return eb_error_set(err, -EINVAL,
				    "the key prefix must have 1 to %d bytes besides a final slash, "
				    "such as " EB_DEFAULT_PREFIX,
				    EB_PREFIX_MAX);

	int r = name[0] ? eb_namespace_check_name(name, err) : 0;

	if (r < 0)
		return r;
	keys->coding = (struct eb_coding){ 0 };
	keys->root_size = (size_t)snprintf(keys->root, sizeof(keys->root), "%.*s/%s%s", (int)size,
					   prefix, name, name[0] ? "/" : "");
	return 0;
}

static struct eb_key join(const struct eb_keyspace *keys, const char *area, const char *first,
			  const char *second, const char *end)
{
	struct eb_key key;

	snprintf(key.text, sizeof(key.text), "%s%s%s%s%s", keys->root, area, first, second, end);
	return key;
}

static struct eb_short_text number_text(uint64_t number, const char *end)
{
	struct eb_short_text digits;

	snprintf(digits.text, sizeof(digits.text), "%016" PRIx64 "%s", number, end);
	return digits;
}

struct eb_key eb_key(const struct eb_keyspace *keys, const char *area)
{
	return join(keys, area, "", "", "");
}

struct eb_key eb_key_number(const struct eb_keyspace *keys, const char *area, uint64_t number)
{
	return join(keys, area, number_text(number, "").text, "", "");
}

struct eb_key eb_key_chunk(const struct eb_keyspace *keys, const char *area, const struct eb_id *id)
{
	return join(keys, area, eb_id_text(id).text, "", "");
}

struct eb_key eb_key_name(const struct eb_keyspace *keys, const char *area,
			  const struct eb_name *name)
{
	return join(keys, area, number_text(name->directory, "/").text, name->text, "");
}

struct eb_key eb_key_generation(const struct eb_keyspace *keys, uint64_t history, uint64_t number)
{
	return join(keys, EB_AREA_GENERATION, number_text(history, "/").text,
		    number_text(number, "").text, "");
}

struct eb_key eb_key_name_hash(const struct eb_keyspace *keys, const char *area,
			       const struct eb_name *name)
{
	struct eb_key relative = eb_key_name(&(struct eb_keyspace){ 0 }, "", name);
	struct eb_id hash = eb_id_of(NULL, EB_CHUNK_DATA, eb_span_text(relative.text));
	struct eb_id_text digits = eb_id_text(&hash);

	digits.text[NUMBER_DIGITS] = '\0';
	return join(keys, area, digits.text, "", "");
}

struct eb_key eb_key_in_directory(const struct eb_keyspace *keys, const char *area,
				  uint64_t directory)
{
	return join(keys, area, number_text(directory, "/").text, "", "");
}

struct eb_key eb_key_under_name(const struct eb_keyspace *keys, const char *area,
				const struct eb_name *name)
{
	return join(keys, area, number_text(name->directory, "/").text, name->text, "/");
}

const char *eb_key_within(const struct eb_keyspace *keys, const char *area, const char *key)
{
	size_t size = strlen(area);

	if (strncmp(key, keys->root, keys->root_size) != 0 ||
	    strncmp(key + keys->root_size, area, size) != 0)
		return NULL;
	return key + keys->root_size + size;
}

/* Returns what follows the digits, or NULL. */
static const char *parse_digits(const char *text, uint64_t *number)
{
	if (!text || strspn(text, "0123456789abcdef") != NUMBER_DIGITS)
		return NULL;
	*number = strtoull(text, NULL, 16);
	return text + NUMBER_DIGITS;
}

bool eb_key_parse_number(const char *text, uint64_t *number)
{
	text = parse_digits(text, number);
	return text && *text == '\0';
}

bool eb_key_parse_name(const char *text, struct eb_name *name, const char **rest)
{
	char part[EB_NAME_MAX + 1] = { 0 };
	uint64_t directory = 0;

	text = parse_digits(text, &directory);
	if (!text || *text++ != '/')
		return false;

	size_t size = strcspn(text, "/");

	if (size > EB_NAME_MAX || (text[size] && !rest))
		return false;
	if (rest)
		*rest = text[size] ? text + size + 1 : NULL;
	if (directory == 0) {
		*name = (struct eb_name){ 0 };
		return size == 0;
	}
	memcpy(part, text, size);
	return eb_name_make(directory, part, name, NULL) == 0;
}

bool eb_key_parse_generation(const char *text, uint64_t *history, uint64_t *number)
{
	text = parse_digits(text, history);
	return text && *text == '/' && eb_key_parse_number(text + 1, number);
}
