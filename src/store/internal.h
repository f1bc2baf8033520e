/* internal.h - the store's state, for src/store alone. */
#pragma once
#include <stdatomic.h>

#include "base/map.h"
#include "base/pool.h"
#include "store/format/keys.h"
#include "store/format/settings.h"
#include "store/namespace/session.h"
#include "store/read/cache.h"
#include "store/space/admission.h"
#include "store/space/quota.h"

struct eb_store {
	/* Fixed once open. */
	struct eb_etcd *etcd;
	struct eb_store_config config; /* with defaults filled in; owns its strings */
	struct eb_root root;
	struct eb_cipher *cipher;
	struct eb_coding coding;
	uint64_t cluster_id;
	struct eb_pool *pool;
	size_t workers; /* the pool's threads */

	/* Each has its own lock. */
	struct eb_session *session;
	struct eb_cache *cache;
	struct eb_recent *recent;
	struct eb_space *space;

	atomic_bool closing;		  /* ends the calls of background work */
	atomic_size_t prefetchers;	  /* readers that share the cache for reading ahead */
	atomic_size_t draft_memory;	  /* bytes that drafts hold */
	_Atomic uint64_t retired;	  /* bytes that we retired with no ticket in etcd */
	_Atomic int64_t collect_after_ms; /* monotonic; no automatic pass before this */

	pthread_mutex_t mutex;
	struct eb_settings settings; /* mutex */
	struct eb_members members;   /* mutex */
	struct eb_map damaged;	     /* mutex: a set of the chunk ids that `verify` found damaged */
};

/* A store that has yet to be given its root, settings, cipher and space. Sends nothing. */
struct eb_store *eb_store_new(struct eb_etcd *etcd, const struct eb_store_config *config);

int64_t eb_store_settings_revision(struct eb_store *store);

/* Takes in the settings key as just read; NULL if it is missing. EB_E_NAMESPACE_GONE if the
 * namespace was removed, or replaced by a namesake. */
int eb_store_learn_settings(struct eb_store *store, const struct eb_kv *kv, struct eb_error *err);

/* Takes in the keys under EB_AREA_DAMAGED as just read. */
void eb_store_learn_damage(struct eb_store *store, const struct eb_result *marks);

/* A save must store such a chunk again, and never count on the copy in etcd. */
bool eb_store_is_damaged(struct eb_store *store, const struct eb_id *id);

/* -EROFS for a store that was opened read-only. */
int eb_store_require_writable(const struct eb_store *store, struct eb_error *err);
