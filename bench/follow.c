/* The time from the start of `put -r` until every follower has run its command. */
#include <errno.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"
#include "bench/steps.h"

enum {
	FOLLOWERS_MAX = 50,
	FILES = 3,
	RENEWALS = 5,
	WAIT_SECONDS = 120,
};

struct delivery {
	struct eb_trial *trial;
	char *source;
	char *log; /* each run of the command adds a byte */
	off_t runs;
	struct eb_child followers[FOLLOWERS_MAX];
	size_t count;
};

static void delivery_clear(struct delivery *delivery)
{
	for (size_t i = 0; i < delivery->count; i++)
		eb_child_clear(&delivery->followers[i]);
	free(delivery->source);
	free(delivery->log);
}

static int await_runs(struct delivery *delivery, size_t more, struct eb_error *err)
{
	int64_t start = eb_monotonic_ns();
	struct stat status;
	int r = 0;

	delivery->runs += (off_t)more;
	while (r == 0 && (stat(delivery->log, &status) < 0 || status.st_size < delivery->runs))
		r = eb_seconds_since(start) > WAIT_SECONDS
			    ? eb_error_set(err, -ETIMEDOUT, "a follower did not run its command")
			    : eb_ctx_sleep(delivery->trial->round->options->ctx, 1, err);
	return r;
}

static int renew(struct delivery *delivery, double *seconds, struct eb_error *err)
{
	int r = eb_make_private_folder(delivery->source, err);

	for (int i = 0; r == 0 && i < FILES; i++) {
		EB_AUTO_FREE char *path = eb_format("%s/%d", delivery->source, i);
		uint8_t bytes[EB_SMALL_SIZE];

		eb_random_bytes(bytes, sizeof(bytes));
		r = eb_file_replace(path, eb_span_of(bytes, sizeof(bytes)), 0600, err);
	}

	int64_t start = eb_monotonic_ns();

	if (r == 0)
		r = eb_trial_run(delivery->trial,
				 EB_WORDS(delivery->trial->round->program, "put", "-r",
					  delivery->source, EB_TRIAL_FILE),
				 NULL, err);
	if (r == 0)
		r = await_runs(delivery, delivery->count, err);
	*seconds = eb_seconds_since(start);
	return r;
}

static int add_follower(struct delivery *delivery, struct eb_error *err)
{
	const struct eb_trial *trial = delivery->trial;
	EB_AUTO_FREE char *destination =
		eb_format("%s/follower-%zu", trial->folder, delivery->count);
	int r = eb_child_exec(&delivery->followers[delivery->count++],
			      EB_WORDS(trial->round->program, "get", "-r", EB_TRIAL_FILE,
				       destination, "--follow", "--exec",
				       "echo >> \"$XDG_STATE_HOME/runs\""),
			      trial->environment, err);

	return r < 0 ? r : await_runs(delivery, 1, err);
}

static int measure(struct delivery *delivery, size_t followers, enum eb_step step,
		   struct eb_error *err)
{
	double seconds[RENEWALS];
	int r = 0;

	while (r == 0 && delivery->count < followers)
		r = add_follower(delivery, err);
	for (size_t i = 0; r == 0 && i < RENEWALS; i++)
		r = renew(delivery, &seconds[i], err);
	if (r < 0)
		return r;

	struct eb_cost cost = eb_cost_of_seconds(eb_quantile(seconds, RENEWALS, 0.5));

	cost.peak_memory = eb_child_peak_memory(delivery->followers);
	eb_trial_record(delivery->trial, step, cost);
	return 0;
}

int eb_script_follow(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err)
{
	EB_CLEANUP(delivery_clear)
	struct delivery delivery = { .trial = trial,
				     .source = eb_format("%s/bundle", trial->folder),
				     .log = eb_format("%s/runs", trial->folder) };
	int r = eb_file_replace(delivery.log, (struct eb_span){ 0 }, 0600, err);

	(void)inputs;
	if (r == 0)
		r = renew(&delivery, &(double){ 0 }, err);
	if (r == 0)
		r = measure(&delivery, 1, EB_STEP_ONE_FOLLOWER, err);
	return r < 0 ? r : measure(&delivery, FOLLOWERS_MAX, EB_STEP_FIFTY_FOLLOWERS, err);
}
