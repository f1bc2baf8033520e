#include "agent/pass.h"

#include <errno.h>

#include "base/log.h"
#include "store/hold/reconcile.h"
#include "store/space/auto_gc.h"
#include "store/tree/presence.h"
#include "sync/rule.h"

#define RETRY_MS 2000

struct eb_round eb_round_new(const struct eb_agent_config *config)
{
	struct eb_round round = { .config = config };

	/* Only another cluster's site can fail to open. */
	eb_site_open(&config->home, EB_HOME_CONTEXT, &round.site, NULL);
	return round;
}

void eb_round_clear(struct eb_round *round)
{
	eb_site_close(round->site);
	eb_troubles_clear(&round->troubles);
	eb_map_clear_with(&round->backup_times, free);
	*round = (struct eb_round){ 0 };
}

static void fail(struct eb_round *round)
{
	round->failures++;
	round->wait_ms = eb_sooner_wait(round->wait_ms, RETRY_MS);
}

static void serve(struct eb_round *round, const char *name, eb_duty *duty, void *context)
{
	struct eb_store *store = NULL;
	struct eb_error why = { 0 };
	int r = eb_site_store(round->ctx, round->site, name, &store, &why);
	bool is_strangers = round->config->all_namespaces && (r == -ENOKEY || r == -EKEYREJECTED);

	if (r == 0)
		r = duty(round, store, context, &why);
	/* Whoever has its key can run an agent for it. Of a missing one, a watch will tell. */
	if (r >= 0 || is_strangers || (r == -ENOENT && !store))
		return;
	eb_troubles_add(round->ctx, &round->troubles, "namespace %s: %s", name,
			eb_error_message(&why).text);
	fail(round);
}

void eb_round_run(const struct eb_ctx *ctx, struct eb_round *round, bool unsettled, eb_duty *duty,
		  void *context)
{
	const struct eb_agent_config *config = round->config;
	const struct eb_namespace_list *list = NULL;
	struct eb_error why = { 0 };

	round->ctx = ctx;
	if (unsettled || round->failures)
		eb_site_forget(round->site);
	round->wait_ms = 0;
	round->failures = 0;
	if (!config->all_namespaces) {
		serve(round, config->home.store.namespace_name, duty, context);
	} else if (eb_site_list(ctx, round->site, &list, &why) < 0) {
		eb_troubles_add(ctx, &round->troubles, "%s", eb_error_message(&why).text);
		fail(round);
	} else {
		for (size_t i = 0; i < list->count && !eb_ctx_cancelled(ctx); i++)
			if (!list->items[i].settings.incomplete)
				serve(round, list->items[i].name, duty, context);
	}
	eb_troubles_turn(&round->troubles);
}

int eb_duty_holds(struct eb_round *round, struct eb_store *store, void *context,
		  struct eb_error *err)
{
	int64_t wait_ms = 0;
	int r = eb_holds_settle(round->ctx, store->meta, &wait_ms, err);

	(void)context;
	round->wait_ms = eb_sooner_wait(round->wait_ms, wait_ms);
	return r;
}

int eb_duty_collect(struct eb_round *round, struct eb_store *store, void *context,
		    struct eb_error *err)
{
	(void)context;
	round->wait_ms = eb_sooner_wait(round->wait_ms, EB_COLLECT_POLL_MS);
	return eb_collect_if_due(round->ctx, store->space, err);
}

int eb_duty_backup(struct eb_round *round, struct eb_store *store, void *context,
		   struct eb_error *err)
{
	struct eb_backup_schedule schedule = *round->config->backups;
	struct eb_span name = eb_span_text(eb_store_namespace(store));
	int64_t *not_before_ms = eb_map_get(&round->backup_times, name);
	int64_t wait_ms = 0;

	(void)context;
	if (!not_before_ms) {
		not_before_ms = EB_NEW(int64_t);
		eb_map_put(&round->backup_times, name, not_before_ms);
	}
	schedule.not_before_ms = *not_before_ms;

	int r = eb_backup_if_due(round->ctx, store, &schedule, &wait_ms, err);

	*not_before_ms = schedule.not_before_ms;
	round->wait_ms = eb_sooner_wait(round->wait_ms, EB_MAX(wait_ms, 1));
	return r < 0 ? eb_error_wrap(err, r, "backup") : 0;
}

size_t eb_log_sync(const struct eb_ctx *ctx, const char *name, const struct eb_sync_report *report,
		   struct eb_troubles *troubles)
{
	size_t failures = 0;

	for (size_t i = 0; i < report->count; i++) {
		const struct eb_copy_row *row = &report->rows[i];
		EB_AUTO_FREE char *text = eb_copy_text(row);

		failures += eb_copy_failed(row);
		if (row->written || row->state == EB_COPY_REMOVED)
			eb_log(EB_LOG_INFO, "sync from %s: %s", name, text);
		else if (row->state == EB_COPY_PENDING)
			eb_log(EB_LOG_DEBUG, "sync from %s: %s", name, text);
		else if (row->state != EB_COPY_CURRENT)
			eb_troubles_add(ctx, troubles, "sync from %s: %s", name, text);
	}
	return failures;
}
