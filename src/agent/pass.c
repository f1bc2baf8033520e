#include "agent/pass.h"

#include <errno.h>

#include "backup/status.h"
#include "base/log.h"
#include "store/bundle/finish.h"
#include "store/hold/reconcile.h"
#include "store/space/auto_gc.h"
#include "store/tree/presence.h"
#include "sync/rule.h"

#define RETRY_LEAST_MS 2000
#define RETRY_CLOSED_MS 60000
#define RETRY_MOST_MS 600000

/* Long enough for another client's claim on a pass to run out, or for busy chunks to come free. */
#define COLLECT_AGAIN_MS 35000
#define COLLECT_IDLE_MS 600000

struct eb_pass eb_pass_new(const struct eb_agent_config *config, eb_agent_task *task)
{
	struct eb_pass pass = { .config = config, .task = task };

	/* Only another cluster's site can fail to open. */
	eb_site_open(&config->home, EB_HOME_CONTEXT, &pass.site, NULL);
	return pass;
}

static void served_free(void *value)
{
	struct eb_served *served = value;

	eb_log_once_clear(&served->log_once);
	free(served);
}

void eb_pass_clear(struct eb_pass *pass)
{
	eb_site_close(pass->site);
	eb_map_clear_with(&pass->namespaces, served_free);
	*pass = (struct eb_pass){ 0 };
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
	if (is_closed_to_us(r) && pass->task == eb_agent_backup)
		eb_backup_status_record_skip(ctx, config->home.etcd, &skipped);
	return r;
}

/* Other work is left to whoever has the key, but nobody else is known to make the backup. */
static void pass_over(struct eb_pass *pass, const struct eb_error *why)
{
	struct eb_log_once *log_once = &pass->served->log_once;

	if (pass->task == eb_agent_backup) {
		eb_log_once_add(pass->ctx, log_once, "namespace %s is not backed up: %s",
				pass->item->key, eb_error_message(why).text);
		pass->failures++;
	} else if (pass->task == eb_agent_holds) { /* one task speaks for all */
		eb_log_once_add(pass->ctx, log_once, "namespace %s is passed over: %s",
				pass->item->key, eb_error_message(why).text);
	}
}

/* Returns when to try again. */
static int64_t account_for_failure(struct eb_pass *pass, int code, const struct eb_error *why)
{
	struct eb_served *served = pass->served;

	if (pass->config->all_namespaces && is_closed_to_us(code)) {
		pass_over(pass, why);
		return eb_next_retry_ms(served->retry_ms, RETRY_CLOSED_MS, RETRY_MOST_MS);
	}
	eb_log_once_add(pass->ctx, &served->log_once, "namespace %s: %s", pass->item->key,
			eb_error_message(why).text);
	pass->failures++;
	return eb_next_retry_ms(eb_unanswered(code) ? 0 : served->retry_ms, RETRY_LEAST_MS,
				RETRY_MOST_MS);
}

int64_t eb_pass_serve(const struct eb_ctx *ctx, struct eb_pass *pass,
		      const struct eb_job_item *item)
{
	struct eb_span name = eb_span_text(item->key);
	struct eb_store *store = NULL;
	struct eb_error why = { 0 };

	if (!eb_map_has(&pass->namespaces, name))
		eb_map_put(&pass->namespaces, name, EB_NEW(struct eb_served));
	pass->ctx = ctx;
	pass->item = item;
	pass->served = eb_map_get(&pass->namespaces, name);
	pass->wait_ms = eb_spread_ms(EB_RECHECK_MS);
	eb_site_trim(pass->site, NULL);
	eb_site_refresh(ctx, pass->site, item->key);

	int r = eb_pass_open(ctx, pass, item->key, &store, &why);
	bool is_gone = r == -ENOENT || (r < 0 && pass->config->all_namespaces &&
					why.remedy == EB_REMEDY_FINISH_RESTORE);

	if (pass->absent && (is_gone || is_closed_to_us(r)))
		pass->absent(pass, item->key, !is_gone);
	/* A watch will tell when it comes. */
	if (is_gone) {
		served_free(eb_map_remove(&pass->namespaces, name));
		return 0;
	}
	if (r == 0)
		r = pass->task(pass, store, &why);
	pass->served->retry_ms = r < 0 ? account_for_failure(pass, r, &why) : 0;
	eb_log_once_turn(&pass->served->log_once);
	return eb_sooner_wait(pass->wait_ms, pass->served->retry_ms);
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

/* Watches tell of garbage and of others' passes. Only expiry has to be asked after. */
int eb_agent_collect(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	struct eb_settings settings = eb_namespace_settings(store->ns);
	int64_t period_ms = EB_MIN(eb_settings_shortest_period_ms(&settings) / 2, COLLECT_IDLE_MS);

	pass->wait_ms = EB_MAX(eb_spread_ms(period_ms + 1), EB_COLLECT_POLL_MS);
	if (pass->item->woken && pass->item->waited_ms > 0)
		pass->wait_ms = EB_MIN(pass->wait_ms, COLLECT_AGAIN_MS);
	return eb_collect_if_due(pass->ctx, store->space, err);
}

int eb_agent_backup(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	struct eb_backup_schedule schedule = *pass->config->backups;
	int64_t wait_ms = 0;

	schedule.timer = pass->served->backup_timer;

	int r = eb_backup_if_due(pass->ctx, store, &schedule, &wait_ms, err);

	pass->served->backup_timer = schedule.timer;
	pass->wait_ms = eb_sooner_wait(pass->wait_ms, EB_MAX(wait_ms, 1));
	return r < 0 ? eb_error_wrap(err, r, "backup") : 0;
}

void eb_log_copy(const char *source, const struct eb_copy_row *row, bool is_news)
{
	EB_AUTO_FREE char *text = eb_copy_text(row);

	if (row->written || row->state == EB_COPY_REMOVED)
		eb_log(EB_LOG_INFO, "sync from %s: %s", source, text);
	else if (row->state == EB_COPY_PENDING)
		eb_log(EB_LOG_DEBUG, "sync from %s: %s", source, text);
	else if (row->state != EB_COPY_CURRENT && is_news)
		eb_log(EB_LOG_WARNING, "sync from %s: %s", source, text);
}
