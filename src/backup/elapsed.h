/* elapsed.h - a monotonic clock for schedules. etcd keeps it, so no host's clock affects it.
 *
 * A reading is whole seconds from an arbitrary start, and 0 where the namespace has no clock. An
 * election loses the time since the last stored tick.
 */
#pragma once
#include "store/store.h"

/* With `tick`, stores the reading if etcd has room and allows it. */
int64_t eb_elapsed_now(const struct eb_ctx *ctx, struct eb_store *store, bool tick);

/* -1 if the two readings cannot be compared. */
int64_t eb_elapsed_ms(int64_t then, int64_t now);
