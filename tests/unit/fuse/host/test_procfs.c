#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fuse/host/procfs.h"
#include "tests/support/support.h"

/* Opens a new file, and makes the inquiry that its close would. */
static int open_file(int access, struct eb_inquiry *inquiry)
{
	EB_AUTO_FREE char *path = eb_format("%s/file", test_folder());
	int fd = open(path, access | O_CREAT, 0600);
	struct stat status;

	ck_assert_int_eq(fstat(fd, &status), 0);
	*inquiry = (struct eb_inquiry){
		.device = status.st_dev,
		.inode = status.st_ino,
		.closer = gettid(),
		.openings = { eb_opening_now(gettid(), access == O_RDWR) },
		.opening_count = 1,
	};
	return fd;
}

static pid_t start_sleeper(void)
{
	pid_t child = fork();

	if (child == 0) {
		pause();
		_exit(0);
	}
	ck_assert_int_gt(child, 0);
	return child;
}

static void end(pid_t child)
{
	ck_assert_int_eq(kill(child, SIGKILL), 0);
	ck_assert_int_eq(waitpid(child, NULL, 0), child);
}

/* Other tests start processes all the while, which can leave one inquiry unsure. */
static enum eb_open_writers writers(const struct eb_inquiry *inquiry)
{
	enum eb_open_writers result = EB_WRITERS_UNKNOWN;

	for (int i = 0; i < 100 && result == EB_WRITERS_UNKNOWN; i++)
		result = eb_process_writers(inquiry);
	return result;
}

START_TEST(a_duplicate_holds_the_file_and_a_reader_does_not)
{
	struct eb_inquiry inquiry;
	int fd = open_file(O_WRONLY, &inquiry);
	int copy = dup(fd);
	EB_AUTO_FREE char *link = eb_format("/proc/self/fd/%d", fd);
	int reader = open(link, O_RDONLY);

	ck_assert_int_ge(reader, 0);
	close(fd);
	ck_assert_int_eq(writers(&inquiry), EB_WRITERS_SOME);
	close(copy);
	ck_assert_int_eq(writers(&inquiry), EB_WRITERS_NONE);
	close(reader);
}

START_TEST(a_child_holds_what_it_inherited_however_long_ago)
{
	struct eb_inquiry inquiry;
	int fd = open_file(O_WRONLY, &inquiry);
	pid_t child = start_sleeper();

	close(fd);
	ck_assert_int_eq(writers(&inquiry), EB_WRITERS_SOME);
	inquiry.openings[0].newest = INT32_MAX; /* as if ids had wrapped */
	ck_assert_int_eq(writers(&inquiry), EB_WRITERS_SOME);
	inquiry.openings[0] = eb_opening_now(gettid(), false);
	inquiry.openings[0].time_ms -= 3600000;
	ck_assert_int_eq(writers(&inquiry), EB_WRITERS_SOME);
	end(child);
	ck_assert_int_eq(writers(&inquiry), EB_WRITERS_NONE);
}

START_TEST(only_a_shared_writable_mapping_holds_the_file)
{
	struct eb_inquiry inquiry;
	int fd = open_file(O_RDWR, &inquiry);
	void *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	void *own = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

	close(fd);
	ck_assert_int_eq(writers(&inquiry), EB_WRITERS_SOME);
	munmap(shared, 4096);
	ck_assert_int_eq(writers(&inquiry), EB_WRITERS_NONE);
	munmap(own, 4096);
}

START_TEST(an_opener_that_cannot_be_seen_leaves_doubt)
{
	struct eb_inquiry inquiry;

	close(open_file(O_WRONLY, &inquiry));
	inquiry.openings[0] = eb_opening_now(0, false);
	ck_assert_int_eq(eb_process_writers(&inquiry), EB_WRITERS_UNKNOWN);
}

static void block(void *mutex)
{
	EB_LOCK_SCOPE(mutex);
}

START_TEST(an_inspection_that_is_stuck_leaves_doubt)
{
	static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
	struct eb_pool *pool = eb_pool_new(1);
	struct eb_inquiry inquiry;
	int fd = open_file(O_WRONLY, &inquiry);

	ck_assert_int_eq(eb_process_writers_within(&inquiry, pool, 60000), EB_WRITERS_SOME);
	pthread_mutex_lock(&gate);
	eb_pool_submit(pool, block, &gate);
	ck_assert_int_eq(eb_process_writers_within(&inquiry, pool, 10), EB_WRITERS_UNKNOWN);
	pthread_mutex_unlock(&gate);
	eb_pool_free(pool);
	close(fd);
}

static pid_t killed_once_dead(pid_t child)
{
	siginfo_t info;

	ck_assert_int_eq(waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT), 0);

	pid_t killed = eb_process_if_killed(child);

	ck_assert_int_eq(waitpid(child, NULL, 0), child);
	return killed;
}

START_TEST(a_kill_is_told_from_an_exit)
{
	pid_t victim = start_sleeper();
	pid_t failure = fork();

	if (failure == 0)
		_exit(9);
	ck_assert_int_eq(killed_once_dead(failure), 0);
	ck_assert_int_eq(eb_process_if_killed(victim), 0);
	kill(victim, SIGKILL);
	ck_assert_int_eq(killed_once_dead(victim), victim);
}

START_TEST(routine_signals_do_not_ask_for_a_stop)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGURG);
	sigaddset(&set, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	raise(SIGURG);
	ck_assert(!eb_process_told_to_stop(gettid()));
	raise(SIGHUP);
	ck_assert(eb_process_told_to_stop(gettid()));
}

TEST_SUITE("procfs", a_duplicate_holds_the_file_and_a_reader_does_not,
	   a_child_holds_what_it_inherited_however_long_ago,
	   only_a_shared_writable_mapping_holds_the_file,
	   an_opener_that_cannot_be_seen_leaves_doubt, an_inspection_that_is_stuck_leaves_doubt,
	   a_kill_is_told_from_an_exit, routine_signals_do_not_ask_for_a_stop)
