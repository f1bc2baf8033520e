/* parallel.h - many jobs that wait for the network, a few at a time. */
#pragma once
#include "base/ctx.h"

typedef int eb_parallel_job(size_t index, void *context, struct eb_error *err);

/* Runs the job for each index below `count`. The first failure ends that, and is returned once the
 * jobs under way have ended. */
int eb_parallel(const struct eb_ctx *ctx, size_t count, size_t threads, eb_parallel_job *job,
		void *context, struct eb_error *err);
