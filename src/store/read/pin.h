/* pin.h - a leased key that keeps a generation from the collector while it is open.
 *
 * A pin serves readers, who can fall back on the revision they opened. No commit relies on one.
 */
#pragma once
#include "store/read/io.h"

/* A file this small is held in memory instead. */
#define EB_UNPINNED_MAX (256 * EB_KIB)

/* *pin is 0 if we may not put one: read-only rights, or a full etcd. */
int eb_pin_take(const struct eb_ctx *ctx, struct eb_io *io, const struct eb_chunk_ref *root,
		uint64_t *pin, struct eb_error *err);

/* For a reader that is likely to be closed soon: the pin is put in a second, unless it has been
 * dropped by then. */
uint64_t eb_pin_later(struct eb_io *io, const struct eb_chunk_ref *root);

/* In two halves, for a commit: put the pin, and once that has landed, keep it across leases. */
int eb_plan_pin(struct eb_mutation *mutation, const struct eb_chunk_ref *root, uint64_t pin,
		struct eb_error *err);
void eb_pin_keep(struct eb_io *io, const struct eb_chunk_ref *root, uint64_t pin);

/* In the background. Accepts 0. */
void eb_pin_drop(struct eb_io *io, uint64_t pin);
