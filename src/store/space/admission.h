/* admission.h - keep clear of etcd's quota, and of the namespace's limit. Safe from any thread. */
#pragma once
#include "store/space/usage.h"

struct eb_space;

/* Sends nothing. Freeing accepts NULL. */
struct eb_space *eb_space_new(struct eb_store *store);
void eb_space_free(struct eb_space *space);

/* Asks leave to send this many more bytes of chunks, and counts them. Waits to honour the write
 * rate, or while etcd's size catches up. -ENOSPC says what frees space. Nearly always answers from
 * memory. With 0 bytes it only tells whether a save is sure to be refused: it gives no other
 * error, and does not wait for the rate or for an etcd that is unreachable. */
int eb_space_admit(const struct eb_ctx *ctx, struct eb_store *store, size_t bytes,
		   struct eb_error *err);

/* The same for entries and histories. They count against neither the rate nor the namespace's
 * limit, and may use most of the reserve, so that a rollback works where a save is refused. */
int eb_space_admit_records(const struct eb_ctx *ctx, struct eb_store *store, size_t bytes,
			   struct eb_error *err);

/* Space was freed, so the next save must look again. */
void eb_space_forget(struct eb_store *store);

struct eb_capacity eb_space_capacity_of(const struct eb_room *room, uint64_t limit,
					uint64_t stored);
