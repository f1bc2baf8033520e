/* blocking.h - serve lock requests, and keep trying those that must wait on the lock thread. */
#pragma once
#include "fuse/file/file.h"

/* Serves a request to lock or unlock, and answers it now or from the lock thread. */
void eb_waiters_serve(struct eb_fs *fs, fuse_req_t request, struct eb_handle *handle,
		      const struct eb_lock_request *wanted, bool wait);

/* For the watchdog: answers those whose callers were sent a signal. */
void eb_waiters_poll(struct eb_fs *fs);

/* The lock thread, whose argument is the eb_fs. It ends once that is stopping. */
void *eb_waiters_run(void *argument);

/* Refuses all that are left, after the lock thread and the workers have ended. */
void eb_waiters_dismiss(struct eb_fs *fs);
