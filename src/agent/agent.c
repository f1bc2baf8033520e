/* agent.c - a dispatcher watches home and reads the rules. It wakes a thread for each duty and a
 * courier for each cluster, and does nothing slow itself. */
#include "agent/agent.h"

#include <errno.h>
#include <string.h>

#include "agent/pass.h"
#include "agent/sync_worker.h"
#include "base/log.h"
#include "base/system.h"
#include "sync/pass.h"

#define STOP_POLL_MS 50
#define PARTING_TIMEOUT_MS 200
#define DISPATCH_REST_MS 20
#define DUTY_REST_MS 200

enum {
	HOLDS,
	COLLECTION,
	BACKUPS,
	DUTIES
};

static const struct {
	const char *name;
	eb_duty *run;
} duties[DUTIES] = {
	[HOLDS] = { "holds", eb_duty_holds },
	[COLLECTION] = { "collect", eb_duty_collect },
	[BACKUPS] = { "backup", eb_duty_backup },
};

struct worker {
	eb_duty *duty;
	struct eb_round round;
	struct eb_job *job;
};

struct post {
	struct eb_courier *courier;
	struct eb_assignment next; /* the dispatcher's own */
};

struct agent {
	const struct eb_agent_config *config;
	struct worker workers[DUTIES];
	size_t worker_count;
	struct eb_job *dispatcher;

	/* The dispatcher's own. */
	struct eb_round round;
	struct eb_survey *survey;

	pthread_mutex_t mutex; /* for changing the list, which only the dispatcher does */
	struct post *posts;
	size_t post_count;
};

static size_t duty_count(const struct eb_agent_config *config)
{
	return config->backups->interval_ms > 0 ? DUTIES : BACKUPS;
}

static void warn_of_keys(const struct eb_ctx *ctx, struct eb_site *site,
			 const struct eb_namespace_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct eb_namespace_info *each = &list->items[i];
		int r = eb_site_store(ctx, site, each->name, &(struct eb_store *){ NULL }, NULL);

		if (r == -ENOKEY || r == -EKEYREJECTED)
			eb_log(EB_LOG_WARNING,
			       "namespace %s is encrypted and is passed over; give its key (%s) "
			       "with --key-file or --other-key-file",
			       each->name, each->settings.key_fingerprint);
	}
}

/* Someone who may not list namespaces is left with the one that was named, or the default. */
static int check_access(const struct eb_ctx *ctx, struct eb_agent_config *config,
			struct eb_error *err)
{
	EB_CLEANUP(eb_round_clear) struct eb_round round = eb_round_new(config);
	const struct eb_namespace_list *list = NULL;
	int r = config->all_namespaces ? eb_site_list(ctx, round.site, &list, err) : 0;

	if (r == -EACCES)
		config->all_namespaces = false;
	if (!config->all_namespaces)
		return eb_site_store(ctx, round.site, config->home.store.namespace_name,
				     &(struct eb_store *){ NULL }, err);
	if (r == 0)
		warn_of_keys(ctx, round.site, list);
	return r;
}

static int sync_once(struct eb_round *round, struct eb_store *store, void *context,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_sync_report_clear) struct eb_sync_report report = { 0 };
	struct eb_home home = round->config->home;

	(void)context;
	home.store.namespace_name = eb_store_namespace(store);

	int r = eb_sync_everywhere(round->ctx, &home, false, &report, err);

	round->failures +=
		eb_log_sync(round->ctx, home.store.namespace_name, &report, &round->troubles);
	return r;
}

int eb_agent_once(const struct eb_ctx *ctx, const struct eb_agent_config *config,
		  struct eb_error *err)
{
	/* A deletion may take a source away, and a backup should have the result. */
	eb_duty *const order[] = { eb_duty_holds, sync_once, eb_duty_collect, eb_duty_backup };
	struct eb_agent_config checked = *config;
	EB_CLEANUP(eb_round_clear) struct eb_round round = eb_round_new(&checked);
	size_t failures = 0;
	int r = check_access(ctx, &checked, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < duty_count(config) + 1 && !eb_ctx_cancelled(ctx); i++) {
		eb_round_run(ctx, &round, false, order[i], NULL);
		failures += round.failures;
	}
	if (eb_ctx_cancelled(ctx))
		return eb_error_set(err, -EINTR, "interrupted; the next run does what is left");
	return failures ? eb_error_set(err, -EIO, "not all could be done; the warnings say why")
			: 0;
}

static int64_t run_worker(const struct eb_ctx *ctx, bool unsettled, void *context)
{
	struct worker *worker = context;

	eb_round_run(ctx, &worker->round, unsettled, worker->duty, NULL);
	return worker->round.wait_ms;
}

static void finish_worker(void *context)
{
	eb_round_clear(&((struct worker *)context)->round);
}

