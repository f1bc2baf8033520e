#include "cluster/process.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/system.h"

#define DATA_FLAG "--data-dir=data"
#define LOG_LIMIT EB_MIB

enum {
	KILL_WAIT_MS = 30000,
};

/* A list of what passes, because much else steers etcd: ETCD_*, proxies, NOTIFY_SOCKET. */
char **eb_process_environment(void)
{
	static const char *const kept[] = {
		"PATH=", "HOME=",	"TMPDIR=",     "TZ=",
		"GOGC=", "GOMEMLIMIT=", "GOMAXPROCS=", "LD_LIBRARY_PATH=",
	};
	char **list = NULL;
	size_t count = 0;

	for (char **entry = environ; *entry; entry++)
		for (size_t i = 0; i < EB_COUNT(kept); i++)
			if (strncmp(*entry, kept[i], strlen(kept[i])) == 0)
				EB_PUSH(list, count, *entry);
	EB_PUSH(list, count, NULL);
	return list;
}

static int spawn(const char *const *argv, char *const *environment, const char *folder, int output,
		 bool ends_with_us, pid_t *child, struct eb_error *err)
{
	const struct eb_spawn_options options = {
		.streams = { -1, output, output },
		.folder = folder,
		.death_signal = ends_with_us ? SIGKILL : 0,
		.detached = true,
	};

	return eb_spawn(argv, environment, &options, child, err);
}

/* Has etcd parse a flag and print its version. The version is the sign that it knew the flag. */
static bool ask_version(const char *path, const char *flag, char *version, size_t size)
{
	static const char label[] = "etcd Version: ";
	EB_AUTO_FREE char **environment = eb_process_environment();
	char answer[512] = { 0 };
	pid_t child = 0;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;

	int r = spawn(EB_WORDS(path, "--version", flag), environment, "/", ends[1], true, &child,
		      NULL);

	close(ends[1]);
	(void)eb_read_all(ends[0], answer, sizeof(answer) - 1);
	close(ends[0]);
	if (r == 0)
		(void)eb_spawn_wait(child);

	const char *found = strstr(answer, label);

	if (!found)
		return false;
	found += strlen(label);
	(void)snprintf(version, size, "%.*s", (int)strcspn(found, "\r\n"), found);
	return true;
}

int eb_program_find(struct eb_program *program, struct eb_error *err)
{
	const char *chosen = getenv("ETCDBLOB_ETCD");
	const char *name = chosen && chosen[0] ? chosen : "etcd";

	program->path = eb_find_program(name);
	if (!program->path && name == chosen)
		return eb_error_set(err, -ENOEXEC,
				    "ETCDBLOB_ETCD names %s, which is not a program; point it at "
				    "etcd, or unset it to use the one on the PATH",
				    chosen);
	if (!program->path)
		return eb_error_set(err, -ENOEXEC,
				    "etcd is not installed; install it (on Debian, the package "
				    "etcd-server) or set ETCDBLOB_ETCD to its path");
	if (!ask_version(program->path, NULL, program->version, sizeof(program->version)))
		return eb_error_set(err, -ENOEXEC,
				    "%s does not answer --version as etcd does; set ETCDBLOB_ETCD "
				    "to the path of etcd 3.4 or later",
				    program->path);
	return 0;
}

static bool accepts(const struct eb_program *program, const char *name)
{
	EB_AUTO_FREE char *flag = eb_format("%s=1", name);
	char version[sizeof(program->version)];

	return ask_version(program->path, flag, version, sizeof(version));
}

void eb_program_probe_flags(struct eb_program *program)
{
	static const char *const catch_up_flags[] = {
		"--snapshot-catchup-entries",
		"--experimental-snapshot-catchup-entries",
	};

	if (strncmp(program->version, "3.4.", strlen("3.4.")) == 0)
		return;
	for (size_t i = 0; i < EB_COUNT(catch_up_flags) && !program->catch_up_flag; i++)
		if (accepts(program, catch_up_flags[i]))
			program->catch_up_flag = catch_up_flags[i];
	program->rotates_log = accepts(program, "--enable-log-rotation");
}

