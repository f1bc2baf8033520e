/* usage.h - how much a namespace holds, and how much more it can. Safe from any thread. */
#pragma once
#include "store/space/space.h"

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
	struct eb_quota_status quota;
	struct eb_capacity capacity;
};

/* Reads every record and manifest of the namespace, but no file's data. */
int eb_usage_measure(const struct eb_ctx *ctx, struct eb_space *space, struct eb_usage *usage,
		     struct eb_error *err);

/* The same capacity, up to a second or so old. Once it has had an answer it waits at most about a
 * second for etcd, and then gives the last one. */
int eb_usage_capacity(const struct eb_ctx *ctx, struct eb_space *space,
		      struct eb_capacity *capacity, struct eb_error *err);
