#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/run.h"
#include "commands/table.h"

/* Otherwise a socket or a draft would take a closed descriptor's number, and get our output. Each
 * stand-in is open the wrong way round, so using it still fails. */
static void occupy_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
			_exit(EB_EXIT_FAILED);
	}
}

/* main() would be too late: gRPC opens descriptors as it is loaded. */
__attribute__((section(".preinit_array"),
	       used)) static void (*const before_libraries)(void) = occupy_standard_descriptors;

/* Chunks come and go by the thousand. Left alone, glibc maps each one anew or gives its pages back,
 * and faulting them in again costs as much as hashing them. */
static void keep_freed_chunks(void)
{
#ifdef M_MMAP_THRESHOLD
	mallopt(M_MMAP_THRESHOLD, 4 * EB_MIB);
	mallopt(M_TRIM_THRESHOLD, 8 * EB_MIB);
	mallopt(M_ARENA_MAX, 2);
#endif
}

int main(int argc, char **argv)
{
	keep_freed_chunks();
	eb_catalog = eb_commands;
	return eb_cli_run(argc > 0 ? argv + 1 : argv);
}
