#include "store/hold/reconcile.h"

#include <errno.h>

#include "base/log.h"
#include "base/map.h"
#include "store/bundle/remove.h"
#include "store/hold/cycle.h"
#include "store/tree/path.h"
#include "store/tree/presence.h"
#include "store/tree/unlink.h"
#include "store/txn/name_cache.h"

#define EDGES_PER_PAGE 1024
#define CUTS_PER_STEP 40
#define LOCK_POLL_MS 1000

struct visit {
	struct eb_name name;
	bool spread; /* to the names that share a hold with it */
};

struct reconciling {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	struct visit *stack;
	size_t count;
	struct eb_map spread; /* a set of names, as keys */
	int64_t wait_ms;

	/* Of the name in hand. */
	struct visit current;
	bool pending;
};

static void reconciling_clear(struct reconciling *reconciling)
{
	free(reconciling->stack);
	eb_map_clear(&reconciling->spread);
}

static void push(struct reconciling *reconciling, const struct eb_name *name, bool spread)
{
	EB_PUSH(reconciling->stack, reconciling->count, (struct visit){ *name, spread });
}

static void spread_once(struct reconciling *reconciling, const struct eb_hold_edges *edges)
{
	struct eb_key key =
		eb_key_name(&reconciling->meta->ns->keys, "", &reconciling->current.name);

	if (!reconciling->current.spread ||
	    eb_map_has(&reconciling->spread, eb_span_text(key.text)))
		return;
	eb_map_put(&reconciling->spread, eb_span_text(key.text), NULL);
	for (size_t i = 0; i < edges->count; i++) {
		const struct eb_hold_edge *edge = &edges->items[i];

		if (edge->kind == EB_EDGE_BY || edge->kind == EB_EDGE_CAME)
			push(reconciling, &edge->other, edge->kind == EB_EDGE_CAME);
	}
}

static void cut(struct reconciling *reconciling, struct eb_mutation *mutation,
		const struct eb_hold_edge *edge)
{
	eb_edge_cut(mutation, edge);
	if (edge->kind != EB_EDGE_PENDING)
		push(reconciling, &edge->other, false);
}

/* Moves a hold, or a pending deletion, to the name that its file has now. */
static int follow(struct reconciling *reconciling, struct eb_mutation *mutation,
		  const struct eb_hold_edge *edge, const struct eb_name *to, struct eb_error *err)
{
	struct eb_hold_edge moved = *edge;
	int r = 0;

	moved.name = *to;
	if (edge->kind == EB_EDGE_PENDING)
		eb_edge_write(mutation, &moved);
	else
		r = eb_plan_hold(mutation, &moved, err);
	if (r == EB_E_HOLD_CYCLE)
		eb_log(EB_LOG_WARNING,
		       "%s was renamed to %s; its hold with %s would be a cycle there, and ends",
		       edge->name.text, to->text, edge->other.text);
	else if (r < 0)
		return r;
	cut(reconciling, mutation, edge);
	push(reconciling, to, false);
	return 0;
}

static int plan_absence(struct reconciling *reconciling, struct eb_mutation *mutation,
			const struct eb_hold_edges *edges, const struct eb_hold_edge *departure,
			struct eb_error *err)
{
	size_t cuts = 0;

	for (size_t i = 0; i < edges->count && cuts < CUTS_PER_STEP; i++) {
		const struct eb_hold_edge *edge = &edges->items[i];

		if (edge->kind == EB_EDGE_WENT || edge->kind == EB_EDGE_CAME)
			continue;
		if (departure)
			return follow(reconciling, mutation, edge, &departure->other, err);
		cut(reconciling, mutation, edge);
		cuts++;
	}
	/* The holds of an earlier name have yet to pass this way. */
	if (departure && !eb_edges_find(edges, EB_EDGE_CAME, NULL))
		cut(reconciling, mutation, departure);
	return eb_txn_has_writes(&mutation->txn) ? 0 : -ENOENT;
}

static int64_t awaited_ms(const struct eb_name_state *state, const struct eb_hold_edge *departure)
{
	if (departure)
		return eb_awaited_ms(state, departure->for_good ? 0 : departure->made.time_ns);
	return eb_awaited_ms(state, state->history.may_return ? state->history.removed_ns : 0);
}

/* -ENOENT: no step is left. */
static int plan_step(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
	struct reconciling *reconciling = context;

	mutation->fresh = true;

	int r = eb_plan_name(mutation, &reconciling->current.name, &state, err);

	if (r == 0)
		r = eb_plan_edges_of(mutation, &state, &edges, err);
	if (r < 0)
		return r;
	spread_once(reconciling, &edges);

	const struct eb_hold_edge *mark = eb_edges_find(&edges, EB_EDGE_PENDING, NULL);

	reconciling->pending = state.entry_revision && mark;
	if (mark && !eb_edges_pending(&edges, &state)) {
		cut(reconciling, mutation, mark);
		return 0;
	}

	const struct eb_hold_edge *departure = eb_edges_departure(&edges, &state);

	for (size_t i = 0; i < edges.count; i++) {
		if (edges.items[i].kind == EB_EDGE_WENT && &edges.items[i] != departure) {
			cut(reconciling, mutation, &edges.items[i]);
			return 0;
		}
	}
	if (state.entry_revision || edges.count == 0)
		return -ENOENT;

	int64_t wait_ms = awaited_ms(&state, departure);

	reconciling->wait_ms = eb_sooner_wait(reconciling->wait_ms, wait_ms);
	return wait_ms ? -ENOENT : plan_absence(reconciling, mutation, &edges, departure, err);
}

