#include "fuse/host/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"

#define STAT_EXIT_CODE_FIELD 52
#define PROBE_LIMIT 1024   /* with more new ids than this, listing /proc is quicker */
#define ID_WRAP_MS 30000   /* after this long, ids may have gone all the way round */
#define CATCH_UP_ROUNDS 16 /* of looking at processes that started while we looked */

EB_DEFINE_AUTO(DIR, closedir)
EB_DEFINE_AUTO(FILE, fclose)

struct proc_path {
	char text[64];
};

static struct proc_path proc_path(pid_t id, const char *leaf)
{
	struct proc_path path;

	(void)snprintf(path.text, sizeof(path.text), "/proc/%d/%s", id, leaf);
	return path;
}

static int read_text(const char *path, char *text, size_t size)
{
	EB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? -1 : read(fd, text, size - 1);

	text[got < 0 ? 0 : got] = '\0';
	return got < 0 ? -errno : 0;
}

struct status {
	pid_t process;
	pid_t parent;
	bool exiting; /* this thread has let go of its descriptors */
	uint64_t threads;
	uint64_t pending_signals;
};

static uint64_t status_field(const char *text, const char *label, int base)
{
	const char *line = strstr(text, label);

	return line ? strtoull(line + strlen(label), NULL, base) : 0;
}

static int read_status(pid_t thread, struct status *status)
{
	char text[8192];
	int r = read_text(proc_path(thread, "status").text, text, sizeof(text));

	*status = (struct status){
		.process = (pid_t)status_field(text, "\nTgid:", 10),
		.parent = (pid_t)status_field(text, "\nPPid:", 10),
		.exiting = status_field(text, "\nFDSize:", 10) == 0,
		.threads = status_field(text, "\nThreads:", 10),
		.pending_signals =
			status_field(text, "\nSigPnd:", 16) | status_field(text, "\nShdPnd:", 16),
	};
	return r;
}

pid_t eb_process_of_thread(pid_t thread)
{
	struct status status;

	return read_status(thread, &status) < 0 ? 0 : status.process;
}

void eb_process_ancestry(pid_t thread, pid_t **processes, size_t *count)
{
	struct status status;

	for (; thread > 0 && read_status(thread, &status) == 0; thread = status.parent)
		EB_PUSH(*processes, *count, status.process);
}

bool eb_process_exists(pid_t process)
{
	return process > 0 && (kill(process, 0) == 0 || errno == EPERM);
}

/* The flag PF_SIGNALED would not do: the threads of a process that exits normally have it too. */
pid_t eb_process_if_killed(pid_t thread)
{
	struct status status;
	char text[2048];

	if (read_status(thread, &status) < 0 || !status.exiting)
		return 0;

	EB_AUTO_FREE char *path = eb_format("/proc/%d/task/%d/stat", thread, thread);

	if (read_text(path, text, sizeof(text)) < 0)
		return 0;

	/* The second field is the command, which may itself hold spaces and brackets. */
	const char *field = strrchr(text, ')');

	for (int number = 2; field && number < STAT_EXIT_CODE_FIELD; number++)
		field = strchr(field + 1, ' ');
	return field && (strtoul(field, NULL, 10) & 0x7f) ? status.process : 0;
}

bool eb_process_told_to_stop(pid_t thread)
{
	static const int serious[] = {
		SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGKILL, SIGALRM, SIGTERM,
	};
	struct status status;

	if (read_status(thread, &status) < 0 || status.exiting)
		return true;
	for (size_t i = 0; i < EB_COUNT(serious); i++) {
		if (status.pending_signals & (UINT64_C(1) << (serious[i] - 1)))
			return true;
	}
	return false;
}

void eb_process_name(pid_t process, char *name, size_t size)
{
	(void)read_text(proc_path(process, "comm").text, name, size);
	eb_trim(name);
}

