/* hold.c - add, end and list holds. hold_edges.h argues why this is safe. */
#include "store/hold/hold.h"

#include <errno.h>
#include <sys/stat.h>

#include "store/hold/cycle.h"
#include "store/hold/reconcile.h"
#include "store/txn/name_cache.h"

#define TIES_PER_PAGE 1024

static int plan_party(struct eb_mutation *plan, const struct eb_name *name, bool is_holder,
		      struct eb_slot *slot, struct eb_error *err)
{
	int r = eb_plan_slot(plan, name, slot, err);

	if (r == 0)
		r = eb_slot_require_entry(slot, err);
	if (r < 0)
		return eb_error_wrap(err, r, "%s", name->text);
	if (S_ISREG(slot->entry.mode) || (is_holder && S_ISDIR(slot->entry.mode)))
		return 0;
	return eb_error_set(err, -EINVAL, "%s is not a regular file; %s", name->text,
			    is_holder ? "a holder is a file or a directory"
				      : "only files can be held");
}

static int plan_addition(struct eb_mutation *plan, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_slot_clear) struct eb_slot secret = { 0 };
	EB_CLEANUP(eb_slot_clear) struct eb_slot holder = { 0 };
	EB_CLEANUP(eb_ties_clear) struct eb_ties ties = { 0 };
	const struct eb_tie *hold = context;
	int r = plan_party(plan, &hold->name, false, &secret, err);

	if (r == 0)
		r = plan_party(plan, &hold->other, true, &holder, err);
	if (r == 0)
		r = eb_slot_ties(plan, &secret, &ties, err);
	if (r < 0 || eb_ties_find(&ties, EB_TIE_BY, &hold->other))
		return r;
	if (eb_ties_find(&ties, EB_TIE_PENDING, NULL))
		return eb_error_advise(err, EB_E_CONFLICT, EB_REMEDY_KEEP_FILE,
				       "the deletion of %s is pending, so it takes no new hold",
				       hold->name.text);
	r = eb_plan_hold(plan, hold, err);
	/* Only a new hold is refused for this: one that a rename brings there still protects. */
	return r < 0 ? r
		     : eb_require_independent(plan->ctx, plan->meta, &hold->name, &hold->other,
					      true, err);
}

int eb_hold_add(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		const struct eb_name *holder, struct eb_error *err)
{
	struct eb_tie hold = eb_tie_new(EB_TIE_BY, secret, holder);

	if (secret->directory == 0 || holder->directory == 0)
		return eb_error_set(err, -EINVAL,
				    "the top directory is never removed; name a file in it");
	if (eb_name_equal(secret, holder))
		return eb_error_set(err, -EINVAL,
				    "a file cannot hold itself: that would be a cycle");
	return eb_mutate(ctx, meta, plan_addition, &hold, NULL, err);
}

static int plan_cut(struct eb_mutation *plan, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_ties_clear) struct eb_ties ties = { 0 };
	EB_CLEANUP(eb_ties_clear) struct eb_ties holders = { 0 };
	const struct eb_tie *wanted = context;
	bool is_hold = wanted->kind == EB_TIE_BY;
	int r = eb_plan_ties(plan, &wanted->name, &ties, err);

	if (r == 0 && is_hold)
		r = eb_plan_holders(plan, &ties, &holders, err);
	if (r < 0)
		return r;

	const struct eb_tie *tie =
		eb_ties_find(is_hold ? &holders : &ties, wanted->kind, &wanted->other);

	if (!tie)
		return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_HOLD, "%s",
				       is_hold ? "there is no such hold"
					       : "no deletion is pending");
	eb_tie_cut(plan, tie);
	return 0;
}

int eb_hold_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		   const struct eb_name *holder, struct eb_error *err)
{
	struct eb_tie hold = eb_tie_new(EB_TIE_BY, secret, holder);
	int r = eb_mutate(ctx, meta, plan_cut, &hold, NULL, err);

	/* The hold may have yet to follow a renamed holder. */
	if (r == -ENOENT) {
		eb_holds_settle_around(ctx, meta, holder);
		r = eb_mutate(ctx, meta, plan_cut, &hold, NULL, err);
	}
	if (r == 0)
		eb_holds_settle_around(ctx, meta, secret);
	return r;
}

int eb_hold_keep(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *secret,
		 struct eb_error *err)
{
	struct eb_tie mark = eb_tie_new(EB_TIE_PENDING, secret, NULL);

	return eb_mutate(ctx, meta, plan_cut, &mark, NULL, err);
}

int eb_holds_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  struct eb_holds *holds, struct eb_error *err)
{
	EB_CLEANUP(eb_ties_clear) struct eb_ties ties = { 0 };
	EB_CLEANUP(eb_ties_clear) struct eb_ties holders = { 0 };
	struct eb_mutation unsent = eb_mutation_new(ctx, meta);
	int r = eb_plan_ties(&unsent, name, &ties, err);

	if (r == 0)
		r = eb_plan_holders(&unsent, &ties, &holders, err);
	eb_txn_clear(&unsent.txn);
	*holds = (struct eb_holds){ 0 };
	if (r < 0)
		return r;
	for (size_t i = 0; i < holders.count; i++)
		EB_PUSH(holds->holders, holds->holder_count,
			(struct eb_hold){ holders.items[i].other, holders.items[i].made });
	for (size_t i = 0; i < ties.count; i++) {
		const struct eb_tie *tie = &ties.items[i];

		if (tie->kind == EB_TIE_FOR)
			EB_PUSH(holds->needs, holds->need_count,
				(struct eb_hold){ tie->other, tie->made });
		if (tie->kind == EB_TIE_PENDING) {
			holds->pending = true;
			holds->purge = tie->purge;
			holds->marked = tie->made;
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
	struct eb_tie tie;

	(void)err;
	if (!eb_tie_open(listing->meta, kv, &tie) ||
	    (tie.kind != EB_TIE_BY && tie.kind != EB_TIE_PENDING))
		return 0;
	if (listing->count == 0 || !eb_name_equal(&listing->names[listing->count - 1], &tie.name))
		EB_PUSH(listing->names, listing->count, tie.name);
	return 0;
}

int eb_holds_list(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_name **names,
		  size_t *count, struct eb_error *err)
{
	struct listing listing = { .meta = meta };
	int64_t revision = 0;
	int r = eb_etcd_scan(ctx, meta->ns->etcd, eb_key(&meta->ns->keys, EB_AREA_TIE).text,
			     TIES_PER_PAGE, &revision, list_secret, &listing, err);

	*names = listing.names;
	*count = listing.count;
	return r;
}
