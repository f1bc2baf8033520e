/* fence.h - make a change only under the caller's own locks, and past nobody else's. */
#pragma once
#include "store/txn/name_state.h"

/* The fence's own locks may be on either state; `other` may be NULL. The locks that the process has
 * inherited count as its own, and must be held too. */
int eb_require_fence(struct eb_mutation *mutation, const struct eb_name_state *state,
		     const struct eb_name_state *other, const struct eb_lock_fence *fence,
		     struct eb_error *err);

/* For eb_mutate(), if a planner has required no fence. */
int eb_require_inherited_locks(struct eb_mutation *mutation, struct eb_error *err);

/* `fence` may be NULL. */
bool eb_is_own_lock(struct eb_namespace *ns, const struct eb_lock_fence *fence, const char *id);

/* A copy of the id of the last lock that the process has inherited here, or NULL. */
char *eb_last_inherited_lock(struct eb_namespace *ns);

/* The value of EB_LOCKS_VARIABLE for a child that is to inherit this lock too. Free it. */
char *eb_locks_bequeath(struct eb_namespace *ns, const char *id);
