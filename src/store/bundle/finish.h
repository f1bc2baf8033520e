/* finish.h - run the steps of a publication that has begun (P2 and P4 of publication.h). */
#pragma once
#include "store/bundle/steps.h"

/* Runs the steps, and ends the publication that began at `began`. */
int eb_finish_steps(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_steps *steps,
		    int64_t began, struct eb_error *err);

/* The same, having worked out which steps are left. */
int eb_finish_tree(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_entry *bundle,
		   const struct eb_tree *wanted, int64_t began, struct eb_error *err);

/* Its context is a struct eb_io. */
eb_publication_waiter eb_publication_await;

/* Waits for any publication in the namespace. */
int eb_publication_settle(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_error *err);
