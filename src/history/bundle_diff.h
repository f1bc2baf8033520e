/* bundle_diff.h - which names differ between two generations of a bundle. */
#pragma once
#include "history/content.h"

/* Fills in a diff's three lists; with `values`, also the `text` of the files. `before` may be NULL.
 */
int eb_bundles_diff(const struct eb_file_history *file, const struct eb_generation *before,
		    const struct eb_generation *after, bool values, json_t *diff,
		    struct eb_error *err);
