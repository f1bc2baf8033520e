#include "bench/clients.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/parallel.h"
#include "base/system.h"
#include "store/file.h"
#include "store/space/gc_policy.h"
#include "store/tree/path.h"
#include "store/write/writer.h"

/* Raw etcd is the ceiling, so its requests are large and overlap. Values of 64 KiB or of
 * 1 MiB were no faster. */
#define RAW_VALUE (256 * EB_KIB)
#define RAW_REQUEST EB_MIB
#define RAW_IN_FLIGHT 4

#define MANY_FILE_SIZE 200
#define MANY_THREADS 32

/* Everything that is set up before the clock starts. */
struct session {
	struct eb_transfer *transfer;
	struct eb_etcd *etcd;
	struct eb_store *store;
	int fd;
};

static void close_session(struct session *session)
{
	eb_store_close(session->store);
	eb_etcd_close(session->etcd);
	eb_close_auto(&session->fd);
}

static bool uses_library(const struct eb_transfer *transfer)
{
	return transfer->trial->subject == EB_SUBJECT_LIBRARY;
}

static int timed(struct eb_transfer *transfer, int flags,
		 int (*work)(struct session *, struct eb_error *), struct eb_error *err)
{
	const struct eb_trial *trial = transfer->trial;
	EB_CLEANUP(close_session)
	struct session session = {
		.transfer = transfer,
		.fd = open(transfer->path, flags | O_CLOEXEC, 0600),
	};

	if (session.fd < 0)
		return eb_error_errno(err, "cannot open %s", transfer->path);

	int r = eb_trial_connect(trial, &session.etcd, err);

	if (r == 0 && uses_library(transfer))
		r = eb_store_open(EB_BACKGROUND, session.etcd, &trial->store, &session.store, err);
	if (r < 0)
		return r;

	int64_t start = eb_monotonic_ns();

	r = work(&session, err);
	transfer->seconds = eb_seconds_since(start);
	return r;
}

static int write_out(struct eb_span bytes, void *context, struct eb_error *err)
{
	const struct session *session = context;
	int r = eb_write_all(session->fd, bytes.data, bytes.size);

	if (r < 0)
		return eb_error_set(err, r, "cannot write %s: %s", session->transfer->path,
				    strerror(-r));
	return 0;
}

static int save_with_library(struct session *session, struct eb_error *err)
{
	struct eb_save save = { 0 };
	int r = eb_resolve(EB_BACKGROUND, session->store->meta, EB_TRIAL_FILE, 0, &save.name, err);

	if (r < 0)
		return r;

	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(session->store->io, &save.name, NULL);

	r = eb_writer_write_from(EB_BACKGROUND, writer, session->fd, NULL, NULL, err);
	return r < 0 ? r : eb_writer_commit(EB_BACKGROUND, writer, &save, NULL, NULL, err);
}

static int load_with_library(struct session *session, struct eb_error *err)
{
	EB_AUTO(eb_reader_close) struct eb_reader *reader = NULL;
	struct eb_name name = { 0 };
	int r = eb_resolve(EB_BACKGROUND, session->store->meta, EB_TRIAL_FILE, 0, &name, err);

	if (r == 0)
		r = eb_reader_open(EB_BACKGROUND, session->store->io, &name, 0, &reader, err);
	return r < 0 ? r : eb_reader_stream(EB_BACKGROUND, reader, write_out, session, err);
}

char *eb_peer_keys(const struct eb_trial *trial)
{
	return eb_format("%speer/%u/", trial->keys, trial->saves);
}

static char *request_prefix(const struct eb_trial *trial, size_t request)
{
	EB_AUTO_FREE char *keys = eb_peer_keys(trial);

	return eb_format("%s%08zu/", keys, request);
}

char *eb_raw_key(const struct eb_trial *trial, size_t request, size_t value)
{
	EB_AUTO_FREE char *prefix = request_prefix(trial, request);

	return eb_format("%s%02zu", prefix, value);
}

/* Fills in request number `index`. */
typedef int request_builder(struct session *session, size_t index, struct eb_txn *txn,
			    struct eb_error *err);

static int build_puts(struct session *session, size_t index, struct eb_txn *txn,
		      struct eb_error *err)
{
	EB_AUTO_FREE uint8_t *value = eb_resize(NULL, RAW_VALUE, 1);

	for (size_t i = 0; i < RAW_REQUEST / RAW_VALUE; i++) {
		EB_AUTO_FREE char *key = eb_raw_key(session->transfer->trial, index, i);
		ssize_t size = eb_read_all(session->fd, value, RAW_VALUE);

		if (size < 0)
			return eb_error_set(err, (int)size, "cannot read %s: %s",
					    session->transfer->path, strerror((int)-size));
		if (size > 0)
			eb_txn_put(txn, key, eb_span_of(value, (size_t)size), 0);
	}
	return 0;
}

