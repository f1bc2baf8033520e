/* wait_queue.h - the lock requests that cannot be granted yet, oldest first. */
#pragma once
#include "fuse/file/file.h"

#define EB_GRANTED (-1)

struct eb_lock_waiter {
	struct eb_lock_waiter *next;
	fuse_req_t request;
	struct eb_handle *handle; /* the kernel keeps it open while its request is */
	struct eb_lock_request wanted;
	int64_t deadline_ms; /* INT64_MAX if it waits */
	int64_t next_try_ms;
	bool trying; /* the lock thread has it, and only that may answer it */
	int answer;  /* an errno value, EB_GRANTED, or 0 while there is none */
};

const struct eb_name *eb_waiter_name(const struct eb_lock_waiter *waiter);

/* The locks on a name have changed; with NULL, any may have. Hold the mutex. */
void eb_waiters_wake(struct eb_fs *fs, const struct eb_name *name);
