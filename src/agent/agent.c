/* agent.c - a dispatcher watches home and reads the rules. It wakes a thread for each task and a
 * sync worker for each cluster, and does nothing slow itself. */
#include "agent/agent.h"

#include <errno.h>
#include <string.h>

#include "agent/scrub.h"
#include "agent/sync_worker.h"
#include "base/log.h"
#include "base/system.h"
#include "etcd/credentials.h"
#include "sync/pass.h"
#include "sync/purge.h"

#define STOP_POLL_MS 50
#define DISPATCH_REST_MS 20
#define TASK_REST_MS 200

enum {
	HOLDS,
	COLLECTION,
	SCRUB,
	BACKUPS,
	TASKS
};

static const struct {
	const char *name;
	eb_agent_task *run;
} tasks[TASKS] = {
	[HOLDS] = { "holds", eb_agent_holds },
	[COLLECTION] = { "collect", eb_agent_collect },
	[SCRUB] = { "scrub", eb_agent_scrub },
	[BACKUPS] = { "backup", eb_agent_backup },
};

struct worker {
	eb_agent_task *task;
	struct eb_pass pass;
	struct eb_job job;
};

struct agent {
	const struct eb_agent_config *config;
	struct worker workers[TASKS];
	size_t worker_count;
	struct eb_job dispatcher;

	/* The dispatcher's own. */
	struct eb_pass pass;
	struct eb_prefix_watch *prefix_watch;

	pthread_mutex_t mutex; /* for changing the list, which only the dispatcher does */
	struct eb_sync_worker **sync_workers;
	size_t sync_worker_count;
};

static size_t task_count(const struct eb_agent_config *config)
{
	return config->backups->interval_ms > 0 ? TASKS : BACKUPS;
}

/* Someone who may not list namespaces is left with the one that was named, or the default. */
static int check_access(const struct eb_ctx *ctx, struct eb_agent_config *config,
			struct eb_error *err)
{
	EB_CLEANUP(eb_pass_clear) struct eb_pass pass = eb_pass_new(config);
	const struct eb_namespace_list *list = NULL;
	int r = config->all_namespaces ? eb_site_list(ctx, pass.site, &list, err) : 0;

	if (r == -EACCES)
		config->all_namespaces = false;
	pass.backs_up = task_count(config) > BACKUPS;
	if (!config->all_namespaces)
		return eb_pass_open(ctx, &pass, config->home.store.namespace_name,
				    &(struct eb_store *){ NULL }, err);
	return r;
}

static int sync_once(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	EB_CLEANUP(eb_sync_report_clear) struct eb_sync_report report = { 0 };
	struct eb_home home = pass->config->home;

	home.store.namespace_name = eb_store_namespace(store);

	int r = eb_sync_everywhere(pass->ctx, &home, false, &report, err);

	pass->failures +=
		eb_log_sync(pass->ctx, home.store.namespace_name, &report, &pass->log_once);
	return r;
}

int eb_agent_once(const struct eb_ctx *ctx, const struct eb_agent_config *config,
		  struct eb_error *err)
{
	/* A deletion may take a source away, and a backup should have the result. */
	eb_agent_task *const order[] = { eb_agent_holds, sync_once, eb_agent_collect,
					 eb_agent_scrub, eb_agent_backup };
	struct eb_agent_config checked = *config;
	EB_CLEANUP(eb_pass_clear) struct eb_pass pass = eb_pass_new(&checked);
	size_t failures = 0;
	int r = check_access(ctx, &checked, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < task_count(config) + 1 && !eb_ctx_cancelled(ctx); i++) {
		eb_pass_run(ctx, &pass, false, order[i]);
		failures += pass.failures;
	}
	if (eb_ctx_cancelled(ctx))
		return eb_error_set(err, -EINTR, "interrupted; the next run does what is left");
	return failures ? eb_error_set(err, -EIO, "not all could be done; the warnings say why")
			: 0;
}

static int64_t run_worker(const struct eb_ctx *ctx, bool rescan, void *context)
{
	struct worker *worker = context;

	eb_pass_run(ctx, &worker->pass, rescan, worker->task);
	return worker->pass.wait_ms;
}

static void finish_worker(void *context)
{
	eb_pass_clear(&((struct worker *)context)->pass);
}

static void on_event(enum eb_prefix_event event, const struct eb_name *name, void *context)
{
	struct agent *agent = context;
	bool rescan = event == EB_EVENT_NAMESPACES;

	if (rescan || event == EB_EVENT_NOTES)
		eb_job_wake(&agent->dispatcher, rescan);
	for (size_t i = 0; i < agent->worker_count; i++)
		if (rescan || (i == HOLDS && event == EB_EVENT_HOLDS))
			eb_job_wake(&agent->workers[i].job, rescan);

	EB_LOCK_SCOPE(&agent->mutex);

	for (size_t i = 0; i < agent->sync_worker_count; i++)
		eb_sync_worker_notify(event, name, agent->sync_workers[i]);
}

static struct eb_assignment *assignment_for(struct agent *agent, const char *context)
{
	EB_LOCK_SCOPE(&agent->mutex);

	for (size_t i = 0; i < agent->sync_worker_count; i++)
		if (strcasecmp(agent->sync_workers[i]->context, context) == 0)
			return &agent->sync_workers[i]->next;
	EB_PUSH(agent->sync_workers, agent->sync_worker_count,
		eb_sync_worker_start(agent->config, context));
	return &agent->sync_workers[agent->sync_worker_count - 1]->next;
}

