#include "bench/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "bench/gauge.h"
#include "bench/subjects.h"

enum {
	SERIES_EDITS = 5,
	STARTS = 50,
};

struct input_job {
	const struct eb_sample *sample;
	const char *path;
};

static int write_input(void *argument, struct eb_error *err)
{
	const struct input_job *job = argument;
	int r = eb_sample_write(job->sample, job->path, err);

	if (r < 0)
		return r;

	EB_AUTO_CLOSE int fd = open(job->path, O_RDONLY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? eb_error_errno(err, "cannot sync %s", job->path) : 0;
}

int eb_input_write(const struct eb_round *round, const struct eb_sample *sample, const char *path,
		   struct eb_error *err)
{
	struct input_job job = { sample, path };

	return eb_child_call(write_input, &job, sizeof(job), round->options->ctx, NULL, err);
}

static int compare_files(const char *expected, const char *actual, struct eb_error *err)
{
	const size_t block = 64 * EB_KIB;
	EB_AUTO_FREE uint8_t *wanted = eb_alloc(block, 1);
	EB_AUTO_FREE uint8_t *found = eb_alloc(block, 1);
	EB_AUTO_CLOSE int expected_fd = open(expected, O_RDONLY | O_CLOEXEC);
	EB_AUTO_CLOSE int actual_fd = open(actual, O_RDONLY | O_CLOEXEC);

	for (uint64_t offset = 0;; offset += block) {
		ssize_t size = eb_read_all(expected_fd, wanted, block);
		ssize_t got = eb_read_all(actual_fd, found, block);

		if (size < 0 || got < 0)
			return eb_error_set(err, -EIO, "cannot read %s",
					    size < 0 ? expected : actual);
		if (size != got || memcmp(wanted, found, (size_t)size) != 0)
			return eb_error_set(err, EB_E_CORRUPT,
					    "what was read back differs from what was saved, "
					    "at or after byte %" PRIu64,
					    offset);
		if (size == 0)
			return 0;
	}
}

int eb_step_check(struct eb_trial *trial, const char *expected, struct eb_cost *cost,
		  struct eb_error *err)
{
	EB_AUTO_FREE char *actual = eb_format("%s/read-back", trial->folder);
	struct eb_cost unwanted;
	int r = eb_subject_load(trial, actual, cost ? cost : &unwanted, cost != NULL, err);

	if (r == 0)
		r = compare_files(expected, actual, err);
	unlink(actual); /* before it is written back */
	return r;
}

/* A save with its bytes counted, then the check of it. */
static int save_and_check(struct eb_trial *trial, const char *path, struct eb_cost *save,
			  struct eb_cost *load, struct eb_error *err)
{
	struct eb_gauge gauge = eb_gauge_start(trial);
	int r = eb_subject_save(trial, path, save, err);

	if (r < 0)
		return r;
	eb_gauge_stop(&gauge, save);
	return eb_step_check(trial, path, load, err);
}

size_t eb_inputs_used(enum eb_subject subject, size_t count)
{
	/* To a peer every save is a first write. Only the fastest is run again to show it. */
	return subject <= EB_SUBJECT_ZSTD_SCRIPT ? count : 1;
}

int eb_script_copy(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	static const enum eb_step steps[EB_INPUTS_MAX] = { EB_STEP_FIRST_WRITE, EB_STEP_ONE_EDIT,
							   EB_STEP_HUNDRED_EDITS };
	size_t count = eb_inputs_used(trial->subject, inputs->count);

	for (size_t i = 0; i < count && i < EB_INPUTS_MAX; i++) {
		struct eb_cost save;
		struct eb_cost load;
		int r = save_and_check(trial, inputs->paths[i], &save, i == 0 ? &load : NULL, err);

		if (r < 0)
			return r;
		eb_trial_record(trial, steps[i], save);
		if (i == 0)
			eb_trial_record(trial, EB_STEP_COLD_READ, load);
	}
	return 0;
}

int eb_script_series(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	EB_CLEANUP(eb_sample_clear) struct eb_sample sample = inputs->first;
	EB_AUTO_FREE char *path = eb_format("%s/edited", trial->folder);
	uint64_t saves = trial->round->options->saves;
	struct eb_cost mean = eb_cost_of_seconds(0);
	int r = eb_script_copy(trial, inputs, err);

	if (r < 0)
		return r;
	mean.etcd_bytes = mean.peak_memory = 0;
	for (uint64_t i = 0; i < saves; i++) {
		struct eb_cost save;

		eb_sample_edit(&sample, SERIES_EDITS);
		r = eb_sample_write(&sample, path, err);
		if (r < 0)
			return r;
		r = save_and_check(trial, path, &save, NULL, err);
		if (r < 0)
			return r;
		unlink(path); /* before it is written back, so it needs no sync */
		mean.seconds += save.seconds / (double)saves;
		mean.etcd_bytes += save.etcd_bytes / (double)saves;
		mean.peak_memory = EB_MAX(mean.peak_memory, save.peak_memory);
	}
	eb_trial_record(trial, EB_STEP_FIVE_EDITS, mean);
	return 0;
}

int eb_script_diff(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	struct eb_cost cost;
	int r = eb_subject_save(trial, inputs->paths[0], &cost, err);

	if (r == 0)
		r = eb_subject_save(trial, inputs->paths[inputs->count - 1], &cost, err);
	/* A state that could not be compared would be quick, so it must list a change. */
	if (r == 0)
		r = eb_trial_run(trial,
				 EB_WORDS("bash", "-o", "pipefail", "-c",
					  "\"$0\" diff --values " EB_TRIAL_FILE " | grep -c '^~ '",
					  trial->round->program),
				 &cost, err);
	if (r == 0)
		eb_trial_record(trial, EB_STEP_DIFF, cost);
	return r;
}

int eb_script_start_up(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	const char *const *words = trial->subject == EB_SUBJECT_ETCDCTL
					   ? EB_WORDS("etcdctl", "version")
					   : EB_WORDS(trial->round->program, "--version");
	double seconds[STARTS];
	struct eb_cost cost;

	(void)inputs;
	for (size_t i = 0; i < STARTS; i++) {
		int r = eb_trial_run(trial, words, &cost, err);

		if (r < 0)
			return r;
		seconds[i] = cost.seconds;
	}
	cost.seconds = eb_quantile(seconds, STARTS, 0.5);
	eb_trial_record_at(trial, EB_STEP_VERSION, 0, cost);
	return 0;
}
