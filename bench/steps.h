/* steps.h - what a subject does in its trial. Each script records its steps, and reads back and
 * compares what it stored. */
#pragma once
#include "bench/generate.h"
#include "bench/trial.h"

#define EB_INPUTS_MAX 3

/* Local files, synced and in the page cache: a sample, then its saves after 1 and 100 edits. */
struct eb_inputs {
	struct eb_sample first;
	char *paths[EB_INPUTS_MAX];
	size_t count;
};

typedef int eb_script(struct eb_trial *trial, const struct eb_inputs *inputs, struct eb_error *err);

eb_script eb_script_copy;   /* write and read the first input, then save each later one */
eb_script eb_script_series; /* many saves of five edits each */
eb_script eb_script_diff;   /* compare the first input with the last */
eb_script eb_script_start_up;

/* These are in latency.c. */
eb_script eb_script_replace;
eb_script eb_script_in_place;
eb_script eb_script_neighbour;

/* Each of these has a file of its name. */
eb_script eb_script_follow;
eb_script eb_script_trips;
eb_script eb_script_terraform;
eb_script eb_script_growth;

/* How many of a trial's inputs the subject saves. */
size_t eb_inputs_used(enum eb_subject subject, size_t count);

/* Syncs the file, or its write-back would slow etcd's fsyncs later. */
int eb_input_write(const struct eb_round *round, const struct eb_sample *sample, const char *path,
		   struct eb_error *err);

/* Reads the trial's file back cold. EB_E_CORRUPT unless it equals the file at `expected`.
 * `cost` may be NULL. */
int eb_step_check(struct eb_trial *trial, const char *expected, struct eb_cost *cost,
		  struct eb_error *err);
