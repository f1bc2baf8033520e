#include "agent/sync_worker.h"

#include <errno.h>

#include "agent/pass.h"
#include "store/tree/presence.h"
#include "sync/pass.h"

#define REST_MS 20
#define RETRY_LEAST_MS 1000
#define RETRY_MOST_MS 30000
#define PARTING_TIMEOUT_MS 200

struct eb_courier {
	const struct eb_agent_config *config;
	char *context;
	struct eb_job *job;

	pthread_mutex_t mutex;
	struct eb_assignment assignment; /* mutex */

	/* The job's own. */
	struct eb_round home;
	struct eb_site *away;
	struct eb_survey *survey; /* of `away`; the agent passes on what happens at home */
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

void eb_survey_site(const struct eb_ctx *ctx, struct eb_survey *survey, struct eb_site *site,
		    const char *const *names, size_t count)
{
	const struct eb_namespace_list *list = NULL;
	int r = eb_site_list(ctx, site, &list, NULL);

	if (r == -EACCES)
		eb_survey_cover(survey, names, count, false);
	if (r < 0)
		return;

	EB_AUTO_FREE const char **all = eb_alloc(list->count + 1, sizeof(*all));

	for (size_t i = 0; i < list->count; i++)
		all[i] = list->items[i].name;
	eb_survey_cover(survey, all, list->count, true);
}

static void hang_up(struct eb_courier *courier)
{
	eb_survey_free(EB_TAKE(courier->survey));
	if (courier->away)
		eb_etcd_set_timeout(eb_site_etcd(courier->away), PARTING_TIMEOUT_MS);
	eb_site_close(EB_TAKE(courier->away));
}

static bool dial(const struct eb_ctx *ctx, struct eb_courier *courier)
{
	struct eb_error why = { 0 };

	if (!*courier->context || courier->away)
		return true;
	if (eb_site_open(&courier->config->home, courier->context, &courier->away, &why) < 0) {
		eb_troubles_add(ctx, &courier->home.troubles, "sync to %s: %s", courier->context,
				eb_error_message(&why).text);
		return false;
	}
	courier->survey = eb_survey_new(eb_site_etcd(courier->away), eb_site_prefix(courier->away),
					eb_courier_hear, courier);
	return true;
}

static char **copy_sources(struct eb_courier *courier, size_t *count)
{
	EB_GUARD(&courier->mutex);
	struct eb_map_cursor cursor = { 0 };
	char **names = NULL;

	while (eb_map_next(&courier->assignment.sources, &cursor))
		EB_PUSH(names, *count, eb_strdup((const char *)cursor.key.data));
	return names;
}

static void deliver(const struct eb_ctx *ctx, struct eb_courier *courier, const char *name,
		    struct outcome *outcome)
{
	EB_CLEANUP(eb_sync_report_clear) struct eb_sync_report report = { 0 };
	struct eb_site *home = courier->home.site;

	eb_sync_pass(ctx, home, name, courier->away ? courier->away : home, false, &report);
	outcome->failed |= eb_log_sync(ctx, name, &report, &courier->home.troubles) > 0;
	outcome->wait_ms = eb_sooner_wait(outcome->wait_ms, report.wait_ms);
	for (size_t i = 0; i < report.count; i++)
		outcome->unreachable |= report.rows[i].state == EB_COPY_UNREACHABLE;
}

static void deliver_all(const struct eb_ctx *ctx, struct eb_courier *courier,
			const char *const *names, size_t count, struct outcome *outcome)
{
	for (size_t i = 0; i < count && !outcome->unreachable; i++)
		deliver(ctx, courier, names[i], outcome);
	if (!courier->away || outcome->unreachable)
		return;

	const char *named = eb_site_namespace(courier->away);

	eb_survey_site(ctx, courier->survey, courier->away, named ? &named : names,
		       named ? 1 : count);
}

static int64_t run(const struct eb_ctx *ctx, bool unsettled, void *context)
{
	struct eb_courier *courier = context;
	struct outcome outcome = { 0 };
	size_t count = 0;
	EB_AUTO_FREE char **names = copy_sources(courier, &count);

	if (unsettled || courier->retry_ms)
		eb_site_forget(courier->home.site);
	if ((unsettled || courier->retry_ms) && courier->away)
		eb_site_forget(courier->away);
	if (count > 0 && dial(ctx, courier))
		deliver_all(ctx, courier, (const char *const *)names, count, &outcome);
	else
		outcome.failed = count > 0;
	eb_troubles_turn(&courier->home.troubles);
	for (size_t i = 0; i < count; i++)
		free(names[i]);

	/* Dialling again reads the context anew, in case that is what gets mended. */
	if (count == 0 || outcome.unreachable)
		hang_up(courier);
	if (outcome.unreachable)
		courier->retry_ms = RETRY_LEAST_MS;
	else if (outcome.failed)
		courier->retry_ms = EB_MIN(2 * courier->retry_ms + RETRY_LEAST_MS, RETRY_MOST_MS);
	else
		courier->retry_ms = 0;
	return eb_sooner_wait(outcome.wait_ms, courier->retry_ms);
}

static void finish(void *context)
{
	struct eb_courier *courier = context;

	hang_up(courier);
	eb_round_clear(&courier->home);
}

struct eb_courier *eb_courier_start(const struct eb_agent_config *config, const char *context)
{
	struct eb_courier *courier = EB_NEW(struct eb_courier);

	courier->config = config;
	courier->context = eb_strdup(context);
	courier->home = eb_round_new(config);
	pthread_mutex_init(&courier->mutex, NULL);
	courier->job = eb_job_new((struct eb_job_work){ "sync", run, finish, courier, REST_MS });
	eb_job_start(courier->job);
	return courier;
}

const char *eb_courier_context(const struct eb_courier *courier)
{
	return courier->context;
}

void eb_courier_assign(struct eb_courier *courier, struct eb_assignment *assignment)
{
	EB_GUARD(&courier->mutex);

	clear_assignment(&courier->assignment);
	courier->assignment = *assignment;
	*assignment = (struct eb_assignment){ 0 };
	eb_job_wake(courier->job, false);
}

void eb_courier_hear(enum eb_news news, const struct eb_name *name, void *context)
{
	struct eb_courier *courier = context;
	EB_GUARD(&courier->mutex);

	if (news == EB_NEWS_NAMESPACES ||
	    (name && eb_map_has(&courier->assignment.names, eb_span_text(name->text))))
		eb_job_wake(courier->job, news == EB_NEWS_NAMESPACES);
}

void eb_courier_stop(struct eb_courier *courier)
{
	eb_job_stop(courier->job);
}

void eb_courier_free(struct eb_courier *courier)
{
	eb_job_free(courier->job);
	clear_assignment(&courier->assignment);
	pthread_mutex_destroy(&courier->mutex);
	free(courier->context);
	free(courier);
}
