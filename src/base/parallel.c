#include "base/parallel.h"

#include "base/memory.h"
#include "base/pool.h"

struct work {
	const struct eb_ctx *ctx;
	size_t count;
	eb_parallel_job *job;
	void *context;
	struct eb_error *err;
	atomic_size_t next;
	atomic_int result;
};

static void *take_jobs(void *argument)
{
	struct work *work = argument;

	for (size_t index = 0; work->result == 0 && (index = work->next++) < work->count;) {
		struct eb_error why = { 0 };
		int r = eb_ctx_check(work->ctx, &why);

		if (r == 0)
			r = work->job(index, work->context, &why);
		if (r < 0 && atomic_compare_exchange_strong(&work->result, &(int){ 0 }, r))
			eb_error_copy(work->err, r, &why);
	}
	return NULL;
}

int eb_parallel(const struct eb_ctx *ctx, size_t count, size_t threads, eb_parallel_job *job,
		void *context, struct eb_error *err)
{
	struct work work = { ctx, count, job, context, err, 0, 0 };
	EB_AUTO_FREE pthread_t *others = eb_alloc(threads, sizeof(*others));

	threads = EB_MIN(threads, count);
	for (size_t i = 1; i < threads; i++)
		others[i] = eb_thread_start("eb-parallel", take_jobs, &work);
	take_jobs(&work);
	for (size_t i = 1; i < threads; i++)
		pthread_join(others[i], NULL);
	return work.result;
}
