/* targets.h - the figures that etcdblob aims for, set against what was measured. */
#pragma once
#include "bench/results.h"

enum eb_verdict {
	EB_VERDICT_NONE, /* the targets are not stated for this size or number of saves */
	EB_VERDICT_MET,
	EB_VERDICT_MISSED,
};

#define EB_BENCH_SAVES 100

struct eb_score {
	const char *name;
	const char *description;
	const char *unit; /* "x", "%" or "MiB" */
	bool at_most;	  /* else at least */
	double target;
	double value;
	enum eb_verdict verdict;
};

/* Scores each target whose rows were measured. The caller frees *scores. */
size_t eb_targets_score(const struct eb_results *results, struct eb_score **scores);
