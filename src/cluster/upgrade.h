/* upgrade.h - which versions of etcd may run on a cluster's data.
 *
 * etcd moves up one minor version at a time, and never down. It also replays its log from the last
 * snapshot, and may not understand what the version before the last wrote there: 3.7 panics on the
 * entries of 3.5. So members take a snapshot when they first run a minor version, and only then is
 * that version recorded.
 */
#pragma once
#include "cluster/plan.h"

/* Refuses a version that cannot follow the recorded one, and changes nothing. Returns 1 if the
 * members have yet to take their snapshot under it. */
int eb_upgrade_check(const struct eb_plan *plan, const char *version, struct eb_error *err);

/* Once every member is healthy under the version, and has that snapshot. */
int eb_upgrade_record(const struct eb_plan *plan, const char *version, struct eb_error *err);
