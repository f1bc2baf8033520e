#include "store/write/upload.h"

#include <errno.h>

#include "base/map.h"
#include "chunk/cipher.h"
#include "store/format/record_other.h"
#include "store/namespace/session.h"
#include "store/space/admission.h"

/* Bytes per request set etcd's speed; larger requests only delay its other clients. */
#define REQUEST_BYTES (768 * EB_KIB)
#define REQUEST_BYTES_MAX EB_CHUNK_STORED_MAX

/* A chunk is up to three operations, and a commit has its own. */
#define REQUEST_CHUNKS 36
#define STAMPS_PER_REQUEST (EB_TXN_MAX_OPS - 1)
#define KEYS_MAX 8

struct chunk {
	struct eb_id id;
	struct eb_buf stored;
	bool repairs; /* etcd has a damaged copy */
};

struct batch {
	struct chunk chunks[REQUEST_CHUNKS];
	size_t count;
	size_t bytes;
};

struct eb_upload {
	struct eb_io *io;
	bool dry;

	pthread_mutex_t key_mutex; /* held while a writer key is made; taken before `mutex` */
	uint64_t key;		   /* key_mutex; 0: none */
	struct eb_error
		key_failure; /* key_mutex; kept, so that no waiter spends a second timeout */

	pthread_mutex_t mutex; /* guards all below */
	struct batch waiting;
	struct eb_map added; /* a set of ids */
	uint64_t added_bytes;
	int64_t last_revision;
	uint64_t epoch;
	bool has_adopted;
	bool unsure;
};

struct eb_upload *eb_upload_new(struct eb_io *io)
{
	struct eb_upload *upload = EB_NEW(struct eb_upload);

	upload->io = io;
	upload->epoch = eb_etcd_epoch(io->ns->etcd);
	pthread_mutex_init(&upload->key_mutex, NULL);
	pthread_mutex_init(&upload->mutex, NULL);
	return upload;
}

void eb_upload_make_dry(struct eb_upload *upload)
{
	upload->dry = true;
}

size_t eb_upload_waiting_bytes(struct eb_upload *upload)
{
	EB_LOCK_SCOPE(&upload->mutex);
	return upload->waiting.bytes;
}

static void batch_clear(struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		eb_buf_clear(&batch->chunks[i].stored);
	batch->count = 0;
	batch->bytes = 0;
}

static struct eb_key writer_key(const struct eb_io *io, uint64_t number)
{
	return eb_key_number(&io->ns->keys, EB_AREA_WRITER, number);
}

static void drop_key(struct eb_upload *upload)
{
	if (upload->key)
		eb_session_discard(upload->io->ns->session, writer_key(upload->io, upload->key));
	upload->key = 0;
}

void eb_upload_free(struct eb_upload *upload)
{
	drop_key(upload);
	batch_clear(&upload->waiting);
	eb_map_clear(&upload->added);
	pthread_mutex_destroy(&upload->key_mutex);
	pthread_mutex_destroy(&upload->mutex);
	free(upload);
}

static int plan_key(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	const struct eb_upload *upload = context;
	int64_t lease = 0;
	int r = eb_plan_brief_lease(mutation, &lease, err);

	mutation->fenced = true; /* the commit will be */
	if (r == 0)
		eb_txn_put(&mutation->txn, writer_key(upload->io, upload->key).text,
			   eb_span_text(""), lease);
	return r;
}

static void make_key(const struct eb_ctx *ctx, struct eb_upload *upload)
{
	struct eb_error *failure = &upload->key_failure;

	upload->key = eb_new_number();

	int r = eb_mutate(ctx, upload->io->meta, plan_key, upload, NULL, failure);

	failure->code = eb_nothing_changed(ctx, r, failure);
	if (r < 0)
		drop_key(upload);
}

