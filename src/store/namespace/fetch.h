/* fetch.h - read chunks from etcd and check them, past the cache. */
#pragma once
#include "store/namespace/namespace.h"

struct eb_wanted {
	struct eb_id id;
	enum eb_chunk_kind kind;

	int status;	     /* 0, -ENOENT if it is missing, EB_E_CORRUPT or EB_E_TOO_NEW */
	struct eb_buf plain; /* the caller clears it */
	size_t stored_size;
};

/* Reads any number of chunks, in batches, as of `revision`; 0 is now. Fails only if the key or
 * etcd does (EB_E_COMPACTED: the revision is compacted); each chunk has its own status. */
int eb_fetch(const struct eb_ctx *ctx, struct eb_namespace *ns, struct eb_wanted *chunks,
	     size_t count, int64_t revision, struct eb_error *err);

/* Reads again those of them that have a status other than 0. */
int eb_fetch_again(const struct eb_ctx *ctx, struct eb_namespace *ns, struct eb_wanted *chunks,
		   size_t count, int64_t revision, struct eb_error *err);

/* Turns a chunk's status into an error that names it: a missing chunk is EB_E_CORRUPT too. */
int eb_wanted_error(const struct eb_wanted *chunk, struct eb_error *err);
