#include "store/hold/reconcile.h"

#include <errno.h>

#include "base/log.h"
#include "base/map.h"
#include "store/hold/cycle.h"
#include "store/tree/path.h"
#include "store/tree/presence.h"
#include "store/tree/unlink.h"
#include "store/txn/name_cache.h"

#define TIES_PER_PAGE 1024
#define CUTS_PER_STEP 40
#define LOCK_POLL_MS 1000

struct visit {
	struct eb_name name;
	bool spread; /* to the names that are tied to it */
};

struct settling {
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

static void settling_clear(struct settling *settling)
{
	free(settling->stack);
	eb_map_clear(&settling->spread);
}

static void push(struct settling *settling, const struct eb_name *name, bool spread)
{
	EB_PUSH(settling->stack, settling->count, (struct visit){ *name, spread });
}

static void spread_once(struct settling *settling, const struct eb_ties *ties)
{
	struct eb_key key = eb_key_name(&settling->meta->ns->keys, "", &settling->current.name);

	if (!settling->current.spread || eb_map_has(&settling->spread, eb_span_text(key.text)))
		return;
	eb_map_put(&settling->spread, eb_span_text(key.text), NULL);
	for (size_t i = 0; i < ties->count; i++) {
		const struct eb_tie *tie = &ties->items[i];

		if (tie->kind == EB_TIE_BY || tie->kind == EB_TIE_CAME)
			push(settling, &tie->other, tie->kind == EB_TIE_CAME);
	}
}

static void cut(struct settling *settling, struct eb_mutation *plan, const struct eb_tie *tie)
{
	eb_tie_cut(plan, tie);
	if (tie->kind != EB_TIE_PENDING)
		push(settling, &tie->other, false);
}

/* Moves a hold, or a pending deletion, to the name that its file has now. */
static int follow(struct settling *settling, struct eb_mutation *plan, const struct eb_tie *tie,
		  const struct eb_name *to, struct eb_error *err)
{
	struct eb_tie moved = *tie;
	int r = 0;

	moved.name = *to;
	if (tie->kind == EB_TIE_PENDING)
		eb_tie_write(plan, &moved);
	else
		r = eb_plan_hold(plan, &moved, err);
	if (r == EB_E_HOLD_CYCLE)
		eb_log(EB_LOG_WARNING,
		       "%s was renamed to %s; its hold with %s would be a cycle there, and ends",
		       tie->name.text, to->text, tie->other.text);
	else if (r < 0)
		return r;
	cut(settling, plan, tie);
	push(settling, to, false);
	return 0;
}

static int plan_absence(struct settling *settling, struct eb_mutation *plan,
			const struct eb_ties *ties, const struct eb_tie *departure,
			struct eb_error *err)
{
	size_t cuts = 0;

	for (size_t i = 0; i < ties->count && cuts < CUTS_PER_STEP; i++) {
		const struct eb_tie *tie = &ties->items[i];

		if (tie->kind == EB_TIE_WENT || tie->kind == EB_TIE_CAME)
			continue;
		if (departure)
			return follow(settling, plan, tie, &departure->other, err);
		cut(settling, plan, tie);
		cuts++;
	}
	/* The holds of an earlier name have yet to pass this way. */
	if (departure && !eb_ties_find(ties, EB_TIE_CAME, NULL))
		cut(settling, plan, departure);
	return eb_txn_has_writes(&plan->txn) ? 0 : -ENOENT;
}

static int64_t awaited_ms(const struct eb_slot *slot, const struct eb_tie *departure)
{
	if (departure)
		return eb_slot_awaited_ms(slot, departure->for_good ? 0 : departure->made.time_ns);
	return eb_slot_awaited_ms(slot, slot->history.may_return ? slot->history.removed_ns : 0);
}

/* -ENOENT: no step is left. */
static int plan_step(struct eb_mutation *plan, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_slot_clear) struct eb_slot slot = { 0 };
	EB_CLEANUP(eb_ties_clear) struct eb_ties ties = { 0 };
	struct settling *settling = context;

	plan->fresh = true;

	int r = eb_plan_slot(plan, &settling->current.name, &slot, err);

	if (r == 0)
		r = eb_slot_ties(plan, &slot, &ties, err);
	if (r < 0)
		return r;
	spread_once(settling, &ties);
	settling->pending = slot.entry_revision && eb_ties_find(&ties, EB_TIE_PENDING, NULL);

	const struct eb_tie *departure = eb_ties_departure(&ties, &slot);

	for (size_t i = 0; i < ties.count; i++) {
		if (ties.items[i].kind == EB_TIE_WENT && &ties.items[i] != departure) {
			cut(settling, plan, &ties.items[i]);
			return 0;
		}
	}
	if (slot.entry_revision || ties.count == 0)
		return -ENOENT;

