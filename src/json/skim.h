/* skim.h - walk JSON where it lies. Parsing a large state would take ten times its size in memory.
 *
 * A value is a span with no space around it, and is empty if it is missing. Only what is walked is
 * checked, and only so far that a walk stays within its span.
 */
#pragma once
#include "base/buf.h"
#include "json/fields.h"

struct eb_json_walk {
	const uint8_t *at;
	const uint8_t *end;
	bool in_object;
	bool failed;
	struct eb_span key; /* with its quotes */
	struct eb_span value;
};

/* The document's value: without a byte order mark, or the space around it. */
struct eb_span eb_json_root(struct eb_span text);

bool eb_json_is_object(struct eb_span value);
bool eb_json_is_array(struct eb_span value);
bool eb_json_is(struct eb_span value, const char *text);

/* Over an object's members or an array's elements. Any other value has none. */
struct eb_json_walk eb_json_walk(struct eb_span value);
bool eb_json_step(struct eb_json_walk *walk);

/* Finds several members in one pass. Names have their quotes. False if it is no sound object. */
bool eb_json_members(struct eb_span object, const char *const *names, struct eb_span *values,
		     size_t count);

/* NULL if it is missing or malformed. */
json_t *eb_json_parse(struct eb_span value);

/* A string's text, which the caller frees; NULL for any other value. */
char *eb_json_unquote(struct eb_span value);
