/* daemon.h - serve in the background, once the command that started us has been told how that
 * went. Start before any thread exists: gRPC does not survive a fork. */
#pragma once
#include "base/log.h"

struct eb_daemon {
	int parent;	/* a pipe to it, until it has been told */
	char *log_path; /* NULL: the journal */
	enum eb_log_level log_level;
};

/* Returns 1 in the daemon. In the parent, waits, and returns 0 or the daemon's failure.
 * With no `log_path`, the log is the journal if there is one, else a file in the state folder that
 * is named for the mount point. */
int eb_daemon_start(struct eb_daemon *daemon, const char *mount_point, const char *log_path,
		    enum eb_log_level log_level, struct eb_error *err);

/* Lets go of the terminal, and the parent go. False if that has not waited. */
bool eb_daemon_ready(struct eb_daemon *daemon);

void eb_daemon_fail(struct eb_daemon *daemon, int code, const struct eb_error *err);

/* Call this now and then. A full log file becomes FILE.1, in place of the one before. */
void eb_daemon_bound_log(const struct eb_daemon *daemon);

void eb_daemon_clear(struct eb_daemon *daemon);
