/* delta_base.h - what a new generation can take from an old one. Safe from any thread.
 *
 * Nothing that `verify` found damaged is offered.
 */
#pragma once
#include "store/read/manifest.h"

struct eb_delta_base;

/* Borrows both. */
struct eb_delta_base *eb_delta_base_new(const struct eb_source *source,
					const struct eb_layout *layout);
void eb_delta_base_free(struct eb_delta_base *delta_base);

const struct eb_source *eb_delta_base_source(const struct eb_delta_base *delta_base);
bool eb_ref_is_damaged(struct eb_io *io, const struct eb_chunk_ref *ref);

/* If the old generation has the bytes of the data chunk at `offset` of the new one, makes its ref
 * say how they are stored. */
bool eb_delta_base_borrow(struct eb_delta_base *delta_base, struct eb_chunk_ref *ref,
			  uint64_t offset);

/* The same with no hashing, for a chunk whose id this process has remembered; else NULL.
 * *next_size gets the size of the chunk that followed it then, or 0. */
const struct eb_chunk_ref *eb_delta_base_recall(struct eb_delta_base *delta_base,
						struct eb_span plain, uint64_t offset,
						size_t *next_size);
void eb_remember_id(struct eb_io *io, struct eb_span plain, const struct eb_id *id);

/* The old generation stores this manifest, or this chunk as a patch's base. */
bool eb_delta_base_stores(const struct eb_delta_base *delta_base, const struct eb_id *id);

/* The whole chunk that the data chunk at `offset` was most likely edited from, if one is worth a
 * try. Say afterwards whether it gave a patch: guesses that keep failing grow rare. */
bool eb_delta_base_guess(struct eb_delta_base *delta_base, const struct eb_chunk_ref *ref,
			 uint64_t offset, struct eb_id *base);
void eb_delta_base_score(struct eb_delta_base *delta_base, bool patched);
