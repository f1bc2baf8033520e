/* admission.h - keep clear of etcd's quota, and of the namespace's limit. Safe from any thread. */
#pragma once
#include "store/space/space.h"

/* Admits this many more bytes of chunks, and counts them. Waits to honour the write
 * rate, or while etcd's size catches up. -ENOSPC says what frees space. Nearly always answers from
 * memory. */
int eb_space_admit(const struct eb_ctx *ctx, struct eb_space *space, size_t bytes,
		   struct eb_error *err);

/* The same for records. They count against neither the rate nor the namespace's limit, and may use
 * most of the reserve, so that a rollback works where a save is refused. */
int eb_space_admit_records(const struct eb_ctx *ctx, struct eb_space *space, size_t bytes,
			   enum eb_priority priority, struct eb_error *err);

/* -ENOSPC if any save is sure to be refused. Gives no other error, and does not wait for an etcd
 * that is unreachable. */
int eb_space_precheck(const struct eb_ctx *ctx, struct eb_space *space, struct eb_error *err);

/* How many bytes of chunks were last known to be within the namespace's limit. From memory. */
uint64_t eb_space_known_room(struct eb_space *space);

/* Answers as eb_space_admit() would, but counts nothing. */
int eb_space_require(const struct eb_ctx *ctx, struct eb_space *space, size_t bytes,
		     struct eb_error *err);

/* Returns true if the next write would have to look at etcd. Then look ahead, on another thread. */
bool eb_space_begin_look_ahead(struct eb_space *space);
void eb_space_look_ahead(const struct eb_ctx *ctx, struct eb_space *space);
