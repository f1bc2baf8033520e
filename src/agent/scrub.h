/* scrub.h - check each namespace's files daily, so that damage is marked before anyone needs them.
 */
#pragma once
#include "agent/pass.h"

#define EB_AREA_SCRUB_RESULT EB_AREA_UPKEEP "scrubbed"

/* Logs the damage that it finds, which is no failure of the task. */
eb_agent_task eb_agent_scrub;

/* How many names the last scrub found damaged; -1 if none has finished. */
int eb_scrub_damage(const struct eb_ctx *ctx, struct eb_store *store, int64_t *names,
		    struct eb_error *err);