/* Gives the writer key, making one if there is none or if it is the one that was found `lost`. */
static int current_key(const struct eb_ctx *ctx, struct eb_upload *upload, uint64_t lost,
		       uint64_t *key, struct eb_error *err)
{
	EB_LOCK_SCOPE(&upload->key_mutex);

	if (lost && upload->key == lost) {
		pthread_mutex_lock(&upload->mutex);
		upload->unsure = true;
		pthread_mutex_unlock(&upload->mutex);
		drop_key(upload);
	}
	if (!upload->key && !upload->key_failure.code)
		make_key(ctx, upload);
	*key = upload->key;
	if (upload->key_failure.code && err)
		*err = upload->key_failure;
	return upload->key_failure.code;
}

typedef void request_builder(const struct eb_io *io, struct eb_txn *txn, const void *context);

/* U1, U2, U4. Returns 1 if one of the request's own compares failed. */
static int send_as_writer(const struct eb_ctx *ctx, struct eb_upload *upload,
			  request_builder *build, const void *context, struct eb_error *err)
{
	struct eb_io *io = upload->io;
	struct eb_key settings = eb_key(&io->ns->keys, EB_AREA_SETTINGS);
	uint64_t number = 0;
	uint64_t lost = 0;

	for (int i = 0; i < KEYS_MAX; i++) {
		EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
		EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
		int r = current_key(ctx, upload, lost, &number, err);

		if (r < 0)
			return r;

		struct eb_key key = writer_key(io, number);
		int64_t sealed_for = eb_namespace_settings(io->ns).revision;

		eb_txn_if_exists(&txn, key.text);
		eb_txn_touch(&txn, key.text);
		eb_txn_else_get(&txn, (struct eb_get){ .key = key.text, .count_only = true });
		if (io->ns->keys.coding.cipher) {
			eb_txn_if_revision(&txn, settings.text, sealed_for);
			eb_txn_else_get(&txn, (struct eb_get){ .key = settings.text });
		}
		build(io, &txn, context);
		r = eb_etcd_txn(ctx, io->ns->etcd, &txn, &reply, err);
		if (r < 0)
			return eb_nothing_changed(ctx, r, err);
		if (reply->succeeded) {
			EB_LOCK_SCOPE(&upload->mutex);

			upload->last_revision = EB_MAX(upload->last_revision, reply->revision);
			return 0;
		}
		lost = reply->results[0].count > 0 ? 0 : number;
		if (lost)
			continue;
		if (!io->ns->keys.coding.cipher)
			return 1;

		const struct eb_kv *current = eb_reply_kv(reply, 1);

		if (current && current->mod_revision == sealed_for)
			return 1;
		r = eb_namespace_learn_settings(io->ns, current, err);
		if (r < 0)
			return r;
	}
	return eb_error_set(err, -ETIMEDOUT,
			    "our lease keeps expiring; no file was changed; raise --lease");
}

static void put_chunks(const struct eb_io *io, struct eb_txn *txn, const void *context)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf stamp = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf resealed = { 0 };
	const struct eb_cipher *cipher = io->ns->keys.coding.cipher;
	const struct batch *batch = context;

	for (size_t i = 0; i < batch->count; i++) {
		const struct chunk *chunk = &batch->chunks[i];
		struct eb_span stored = eb_buf_span(&chunk->stored);

		if (cipher && eb_sealed_with_old_key(cipher, stored) &&
		    eb_chunk_reseal(cipher, &chunk->id, stored, &resealed, NULL) == 0)
			stored = eb_buf_span(&resealed); /* U4 */
		eb_stamp_encode(stored.size, &stamp);
		eb_txn_put(txn, eb_key_chunk(&io->ns->keys, EB_AREA_STAMP, &chunk->id).text,
			   eb_buf_span(&stamp), 0);
		eb_txn_put(txn, eb_key_chunk(&io->ns->keys, EB_AREA_DATA, &chunk->id).text, stored,
			   0);
		if (chunk->repairs)
			eb_txn_delete(
				txn, eb_key_chunk(&io->ns->keys, EB_AREA_DAMAGED, &chunk->id).text);
	}
}

static int send_batch(const struct eb_ctx *ctx, struct eb_upload *upload, struct batch *batch,
		      struct eb_error *err)
{
	int r = batch->count ? eb_space_admit(ctx, upload->io->meta->space, batch->bytes, err) : 0;

