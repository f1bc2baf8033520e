/* scrub.h - check each namespace's files daily, so that damage is marked before anyone needs them.
 */
#pragma once
#include "agent/pass.h"

/* Logs the damage that it finds, which is no failure of the task. */
eb_agent_task eb_agent_scrub;
