/* agent.c - a dispatcher watches home and reads the rules. It wakes a thread for each task and a
 * sync worker for each cluster, and does nothing slow itself. Each works only on the namespaces
 * that have changed or whose time has come, so an idle one costs next to nothing. */
#include "agent/agent.h"

#include <errno.h>
#include <string.h>

#include "agent/exporter.h"
#include "agent/measure.h"
#include "agent/scrub.h"
#include "agent/sync_worker.h"
#include "base/log.h"
#include "base/system.h"
#include "etcd/credentials.h"
#include "store/space/auto_gc.h"
#include "sync/pass.h"
#include "sync/purge.h"

#define STOP_POLL_MS 50
#define DISPATCH_REST_MS 20
#define TASK_REST_MS 200
#define RETRY_MS 1000
#define SETTLE_MS 1000 /* for changes that come in bursts */
#define POLL_MS 60000  /* while there is no watch */
#define PAST_POLL_MS 300000

/* A job's keys are namespaces, and these, which run first. */
#define KEY_GAP "!gap"
#define KEY_POLL "!poll"
#define KEY_WATCH "!watch"
#define KEY_HEADROOM "!headroom"
#define KEY_CERTIFICATES "!certificates"

enum {
	RULES, /* the dispatcher */
	HOLDS,
	COLLECTION,
	SCRUB,
	BACKUPS,
	FIGURES,
	WORKERS
};

struct worker {
	struct agent *agent; /* NULL if its task is not wanted */
	struct eb_pass pass;
	struct eb_job job;
};

struct agent {
	const struct eb_agent_config *config;
	struct worker workers[WORKERS];
	struct eb_figures figures;

	/* The dispatcher's own. */
	struct eb_prefix_watch *prefix_watch;
	struct eb_log_once log_once;

	pthread_mutex_t mutex; /* for changing the list, which only the dispatcher does */
	struct eb_sync_worker **sync_workers;
	size_t sync_worker_count;
};

static bool backs_up(const struct eb_agent_config *config)
{
	return config->backups->interval_ms > 0;
}

/* Someone who may not list namespaces is left with the one that was named, or the default. */
static int check_access(const struct eb_ctx *ctx, struct eb_agent_config *config,
			struct eb_pass *pass, struct eb_error *err)
{
	const struct eb_namespace_list *list = NULL;
	int r = config->all_namespaces ? eb_site_list(ctx, pass->site, &list, err) : 0;

	if (r == -EACCES)
		config->all_namespaces = false;
	if (!config->all_namespaces)
		return eb_pass_open(ctx, pass, config->home.store.namespace_name,
				    &(struct eb_store *){ NULL }, err);
	return r;
}

static int sync_once(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	EB_CLEANUP(eb_sync_report_clear) struct eb_sync_report report = { 0 };
	struct eb_home home = pass->config->home;

	home.store.namespace_name = eb_store_namespace(store);

	int r = eb_sync_everywhere(pass->ctx, &home, false, &report, err);

	for (size_t i = 0; i < report.count; i++) {
		pass->failures += eb_copy_failed(&report.rows[i]);
		eb_log_copy(home.store.namespace_name, &report.rows[i],
			    !eb_ctx_cancelled(pass->ctx));
	}
	return r;
}

/* Returns the number of failures. */
static size_t serve_once(const struct eb_ctx *ctx, const struct eb_agent_config *config,
			 const struct eb_namespace_list *list, eb_agent_task *task)
{
	EB_CLEANUP(eb_pass_clear) struct eb_pass pass = eb_pass_new(config, task);

	for (size_t i = 0; i < (list ? list->count : 1) && !eb_ctx_cancelled(ctx); i++) {
		const char *name = list ? list->items[i].name : config->home.store.namespace_name;

		eb_pass_serve(ctx, &pass, &(struct eb_job_item){ .key = (char *)name });
	}
	return pass.failures;
}

int eb_agent_once(const struct eb_ctx *ctx, const struct eb_agent_config *config,
		  struct eb_error *err)
{
	/* A deletion may take a source away, and a backup should have the result. */
	eb_agent_task *const order[] = { eb_agent_holds, sync_once, eb_agent_collect,
					 eb_agent_scrub,
					 backs_up(config) ? eb_agent_backup : NULL };
	struct eb_agent_config checked = *config;
	EB_CLEANUP(eb_pass_clear)
	struct eb_pass pass = eb_pass_new(&checked, order[EB_COUNT(order) - 1]);
	size_t failures = 0;
	int r = check_access(ctx, &checked, &pass, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < EB_COUNT(order) && order[i]; i++)
		failures += serve_once(ctx, &checked,
				       checked.all_namespaces ? &pass.site->list : NULL, order[i]);
	if (eb_ctx_cancelled(ctx))
		return eb_error_set(err, -EINTR, "interrupted; the next run does what is left");
	return failures ? eb_error_set(err, -EIO, "not all could be done; the warnings say why")
			: 0;
}

