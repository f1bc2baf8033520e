#include "backup/save.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "backup/status.h"
#include "base/log.h"
#include "base/system.h"

#define TRIES 5

/* How far another host's clock may be ahead of ours without being wrong. */
#define SKEW_NS (60 * EB_NS_PER_SECOND)

struct saving {
	const struct eb_ctx *ctx;
	struct eb_store *store;
	const struct eb_backup_request *request;
	struct eb_backend *backend;
	const char *s3_config; /* what this backup uses, if it is a file of the namespace's own */
	struct eb_backup_result *result;
};

void eb_backup_result_clear(struct eb_backup_result *result)
{
	free(result->location);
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

static int write_archive(struct saving *saving, const struct eb_dump *dump, struct eb_error *err)
{
	EB_CLEANUP(eb_archive_clear)
	struct eb_archive archive = { .sink = pass_to_backend, .context = saving };
	struct eb_dump_sink sink = eb_archive_sink(&archive);
	struct eb_backup_status status = { 0 };

	if (!saving->s3_config)
		eb_backup_status_read(saving->ctx, saving->store, &status, NULL);

	const struct eb_archive_header header = {
		.id = saving->result->id,
		.revision = dump->revision,
		.settings = dump->settings,
		.s3_config = saving->s3_config ? (char *)saving->s3_config : status.s3_config,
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

	if (r < 0)
		return r;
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

static int save(struct saving *saving, struct eb_error *err)
{
	struct eb_backup_result *result = saving->result;
	const char *name = eb_store_namespace(saving->store);
	int r = 0;

	memcpy(result->id.namespace_name, name, strlen(name) + 1);
	result->id.store = eb_backup_store_of(saving->store);
	for (int tries = 1; (r = try_once(saving, err)) == EB_E_COMPACTED; tries++) {
		if (tries == TRIES || (saving->backend->one_pass && result->size > 0))
			return eb_error_wrap(err, EB_E_CONFLICT,
					     "run the backup again; it could not read the whole "
					     "namespace at one revision");
		eb_log(EB_LOG_INFO, "starting the backup again: %s", eb_error_message(err).text);
	}
	if (r == EB_E_CORRUPT)
		return eb_error_wrap(err, r,
				     "no backup was made, because namespace %s is damaged; "
				     "'etcdblob verify' names the files",
				     name);
	if (r == 0)
		result->location =
			eb_backend_location(saving->backend, eb_backup_name(&result->id).text);
	return r;
}

/* Of `code`, or of the result if that is 0. */
static void record(const struct saving *saving, int code, const struct eb_error *why)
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
					    .retention = saving->request->retention,
					    .fresh_ns = result->id.time_ns };
	int r = eb_backup_prune(saving->backend, &pruning, &result->pruned, err);

	if (r < 0) {
		eb_error_wrap(err, r, "%s was saved, but older backups stay", result->location);
		record(saving, r, err);
	}
	return r;
}

int eb_backup_save(const struct eb_ctx *ctx, struct eb_store *store,
		   const struct eb_backup_request *request, struct eb_backup_result *result,
		   struct eb_error *err)
{
	EB_AUTO(eb_backend_free) struct eb_backend *opened = NULL;
	const struct eb_backup_destination *destination = request->destination;
	struct saving saving = { .ctx = ctx, .store = store, .request = request, .result = result };
	struct eb_error why = { 0 };
	int r = destination ? eb_backup_destination_open(ctx, destination, &opened, &why) : 0;

	*result = (struct eb_backup_result){ 0 };
	saving.backend = destination ? opened : request->backend;
	if (destination && destination->config_path &&
	    strcmp(destination->config_store.namespace_name, eb_store_namespace(store)) == 0)
		saving.s3_config = destination->config_path;
	if (r == 0)
		r = save(&saving, &why);
	record(&saving, r, &why);
	if (r == 0 && request->retention > 0)
		r = prune_after(&saving, &why);
	return r < 0 ? eb_error_copy(err, r, &why) : 0;
}

int eb_backup_prune(struct eb_backend *backend, const struct eb_pruning *pruning,
		    struct eb_backup_list *removed, struct eb_error *err)
{
	EB_CLEANUP(eb_backup_list_clear) struct eb_backup_list all = { 0 };
	int64_t latest_ns = EB_MAX(eb_wall_ns(), pruning->fresh_ns) + SKEW_NS;
	size_t ahead = 0;
	uint64_t ours = 0;
	int r = eb_backend_list(backend, &all, err);

	assert(pruning->retention > 0);
	*removed = (struct eb_backup_list){ 0 };
	/* One of two clocks is wrong, so such a backup may be the oldest or the newest. */
	for (; r == 0 && ahead < all.count && all.items[ahead].id.time_ns > latest_ns; ahead++)
		if (all.items[ahead].id.store == pruning->store)
			eb_log(EB_LOG_WARNING,
			       "%s is dated in the future, so it is neither counted nor pruned; "
			       "check the clocks, and see 'etcdblob backup rm'",
			       eb_backup_name(&all.items[ahead].id).text);
	for (size_t i = ahead; r == 0 && i < all.count; i++)
		ours += all.items[i].id.store == pruning->store;
	for (size_t i = all.count; r == 0 && ours > pruning->retention && i-- > ahead;) {
		const struct eb_backup_info *item = &all.items[i];

		if (item->id.store != pruning->store || item->id.time_ns == pruning->fresh_ns)
			continue;
		if (!pruning->dry_run)
			r = backend->kind->remove(backend, eb_backup_name(&item->id).text, err);
		if (r == 0)
			EB_PUSH(removed->items, removed->count, *item);
		ours--;
	}
	return r;
}
