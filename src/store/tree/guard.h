/* guard.h - keep empty and cut-off bytes from replacing a state. */
#pragma once
#include "store/txn/name_state.h"

enum eb_guard {
	EB_GUARD_STATES,
	EB_GUARD_CONTENT, /* also, an empty file replaces no file that has bytes */
	EB_GUARD_NOTHING,
};

/* A generation, and the name that retains it; NULL if it is yet to be published. */
struct eb_guarded {
	const struct eb_generation *generation;
	const struct eb_name_state *name;
};

/* Its record, or else what its bytes show. Damaged bytes leave it EB_STATE_UNKNOWN. */
int eb_state_info_of(const struct eb_mutation *mutation, struct eb_guarded file,
		     struct eb_state_info *info, struct eb_error *err);

/* EB_E_NOT_WHOLE, or 0. Reads bytes only of a generation with no record, and only if the answer
 * depends on it. `replaced` may be all zeros. */
int eb_require_whole(const struct eb_mutation *mutation, enum eb_guard guard,
		     struct eb_guarded arriving, struct eb_guarded replaced, struct eb_error *err);
