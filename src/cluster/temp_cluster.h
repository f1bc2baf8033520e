/* temp_cluster.h - a throw-away etcd cluster: stock settings, plain TCP on loopback.
 *
 * Neither gRPC nor threads are used, so the caller may fork afterwards. The kernel kills the
 * members when the thread that started them ends, so none is left behind by a crash.
 */
#pragma once
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

struct eb_temp_cluster;

struct eb_temp_cluster_options {
	const char *folder;	  /* must exist; the members' data goes in a new folder inside it */
	size_t members;		  /* 0 means 1 */
	uint64_t quota;		  /* 0: etcd's default */
	const char *const *flags; /* more arguments for each member, ending in NULL; may be NULL */
};

/* Returns once every member serves. */
int eb_temp_cluster_start(const struct eb_temp_cluster_options *options,
			  struct eb_temp_cluster **out, struct eb_error *err);

/* Kills the members and removes their data. Accepts NULL. */
void eb_temp_cluster_stop(struct eb_temp_cluster *cluster);
EB_DEFINE_AUTO(struct eb_temp_cluster, eb_temp_cluster_stop)

/* "http://127.0.0.1:PORT" for each member, with commas. */
const char *eb_temp_cluster_endpoints(const struct eb_temp_cluster *cluster);
pid_t eb_temp_cluster_pid(const struct eb_temp_cluster *cluster, size_t member);
