/* sync_worker.h - keep the copies in one cluster in step, on a thread of its own, so that a cluster
 * that hangs delays no other. */
#pragma once
#include "agent/agent.h"
#include "agent/prefix_watch.h"
#include "base/map.h"

struct eb_courier;

struct eb_courier *eb_courier_start(const struct eb_agent_config *config, const char *context);
const char *eb_courier_context(const struct eb_courier *courier);

/* What it is to do; all zeros is nothing. */
struct eb_assignment {
	struct eb_map sources; /* a set of namespaces at home */
	struct eb_map names;   /* a set of the parts of their synced paths: no other name matters */
};

/* Both are safe from any thread. Assigning takes the assignment over, leaving it empty. */
void eb_courier_assign(struct eb_courier *courier, struct eb_assignment *assignment);
eb_news_handler eb_courier_hear;

/* As for a job. */
void eb_courier_stop(struct eb_courier *courier);
void eb_courier_free(struct eb_courier *courier);

/* Has a survey watch all of a site's namespaces, or, where they cannot be listed, these. */
void eb_survey_site(const struct eb_ctx *ctx, struct eb_survey *survey, struct eb_site *site,
		    const char *const *names, size_t count);
