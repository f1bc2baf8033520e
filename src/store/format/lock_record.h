/* lock_record.h - a lock on a name, and which locks exclude each other. */
#pragma once
#include "store/format/types.h"

#define EB_LOCK_ID_MAX 128
#define EB_LOCK_RANGES_MAX 4096
#define EB_LOCK_INFO_MAX (16 * EB_KIB)
#define EB_LOCK_HOLDERS_MAX 48 /* on two names that a rename joins, for one transaction */

/* Locks of different kinds do not meet, as on Linux. The numbers are part of the stored format. */
enum eb_lock_kind {
	EB_LOCK_RANGES = 1, /* fcntl and OFD */
	EB_LOCK_FLOCK = 2,
	EB_LOCK_TOTAL = 3,   /* excludes every other lock of any kind. It has no lease, so it stays
			      * until someone releases it. */
	EB_LOCK_COMMAND = 4, /* the same, with a lease */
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
	char operation[EB_OPERATION_MAX + 1];
	bool abandoned; /* not stored: it is released for a holder that has died */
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

/* What a generation remembers of the lock that it was saved under. */
uint64_t eb_lock_digest(const char *id);

/* The range of `held` that stands in the way of `wanted`, or NULL. */
const struct eb_lock_range *eb_lock_conflict(const struct eb_lock *held,
					     const struct eb_lock *wanted);
