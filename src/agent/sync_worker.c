/* sync_worker.c - the keys of its job, in the order in which they run:
 *
 *   "!"            anything may have changed
 *   "#"            the settings of the namespaces in its details have
 *   "?"            the watch on the other cluster was broken a while ago
 *   "ASOURCE/PATH" a pass to all namespaces, over every rule if PATH is empty
 *   "TSOURCE/PATH" the same, to those in its details
 */
#include "agent/sync_worker.h"

#include <string.h>

#include "agent/interest.h"
#include "base/log.h"
#include "base/system.h"
#include "store/tree/presence.h"
#include "sync/pass.h"

#define KEY_GAP "!"
#define KEY_SETTINGS "#"
#define KEY_CHECK "?"
#define TO_ALL 'A'
#define TO_SOME 'T'

#define REST_MS 20
#define RETRY_LEAST_MS 1000
#define RETRY_MOST_MS 30000

struct source {
	char *name;
	struct eb_interests interests;
	struct eb_map behind; /* "NAMESPACE/PATH" of each copy that is not current -> its text */
};

/* A change to a name, heard during a pass. */
struct heard {
	bool at_home;
	char namespace_name[EB_NAMESPACE_MAX + 1];
	struct eb_name name;
};

struct eb_sync_worker {
	const struct eb_agent_config *config;
	char *context;
	struct eb_figures *figures;
	struct eb_job job;

	pthread_mutex_t mutex; /* guards the next three, and all of each source */
	struct eb_map sources; /* by name */
	bool in_pass;
	struct eb_map heard; /* a set of struct heard */

	/* The job's own. */
	struct eb_site *home;
	struct eb_site *away;
	struct eb_prefix_watch *prefix_watch; /* of `away`; the agent relays home's events */
	int64_t unreachable_until_ms;
};

static char *key_of(const char *source, const char *path, bool to_all)
{
	return eb_format("%c%s/%s", to_all ? TO_ALL : TO_SOME, source, path);
}

/* "" is every path, or every namespace. */
static void plan(struct eb_sync_worker *worker, const char *source, const char *path,
		 const char *target, int64_t wait_ms)
{
	EB_AUTO_FREE char *key = key_of(source, path, !*target);

	eb_job_defer(&worker->job, key, *target ? target : NULL, wait_ms);
}

static void plan_every_source(struct eb_sync_worker *worker, const char *target, int64_t wait_ms)
{
	EB_LOCK_SCOPE(&worker->mutex);

	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&worker->sources, &cursor);)
		plan(worker, ((const struct source *)cursor.value)->name, "", target, wait_ms);
}

struct match {
	struct eb_sync_worker *worker;
	const struct source *source;
	const char *target; /* "" if it was the source that changed */
};

/* A directory in a target may have taken copies along, which only a pass over all rules finds. */
static void plan_match(const char *path, bool on_the_way, void *context)
{
	const struct match *match = context;

	plan(match->worker, match->source->name, on_the_way && *match->target ? "" : path,
	     match->target, 0);
}

/* Hold the mutex. */
static void match_name(struct eb_sync_worker *worker, const struct source *source,
		       const struct heard *heard)
{
	const char *name = heard->namespace_name;

	if (heard->at_home && strcmp(name, source->name) == 0)
		eb_interests_find(&source->interests, NULL, &heard->name, plan_match,
				  &(struct match){ worker, source, "" });
	else if (heard->at_home == !*worker->context)
		eb_interests_find(&source->interests, name, &heard->name, plan_match,
				  &(struct match){ worker, source, name });
}

static void hear_name(struct eb_sync_worker *worker, bool at_home, const char *namespace_name,
		      const struct eb_name *name)
{
	EB_LOCK_SCOPE(&worker->mutex);
	struct heard heard;

	memset(&heard, 0, sizeof(heard)); /* its bytes are a key */
	heard.at_home = at_home;
	heard.name.directory = name->directory;
	memcpy(heard.namespace_name, namespace_name, strlen(namespace_name) + 1);
	memcpy(heard.name.text, name->text, strlen(name->text) + 1);
	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&worker->sources, &cursor);)
		match_name(worker, cursor.value, &heard);
	if (worker->in_pass)
		eb_map_put(&worker->heard, eb_span_of(&heard, sizeof(heard)), NULL);
}

