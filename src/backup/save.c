#include "backup/save.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "backup/elapsed.h"
#include "backup/order.h"
#include "backup/status.h"
#include "base/log.h"
#include "base/system.h"
#include "verify/verify.h"

#define TRIES 5
#define DEFAULT_RETENTION 5

struct saving {
	const struct eb_ctx *ctx;
	struct eb_store *store;
	const struct eb_backup_request *request;
	struct eb_backend *backend;
	const char *s3_config; /* what this backup uses, if it is a file of the namespace's own */
	struct eb_backup_result *result;

	struct eb_backup_status status;
	struct eb_omission *omission;
	struct eb_lineage lineage;
	int64_t elapsed;
	struct eb_backup_position previous; /* of the store's last backup in this folder */
};

void eb_backup_result_clear(struct eb_backup_result *result)
{
	free(result->location);
	eb_buf_clear(&result->left_out);
	eb_backup_list_clear(&result->pruned);
	*result = (struct eb_backup_result){ 0 };
}

static int pass_to_backend(struct eb_span bytes, void *context, struct eb_error *err)
{
	const struct saving *saving = context;
	const struct eb_backup_request *request = saving->request;

	saving->result->size += bytes.size;
	if (request->progress)
		request->progress(saving->result->size, request->context);
	return saving->backend->kind->write(saving->backend, bytes, err);
}

/* This backup's own, or else the last that any used. May be empty. */
static const char *settings_path(const struct saving *saving)
{
	return saving->s3_config ? saving->s3_config : saving->status.s3_config;
}

/* As in k3s, a backup made by hand prunes only if it is told to. */
static uint64_t retention_of(const struct saving *saving)
{
	if (saving->request->retention || !saving->request->interval_ms)
		return saving->request->retention;
	return saving->backend->retention ? saving->backend->retention : DEFAULT_RETENTION;
}

static int write_archive(struct saving *saving, const struct eb_dump *dump, struct eb_error *err)
{
	EB_CLEANUP(eb_archive_clear)
	struct eb_archive archive = { .sink = pass_to_backend, .context = saving };
	struct eb_dump_sink sink = eb_archive_sink(&archive);
	bool went_back = dump->revision < saving->previous.revision;
	const struct eb_archive_header header = {
		.id = saving->result->id,
		.position = { saving->previous.era + went_back, dump->revision },
		.elapsed = saving->elapsed,
		.lineage = saving->lineage,
		.retention = retention_of(saving),
		.settings = dump->settings,
		.s3_config = (char *)settings_path(saving),
		.left_out = saving->omission->paths,
	};
	int r = eb_archive_write_header(&archive, &header, err);

	if (r == 0)
		r = eb_dump_run(saving->ctx, saving->store->ns, dump, &sink,
				&saving->result->totals, err);
	return r < 0 ? r : eb_archive_write_end(&archive, err);
}

static int try_once(struct saving *saving, struct eb_error *err)
{
	EB_CLEANUP(eb_dump_clear) struct eb_dump dump = { 0 };
	struct eb_backup_result *result = saving->result;
	struct eb_backend *backend = saving->backend;
	int r = eb_dump_start(saving->ctx, saving->store->ns, &dump, err);

	if (r == 0)
		r = eb_omission_plan(saving->ctx, saving->store, dump.revision,
				     settings_path(saving), saving->omission, err);
	if (r < 0)
		return r;
	dump.omission = saving->omission;
	result->id.time_ns = eb_wall_ns() / EB_NS_PER_MS * EB_NS_PER_MS;
	result->revision = dump.revision;
	result->size = 0;
	r = backend->kind->create(backend, eb_backup_name(&result->id).text, err);
	if (r == 0)
		r = write_archive(saving, &dump, err);
	if (r == 0)
		r = backend->kind->commit(backend, err);
	backend->kind->discard(backend);
	return r;
}

/* A restore from a file, or of etcd's own snapshot, has seen no folder of backups. So the first
 * backup into one settles the lineage. */
