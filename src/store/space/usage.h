/* usage.h - how much a namespace holds, and how much more it can. Safe from any thread. */
#pragma once
#include "store/store.h"

enum eb_quota_source {
	EB_QUOTA_ASSUMED, /* etcd's default */
	EB_QUOTA_CONFIGURED,
	EB_QUOTA_METRICS,
	EB_QUOTA_STATUS,
};

/* The cluster, judged by its fullest member. */
struct eb_room {
	bool measured; /* false: etcd denies us its status, so the sizes are this namespace's alone
			*/
	bool alarm;    /* etcd's space alarm is up */
	uint64_t quota;
	enum eb_quota_source quota_source;
	uint64_t file_size;
	uint64_t in_use;   /* counts deleted values until etcd is compacted */
	uint64_t headroom; /* what saves may add before they are refused */
};

/* What statfs shows, in stored bytes. */
struct eb_capacity {
	uint64_t total;	    /* this namespace's chunks plus what is available */
	uint64_t available; /* the cluster's headroom, or what the namespace's limit leaves */
};

struct eb_usage {
	uint64_t files;
	uint64_t directories;
	uint64_t generations;	/* retained, the current ones included */
	uint64_t logical_bytes; /* the sizes of the current files */
	uint64_t chunks;
	uint64_t stored_bytes;	    /* the sum of the next four */
	uint64_t current_bytes;	    /* needed by current files */
	uint64_t history_bytes;	    /* needed only by older generations and removed files */
	uint64_t busy_bytes;	    /* only by open files and saves under way */
	uint64_t reclaimable_bytes; /* what a pass of the collector would delete */
	uint64_t unreadable;	    /* records; if any, what they might need counts as history */
	uint64_t limit_bytes;	    /* 0: none */
	struct eb_room room;
	struct eb_capacity capacity;
};

/* Reads every record and manifest of the namespace, but no file's data. */
int eb_usage_measure(const struct eb_ctx *ctx, struct eb_store *store, struct eb_usage *usage,
		     struct eb_error *err);

/* The same capacity, up to a second or so old. Once it has had an answer it waits at most about a
 * second for etcd, and then gives the last one. */
int eb_usage_capacity(const struct eb_ctx *ctx, struct eb_store *store,
		      struct eb_capacity *capacity, struct eb_error *err);
