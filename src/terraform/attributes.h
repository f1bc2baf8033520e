/* attributes.h - where two versions of one instance differ. */
#pragma once
#include "terraform/instances.h"

struct eb_difference {
	const char *path; /* "tags.Name", "ports[0]"; empty for the whole of an output */
	struct eb_span before;
	struct eb_span after;
	bool sensitive;
};

/* Returns whether to go on. */
typedef bool eb_difference_visitor(const struct eb_difference *difference, void *context);

/* Either instance may be NULL, and then each attribute of the other is a difference. Spacing, the
 * order of keys and the spelling of escapes make none. False if the visitor ended it; a NULL
 * visitor ends it at the first difference. */
bool eb_attributes_compare(const struct eb_instance *before, const struct eb_instance *after,
			   eb_difference_visitor *visit, void *context);