static void wake(struct agent *agent, size_t worker, const char *key, int64_t wait_ms)
{
	if (agent->workers[worker].agent)
		eb_job_wake(&agent->workers[worker].job, key, NULL, wait_ms);
}

static void wake_namespace(struct agent *agent, const char *name)
{
	for (size_t i = 0; i < WORKERS; i++)
		wake(agent, i, name, 0);
}

static void wake_for(struct agent *agent, enum eb_prefix_event event, const char *name)
{
	switch (event) {
	case EB_EVENT_GAP:
		wake(agent, RULES, KEY_GAP, 0);
		break;
	case EB_EVENT_WATCH:
		wake(agent, RULES, KEY_WATCH, 0);
		break;
	case EB_EVENT_SETTINGS:
		wake_namespace(agent, name);
		break;
	case EB_EVENT_NOTES:
		wake(agent, RULES, name, 0);
		break;
	case EB_EVENT_HOLDS:
		wake(agent, HOLDS, name, 0);
		break;
	case EB_EVENT_GARBAGE:
		wake(agent, COLLECTION, name, EB_COLLECT_POLL_MS);
		break;
	case EB_EVENT_DAMAGE:
		wake(agent, SCRUB, name, SETTLE_MS);
		break;
	case EB_EVENT_FIGURES:
		wake(agent, FIGURES, name, SETTLE_MS);
		break;
	case EB_EVENT_NAME:
		break;
	}
}

static void on_event(enum eb_prefix_event event, const char *namespace_name,
		     const struct eb_name *name, void *context)
{
	struct agent *agent = context;
	const struct eb_agent_config *config = agent->config;

	if (!namespace_name || config->all_namespaces ||
	    strcmp(namespace_name, config->home.store.namespace_name) == 0)
		wake_for(agent, event, namespace_name);

	EB_LOCK_SCOPE(&agent->mutex);

	if (event == EB_EVENT_GAP || event == EB_EVENT_WATCH)
		eb_figure_set(&agent->figures, EB_FIGURE_WATCHING, NULL, NULL,
			      eb_prefix_watch_is_live(agent->prefix_watch));
	for (size_t i = 0; i < agent->sync_worker_count; i++)
		eb_sync_worker_notify(event, namespace_name, name, agent->sync_workers[i]);
}

static void assign(struct agent *agent, const char *source, const struct eb_context_set *contexts,
		   bool changed)
{
	EB_CLEANUP(eb_context_set_clear) struct eb_context_set running = { 0 };
	EB_LOCK_SCOPE(&agent->mutex);

	for (size_t i = 0; i < agent->sync_worker_count; i++)
		eb_context_set_add(&running, eb_sync_worker_context(agent->sync_workers[i]));
	for (size_t i = 0; i < contexts->count; i++)
		if (!eb_context_set_has(&running, contexts->names[i]))
			EB_PUSH(agent->sync_workers, agent->sync_worker_count,
				eb_sync_worker_start(agent->config, contexts->names[i],
						     &agent->figures));
	for (size_t i = 0; i < agent->sync_worker_count; i++) {
		struct eb_sync_worker *worker = agent->sync_workers[i];

		eb_sync_worker_assign(worker, source,
				      eb_context_set_has(contexts, eb_sync_worker_context(worker)),
				      changed);
	}
}

static int gather_rules(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	EB_CLEANUP(eb_rules_clear) struct eb_rules rules = { 0 };
	EB_CLEANUP(eb_purges_clear) struct eb_purges purges = { 0 };
	EB_CLEANUP(eb_context_set_clear) struct eb_context_set contexts = { 0 };
	int r = eb_rules_read(pass->ctx, store, &rules, err);

	if (r < 0)
		return r;
	eb_rules_contexts(&rules, &contexts);
	eb_purges_add_past(pass->ctx, store, &purges, &rules, NULL);
	for (size_t i = 0; i < purges.count; i++)
		eb_context_set_add(&contexts, purges.items[i].past.context);
	assign(pass->context, eb_store_namespace(store), &contexts,
	       pass->item->woken || pass->served->retry_ms > 0 || purges.count > 0);
	/* No rule has the worker look at such a path, and its history can go with no note. */
	if (rules.past_count > 0)
		pass->wait_ms = PAST_POLL_MS;
	return 0;
}

static void withdraw_rules(struct eb_pass *pass, const char *name, bool exists)
{
	(void)exists;
	assign(pass->context, name, &(struct eb_context_set){ 0 }, false);
}

