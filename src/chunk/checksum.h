/* checksum.h - tell bytes that this process has seen before, several times faster than by id. */
#pragma once
#include "chunk/id.h"

/* GMAC under a random key of the process, in the shape of an id. Nobody can aim for a collision as
 * long as no checksum leaves memory. A rekey changes them all. `cipher` may be NULL. */
struct eb_id eb_checksum_of(const struct eb_cipher *cipher, struct eb_span plain);