void eb_program_clear(struct eb_program *program)
{
	free(program->path);
	*program = (struct eb_program){ 0 };
}

/* Leaves `out` empty if the log cannot be read. */
static void read_log_end(const char *path, size_t limit, struct eb_buf *out)
{
	EB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	off_t end = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);

	if (end <= 0)
		return;

	size_t size = EB_MIN((size_t)end, limit);
	ssize_t got = eb_pread_all(fd, eb_buf_reserve(out, size), size, (size_t)end - size);

	out->size = got < 0 ? 0 : (size_t)got;
}

static void set_log_aside(const char *path)
{
	EB_AUTO_FREE char *older = eb_format("%s.1", path);
	EB_CLEANUP(eb_buf_clear) struct eb_buf end = { 0 };

	read_log_end(path, LOG_LIMIT, &end);
	if (end.size == 0)
		return;
	/* Copied rather than renamed, since a running etcd would follow the rename. */
	(void)eb_file_replace(older, eb_buf_span(&end), 0600, NULL);
	(void)!truncate(path, 0);
}

void eb_process_trim_log(const char *folder)
{
	EB_AUTO_FREE char *path = eb_format("%s/" EB_ETCD_LOG, folder);
	struct stat status;

	if (stat(path, &status) == 0 && (size_t)status.st_size > LOG_LIMIT)
		set_log_aside(path);
}

void eb_process_url_flags(const struct eb_member_urls *urls, size_t member, struct eb_buf *flags)
{
	eb_buf_printf(flags, "--listen-client-urls=%s\n--advertise-client-urls=%s\n", urls->listen,
		      urls->advertise);
	eb_buf_printf(flags, "--listen-peer-urls=%s:%u\n--initial-advertise-peer-urls=%s:%u\n",
		      urls->peer_host, urls->peer_ports[member], urls->peer_host,
		      urls->peer_ports[member]);
	for (size_t i = 0; i < urls->member_count; i++)
		eb_buf_printf(flags, "%sm%zu=%s:%u", i ? "," : "--initial-cluster=", i + 1,
			      urls->peer_host, urls->peer_ports[i]);
	eb_buf_printf(flags, "\n");
}

/* Adds "NAME=VALUE", unless the user has set that variable. */
static void add_default(char ***environment, char *setting)
{
	size_t name = strcspn(setting, "=") + 1;
	size_t count = 0;

	for (; (*environment)[count]; count++)
		if (strncmp((*environment)[count], setting, name) == 0)
			return;
	(*environment)[count++] = setting;
	EB_PUSH(*environment, count, NULL);
}

int eb_process_start(const struct eb_launch *launch, pid_t *child, struct eb_error *err)
{
	EB_AUTO_FREE char *log_path = eb_format("%s/" EB_ETCD_LOG, launch->folder);
	EB_AUTO_FREE char *flags = eb_strdup(launch->flags);
	EB_AUTO_FREE char **environment = eb_process_environment();
	EB_AUTO_FREE const char **argv = NULL;
	size_t count = 0;
	char *rest = NULL;

	EB_PUSH(argv, count, launch->program->path);
	EB_PUSH(argv, count, DATA_FLAG);
	for (char *flag = strtok_r(flags, "\n", &rest); flag; flag = strtok_r(NULL, "\n", &rest)) {
		if (isupper((unsigned char)flag[0]))
			add_default(&environment, flag);
		else if (flag[0] != '#')
			EB_PUSH(argv, count, flag);
	}
	EB_PUSH(argv, count, NULL);

	/* So that a failure is never explained by the words of an earlier run. */
	set_log_aside(log_path);

	EB_AUTO_CLOSE int log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (log < 0)
		return eb_error_errno(err, "cannot open %s", log_path);
	return spawn(argv, environment, launch->folder, log, launch->ends_with_us, child, err);
}