static int find_lineage(struct saving *saving, struct eb_error *err)
{
	struct eb_lineage *lineage = &saving->lineage;
	uint64_t source = saving->status.restored_from;
	int r = eb_lineage_read(saving->ctx, saving->store, lineage, err);
	bool is_news = r == 0 && source && !eb_lineage_find(lineage, source);

	if (is_news) {
		eb_lineage_add(lineage, (struct eb_predecessor){ .store = source });
		lineage->settled = false;
	}
	if (r < 0 || lineage->count == 0 || lineage->settled)
		return r;

	struct eb_lineage settled = *lineage;

	if (!saving->backend->one_file)
		eb_lineage_settle(saving->backend, eb_store_namespace(saving->store), &settled,
				  NULL);
	/* Unless it is stored, each backup would take over anew from an original that lives on. */
	if ((is_news || settled.settled) &&
	    eb_lineage_write(saving->ctx, saving->store, &settled, NULL) == 0)
		*lineage = settled;
	return 0;
}

/* Comes before the revision is read, which is then lower only if etcd has gone back. A folder that
 * is missing or may not be read is no reason to make no backup. */
static void find_previous(struct saving *saving)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list list = { 0 };

	if (!saving->backend->one_file)
		eb_recent_backups_of_store(saving->backend, saving->result->id.store, &list, NULL);
	for (size_t i = 0; i < list.count; i++)
		if (eb_backup_position_compare(list.items[i].position, saving->previous) > 0)
			saving->previous = list.items[i].position;
}

/* A dump stops at the first damage, and knows no paths. A check finds and marks it all. */
static int report_damage(const struct saving *saving, struct eb_error *err)
{
	EB_CLEANUP(eb_verify_report_clear) struct eb_verify_report report = { 0 };

	if (eb_verify(saving->ctx, saving->store->meta, NULL, &report, NULL) == 0 &&
	    report.damage_count > 0)
		eb_error_set(err, EB_E_CORRUPT, "%s: %s", report.damage[0].path,
			     report.damage[0].reason);
	return eb_error_wrap(err, EB_E_CORRUPT,
			     "no backup was made, because namespace %s is damaged; "
			     "'etcdblob verify' names all the files",
			     eb_store_namespace(saving->store));
}

static int save(struct saving *saving, struct eb_error *err)
{
	struct eb_backup_result *result = saving->result;
	const char *name = eb_store_namespace(saving->store);
	int r = 0;

	memcpy(result->id.namespace_name, name, strlen(name) + 1);
	result->id.store = eb_backup_store_of(saving->store);
	eb_backup_status_read(saving->ctx, saving->store, &saving->status, NULL);
	r = find_lineage(saving, err);
	if (r < 0)
		return r;
	find_previous(saving);
	saving->elapsed = eb_elapsed_now(saving->ctx, saving->store, false);
	for (int tries = 1; (r = try_once(saving, err)) == EB_E_COMPACTED; tries++) {
		if (tries == TRIES || (saving->backend->one_pass && result->size > 0))
			return eb_error_wrap(err, EB_E_CONFLICT,
					     "run the backup again; it could not read the whole "
					     "namespace at one revision");
		eb_log(EB_LOG_INFO, "starting the backup again: %s", eb_error_message(err).text);
	}
	if (r == EB_E_CORRUPT)
		return report_damage(saving, err);
	eb_buf_append(&result->left_out, saving->omission->paths.data,
		      saving->omission->paths.size);
	if (r == 0)
		result->location =
			eb_backend_location(saving->backend, eb_backup_name(&result->id).text);
	return r;
}

/* Tells `backup status` of the failure `code`, or of the success if that is 0. */
static void record_outcome(const struct saving *saving, int code, const struct eb_error *why)
{
	const struct eb_backup_request *request = saving->request;
	struct eb_backup_result *result = saving->result;
	struct eb_backup_name name = eb_backup_name(&result->id);

	if (code == -EINTR || code == -EPIPE)
		return;

	EB_AUTO_FREE char *destination =
		request->destination
			? eb_backup_destination_label(saving->ctx, request->destination)
			: eb_strdup(request->backend->where);
	struct eb_error_message error = eb_error_message(why);
	struct eb_backup_event event = {
		.destination = destination,
		.s3_config = saving->s3_config,
		.interval_ms = request->interval_ms,
		.time_ns = code < 0 ? eb_wall_ns() : result->id.time_ns,
		.name = code < 0 ? NULL : name.text,
		.elapsed = saving->elapsed,
		.location = result->location,
		.size = result->size,
		.error = code < 0 ? error.text : NULL,
	};

	result->recorded = eb_backup_status_record(saving->ctx, saving->store, &event);
}

