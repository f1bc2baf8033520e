/* io.h - what a store's readers and writers share. */
#pragma once
#include "base/pool.h"
#include "store/read/cache.h"
#include "store/txn/mutate.h"

struct eb_io {
	/* Fixed. */
	struct eb_meta *meta;
	struct eb_namespace *ns;
	struct eb_pool *pool;
	size_t workers;		  /* the pool's threads */
	struct eb_pool *fetchers; /* for jobs that only wait for etcd */
	struct eb_cache *cache;	  /* of plain chunks */
	struct eb_cache *stored;  /* see stored.h */
	struct eb_cache *ids;	  /* of chunks that were saved, by checksum; NULL if short-lived */

	atomic_bool closing;	    /* cancels reading ahead */
	atomic_size_t prefetchers;  /* readers that share the cache for reading ahead */
	atomic_size_t draft_memory; /* bytes that drafts hold */
};

struct eb_io *eb_io_new(struct eb_meta *meta);

/* Waits for the pool's jobs. */
void eb_io_free(struct eb_io *io);