	int64_t wait_ms = awaited_ms(&slot, departure);

	settling->wait_ms = eb_sooner_wait(settling->wait_ms, wait_ms);
	return wait_ms ? -ENOENT : plan_absence(settling, plan, &ties, departure, err);
}

static int complete_deletion(struct settling *settling, struct eb_error *err)
{
	const struct eb_name *name = &settling->current.name;
	EB_AUTO_FREE char *path = NULL;
	struct eb_unlink removal = { .name = name, .flags = EB_REMOVE_FILE, .if_pending = true };
	int r = eb_unlink(settling->ctx, settling->meta, &removal, NULL, err);

	if (r == EB_E_LOCKED)
		settling->wait_ms = eb_sooner_wait(settling->wait_ms, LOCK_POLL_MS);
	if (r == EB_E_LOCKED || r == EB_E_HELD || r == -ENOENT)
		return 0;
	if (r < 0)
		return eb_error_wrap(err, r, "the pending deletion of %s", name->text);
	push(settling, name, true);
	eb_path_of(settling->ctx, settling->meta, name, &path, NULL);
	eb_log(EB_LOG_INFO, "removed %s from namespace %s: nothing holds it any more",
	       path ? path : name->text, settling->meta->ns->config.namespace_name);
	return 0;
}

/* One name's damage, or lack of space, keeps no other waiting. */
static int settle(struct settling *settling, struct eb_error *err)
{
	int failure = 0;

	while (settling->count > 0) {
		struct eb_error why = { 0 };
		int r = 0;

		settling->current = settling->stack[--settling->count];
		while (r == 0)
			r = eb_mutate(settling->ctx, settling->meta, plan_step, settling, NULL,
				      &why);
		if (r == -ENOENT)
			r = settling->pending ? complete_deletion(settling, &why) : 0;
		if (r < 0)
			failure = eb_error_copy(err, r, &why);
		if (r < 0 && r != EB_E_CORRUPT && r != EB_E_TOO_NEW && r != -ENOSPC)
			break;
	}
	return failure;
}

void eb_holds_settle_around(const struct eb_ctx *ctx, struct eb_meta *meta,
			    const struct eb_name *name)
{
	EB_CLEANUP(settling_clear) struct settling settling = { .ctx = ctx, .meta = meta };
	struct eb_error err = { 0 };

	push(&settling, name, true);
	if (settle(&settling, &err) == 0)
		return;
	err.remedy = EB_REMEDY_RECONCILE_HOLDS;
	eb_log(EB_LOG_WARNING, "%s", eb_error_message(&err).text);
}

/* Names that have only holds need a step only if they are empty, which is checked in batches. */
struct census {
	struct settling *settling;
	struct eb_name *plain;
	size_t count;
};

static int count_tie(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct census *census = context;
	struct eb_tie tie;

	(void)err;
	if (!eb_tie_open(census->settling->meta, kv, &tie))
		return 0;
	if (tie.kind == EB_TIE_WENT || tie.kind == EB_TIE_PENDING)
		push(census->settling, &tie.name, false);
	else if (census->count == 0 || !eb_name_equal(&census->plain[census->count - 1], &tie.name))
		EB_PUSH(census->plain, census->count, tie.name);
	return 0;
}

static int push_empty(struct settling *settling, const struct eb_name *names, size_t count,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_meta *meta = settling->meta;

	for (size_t i = 0; i < count; i++) {
		struct eb_key key = eb_key_name(&meta->ns->keys, EB_AREA_ENTRY, &names[i]);

		eb_txn_get(&txn, (struct eb_get){ .key = key.text, .count_only = true });
	}

	int r = eb_etcd_txn(settling->ctx, meta->ns->etcd, &txn, &reply, err);

	for (size_t i = 0; r == 0 && i < count; i++)
		if (reply->results[i].count == 0)
			push(settling, &names[i], false);
	return r;
}

int eb_holds_settle(const struct eb_ctx *ctx, struct eb_meta *meta, int64_t *wait_ms,
		    struct eb_error *err)
{
	EB_CLEANUP(settling_clear) struct settling settling = { .ctx = ctx, .meta = meta };
	struct census census = { .settling = &settling };
	int64_t revision = 0;
	int r = eb_etcd_scan(ctx, meta->ns->etcd, eb_key(&meta->ns->keys, EB_AREA_TIE).text,
			     TIES_PER_PAGE, &revision, count_tie, &census, err);

	for (size_t at = 0; r == 0 && at < census.count; at += EB_TXN_MAX_OPS)
		r = push_empty(&settling, &census.plain[at],
			       EB_MIN(census.count - at, EB_TXN_MAX_OPS), err);
	free(census.plain);
	if (r == 0)
		r = settle(&settling, err);
	*wait_ms = settling.wait_ms;
	return r;
}
