/* similarity.h - cheap hints of which old bytes some new bytes were edited from.
 *
 * Hints are stored, but a wrong one costs only a patch that is tried and dropped.
 */
#pragma once
#include "base/buf.h"
#include "base/memory.h"

/* Hashes of a chunk's first and last KiB. An edit rarely changes both. */
struct eb_boundary_hashes {
	uint32_t head;
	uint32_t tail;
};

struct eb_boundary_hashes eb_boundary_hashes_of(struct eb_span chunk);

#define EB_SKETCH_SIZE 32
#define EB_SKETCH_INPUT (64 * EB_KIB)

/* A min-hash of a file's first EB_SKETCH_INPUT bytes. All zeros is like nothing. */
struct eb_sketch {
	uint8_t bytes[EB_SKETCH_SIZE];
};

struct eb_sketch eb_sketch_of(struct eb_span start);

/* From 0, nothing shared, to 100. */
unsigned eb_sketch_similarity(const struct eb_sketch *a, const struct eb_sketch *b);
