/* cluster.h - private etcd clusters on this host, kept under $XDG_STATE_HOME/etcdblob/clusters.
 *
 * "local" is one member on a unix socket. Every other name is a cluster on TCP with mutual TLS.
 * Names are in lower case. The program is $ETCDBLOB_ETCD, or else `etcd` on the PATH. Members
 * outlive their starter. Any number of processes may call these at once: changes to one cluster
 * take turns.
 */
#pragma once
#include <sys/types.h>

#include "base/error.h"
#include "config/target.h"

#define EB_LOCAL_CLUSTER EB_LOCAL_CONTEXT

enum {
	EB_CLUSTER_MAX_MEMBERS = 7
};

/* Starts "local" unless it runs, and sets *endpoint, which the caller frees. It uses neither gRPC
 * nor threads, so the caller may fork afterwards. If etcd runs, this is a few system calls. */
int eb_cluster_ensure_local(const struct eb_ctx *ctx, char **endpoint, struct eb_error *err);

/* Zero or NULL keeps what the cluster has, or takes the default for a new one. */
struct eb_cluster_options {
	size_t members;
	const char *listen; /* a name or address of this host to serve on, besides loopback */
	uint64_t quota;
	bool renew; /* issue its certificates again, however long they have left */
};

/* Creates the cluster, or brings it in line with the options, and returns once every member is
 * healthy. Running members whose inputs changed are restarted one at a time. What it does is
 * logged at EB_LOG_INFO. Options that it refuses (-EINVAL) change nothing. */
int eb_cluster_up(const struct eb_ctx *ctx, const char *name,
		  const struct eb_cluster_options *options, struct eb_error *err);

/* Stops the members and keeps their data. -ENOENT: no such cluster, here and below. */
int eb_cluster_down(const struct eb_ctx *ctx, const char *name, struct eb_error *err);

/* Stops the members and removes their data, and the CA if no other cluster uses it. */
int eb_cluster_delete(const struct eb_ctx *ctx, const char *name, struct eb_error *err);

/* 0 if the cluster exists, whether or not it runs. */
int eb_cluster_exists(const char *name, struct eb_error *err);

/* Sorted. The caller frees each name and the array. */
int eb_cluster_list(char ***names, size_t *count, struct eb_error *err);

enum eb_cluster_health {
	EB_CLUSTER_STOPPED,	/* no member runs */
	EB_CLUSTER_UNAVAILABLE, /* no member can serve a read */
	EB_CLUSTER_DEGRADED,	/* it serves, but a member is down or has raised an alarm */
	EB_CLUSTER_HEALTHY,
};

struct eb_member_status {
	char name[16];
	char *endpoint; /* as other hosts reach it, if they can */
	char *log;
	pid_t pid;    /* 0: not running */
	bool healthy; /* it served a read that needs a quorum */
	bool leader;
	char version[32];
	uint64_t size;
	uint64_t size_in_use;
	int64_t expires_ns; /* the first of its certificates to end; 0: it has none */
	char problem[sizeof(struct eb_error_message)]; /* empty if there is none */
};

/* The certificate paths are NULL, and the expiry times 0, for "local". */
struct eb_cluster_status {
	enum eb_cluster_health health;
	char *folder;
	char *endpoints; /* for clients on this host, with commas; the same for the cluster's life
			  */
	char *cacert;
	char *cert;
	char *key;
	uint64_t quota;
	int64_t ca_expires_ns;
	int64_t client_expires_ns;
	size_t member_count;
	struct eb_member_status members[EB_CLUSTER_MAX_MEMBERS];
};

/* Changes nothing. Start *status as { 0 } and clear it whatever the result. */
int eb_cluster_status(const struct eb_ctx *ctx, const char *name, struct eb_cluster_status *status,
		      struct eb_error *err);
void eb_cluster_status_clear(struct eb_cluster_status *status);
