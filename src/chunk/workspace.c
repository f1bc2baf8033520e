#include "chunk/workspace.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/log.h"
#include "chunk/cut.h"

static pthread_once_t key_made = PTHREAD_ONCE_INIT;
static pthread_key_t key;

void eb_require(bool succeeded, const char *what)
{
	if (succeeded)
		return;
	eb_log(EB_LOG_ERROR, "cannot %s", what);
	abort();
}

static void free_workspace(void *argument)
{
	struct eb_workspace *workspace = argument;

	EVP_MD_CTX_free(workspace->sha256);
	EVP_MAC_CTX_free(workspace->hmac);
	EVP_CIPHER_CTX_free(workspace->gcm);
	ZSTD_freeCCtx(workspace->compressor);
	ZSTD_freeDCtx(workspace->decompressor);
	if (workspace->deflater)
		deflateEnd(workspace->deflater);
	if (workspace->inflater)
		inflateEnd(workspace->inflater);
	free(workspace->deflater);
	free(workspace->inflater);
	eb_buf_wipe(&workspace->unsealed);
	free(workspace);
}

static void make_key(void)
{
	eb_require(pthread_key_create(&key, free_workspace) == 0, "make thread storage");
}

struct eb_workspace *eb_workspace(void)
{
	pthread_once(&key_made, make_key);

	struct eb_workspace *workspace = pthread_getspecific(key);

	if (!workspace) {
		workspace = EB_NEW(struct eb_workspace);
		eb_require(pthread_setspecific(key, workspace) == 0, "set thread storage");
	}
	return workspace;
}

ZSTD_CCtx *eb_zstd_compressor(void)
{
	struct eb_workspace *workspace = eb_workspace();

	if (!workspace->compressor)
		workspace->compressor = eb_must(ZSTD_createCCtx());
	ZSTD_CCtx_reset(workspace->compressor, ZSTD_reset_session_and_parameters);
	return workspace->compressor;
}

ZSTD_DCtx *eb_zstd_decompressor(void)
{
	struct eb_workspace *workspace = eb_workspace();

	if (!workspace->decompressor)
		workspace->decompressor = eb_must(ZSTD_createDCtx());
	ZSTD_DCtx_reset(workspace->decompressor, ZSTD_reset_session_and_parameters);
	return workspace->decompressor;
}

bool eb_is_zstd(struct eb_span value)
{
	return value.size >= 4 && memcmp(value.data, "\x28\xb5\x2f\xfd", 4) == 0;
}

int eb_zstd_decode(ZSTD_DCtx *context, struct eb_span frame, struct eb_buf *plain,
		   struct eb_error *err)
{
	plain->size = 0;
	/* The magic number also keeps out the decoders of zstd's drafts, which libzstd carries. */
	if (!eb_is_zstd(frame) ||
	    ZSTD_findFrameCompressedSize(frame.data, frame.size) != frame.size)
		return eb_error_set(err, EB_E_CORRUPT, "not one whole zstd frame");

	unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.size);

	if (size > EB_CHUNK_MAX)
		return eb_error_set(err, EB_E_CORRUPT,
				    "the zstd frame does not state a chunk's size");

	size_t r = ZSTD_decompressDCtx(context, eb_buf_reset(plain, size), size, frame.data,
				       frame.size);

	if (ZSTD_isError(r))
		return eb_error_set(err, EB_E_CORRUPT, "damaged zstd frame: %s",
				    ZSTD_getErrorName(r));
	plain->size = r;
	return 0;
}
