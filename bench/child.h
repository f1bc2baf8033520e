/* child.h - the processes that do the measured work.
 *
 * The benchmark's own process only supervises. Whatever uses gRPC or touches a mount runs in a
 * child, which starts with no cache, has a peak memory of its own, and can be killed. A child has
 * its own process group, so Ctrl-C reaches only the supervisor; and it dies with the supervisor.
 */
#pragma once
#include <sys/types.h>

#include "base/ctx.h"
#include "bench/results.h"

/* Runs in the child. Of its changes, only those to the shared `job` are seen outside. */
typedef int eb_child_main(void *job, struct eb_error *err);

struct eb_child_report;

/* All zeros is no child. */
struct eb_child {
	pid_t pid; /* 0 once it has ended */
	struct eb_child_report *report;
	void *job; /* shared with the child */
	size_t job_size;
	int output; /* a file that holds its standard error */
	int status;
	int64_t started_ns;
	struct eb_cost cost; /* once it has ended: its time, and its largest process's memory */
};

/* Copies the job into shared memory. Pointers in it stay good, as after any fork. */
int eb_child_start(struct eb_child *child, eb_child_main *run, const void *job, size_t job_size,
		   struct eb_error *err);

/* Runs a program, with no input and its output dropped. Both lists end with NULL. */
int eb_child_exec(struct eb_child *child, const char *const *arguments, char *const *environment,
		  struct eb_error *err);

/* Whether it has ended, having waited up to `ms` for that. */
bool eb_child_poll(struct eb_child *child, int ms);

/* Waits, and returns what the child did; a program's failure is -EIO with its last message.
 * -EINTR once the context is cancelled. */
int eb_child_wait(struct eb_child *child, const struct eb_ctx *ctx, struct eb_error *err);

/* Kills the child and its group if it still runs. */
void eb_child_clear(struct eb_child *child);

/* Start, wait and clear. The job is copied back. `peak_memory` may be NULL. */
int eb_child_call(eb_child_main *run, void *job, size_t job_size, const struct eb_ctx *ctx,
		  double *peak_memory, struct eb_error *err);

/* The same for a program. `cost` may be NULL. */
int eb_child_run(const char *const *arguments, char *const *environment, const struct eb_ctx *ctx,
		 struct eb_cost *cost, struct eb_error *err);

/* The most that a running child has had resident, or NAN. */
double eb_child_peak_memory(const struct eb_child *child);
double eb_child_threads(const struct eb_child *child);

/* Waits until a child that is a service has become ready. */
typedef bool eb_readiness(void *subject);
int eb_child_await(struct eb_child *child, eb_readiness *is_ready, void *subject,
		   const struct eb_ctx *ctx, struct eb_error *err);

/* Asks it to end, gives it some seconds, and clears it. */
void eb_child_stop(struct eb_child *child, int signal_number);

double eb_seconds_since(int64_t monotonic_ns);