static void hear(struct eb_sync_worker *worker, bool at_home, enum eb_prefix_event event,
		 const char *namespace_name, const struct eb_name *name)
{
	bool at_target = at_home == !*worker->context;

	if (event == EB_EVENT_GAP)
		eb_job_wake(&worker->job, KEY_GAP, NULL, 0);
	else if (event == EB_EVENT_NAME)
		hear_name(worker, at_home, namespace_name, name);
	else if (at_target && (event == EB_EVENT_SETTINGS || event == EB_EVENT_WATCH))
		eb_job_wake(&worker->job, KEY_SETTINGS, namespace_name, 0);
}

void eb_sync_worker_notify(enum eb_prefix_event event, const char *namespace_name,
			   const struct eb_name *name, void *worker)
{
	hear(worker, true, event, namespace_name, name);
}

static void hear_away(enum eb_prefix_event event, const char *namespace_name,
		      const struct eb_name *name, void *worker)
{
	hear(worker, false, event, namespace_name, name);
}

static void disconnect(struct eb_sync_worker *worker)
{
	eb_prefix_watch_free(EB_TAKE(worker->prefix_watch));
	if (worker->away)
		eb_etcd_set_timeout(worker->away->etcd, EB_CLOSE_TIMEOUT_MS);
	eb_site_close(EB_TAKE(worker->away));
}

static int ensure_connected(struct eb_sync_worker *worker, struct eb_error *err)
{
	if (!*worker->context || worker->away)
		return 0;

	int r = eb_site_open(&worker->config->home, worker->context, &worker->away, err);

	if (r == 0)
		worker->prefix_watch = eb_prefix_watch_new(worker->away, hear_away, worker);
	return r;
}

/* One run of a key. */
struct run {
	struct eb_sync_worker *worker;
	char *source;
	struct eb_sync_scope scope;
	struct eb_sync_report report;
	struct eb_interests interests;
};

static void run_clear(struct run *run)
{
	free(run->source);
	eb_sync_report_clear(&run->report);
	eb_interests_clear(&run->interests);
}

static void take_interest(const char *path, const char *target, const struct eb_name *name,
			  void *run)
{
	eb_interests_add(&((struct run *)run)->interests, path, target, name);
}

static bool begin(struct run *run)
{
	struct eb_sync_worker *worker = run->worker;
	EB_LOCK_SCOPE(&worker->mutex);

	worker->in_pass = eb_map_has(&worker->sources, eb_span_text(run->source));
	return worker->in_pass;
}

static bool covers(struct eb_sync_scope scope, const char *copy)
{
	size_t size = strcspn(copy, "/");

	return (!scope.targets || eb_map_has(scope.targets, eb_span_of(copy, size))) &&
	       (!scope.path || strcmp(scope.path, copy + size + 1) == 0);
}

static void show_behind(const struct eb_sync_worker *worker, const struct source *source)
{
	/* No copy is known to be current in a cluster that does not answer. */
	size_t least = worker->unreachable_until_ms != 0;

	eb_figure_set(worker->figures, EB_FIGURE_COPIES_BEHIND, source->name, worker->context,
		      (int64_t)EB_MAX(source->behind.count, least));
}

/* Logs a lasting problem when it starts, and not on every pass. */
static void take_rows(const struct run *run, struct source *source)
{
	struct eb_map earlier = { 0 };

	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&source->behind, &cursor);) {
		if (!covers(run->scope, (const char *)cursor.key.data))
			continue;
		eb_map_put(&earlier, cursor.key, cursor.value);
		eb_map_remove(&source->behind, cursor.key);
	}
	for (size_t i = 0; i < run->report.count; i++) {
		const struct eb_copy_row *row = &run->report.rows[i];
		EB_AUTO_FREE char *copy = eb_format("%s/%s", row->namespace_name, row->path);
		EB_AUTO_FREE char *text = eb_copy_text(row);
		struct eb_span key = eb_span_text(copy);
		const char *known =
			eb_map_get(eb_map_has(&earlier, key) ? &earlier : &source->behind, key);

		eb_log_copy(source->name, row, !known || strcmp(known, text) != 0);
		if (row->state != EB_COPY_CURRENT && row->state != EB_COPY_REMOVED)
			free(eb_map_put(&source->behind, key, EB_TAKE(text)));
	}
	eb_map_clear_with(&earlier, free);
	show_behind(run->worker, source);
}

/* What changed during the pass may have come before it was known to matter. */
static void conclude(struct run *run)
{
	struct eb_sync_worker *worker = run->worker;
	EB_LOCK_SCOPE(&worker->mutex);
	struct source *source = eb_map_get(&worker->sources, eb_span_text(run->source));

	if (source) {
		take_rows(run, source);
		if (!run->scope.path && !run->scope.targets)
			eb_interests_clear(&source->interests);
		eb_interests_merge(&source->interests, &run->interests);
	}
	for (struct eb_map_cursor cursor = { 0 }; source && eb_map_next(&worker->heard, &cursor);) {
		struct heard heard;

		memcpy(&heard, cursor.key.data, sizeof(heard));
		match_name(worker, source, &heard);
	}
	eb_map_clear(&worker->heard);
	worker->in_pass = false;
}

