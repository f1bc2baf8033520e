#include "store/write/pipeline.h"

#include <assert.h>

struct eb_pipeline_job {
	struct eb_segment segment; /* first, so that a segment leads to its job */
	struct eb_pipeline *pipeline;
	struct eb_pipeline_job *next_idle;
};

static struct eb_pipeline_job *filling_job(const struct eb_pipeline *pipeline)
{
	return (struct eb_pipeline_job *)pipeline->filling;
}

static struct eb_pipeline_job *new_job(struct eb_pipeline *pipeline)
{
	struct eb_pipeline_job *job = EB_NEW(struct eb_pipeline_job);

	job->pipeline = pipeline;
	return job;
}

void eb_pipeline_init(struct eb_pipeline *pipeline, struct eb_encoder *encoder)
{
	*pipeline = (struct eb_pipeline){ .encoder = encoder };
	pipeline->filling = &new_job(pipeline)->segment;
	pthread_mutex_init(&pipeline->mutex, NULL);
	pthread_cond_init(&pipeline->job_done, NULL);
}

void eb_pipeline_clear(struct eb_pipeline *pipeline)
{
	atomic_store(&pipeline->cancelled, true);
	pthread_mutex_lock(&pipeline->mutex);
	while (pipeline->running > 0)
		pthread_cond_wait(&pipeline->job_done, &pipeline->mutex);
	pthread_mutex_unlock(&pipeline->mutex);
	filling_job(pipeline)->next_idle = pipeline->idle;
	for (struct eb_pipeline_job *job = filling_job(pipeline), *next = NULL; job; job = next) {
		next = job->next_idle;
		eb_buf_clear(&job->segment.bytes);
		free(job);
	}
	pthread_cond_destroy(&pipeline->job_done);
	pthread_mutex_destroy(&pipeline->mutex);
}

static void note_failure(struct eb_pipeline *pipeline, int r, const struct eb_error *why)
{
	assert(eb_is_locked(&pipeline->mutex));
	if (r < 0 && pipeline->failure.code == 0) {
		pipeline->failure = *why;
		pipeline->failure.code = r;
		atomic_store(&pipeline->cancelled, true);
	}
}

int eb_pipeline_outcome(struct eb_pipeline *pipeline, int r, const struct eb_error *why,
			struct eb_error *err)
{
	EB_LOCK_SCOPE(&pipeline->mutex);

	note_failure(pipeline, r, why);
	if (pipeline->failure.code && err)
		*err = pipeline->failure;
	return pipeline->failure.code;
}

static void run_job(void *argument)
{
	struct eb_pipeline_job *job = argument;
	struct eb_pipeline *pipeline = job->pipeline;
	const struct eb_ctx *ctx = EB_CTX_CANCELLED_BY(&pipeline->cancelled);
	struct eb_error err = { 0 };
	int r = atomic_load(&pipeline->cancelled)
			? 0
			: eb_encoder_store(ctx, pipeline->encoder, &job->segment, false, &err);

	EB_LOCK_SCOPE(&pipeline->mutex);

	note_failure(pipeline, r, &err);
	job->next_idle = pipeline->idle;
	pipeline->idle = job;
	pipeline->running--;
	pthread_cond_broadcast(&pipeline->job_done);
}

/* Waits until fewer than `limit` jobs run, or one has failed. */
static int wait_for_jobs(const struct eb_ctx *ctx, struct eb_pipeline *pipeline, size_t limit,
			 struct eb_error *err)
{
	EB_LOCK_SCOPE(&pipeline->mutex);
	int r = 0;

	while (r == 0 && pipeline->running >= limit && !pipeline->failure.code)
		r = eb_ctx_wait(ctx, &pipeline->job_done, &pipeline->mutex, err);
	return r < 0 ? r : pipeline->failure.code;
}

int eb_pipeline_drain(const struct eb_ctx *ctx, struct eb_pipeline *pipeline, struct eb_error *err)
{
	return wait_for_jobs(ctx, pipeline, 1, err);
}

static struct eb_pipeline_job *start_job(struct eb_pipeline *pipeline)
{
	EB_LOCK_SCOPE(&pipeline->mutex);
	struct eb_pipeline_job *next = pipeline->idle ? pipeline->idle : new_job(pipeline);

	pipeline->idle = next->next_idle;
	pipeline->running++;
	return next;
}

int eb_pipeline_dispatch(const struct eb_ctx *ctx, struct eb_pipeline *pipeline, size_t capacity,
			 struct eb_error *err)
{
	struct eb_io *io = pipeline->encoder->io;
	int r = wait_for_jobs(ctx, pipeline, io->workers, err);

	if (r < 0)
		return r;

	struct eb_pipeline_job *full = filling_job(pipeline);
	const struct eb_buf *bytes = &full->segment.bytes;
	struct eb_segment *next = &start_job(pipeline)->segment;

	next->bytes.size = next->cut = next->count = 0;
	eb_buf_reserve(&next->bytes, capacity);
	eb_buf_append(&next->bytes, bytes->data + full->segment.cut,
		      bytes->size - full->segment.cut);
	pipeline->filling = next;
	eb_pool_submit(io->pool, run_job, full);
	return 0;
}
