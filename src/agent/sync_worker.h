/* sync_worker.h - keep the copies in one cluster in step, on a thread of its own, so that a cluster
 * that hangs delays no other. */
#pragma once
#include "agent/agent.h"
#include "agent/prefix_watch.h"
#include "base/map.h"

struct eb_sync_worker;

struct eb_sync_worker *eb_sync_worker_start(const struct eb_agent_config *config,
					    const char *context);
const char *eb_sync_worker_context(const struct eb_sync_worker *sync_worker);

/* What it is to do; all zeros is nothing. */
struct eb_assignment {
	struct eb_map sources; /* a set of namespaces at home */
	struct eb_map names;   /* a set of the parts of their synced paths: no other name matters */
};

/* Both are safe from any thread. Assigning takes the assignment over, leaving it empty. */
void eb_sync_worker_assign(struct eb_sync_worker *sync_worker, struct eb_assignment *assignment);
eb_prefix_event_handler eb_sync_worker_hear;

/* As for a job. */
void eb_sync_worker_stop(struct eb_sync_worker *sync_worker);
void eb_sync_worker_free(struct eb_sync_worker *sync_worker);

/* Has a prefix watch watch all of a site's namespaces, or, where they cannot be listed, these. */
void eb_prefix_watch_site(const struct eb_ctx *ctx, struct eb_prefix_watch *prefix_watch,
			  struct eb_site *site, const char *const *names, size_t count);
