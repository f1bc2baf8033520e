/* prefix.h - tell whether one generation only adds to the end of another. */
#pragma once
#include "store/read/reader.h"

/* Returns 1 if `longer` starts with all of `shorter`. Reads only the chunks that they do not share.
 */
int eb_reader_is_prefix(const struct eb_ctx *ctx, struct eb_reader *shorter,
			struct eb_reader *longer, struct eb_error *err);
