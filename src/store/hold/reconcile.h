/* reconcile.h - bring holds into line with what became of their files, a step at a time.
 *
 * Each step compares the name's entry and history, so it never acts on a name that has come back.
 */
#pragma once
#include "store/txn/mutate.h"

/* Ends the holds of holders that are gone, moves those of renamed files, and completes pending
 * deletions, throughout the namespace. Writes nothing if there is nothing to do. *wait_ms gets when
 * time alone will make another call worth while, or 0. */
int eb_holds_reconcile(const struct eb_ctx *ctx, struct eb_meta *meta, int64_t *wait_ms,
		       struct eb_error *err);

/* Reconciles one name and those it has holds with. What fails is logged, and left for later. */
void eb_holds_reconcile_around(const struct eb_ctx *ctx, struct eb_meta *meta,
			       const struct eb_name *name);