static pid_t newest_id(void)
{
	char text[128];
	const char *last =
		read_text("/proc/loadavg", text, sizeof(text)) < 0 ? NULL : strrchr(text, ' ');

	return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

struct eb_opening eb_opening_now(pid_t thread, bool mappable)
{
	return (struct eb_opening){ eb_process_of_thread(thread), newest_id(), eb_monotonic_ms(),
				    mappable };
}

static enum eb_open_writers unless_gone(int error)
{
	return error == ENOENT || error == ESRCH ? EB_WRITERS_NONE : EB_WRITERS_UNKNOWN;
}

static enum eb_open_writers descriptor_holds(const struct eb_inquiry *inquiry, int folder,
					     const char *number)
{
	struct statx file;
	struct stat link;

	/* A failure other than a refusal comes from another file system, or from a close. */
	if (statx(folder, number, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_INO, &file) < 0) {
		char target[1];
		bool refused = errno == EACCES && readlinkat(folder, number, target, 1) < 0 &&
			       errno == EACCES;

		return refused ? EB_WRITERS_UNKNOWN : EB_WRITERS_NONE;
	}
	if (file.stx_ino != inquiry->inode ||
	    makedev(file.stx_dev_major, file.stx_dev_minor) != inquiry->device)
		return EB_WRITERS_NONE;
	if (fstatat(folder, number, &link, AT_SYMLINK_NOFOLLOW) < 0)
		return unless_gone(errno);
	return link.st_mode & S_IWUSR ? EB_WRITERS_SOME : EB_WRITERS_NONE;
}

static enum eb_open_writers descriptors_hold(const struct eb_inquiry *inquiry, pid_t thread)
{
	EB_AUTO(closedir) DIR *folder = opendir(proc_path(thread, "fd").text);
	enum eb_open_writers writers = EB_WRITERS_NONE;

	if (!folder)
		return unless_gone(errno);
	for (const struct dirent *item; !writers && (item = readdir(folder));) {
		if (item->d_name[0] != '.')
			writers = descriptor_holds(inquiry, dirfd(folder), item->d_name);
	}
	return writers;
}

/* A line is "start-end rw-s offset major:minor inode path". */
static bool mapping_holds(const struct eb_inquiry *inquiry, const char *line)
{
	const char *access = strchr(line, ' ');
	char *rest = NULL;

	if (!access || strlen(access) < 6 || access[2] != 'w' || access[4] != 's')
		return false;
	(void)strtoull(access + 5, &rest, 16);

	unsigned high = (unsigned)strtoul(rest, &rest, 16);
	unsigned low = *rest == ':' ? (unsigned)strtoul(rest + 1, &rest, 16) : 0;

	return makedev(high, low) == inquiry->device && strtoull(rest, NULL, 10) == inquiry->inode;
}

static enum eb_open_writers maps_hold(const struct eb_inquiry *inquiry, pid_t thread)
{
	EB_AUTO(fclose) FILE *maps = fopen(proc_path(thread, "maps").text, "re");
	EB_AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	if (!maps)
		return unless_gone(errno);
	while (getline(&line, &capacity, maps) > 0) {
		if (mapping_holds(inquiry, line))
			return EB_WRITERS_SOME;
	}
	return EB_WRITERS_NONE;
}

static enum eb_open_writers mappings_hold(const struct eb_inquiry *inquiry, pid_t thread)
{
	bool mappable = false;

	for (size_t i = 0; i < inquiry->opening_count; i++)
		mappable |= inquiry->openings[i].mappable;
	return mappable ? maps_hold(inquiry, thread) : EB_WRITERS_NONE;
}

bool eb_process_may_map(pid_t thread, dev_t device, uint64_t inode)
{
	struct eb_inquiry inquiry = { .device = device, .inode = inode };

	return !thread || maps_hold(&inquiry, thread) != EB_WRITERS_NONE;
}

/* A thread through which the process's descriptors can be seen, or 0 if it has none left. */
static pid_t live_thread(const struct status *status, pid_t thread)
{
	if (!status->exiting)
		return thread;
	if (status->threads <= 1)
		return 0;

	EB_AUTO(closedir) DIR *folder = opendir(proc_path(status->process, "task").text);

	for (const struct dirent *item; folder && (item = readdir(folder));) {
		pid_t other = (pid_t)strtol(item->d_name, NULL, 10);
		struct status its;

		if (other > 0 && read_status(other, &its) == 0 && !its.exiting)
			return other;
	}
	return 0;
}

static enum eb_open_writers status_holds(const struct eb_inquiry *inquiry,
					 const struct status *status, pid_t id)
{
	pid_t thread = live_thread(status, id);

	if (!thread)
		return EB_WRITERS_NONE;

	enum eb_open_writers writers = descriptors_hold(inquiry, thread);

	/* Unless it is waiting for us, it may have moved the file to a number we had passed. */
	if (!writers && thread != inquiry->closer)
		writers = descriptors_hold(inquiry, thread);
	return writers ? writers : mappings_hold(inquiry, thread);
}

/* The closer, the last writer and the openers: any doubt about one of them counts. */
static enum eb_open_writers parties_hold(const struct eb_inquiry *inquiry)
{
	pid_t parties[EB_INQUIRY_OPENINGS + 2] = { inquiry->closer, inquiry->writer };
	size_t count = 2;

	for (size_t i = 0; i < inquiry->opening_count; i++) {
		if (!inquiry->openings[i].opener || !inquiry->openings[i].newest)
			return EB_WRITERS_UNKNOWN;
		parties[count++] = inquiry->openings[i].opener;
	}
	for (size_t i = 0; i < count; i++) {
		struct status status;

		if (!parties[i])
			continue;

		int r = read_status(parties[i], &status);
		enum eb_open_writers writers =
			r < 0 ? unless_gone(-r) : status_holds(inquiry, &status, parties[i]);

		if (writers)
			return writers;
		for (size_t later = i + 1; later < count; later++) {
			if (parties[later] == status.process)
				parties[later] = 0;
		}
	}
	return EB_WRITERS_NONE;
}

/* Most strangers that we may not inspect are other users', so doubt about them does not count. */
static bool stranger_holds(const struct eb_inquiry *inquiry, pid_t id)
{
	struct status status;

	return id != getpid() && read_status(id, &status) == 0 && status.process == id &&
	       status_holds(inquiry, &status, id) == EB_WRITERS_SOME;
}

static bool anyone_holds(const struct eb_inquiry *inquiry)
{
	EB_AUTO(closedir) DIR *folder = opendir("/proc");

	for (const struct dirent *item; folder && (item = readdir(folder));) {
		pid_t id = (pid_t)strtol(item->d_name, NULL, 10);

		if (id > 0 && stranger_holds(inquiry, id))
			return true;
	}
	return false;
}

static bool newcomers_hold(const struct eb_inquiry *inquiry, pid_t after, pid_t newest)
{
	if (newest < after || newest - after > PROBE_LIMIT)
		return anyone_holds(inquiry);
	for (pid_t id = after + 1; id <= newest; id++) {
		if (stranger_holds(inquiry, id))
			return true;
	}
	return false;
}

enum eb_open_writers eb_process_writers(const struct eb_inquiry *inquiry)
{
	enum eb_open_writers writers = parties_hold(inquiry);

	if (writers || inquiry->opening_count == 0)
		return writers;

	pid_t seen = inquiry->openings[0].newest;

	if (eb_monotonic_ms() - inquiry->openings[0].time_ms > ID_WRAP_MS) {
		seen = newest_id();
		if (anyone_holds(inquiry))
			return EB_WRITERS_SOME;
	}
	for (int round = 0; round < CATCH_UP_ROUNDS; round++) {
		pid_t newest = newest_id();

		if (newest == seen)
			return EB_WRITERS_NONE;
		if (newcomers_hold(inquiry, seen, newest))
			return EB_WRITERS_SOME;
		seen = newest;
	}
	return EB_WRITERS_UNKNOWN;
}

/* Shared by the asker and the pool's thread; the last to leave frees it. */
struct job {
	struct eb_inquiry inquiry;
	pthread_mutex_t mutex;
	pthread_cond_t done;
	int users;
	enum eb_open_writers writers;
};

static void leave_job_and_unlock(struct job *job)
{
	bool last = --job->users == 0;

	pthread_cond_signal(&job->done);
	pthread_mutex_unlock(&job->mutex);
	if (last) {
		pthread_cond_destroy(&job->done);
		pthread_mutex_destroy(&job->mutex);
		free(job);
	}
}

static void run_job(void *argument)
{
	struct job *job = argument;
	enum eb_open_writers writers = eb_process_writers(&job->inquiry);

	pthread_mutex_lock(&job->mutex);
	job->writers = writers;
	leave_job_and_unlock(job);
}

enum eb_open_writers eb_process_writers_within(const struct eb_inquiry *inquiry,
					       struct eb_pool *pool, int64_t timeout_ms)
{
	struct job *job = EB_NEW(struct job);
	int64_t deadline_ms = eb_monotonic_ms() + timeout_ms;

	job->inquiry = *inquiry;
	job->users = 2;
	job->writers = EB_WRITERS_UNKNOWN;
	pthread_mutex_init(&job->mutex, NULL);
	pthread_cond_init(&job->done, NULL);
	eb_pool_submit(pool, run_job, job);

	pthread_mutex_lock(&job->mutex);
	while (job->users == 2 && eb_cond_wait_until(&job->done, &job->mutex, deadline_ms))
		continue;

	enum eb_open_writers writers = job->writers;

	leave_job_and_unlock(job);
	return writers;
}
