#include "fuse/host/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"
#define LOG_BYTES_MAX (4 * EB_MIB)
#define LOG_NAME_MAX 200

static int open_log(const char *path)
{
	return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
}

static int default_log_path(const char *mount_point, char **path, struct eb_error *err)
{
	EB_AUTO_FREE char *folder = NULL;
	size_t size = strlen(mount_point);
	EB_AUTO_FREE char *name = eb_strdup(mount_point + size - EB_MIN(size, LOG_NAME_MAX));
	int r = eb_state_folder("logs", &folder, err);

	if (r < 0)
		return r;
	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '-';
	*path = eb_format("%s/mount%s.log", folder, name);
	return 0;
}

static int choose_log(struct eb_daemon *daemon, const char *mount_point, const char *log_path,
		      struct eb_error *err)
{
	EB_AUTO_FREE char *usual = NULL;

	if (!log_path && access(JOURNAL_SOCKET, W_OK) == 0)
		return 0;

	int r = log_path ? 0 : default_log_path(mount_point, &usual, err);

	if (r < 0)
		return r;
	if (!log_path)
		log_path = usual;

	EB_AUTO_CLOSE int fd = open_log(log_path);

	daemon->log_path = fd < 0 ? NULL : realpath(log_path, NULL);
	return daemon->log_path ? 0 : eb_error_errno(err, "cannot write the log %s", log_path);
}

static int hear_from(pid_t child, int fd, struct eb_error *err)
{
	struct eb_error outcome;
	bool heard = eb_read_all(fd, &outcome, sizeof(outcome)) == sizeof(outcome);

	if (heard && outcome.code == 0)
		return 0;
	(void)eb_spawn_wait(child);
	if (!heard)
		return eb_error_set(
			err, -EIO,
			"the mount's process died as it started; run it with -f to see why");
	return eb_error_copy(err, outcome.code, &outcome);
}

/* A caller may be waiting for the end of a pipe, or of a lock, that we have inherited. */
static void close_others(int kept)
{
	for (int fd = STDERR_FILENO + 1; fd < kept; fd++)
		close(fd);
	closefrom(kept + 1);
}

int eb_daemon_start(struct eb_daemon *daemon, const char *mount_point, const char *log_path,
		    enum eb_log_level log_level, struct eb_error *err)
{
	int ends[2];

	*daemon = (struct eb_daemon){ .parent = -1, .log_level = log_level };

	int r = choose_log(daemon, mount_point, log_path, err);

	if (r < 0)
		return r;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return eb_error_errno(err, "cannot start the mount's process");

	(void)fflush(NULL);

	pid_t child = fork();

	if (child == 0) {
		close(ends[0]);
		close_others(ends[1]);
		daemon->parent = ends[1];
		return 1;
	}
	r = child < 0 ? eb_error_errno(err, "cannot start the mount's process") : 0;
	close(ends[1]);
	if (r == 0)
		r = hear_from(child, ends[0], err);
	close(ends[0]);
	return r;
}

static bool tell_parent(struct eb_daemon *daemon, const struct eb_error *outcome)
{
	EB_AUTO_CLOSE int fd = daemon->parent;

	daemon->parent = -1;
	return eb_write_all(fd, outcome, sizeof(*outcome)) == 0;
}

/* Until now we were in the parent's process group, so that Ctrl-C ended both. */
bool eb_daemon_ready(struct eb_daemon *daemon)
{
	EB_AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	EB_AUTO_CLOSE int log = daemon->log_path ? open_log(daemon->log_path) : -1;

	if (setsid() < 0 || chdir("/") < 0)
		eb_log(EB_LOG_WARNING, "cannot detach from the terminal: %s", strerror(errno));
	dup2(nothing, STDIN_FILENO);
	dup2(nothing, STDOUT_FILENO);
	dup2(log >= 0 ? log : nothing, STDERR_FILENO);
	eb_log_setup(daemon->log_level, daemon->log_path ? EB_LOG_TO_FILE : EB_LOG_TO_JOURNAL);
	return tell_parent(daemon, &(struct eb_error){ 0 });
}

void eb_daemon_fail(struct eb_daemon *daemon, int code, const struct eb_error *err)
{
	struct eb_error outcome = { 0 };

	eb_error_copy(&outcome, code, err);
	(void)tell_parent(daemon, &outcome);
}

void eb_daemon_bound_log(const struct eb_daemon *daemon)
{
	struct stat status;

	if (!daemon->log_path || fstat(STDERR_FILENO, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (uint64_t)status.st_size < LOG_BYTES_MAX)
		return;

	EB_AUTO_FREE char *older = eb_format("%s.1", daemon->log_path);

	(void)rename(daemon->log_path, older);

	EB_AUTO_CLOSE int log = open_log(daemon->log_path);

	if (log >= 0)
		dup2(log, STDERR_FILENO);
}

void eb_daemon_clear(struct eb_daemon *daemon)
{
	free(daemon->log_path);
	daemon->log_path = NULL;
}
