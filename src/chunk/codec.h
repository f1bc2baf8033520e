/* codec.h - a chunk's stored form. Safe from any thread; each keeps its own contexts.
 *
 * Data and manifests are one standard zstd frame or one whole gzip member. A patch is a zstd frame
 * already and is stored as it is. With a cipher, that value is then padded, and sealed under the
 * chunk's id.
 */
#pragma once
#include "chunk/cut.h"
#include "chunk/id.h"

/* No stored chunk is longer. */
#define EB_CHUNK_STORED_MAX (EB_CHUNK_MAX + 8 * EB_KIB)

/* The numbers are part of the stored format. */
enum eb_codec {
	EB_CODEC_ZSTD = 0,
	EB_CODEC_GZIP = 1,
};

/* Of zstd. It changes no id. */
enum eb_effort {
	EB_EFFORT_FASTEST,
	EB_EFFORT_SMALLER,
	EB_EFFORT_SMALLEST
};

/* How one namespace stores its chunks. */
struct eb_coding {
	enum eb_codec codec;
	const struct eb_cipher *cipher; /* NULL: not encrypted */
	enum eb_effort effort;
};

const char *eb_codec_name(enum eb_codec codec);
int eb_codec_parse(const char *text, enum eb_codec *codec, struct eb_error *err);

/* Replaces the contents of `stored`. `plain` is at most EB_CHUNK_MAX bytes. */
void eb_chunk_encode(const struct eb_coding *coding, enum eb_chunk_kind kind,
		     const struct eb_id *id, struct eb_span plain, struct eb_buf *stored);

/* Replaces the contents of `plain`, allocating at most EB_CHUNK_MAX bytes. EB_E_CORRUPT unless the
 * result hashes to `id`; or what eb_unseal() gives. */
int eb_chunk_decode(const struct eb_coding *coding, enum eb_chunk_kind kind, const struct eb_id *id,
		    struct eb_span stored, struct eb_buf *plain, struct eb_error *err);

/* Seals a stored chunk anew, under the cipher's newest data key. Replaces the contents of `out`. */
int eb_chunk_reseal(const struct eb_cipher *cipher, const struct eb_id *id, struct eb_span stored,
		    struct eb_buf *out, struct eb_error *err);
