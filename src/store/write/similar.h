/* similar.h - find the generation that some new bytes were most likely edited from.
 *
 * Usually it is the name's own. But many tools write a temporary and rename it over their target,
 * so a new name looks at its neighbours too.
 */
#pragma once
#include "store/read/reader.h"

/* `size` is how much is known of the new bytes so far. *base is NULL if nothing fits. */
int eb_find_similar(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_name *name,
		    const struct eb_sketch *sketch, uint64_t size, struct eb_reader **base,
		    struct eb_error *err);
