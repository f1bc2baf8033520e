/* fields.h - results as JSON, for the commands and the server. Field names are lower_snake_case. */
#pragma once
#include <jansson.h>
#include <stdint.h>

#include "base/memory.h"

/* EB_AUTO(json_decref) json_t *object = json_object(); */
EB_DEFINE_AUTO(json_t, json_decref)

/* NULL becomes null. JSON cannot hold bytes that are not UTF-8, so text with any is given in its
 * escaped form, and exactly in a second field, KEY_hex. */
void eb_json_text(json_t *object, const char *key, const char *text);

void eb_json_number(json_t *object, const char *key, uint64_t value);
void eb_json_bool(json_t *object, const char *key, bool value);

/* RFC 3339 in UTC; 0 becomes null. */
void eb_json_time(json_t *object, const char *key, int64_t wall_ns);

/* Sixteen hexadecimal digits, because many readers round numbers above 2^53. */
void eb_json_id(json_t *object, const char *key, uint64_t id);

/* Appends an empty object to an array, and lends it. */
json_t *eb_json_append(json_t *array);

/* Adds an empty array or object as a member, and lends it. An object that is not `present` is null,
 * and NULL is returned. */
json_t *eb_json_array(json_t *object, const char *key);
json_t *eb_json_object(json_t *object, const char *key, bool present);

/* Serialized, with every character escaped that a terminal would obey. The caller frees it. */
char *eb_json_dump(const json_t *value, size_t flags);
