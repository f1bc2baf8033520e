/* store.h - one open namespace. Safe from any thread. Error codes are those of base/error.h.
 *
 * Every change is one etcd transaction that lands at most once. Unless it returns 0 or
 * EB_E_OUTCOME_UNKNOWN, it did not land and never will.
 */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#include "base/ctx.h"
#include "base/memory.h"

#define EB_DEFAULT_LEASE_SECONDS 10
#define EB_DEFAULT_CACHE_BYTES (24 * EB_MIB)

struct eb_etcd;
struct eb_store;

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
	int64_t lease_seconds; /* how long locks, claims and pins outlive a dead client */
};

/* Reads the namespace's settings and checks the key. `etcd` must outlive the store. */
int eb_store_open(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		  const struct eb_store_config *config, struct eb_store **out,
		  struct eb_error *err);

/* Gives up the store's leased locks and claims. Close its readers, writers, drafts and watches
 * first. Accepts NULL. */
void eb_store_close(struct eb_store *store);
EB_DEFINE_AUTO(struct eb_store, eb_store_close)

const char *eb_store_namespace(const struct eb_store *store);
bool eb_store_encrypted(const struct eb_store *store);
uint64_t eb_store_cluster_id(const struct eb_store *store);

/* Changes how long calls to etcd are retried, for those under way too. */
void eb_store_set_timeout(struct eb_store *store, int64_t timeout_ms);
int64_t eb_store_timeout_ms(const struct eb_store *store);
