/* remove.h - remove a bundle and all that is in it, at one moment. */
#pragma once
#include "store/tree/unlink.h"

/* As eb_unlink(), and knows EB_REMOVE_BUNDLE. */
int eb_unlink_whole(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_unlink *request,
		    struct eb_entry *out, struct eb_error *err);
