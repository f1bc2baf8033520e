/* inherit.h - keep histories with their paths when one directory takes the place of another. */
#pragma once
#include "store/txn/mutate.h"

/* Each file under `heir` goes on with the history of its namesake under `predecessor`, as if it had
 * been renamed over that. After an exchange the namesake does likewise. Otherwise a file that has a
 * history of its own keeps it.
 *
 * Takes a transaction for each name. A failure is logged, and leaves the remaining histories with
 * their directories. */
void eb_inherit_histories(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t predecessor,
			  uint64_t heir, bool exchange);
