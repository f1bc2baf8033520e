#include "agent/sync_worker.h"

#include <errno.h>

#include "agent/pass.h"
#include "store/tree/presence.h"
#include "sync/pass.h"

#define REST_MS 20
#define RETRY_LEAST_MS 1000
#define RETRY_MOST_MS 30000
#define PARTING_TIMEOUT_MS 200

struct eb_sync_worker {
	const struct eb_agent_config *config;
	char *context;
	struct eb_job *job;

	pthread_mutex_t mutex;
	struct eb_assignment assignment; /* mutex */

	/* The job's own. */
	struct eb_pass home;
	struct eb_site *away;
	struct eb_prefix_watch
		*prefix_watch; /* of `away`; the agent passes on what happens at home */
	int64_t retry_ms;
};

/* What went wrong in one run. */
struct outcome {
	int64_t wait_ms;
	bool failed;
	bool unreachable;
};

static void clear_assignment(struct eb_assignment *assignment)
{
	eb_map_clear(&assignment->sources);
	eb_map_clear(&assignment->names);
}

void eb_prefix_watch_site(const struct eb_ctx *ctx, struct eb_prefix_watch *prefix_watch,
			  struct eb_site *site, const char *const *names, size_t count)
{
	const struct eb_namespace_list *list = NULL;
	int r = eb_site_list(ctx, site, &list, NULL);

	if (r == -EACCES)
		eb_prefix_watch_cover(prefix_watch, names, count, false);
	if (r < 0)
		return;

	EB_AUTO_FREE const char **all = eb_alloc(list->count + 1, sizeof(*all));

	for (size_t i = 0; i < list->count; i++)
		all[i] = list->items[i].name;
	eb_prefix_watch_cover(prefix_watch, all, list->count, true);
}

static void hang_up(struct eb_sync_worker *sync_worker)
{
	eb_prefix_watch_free(EB_TAKE(sync_worker->prefix_watch));
	if (sync_worker->away)
		eb_etcd_set_timeout(eb_site_etcd(sync_worker->away), PARTING_TIMEOUT_MS);
	eb_site_close(EB_TAKE(sync_worker->away));
}

static bool dial(const struct eb_ctx *ctx, struct eb_sync_worker *sync_worker)
{
	struct eb_error why = { 0 };

	if (!*sync_worker->context || sync_worker->away)
		return true;
	if (eb_site_open(&sync_worker->config->home, sync_worker->context, &sync_worker->away,
			 &why) < 0) {
		eb_log_once_add(ctx, &sync_worker->home.log_once, "sync to %s: %s",
				sync_worker->context, eb_error_message(&why).text);
		return false;
	}
	sync_worker->prefix_watch = eb_prefix_watch_new(eb_site_etcd(sync_worker->away),
							eb_site_prefix(sync_worker->away),
							eb_sync_worker_hear, sync_worker);
	return true;
}

static char **copy_sources(struct eb_sync_worker *sync_worker, size_t *count)
{
	EB_LOCK_SCOPE(&sync_worker->mutex);
	struct eb_map_cursor cursor = { 0 };
	char **names = NULL;

	while (eb_map_next(&sync_worker->assignment.sources, &cursor))
		EB_PUSH(names, *count, eb_strdup((const char *)cursor.key.data));
	return names;
}

static void deliver(const struct eb_ctx *ctx, struct eb_sync_worker *sync_worker, const char *name,
		    struct outcome *outcome)
{
	EB_CLEANUP(eb_sync_report_clear) struct eb_sync_report report = { 0 };
	struct eb_site *home = sync_worker->home.site;

	eb_sync_pass(ctx, home, name, sync_worker->away ? sync_worker->away : home, false, &report);
	outcome->failed |= eb_log_sync(ctx, name, &report, &sync_worker->home.log_once) > 0;
	outcome->wait_ms = eb_sooner_wait(outcome->wait_ms, report.wait_ms);
	for (size_t i = 0; i < report.count; i++)
		outcome->unreachable |= report.rows[i].state == EB_COPY_UNREACHABLE;
}