	if (r == 0 && batch->count)
		r = send_as_writer(ctx, upload, put_chunks, batch, err);
	batch_clear(batch);
	return r;
}

static void move_batch(struct batch *to, struct batch *from)
{
	*to = *from;
	from->count = 0;
	from->bytes = 0;
}

/* Queues a chunk, and gives up to two batches that are ready to send. */
static void queue_chunk(struct eb_upload *upload, struct chunk *chunk, struct batch ready[2])
{
	struct batch *waiting = &upload->waiting;
	EB_LOCK_SCOPE(&upload->mutex);

	if (eb_map_has(&upload->added, eb_id_span(&chunk->id))) {
		eb_buf_clear(&chunk->stored);
		return;
	}
	eb_map_put(&upload->added, eb_id_span(&chunk->id), NULL);
	upload->added_bytes += chunk->stored.size;
	if (upload->dry) {
		eb_buf_clear(&chunk->stored);
		return;
	}
	if (waiting->bytes + chunk->stored.size > REQUEST_BYTES_MAX)
		move_batch(&ready[0], waiting);
	waiting->chunks[waiting->count++] = *chunk;
	waiting->bytes += chunk->stored.size;
	if (waiting->bytes >= REQUEST_BYTES || waiting->count == REQUEST_CHUNKS)
		move_batch(&ready[1], waiting);
}

int eb_upload_add(const struct eb_ctx *ctx, struct eb_upload *upload, const struct eb_id *id,
		  struct eb_buf *stored, struct eb_error *err)
{
	struct chunk chunk = { *id, *stored, eb_namespace_is_damaged(upload->io->ns, id) };
	struct batch ready[2] = { 0 };

	*stored = (struct eb_buf){ 0 };
	queue_chunk(upload, &chunk, ready);

	int r = send_batch(ctx, upload, &ready[0], err);

	if (r == 0)
		r = send_batch(ctx, upload, &ready[1], err);
	batch_clear(&ready[1]);
	return r;
}

int eb_upload_end(const struct eb_ctx *ctx, struct eb_upload *upload, struct eb_error *err)
{
	return upload->waiting.count
		       ? eb_space_admit(ctx, upload->io->meta->space, upload->waiting.bytes, err)
		       : 0;
}

int eb_upload_flush(const struct eb_ctx *ctx, struct eb_upload *upload, size_t room,
		    struct eb_error *err)
{
	return upload->waiting.count > room ? send_batch(ctx, upload, &upload->waiting, err) : 0;
}

struct stamping {
	struct eb_id ids[STAMPS_PER_REQUEST];
	size_t count;
};

static void touch_stamps(const struct eb_io *io, struct eb_txn *txn, const void *context)
{
	const struct stamping *stamping = context;

	for (size_t i = 0; i < stamping->count; i++) {
		struct eb_key key = eb_key_chunk(&io->ns->keys, EB_AREA_STAMP, &stamping->ids[i]);

		eb_txn_if_exists(txn, key.text);
		eb_txn_touch(txn, key.text);
	}
}

/* A stale answer costs a chunk sent twice or a stamp refused, so any member's will do. */
static int probe(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_id *ids, size_t count,
		 bool *present, struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	for (size_t i = 0; i < count; i++)
		eb_txn_get(&txn,
			   (struct eb_get){
				   .key = eb_key_chunk(&io->ns->keys, EB_AREA_DATA, &ids[i]).text,
				   .count_only = true,
				   .serializable = true });

	int r = eb_etcd_txn(ctx, io->ns->etcd, &txn, &reply, err);

	for (size_t i = 0; i < count; i++)
		present[i] = r == 0 && reply->results[i].count > 0 &&
			     !eb_namespace_is_damaged(io->ns, &ids[i]);
	return r;
}

