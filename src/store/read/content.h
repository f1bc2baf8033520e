/* content.h - the plain bytes of a generation's chunks, patches applied and every id checked. */
#pragma once
#include "store/read/io.h"

#define EB_CONTENT_BATCH 16

/* A generation, and where and when it was retained. */
struct eb_source {
	struct eb_io *io;
	struct eb_name name;
	struct eb_chunk_ref root;
	int64_t revision;
	uint64_t number;
};

/* Reads up to EB_CONTENT_BATCH chunk refs from etcd into empty buffers: all of them, or none. A
 * chunk that has been collected since is read at the source's revision. If that is compacted, it is
 * EB_E_COLLECTED; but what a generation that is still retained lacks is EB_E_CORRUPT. Damaged
 * chunks are marked. */
int eb_content_load(const struct eb_ctx *ctx, const struct eb_source *source,
		    const struct eb_chunk_ref *refs, size_t count, struct eb_buf *plain,
		    struct eb_error *err);

/* Reads any number of chunk refs only to mark the damaged ones. It starts at one that is known to
 * be damaged, so as to give up at once if etcd takes no marks. */
void eb_content_survey(const struct eb_ctx *ctx, const struct eb_source *source,
		       const struct eb_chunk_ref *refs, size_t count, size_t first);

/* As eb_content_load(), through the cache of plain chunks. Release the chunks
 * afterwards. */
int eb_content_get(const struct eb_ctx *ctx, const struct eb_source *source,
		   const struct eb_chunk_ref *refs, size_t count, struct eb_cached **chunks,
		   struct eb_error *err);
void eb_content_release(struct eb_io *io, struct eb_cached **chunks, size_t count);
