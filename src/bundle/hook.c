#include "bundle/hook.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/spawn.h"
#include "base/system.h"

#define RETRY_LEAST_MS 1000
#define RETRY_MOST_MS 60000
#define STOP_MS 5000

void eb_hook_notify(struct eb_hook *hook)
{
	hook->due = hook->command != NULL;
	hook->not_before_ms = hook->delay_ms = 0;
}

static void retry(struct eb_hook *hook, const char *why)
{
	/* A change since the start gets its own run at once. */
	if (!hook->due) {
		hook->delay_ms = EB_MIN(EB_MAX(2 * hook->delay_ms, RETRY_LEAST_MS), RETRY_MOST_MS);
		hook->not_before_ms = eb_monotonic_ms() + hook->delay_ms;
	}
	hook->due = true;
	eb_log(EB_LOG_WARNING, "%s; it runs again in %s", why,
	       eb_text_duration(hook->delay_ms).text);
}

static void reap(struct eb_hook *hook)
{
	int status = 0;

	if (waitpid(hook->child, &status, WNOHANG) == 0)
		return;
	hook->child = 0;

	EB_AUTO_FREE char *why =
		eb_format("the command ended with status %d", eb_exit_code(status));

	if (status != 0)
		retry(hook, why);
	else if (!hook->due)
		(void)unlink(hook->pending_path);
}

bool eb_hook_poll(struct eb_hook *hook)
{
	static const struct eb_spawn_options options = { .streams = { -1, STDOUT_FILENO,
								      STDERR_FILENO } };
	struct eb_error why = { 0 };

	if (hook->child)
		reap(hook);
	if (!hook->child && hook->due && eb_monotonic_ms() >= hook->not_before_ms) {
		hook->due = false;
		if (eb_spawn(EB_WORDS("/bin/sh", "-c", hook->command), environ, &options,
			     &hook->child, &why) < 0)
			retry(hook, why.cause);
	}
	return hook->child || hook->due;
}

void eb_hook_stop(struct eb_hook *hook)
{
	if (hook->child)
		reap(hook);
	if (hook->child)
		(void)eb_spawn_stop(hook->child, SIGTERM, STOP_MS);
}
