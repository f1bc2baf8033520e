/* history.h - the generations that a name retains. */
#pragma once
#include "store/tree/publish.h"

/* All that the name retains, up to EB_KEEP_MAX generations; -ENOENT if that is none. */
int eb_history_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		    struct eb_history *history, struct eb_error *err);

/* Each name in a directory that has a history record, removed names and directories too, without
 * its older generations. An unreadable record shows as an empty history. */
typedef int eb_history_visitor(const struct eb_name *name, const struct eb_history *history,
			       void *context, struct eb_error *err);
int eb_history_each(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		    eb_history_visitor *visit, void *context, struct eb_error *err);

/* Makes a new generation with the bytes of an old one; sends no chunk. Brings back a removed
 * file, if its directory exists. `out` may be NULL. */
int eb_rollback_exactly(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_save *save,
			uint64_t number, struct eb_entry *out, struct eb_error *err);

/* The mode and owner that a file gets along with an old generation's bytes. */
struct eb_attributes eb_rollback_attributes(const struct eb_name_state *state,
					    const struct eb_generation *old);
