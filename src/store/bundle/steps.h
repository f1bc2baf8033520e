/* steps.h - what it takes to turn one tree into another, name by name.
 *
 * A step makes its name match the wanted tree, whatever is there, so anyone may repeat it. Removals
 * come first, from the deepest level up, and then the rest from the top down. A wave is a stretch
 * of steps that do not depend on one another.
 */
#pragma once
#include "store/format/listing.h"
#include "store/txn/name_state.h"

/* Indexes in the two trees. Either may be EB_NO_ITEM. */
struct eb_step_items {
	size_t live;
	size_t wanted;
};

/* Borrows the trees and the entry. */
struct eb_steps {
	const struct eb_tree *live;
	const struct eb_tree *wanted;
	bool repairs;
	struct eb_step_items *items;
	size_t count;
	uint64_t *directories;	       /* by index in `wanted`; planning fills in new ones */
	const struct eb_entry *bundle; /* gives files their owner, author, message and origin */
};

/* Leaves out the top. Either tree may be all zeros. With `repairs`, a file of the right bytes is
 * replaced if it is stored another way, since a patch that only it needs may be damaged. */
struct eb_steps eb_steps_between(const struct eb_tree *live, const struct eb_tree *wanted,
				 bool repairs);
void eb_steps_clear(struct eb_steps *steps);

/* The step after the wave that starts at `first`, once the earlier steps are planned. */
size_t eb_wave_end(const struct eb_steps *steps, size_t first);

/* What the steps in one mutation share. */
struct eb_steps_plan {
	struct eb_mutation *mutation;
	const struct eb_steps *steps;
	struct eb_map touched; /* a set of directories */
	uint64_t freed;
	struct eb_under_way publication; /* as of the last read */
};

void eb_steps_plan_clear(struct eb_steps_plan *plan);

/* Plans steps of one wave from *next on, and moves that past them. It stops at `end`, after
 * EB_STATES_PER_READ, or once the transaction is nearly full. */
int eb_plan_steps(struct eb_steps_plan *plan, size_t *next, size_t end, struct eb_error *err);

/* Whether a further step, and what eb_mutate() adds, might not fit. */
bool eb_is_nearly_full(const struct eb_txn *txn);
