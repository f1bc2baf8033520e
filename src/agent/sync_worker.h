/* sync_worker.h - keep the copies in one cluster in step, on a thread of its own, so that a cluster
 * that hangs delays no other. */
#pragma once
#include "agent/pass.h"
#include "agent/prefix_watch.h"

/* What a worker is to do; all zeros is nothing. */
struct eb_assignment {
	struct eb_map sources; /* a set of namespaces at home */
	struct eb_map names;   /* a set of the parts of their synced paths: no other name matters */
};

struct eb_sync_worker {
	char *context;
	struct eb_job job;
	struct eb_assignment next; /* the dispatcher's own */
	pthread_mutex_t mutex;
	struct eb_assignment assignment; /* mutex */
	struct eb_map directories;	 /* mutex; as in the last reports */

	/* The job's own. */
	struct eb_pass home;
	struct eb_site *away;
	struct eb_prefix_watch *prefix_watch; /* of `away`; the agent relays home's events */
	int64_t retry_ms;
};

struct eb_sync_worker *eb_sync_worker_start(const struct eb_agent_config *config,
					    const char *context);
/* Makes `next` the assignment, and leaves it empty. */
void eb_sync_worker_assign(struct eb_sync_worker *worker);
/* Safe from any thread. */
eb_prefix_event_handler eb_sync_worker_notify;
/* Stop its job first. */
void eb_sync_worker_free(struct eb_sync_worker *worker);
