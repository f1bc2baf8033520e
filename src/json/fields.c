#include "json/fields.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

void eb_json_text(json_t *object, const char *key, const char *text)
{
	json_t *string = text ? json_string(text) : json_null();

	if (string || !text) {
		json_object_set_new(object, key, string);
		return;
	}

	size_t size = strlen(text);
	EB_AUTO_FREE char *escaped = eb_escape(text);
	EB_AUTO_FREE char *hex_key = eb_format("%s_hex", key);
	EB_AUTO_FREE char *hex = eb_alloc(size + 1, 2);

	eb_hex_encode(text, size, hex);
	json_object_set_new(object, key, json_string(escaped));
	json_object_set_new(object, hex_key, json_string(hex));
}

void eb_json_number(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key,
			    json_integer((json_int_t)EB_MIN(value, (uint64_t)INT64_MAX)));
}

void eb_json_bool(json_t *object, const char *key, bool value)
{
	json_object_set_new(object, key, json_boolean(value));
}

void eb_json_time(json_t *object, const char *key, int64_t wall_ns)
{
	struct eb_short_text time = eb_text_time(wall_ns);

	eb_json_text(object, key, wall_ns ? time.text : NULL);
}

void eb_json_id(json_t *object, const char *key, uint64_t id)
{
	json_object_set_new(object, key, json_sprintf("%016" PRIx64, id));
}

json_t *eb_json_append(json_t *array)
{
	json_t *object = eb_must(json_object());

	json_array_append_new(array, object);
	return object;
}

json_t *eb_json_array(json_t *object, const char *key)
{
	json_object_set_new(object, key, json_array());
	return json_object_get(object, key);
}

json_t *eb_json_object(json_t *object, const char *key, bool present)
{
	json_object_set_new(object, key, present ? json_object() : json_null());
	return present ? json_object_get(object, key) : NULL;
}

char *eb_json_dump(const json_t *value, size_t flags)
{
	EB_AUTO_FREE char *json =
		eb_must(json_dumps(value, flags | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));

	return eb_escape_json(json);
}
