/* selector.h - Kubernetes' label selectors: requirements with commas between them, all to be met.
 *
 *   k=v  k==v  k!=v  k in (a,b)  k notin (a,b)  k  !k
 *
 * As there, != and notin also match where the label is missing, and no requirement matches all.
 */
#pragma once
#include "store/format/types.h"

#define EB_SELECTOR_MAX 4096

struct eb_requirement {
	char *key;
	bool negated;
	char **values; /* none: the label has only to exist */
	size_t value_count;
};

struct eb_selector {
	struct eb_requirement *items;
	size_t count;
};

/* -EINVAL says what was expected, and where; the selector is then empty. */
int eb_selector_parse(const char *text, struct eb_selector *selector, struct eb_error *err);
bool eb_selector_matches(const struct eb_selector *selector, const struct eb_pairs *labels);
void eb_selector_clear(struct eb_selector *selector);
