/* tag.h - name a generation, which then never expires. Locks do not stand in the way. */
#pragma once
#include "store/txn/mutate.h"

/* Generation 0 is the newest. -EEXIST if another has the tag, unless `move` is set. */
int eb_tag_add(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	       const char *tag, uint64_t number, bool move, struct eb_error *err);

int eb_tag_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  const char *tag, struct eb_error *err);
