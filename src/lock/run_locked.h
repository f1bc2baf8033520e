/* run_locked.h - run a command under a lock on a name, which its own calls of etcdblob inherit. */
#pragma once
#include "store/store.h"

#define EB_WAIT_FOREVER INT64_MAX

/* Returns the command's exit status. EB_E_LOCKED if the wait ran out; -ENOLCK if the lock was lost,
 * and then the command has been stopped. Cancelling sends it SIGTERM. */
int eb_run_locked(const struct eb_ctx *ctx, struct eb_store *store, const struct eb_name *name,
		  int64_t wait_ms, const char *const *command, struct eb_error *err);
