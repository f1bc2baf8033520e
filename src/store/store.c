#include "store/store.h"

#include "store/bundle/finish.h"
#include "store/namespace/session.h"
#include "store/read/examine.h"
#include "store/txn/name_cache.h"

int eb_store_open(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		  const struct eb_store_config *config, struct eb_store **out, struct eb_error *err)
{
	EB_AUTO(eb_namespace_free) struct eb_namespace *ns = NULL;
	int r = eb_namespace_new(etcd, config, &ns, err);

	if (r == 0)
		r = eb_namespace_open(ctx, ns, err);
	if (r < 0)
		return r;

	struct eb_store *store = *out = EB_NEW(struct eb_store);

	ns->session = eb_session_new(ns);
	store->ns = EB_TAKE(ns);
	store->space = eb_space_new(store->ns);
	store->meta = EB_NEW(struct eb_meta);
	*store->meta = (struct eb_meta){ .ns = store->ns,
					 .space = store->space,
					 .name_cache = eb_name_cache_new(),
					 .examine = eb_examine,
					 .await_publication = eb_publication_await };
	store->io = eb_io_new(store->meta);
	store->meta->io = store->io;
	return 0;
}

void eb_store_close(struct eb_store *store)
{
	if (!store)
		return;
	eb_io_free(store->io);
	eb_session_free(store->ns->session); /* its jobs may use any layer up to the meta */
	eb_name_cache_free(store->meta->name_cache);
	free(store->meta);
	eb_space_free(store->space);
	eb_namespace_free(store->ns);
	free(store);
}

const char *eb_store_namespace(const struct eb_store *store)
{
	return store->ns->config.namespace_name;
}

bool eb_store_encrypted(const struct eb_store *store)
{
	return store->ns->keys.coding.cipher != NULL;
}
