/* lock_table.h - the locks that this mount's processes hold. Pure bookkeeping with no mutex of its
 * own: etcd decides who gets a lock, and this remembers what it granted.
 */
#pragma once
#include <sys/types.h>

#include "store/format/lock_record.h"

#define EB_LOCK_END ((uint64_t)INT64_MAX) /* the last byte of a lock "to the end of the file" */

struct eb_handle;

struct eb_lock_request {
	enum eb_lock_kind kind;
	uint64_t owner; /* the kernel's: a process for fcntl, an open file for OFD and flock */
	struct eb_lock_range range;
	bool unlock;
};

/* Changes a lock's ranges as fcntl(2) would: they stay in order, split and merge.
 * -ENOLCK past EB_LOCK_RANGES_MAX, with nothing changed. */
int eb_ranges_apply(struct eb_lock *lock, const struct eb_lock_request *request);

/* Whether the lock has every byte of the range, and exclusively if the range is. */
bool eb_ranges_cover(const struct eb_lock *lock, const struct eb_lock_range *range);

bool eb_ranges_exclusive(const struct eb_lock *lock);

/* Whether the request ends the lock's exclusive hold on any byte. */
bool eb_ranges_yield(const struct eb_lock *lock, const struct eb_lock_request *request);

/* All that one owner holds of one kind on one name. */
struct eb_holder {
	struct eb_holder *next;
	uint64_t owner;
	struct eb_lock lock;
	struct eb_handle *handle;   /* it came through this one, and ends with it at the latest */
	const struct eb_name *name; /* that handle's file's, which follows renames */
	pid_t opener; /* of that handle: `flock 9` locks for the shell that opened descriptor 9 */
	bool releasing;
	bool overtaken; /* it is known to have left the name: expired, broken, or renamed away */
};

/* All zeros is empty. */
struct eb_lock_table {
	struct eb_holder *first;
};

/* Copies `model`, and takes over its lock. */
struct eb_holder *eb_lock_table_add(struct eb_lock_table *table, const struct eb_holder *model);
void eb_lock_table_remove(struct eb_lock_table *table, struct eb_holder *holder);

struct eb_holder *eb_lock_table_find(const struct eb_lock_table *table, const struct eb_name *name,
				     enum eb_lock_kind kind, uint64_t owner);
struct eb_holder *eb_lock_table_through(const struct eb_lock_table *table,
					const struct eb_handle *handle);

/* Another holder on the name that stands in the way of `wanted`, and is not overtaken. */
struct eb_holder *eb_lock_table_blocker(const struct eb_lock_table *table,
					const struct eb_name *name, const struct eb_lock *wanted);
