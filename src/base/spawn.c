#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"

enum {
	STREAM_COUNT = 3,
	START_FAILED = 127,
};

static bool redirect(const int streams[STREAM_COUNT])
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	int copies[STREAM_COUNT];

	/* Our own standard descriptors may be closed, so a source may have one of their numbers. */
	for (int i = 0; i < STREAM_COUNT; i++)
		copies[i] =
			fcntl(streams[i] < 0 ? null : streams[i], F_DUPFD_CLOEXEC, STREAM_COUNT);
	for (int i = 0; i < STREAM_COUNT; i++)
		if (copies[i] < 0 || dup2(copies[i], i) < 0)
			return false;
	return true;
}

/* The parent may have had threads, so this makes only system calls. */
static bool set_up_child(const struct eb_spawn_options *options, pid_t parent)
{
	const struct sigaction usual = { .sa_handler = SIG_DFL };
	sigset_t none;

	if ((options->detached ? setsid() : setpgid(0, 0)) < 0 || !redirect(options->streams))
		return false;
	for (int number = 1; number < NSIG; number++)
		sigaction(number, &usual, NULL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (options->detached) {
		closefrom(STREAM_COUNT);
		umask(077);
	}
	if (options->death_signal &&
	    (prctl(PR_SET_PDEATHSIG, options->death_signal) < 0 || getppid() != parent))
		return false;
	return !options->folder || chdir(options->folder) == 0;
}

pid_t eb_fork(const struct eb_spawn_options *options)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child == 0 && !set_up_child(options, parent))
		_exit(START_FAILED);
	if (child > 0 && !options->detached)
		setpgid(child, child); /* here too, so that the group can be signalled at once */
	return child;
}

int eb_spawn(const char *const *arguments, char *const *environment,
	     const struct eb_spawn_options *options, pid_t *child, struct eb_error *err)
{
	static const char failure[] = "the program could not be run\n";
	EB_AUTO_FREE char *path = eb_find_program(arguments[0]);

	if (!path)
		return eb_error_set(err, -ENOENT, "cannot run %s: %s", arguments[0],
				    strerror(ENOENT));

	pid_t pid = eb_fork(options);

	if (pid < 0)
		return eb_error_errno(err, "cannot start %s", arguments[0]);
	if (pid == 0) {
		execve(path, (char *const *)arguments, environment);
		(void)eb_write_all(STDERR_FILENO, failure, sizeof(failure) - 1);
		_exit(START_FAILED);
	}
	*child = pid;
	return 0;
}

int eb_spawn_wait(pid_t child)
{
	int status = 0;

	return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 ? -1 : status;
}

int eb_spawn_stop(pid_t child, int signal_number, int64_t grace_ms)
{
	int64_t deadline_ms = eb_monotonic_ms() + grace_ms;
	siginfo_t ended = { 0 };

	(void)kill(-child, signal_number);
	(void)kill(-child, SIGCONT);
	/* Until the child is reaped, no other group can get its number. */
	while (waitid(P_PID, (id_t)child, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       !ended.si_pid && eb_monotonic_ms() < deadline_ms)
		eb_sleep_ms(10);
	(void)kill(-child, SIGKILL);
	return eb_spawn_wait(child);
}

int eb_exit_code(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
