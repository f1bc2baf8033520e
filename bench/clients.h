/* clients.h - the subjects that are C code: etcdblob's library, and raw etcd. */
#pragma once
#include "bench/trial.h"

/* Their job. They time themselves, once connected. */
struct eb_transfer {
	const struct eb_trial *trial;
	const char *path;
	double seconds;
};

eb_child_main eb_client_save;
eb_child_main eb_client_load;

/* A peer's prefix for the latest save, and the key of one of raw etcd's values. Free both. */
char *eb_peer_keys(const struct eb_trial *trial);
char *eb_raw_key(const struct eb_trial *trial, size_t request, size_t value);

/* One plain put. */
int eb_raw_put(struct eb_etcd *etcd, const char *key, struct eb_span value, struct eb_error *err);

/* Stores so many files of 200 random bytes in the directory "many", not through the link. */
int eb_store_many(const struct eb_trial *trial, size_t count, struct eb_error *err);

/* Saves and purges so much that a collection is due, and does not collect. */
int eb_make_garbage(const struct eb_trial *trial, struct eb_error *err);
