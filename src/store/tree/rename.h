/* rename.h - move or exchange two names. names.h reconciles their holds. */
#pragma once
#include "store/txn/mutate.h"

enum eb_rename_flags {
	EB_RENAME_NO_REPLACE = 1 << 0,
	EB_RENAME_EXCHANGE = 1 << 1,
	EB_RENAME_MAY_RETURN = 1 << 2, /* as EB_REMOVE_MAY_RETURN, for the old name */
};

/* As eb_rename(). Sets *has_holds if holds have yet to follow the file. */
int eb_rename_entries(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *from,
		      const struct eb_name *to, unsigned flags, const struct eb_lock_fence *fence,
		      struct eb_entry *moved, struct eb_entry *returned, bool *has_holds,
		      struct eb_error *err);
