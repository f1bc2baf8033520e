/* quota.h - measure how full the cluster is. Safe from any thread. */
#pragma once
#include "store/space/space.h"

#define EB_DEFAULT_QUOTA (2 * (uint64_t)EB_GIB)

/* Normally one Status call: what was learned of the members serves for a minute, also for this
 * user's other processes. `thorough` asks them all again. */
int eb_quota_read(const struct eb_ctx *ctx, struct eb_space *space, bool thorough,
		  struct eb_quota_status *quota, struct eb_error *err);

/* Whether a small record can be put without raising the alarm. False if etcd does not answer. */
bool eb_quota_fits_record(const struct eb_ctx *ctx, struct eb_space *space);

/* Whether a save would fit, and so upkeep that takes more than a small record. */
bool eb_quota_has_headroom(const struct eb_ctx *ctx, struct eb_space *space);
