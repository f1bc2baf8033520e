/* workspace.h - each thread's library contexts, which cost more to make than to use.
 *
 * Private to this folder. A member is NULL until its user first needs it, and all are freed when
 * the thread ends. None holds a key between calls.
 */
#pragma once
#define ZLIB_CONST
#include <openssl/types.h>
#include <zlib.h>
#include <zstd.h>

#include "base/buf.h"

struct eb_workspace {
	EVP_MD_CTX *sha256;
	EVP_MAC_CTX *hmac;
	EVP_CIPHER_CTX *gcm;
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
	z_stream *deflater;
	z_stream *inflater;
	struct eb_buf unsealed;
};

struct eb_workspace *eb_workspace(void);

/* Each comes with default parameters and no prefix. */
ZSTD_CCtx *eb_zstd_compressor(void);
ZSTD_DCtx *eb_zstd_decompressor(void);

bool eb_is_zstd(struct eb_span value);

/* Decompresses exactly one frame, which must state its size, of at most EB_CHUNK_MAX bytes.
 * Replaces the contents of `plain`. */
int eb_zstd_decode(ZSTD_DCtx *context, struct eb_span frame, struct eb_buf *plain,
		   struct eb_error *err);

/* For a library call that fails only if memory has run out or the library is broken. */
void eb_require(bool succeeded, const char *what);
