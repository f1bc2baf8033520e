/* subjects.h - the ways to get a local file into etcd, and out again. */
#pragma once
#include "bench/trial.h"

/* Why a subject cannot run on this machine, or NULL if it can. */
const char *eb_subject_obstacle(enum eb_subject subject);

/* Both set the time and the memory. A save returns once etcd has it all. A load is made by a
 * process that has seen none of the bytes; its file is written but, like cp's, not synced. */
int eb_subject_save(struct eb_trial *trial, const char *path, struct eb_cost *cost,
		    struct eb_error *err);
int eb_subject_load(struct eb_trial *trial, const char *path, struct eb_cost *cost,
		    struct eb_error *err);

/* The job of the subjects that are C code, in clients.c. They time themselves, once connected. */
struct eb_transfer {
	const struct eb_trial *trial;
	const char *path;
	double seconds;
};

eb_child_main eb_library_save;
eb_child_main eb_library_load;
eb_child_main eb_raw_save;
eb_child_main eb_raw_load;

/* A peer's prefix for the latest save, and the key of one of raw etcd's values. Free both. */
char *eb_peer_keys(const struct eb_trial *trial);
char *eb_raw_key(const struct eb_trial *trial, size_t request, size_t value);

/* One plain put. */
int eb_raw_put(struct eb_etcd *etcd, const char *key, struct eb_span value, struct eb_error *err);
