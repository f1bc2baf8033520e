/* sensitive.h - which of an instance's values a state marks as sensitive.
 *
 * Marks are a tree in the shape of the value: NULL where nothing is marked, `true` where all is.
 * Where they do not fit the value, as for an element of a set, all of it counts as marked.
 */
#pragma once
#include "terraform/instances.h"

/* Adds an instance's marks to *marks, which starts as NULL and which the caller releases. */
void eb_sensitive_add(json_t **marks, const struct eb_instance *instance);

/* Whether the value must be treated as one secret, whose keys and length are secret too. */
bool eb_sensitive_cover(const json_t *marks, struct eb_span value);

/* Lends the marks of a member, or of an element if `key` is NULL. */
const json_t *eb_sensitive_within(const json_t *marks, const char *key, size_t index);

/* An attribute of no fixed type is stored as {"value": ..., "type": ...}. Gives what is inside. */
struct eb_span eb_unwrap_typed(struct eb_span value, const json_t **marks);