int eb_upload_adopt(const struct eb_ctx *ctx, struct eb_upload *upload, const struct eb_id *ids,
		    size_t count, bool *adopted, struct eb_error *err)
{
	struct stamping stamping = { .count = 0 };
	int r = probe(ctx, upload->io, ids, count, adopted, err);

	for (size_t i = 0; i < count; i++)
		if (adopted[i])
			stamping.ids[stamping.count++] = ids[i];
	if (r < 0 || stamping.count == 0 || upload->dry)
		return r;
	r = send_as_writer(ctx, upload, touch_stamps, &stamping, err);
	for (size_t i = 0; r != 0 && i < count; i++)
		adopted[i] = false;

	EB_LOCK_SCOPE(&upload->mutex);

	upload->has_adopted = true;
	return EB_MIN(r, 0);
}

static bool is_waiting(const struct eb_upload *upload, const struct eb_id *id)
{
	for (size_t i = 0; i < upload->waiting.count; i++)
		if (eb_id_equal(&upload->waiting.chunks[i].id, id))
			return true;
	return false;
}

int eb_upload_secure(const struct eb_ctx *ctx, struct eb_upload *upload, const struct eb_id *ids,
		     size_t count, struct eb_error *err)
{
	struct stamping stamping = { .count = 0 };
	int r = 0;

	/* The old key, if it lives, goes on protecting the chunks until they are stamped anew. */
	upload->epoch = eb_etcd_epoch(upload->io->ns->etcd);
	upload->last_revision = 0;
	upload->unsure = false;
	upload->key_failure.code = 0; /* no other thread is at work by now */
	for (size_t i = 0; r == 0 && i < count; i++) {
		if (!is_waiting(upload, &ids[i]))
			stamping.ids[stamping.count++] = ids[i];
		if (stamping.count == STAMPS_PER_REQUEST ||
		    (stamping.count > 0 && i == count - 1)) {
			bool first = upload->last_revision == 0;

			r = send_as_writer(ctx, upload, touch_stamps, &stamping, err);
			stamping.count = 0;
			if (first) /* a key replaced now has lost no stamp of this round */
				upload->unsure = false;
		}
	}
	upload->unsure |= r != 0;
	if (r > 0)
		return eb_error_set(err, EB_E_CHUNKS_LOST,
				    "chunks that this save relied on were collected meanwhile; no "
				    "file was changed; save it again");
	return r;
}

static int check_key(const struct eb_ctx *ctx, struct eb_upload *upload, const char *key,
		     struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	int r = eb_etcd_get(ctx, upload->io->ns->etcd, (struct eb_get){ .key = key }, &reply, err);
	const struct eb_kv *kv = r == 0 ? eb_reply_kv(reply, 0) : NULL;

	upload->unsure |= r == 0 && (!kv || kv->mod_revision < upload->last_revision);
	return r;
}

int eb_upload_plan(struct eb_upload *upload, struct eb_mutation *mutation, struct eb_error *err)
{
	struct eb_key key = writer_key(upload->io, upload->key);
	bool relies_on_key = upload->last_revision > 0;
	int r = relies_on_key && mutation->fresh ? check_key(mutation->ctx, upload, key.text, err)
						 : 0;

	if (r < 0)
		return r;
	if (upload->unsure ||
	    (relies_on_key && upload->epoch != eb_etcd_epoch(upload->io->ns->etcd)))
		return EB_UPLOAD_UNSURE;
	if (relies_on_key)
		eb_txn_if(&mutation->txn, key.text, EB_MOD_REVISION, EB_GREATER,
			  upload->last_revision - 1);
	if (upload->key)
		eb_txn_delete(&mutation->txn, key.text);
	put_chunks(upload->io, &mutation->txn, &upload->waiting);
	return 0;
}

void eb_upload_committed(struct eb_upload *upload)
{
	upload->key = 0;
}

uint64_t eb_upload_added_bytes(struct eb_upload *upload)
{
	EB_LOCK_SCOPE(&upload->mutex);
	return upload->added_bytes;
}

bool eb_upload_has_adopted(struct eb_upload *upload)
{
	EB_LOCK_SCOPE(&upload->mutex);
	return upload->has_adopted;
}