static void set_unreachable(struct eb_sync_worker *worker, bool unreachable)
{
	if (!unreachable && worker->unreachable_until_ms == 0)
		return;

	EB_LOCK_SCOPE(&worker->mutex);

	worker->unreachable_until_ms = unreachable ? eb_monotonic_ms() + RETRY_LEAST_MS : 0;
	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&worker->sources, &cursor);)
		show_behind(worker, cursor.value);
}

static void defer_same(struct eb_sync_worker *worker, const struct eb_job_item *item,
		       int64_t wait_ms)
{
	eb_job_defer(&worker->job, item->key, NULL, wait_ms);
	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&item->details, &cursor);)
		eb_job_defer(&worker->job, item->key, (const char *)cursor.key.data, wait_ms);
}

static void plan_sequel(const struct run *run, const struct eb_job_item *item)
{
	struct eb_sync_worker *worker = run->worker;
	int64_t retry_ms = eb_next_retry_ms(item->waited_ms, RETRY_LEAST_MS, RETRY_MOST_MS);
	bool unreachable = false;

	for (size_t i = 0; i < run->report.count; i++) {
		const struct eb_copy_row *row = &run->report.rows[i];

		unreachable |= row->state == EB_COPY_UNREACHABLE;
		/* A row about more than one copy may lie beyond this scope. */
		if (row->state == EB_COPY_FAILED ||
		    (row->state != EB_COPY_UNREACHABLE && (!*row->path || !*row->namespace_name)))
			plan(worker, run->source, row->path, row->namespace_name, retry_ms);
	}
	if (run->report.wait_ms)
		defer_same(worker, item, run->report.wait_ms);
	plan(worker, run->source, "", "", eb_spread_ms(EB_RECHECK_MS));
	set_unreachable(worker, unreachable);
	if (!unreachable)
		return;
	/* Connecting again reads the context anew, in case that is what gets mended. */
	disconnect(worker);
	plan(worker, run->source, "", "", RETRY_LEAST_MS);
}

static void run_pass(const struct eb_ctx *ctx, struct eb_sync_worker *worker,
		     const struct eb_job_item *item)
{
	EB_CLEANUP(run_clear) struct run run = { .worker = worker };
	const char *path = strchr(item->key, '/') + 1;
	struct eb_error why = { 0 };

	run.source = eb_format("%.*s", (int)(path - item->key - 2), item->key + 1);
	run.scope = (struct eb_sync_scope){ *path ? path : NULL,
					    item->key[0] == TO_SOME ? &item->details : NULL };
	run.report = (struct eb_sync_report){ .on_read = take_interest, .context = &run };

	/* One wait for a cluster that hangs is enough for a round. */
	if (eb_monotonic_ms() < worker->unreachable_until_ms) {
		defer_same(worker, item, RETRY_LEAST_MS);
		return;
	}
	if (!begin(&run))
		return;
	if (!run.scope.path && !run.scope.targets)
		eb_site_refresh(ctx, worker->home, run.source);
	eb_site_trim(worker->home, NULL);
	if (ensure_connected(worker, &why) == 0)
		eb_sync_part(ctx, worker->home, run.source,
			     worker->away ? worker->away : worker->home, run.scope, &run.report);
	else
		eb_sync_report_add(&run.report,
				   (struct eb_copy_row){ .path = "",
							 .context = worker->context,
							 .state = EB_COPY_FAILED,
							 .detail = eb_error_message(&why).text });
	if (eb_ctx_cancelled(ctx))
		return;
	conclude(&run);
	plan_sequel(&run, item);
}

static void run_item(const struct eb_ctx *ctx, const struct eb_job_item *item, void *context)
{
	struct eb_sync_worker *worker = context;
	struct eb_site *to = *worker->context ? worker->away : worker->home;

	if (strcmp(item->key, KEY_GAP) == 0) {
		eb_site_forget(worker->home);
		if (worker->away)
			eb_site_forget(worker->away);
		plan_every_source(worker, "", 0);
	} else if (strcmp(item->key, KEY_SETTINGS) == 0) {
		for (struct eb_map_cursor cursor = { 0 };
		     to && eb_map_next(&item->details, &cursor);) {
			eb_site_refresh(ctx, to, (const char *)cursor.key.data);
			plan_every_source(worker, (const char *)cursor.key.data, 0);
		}
	} else if (strcmp(item->key, KEY_CHECK) == 0) {
		/* A pass says what is wrong, and connects again if need be. */
		if (worker->away && !eb_prefix_watch_is_live(worker->prefix_watch))
			eb_job_wake(&worker->job, KEY_GAP, NULL, 0);
	} else {
		run_pass(ctx, worker, item);
	}
}

