/* stores.h - the namespaces that a server has open. Safe from any thread. */
#pragma once
#include "store/keyring.h"
#include "store/namespace/admin.h"

struct eb_stores;

/* Borrows all three. The config's namespace is not used. */
struct eb_stores *eb_stores_new(struct eb_etcd *etcd, const struct eb_store_config *config,
				const struct eb_keyring *keyring);

/* Every store must have been given back. Accepts NULL. */
void eb_stores_free(struct eb_stores *stores);

/* Lends a namespace's store. -ENOENT if there is no such namespace and `create` is false. */
int eb_stores_borrow(const struct eb_ctx *ctx, struct eb_stores *stores, const char *namespace_name,
		     bool create, struct eb_store **store, struct eb_error *err);

/* The same. If the store is open, the read that checks its namespace is also that of the path. */
int eb_stores_borrow_for(const struct eb_ctx *ctx, struct eb_stores *stores,
			 const char *namespace_name, struct eb_first_use use, bool create,
			 struct eb_store **store, struct eb_error *err);

/* The store of this name that was last lent, or NULL. Its namespace may have been removed since. */
struct eb_store *eb_stores_borrow_open(struct eb_stores *stores, const char *namespace_name);

void eb_stores_give_back(const struct eb_ctx *ctx, struct eb_stores *stores,
			 struct eb_store *store);

/* Lends each open store in turn. */
void eb_stores_each(const struct eb_ctx *ctx, struct eb_stores *stores,
		    void (*visit)(const struct eb_ctx *ctx, struct eb_store *store, void *context),
		    void *context);

int eb_stores_list(const struct eb_ctx *ctx, struct eb_stores *stores,
		   struct eb_namespace_list *list, struct eb_error *err);

/* Whether a lock with this id was taken over HTTP in any namespace that we can read. */
bool eb_stores_have_lock(const struct eb_ctx *ctx, struct eb_stores *stores,
			 const char *likely_namespace, const char *id);

/* 0 if etcd answers a read of this namespace's settings, whether or not there are any. */
int eb_stores_probe(const struct eb_ctx *ctx, struct eb_stores *stores, const char *namespace_name,
		    struct eb_error *err);
