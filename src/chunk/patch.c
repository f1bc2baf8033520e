#include "chunk/patch.h"

#include "chunk/cut.h"
#include "chunk/workspace.h"

/* zstd wants some room beyond the bytes it ends up writing. */
#define SLACK EB_KIB

/* In repetitive text the ordinary matcher takes a near, short match after each edit and loses
 * its place in the base. The long-distance matcher, asked for long matches only, finds the place
 * again and about halves the patch. The ordinary one fills in between edits that lie close. */
static const struct {
	ZSTD_cParameter name;
	int value;
} parameters[] = {
	{ ZSTD_c_compressionLevel, 3 },
	{ ZSTD_c_windowLog, 21 }, /* from the end of a full chunk to the start of its base */
	{ ZSTD_c_enableLongDistanceMatching, 1 },
	{ ZSTD_c_ldmMinMatch, 256 },
	{ ZSTD_c_ldmHashRateLog, 8 },
};

bool eb_patch_make(struct eb_span base, struct eb_span target, size_t limit, struct eb_buf *patch)
{
	ZSTD_CCtx *context = eb_zstd_compressor();

	limit = EB_MIN(limit, EB_CHUNK_MAX); /* a patch is a chunk too */
	for (size_t i = 0; i < EB_COUNT(parameters); i++)
		ZSTD_CCtx_setParameter(context, parameters[i].name, parameters[i].value);
	ZSTD_CCtx_refPrefix(context, base.data, base.size);

	/* With no more room than this, a hopeless patch stops at its first bad block. */
	size_t room = EB_MIN(limit, ZSTD_compressBound(target.size)) + SLACK;
	size_t size =
		ZSTD_compress2(context, eb_buf_reset(patch, room), room, target.data, target.size);

	if (ZSTD_isError(size) || size > limit)
		return false;
	patch->size = size;
	return true;
}

int eb_patch_apply(struct eb_span base, struct eb_span patch, size_t size, struct eb_buf *target,
		   struct eb_error *err)
{
	ZSTD_DCtx *context = eb_zstd_decompressor();

	eb_require(!ZSTD_isError(ZSTD_DCtx_refPrefix(context, base.data, base.size)),
		   "load a patch's base");

	int r = eb_zstd_decode(context, patch, target, err);

	if (r < 0)
		return eb_error_wrap(err, r, "cannot apply a patch");
	if (size > 0 && target->size != size) {
		r = eb_error_set(err, EB_E_CORRUPT, "a patch gives %zu bytes instead of %zu",
				 target->size, size);
		target->size = 0;
	}
	return r;
}