static void serve(const struct eb_ctx *ctx, const struct eb_job_item *item, void *context)
{
	struct worker *worker = context;
	int64_t wait_ms = eb_pass_serve(ctx, &worker->pass, item);

	if (wait_ms > 0)
		eb_job_defer(&worker->job, item->key, NULL, wait_ms);
}

static int64_t close_idle(const struct eb_ctx *ctx, void *context)
{
	(void)ctx;
	return eb_site_trim(((struct worker *)context)->pass.site, NULL);
}

static void finish_worker(void *context)
{
	eb_pass_clear(&((struct worker *)context)->pass);
}

static void measure(const struct eb_ctx *ctx, const struct eb_job_item *item, void *context)
{
	struct worker *worker = context;
	struct agent *agent = worker->agent;

	if (strcmp(item->key, KEY_HEADROOM) == 0)
		eb_job_defer(&worker->job, item->key, NULL,
			     eb_measure_headroom(ctx, agent->config, &agent->figures));
	else if (strcmp(item->key, KEY_CERTIFICATES) == 0)
		eb_job_defer(&worker->job, item->key, NULL,
			     eb_measure_certificates(ctx, agent->config, &agent->figures));
	else
		serve(ctx, item, worker);
}

/* Namespaces that have gone are among the keys that wait. */
static void wake_everything(const struct eb_ctx *ctx, struct worker *dispatcher)
{
	struct agent *agent = dispatcher->agent;
	const struct eb_namespace_list *list = NULL;
	struct eb_error why = { 0 };

	eb_site_forget(dispatcher->pass.site);
	if (agent->config->all_namespaces &&
	    eb_site_list(ctx, dispatcher->pass.site, &list, &why) < 0) {
		eb_log_once_add(ctx, &agent->log_once, "%s", eb_error_message(&why).text);
		wake(agent, RULES, KEY_GAP, RETRY_MS);
		return;
	}
	eb_log_once_clear(&agent->log_once);
	for (size_t i = 0; i < WORKERS; i++)
		if (agent->workers[i].agent)
			eb_job_wake_all(&agent->workers[i].job);
	for (size_t i = 0; i < (list ? list->count : 1); i++)
		wake_namespace(agent, list ? list->items[i].name
					   : agent->config->home.store.namespace_name);
}

static void dispatch(const struct eb_ctx *ctx, const struct eb_job_item *item, void *context)
{
	struct worker *dispatcher = context;
	struct agent *agent = dispatcher->agent;

	if (strcmp(item->key, KEY_GAP) == 0) {
		wake_everything(ctx, dispatcher);
	} else if (strcmp(item->key, KEY_POLL) == 0) {
		if (!item->woken && !eb_prefix_watch_is_live(agent->prefix_watch) &&
		    eb_etcd_failing_since_ms(agent->config->home.etcd) == 0)
			on_event(EB_EVENT_GAP, NULL, NULL, agent);
	} else if (strcmp(item->key, KEY_WATCH) != 0) {
		serve(ctx, item, dispatcher);
	}
}

static int64_t keep_watching(const struct eb_ctx *ctx, void *context)
{
	struct worker *dispatcher = context;
	struct agent *agent = dispatcher->agent;
	struct eb_error why = { 0 };
	int r = eb_prefix_watch_update(ctx, agent->prefix_watch,
				       &agent->config->home.store.namespace_name, 1, &why);
	int64_t idle_ms = close_idle(ctx, dispatcher);

	if (r < 0)
		eb_log_once_add(ctx, &agent->log_once, "%s", eb_error_message(&why).text);
	/* etcd may refuse a watch and answer all else. */
	if (!eb_prefix_watch_is_live(agent->prefix_watch))
		eb_job_defer(&dispatcher->job, KEY_POLL, NULL, POLL_MS);
	return r < 0 ? RETRY_MS : idle_ms > 0 ? idle_ms : EB_WATCH_UPDATE_MS;
}

static void finish_dispatch(void *context)
{
	struct agent *agent = ((struct worker *)context)->agent;

	eb_prefix_watch_free(agent->prefix_watch);
	for (size_t i = 0; i < agent->sync_worker_count; i++)
		eb_sync_worker_stop(agent->sync_workers[i]);
	for (size_t i = 0; i < agent->sync_worker_count; i++)
		eb_sync_worker_free(agent->sync_workers[i]);
	free(agent->sync_workers);
	eb_log_once_clear(&agent->log_once);
	finish_worker(context);
}

