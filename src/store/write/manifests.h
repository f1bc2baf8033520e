/* manifests.h - store the list of a new generation's chunks, reusing what its base has. */
#pragma once
#include "store/write/encode.h"

/* For a finished encoder. Completes its layout, and gives the generation's root. */
int eb_manifests_store(const struct eb_ctx *ctx, struct eb_encoder *encoder,
		       struct eb_chunk_ref *root, struct eb_error *err);
