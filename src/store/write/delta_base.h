/* delta_base.h - what a new generation can take from an old one. Safe from any thread.
 *
 * Nothing that `verify` found damaged is offered.
 */
#pragma once
#include "store/read/manifest.h"

struct eb_basis;

/* Borrows both. */
struct eb_basis *eb_basis_new(const struct eb_source *source, const struct eb_layout *layout);
void eb_basis_free(struct eb_basis *basis);

const struct eb_source *eb_basis_source(const struct eb_basis *basis);
bool eb_item_is_damaged(struct eb_io *io, const struct eb_item *item);

/* If the old generation has the bytes of a data item at `offset` of the new one, makes the item
 * say how they are stored. */
bool eb_basis_borrow(struct eb_basis *basis, struct eb_item *item, uint64_t offset);

/* The old generation stores this manifest, or this chunk as a patch's base. */
bool eb_basis_stores(const struct eb_basis *basis, const struct eb_id *id);

/* The whole chunk that a data item at `offset` was most likely edited from, if one is worth a
 * try. Say afterwards whether it gave a patch: guesses that keep failing grow rare. */
bool eb_basis_guess(struct eb_basis *basis, const struct eb_item *item, uint64_t offset,
		    struct eb_id *base);
void eb_basis_score(struct eb_basis *basis, bool patched);
