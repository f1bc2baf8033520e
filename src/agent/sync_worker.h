/* sync_worker.h - keep the copies in one cluster in step, on a thread of its own, so that a cluster
 * that hangs delays no other. Each change calls for the smallest part of a pass that covers it. */
#pragma once
#include "agent/pass.h"
#include "agent/prefix_watch.h"

struct eb_sync_worker;

/* Borrows the config and the figures. */
struct eb_sync_worker *eb_sync_worker_start(const struct eb_agent_config *config,
					    const char *context, struct eb_figures *figures);
const char *eb_sync_worker_context(const struct eb_sync_worker *worker);

/* Says whether a namespace at home has work in this cluster. If that is new, or with `changed`,
 * there is a pass over all its rules. Safe from any thread, like the next. */
void eb_sync_worker_assign(struct eb_sync_worker *worker, const char *source, bool has_work,
			   bool changed);

/* For the events at home. */
eb_prefix_event_handler eb_sync_worker_notify;

/* Returns at once. */
void eb_sync_worker_stop(struct eb_sync_worker *worker);

/* Waits for a stopped one. */
void eb_sync_worker_free(struct eb_sync_worker *worker);
