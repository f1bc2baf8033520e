/* store.h - one open namespace, with every layer of the store. Safe from any thread.
 *
 * Every change is one etcd transaction that lands at most once. Unless it returns 0 or
 * EB_E_OUTCOME_UNKNOWN, it did not land and never will.
 */
#pragma once
#include "store/read/io.h"

struct eb_store {
	struct eb_namespace *ns;
	struct eb_space *space;
	struct eb_meta *meta;
	struct eb_io *io;
};

/* Reads the namespace's settings and checks the key. `etcd` must outlive the store. */
int eb_store_open(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		  const struct eb_store_config *config, struct eb_store **out,
		  struct eb_error *err);

/* Starts on what a write needs beyond its name, a lease and etcd's size, so that those come while
 * the caller reads that. Never waits. */
void eb_store_expect_write(struct eb_store *store);

/* After a change: collects if that is due. A long pass runs in the background while the store is
 * open. */
void eb_store_upkeep(const struct eb_ctx *ctx, struct eb_store *store);

/* Gives up the store's leased locks and claims. Close its readers, writers, drafts and watches
 * first. Accepts NULL. */
void eb_store_close(struct eb_store *store);
EB_DEFINE_AUTO(struct eb_store, eb_store_close)
const char *eb_store_namespace(const struct eb_store *store);
bool eb_store_encrypted(const struct eb_store *store);