static char **copy_sources(struct eb_sync_worker *worker, size_t *count)
{
	EB_LOCK_SCOPE(&worker->mutex);
	char **names = NULL;

	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&worker->sources, &cursor);)
		EB_PUSH(names, *count, eb_strdup((const char *)cursor.key.data));
	return names;
}

/* Returns when to do so again. */
static int64_t watch_away(const struct eb_ctx *ctx, struct eb_sync_worker *worker)
{
	const char *named = eb_site_namespace(worker->away);
	size_t count = 0;
	char **sources = copy_sources(worker, &count);
	int r = 0;

	if (count == 0)
		disconnect(worker);
	else
		r = eb_prefix_watch_update(ctx, worker->prefix_watch,
					   named ? &named : (const char *const *)sources,
					   named ? 1 : count, NULL);
	eb_free_strings(sources, count);
	if (worker->away && !eb_prefix_watch_is_live(worker->prefix_watch))
		eb_job_defer(&worker->job, KEY_CHECK, NULL, RETRY_MOST_MS);
	return r < 0 ? RETRY_LEAST_MS : EB_WATCH_UPDATE_MS;
}

static int64_t tidy(const struct eb_ctx *ctx, void *context)
{
	struct eb_sync_worker *worker = context;
	int64_t wait_ms = worker->away ? watch_away(ctx, worker) : 0;

	if (worker->away)
		wait_ms = eb_sooner_wait(wait_ms, eb_site_trim(worker->away, NULL));
	return eb_sooner_wait(wait_ms, eb_site_trim(worker->home, NULL));
}

static void finish(void *context)
{
	struct eb_sync_worker *worker = context;

	disconnect(worker);
	eb_site_close(worker->home);
}

struct eb_sync_worker *eb_sync_worker_start(const struct eb_agent_config *config,
					    const char *context, struct eb_figures *figures)
{
	struct eb_sync_worker *worker = EB_NEW(struct eb_sync_worker);

	*worker = (struct eb_sync_worker){ .config = config,
					   .context = eb_strdup(context),
					   .figures = figures,
					   .job = { .name = "sync",
						    .run = run_item,
						    .tidy = tidy,
						    .finish = finish,
						    .context = worker,
						    .rest_ms = REST_MS },
					   .mutex = PTHREAD_MUTEX_INITIALIZER };
	/* Only another cluster's site can fail to open. */
	eb_site_open(&config->home, EB_HOME_CONTEXT, &worker->home, NULL);
	eb_job_start(&worker->job);
	return worker;
}

const char *eb_sync_worker_context(const struct eb_sync_worker *worker)
{
	return worker->context;
}

static void source_free(void *value)
{
	struct source *source = value;

	eb_interests_clear(&source->interests);
	eb_map_clear_with(&source->behind, free);
	free(source->name);
	free(source);
}

void eb_sync_worker_assign(struct eb_sync_worker *worker, const char *source, bool has_work,
			   bool changed)
{
	EB_LOCK_SCOPE(&worker->mutex);
	struct eb_span key = eb_span_text(source);
	bool had_work = eb_map_has(&worker->sources, key);

	if (has_work && !had_work) {
		struct source added = { .name = eb_strdup(source) };

		eb_map_put(&worker->sources, key, eb_memdup(&added, sizeof(added)));
	} else if (!has_work && had_work) {
		source_free(eb_map_remove(&worker->sources, key));
		eb_figure_drop(worker->figures, EB_FIGURE_COPIES_BEHIND, source, worker->context);
	}
	if (has_work != had_work || (has_work && changed))
		plan(worker, source, "", "", 0);
}

void eb_sync_worker_stop(struct eb_sync_worker *worker)
{
	eb_job_stop(&worker->job);
}

void eb_sync_worker_free(struct eb_sync_worker *worker)
{
	eb_job_join(&worker->job);
	eb_map_clear_with(&worker->sources, source_free);
	eb_map_clear(&worker->heard);
	pthread_mutex_destroy(&worker->mutex);
	free(worker->context);
	free(worker);
}
