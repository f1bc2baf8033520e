/* lock.h - cluster-wide locks on a name, which need not exist. Nothing here waits for a holder:
 * to wait, try again when watch.h reports a change to the name's locks. */
#pragma once
#include "store/format/lock_record.h"
#include "store/txn/mutate.h"

/* Takes a lock, with at least one range. EB_E_LOCKED with the holder in `blocker`, which may be
 * NULL. Taking an id that is held on the name already replaces its ranges. A lookup after this sees
 * every save of the last holder. */
int eb_lock_take(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_lock *lock,
		 struct eb_lock *blocker, struct eb_error *err);

/* The same for a lock that the caller believes it holds: -ENOLCK if it has expired or was broken.
 * If a rename took the lock along, it is changed there, and lock->name is updated. */
int eb_lock_change(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_lock *lock,
		   struct eb_lock *blocker, struct eb_error *err);

/* Breaks the lock with this id on this name; -ENOENT if there is none. The name's history notes
 * the author, which may be NULL. It works under etcd's space alarm. */
int eb_lock_break(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  const char *id, const char *author, struct eb_error *err);

/* The same for the holder: it gives -ENOLCK if the lock was gone, and keeps trying in the
 * background if etcd cannot be reached, as our lease would keep the lock alive. It follows a
 * rename, unless the lock is total. */
int eb_lock_release(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_lock *lock,
		    struct eb_error *err);

/* The locks on a name, or with NULL all of the namespace's. */
int eb_locks_list(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  struct eb_locks *locks, struct eb_error *err);
