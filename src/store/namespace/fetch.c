#include "store/namespace/fetch.h"

#include <errno.h>

/* Keeps a reply of the largest values that etcd takes within a few tens of MiB. */
#define CHUNKS_PER_CALL 16

static int fetch_batch(const struct eb_ctx *ctx, struct eb_namespace *ns,
		       struct eb_wanted *const *batch, size_t count, struct eb_get get,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	for (size_t i = 0; i < count; i++) {
		struct eb_key key = eb_key_chunk(&ns->keys, EB_AREA_DATA, &batch[i]->id);

		get.key = key.text;
		eb_txn_get(&txn, get);
	}

	int r = eb_etcd_txn(ctx, ns->etcd, &txn, &reply, err);

	for (size_t i = 0; r == 0 && i < count; i++) {
		const struct eb_kv *kv = eb_reply_kv(reply, i);
		struct eb_wanted *chunk = batch[i];
		struct eb_error why = { 0 };

		chunk->stored_size = kv ? kv->value.size : 0;
		chunk->status = kv ? eb_chunk_decode(&ns->keys.coding, chunk->kind, &chunk->id,
						     kv->value, &chunk->plain, &why)
				   : -ENOENT;
		/* That we lack the key of a rekey says nothing about the chunk. */
		if (kv && chunk->status < 0 && chunk->status != EB_E_CORRUPT &&
		    chunk->status != EB_E_TOO_NEW)
			r = eb_error_copy(err, chunk->status, &why);
	}
	return r;
}

/* Reads the chunks that do not have a status of 0 yet. */
static int fetch_rest(const struct eb_ctx *ctx, struct eb_namespace *ns, struct eb_wanted *chunks,
		      size_t count, struct eb_get get, struct eb_error *err)
{
	struct eb_wanted *batch[CHUNKS_PER_CALL];
	size_t size = 0;
	int r = 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		if (chunks[i].status < 0)
			batch[size++] = &chunks[i];
		if (size == CHUNKS_PER_CALL || (size > 0 && i == count - 1)) {
			r = fetch_batch(ctx, ns, batch, size, get, err);
			size = 0;
		}
	}
	return r;
}

int eb_fetch(const struct eb_ctx *ctx, struct eb_namespace *ns, struct eb_wanted *chunks,
	     size_t count, int64_t revision, struct eb_error *err)
{
	int r = 0;

	for (size_t i = 0; i < count; i++)
		chunks[i].status = -ENOENT;
	/* A chunk never changes and is checked, so any member's copy will do, if it has one. */
	if (revision == 0)
		r = fetch_rest(ctx, ns, chunks, count, (struct eb_get){ .serializable = true },
			       err);
	return r < 0 ? r : eb_fetch_again(ctx, ns, chunks, count, revision, err);
}

int eb_fetch_again(const struct eb_ctx *ctx, struct eb_namespace *ns, struct eb_wanted *chunks,
		   size_t count, int64_t revision, struct eb_error *err)
{
	return fetch_rest(ctx, ns, chunks, count, (struct eb_get){ .revision = revision }, err);
}

int eb_wanted_error(const struct eb_wanted *chunk, struct eb_error *err)
{
	if (chunk->status == 0)
		return 0;
	if (chunk->status == EB_E_TOO_NEW)
		return eb_error_set(err, chunk->status,
				    "chunk %.16s was stored by a newer etcdblob; upgrade",
				    eb_id_text(&chunk->id).text);
	return eb_error_advise(err, EB_E_CORRUPT, EB_REMEDY_FIND_SOUND_GENERATION,
			       "chunk %.16s is %s", eb_id_text(&chunk->id).text,
			       chunk->status == -ENOENT ? "missing" : "damaged");
}
