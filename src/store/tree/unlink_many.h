/* unlink_many.h - remove the plain files among many names, a transaction for each few. */
#pragma once
#include "store/tree/unlink.h"

/* Removes those names of one directory that nothing locks, holds or makes special. It says which,
 * and leaves all others, and every failure but a lost etcd, for eb_remove() to deal with. */
int eb_unlink_many(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *names,
		   size_t count, bool purge, bool *removed, struct eb_error *err);
