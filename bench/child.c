#include "bench/child.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"

enum {
	STOP_POLL_MS = 50,
	READY_POLL_MS = 5,
	START_SECONDS = 120,
	STOP_MS = 15000,
	LONGEST_STEP_SECONDS = 3600,
};

struct eb_child_report {
	struct eb_error error;
	max_align_t job[];
};

double eb_seconds_since(int64_t monotonic_ns)
{
	return (double)(eb_monotonic_ns() - monotonic_ns) / (double)EB_NS_PER_SECOND;
}

/* Everything but the process. */
static int prepare(struct eb_child *child, size_t job_size, struct eb_spawn_options *options,
		   struct eb_error *err)
{
	void *shared = mmap(NULL, sizeof(struct eb_child_report) + job_size, PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct eb_child_report *report = eb_must(shared == MAP_FAILED ? NULL : shared);

	*child = (struct eb_child){
		.report = report,
		.job = report->job,
		.job_size = job_size,
		.output = memfd_create("stderr", MFD_CLOEXEC),
		.started_ns = eb_monotonic_ns(),
		.cost = eb_cost_unknown(),
	};
	*options = (struct eb_spawn_options){
		.streams = { -1, -1, child->output },
		.death_signal = SIGTERM, /* not SIGKILL: a mount must get to unmount */
	};
	return child->output < 0 ? eb_error_errno(err, "cannot start a process") : 0;
}

int eb_child_start(struct eb_child *child, eb_child_main *run, const void *job, size_t job_size,
		   struct eb_error *err)
{
	struct eb_spawn_options options;
	int r = prepare(child, job_size, &options, err);

	if (r < 0)
		return r;
	memcpy(child->job, job, job_size);

	pid_t pid = eb_fork(&options);

	if (pid < 0)
		return eb_error_errno(err, "cannot start a process");
	if (pid == 0) {
		r = run(child->job, &child->report->error);
		child->report->error.code = EB_MIN(r, 0);
		_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	child->pid = pid;
	return 0;
}

int eb_child_exec(struct eb_child *child, const char *const *arguments, char *const *environment,
		  struct eb_error *err)
{
	struct eb_spawn_options options;
	int r = prepare(child, 0, &options, err);

	/* Not -ENOENT, which would mean a stored file. */
	return r < 0 || eb_spawn(arguments, environment, &options, &child->pid, err) < 0 ? -EIO : 0;
}

bool eb_child_poll(struct eb_child *child, int ms)
{
	struct rusage usage;

	if (child->pid == 0)
		return true;

	/* The descriptor wakes us the moment the child ends. Kernels before 5.3 have none. */
	EB_AUTO_CLOSE int fd = (int)syscall(SYS_pidfd_open, child->pid, 0);

	(void)poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, fd < 0 ? 1 : ms);

	pid_t ended = wait4(child->pid, &child->status, WNOHANG, &usage);

