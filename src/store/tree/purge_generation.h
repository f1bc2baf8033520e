/* purge_generation.h - drop one old generation, and keep the rest. */
#pragma once
#include "store/txn/name_state.h"

/* Refuses the newest generation, and one with a tag. */
int eb_purge_generation(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
			uint64_t number, struct eb_error *err);
