/* hook.h - run a command after each change, one at a time, until it succeeds.
 *
 * A file says that a run is due, so that a follower that was killed makes up for it.
 */
#pragma once
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Set the first two fields, which are borrowed. With no command it does nothing. */
struct eb_hook {
	const char *command;
	const char *pending_path;

	bool due;
	pid_t child;
	int64_t not_before_ms;
	int64_t delay_ms;
};

void eb_hook_notify(struct eb_hook *hook);

/* Starts or reaps the command, and never waits. Returns whether to call again soon. */
bool eb_hook_poll(struct eb_hook *hook);

void eb_hook_stop(struct eb_hook *hook);
