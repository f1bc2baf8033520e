#include "store/tree/purge_generation.h"

#include <errno.h>
#include <inttypes.h>

#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/format/tags.h"
#include "store/txn/fence.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

struct purge {
	const struct eb_name *name;
	uint64_t number;
};

static int require_droppable(const struct eb_history *history,
			     const struct eb_generation *generation, struct eb_error *err)
{
	if (generation->number >= history->generations[0].number)
		return eb_error_set(err, -EBUSY,
				    "generation %" PRIu64
				    " is its newest; save or roll back first, or purge all of it",
				    generation->number);
	if (eb_is_tagged(history, generation))
		return eb_error_advise(err, -EBUSY, EB_REMEDY_FIND_TAG,
				       "generation %" PRIu64 " has a tag, which must go first",
				       generation->number);
	return 0;
}

static int plan_purge(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_generation_clear) struct eb_generation generation = { 0 };
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_history *history = &state.history;
	const struct purge *purge = context;
	int r = eb_plan_name(mutation, purge->name, &state, err);

	if (r == 0)
		r = eb_require_fence(mutation, &state, NULL, &(struct eb_lock_fence){ 0 }, err);
	if (r == 0)
		r = eb_require_history(&state, err);
	if (r == 0)
		r = eb_find_generation(mutation->ctx, mutation->meta, &state, purge->number,
				       &generation, &(int64_t){ 0 }, err);
	if (r == 0)
		r = require_droppable(history, &generation, err);
	if (r != 0)
		return r;

	/* A record of format 1 holds its older generations itself. */
	const struct eb_generation *listed = eb_history_find(history, purge->number);

	if (listed) {
		eb_history_drop(history, (size_t)(listed - history->generations));
		eb_put_history(keys, &mutation->txn, purge->name, history);
	} else {
		eb_keep_generation(mutation, &state, &generation);
		eb_txn_delete(&mutation->txn,
			      eb_key_generation(keys, history->id, generation.number).text);
	}
	eb_hint_garbage(mutation, 1 + generation.added_bytes);
	return 0;
}

int eb_purge_generation(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
			uint64_t number, struct eb_error *err)
{
	return eb_mutate(ctx, meta, plan_purge, &(struct purge){ name, number }, NULL, err);
}
