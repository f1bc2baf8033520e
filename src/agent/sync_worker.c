#include "agent/sync_worker.h"

#include "store/tree/presence.h"
#include "sync/pass.h"

#define REST_MS 20
#define RETRY_LEAST_MS 1000
#define RETRY_MOST_MS 30000

static void clear_assignment(struct eb_assignment *assignment)
{
	eb_map_clear(&assignment->sources);
	eb_map_clear(&assignment->names);
}

static void disconnect(struct eb_sync_worker *worker)
{
	eb_prefix_watch_free(EB_TAKE(worker->prefix_watch));
	if (worker->away)
		eb_etcd_set_timeout(worker->away->etcd, EB_CLOSE_TIMEOUT_MS);
	eb_site_close(EB_TAKE(worker->away));
}

static bool ensure_connected(const struct eb_ctx *ctx, struct eb_sync_worker *worker)
{
	struct eb_error why = { 0 };

	if (!*worker->context || worker->away)
		return true;
	if (eb_site_open(&worker->home.config->home, worker->context, &worker->away, &why) < 0) {
		eb_log_once_add(ctx, &worker->home.log_once, "sync to %s: %s", worker->context,
				eb_error_message(&why).text);
		return false;
	}
	worker->prefix_watch = eb_prefix_watch_new(worker->away, eb_sync_worker_notify, worker);
	return true;
}

static char **copy_sources(struct eb_sync_worker *worker, size_t *count)
{
	EB_LOCK_SCOPE(&worker->mutex);
	struct eb_map_cursor cursor = { 0 };
	char **names = NULL;

	while (eb_map_next(&worker->assignment.sources, &cursor))
		EB_PUSH(names, *count, eb_strdup((const char *)cursor.key.data));
	return names;
}

/* What one run came to. */
struct outcome {
	int64_t wait_ms;
	bool failed;
	bool unreachable;
};

/* What changed in a directory before it was known to matter calls for another pass. */
static void learn_directories(struct eb_sync_worker *worker, struct eb_map *found)
{
	EB_LOCK_SCOPE(&worker->mutex);

	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(found, &cursor);)
		if (!eb_map_has(&worker->directories, cursor.key))
			eb_job_wake(&worker->job, false);
	eb_map_clear(&worker->directories);
	worker->directories = *found;
}

static struct outcome sync_sources(const struct eb_ctx *ctx, struct eb_sync_worker *worker,
				   const char *const *names, size_t count)
{
	struct eb_site *home = worker->home.site;
	struct outcome outcome = { 0 };
	struct eb_map directories = { 0 };

	for (size_t i = 0; i < count && !outcome.unreachable; i++) {
		EB_CLEANUP(eb_sync_report_clear) struct eb_sync_report report = { 0 };

		eb_sync_pass(ctx, home, names[i], worker->away ? worker->away : home, false,
			     &report);
		outcome.failed |= eb_log_sync(ctx, names[i], &report, &worker->home.log_once) > 0;
		outcome.wait_ms = eb_sooner_wait(outcome.wait_ms, report.wait_ms);
		for (size_t j = 0; j < report.count; j++)
			outcome.unreachable |= report.rows[j].state == EB_COPY_UNREACHABLE;
		for (struct eb_map_cursor cursor = { 0 };
		     eb_map_next(&report.directories, &cursor);)
			eb_map_put(&directories, cursor.key, NULL);
	}
	learn_directories(worker, &directories);
	if (worker->away && !outcome.unreachable) {
		const char *named = eb_site_namespace(worker->away);

		eb_prefix_watch_update(ctx, worker->prefix_watch, named ? &named : names,
				       named ? 1 : count);
	}
	return outcome;
}

static int64_t run(const struct eb_ctx *ctx, bool rescan, void *context)
{
	struct eb_sync_worker *worker = context;
	struct outcome outcome = { 0 };
	size_t count = 0;
	EB_AUTO_FREE char **names = copy_sources(worker, &count);

	if (rescan || worker->retry_ms)
		eb_site_forget(worker->home.site);
	if ((rescan || worker->retry_ms) && worker->away)
		eb_site_forget(worker->away);
	if (count > 0 && ensure_connected(ctx, worker))
		outcome = sync_sources(ctx, worker, (const char *const *)names, count);
	else
		outcome.failed = count > 0;
	eb_log_once_turn(&worker->home.log_once);
	for (size_t i = 0; i < count; i++)
		free(names[i]);

	/* Connecting again reads the context anew, in case that is what gets mended. */
	if (count == 0 || outcome.unreachable)
		disconnect(worker);
	if (outcome.unreachable)
		worker->retry_ms = RETRY_LEAST_MS;
	else if (outcome.failed)
		worker->retry_ms = EB_MIN(2 * worker->retry_ms + RETRY_LEAST_MS, RETRY_MOST_MS);
	else
		worker->retry_ms = 0;
	return eb_sooner_wait(outcome.wait_ms, worker->retry_ms);
}

static void finish(void *context)
{
	struct eb_sync_worker *worker = context;

	disconnect(worker);
	eb_pass_clear(&worker->home);
}

struct eb_sync_worker *eb_sync_worker_start(const struct eb_agent_config *config,
					    const char *context)
{
	struct eb_sync_worker *worker = EB_NEW(struct eb_sync_worker);

	worker->context = eb_strdup(context);
	worker->home = eb_pass_new(config);
	pthread_mutex_init(&worker->mutex, NULL);
	worker->job = (struct eb_job){
		.name = "sync", .run = run, .finish = finish, .context = worker, .rest_ms = REST_MS
	};
	eb_job_start(&worker->job);
	return worker;
}

void eb_sync_worker_assign(struct eb_sync_worker *worker)
{
	EB_LOCK_SCOPE(&worker->mutex);

	clear_assignment(&worker->assignment);
	worker->assignment = worker->next;
	worker->next = (struct eb_assignment){ 0 };
	eb_job_wake(&worker->job, false);
}

void eb_sync_worker_notify(enum eb_prefix_event event, const struct eb_name *name, void *context)
{
	struct eb_sync_worker *worker = context;
	EB_LOCK_SCOPE(&worker->mutex);

	if (event == EB_EVENT_NAMESPACES ||
	    (name && (eb_map_has(&worker->assignment.names, eb_span_text(name->text)) ||
		      eb_map_has(&worker->directories,
				 eb_span_of(&name->directory, sizeof(name->directory))))))
		eb_job_wake(&worker->job, event == EB_EVENT_NAMESPACES);
}

void eb_sync_worker_free(struct eb_sync_worker *worker)
{
	eb_job_join(&worker->job);
	eb_map_clear(&worker->directories);
	clear_assignment(&worker->assignment);
	pthread_mutex_destroy(&worker->mutex);
	free(worker->context);
	free(worker);
}
