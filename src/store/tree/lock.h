/* lock.h - cluster-wide locks on a name, which need not exist. Nothing here waits for a holder:
 * to wait, try again when watch.h reports a change to the name's locks. */
#pragma once
#include "store/store.h"

#define EB_LOCK_ID_MAX 128
#define EB_LOCK_RANGES_MAX 4096
#define EB_LOCK_INFO_MAX (16 * EB_KIB)
#define EB_LOCK_HOLDERS_MAX 48 /* on two names that a rename joins, for one transaction */

/* Locks of different kinds do not meet, as on Linux. The numbers are part of the stored format. */
enum eb_lock_kind {
	EB_LOCK_RANGES = 1, /* fcntl and OFD */
	EB_LOCK_FLOCK = 2,
	EB_LOCK_TOTAL = 3, /* excludes every other lock of any kind. It has no lease, so it stays
			    * until someone releases it. */
};

struct eb_lock_range {
	uint64_t first;
	uint64_t last; /* inclusive */
	bool exclusive;
};

/* All that one owner holds on one name. */
struct eb_lock {
	struct eb_name name;
	char id[EB_LOCK_ID_MAX + 1]; /* never use one again once its lock is gone */
	enum eb_lock_kind kind;
	struct eb_lock_range *ranges;
	size_t range_count;
	char host[65];
	char process[65];
	uint32_t pid;
	int64_t since_ns;
	char *info; /* the holder's own words, or NULL */
};

struct eb_locks {
	struct eb_lock *items;
	size_t count;
};

/* A lock with a random id, this host's name, the current time and no ranges. */
struct eb_lock eb_lock_new(const struct eb_name *name, enum eb_lock_kind kind);
void eb_lock_copy(struct eb_lock *to, const struct eb_lock *from);
void eb_lock_clear(struct eb_lock *lock);
void eb_locks_clear(struct eb_locks *locks);

/* The range of `held` that stands in the way of `wanted`, or NULL. */
const struct eb_lock_range *eb_lock_conflict(const struct eb_lock *held,
					     const struct eb_lock *wanted);

/* Takes a lock, with at least one range. EB_E_LOCKED with the holder in `blocker`, which may be
 * NULL. Taking an id that is held on the name already replaces its ranges. A lookup after this sees
 * every save of the last holder. */
int eb_lock_take(struct eb_store *store, const struct eb_lock *lock, struct eb_lock *blocker,
		 struct eb_error *err);

/* The same for a lock that the caller believes it holds: -ENOLCK if it has expired or was broken.
 * If a rename took the lock along, it is changed there, and lock->name is updated. */
int eb_lock_change(struct eb_store *store, struct eb_lock *lock, struct eb_lock *blocker,
		   struct eb_error *err);

/* Releases or breaks the lock with this id on this name; -ENOENT if there is none. Puts nothing,
 * so it works under etcd's space alarm. */
int eb_lock_break(struct eb_store *store, const struct eb_name *name, const char *id,
		  struct eb_error *err);

/* The same for the holder: it follows a rename, gives -ENOLCK if the lock was gone, and keeps
 * trying in the background if etcd cannot be reached, as our lease would keep the lock alive. */
int eb_lock_release(struct eb_store *store, const struct eb_lock *lock, struct eb_error *err);

/* The locks on a name, or with NULL all of the namespace's. */
int eb_locks_list(struct eb_store *store, const struct eb_name *name, struct eb_locks *locks,
		  struct eb_error *err);
