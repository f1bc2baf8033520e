/* everywhere.c - a thread for each cluster, so that one that hangs delays no other. */
#include <errno.h>
#include <inttypes.h>

#include "sync/pass.h"

struct errand {
	const struct eb_home *home;
	const struct eb_ctx *ctx;
	const char *context;
	bool dry_run;
	pthread_t thread;

	struct eb_sync_report report;
	uint64_t cluster_id; /* 0 if it did not answer */
	struct eb_error why; /* the context could not be opened */
};

static struct errand *run_errands(struct errand model, const struct eb_context_set *contexts,
				  void *(*run)(void *errand))
{
	struct errand *errands = eb_alloc(contexts->count + 1, sizeof(*errands));

	for (size_t i = 0; i < contexts->count; i++) {
		errands[i] = model;
		errands[i].context = contexts->names[i];
		errands[i].thread = eb_thread_start("sync", run, &errands[i]);
	}
	for (size_t i = 0; i < contexts->count; i++)
		pthread_join(errands[i].thread, NULL);
	return errands;
}

static void *run_pass(void *argument)
{
	EB_AUTO(eb_site_close) struct eb_site *home = NULL;
	EB_AUTO(eb_site_close) struct eb_site *away = NULL;
	struct errand *errand = argument;
	int r = eb_site_open(errand->home, EB_HOME_CONTEXT, &home, &errand->why);

	if (r == 0 && *errand->context)
		r = eb_site_open(errand->home, errand->context, &away, &errand->why);
	if (r == 0)
		eb_sync_pass(errand->ctx, home, errand->home->store.namespace_name,
			     away ? away : home, errand->dry_run, &errand->report);
	else
		eb_sync_report_add(
			&errand->report,
			(struct eb_copy_row){ .path = "",
					      .context = (char *)errand->context,
					      .state = EB_COPY_FAILED,
					      .detail = eb_error_message(&errand->why).text });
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
	eb_rules_contexts(&rules, contexts);
	return r;
}

int eb_sync_everywhere(const struct eb_ctx *ctx, const struct eb_home *home, bool dry_run,
		       struct eb_sync_report *report, struct eb_error *err)
{
	EB_CLEANUP(eb_context_set_clear) struct eb_context_set contexts = { 0 };
	struct errand model = { .home = home, .ctx = ctx, .dry_run = dry_run };
	int r = read_contexts(ctx, home, &contexts, err);

	if (r < 0)
		return r;

	EB_AUTO_FREE struct errand *errands = run_errands(model, &contexts, run_pass);

	for (size_t i = 0; i < contexts.count; i++)
		eb_sync_report_merge(report, &errands[i].report);
	return eb_ctx_check(ctx, err);
}

static void *run_probe(void *argument)
{
	EB_AUTO(eb_site_close) struct eb_site *site = NULL;
	struct errand *errand = argument;

	if (eb_site_open(errand->home, errand->context, &site, &errand->why) == 0)
		eb_site_cluster_id(errand->ctx, site, &errand->cluster_id, NULL);
	return NULL;
}

static int refuse_twins(const struct errand *a, const struct errand *b, struct eb_error *err)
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

int eb_sync_check_contexts(const struct eb_home *home, const struct eb_context_set *contexts,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_context_set_clear) struct eb_context_set all = { 0 };

	eb_context_set_add(&all, EB_HOME_CONTEXT);
	for (size_t i = 0; i < contexts->count; i++)
		eb_context_set_add(&all, contexts->names[i]);

	EB_AUTO_FREE struct errand *errands =
		run_errands((struct errand){ .home = home, .ctx = errands->ctx }, &all, run_probe);

	for (size_t i = 0; i < all.count; i++) {
		if (errands[i].why.code)
			return eb_error_copy(err, -EINVAL, &errands[i].why);
		for (size_t j = 0; errands[i].cluster_id && j < i; j++)
			if (errands[j].cluster_id == errands[i].cluster_id)
				return refuse_twins(&errands[j], &errands[i], err);
	}
	return eb_ctx_check(errands->ctx, err);
}
