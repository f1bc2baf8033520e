/* bench.h - measure etcdblob beside its peers. docs/benchmarks.md has the method.
 *
 * A workload is run several times. In each run, every subject gets a trial on an etcd that has
 * seen none of the bytes, and each step of the trial adds a sample to a row of the results.
 */
#pragma once
#include "bench/link.h"
#include "config/target.h"

struct eb_bench_options {
	uint64_t size;
	uint64_t runs;
	uint64_t saves;		   /* in the series workload */
	uint64_t files;		   /* in the growth workload, at first */
	struct eb_link_shape link; /* only to an etcd of our own */
	unsigned workloads;	   /* a bit for each eb_workload */
	unsigned subjects;	   /* a bit for each eb_subject */
	const char *folder;	   /* where the temporary folder goes */
	struct eb_target *given;   /* the user's cluster; NULL: start our own */
	const struct eb_ctx *ctx;
	/* Told of progress, and of what is left out. */
	void (*remark)(const char *format, ...) EB_PRINTF(1, 2);
};

/* The process must have no other thread and must not have used gRPC, because it forks.
 * Whatever the result, no process, mount, file or key is left. Clear the results either way. */
int eb_bench_run(const struct eb_bench_options *options, struct eb_results *results,
		 struct eb_error *err);
