/* stored.h - chunks as etcd stores them, through a cache of their own. Safe from any thread.
 *
 * A state is about a tenth as large stored as plain, so this cache holds whole states, and after an
 * edit only the patch has to be fetched. A chunk is checked each time it is decoded.
 */
#pragma once
#include "store/namespace/fetch.h"
#include "store/read/io.h"

/* As eb_fetch() of the newest revision. Waits for the chunks that another thread is fetching. */
int eb_stored_fetch(const struct eb_ctx *ctx, struct eb_io *io, struct eb_wanted *chunks,
		    size_t count, struct eb_error *err);

/* Fetches the chunks of these refs in the background, all in one round trip. */
void eb_stored_fetch_ahead(struct eb_io *io, const struct eb_chunk_ref *refs, size_t count);

/* Keeps a chunk that is being uploaded, if that is worth the room. */
void eb_stored_offer(struct eb_io *io, const struct eb_id *id, struct eb_span stored,
		     size_t plain_size);

/* Whether the chunk can be had without a call to etcd. */
bool eb_chunk_is_cached(struct eb_io *io, const struct eb_id *id);