static void deliver_all(const struct eb_ctx *ctx, struct eb_sync_worker *sync_worker,
			const char *const *names, size_t count, struct outcome *outcome)
{
	for (size_t i = 0; i < count && !outcome->unreachable; i++)
		deliver(ctx, sync_worker, names[i], outcome);
	if (!sync_worker->away || outcome->unreachable)
		return;

	const char *named = eb_site_namespace(sync_worker->away);

	eb_prefix_watch_site(ctx, sync_worker->prefix_watch, sync_worker->away,
			     named ? &named : names, named ? 1 : count);
}

static int64_t run(const struct eb_ctx *ctx, bool unsettled, void *context)
{
	struct eb_sync_worker *sync_worker = context;
	struct outcome outcome = { 0 };
	size_t count = 0;
	EB_AUTO_FREE char **names = copy_sources(sync_worker, &count);

	if (unsettled || sync_worker->retry_ms)
		eb_site_forget(sync_worker->home.site);
	if ((unsettled || sync_worker->retry_ms) && sync_worker->away)
		eb_site_forget(sync_worker->away);
	if (count > 0 && dial(ctx, sync_worker))
		deliver_all(ctx, sync_worker, (const char *const *)names, count, &outcome);
	else
		outcome.failed = count > 0;
	eb_log_once_turn(&sync_worker->home.log_once);
	for (size_t i = 0; i < count; i++)
		free(names[i]);

	/* Dialling again reads the context anew, in case that is what gets mended. */
	if (count == 0 || outcome.unreachable)
		hang_up(sync_worker);
	if (outcome.unreachable)
		sync_worker->retry_ms = RETRY_LEAST_MS;
	else if (outcome.failed)
		sync_worker->retry_ms =
			EB_MIN(2 * sync_worker->retry_ms + RETRY_LEAST_MS, RETRY_MOST_MS);
	else
		sync_worker->retry_ms = 0;
	return eb_sooner_wait(outcome.wait_ms, sync_worker->retry_ms);
}

static void finish(void *context)
{
	struct eb_sync_worker *sync_worker = context;

	hang_up(sync_worker);
	eb_pass_clear(&sync_worker->home);
}

struct eb_sync_worker *eb_sync_worker_start(const struct eb_agent_config *config,
					    const char *context)
{
	struct eb_sync_worker *sync_worker = EB_NEW(struct eb_sync_worker);

	sync_worker->config = config;
	sync_worker->context = eb_strdup(context);
	sync_worker->home = eb_pass_new(config);
	pthread_mutex_init(&sync_worker->mutex, NULL);
	sync_worker->job =
		eb_job_new((struct eb_job_work){ "sync", run, finish, sync_worker, REST_MS });
	eb_job_start(sync_worker->job);
	return sync_worker;
}

const char *eb_sync_worker_context(const struct eb_sync_worker *sync_worker)
{
	return sync_worker->context;
}

void eb_sync_worker_assign(struct eb_sync_worker *sync_worker, struct eb_assignment *assignment)
{
	EB_LOCK_SCOPE(&sync_worker->mutex);

	clear_assignment(&sync_worker->assignment);
	sync_worker->assignment = *assignment;
	*assignment = (struct eb_assignment){ 0 };
	eb_job_wake(sync_worker->job, false);
}

void eb_sync_worker_hear(enum eb_prefix_event event, const struct eb_name *name, void *context)
{
	struct eb_sync_worker *sync_worker = context;
	EB_LOCK_SCOPE(&sync_worker->mutex);

	if (event == EB_EVENT_NAMESPACES ||
	    (name && eb_map_has(&sync_worker->assignment.names, eb_span_text(name->text))))
		eb_job_wake(sync_worker->job, event == EB_EVENT_NAMESPACES);
}

void eb_sync_worker_stop(struct eb_sync_worker *sync_worker)
{
	eb_job_stop(sync_worker->job);
}

void eb_sync_worker_free(struct eb_sync_worker *sync_worker)
{
	eb_job_free(sync_worker->job);
	clear_assignment(&sync_worker->assignment);
	pthread_mutex_destroy(&sync_worker->mutex);
	free(sync_worker->context);
	free(sync_worker);
}
