/* publication.h - change all the names of a bundle at one moment, however many they are.
 *
 * P1  A change that fits one transaction is made in one.
 * P2  Otherwise that transaction only commits the bundle's generation, and puts a copy of its entry
 *     in EB_AREA_PUBLICATION. From then on the change has happened. The steps follow in further
 *     transactions, and then the key is deleted. A namespace has one such key.
 * P3  Every read of a name or a directory also reads that key, and waits if it lies in the bundle.
 *     The key's transaction rewrites the settings, so no change lands on an earlier read.
 * P4  Each transaction of steps rewrites the key. A reader that sees it stand still takes over.
 */
#pragma once
#include "store/bundle/snapshot.h"
#include "store/bundle/steps.h"

/* For P1. */
#define EB_STEPS_AT_ONCE_MAX 20

/* A change of a bundle's contents, from its plan to its end. Set the first four fields. */
struct eb_publication {
	const struct eb_tree *wanted; /* all zeros, to remove the bundle */
	const struct eb_lock_fence *fence;
	bool guards_states;
	struct eb_snapshot
		*read_ahead; /* or NULL; taken over if it is of the revision planned on */

	bool in_steps; /* P2 */
	bool is_exact; /* the mutation compares all that the steps were made from */
	bool has_holds;
	struct eb_entry bundle;
	struct eb_snapshot live;
	struct eb_steps steps;
};

void eb_publication_clear(struct eb_publication *publication);

/* These two are for a planner, and may give EB_E_REPLAN.
 *
 * Reads what is under the name and works out the steps. Refuses if they would break a lock or a
 * hold there, or replace a state with a cut-off file. */
int eb_publication_check(struct eb_mutation *mutation, struct eb_publication *publication,
			 const struct eb_name_state *state, struct eb_error *err);

/* Plans the steps, or the key. `bundle` is the entry to be, or for a removal the one that was. */
int eb_publication_plan(struct eb_mutation *mutation, struct eb_publication *publication,
			const struct eb_entry *bundle, uint64_t *freed, struct eb_error *err);

/* Once the mutation has landed at this revision. What fails is logged, and left to readers. */
void eb_publication_complete(const struct eb_ctx *ctx, struct eb_meta *meta,
			     struct eb_publication *publication, int64_t revision);
