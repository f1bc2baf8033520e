/* encode.h - decide how each piece of a new generation is stored, and store it.
 *
 * The cheapest way wins: a piece seen earlier in the file, one that the base has, a small patch
 * against the base, one that etcd has, a larger patch, and only then the whole chunk.
 */
#pragma once
#include <stdatomic.h>

#include "base/map.h"
#include "store/write/delta_base.h"
#include "store/write/upload.h"

/* A patch must be this many times smaller than the whole chunk would be. Each later edit sends the
 * patch again, larger, so this is also where a chunk is stored whole once more. */
#define EB_PATCH_GAIN 4

/* A few chunks that were cut in a row, and perhaps the start of the next. */
struct eb_segment {
	struct eb_buf bytes;
	size_t cut; /* how many of the bytes belong to pieces */
	struct eb_piece {
		size_t index;	 /* in the file's layout */
		uint64_t offset; /* in the file */
		size_t size;
	} pieces[EB_CONTENT_BATCH];
	size_t count;
};

struct eb_encoder {
	/* Fixed before the first segment is stored. */
	struct eb_io *io;
	struct eb_upload *upload;
	bool shares_upload;
	struct eb_delta_base *delta_base; /* may be NULL */
	bool dry; /* it only measures, and the last piece may be the start of a chunk */

	atomic_bool borrowed;	    /* the file needs chunks that only the base protects */
	atomic_bool incompressible; /* the last chunk to be encoded did not shrink */

	pthread_mutex_t mutex; /* guards all below until eb_encoder_finish() */
	struct eb_layout layout;
	struct eb_map first_index; /* id -> the index of the first piece with those bytes */
	uint64_t new_run;	   /* bytes, since etcd last turned out to have a chunk */
	uint64_t unasked;	   /* bytes, since it was last asked */
};

/* `shared` may be NULL. Otherwise the caller ends and frees that upload. */
void eb_encoder_init(struct eb_encoder *encoder, struct eb_io *io, struct eb_upload *shared);
void eb_encoder_clear(struct eb_encoder *encoder);

/* Appends a place for a piece, or a chunk ref of the base as it is. */
size_t eb_encoder_reserve(struct eb_encoder *encoder);
void eb_encoder_borrow(struct eb_encoder *encoder, const struct eb_chunk_ref *ref);

/* Appends a piece with the same bytes as the one before it. */
void eb_encoder_repeat_last(struct eb_encoder *encoder, size_t size);

/* Safe from any thread. `remember` keeps the plain bytes in the cache, for the next edit. */
int eb_encoder_store(const struct eb_ctx *ctx, struct eb_encoder *encoder,
		     const struct eb_segment *segment, bool remember, struct eb_error *err);

/* Once every segment is stored: completes the layout's chunk refs. */
void eb_encoder_finish(struct eb_encoder *encoder);
