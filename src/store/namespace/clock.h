/* clock.h - the clock by which a namespace's history expires. clock_record.h has the idea. */
#pragma once
#include "etcd/client.h"
#include "store/format/clock_record.h"
#include "store/format/keys.h"

/* Reads the clock and advances it to now. If `tick` is set, tries to store that: only from a stored
 * tick on do the changes before it grow older. Clear the clock either way. */
int eb_clock_read(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_keyspace *keys,
		  bool tick, struct eb_clock *clock, struct eb_error *err);

/* Stores a tick if etcd takes it. */
void eb_clock_tick(const struct eb_ctx *ctx, struct eb_etcd *etcd, const struct eb_keyspace *keys);
