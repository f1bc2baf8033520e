/* measure.h - take the figures that the agent shows. */
#pragma once
#include "agent/pass.h"

/* The pass's context is a struct eb_figures. */
eb_agent_task eb_measure_namespace;
eb_agent_absence eb_measure_absence;

/* Each returns when to call it again. A figure that cannot be taken keeps its last value. */
int64_t eb_measure_headroom(const struct eb_ctx *ctx, const struct eb_agent_config *config,
			    struct eb_figures *figures);
int64_t eb_measure_certificates(const struct eb_ctx *ctx, const struct eb_agent_config *config,
				struct eb_figures *figures);