	if (ended == 0)
		return false;
	if (ended < 0) {
		(void)eb_error_errno(&child->report->error, "cannot wait for a process");
	} else {
		child->cost.seconds = eb_seconds_since(child->started_ns);
		child->cost.peak_memory = (double)usage.ru_maxrss * (double)EB_KIB;
	}
	child->pid = 0;
	return true;
}

static int outcome(const struct eb_child *child, struct eb_error *err)
{
	const struct eb_error *reported = &child->report->error;
	char words[512] = "";

	if (reported->code < 0)
		return eb_error_copy(err, reported->code, reported);
	if (child->status == 0)
		return 0;
	if (WIFSIGNALED(child->status))
		return eb_error_set(err, -EIO, "a process was ended by a signal: %s",
				    strsignal(WTERMSIG(child->status)));

	off_t start = lseek(child->output, 0, SEEK_END) - (off_t)sizeof(words) + 1;

	(void)eb_pread_all(child->output, words, sizeof(words) - 1, (uint64_t)EB_MAX(start, 0));
	return eb_error_set(err, -EIO, "exit status %d: %s", WEXITSTATUS(child->status),
			    eb_trim(words));
}

int eb_child_wait(struct eb_child *child, const struct eb_ctx *ctx, struct eb_error *err)
{
	while (!eb_ctx_cancelled(ctx)) {
		if (eb_child_poll(child, STOP_POLL_MS))
			return outcome(child, err);
		if (eb_seconds_since(child->started_ns) > LONGEST_STEP_SECONDS)
			return eb_error_set(err, -ETIMEDOUT, "a step has taken over an hour");
	}
	return eb_error_set(err, -EINTR, "interrupted");
}

void eb_child_clear(struct eb_child *child)
{
	if (!child->report)
		return;
	if (child->pid > 0)
		kill(-child->pid, SIGKILL);
	while (!eb_child_poll(child, STOP_POLL_MS))
		continue;
	eb_close_auto(&child->output);
	munmap(child->report, sizeof(*child->report) + child->job_size);
	*child = (struct eb_child){ 0 };
}

int eb_child_call(eb_child_main *run, void *job, size_t job_size, const struct eb_ctx *ctx,
		  double *peak_memory, struct eb_error *err)
{
	EB_CLEANUP(eb_child_clear) struct eb_child child = { 0 };
	int r = eb_child_start(&child, run, job, job_size, err);

	if (r == 0)
		r = eb_child_wait(&child, ctx, err);
	if (r < 0)
		return r;
	memcpy(job, child.job, job_size);
	if (peak_memory)
		*peak_memory = child.cost.peak_memory;
	return 0;
}

int eb_child_run(const char *const *arguments, char *const *environment, const struct eb_ctx *ctx,
		 struct eb_cost *cost, struct eb_error *err)
{
	EB_CLEANUP(eb_child_clear) struct eb_child child = { 0 };
	int r = eb_child_exec(&child, arguments, environment, err);

	if (r == 0)
		r = eb_child_wait(&child, ctx, err);
	if (r < 0)
		return eb_error_wrap(err, r, "%s", arguments[0]);
	if (cost)
		*cost = child.cost;
	return 0;
}

static double read_status(const struct eb_child *child, const char *label)
{
	EB_AUTO_FREE char *path = eb_format("/proc/%d/status", child->pid);
	EB_CLEANUP(eb_buf_clear) struct eb_buf status = { 0 };

	if (eb_file_read(path, EB_MIB, &status, NULL) < 0)
		return NAN;

	const char *line = strstr(eb_buf_text(&status), label);

	return line ? strtod(line + strlen(label), NULL) : NAN;
}

double eb_child_peak_memory(const struct eb_child *child)
{
	return read_status(child, "\nVmHWM:") * (double)EB_KIB;
}

double eb_child_threads(const struct eb_child *child)
{
	return read_status(child, "\nThreads:");
}

int eb_child_await(struct eb_child *child, eb_readiness *is_ready, void *subject,
		   const struct eb_ctx *ctx, struct eb_error *err)
{
	while (!is_ready(subject)) {
		if (eb_child_poll(child, READY_POLL_MS) || eb_ctx_cancelled(ctx)) {
			int r = eb_child_wait(child, ctx, err);

			return r < 0 ? r : eb_error_set(err, -EIO, "it ended at once");
		}
		if (eb_seconds_since(child->started_ns) > START_SECONDS)
			return eb_error_set(err, -ETIMEDOUT, "it did not start in time");
	}
	return 0;
}

void eb_child_stop(struct eb_child *child, int signal_number)
{
	int64_t deadline = eb_monotonic_ms() + STOP_MS;

	if (child->pid > 0)
		kill(child->pid, signal_number);
	while (!eb_child_poll(child, READY_POLL_MS) && eb_monotonic_ms() < deadline)
		continue;
	eb_child_clear(child);
}
