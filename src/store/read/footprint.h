/* footprint.h - what one generation takes in etcd, learned from its chunks' stamps. */
#pragma once
#include "store/read/reader.h"

struct eb_footprint {
	uint64_t chunks;      /* pieces that the file is cut into */
	uint64_t patched;     /* how many of those are patches */
	uint64_t stored_size; /* of the values it needs, each once, whoever else shares them */
};

int eb_reader_footprint(const struct eb_ctx *ctx, struct eb_reader *reader,
			struct eb_footprint *footprint, struct eb_error *err);
