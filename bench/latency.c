/* The scripts that time many small operations. A run's sample is their median. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sequence.h"
#include "base/system.h"
#include "bench/clients.h"
#include "bench/gauge.h"
#include "bench/steps.h"
#include "bench/subjects.h"

enum {
	REPLACEMENTS = 200,
	IN_PLACE_WRITES = 25,
	NEIGHBOUR_PAUSE_MS = 2,
	IDLE_MS = 500,
};

struct repetition;

/* Sets *seconds to the time of what counts. */
typedef int operation(struct repetition *job, struct eb_span block, double *seconds,
		      struct eb_error *err);

struct repetition {
	const struct eb_trial *trial;
	operation *operate;
	size_t count;
	const char *expected; /* a local file that gets the same changes */

	uint64_t random;
	struct eb_etcd *etcd;
	int fd;
	double median;
};

static int write_failed(int code, const char *path, struct eb_error *err)
{
	return eb_error_set(err, code, "cannot write %s: %s", path, strerror(-code));
}

static int mirror(const struct repetition *job, struct eb_span block, uint64_t offset,
		  struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = open(job->expected, O_WRONLY | O_CLOEXEC);
	int r = fd < 0 ? -errno : eb_pwrite_all(fd, block.data, block.size, offset);

	return r < 0 ? write_failed(r, job->expected, err) : 0;
}

static int replace_file(struct repetition *job, struct eb_span block, double *seconds,
			struct eb_error *err)
{
	const char *path = job->trial->mount.file;
	int64_t start = eb_monotonic_ns();
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	int r = fd < 0 ? -errno : eb_write_all(fd, block.data, block.size);

	if (fd >= 0 && close(fd) < 0 && r == 0)
		r = -errno;
	*seconds = eb_seconds_since(start);
	return r < 0 ? write_failed(r, path, err) : mirror(job, block, 0, err);
}

static int replace_value(struct repetition *job, struct eb_span block, double *seconds,
			 struct eb_error *err)
{
	EB_AUTO_FREE char *key = eb_raw_key(job->trial, 0, 0);
	int r = job->etcd ? 0 : eb_trial_connect(job->trial, &job->etcd, err);
	int64_t start = eb_monotonic_ns();

	if (r == 0)
		r = eb_raw_put(job->etcd, key, block, err);
	*seconds = eb_seconds_since(start);
	return r < 0 ? r : mirror(job, block, 0, err);
}

static int write_in_place(struct repetition *job, struct eb_span block, double *seconds,
			  struct eb_error *err)
{
	const char *path = job->trial->mount.file;
	uint64_t blocks = job->trial->size / block.size;
	uint64_t offset = (1 + eb_sequence_next(&job->random) % EB_MAX(blocks - 1, 1)) * block.size;

	if (job->fd < 0)
		job->fd = open(path, O_RDWR | O_CLOEXEC);
	if (job->fd < 0)
		return write_failed(-errno, path, err);

	int64_t start = eb_monotonic_ns();
	int r = eb_pwrite_all(job->fd, block.data, block.size, offset);

	if (r == 0 && fsync(job->fd) < 0)
		r = -errno;
	*seconds = eb_seconds_since(start);
	return r < 0 ? write_failed(r, path, err) : mirror(job, block, offset, err);
}

static int repeat(void *argument, struct eb_error *err)
{
	struct repetition *job = argument;
	EB_AUTO_FREE double *seconds = eb_alloc(job->count, sizeof(double));
	uint8_t block[EB_SMALL_SIZE];
	int r = 0;

	job->fd = -1;
	for (size_t i = 0; i < job->count && r == 0; i++) {
		/* New random bytes, which can be neither skipped, patched nor compressed. */
		eb_sequence_fill(&job->random, block, sizeof(block));
		r = job->operate(job, eb_span_of(block, sizeof(block)), &seconds[i], err);
	}
	job->median = eb_quantile(seconds, job->count, 0.5);
	eb_close_auto(&job->fd);
	eb_etcd_close(job->etcd);
	return r;
}

/* Stores the input, changes it again and again, and checks how it ends up. */
static int measure(struct eb_trial *trial, const struct eb_inputs *inputs, enum eb_step step,
		   struct repetition job, struct eb_error *err)
{
	EB_AUTO_FREE char *expected = eb_format("%s/expected", trial->folder);
	struct eb_cost cost;
	int r = eb_input_write(trial->round, &inputs->first, expected, err);

