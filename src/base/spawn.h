/* spawn.h - start a child process.
 *
 * A child leads a process group of its own, so Ctrl-C reaches only its parent, and it starts with
 * no signal caught, ignored or blocked.
 */
#pragma once
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define EB_WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct eb_spawn_options {
	int streams[3];	    /* its standard input, output and error; -1: /dev/null */
	const char *folder; /* its working directory; NULL: ours */
	int death_signal;   /* sent to it when the calling thread ends; 0: none */
	bool detached;	    /* a new session, umask 077, and no other descriptor of ours */
};

/* As fork(2). A child that cannot be set up as asked exits with status 127. */
pid_t eb_fork(const struct eb_spawn_options *options);

/* Runs a program, found as a shell would; -ENOENT if there is none. Both lists end with NULL. */
int eb_spawn(const char *const *arguments, char *const *environment,
	     const struct eb_spawn_options *options, pid_t *child, struct eb_error *err);

/* Waits for a child to end. Returns its status as waitpid(2) gives it, or -1. */
int eb_spawn_wait(pid_t child);

/* Signals the child's group, and kills what is left of it after `grace_ms`. Returns as above. */
int eb_spawn_stop(pid_t child, int signal_number, int64_t grace_ms);

/* As a shell gives it: 128 and the signal's number, for a child that was killed. */
int eb_exit_code(int status);
