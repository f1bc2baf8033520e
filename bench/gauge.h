/* gauge.h - what a step costs the network and etcd.
 *
 * A link counts trips, calls and the bytes on the wire. With none, bytes are those of gRPC's
 * messages by etcd's own count. That count, like the one of writes, includes other clients.
 */
#pragma once
#include "bench/trial.h"

struct eb_gauge {
	const struct eb_trial *trial;
	const struct eb_link *link;
	struct eb_cost before;
};

/* Waits for earlier traffic to end. */
struct eb_gauge eb_gauge_start(const struct eb_trial *trial);

/* The same for a peer that has a link of its own, or none, and nothing to do with etcd. */
struct eb_gauge eb_gauge_start_on(const struct eb_trial *trial, const struct eb_link *link);

/* Call it as soon as the step ends, since only the trips that were waited for count. The other
 * figures include what follows in the background. It leaves the time and the memory alone. */
void eb_gauge_stop(const struct eb_gauge *gauge, struct eb_cost *cost);

/* Runs eb_trial_script() under a gauge, and records the step. */
int eb_gauge_script(const struct eb_trial *trial, enum eb_step step, uint64_t size,
		    const char *script, struct eb_error *err);

/* How many leases etcd has now, or NAN. */
double eb_gauge_leases(const struct eb_trial *trial);
