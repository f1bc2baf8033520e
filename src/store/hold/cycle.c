#include "store/hold/cycle.h"

#include <errno.h>

#include "base/map.h"
#include "store/tree/path.h"

static int push_directory_of(const struct eb_ctx *ctx, struct eb_meta *meta,
			     const struct eb_name *name, struct eb_name **stack, size_t *count,
			     struct eb_error *err)
{
	struct eb_name place;

	if (name->directory <= EB_ROOT_DIRECTORY)
		return 0;

	int r = eb_place_read(ctx, meta, name->directory, &place, err);

	if (r == 0)
		EB_PUSH(*stack, *count, place);
	return r == -ENOENT ? 0 : r;
}

int eb_require_independent(const struct eb_ctx *ctx, struct eb_meta *meta,
			   const struct eb_name *start, const struct eb_name *goal, bool upward,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_map_clear) struct eb_map seen = { 0 };
	EB_AUTO_FREE struct eb_name *stack = NULL;
	size_t count = 0;

	EB_PUSH(stack, count, *start);
	while (count > 0) {
		EB_CLEANUP(eb_edges_clear) struct eb_hold_edges edges = { 0 };
		struct eb_mutation unsent = eb_mutation_new(ctx, meta);
		struct eb_name name = stack[--count];
		struct eb_key key = eb_key_name(&meta->ns->keys, EB_AREA_HOLD, &name);

		if (eb_name_equal(&name, goal) && upward)
			return eb_error_set(err, EB_E_HOLD_CYCLE,
					    "that would be a cycle: a directory goes only after "
					    "what is in it, so neither %s nor %s could ever go; "
					    "name a holder that is a file, or move the secret out",
					    start->text, goal->text);
		if (eb_name_equal(&name, goal))
			return eb_error_advise(err, EB_E_HOLD_CYCLE, EB_REMEDY_FIND_HOLD,
					       "that would be a cycle: %s needs %s already, so "
					       "neither could ever go",
					       start->text, goal->text);
		if (eb_map_has(&seen, eb_span_text(key.text)))
			continue;
		eb_map_put(&seen, eb_span_text(key.text), NULL);

		int r = eb_plan_edges(&unsent, &name, &edges, err);

		eb_txn_clear(&unsent.txn);
		if (r == 0 && upward)
			r = push_directory_of(ctx, meta, &name, &stack, &count, err);
		if (r < 0)
			return r;
		for (size_t i = 0; i < edges.count; i++)
			if (edges.items[i].kind == EB_EDGE_FOR)
				EB_PUSH(stack, count, edges.items[i].other);
	}
	return 0;
}

int eb_plan_hold(struct eb_mutation *mutation, const struct eb_hold_edge *hold,
		 struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_meta *meta = mutation->meta;
	struct eb_key key = eb_key(&meta->ns->keys, EB_AREA_NEW_HOLD);
	const struct eb_name *secret = hold->kind == EB_EDGE_BY ? &hold->name : &hold->other;
	const struct eb_name *holder = hold->kind == EB_EDGE_BY ? &hold->other : &hold->name;
	int r = eb_etcd_get(mutation->ctx, meta->ns->etcd, (struct eb_get){ .key = key.text },
			    &reply, err);

	if (r == 0)
		r = eb_require_independent(mutation->ctx, meta, secret, holder, false, err);
	if (r < 0)
		return r;

	const struct eb_kv *last = eb_reply_kv(reply, 0);

	eb_txn_if_revision(&mutation->txn, key.text, last ? last->mod_revision : 0);
	eb_txn_put(&mutation->txn, key.text, eb_span_text(""), 0);
	eb_edge_write(mutation, hold);
	return 0;
}
