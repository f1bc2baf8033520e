/* cut.h - choose chunk boundaries by content, so that an edit moves only its neighbours'. */
#pragma once
#include "base/buf.h"
#include "base/memory.h"

#define EB_CHUNK_MIN (128 * EB_KIB) /* but for a file's last chunk */
#define EB_CHUNK_AVERAGE (256 * EB_KIB)
#define EB_CHUNK_MAX EB_MIB

struct eb_cipher;

/* Returns the length of the chunk that `bytes` starts with, or 0 if more bytes are needed to tell.
 * The answer depends on no byte after the cut. `searched` is a length for which an earlier call
 * on the same chunk returned 0, or 0; those bytes are not searched again. A cipher, which may
 * be NULL, makes the cuts depend on its newest data key. */
size_t eb_cut(const struct eb_cipher *cipher, struct eb_span bytes, size_t searched);
