/* state_diff.h - what was added, changed and removed between two states. No I/O. */
#pragma once
#include "terraform/instances.h"

#define EB_DIFF_ATTRIBUTES_MAX 200 /* listed for one instance */

/* Of managed resources, as in Terraform's own summary. */
struct eb_change_counts {
	size_t added;
	size_t changed;
	size_t removed;
};

struct eb_change_counts eb_states_count(const struct eb_instances *before,
					const struct eb_instances *after);

/* Fills the arrays `added`, `changed` and `removed` of a diff; docs/cli.md has the fields. */
void eb_states_diff(const struct eb_instances *before, const struct eb_instances *after,
		    bool with_values, json_t *diff);