static void add_parts(struct eb_map *names, const char *path)
{
	EB_AUTO_FREE char *copy = eb_strdup(path);

	for (char *rest = copy; rest;)
		eb_map_put(names, eb_span_text(strsep(&rest, "/")), NULL);
}

static int gather_rules(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	EB_CLEANUP(eb_rules_clear) struct eb_rules rules = { 0 };
	EB_CLEANUP(eb_context_set_clear) struct eb_context_set contexts = { 0 };
	int r = eb_rules_read(pass->ctx, store, &rules, err);

	eb_sync_contexts(pass->ctx, store, &rules, &contexts);
	for (size_t i = 0; i < contexts.count; i++) {
		struct eb_assignment *next = assignment_for(pass->context, contexts.names[i]);

		eb_map_put(&next->sources, eb_span_text(eb_store_namespace(store)), NULL);
		for (size_t j = 0; j < rules.count; j++)
			if (eb_rule_reaches(&rules.items[j], contexts.names[i]))
				add_parts(&next->names, rules.items[j].path);
	}
	return r;
}

static int64_t dispatch(const struct eb_ctx *ctx, bool rescan, void *context)
{
	struct agent *agent = context;
	const struct eb_namespace_list *list = NULL;

	eb_pass_run(ctx, &agent->pass, rescan, gather_rules);
	for (size_t i = 0; i < agent->sync_worker_count; i++)
		eb_sync_worker_assign(agent->sync_workers[i]);

	int r = eb_site_list(ctx, agent->pass.site, &list, NULL);

	/* Until there are watches, nothing would wake us. */
	if (r < 0 && r != -EACCES)
		return TASK_REST_MS;
	eb_prefix_watch_update(ctx, agent->prefix_watch, &agent->config->home.store.namespace_name,
			       1);
	return agent->pass.wait_ms;
}

static void finish_dispatch(void *context)
{
	struct agent *agent = context;

	eb_prefix_watch_free(agent->prefix_watch);
	for (size_t i = 0; i < agent->sync_worker_count; i++)
		eb_job_stop(&agent->sync_workers[i]->job);
	for (size_t i = 0; i < agent->sync_worker_count; i++)
		eb_sync_worker_free(agent->sync_workers[i]);
	free(agent->sync_workers);
	eb_pass_clear(&agent->pass);
}

static void start(struct agent *agent)
{
	const struct eb_agent_config *config = agent->config;

	for (size_t i = 0; i < agent->worker_count; i++) {
		struct worker *worker = &agent->workers[i];

		worker->task = tasks[i].run;
		worker->pass = eb_pass_new(config);
		worker->job = (struct eb_job){ .name = tasks[i].name,
					       .run = run_worker,
					       .finish = finish_worker,
					       .context = worker,
					       .rest_ms = TASK_REST_MS };
		eb_job_start(&worker->job);
	}
	agent->pass = eb_pass_new(config);
	agent->pass.context = agent;
	agent->prefix_watch = eb_prefix_watch_new(agent->pass.site, on_event, agent);
	agent->dispatcher = (struct eb_job){ .name = "dispatch",
					     .run = dispatch,
					     .finish = finish_dispatch,
					     .context = agent,
					     .rest_ms = DISPATCH_REST_MS };
	eb_job_start(&agent->dispatcher);
}

static void stop(struct agent *agent)
{
	eb_job_stop(&agent->dispatcher);
	for (size_t i = 0; i < agent->worker_count; i++)
		eb_job_stop(&agent->workers[i].job);
	eb_etcd_set_timeout(agent->config->home.etcd, EB_CLOSE_TIMEOUT_MS);

	/* The dispatcher goes first: its watches wake the others. */
	eb_job_join(&agent->dispatcher);
	for (size_t i = 0; i < agent->worker_count; i++)
		eb_job_join(&agent->workers[i].job);
}

int eb_agent_run(const struct eb_ctx *ctx, const struct eb_agent_config *config,
		 struct eb_error *err)
{
	struct eb_agent_config checked = *config;
	struct agent agent = { .config = &checked,
			       .worker_count = task_count(config),
			       .mutex = PTHREAD_MUTEX_INITIALIZER };
	unsigned reloads = eb_credentials_reloads();
	int r = check_access(ctx, &checked, err);

	if (eb_ctx_cancelled(ctx))
		return 0;
	if (r < 0 && r != -ENOENT && r != -ETIMEDOUT)
		return r;
	if (r < 0)
		eb_log(EB_LOG_WARNING, "%s; waiting", eb_error_message(err).text);
	start(&agent);
	eb_log(EB_LOG_INFO, "the agent serves %s%s",
	       checked.all_namespaces ? "every namespace" : "namespace ",
	       checked.all_namespaces ? "" : checked.home.store.namespace_name);
	for (; !eb_ctx_cancelled(ctx); eb_sleep_ms(STOP_POLL_MS)) {
		if (reloads == eb_credentials_reloads())
			continue;
		reloads = eb_credentials_reloads();
		eb_log(EB_LOG_INFO, "reading passwords, certificates and keys again");
		on_event(EB_EVENT_NAMESPACES, NULL, &agent);
	}
	stop(&agent);
	eb_log(EB_LOG_INFO, "the agent has stopped");
	return 0;
}
