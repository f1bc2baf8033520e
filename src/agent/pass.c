#include "agent/pass.h"

#include <errno.h>

#include "backup/status.h"
#include "base/log.h"
#include "store/bundle/finish.h"
#include "store/hold/reconcile.h"
#include "store/space/auto_gc.h"
#include "store/tree/presence.h"
#include "sync/rule.h"

#define RETRY_MS 2000

struct eb_pass eb_pass_new(const struct eb_agent_config *config)
{
	struct eb_pass pass = { .config = config };

	/* Only another cluster's site can fail to open. */
	eb_site_open(&config->home, EB_HOME_CONTEXT, &pass.site, NULL);
	return pass;
}

void eb_pass_clear(struct eb_pass *pass)
{
	eb_site_close(pass->site);
	eb_log_once_clear(&pass->log_once);
	eb_map_clear_with(&pass->backup_times, free);
	*pass = (struct eb_pass){ 0 };
}

static void fail(struct eb_pass *pass)
{
	pass->failures++;
	pass->wait_ms = eb_sooner_wait(pass->wait_ms, RETRY_MS);
}

static bool is_closed_to_us(int code)
{
	return code == -ENOKEY || code == -EKEYREJECTED;
}

int eb_pass_open(const struct eb_ctx *ctx, struct eb_pass *pass, const char *name,
		 struct eb_store **store, struct eb_error *err)
{
	const struct eb_agent_config *config = pass->config;
	struct eb_keyring keyring = eb_home_keyring(&config->home);
	struct eb_store_config skipped = config->home.store;
	int r = eb_site_store(ctx, pass->site, name, store, err);

	/* Unlike a server, the agent saves nobody's bytes in a plain namespace that it serves. */
	keyring.any_plain = !keyring.plain || !keyring.plain[0];
	if (r == 0 && !eb_store_encrypted(*store))
		r = eb_keyring_check_plain(&keyring, name, err);
	skipped.namespace_name = name;
	if (is_closed_to_us(r) && pass->backs_up)
		eb_backup_status_record_skip(ctx, config->home.etcd, &skipped);
	return r;
}

/* Other work is left to whoever has the key, but nobody else is known to make the backup. Trying
 * again soon would not help. */
static void pass_over(struct eb_pass *pass, const char *name, eb_agent_task *task,
		      const struct eb_error *why)
{
	if (pass->backs_up) {
		eb_log_once_add(pass->ctx, &pass->log_once, "namespace %s is not backed up: %s",
				name, eb_error_message(why).text);
		pass->failures++;
	} else if (task == eb_agent_holds) { /* one task speaks for all */
		eb_log_once_add(pass->ctx, &pass->log_once, "namespace %s is passed over: %s", name,
				eb_error_message(why).text);
	}
}

static void serve(struct eb_pass *pass, const char *name, eb_agent_task *task)
{
	struct eb_store *store = NULL;
	struct eb_error why = { 0 };
	int r = eb_pass_open(pass->ctx, pass, name, &store, &why);

	if (pass->config->all_namespaces && is_closed_to_us(r)) {
		pass_over(pass, name, task, &why);
		return;
	}
	if (r == 0)
		r = task(pass, store, &why);
	/* A watch will tell when a missing namespace comes. */
	if (r >= 0 || (r == -ENOENT && !store))
		return;
	eb_log_once_add(pass->ctx, &pass->log_once, "namespace %s: %s", name,
			eb_error_message(&why).text);
	fail(pass);
}

void eb_pass_run(const struct eb_ctx *ctx, struct eb_pass *pass, bool rescan, eb_agent_task *task)
{
	const struct eb_agent_config *config = pass->config;
	const struct eb_namespace_list *list = NULL;
	struct eb_error why = { 0 };

	pass->ctx = ctx;
	pass->backs_up = task == eb_agent_backup;
	if (rescan || pass->failures)
		eb_site_forget(pass->site);
	pass->wait_ms = 0;
	pass->failures = 0;
	if (!config->all_namespaces) {
		serve(pass, config->home.store.namespace_name, task);
	} else if (eb_site_list(ctx, pass->site, &list, &why) < 0) {
		eb_log_once_add(ctx, &pass->log_once, "%s", eb_error_message(&why).text);
		fail(pass);
	} else {
		for (size_t i = 0; i < list->count && !eb_ctx_cancelled(ctx); i++)
			if (!list->items[i].settings.incomplete)
				serve(pass, list->items[i].name, task);
	}
	eb_log_once_turn(&pass->log_once);
}

int eb_agent_holds(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	int64_t wait_ms = 0;
	int r = eb_publication_settle(pass->ctx, store->meta, err);

	if (r == 0)
		r = eb_holds_reconcile(pass->ctx, store->meta, &wait_ms, err);
	pass->wait_ms = eb_sooner_wait(pass->wait_ms, wait_ms);
	return r;
}

int eb_agent_collect(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	pass->wait_ms = eb_sooner_wait(pass->wait_ms, EB_COLLECT_POLL_MS);
	return eb_collect_if_due(pass->ctx, store->space, err);
}

int eb_agent_backup(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	struct eb_backup_schedule schedule = *pass->config->backups;
	struct eb_span name = eb_span_text(eb_store_namespace(store));
	struct eb_backup_timer *timer = eb_map_get(&pass->backup_times, name);
	int64_t wait_ms = 0;

	if (!timer) {
		timer = EB_NEW(struct eb_backup_timer);
		eb_map_put(&pass->backup_times, name, timer);
	}
	schedule.timer = *timer;

	int r = eb_backup_if_due(pass->ctx, store, &schedule, &wait_ms, err);

	*timer = schedule.timer;
	pass->wait_ms = eb_sooner_wait(pass->wait_ms, EB_MAX(wait_ms, 1));
	return r < 0 ? eb_error_wrap(err, r, "backup") : 0;
}

size_t eb_log_sync(const struct eb_ctx *ctx, const char *name, const struct eb_sync_report *report,
		   struct eb_log_once *log_once)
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
			eb_log_once_add(ctx, log_once, "sync from %s: %s", name, text);
	}
	return failures;
}