/* Go's panic line if there is one, else the last line, without zap's preamble and stack. */
static const char *last_message(char *log)
{
	char *line = strstr(log, "panic: ");

	if (!line) {
		line = strrchr(eb_trim(log), '\n');
		line = line ? line + 1 : log;
	}
	line[strcspn(line, "\n")] = '\0';

	char *stack = strstr(line, ",\"stacktrace\":");
	char *message = strstr(line, "\"msg\":");

	if (stack)
		*stack = '\0';
	return message ? message + strlen("\"msg\":") : line;
}

bool eb_process_failed(pid_t child, const char *folder, struct eb_error *err)
{
	if (waitpid(child, NULL, WNOHANG) == 0)
		return false;

	EB_AUTO_FREE char *path = eb_format("%s/" EB_ETCD_LOG, folder);
	EB_CLEANUP(eb_buf_clear) struct eb_buf end = { 0 };

	read_log_end(path, 16 * EB_KIB, &end);

	EB_AUTO_FREE char *log = eb_strdup(eb_buf_text(&end));

	eb_error_set(err, -EIO, "etcd ended as it started: %.400s; see %s",
		     end.size ? last_message(log) : "it logged nothing", path);
	return true;
}

static size_t read_proc_file(int process, const char *name, char *out, size_t size)
{
	EB_AUTO_CLOSE int fd = openat(process, name, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : eb_read_all(fd, out, size - 1);
	size_t length = got < 0 ? 0 : (size_t)got;

	out[length] = '\0';
	return length;
}

static bool is_member(int process, const struct stat *folder)
{
	static const char mark[] = "\0" DATA_FLAG;
	char arguments[8192];
	struct stat status;

	if (fstat(process, &status) < 0 || status.st_uid != geteuid())
		return false;

	size_t length = read_proc_file(process, "cmdline", arguments, sizeof(arguments));

	/* The arguments come first: a stranger's working directory may be on a hung mount. */
	return memmem(arguments, length, mark, sizeof(mark)) &&
	       fstatat(process, "cwd", &status, 0) == 0 && status.st_dev == folder->st_dev &&
	       status.st_ino == folder->st_ino;
}

/* Returns the member's folder in /proc, or -1. */
static int open_member(const char *folder, pid_t *pid)
{
	struct stat status;
	DIR *processes = stat(folder, &status) == 0 ? opendir("/proc") : NULL;
	int found = -1;

	if (!processes)
		return -1;
	for (struct dirent *entry; found < 0 && (entry = readdir(processes));) {
		uint64_t number = 0;

		if (eb_parse_u64(entry->d_name, &number, NULL) < 0)
			continue;

		int process = openat(dirfd(processes), entry->d_name, O_RDONLY | O_CLOEXEC);

		if (process >= 0 && is_member(process, &status)) {
			found = process;
			*pid = (pid_t)number;
		} else if (process >= 0) {
			close(process);
		}
	}
	closedir(processes);
	return found;
}

pid_t eb_process_find(const char *folder)
{
	pid_t pid = 0;
	int process = open_member(folder, &pid);

	eb_close_auto(&process);
	return pid;
}

/* Its ports and file locks are free only when its last thread has ended. */
static bool has_ended(int process)
{
	char status[4096];

	return read_proc_file(process, "status", status, sizeof(status)) == 0 ||
	       (strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n"));
}

static bool end_with(int process, int number, int64_t wait_ms)
{
	int64_t deadline = eb_monotonic_ms() + wait_ms;

	if (pidfd_send_signal(process, number, NULL, 0) < 0)
		return errno == ESRCH;
	while (!has_ended(process)) {
		if (eb_monotonic_ms() >= deadline) {
			errno = ETIMEDOUT;
			return false;
		}
		eb_sleep_ms(5);
	}
	return true;
}

int eb_process_stop(const char *folder, int64_t grace_ms, struct eb_error *err)
{
	/* A wrapper script and the etcd that it started both match. */
	for (;;) {
		pid_t pid = 0;
		EB_AUTO_CLOSE int process = open_member(folder, &pid);

		if (process < 0)
			return 0;
		if (!end_with(process, SIGTERM, grace_ms) &&
		    !end_with(process, SIGKILL, KILL_WAIT_MS))
			return eb_error_errno(err, "cannot stop etcd, process %d", pid);
	}
}
