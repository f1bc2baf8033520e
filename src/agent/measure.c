#include "agent/measure.h"

#include "agent/scrub.h"
#include "backup/status.h"
#include "base/file.h"
#include "base/system.h"
#include "etcd/diagnose.h"
#include "etcd/maintenance.h"
#include "store/space/quota.h"
#include "store/space/stamps.h"
#include "store/tree/lock.h"
#include "store/tree/presence.h"

#define HEADROOM_MS 30000
#define CERTIFICATES_MS 300000
#define HANDSHAKE_MS 3000

/* Counting reads every stamp, so it rests this many times as long as it took. */
#define COUNT_REST 50
#define COUNT_REST_MOST_MS 300000

static void set(struct eb_pass *pass, enum eb_figure figure, int64_t value)
{
	eb_figure_set(pass->context, figure, pass->item->key, NULL, value);
}

static void set_if(struct eb_pass *pass, bool applies, enum eb_figure figure, int64_t value)
{
	if (applies)
		set(pass, figure, value);
	else
		eb_figure_drop(pass->context, figure, pass->item->key, NULL);
}

static int measure_bytes(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	uint64_t limit = eb_namespace_settings(store->ns).limit_bytes;
	int64_t start_ms = eb_monotonic_ms();
	uint64_t bytes = 0;

	set_if(pass, limit > 0, EB_FIGURE_LIMIT_BYTES, (int64_t)EB_MIN(limit, INT64_MAX));
	if (start_ms < pass->served->count_after_ms) {
		pass->wait_ms = pass->served->count_after_ms - start_ms;
		return 0;
	}

	int r = eb_stamps_total(pass->ctx, store->ns, &bytes, err);
	int64_t rest_ms = COUNT_REST * (eb_monotonic_ms() - start_ms);

	if (r < 0)
		return r;
	pass->served->count_after_ms = start_ms + EB_MIN(rest_ms, COUNT_REST_MOST_MS);
	set(pass, EB_FIGURE_STORED_BYTES, (int64_t)bytes);
	return 0;
}

static int measure_backups(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	struct eb_backup_status status;
	int r = eb_backup_status_read(pass->ctx, store, &status, err);

	if (r < 0 && r != EB_E_CORRUPT)
		return r;

	/* Our own schedule counts even before it has left a record. */
	int64_t own_ms = pass->config->backups->interval_ms;
	int64_t interval_ms = own_ms > 0 ? own_ms : status.interval_ms;
	const struct eb_backup_series *series =
		interval_ms > 0 || status.skipped ? &status.scheduled : &status.all;

	set(pass, EB_FIGURE_BACKUP_SUCCESS, series->success_ns / EB_NS_PER_SECOND);
	set(pass, EB_FIGURE_BACKUP_FAILING, series->failing);
	set_if(pass, interval_ms > 0, EB_FIGURE_BACKUP_INTERVAL, interval_ms / 1000);
	return 0;
}

static int measure_locks(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	EB_CLEANUP(eb_locks_clear) struct eb_locks locks = { 0 };
	int r = eb_locks_list(pass->ctx, store->meta, NULL, &locks, err);
	int64_t oldest = 0;

	for (size_t i = 0; i < locks.count; i++)
		oldest = eb_sooner_wait(oldest, locks.items[i].since_ns / EB_NS_PER_SECOND);
	if (r == 0)
		set(pass, EB_FIGURE_OLDEST_LOCK, oldest);
	return r;
}

static int measure_damage(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	int64_t names = 0;
	int r = eb_scrub_damage(pass->ctx, store, &names, err);

	if (r == 0)
		set_if(pass, names >= 0, EB_FIGURE_DAMAGED_FILES, names);
	return r;
}

int eb_measure_namespace(struct eb_pass *pass, struct eb_store *store, struct eb_error *err)
{
	eb_agent_task *const parts[] = { measure_backups, measure_damage, measure_bytes,
					 measure_locks };
	int r = 0;

	set(pass, EB_FIGURE_SERVED, 1);
	for (size_t i = 0; r == 0 && i < EB_COUNT(parts); i++)
		r = parts[i](pass, store, err);
	return r < 0 ? eb_error_wrap(err, r, "metrics") : 0;
}

