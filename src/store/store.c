#include "store/store.h"

#include "base/system.h"
#include "store/bundle/finish.h"
#include "store/namespace/session.h"
#include "store/read/examine.h"
#include "store/space/admission.h"
#include "store/space/auto_gc.h"
#include "store/space/gc_state.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"
#include "store/txn/fence.h"
#include "store/txn/name_cache.h"

static struct eb_store *store_new(struct eb_namespace *ns)
{
	struct eb_store *store = EB_NEW(struct eb_store);

	store->ns = ns;
	ns->session = eb_session_new(ns);
	store->space = eb_space_new(ns);
	store->meta = EB_NEW(struct eb_meta);
	*store->meta = (struct eb_meta){ .ns = ns,
					 .space = store->space,
					 .name_cache = eb_name_cache_new(),
					 .require_inherited_locks = eb_require_inherited_locks,
					 .examine = eb_examine,
					 .await_publication = eb_publication_await };
	store->io = eb_io_new(store->meta);
	store->meta->io = store->io;
	return store;
}

/* Reads the settings, and in the same call what the first use begins with. */
static int read_first(const struct eb_ctx *ctx, struct eb_store *store, struct eb_first_use use,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const struct eb_keyspace *keys = &store->ns->keys;
	struct eb_asked_names asked = { .count = 1, .asked_ns = eb_monotonic_ns() };
	bool has_name = use.path && eb_path_first_name(use.path, asked.names);

	if (has_name)
		eb_name_states_ask(keys, &txn, asked.names, 1);
	else if (use.lists)
		eb_list_ask_first(keys, &txn);
	else
		eb_txn_get(&txn, (struct eb_get){ .key = eb_key(keys, EB_AREA_SETTINGS).text });

	int r = eb_etcd_txn(ctx, store->ns->etcd, &txn, &reply, err);

	if (r == 0)
		r = eb_namespace_open(ctx, store->ns, reply, err);
	if (r < 0 || !eb_reply_kv(reply, 0))
		return r;
	if (has_name)
		eb_name_cache_take_in(store->meta, reply, &asked);
	else if (use.lists)
		store->meta->first_page = EB_TAKE(reply);
	return 0;
}

static void look_ahead(void *argument)
{
	struct eb_io *io = argument;

	eb_space_look_ahead(EB_CTX_CANCELLED_BY(&io->closing), io->meta->space);
}

static void read_schedule_ahead(void *argument)
{
	struct eb_io *io = argument;

	eb_gc_read_ahead(EB_CTX_CANCELLED_BY(&io->closing), io->meta->space);
}

void eb_store_expect_write(struct eb_store *store)
{
	if (store->ns->config.read_only)
		return;
	eb_session_expect_use(store->ns->session);
	if (eb_space_begin_look_ahead(store->space))
		eb_pool_submit(store->io->fetchers, look_ahead, store->io);
}

static void collect_claimed(void *argument)
{
	struct eb_io *io = argument;

	(void)eb_collect_claimed(EB_CTX_CANCELLED_BY(&io->closing), io->meta->space, NULL);
}

void eb_store_upkeep(const struct eb_ctx *ctx, struct eb_store *store)
{
	if (eb_collect_if_quick(ctx, store->space) == EB_PASS_IS_LONG)
		eb_pool_submit(store->io->fetchers, collect_claimed, store->io);
}

int eb_store_open(const struct eb_ctx *ctx, struct eb_etcd *etcd,
		  const struct eb_store_config *config, struct eb_store **out, struct eb_error *err)
{
	struct eb_namespace *ns = NULL;
	int r = eb_namespace_new(etcd, config, &ns, err);

	if (r < 0)
		return r;

	EB_AUTO(eb_store_close) struct eb_store *store = store_new(ns);

	if (config->first_use.writes) {
		eb_store_expect_write(store);
		eb_pool_submit(store->io->fetchers, read_schedule_ahead, store->io);
	}
	r = read_first(ctx, store, config->first_use, err);
	if (r == 0)
		*out = EB_TAKE(store);
	return r;
}

void eb_store_close(struct eb_store *store)
{
	if (!store)
		return;
	eb_io_free(store->io);
	eb_session_free(store->ns->session); /* its jobs may use any layer up to the meta */
	eb_reply_free(store->meta->first_page);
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
