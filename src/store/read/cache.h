/* cache.h - chunks by id, within a bound. Safe from any thread.
 *
 * An id names the same bytes for ever, so nothing here goes stale. It says nothing about whether
 * etcd still has the chunk. Chunks in use are never evicted, and may exceed the bound.
 */
#pragma once
#include "base/ctx.h"
#include "chunk/id.h"

struct eb_cache;
struct eb_cached;

enum {
	EB_STILL_LOADING = 1
};

struct eb_cache *eb_cache_new(size_t capacity);
void eb_cache_free(struct eb_cache *cache);

/* Each of these three returns a chunk in use: release it. */

/* NULL unless the chunk is ready now. */
struct eb_cached *eb_cache_find(struct eb_cache *cache, const struct eb_id *id);

/* Takes over `plain`, leaving it empty. The result is ready. */
struct eb_cached *eb_cache_add(struct eb_cache *cache, const struct eb_id *id,
			       struct eb_buf *plain);

/* If *must_load is set, the caller must fill or fail the chunk; else wait for whoever does. */
struct eb_cached *eb_cache_claim(struct eb_cache *cache, const struct eb_id *id, bool *must_load);
void eb_cache_fill(struct eb_cache *cache, struct eb_cached *chunk, struct eb_buf *plain);
void eb_cache_fail(struct eb_cache *cache, struct eb_cached *chunk, const struct eb_error *why);

/* Gives the loader's error, -EINTR, or EB_STILL_LOADING if the loader is still at it after
 * `timeout_ms`. */
int eb_cache_wait(const struct eb_ctx *ctx, struct eb_cache *cache, struct eb_cached *chunk,
		  int64_t timeout_ms, struct eb_error *err);

/* Of a ready chunk; valid until it is released. */
struct eb_span eb_cached_bytes(const struct eb_cached *chunk);

/* Accepts NULL. */
void eb_cache_release(struct eb_cache *cache, struct eb_cached *chunk);

/* The same, having read this many bytes that will not be wanted again. Once that adds up to the
 * whole chunk it is dropped, so that a long read reuses a little memory instead of filling ours. */
void eb_cache_release_spent(struct eb_cache *cache, struct eb_cached *chunk, size_t spent);

/* Keeps a copy of bytes that are likely to be wanted soon. */
void eb_cache_offer(struct eb_cache *cache, const struct eb_id *id, struct eb_span plain);