static int prune_after(const struct saving *saving, struct eb_error *err)
{
	struct eb_backup_result *result = saving->result;
	const struct eb_pruning pruning = { .store = result->id.store,
					    .retention = retention_of(saving),
					    .fresh_ns = result->id.time_ns };
	int r = eb_backup_prune(saving->backend, &pruning, &result->pruned, err);

	if (r < 0) {
		eb_error_wrap(err, r, "%s was saved, but older backups stay", result->location);
		record_outcome(saving, r, err);
	}
	return r;
}

int eb_backup_save(const struct eb_ctx *ctx, struct eb_store *store,
		   const struct eb_backup_request *request, struct eb_backup_result *result,
		   struct eb_error *err)
{
	EB_AUTO(eb_backend_free) struct eb_backend *opened = NULL;
	const struct eb_backup_destination *destination = request->destination;
	EB_CLEANUP(eb_omission_clear) struct eb_omission omission = { 0 };
	struct saving saving = { .ctx = ctx,
				 .store = store,
				 .request = request,
				 .result = result,
				 .omission = &omission };
	struct eb_error why = { 0 };
	int r = destination ? eb_backup_destination_open(ctx, destination, &opened, &why) : 0;

	*result = (struct eb_backup_result){ 0 };
	saving.backend = destination ? opened : request->backend;
	if (destination && destination->config_path &&
	    strcmp(destination->config_store.namespace_name, eb_store_namespace(store)) == 0)
		saving.s3_config = destination->config_path;
	if (r == 0)
		r = save(&saving, &why);
	record_outcome(&saving, r, &why);
	if (r == 0 && retention_of(&saving) > 0 && retention_of(&saving) != EB_KEEP_ALL_BACKUPS)
		r = prune_after(&saving, &why);
	return r < 0 ? eb_error_copy(err, r, &why) : 0;
}

static int retention_in_force(const struct eb_backend *backend, const struct eb_backup_list *ours,
			      uint64_t *retention, struct eb_error *err)
{
	for (size_t i = 0; *retention == 0 && i < ours->count; i++)
		*retention = ours->items[i].retention;
	if (*retention == 0)
		*retention = backend->retention;
	if (*retention == 0 && ours->count > 0)
		return eb_error_set(err, -EINVAL,
				    "this namespace's backups in %s record no retention; say how "
				    "many to keep with --retention",
				    backend->where);
	return 0;
}

int eb_backup_prune(struct eb_backend *backend, const struct eb_pruning *pruning,
		    struct eb_backup_list *removed, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list ours = { 0 };
	uint64_t retention = pruning->retention;
	uint64_t kept = pruning->fresh_ns != 0;
	size_t first_old = 0;
	int r = eb_backups_of_store(backend, pruning->store, &ours, err);

	*removed = (struct eb_backup_list){ 0 };
	if (r == 0)
		r = retention_in_force(backend, &ours, &retention, err);
	for (; first_old < ours.count && kept < retention; first_old++)
		kept += ours.items[first_old].has_header &&
			ours.items[first_old].id.time_ns != pruning->fresh_ns;
	for (size_t i = ours.count; r == 0 && i-- > first_old;) {
		const struct eb_backup_info *item = &ours.items[i];

		if (item->too_new || item->id.time_ns == pruning->fresh_ns)
			continue;
		if (!pruning->dry_run)
			r = backend->kind->remove(backend, eb_backup_name(&item->id).text, err);
		if (r == 0)
			EB_PUSH(removed->items, removed->count, *item);
	}
	return r;
}
