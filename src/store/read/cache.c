#include "store/read/cache.h"

#include <assert.h>
#include <sys/queue.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/system.h"

/* The fields change only under the cache's mutex; a ready chunk's bytes never do. */
struct eb_cached {
	struct eb_id id;
	struct eb_buf plain;
	bool ready;
	struct eb_error *failure; /* then it is no longer in the map */
	size_t users;
	size_t spent;
	TAILQ_ENTRY(eb_cached) idle;
};

struct eb_cache {
	size_t capacity;
	pthread_mutex_t mutex;
	pthread_cond_t loaded;
	struct eb_map chunks;
	TAILQ_HEAD(, eb_cached) idle; /* ready and unused; the least recently used is first */
	size_t bytes;
};

struct eb_cache *eb_cache_new(size_t capacity)
{
	struct eb_cache *cache = EB_NEW(struct eb_cache);

	cache->capacity = capacity;
	pthread_mutex_init(&cache->mutex, NULL);
	pthread_cond_init(&cache->loaded, NULL);
	TAILQ_INIT(&cache->idle);
	return cache;
}

static void free_chunk(void *value)
{
	struct eb_cached *chunk = value;

	eb_buf_clear(&chunk->plain);
	free(chunk->failure);
	free(chunk);
}

void eb_cache_free(struct eb_cache *cache)
{
	eb_map_clear_with(&cache->chunks, free_chunk);
	pthread_cond_destroy(&cache->loaded);
	pthread_mutex_destroy(&cache->mutex);
	free(cache);
}

static size_t cost_of(const struct eb_cached *chunk)
{
	return chunk->plain.capacity + 2 * sizeof(*chunk);
}

static void evict(struct eb_cache *cache, struct eb_cached *chunk)
{
	cache->bytes -= cost_of(chunk);
	eb_map_remove(&cache->chunks, eb_id_span(&chunk->id));
	free_chunk(chunk);
}

static void trim(struct eb_cache *cache)
{
	struct eb_cached *next = TAILQ_FIRST(&cache->idle);

	while (next && cache->bytes > cache->capacity) {
		struct eb_cached *oldest = next;

		next = TAILQ_NEXT(oldest, idle);
		TAILQ_REMOVE(&cache->idle, oldest, idle);
		evict(cache, oldest);
	}
}

static struct eb_cached *use(struct eb_cache *cache, struct eb_cached *chunk)
{
	if (chunk->users++ == 0)
		TAILQ_REMOVE(&cache->idle, chunk, idle);
	return chunk;
}

struct eb_cached *eb_cache_find(struct eb_cache *cache, const struct eb_id *id)
{
	EB_LOCK_SCOPE(&cache->mutex);
	struct eb_cached *chunk = eb_map_get(&cache->chunks, eb_id_span(id));

	return chunk && chunk->ready ? use(cache, chunk) : NULL;
}

static struct eb_cached *claim(struct eb_cache *cache, const struct eb_id *id, bool *is_new)
{
	struct eb_cached *chunk = eb_map_get(&cache->chunks, eb_id_span(id));

	assert(eb_is_locked(&cache->mutex));
	*is_new = !chunk;
	if (chunk)
		return use(cache, chunk);
	chunk = EB_NEW(struct eb_cached);
	chunk->id = *id;
	chunk->users = 1;
	eb_map_put(&cache->chunks, eb_id_span(id), chunk);
	return chunk;
}

/* Whoever has the bytes first fills a chunk; its loader may come second. */
static void fill(struct eb_cache *cache, struct eb_cached *chunk, struct eb_buf *plain)
{
	assert(eb_is_locked(&cache->mutex));
	if (chunk->ready) {
		eb_buf_clear(plain);
		return;
	}
	chunk->plain = *plain;
	chunk->ready = true;
	*plain = (struct eb_buf){ 0 };
	cache->bytes += cost_of(chunk);
	trim(cache);
	pthread_cond_broadcast(&cache->loaded);
}

struct eb_cached *eb_cache_add(struct eb_cache *cache, const struct eb_id *id, struct eb_buf *plain)
{
	EB_LOCK_SCOPE(&cache->mutex);
	bool is_new = false;
	struct eb_cached *chunk = claim(cache, id, &is_new);

	fill(cache, chunk, plain);
	return chunk;
}

struct eb_cached *eb_cache_claim(struct eb_cache *cache, const struct eb_id *id, bool *must_load)
{
	EB_LOCK_SCOPE(&cache->mutex);

	return claim(cache, id, must_load);
}

void eb_cache_fill(struct eb_cache *cache, struct eb_cached *chunk, struct eb_buf *plain)
{
	EB_LOCK_SCOPE(&cache->mutex);

	fill(cache, chunk, plain);
}

void eb_cache_fail(struct eb_cache *cache, struct eb_cached *chunk, const struct eb_error *why)
{
	EB_LOCK_SCOPE(&cache->mutex);

	if (chunk->ready)
		return;
	chunk->failure = eb_memdup(why, sizeof(*why));
	eb_map_remove(&cache->chunks, eb_id_span(&chunk->id));
	pthread_cond_broadcast(&cache->loaded);
}

int eb_cache_wait(const struct eb_ctx *ctx, struct eb_cache *cache, struct eb_cached *chunk,
		  int64_t timeout_ms, struct eb_error *err)
{
	int64_t deadline_ms = eb_monotonic_ms() + timeout_ms;
	EB_LOCK_SCOPE(&cache->mutex);
	int r = 0;

	while (r == 0 && !chunk->ready && !chunk->failure)
		r = eb_monotonic_ms() < deadline_ms
			    ? eb_ctx_wait(ctx, &cache->loaded, &cache->mutex, err)
			    : EB_STILL_LOADING;
	if (r == 0 && chunk->failure)
		return eb_error_copy(err, chunk->failure->code, chunk->failure);
	return r;
}

struct eb_span eb_cached_bytes(const struct eb_cached *chunk)
{
	return eb_buf_span(&chunk->plain);
}

void eb_cache_release_spent(struct eb_cache *cache, struct eb_cached *chunk, size_t spent)
{
	EB_LOCK_SCOPE(&cache->mutex);

	chunk->spent += spent;
	if (--chunk->users > 0)
		return;
	if (!chunk->ready) {
		free_chunk(chunk);
	} else if (chunk->spent > 0 && chunk->spent >= chunk->plain.size) {
		evict(cache, chunk);
	} else {
		TAILQ_INSERT_TAIL(&cache->idle, chunk, idle);
		trim(cache);
	}
}

void eb_cache_release(struct eb_cache *cache, struct eb_cached *chunk)
{
	if (chunk)
		eb_cache_release_spent(cache, chunk, 0);
}

void eb_cache_offer(struct eb_cache *cache, const struct eb_id *id, struct eb_span plain)
{
	struct eb_cached *chunk = eb_cache_find(cache, id);
	struct eb_buf copy = { 0 };

	if (!chunk) {
		eb_buf_append(&copy, plain.data, plain.size);
		chunk = eb_cache_add(cache, id, &copy);
	}
	eb_cache_release(cache, chunk);
}