static int complete_deletion(struct reconciling *reconciling, struct eb_error *err)
{
	const struct eb_name *name = &reconciling->current.name;
	EB_AUTO_FREE char *path = NULL;
	struct eb_unlink removal = { .name = name,
				     .flags = EB_REMOVE_FILE | EB_REMOVE_BUNDLE,
				     .if_pending = true };
	int r = eb_unlink_whole(reconciling->ctx, reconciling->meta, &removal, NULL, err);

	if (r == EB_E_LOCKED)
		reconciling->wait_ms = eb_sooner_wait(reconciling->wait_ms, LOCK_POLL_MS);
	if (r == EB_E_LOCKED || r == EB_E_HELD || r == -ENOENT)
		return 0;
	if (r < 0)
		return eb_error_wrap(err, r, "the pending deletion of %s", name->text);
	push(reconciling, name, true);
	eb_path_of(reconciling->ctx, reconciling->meta, name, &path, NULL);
	eb_log(EB_LOG_INFO, "removed %s from namespace %s: nothing holds it any more",
	       path ? path : name->text, reconciling->meta->ns->config.namespace_name);
	return 0;
}

/* One name's damage, or lack of space, keeps no other waiting. */
static int reconcile(struct reconciling *reconciling, struct eb_error *err)
{
	int failure = 0;

	while (reconciling->count > 0) {
		struct eb_error why = { 0 };
		int r = 0;

		reconciling->current = reconciling->stack[--reconciling->count];
		while (r == 0)
			r = eb_mutate(reconciling->ctx, reconciling->meta, plan_step, reconciling,
				      NULL, &why);
		if (r == -ENOENT)
			r = reconciling->pending ? complete_deletion(reconciling, &why) : 0;
		if (r < 0)
			failure = eb_error_copy(err, r, &why);
		if (r < 0 && r != EB_E_CORRUPT && r != EB_E_TOO_NEW && r != -ENOSPC)
			break;
	}
	return failure;
}

void eb_holds_reconcile_around(const struct eb_ctx *ctx, struct eb_meta *meta,
			       const struct eb_name *name)
{
	EB_CLEANUP(reconciling_clear) struct reconciling reconciling = { .ctx = ctx, .meta = meta };
	struct eb_error err = { 0 };

	push(&reconciling, name, true);
	if (reconcile(&reconciling, &err) == 0)
		return;
	err.remedy = EB_REMEDY_RECONCILE_HOLDS;
	eb_log(EB_LOG_WARNING, "%s", eb_error_message(&err).text);
}

/* Names that have only holds need a step only if they are empty, which is checked in batches. */
struct scan {
	struct reconciling *reconciling;
	struct eb_name *plain;
	size_t count;
};

static int count_edge(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct scan *scan = context;
	struct eb_hold_edge edge;

	(void)err;
	if (!eb_edge_open(scan->reconciling->meta, kv, &edge))
		return 0;
	if (edge.kind == EB_EDGE_WENT || edge.kind == EB_EDGE_PENDING)
		push(scan->reconciling, &edge.name, false);
	else if (scan->count == 0 || !eb_name_equal(&scan->plain[scan->count - 1], &edge.name))
		EB_PUSH(scan->plain, scan->count, edge.name);
	return 0;
}

static int push_empty(struct reconciling *reconciling, const struct eb_name *names, size_t count,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_meta *meta = reconciling->meta;

	for (size_t i = 0; i < count; i++) {
		struct eb_key key = eb_key_name(&meta->ns->keys, EB_AREA_ENTRY, &names[i]);

		eb_txn_get(&txn, (struct eb_get){ .key = key.text, .count_only = true });
	}

	int r = eb_etcd_txn(reconciling->ctx, meta->ns->etcd, &txn, &reply, err);

	for (size_t i = 0; r == 0 && i < count; i++)
		if (reply->results[i].count == 0)
			push(reconciling, &names[i], false);
	return r;
}

int eb_holds_reconcile(const struct eb_ctx *ctx, struct eb_meta *meta, int64_t *wait_ms,
		       struct eb_error *err)
{
	EB_CLEANUP(reconciling_clear) struct reconciling reconciling = { .ctx = ctx, .meta = meta };
	struct scan scan = { .reconciling = &reconciling };
	int64_t revision = 0;
	int r = eb_etcd_scan(ctx, meta->ns->etcd, eb_key(&meta->ns->keys, EB_AREA_HOLD).text,
			     EDGES_PER_PAGE, &revision, count_edge, &scan, err);

	for (size_t at = 0; r == 0 && at < scan.count; at += EB_TXN_MAX_OPS)
		r = push_empty(&reconciling, &scan.plain[at],
			       EB_MIN(scan.count - at, EB_TXN_MAX_OPS), err);
	free(scan.plain);
	if (r == 0)
		r = reconcile(&reconciling, err);
	*wait_ms = reconciling.wait_ms;
	return r;
}