static struct worker *prepare(struct agent *agent, size_t index, const char *name,
			      eb_agent_task *task)
{
	struct worker *worker = &agent->workers[index];

	*worker = (struct worker){ .agent = agent,
				   .pass = eb_pass_new(agent->config, task),
				   .job = { .name = name,
					    .run = serve,
					    .tidy = close_idle,
					    .finish = finish_worker,
					    .context = worker,
					    .rest_ms = TASK_REST_MS } };
	return worker;
}

static void start(struct agent *agent)
{
	struct worker *dispatcher = prepare(agent, RULES, "dispatch", gather_rules);

	dispatcher->pass.absent = withdraw_rules;
	dispatcher->pass.context = agent;
	dispatcher->job.run = dispatch;
	dispatcher->job.tidy = keep_watching;
	dispatcher->job.finish = finish_dispatch;
	dispatcher->job.rest_ms = DISPATCH_REST_MS;
	agent->prefix_watch = eb_prefix_watch_new(dispatcher->pass.site, on_event, agent);
	prepare(agent, HOLDS, "holds", eb_agent_holds);
	prepare(agent, COLLECTION, "collect", eb_agent_collect);
	prepare(agent, SCRUB, "scrub", eb_agent_scrub);
	if (backs_up(agent->config))
		prepare(agent, BACKUPS, "backup", eb_agent_backup);
	if (agent->config->metrics) {
		struct worker *worker = prepare(agent, FIGURES, "measure", eb_measure_namespace);

		worker->pass.absent = eb_measure_absence;
		worker->pass.context = &agent->figures;
		worker->job.run = measure;
	}

	/* The dispatcher comes last, and stops first: it wakes the others. */
	for (size_t i = WORKERS; i-- > 0;)
		if (agent->workers[i].agent)
			eb_job_start(&agent->workers[i].job);
	wake(agent, FIGURES, KEY_HEADROOM, 0);
	wake(agent, FIGURES, KEY_CERTIFICATES, 0);
}

static void stop(struct agent *agent)
{
	for (size_t i = 0; i < WORKERS; i++)
		if (agent->workers[i].agent)
			eb_job_stop(&agent->workers[i].job);
	eb_etcd_set_timeout(agent->config->home.etcd, EB_CLOSE_TIMEOUT_MS);
	for (size_t i = 0; i < WORKERS; i++)
		if (agent->workers[i].agent)
			eb_job_join(&agent->workers[i].job);
}

static int check_start(const struct eb_ctx *ctx, struct eb_agent_config *config,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_pass_clear)
	struct eb_pass pass = eb_pass_new(config, backs_up(config) ? eb_agent_backup : NULL);
	int r = check_access(ctx, config, &pass, err);

	if (eb_ctx_cancelled(ctx) || r == 0)
		return 0;
	if (r != -ENOENT && r != -ETIMEDOUT)
		return r;
	eb_log(EB_LOG_WARNING, "%s; waiting", eb_error_message(err).text);
	return 0;
}

static void serve_until_stopped(const struct eb_ctx *ctx, struct agent *agent, unsigned reloads)
{
	const struct eb_agent_config *config = agent->config;

	start(agent);
	eb_log(EB_LOG_INFO, "the agent serves %s%s",
	       config->all_namespaces ? "every namespace" : "namespace ",
	       config->all_namespaces ? "" : config->home.store.namespace_name);
	for (; !eb_ctx_cancelled(ctx); eb_sleep_ms(STOP_POLL_MS)) {
		if (reloads == eb_credentials_reloads())
			continue;
		reloads = eb_credentials_reloads();
		eb_log(EB_LOG_INFO, "reading passwords, certificates and keys again");
		on_event(EB_EVENT_GAP, NULL, NULL, agent);
	}
	stop(agent);
	eb_log(EB_LOG_INFO, "the agent has stopped");
}

int eb_agent_run(const struct eb_ctx *ctx, const struct eb_agent_config *config,
		 struct eb_error *err)
{
	struct eb_agent_config checked = *config;
	struct agent agent = { .config = &checked,
			       .figures.mutex = PTHREAD_MUTEX_INITIALIZER,
			       .mutex = PTHREAD_MUTEX_INITIALIZER };
	struct eb_exporter *exporter = NULL;
	unsigned reloads = eb_credentials_reloads();
	int r = 0;

	eb_figure_set(&agent.figures, EB_FIGURE_WATCHING, NULL, NULL, 0);
	if (config->metrics)
		r = eb_exporter_start(config->metrics, &agent.figures, config->home.etcd, &exporter,
				      err);
	if (r == 0)
		r = check_start(ctx, &checked, err);
	if (r == 0 && !eb_ctx_cancelled(ctx))
		serve_until_stopped(ctx, &agent, reloads);
	eb_exporter_stop(exporter);
	eb_figures_clear(&agent.figures);
	return r;
}
