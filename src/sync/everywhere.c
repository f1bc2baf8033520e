/* everywhere.c - a thread for each cluster, so that one that hangs delays no other. */
#include <errno.h>
#include <inttypes.h>

#include "sync/pass.h"
#include "sync/purge.h"

struct job {
	const struct eb_home *home;
	const struct eb_ctx *ctx;
	const char *context;
	bool dry_run;
	pthread_t thread;

	struct eb_sync_report report;
	uint64_t cluster_id; /* 0 if it did not answer */
	struct eb_error why; /* the context could not be opened */
};

static struct job *run_jobs(struct job model, const struct eb_context_set *contexts,
			    void *(*run)(void *job))
{
	struct job *jobs = eb_alloc(contexts->count + 1, sizeof(*jobs));

	for (size_t i = 0; i < contexts->count; i++) {
		jobs[i] = model;
		jobs[i].context = contexts->names[i];
		jobs[i].thread = eb_thread_start("sync", run, &jobs[i]);
	}
	for (size_t i = 0; i < contexts->count; i++)
		pthread_join(jobs[i].thread, NULL);
	return jobs;
}

static void *run_pass(void *argument)
{
	EB_AUTO(eb_site_close) struct eb_site *home = NULL;
	EB_AUTO(eb_site_close) struct eb_site *away = NULL;
	struct job *job = argument;
	int r = eb_site_open(job->home, EB_HOME_CONTEXT, &home, &job->why);

	if (r == 0 && *job->context)
		r = eb_site_open(job->home, job->context, &away, &job->why);
	if (r == 0)
		eb_sync_pass(job->ctx, home, job->home->store.namespace_name, away ? away : home,
			     job->dry_run, &job->report);
	else
		eb_sync_report_add(
			&job->report,
			(struct eb_copy_row){ .path = "",
					      .context = (char *)job->context,
					      .state = EB_COPY_FAILED,
					      .detail = eb_error_message(&job->why).text });
	return NULL;
}

static int read_contexts(const struct eb_ctx *ctx, const struct eb_home *home,
			 struct eb_context_set *contexts, struct eb_error *err)
{
	EB_AUTO(eb_site_close) struct eb_site *site = NULL;
	EB_CLEANUP(eb_rules_clear) struct eb_rules rules = { 0 };
	struct eb_store *store = NULL;
	int r = eb_site_open(home, EB_HOME_CONTEXT, &site, err);

	if (r == 0)
		r = eb_site_store(ctx, site, home->store.namespace_name, &store, err);
	if (r == 0)
		r = eb_rules_read(ctx, store, &rules, err);
	eb_sync_contexts(ctx, store, &rules, contexts);
	return r;
}

int eb_sync_everywhere(const struct eb_ctx *ctx, const struct eb_home *home, bool dry_run,
		       struct eb_sync_report *report, struct eb_error *err)
{
	EB_CLEANUP(eb_context_set_clear) struct eb_context_set contexts = { 0 };
	struct job model = { .home = home, .ctx = ctx, .dry_run = dry_run };
	int r = read_contexts(ctx, home, &contexts, err);

	if (r < 0)
		return r;

	EB_AUTO_FREE struct job *jobs = run_jobs(model, &contexts, run_pass);

	for (size_t i = 0; i < contexts.count; i++)
		eb_sync_report_merge(report, &jobs[i].report);
	return eb_ctx_check(ctx, err);
}

static void *run_probe(void *argument)
{
	EB_AUTO(eb_site_close) struct eb_site *site = NULL;
	struct job *job = argument;

	if (eb_site_open(job->home, job->context, &site, &job->why) == 0)
		eb_site_cluster_id(job->ctx, site, &job->cluster_id, NULL);
	return NULL;
}

static int refuse_same_cluster(const struct job *a, const struct job *b, struct eb_error *err)
{
	if (!*a->context)
		return eb_error_set(err, -EINVAL,
				    "context '%s' is the source's own cluster (id %016" PRIx64
				    "); leave it out, and reach its namespaces with --selector",
				    b->context, b->cluster_id);
	return eb_error_set(err, -EINVAL,
			    "contexts '%s' and '%s' are the same cluster (id %016" PRIx64
			    "); keep one",
			    a->context, b->context, b->cluster_id);
}

int eb_sync_check_contexts(const struct eb_ctx *ctx, const struct eb_home *home,
			   const struct eb_context_set *contexts, struct eb_error *err)
{
	EB_CLEANUP(eb_context_set_clear) struct eb_context_set all = { 0 };

	eb_context_set_add(&all, EB_HOME_CONTEXT);
	for (size_t i = 0; i < contexts->count; i++)
		eb_context_set_add(&all, contexts->names[i]);

	EB_AUTO_FREE struct job *jobs =
		run_jobs((struct job){ .home = home, .ctx = ctx }, &all, run_probe);

	for (size_t i = 0; i < all.count; i++) {
		if (jobs[i].why.code)
			return eb_error_copy(err, -EINVAL, &jobs[i].why);
		for (size_t j = 0; jobs[i].cluster_id && j < i; j++)
			if (jobs[j].cluster_id == jobs[i].cluster_id)
				return refuse_same_cluster(&jobs[j], &jobs[i], err);
	}
	return eb_ctx_check(ctx, err);
}
