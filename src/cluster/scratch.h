/* spool.h - a throw-away etcd cluster: stock settings, plain TCP on loopback.
 *
 * Neither gRPC nor threads are used, so the caller may fork afterwards. The kernel kills the
 * members when the thread that started them ends, so none is left behind by a crash.
 */
#pragma once
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

struct eb_scratch;

struct eb_scratch_options {
	const char *folder;	  /* must exist; the members' data goes in a new folder inside it */
	size_t members;		  /* 0 means 1 */
	uint64_t quota;		  /* 0: etcd's default */
	const char *const *flags; /* more arguments for each member, ending in NULL; may be NULL */
};

/* Returns once every member serves. */
int eb_scratch_start(const struct eb_scratch_options *options, struct eb_scratch **out,
		     struct eb_error *err);

/* Kills the members and removes their data. Accepts NULL. */
void eb_scratch_stop(struct eb_scratch *scratch);
EB_DEFINE_AUTO(struct eb_scratch, eb_scratch_stop)

/* "http://127.0.0.1:PORT" for each member, with commas. */
const char *eb_scratch_endpoints(const struct eb_scratch *scratch);
pid_t eb_scratch_pid(const struct eb_scratch *scratch, size_t member);
