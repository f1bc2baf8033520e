/* patch.h - one chunk as a difference from another: a frame for `zstd -d --patch-from=BASE`. */
#pragma once
#include "base/buf.h"

/* Replaces the contents of `patch`. False if the patch would be longer than `limit`. */
bool eb_patch_make(struct eb_span base, struct eb_span target, size_t limit, struct eb_buf *patch);

/* Replaces the contents of `target`. EB_E_CORRUPT unless that gives exactly `size` bytes, which is
 * at most EB_CHUNK_MAX; 0 stands for any such size. The caller checks the result's id. */
int eb_patch_apply(struct eb_span base, struct eb_span patch, size_t size, struct eb_buf *target,
		   struct eb_error *err);