	job.expected = expected;
	/* So that it is no state, which random bytes would not be allowed to break. */
	if (r == 0)
		r = mirror(&job, eb_span_text("#"), 0, err);
	if (r == 0)
		r = eb_subject_save(trial, expected, &cost, err);
	if (r < 0)
		return r;

	struct eb_gauge gauge = eb_gauge_start(trial);

	job.trial = trial;
	job.random = inputs->first.seed;
	r = eb_child_call(repeat, &job, sizeof(job), trial->round->options->ctx, &cost.peak_memory,
			  err);
	if (r < 0)
		return r;
	eb_gauge_stop(&gauge, &cost);
	cost.seconds = job.median;
	cost.trips /= (double)job.count;
	cost.calls /= (double)job.count;
	cost.writes /= (double)job.count;
	cost.etcd_bytes /= (double)job.count;
	cost.received_bytes /= (double)job.count;
	if (trial->mount.file)
		cost.peak_memory = eb_child_peak_memory(&trial->mount.process);
	eb_trial_record(trial, step, cost);
	return eb_step_check(trial, expected, NULL, err);
}

int eb_script_replace(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	struct repetition job = {
		.operate = trial->mount.file ? replace_file : replace_value,
		.count = REPLACEMENTS,
	};

	return measure(trial, inputs, EB_STEP_REPLACE, job, err);
}

int eb_script_in_place(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	struct repetition job = { .operate = write_in_place, .count = IN_PLACE_WRITES };

	return measure(trial, inputs, EB_STEP_WRITE_FSYNC, job, err);
}

/* Another client of the same etcd, making small puts. */
struct neighbour {
	const struct eb_trial *trial;
	atomic_bool connected;
	atomic_bool done;
	double p50;
	double p99;
};

static int be_neighbour(void *argument, struct eb_error *err)
{
	struct neighbour *job = argument;
	EB_AUTO_FREE char *key = eb_format("%sneighbour", job->trial->keys);
	EB_AUTO(eb_etcd_close) struct eb_etcd *etcd = NULL;
	EB_AUTO_FREE double *seconds = NULL;
	size_t count = 0;
	int r = eb_trial_connect(job->trial, &etcd, err);

	job->connected = true;
	while (r == 0 && (count == 0 || !job->done)) {
		eb_sleep_ms(NEIGHBOUR_PAUSE_MS);

		int64_t start = eb_monotonic_ns();

		r = eb_raw_put(etcd, key, eb_span_text("a heartbeat"), err);
		EB_PUSH(seconds, count, eb_seconds_since(start));
	}
	job->p50 = eb_quantile(seconds, count, 0.5);
	job->p99 = eb_quantile(seconds, count, 0.99);
	return r;
}

int eb_script_neighbour(struct eb_trial *trial, const struct eb_inputs *inputs,
			struct eb_error *err)
{
	EB_CLEANUP(eb_child_clear) struct eb_child child = { 0 };
	const struct eb_ctx *ctx = trial->round->options->ctx;
	bool idle = trial->subject == EB_SUBJECT_IDLE;
	struct eb_cost cost;
	int r = eb_child_start(&child, be_neighbour, &(struct neighbour){ .trial = trial },
			       sizeof(struct neighbour), err);

	if (r < 0)
		return r;

	struct neighbour *neighbour = child.job;

	while (!neighbour->connected && !eb_ctx_cancelled(ctx) && !eb_child_poll(&child, 1))
		continue;
	if (idle)
		eb_sleep_ms(IDLE_MS);
	else
		r = eb_subject_save(trial, inputs->paths[0], &cost, err);
	neighbour->done = true;
	if (r == 0)
		r = eb_child_wait(&child, ctx, err);
	if (r < 0)
		return r;

	eb_trial_record(trial, EB_STEP_PUT_P50, eb_cost_of_seconds(neighbour->p50));
	eb_trial_record(trial, EB_STEP_PUT_P99, eb_cost_of_seconds(neighbour->p99));
	if (idle)
		return 0;
	eb_trial_record(trial, EB_STEP_FIRST_WRITE, cost);
	return eb_step_check(trial, inputs->paths[0], NULL, err);
}