static int build_get(struct session *session, size_t index, struct eb_txn *txn,
		     struct eb_error *err)
{
	EB_AUTO_FREE char *prefix = request_prefix(session->transfer->trial, index);

	(void)err;
	eb_txn_get(txn, (struct eb_get){ .key = prefix, .prefix = true });
	return 0;
}

/* Writes out any values that the reply holds. */
static int finish_request(struct session *session, struct eb_call *call, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int r = eb_call_finish(EB_BACKGROUND, call, &reply, err);

	for (size_t i = 0; r == 0 && i < reply->results[0].kv_count; i++)
		r = write_out(reply->results[0].kvs[i].value, session, err);
	return r;
}

static int pipeline(struct session *session, request_builder *build, struct eb_error *err)
{
	size_t count = (session->transfer->trial->size + RAW_REQUEST - 1) / RAW_REQUEST;
	struct eb_call *calls[RAW_IN_FLIGHT] = { 0 };
	int r = 0;

	for (size_t i = 0; i < count + RAW_IN_FLIGHT; i++) {
		EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
		struct eb_call **slot = &calls[i % RAW_IN_FLIGHT];

		if (r == 0 && i < count)
			r = build(session, i, &txn, err);
		if (*slot && r < 0)
			(void)eb_call_finish(EB_BACKGROUND, *slot, NULL, NULL);
		else if (*slot)
			r = finish_request(session, *slot, err);
		*slot = r == 0 && i < count ? eb_etcd_txn_start(EB_BACKGROUND, session->etcd, &txn)
					    : NULL;
	}
	return r;
}

static int save_raw(struct session *session, struct eb_error *err)
{
	return pipeline(session, build_puts, err);
}

static int load_raw(struct session *session, struct eb_error *err)
{
	return pipeline(session, build_get, err);
}

int eb_client_save(void *job, struct eb_error *err)
{
	return timed(job, O_RDONLY, uses_library(job) ? save_with_library : save_raw, err);
}

int eb_client_load(void *job, struct eb_error *err)
{
	return timed(job, O_WRONLY | O_CREAT | O_TRUNC,
		     uses_library(job) ? load_with_library : load_raw, err);
}

int eb_raw_put(struct eb_etcd *etcd, const char *key, struct eb_span value, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	eb_txn_put(&txn, key, value, 0);
	return eb_etcd_txn(EB_BACKGROUND, etcd, &txn, NULL, err);
}

struct preparation {
	const struct eb_trial *trial;
	size_t count;
	eb_parallel_job *work;
};

static int save_random(struct eb_store *store, const char *path, size_t size, struct eb_error *err)
{
	EB_AUTO_FREE uint8_t *bytes = eb_alloc(size, 1);
	struct eb_save save = { 0 };
	int r = eb_resolve(EB_BACKGROUND, store->meta, path, EB_RESOLVE_MAKE_PARENTS, &save.name,
			   err);

	if (r < 0)
		return r;

	EB_AUTO(eb_writer_free)
	struct eb_writer *writer = eb_writer_new(store->io, &save.name, NULL);

	eb_random_bytes(bytes, size);
	r = eb_writer_write(EB_BACKGROUND, writer, bytes, size, err);
	return r < 0 ? r : eb_writer_commit(EB_BACKGROUND, writer, &save, NULL, NULL, err);
}

static int save_one_of_many(size_t index, void *store, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_format("many/%zu", index);

	return save_random(store, path, MANY_FILE_SIZE, err);
}

static int save_and_purge(size_t index, void *store, struct eb_error *err)
{
	int r = save_random(store, "garbage", EB_GARBAGE_ENOUGH + EB_MIB, err);

	(void)index;
	return r < 0 ? r : eb_path_remove(EB_BACKGROUND, store, "garbage", false, true, err);
}

static int prepare(void *argument, struct eb_error *err)
{
	const struct preparation *job = argument;
	EB_CLEANUP(close_session) struct session session = { .fd = -1 };
	int r = eb_etcd_open(&job->trial->direct, &session.etcd, err);

	if (r == 0)
		r = eb_store_open(EB_BACKGROUND, session.etcd, &job->trial->store, &session.store,
				  err);
	return r < 0 ? r
		     : eb_parallel(EB_BACKGROUND, job->count, MANY_THREADS, job->work,
				   session.store, err);
}

int eb_store_many(const struct eb_trial *trial, size_t count, struct eb_error *err)
{
	struct preparation job = { trial, count, save_one_of_many };

	return eb_child_call(prepare, &job, sizeof(job), trial->round->options->ctx, NULL, err);
}

int eb_make_garbage(const struct eb_trial *trial, struct eb_error *err)
{
	struct preparation job = { trial, 1, save_and_purge };

	return eb_child_call(prepare, &job, sizeof(job), trial->round->options->ctx, NULL, err);
}
