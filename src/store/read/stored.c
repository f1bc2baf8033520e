#include "store/read/stored.h"

#include <errno.h>

#define CHUNKS_PER_CALL 8
/* Small chunks are kept however little they shrink. */
#define SMALL_BYTES (64 * EB_KIB)

struct slot {
	struct eb_id id;
	struct eb_cached *chunk;
	bool is_ours; /* to fill */
};

static bool is_worth_keeping(size_t stored_size, size_t plain_size)
{
	return stored_size <= EB_MAX(plain_size / 2, SMALL_BYTES);
}

static bool is_ready(struct eb_cache *cache, const struct eb_id *id)
{
	struct eb_cached *chunk = eb_cache_find(cache, id);

	eb_cache_release(cache, chunk);
	return chunk != NULL;
}

bool eb_chunk_is_cached(struct eb_io *io, const struct eb_id *id)
{
	return is_ready(io->cache, id) || is_ready(io->stored, id);
}

void eb_stored_offer(struct eb_io *io, const struct eb_id *id, struct eb_span stored,
		     size_t plain_size)
{
	if (is_worth_keeping(stored.size, plain_size))
		eb_cache_offer(io->stored, id, stored);
}

/* A chunk never changes and is checked, so any member's copy will do, if it has one. */
static struct eb_call *start_call(const struct eb_ctx *ctx, struct eb_io *io,
				  struct slot *const *slots, size_t count)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };

	for (size_t i = 0; i < count; i++)
		eb_txn_get(&txn, (struct eb_get){ .key = eb_key_chunk(&io->ns->keys, EB_AREA_DATA,
								      &slots[i]->id)
								 .text,
						  .serializable = true });
	return eb_etcd_txn_start(ctx, io->ns->etcd, &txn);
}

/* `why` has the failure of an earlier call, if any, and gets that of this one. */
static void finish_call(const struct eb_ctx *ctx, struct eb_io *io, struct eb_call *call,
			struct slot *const *slots, size_t count, struct eb_error *why)
{
	static const struct eb_error missing = { .code = -ENOENT };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;

	if (why->code)
		eb_call_abandon(call);
	else
		why->code = eb_call_finish(ctx, call, &reply, why);
	for (size_t i = 0; i < count; i++) {
		const struct eb_kv *kv = reply ? eb_reply_kv(reply, i) : NULL;
		struct eb_buf copy = { 0 };

		if (!kv) {
			eb_cache_fail(io->stored, slots[i]->chunk, reply ? &missing : why);
			continue;
		}
		eb_buf_append(&copy, kv->value.data, kv->value.size);
		eb_cache_fill(io->stored, slots[i]->chunk, &copy);
	}
}

static struct slot claim(struct eb_io *io, const struct eb_id *id)
{
	struct slot slot = { .id = *id };

	slot.chunk = eb_cache_claim(io->stored, id, &slot.is_ours);
	return slot;
}

static int fill_ours(const struct eb_ctx *ctx, struct eb_io *io, struct slot *slots, size_t count,
		     struct eb_error *err)
{
	EB_AUTO_FREE struct slot **ours = eb_alloc(count + 1, sizeof(void *));
	EB_AUTO_FREE struct eb_call **calls = eb_alloc(count / CHUNKS_PER_CALL + 1, sizeof(void *));
	struct eb_error why = { 0 };
	size_t own = 0;

	for (size_t i = 0; i < count; i++)
		if (slots[i].is_ours)
			ours[own++] = &slots[i];
	for (size_t i = 0; i < own; i += CHUNKS_PER_CALL)
		calls[i / CHUNKS_PER_CALL] =
			start_call(ctx, io, ours + i, EB_MIN(own - i, CHUNKS_PER_CALL));
	for (size_t i = 0; i < own; i += CHUNKS_PER_CALL)
		finish_call(ctx, io, calls[i / CHUNKS_PER_CALL], ours + i,
			    EB_MIN(own - i, CHUNKS_PER_CALL), &why);
	return why.code ? eb_error_copy(err, why.code, &why) : 0;
}

/* Leaves the chunk missing unless all goes well. *spent gets its size if it is not to stay cached.
 */
static int decode(const struct eb_ctx *ctx, struct eb_io *io, const struct slot *slot,
		  struct eb_wanted *wanted, size_t *spent, struct eb_error *err)
{
	/* Its loader has a timeout of its own, which lasts as long as bytes come. */
	int r = eb_cache_wait(ctx, io->stored, slot->chunk, eb_ctx_timeout_ms(ctx, INT32_MAX), err);

	if (r != 0)
		return r == -ETIMEDOUT || eb_ctx_cancelled(ctx) ? EB_MIN(r, 0) : 0;

	struct eb_span stored = eb_cached_bytes(slot->chunk);

	if (eb_chunk_decode(&io->ns->keys.coding, wanted->kind, &wanted->id, stored, &wanted->plain,
			    NULL) == 0)
		wanted->status = 0;
	wanted->stored_size = stored.size;
	if (wanted->status < 0 || !is_worth_keeping(stored.size, wanted->plain.size))
		*spent = stored.size + 1;
	return 0;
}

int eb_stored_fetch(const struct eb_ctx *ctx, struct eb_io *io, struct eb_wanted *chunks,
		    size_t count, struct eb_error *err)
{
	EB_AUTO_FREE struct slot *slots = eb_alloc(count + 1, sizeof(*slots));

	for (size_t i = 0; i < count; i++) {
		slots[i] = claim(io, &chunks[i].id);
		chunks[i].status = -ENOENT;
	}
	int r = fill_ours(ctx, io, slots, count, err);

	for (size_t i = 0; i < count; i++) {
		size_t spent = 0;

		if (r == 0)
			r = decode(ctx, io, &slots[i], &chunks[i], &spent, err);
		eb_cache_release_spent(io->stored, slots[i].chunk, spent);
	}
	/* Only etcd's own word makes a chunk missing or damaged. */
	return r < 0 ? r : eb_fetch_again(ctx, io->ns, chunks, count, 0, err);
}

struct ahead {
	struct eb_io *io;
	struct slot *slots;
	size_t count;
};

static void run_ahead(void *argument)
{
	EB_AUTO_FREE struct ahead *ahead = argument;
	struct eb_io *io = ahead->io;

	(void)fill_ours(EB_CTX_CANCELLED_BY(&io->closing), io, ahead->slots, ahead->count, NULL);
	for (size_t i = 0; i < ahead->count; i++)
		eb_cache_release(io->stored, ahead->slots[i].chunk);
	free(ahead->slots);
}

static void want(struct ahead *ahead, const struct eb_id *id)
{
	if (!eb_chunk_is_cached(ahead->io, id))
		EB_PUSH(ahead->slots, ahead->count, claim(ahead->io, id));
}

void eb_stored_fetch_ahead(struct eb_io *io, const struct eb_chunk_ref *refs, size_t count)
{
	struct ahead ahead = { .io = io };

	for (const struct eb_chunk_ref *ref = refs; ref < refs + count; ref++) {
		struct eb_ref_chunks chunks = eb_ref_chunks(ref);

		if (is_ready(io->cache, &ref->id))
			continue;
		for (size_t i = 0; i < chunks.count; i++)
			want(&ahead, chunks.items[i].id);
	}
	if (ahead.count > 0)
		eb_pool_submit(io->fetchers, run_ahead, eb_memdup(&ahead, sizeof(ahead)));
}
