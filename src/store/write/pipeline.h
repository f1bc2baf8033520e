/* pipeline.h - one thread fills a segment while the pool stores those before it.
 *
 * The first failure, of any thread, cancels the rest and is what every later call reports.
 */
#pragma once
#include "store/write/encode.h"

struct eb_pipeline_job;

struct eb_pipeline {
	struct eb_encoder *encoder;
	struct eb_segment *filling; /* the caller's */
	atomic_bool cancelled;

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t job_done;
	size_t running;
	struct eb_pipeline_job *idle;
	struct eb_error failure;
};

void eb_pipeline_init(struct eb_pipeline *pipeline, struct eb_encoder *encoder);

/* Cancels the jobs, and waits for them. */
void eb_pipeline_clear(struct eb_pipeline *pipeline);

/* Hands the filling segment to the pool once a worker is free, and carries its uncut bytes into
 * the next, which gets room for `capacity` bytes. */
int eb_pipeline_dispatch(const struct eb_ctx *ctx, struct eb_pipeline *pipeline, size_t capacity,
			 struct eb_error *err);

/* Waits until every segment that was dispatched is stored, or one has failed. */
int eb_pipeline_drain(const struct eb_ctx *ctx, struct eb_pipeline *pipeline, struct eb_error *err);

/* Notes `r` if it is a failure of the caller's, and reports the first from any thread. */
int eb_pipeline_outcome(struct eb_pipeline *pipeline, int r, const struct eb_error *why,
			struct eb_error *err);