void eb_measure_absence(struct eb_pass *pass, const char *name, bool exists)
{
	for (enum eb_figure figure = 0; figure <= EB_FIGURE_OLDEST_LOCK; figure++)
		if (figure == EB_FIGURE_SERVED && exists)
			eb_figure_set(pass->context, figure, name, NULL, 0);
		else
			eb_figure_drop(pass->context, figure, name, NULL);
}

int64_t eb_measure_headroom(const struct eb_ctx *ctx, const struct eb_agent_config *config,
			    struct eb_figures *figures)
{
	EB_AUTO(eb_namespace_free) struct eb_namespace *ns = NULL;
	struct eb_quota_status quota;

	if (eb_namespace_new(config->home.etcd, &config->home.store, &ns, NULL) < 0)
		return HEADROOM_MS;

	EB_AUTO(eb_space_free) struct eb_space *space = eb_space_new(ns);

	if (eb_quota_read(ctx, space, false, &quota, NULL) == 0 && quota.measured &&
	    quota.quota != EB_NO_QUOTA) {
		eb_figure_set(figures, EB_FIGURE_HEADROOM_BYTES, NULL, NULL,
			      (int64_t)quota.headroom);
		eb_figure_set(figures, EB_FIGURE_QUOTA_BYTES, NULL, NULL, (int64_t)quota.quota);
	}
	return HEADROOM_MS;
}

/* Loaded as if it were a CA, since a client's would be refused once it has expired. */
static void measure_file(struct eb_figures *figures, const char *role, const char *path,
			 bool longest)
{
	EB_CLEANUP(eb_tls_clear) struct eb_tls tls = { 0 };
	const struct eb_tls_files files = { .cacert = (char *)path };

	if (path && eb_file_can_reread(path) && eb_tls_load(&files, &tls, NULL) == 0)
		eb_figure_set(figures, EB_FIGURE_CERTIFICATE, role, path,
			      eb_tls_validity(&tls.roots, longest).until);
	eb_buf_wipe(&tls.roots); /* one file may hold the key as well */
}

static bool can_reread(const struct eb_tls_files *files)
{
	return (!files->cacert || eb_file_can_reread(files->cacert)) &&
	       (!files->cert ||
		(files->key && eb_file_can_reread(files->cert) && eb_file_can_reread(files->key)));
}

int64_t eb_measure_certificates(const struct eb_ctx *ctx, const struct eb_agent_config *config,
				struct eb_figures *figures)
{
	EB_CLEANUP(eb_tls_clear) struct eb_tls tls = { 0 };
	const struct eb_etcd_config *connection = config->connection;
	const struct eb_tls_files files = { (char *)connection->cacert, (char *)connection->cert,
					    (char *)connection->key };
	struct eb_etcd *etcd = config->home.etcd;
	int64_t wait_ms = CERTIFICATES_MS;

	measure_file(figures, "ca", connection->cacert, true);
	measure_file(figures, "client", connection->cert, false);
	/* etcd shows its certificate even to a stranger, but would log a refusal. */
	if (can_reread(&files))
		(void)eb_tls_load(&files, &tls, NULL);
	for (size_t i = 0; i < eb_etcd_endpoint_count(etcd); i++) {
		const struct eb_endpoint *endpoint = eb_etcd_endpoint(etcd, i);
		struct eb_validity dates;

		if (!endpoint->tls)
			continue;
		if (eb_server_validity(ctx, endpoint, &tls, eb_monotonic_ms() + HANDSHAKE_MS,
				       &dates))
			eb_figure_set(figures, EB_FIGURE_CERTIFICATE, "server", endpoint->name,
				      dates.until);
		else
			wait_ms = HEADROOM_MS;
	}
	return wait_ms;
}
