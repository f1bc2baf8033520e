/* copies.h - providers copy a secret to other attributes without its mark. This finds such copies
 * by comparing them with the values that are marked. */
#pragma once
#include "base/map.h"
#include "terraform/instances.h"

/* Borrows from the states. All zeros is empty. */
struct eb_marked_values {
	struct eb_map scalars; /* a set */
	struct eb_map keys;    /* a set, of those within marked values */
	struct eb_map starts;  /* of longer strings -> a struct eb_buf of their spans */
};

void eb_marked_values_add(struct eb_marked_values *marked, const struct eb_instances *instances);
void eb_marked_values_clear(struct eb_marked_values *marked);

/* Whether any part of the value is a marked one, or has one inside a string. */
bool eb_holds_marked(const struct eb_marked_values *marked, struct eb_span value);

/* How much of an attribute's path comes before the first key of a marked value. */
size_t eb_unmarked_length(const struct eb_marked_values *marked, const char *path);
