/* trial.h - one subject's turn: a new namespace, on a new etcd unless the user gave one. */
#pragma once
#include "bench/bench.h"
#include "bench/child.h"
#include "cluster/temp_cluster.h"
#include "fuse/host/mountpoint.h"

/* The one file that a trial stores. */
#define EB_TRIAL_FILE "sample"

/* A running `etcdblob mount`. All zeros is none. */
struct eb_trial_mount {
	struct eb_child process;
	struct eb_mountpoint point;
	char *file; /* EB_TRIAL_FILE in it */
};

/* One run of one workload. */
struct eb_round {
	const struct eb_bench_options *options;
	struct eb_results *results;
	const char *program; /* etcdblob */
	const char *folder;  /* emptied after each round */
	enum eb_workload workload;
	uint64_t run; /* from 0 */
	size_t members;
	bool linked; /* etcd lies behind a link */
	struct eb_link_shape link;
};

struct eb_trial {
	const struct eb_round *round;
	enum eb_subject subject;
	uint64_t size;

	char *folder;
	struct eb_temp_cluster *scratch;
	struct eb_link link;
	char *link_endpoints;
	struct eb_etcd_config etcd;   /* for the subject */
	struct eb_etcd_config direct; /* for preparing and measuring: not through the link */
	struct eb_store_config store;
	char namespace_name[EB_NAMESPACE_MAX + 1];
	char *key_file;
	char *keys;	 /* the prefix of all that the trial stores */
	bool wrote_keys; /* to the user's cluster */
	char **environment;
	size_t environment_count;

	struct eb_trial_mount mount; /* the one that is written to, if the subject has one */
	unsigned saves;
};

/* `budget` is the most that the trial will send to etcd. Close it even if this fails. */
int eb_trial_open(struct eb_trial *trial, uint64_t budget, struct eb_error *err);

/* Removes every trace. Returns `result`, or if that is 0, any failure to do so. */
int eb_trial_close(struct eb_trial *trial, int result, struct eb_error *err);

/* Mounts the namespace on `name` in the trial's folder, and returns once it serves. Unmount it even
 * if this fails. */
int eb_trial_mount(const struct eb_trial *trial, const char *name, struct eb_trial_mount *mount,
		   struct eb_error *err);
void eb_trial_unmount(struct eb_trial_mount *mount);

/* Runs a program whose environment points etcdblob and etcdctl at the trial's etcd and
 * namespace. `cost` may be NULL. */
int eb_trial_run(const struct eb_trial *trial, const char *const *arguments, struct eb_cost *cost,
		 struct eb_error *err);

/* The same for a bash script, which stops at its first failure. It runs in the trial's folder,
 * where "writer" is the mount; $0 is etcdblob. */
int eb_trial_script(const struct eb_trial *trial, const char *script, struct eb_cost *cost,
		    struct eb_error *err);

void eb_trial_record(const struct eb_trial *trial, enum eb_step step, struct eb_cost cost);
void eb_trial_record_at(const struct eb_trial *trial, enum eb_step step, uint64_t size,
			struct eb_cost cost);

/* For a child: a client that has made its first call, so that connecting is not timed. */
int eb_trial_connect(const struct eb_trial *trial, struct eb_etcd **etcd, struct eb_error *err);
