/* What a child process is given, and what it is not. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "tests/support/support.h"

static struct eb_error err;

static int run(const char *script, struct eb_spawn_options options)
{
	char *const environment[] = { "GIVEN=yes", NULL };
	pid_t child = 0;

	ASSERT_OK(eb_spawn(EB_WORDS("sh", "-c", script), environment, &options, &child, &err),
		  &err);
	return eb_spawn_wait(child);
}

START_TEST(output_arrives_though_its_descriptor_has_a_standard_number)
{
	char text[32] = "";

	close(STDIN_FILENO);

	int output = memfd_create("output", MFD_CLOEXEC);
	struct eb_spawn_options options = { .streams = { -1, output, -1 }, .folder = "/dev" };

	ck_assert_int_eq(output, STDIN_FILENO);
	setenv("OURS", "leaked", 1);
	ck_assert_int_eq(WEXITSTATUS(run("echo $GIVEN$OURS $PWD; echo no >&2; exit 3", options)),
			 3);
	ck_assert_int_gt(eb_pread_all(output, text, sizeof(text) - 1, 0), 0);
	ck_assert_str_eq(text, "yes /dev\n");
}
END_TEST

START_TEST(a_signal_that_we_ignore_and_block_ends_the_child)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	(void)signal(SIGPIPE, SIG_IGN);

	int status = run("kill -PIPE $$", (struct eb_spawn_options){ .streams = { -1, -1, -1 } });

	ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE);
}
END_TEST

START_TEST(only_a_detached_child_loses_our_descriptors)
{
	struct eb_spawn_options options = { .streams = { -1, -1, -1 } };

	ck_assert_int_eq(dup2(STDERR_FILENO, 90), 90);
	ck_assert_int_eq(WEXITSTATUS(run("test -L /proc/self/fd/90", options)), 0);
	options.detached = true;
	ck_assert_int_eq(WEXITSTATUS(run("test -L /proc/self/fd/90", options)), 1);
}
END_TEST

START_TEST(a_missing_program_is_named)
{
	const struct eb_spawn_options options = { .streams = { -1, -1, -1 } };
	pid_t child = 0;

	ck_assert_int_eq(eb_spawn(EB_WORDS("no-such-tool"), environ, &options, &child, &err),
			 -ENOENT);
	ck_assert_ptr_nonnull(strstr(err.cause, "no-such-tool"));
}
END_TEST

TEST_SUITE("spawn", output_arrives_though_its_descriptor_has_a_standard_number,
	   a_signal_that_we_ignore_and_block_ends_the_child,
	   only_a_detached_child_loses_our_descriptors, a_missing_program_is_named)
