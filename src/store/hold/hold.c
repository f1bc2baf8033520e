/* hold.c - add, end and list holds. hold_edges.h argues why this is safe. */
#include "store/hold/hold.h"

#include <errno.h>
#include <sys/stat.h>

#include "store/hold/cycle.h"
#include "store/hold/reconcile.h"
#include "store/txn/name_cache.h"

#define EDGES_PER_PAGE 1024

static int plan_party(struct eb_mutation *mutation, const struct eb_name *name, bool is_holder,
		      struct eb_name_state *state, struct eb_error *err)
{
	int r = eb_plan_name(mutation, name, state, err);

	if (r == 0)
		r = eb_require_entry(state, err);
	if (r < 0)
		return eb_error_wrap(err, r, "%s", name->text);
	if (eb_has_generation(&state->entry) || (is_holder && S_ISDIR(state->entry.mode)))
		return 0;
	return eb_error_set(err, -EINVAL, "%s is not a regular file; %s", name->text,
			    is_holder ? "a holder is a file or a directory"
				      : "only files and bundles can be held");
}

static int plan_addition(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state secret = { 0 };
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state holder = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
	const struct eb_hold_edge *hold = context;
	int r = plan_party(mutation, &hold->name, false, &secret, err);

	if (r == 0)
		r = plan_party(mutation, &hold->other, true, &holder, err);
	if (r == 0)
		r = eb_plan_edges_of(mutation, &secret, &edges, err);
	if (r < 0 || eb_edges_find(&edges, EB_EDGE_BY, &hold->other))
		return r;
	if (eb_edges_pending(&edges, &secret))
		return eb_error_advise(err, EB_E_CONFLICT, EB_REMEDY_KEEP_FILE,
				       "the deletion of %s is pending, so it takes no new hold",
				       hold->name.text);
	r = eb_plan_hold(mutation, hold, err);
	/* Only a new hold is refused for this: one that a rename brings there still protects. */
	return r < 0 ? r
		     : eb_require_independent(mutation->ctx, mutation->meta, &hold->name,
					      &hold->other, true, err);
}

int eb_hold_add(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		const struct eb_name *holder, struct eb_error *err)
{
	struct eb_hold_edge hold = eb_edge_new(EB_EDGE_BY, secret, holder);

	if (secret->directory == 0 || holder->directory == 0)
		return eb_error_set(err, -EINVAL,
				    "the top directory is never removed; name a file in it");
	if (eb_name_equal(secret, holder))
		return eb_error_set(err, -EINVAL,
				    "a file cannot hold itself: that would be a cycle");
	return eb_mutate(ctx, meta, plan_addition, &hold, NULL, err);
}

static int plan_cut(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges holders = { 0 };
	const struct eb_hold_edge *wanted = context;
	bool is_hold = wanted->kind == EB_EDGE_BY;
	int r = eb_plan_edges(mutation, &wanted->name, &edges, err);

	if (r == 0 && is_hold)
		r = eb_plan_holders(mutation, &edges, &holders, err);
	if (r < 0)
		return r;

	const struct eb_hold_edge *edge =
		eb_edges_find(is_hold ? &holders : &edges, wanted->kind, &wanted->other);

	if (!edge)
		return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_HOLD, "%s",
				       is_hold ? "there is no such hold"
					       : "no deletion is pending");
	eb_edge_cut(mutation, edge);
	return 0;
}

int eb_hold_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		   const struct eb_name *holder, struct eb_error *err)
{
	struct eb_hold_edge hold = eb_edge_new(EB_EDGE_BY, secret, holder);
	int r = eb_mutate(ctx, meta, plan_cut, &hold, NULL, err);

	/* The hold may have yet to follow a renamed holder. */
	if (r == -ENOENT) {
		eb_holds_reconcile_around(ctx, meta, holder);
		r = eb_mutate(ctx, meta, plan_cut, &hold, NULL, err);
	}
	if (r == 0)
		eb_holds_reconcile_around(ctx, meta, secret);
	return r;
}

int eb_hold_keep(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		 struct eb_error *err)
{
	struct eb_hold_edge mark = eb_edge_new(EB_EDGE_PENDING, secret, NULL);

	return eb_mutate(ctx, meta, plan_cut, &mark, NULL, err);
}

int eb_holds_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  struct eb_holds *holds, struct eb_error *err)
{
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges holders = { 0 };
	struct eb_mutation unsent = eb_mutation_new(ctx, meta);
	int r = eb_plan_edges(&unsent, name, &edges, err);

	if (r == 0)
		r = eb_plan_holders(&unsent, &edges, &holders, err);
	eb_txn_clear(&unsent.txn);
	*holds = (struct eb_holds){ 0 };
	if (r < 0)
		return r;
	for (size_t i = 0; i < holders.count; i++)
		EB_PUSH(holds->holders, holds->holder_count,
			(struct eb_hold){ holders.items[i].other, holders.items[i].made });
	for (size_t i = 0; i < edges.count; i++) {
		const struct eb_hold_edge *edge = &edges.items[i];

		if (edge->kind == EB_EDGE_FOR)
			EB_PUSH(holds->needs, holds->need_count,
				(struct eb_hold){ edge->other, edge->made });
		if (edge->kind == EB_EDGE_PENDING) {
			holds->pending = true;
			holds->purge = edge->purge;
			holds->marked = edge->made;
		}
	}
	return 0;
}

void eb_holds_clear(struct eb_holds *holds)
{
	free(holds->holders);
	free(holds->needs);
	*holds = (struct eb_holds){ 0 };
}

struct listing {
	struct eb_meta *meta;
	struct eb_name *names;
	size_t count;
};

static int list_secret(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct listing *listing = context;
	struct eb_hold_edge edge;

	(void)err;
	if (!eb_edge_open(listing->meta, kv, &edge) ||
	    (edge.kind != EB_EDGE_BY && edge.kind != EB_EDGE_PENDING))
		return 0;
	if (listing->count == 0 || !eb_name_equal(&listing->names[listing->count - 1], &edge.name))
		EB_PUSH(listing->names, listing->count, edge.name);
	return 0;
}

int eb_holds_list(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_name **names,
		  size_t *count, struct eb_error *err)
{
	struct listing listing = { .meta = meta };
	int64_t revision = 0;
	int r = eb_etcd_scan(ctx, meta->ns->etcd, eb_key(&meta->ns->keys, EB_AREA_HOLD).text,
			     EDGES_PER_PAGE, &revision, list_secret, &listing, err);

	*names = listing.names;
	*count = listing.count;
	return r;
}