static void hear(enum eb_news news, const struct eb_name *name, void *context)
{
	struct agent *agent = context;
	bool unsettled = news == EB_NEWS_NAMESPACES;

	if (unsettled || news == EB_NEWS_NOTES)
		eb_job_wake(agent->dispatcher, unsettled);
	for (size_t i = 0; i < agent->worker_count; i++)
		if (unsettled || (i == HOLDS && news == EB_NEWS_HOLDS))
			eb_job_wake(agent->workers[i].job, unsettled);

	EB_GUARD(&agent->mutex);

	for (size_t i = 0; i < agent->post_count; i++)
		eb_courier_hear(news, name, agent->posts[i].courier);
}

static struct eb_assignment *assignment_for(struct agent *agent, const char *context)
{
	EB_GUARD(&agent->mutex);

	for (size_t i = 0; i < agent->post_count; i++)
		if (strcasecmp(eb_courier_context(agent->posts[i].courier), context) == 0)
			return &agent->posts[i].next;
	EB_PUSH(agent->posts, agent->post_count,
		(struct post){ .courier = eb_courier_start(agent->config, context) });
	return &agent->posts[agent->post_count - 1].next;
}

static void add_parts(struct eb_map *names, const char *path)
{
	EB_AUTO_FREE char *copy = eb_strdup(path);

	for (char *rest = copy; rest;)
		eb_map_put(names, eb_span_text(strsep(&rest, "/")), NULL);
}

static int gather_rules(struct eb_round *round, struct eb_store *store, void *agent,
			struct eb_error *err)
{
	EB_CLEANUP(eb_rules_clear) struct eb_rules rules = { 0 };
	EB_CLEANUP(eb_context_set_clear) struct eb_context_set contexts = { 0 };
	int r = eb_rules_read(round->ctx, store, &rules, err);

	(void)round;
	eb_rules_contexts(&rules, &contexts);
	for (size_t i = 0; i < contexts.count; i++) {
		struct eb_assignment *next = assignment_for(agent, contexts.names[i]);

		eb_map_put(&next->sources, eb_span_text(eb_store_namespace(store)), NULL);
		for (size_t j = 0; j < rules.count; j++)
			if (eb_rule_reaches(&rules.items[j], contexts.names[i]))
				add_parts(&next->names, rules.items[j].path);
	}
	return r;
}

static int64_t dispatch(const struct eb_ctx *ctx, bool unsettled, void *context)
{
	struct agent *agent = context;
	const struct eb_namespace_list *list = NULL;

	eb_round_run(ctx, &agent->round, unsettled, gather_rules, agent);
	for (size_t i = 0; i < agent->post_count; i++)
		eb_courier_assign(agent->posts[i].courier, &agent->posts[i].next);

	int r = eb_site_list(ctx, agent->round.site, &list, NULL);

	/* Until there are watches, nothing would wake us. */
	if (r < 0 && r != -EACCES)
		return DUTY_REST_MS;
	eb_survey_site(ctx, agent->survey, agent->round.site,
		       &agent->config->home.store.namespace_name, 1);
	return agent->round.wait_ms;
}

static void finish_dispatch(void *context)
{
	struct agent *agent = context;

	eb_survey_free(agent->survey);
	for (size_t i = 0; i < agent->post_count; i++)
		eb_courier_stop(agent->posts[i].courier);
	for (size_t i = 0; i < agent->post_count; i++)
		eb_courier_free(agent->posts[i].courier);
	free(agent->posts);
	eb_round_clear(&agent->round);
}

static void start(struct agent *agent)
{
	const struct eb_agent_config *config = agent->config;

	for (size_t i = 0; i < agent->worker_count; i++) {
		struct worker *worker = &agent->workers[i];

		worker->duty = duties[i].run;
		worker->round = eb_round_new(config);
		worker->job = eb_job_new((struct eb_job_work){
			duties[i].name, run_worker, finish_worker, worker, DUTY_REST_MS });
		eb_job_start(worker->job);
	}
	agent->round = eb_round_new(config);
	agent->survey =
		eb_survey_new(config->home.etcd, eb_site_prefix(agent->round.site), hear, agent);
	agent->dispatcher = eb_job_new((struct eb_job_work){ "dispatch", dispatch, finish_dispatch,
							     agent, DISPATCH_REST_MS });
	eb_job_start(agent->dispatcher);
}

static void stop(struct agent *agent)
{
	eb_job_stop(agent->dispatcher);
	for (size_t i = 0; i < agent->worker_count; i++)
		eb_job_stop(agent->workers[i].job);
	eb_etcd_set_timeout(agent->config->home.etcd, PARTING_TIMEOUT_MS);

	/* The dispatcher goes first: its watches wake the others. */
	eb_job_free(agent->dispatcher);
	for (size_t i = 0; i < agent->worker_count; i++)
		eb_job_free(agent->workers[i].job);
}

int eb_agent_run(const struct eb_ctx *ctx, const struct eb_agent_config *config,
		 struct eb_error *err)
{
	struct eb_agent_config checked = *config;
	struct agent agent = { .config = &checked,
			       .worker_count = duty_count(config),
			       .mutex = PTHREAD_MUTEX_INITIALIZER };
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
	while (!eb_ctx_cancelled(ctx))
		eb_sleep_ms(STOP_POLL_MS);
	stop(&agent);
	eb_log(EB_LOG_INFO, "the agent has stopped");
	return 0;
}
