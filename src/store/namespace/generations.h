/* generations.h - read the older generations of a history, which have keys of their own. */
#pragma once
#include "store/namespace/namespace.h"

/* Appends the older generations to a history as its record has it, as of `revision`; 0 is now. One
 * that is unreadable is left out, and logged. */
int eb_generations_load(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t revision,
			struct eb_history *history, struct eb_error *err);

/* Appends generations that were gathered oldest first, and takes them over. */
void eb_generations_append(struct eb_history *history, struct eb_generation *older, size_t count);

/* Reads the older generation that has this number, and tells a revision at which it was retained.
 * -ENOENT, with no message, if there is none. */
int eb_generation_read(const struct eb_ctx *ctx, struct eb_namespace *ns,
		       const struct eb_history *history, uint64_t number,
		       struct eb_generation *generation, int64_t *revision, struct eb_error *err);
