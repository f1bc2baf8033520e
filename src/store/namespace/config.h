/* config.h - which namespace to open, and how. */
#pragma once
#include <stdint.h>

#include "base/memory.h"

#define EB_DEFAULT_LEASE_SECONDS 10
#define EB_DEFAULT_CACHE_BYTES (24 * EB_MIB)

/* The locks that a process's ancestors hold for it: words of the form STORE_ID:LOCK_ID. */
#define EB_LOCKS_VARIABLE "ETCDBLOB_LOCKS"

/* What the store is being opened for. Opening then asks for that too, in the same round trip. */
struct eb_first_use {
	const char *path; /* or NULL; not kept */
	bool lists;	  /* that path */
	bool writes;
};

/* Strings are copied; NULL or zero means the default. */
struct eb_store_config {
	const char *prefix;
	const char *namespace_name;
	const char *key_file;
	bool create;	      /* make the namespace if it is missing; encrypted, given a key */
	bool read_only;	      /* refuse changes with -EROFS; pins are still tried */
	bool private_cluster; /* etcd is ours alone, so we may compact and defragment it */
	uint64_t quota_bytes; /* etcd's, where it cannot be learned */
	uint64_t write_rate;  /* bytes of chunks per second; 0: no limit */
	size_t cache_bytes;
	int64_t lease_seconds;	     /* how long locks, claims and pins outlive a dead client */
	const char *inherited_locks; /* the value of EB_LOCKS_VARIABLE */
	bool pins_late;	  /* readers go straight to the end, so only a slow one needs a pin */
	bool short_lived; /* it will not save a file twice, so prepares nothing for that */
	struct eb_first_use first_use;
};
