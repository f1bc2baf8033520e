/* path.h - the way from a directory up to the root. */
#pragma once
#include "store/internal.h"

/* No chain of directories is longer, so one that is has a cycle. */
#define EB_DEPTH_MAX (EB_PATH_MAX / 2)

/* Where a directory is. -ENOENT if it has been removed. */
int eb_place_read(struct eb_store *store, uint64_t directory, struct eb_name *place,
		  struct eb_error *err);

int eb_too_deep(struct eb_error *err);
