#include "store/bundle/publication.h"

#include <errno.h>

#include "base/log.h"
#include "store/bundle/finish.h"
#include "store/format/record_file.h"
#include "store/format/sealed.h"
#include "store/space/admission.h"
#include "store/tree/guard.h"
#include "store/txn/fence.h"

/* Past this, a transaction has no room for the compares of each. */
#define COMPARED_DIRECTORIES_MAX 10
#define STEP_BYTES EB_KIB

static void forget_plan(struct eb_publication *publication)
{
	eb_steps_clear(&publication->steps);
	eb_snapshot_clear(&publication->live);
}

void eb_publication_clear(struct eb_publication *publication)
{
	forget_plan(publication);
	eb_entry_clear(&publication->bundle);
}

static struct eb_name name_in(const struct eb_tree *live, size_t index)
{
	struct eb_name name = { 0 };

	(void)eb_name_make(live->items[live->items[index].parent].directory,
			   live->items[index].name, &name, NULL);
	return name;
}

static int check_locks(struct eb_mutation *mutation, const struct eb_publication *publication,
		       struct eb_error *err)
{
	for (size_t i = 0; i < publication->live.locks.count; i++) {
		const struct eb_lock *lock = &publication->live.locks.items[i];

		if (!eb_is_own_lock(mutation->ns, publication->fence, lock->id))
			return eb_error_wrap(err, eb_locked_error(lock, err), "%s",
					     lock->name.text);
	}
	return 0;
}

static struct eb_key key_of(const struct eb_name *name)
{
	static const struct eb_keyspace relative;

	return eb_key_name(&relative, "", name);
}

/* A holder that goes in the same step does not count. */
static int check_holds(struct eb_mutation *mutation, const struct eb_publication *publication,
		       struct eb_error *err)
{
	EB_CLEANUP(eb_map_clear) struct eb_map going = { 0 };
	EB_CLEANUP(eb_edges_clear) struct eb_hold_edges holders = { 0 };
	const struct eb_snapshot *live = &publication->live;

	for (size_t i = 1; live->edges.count > 0 && i < live->tree.count; i++) {
		struct eb_tree_item *item = &live->tree.items[i];
		const struct eb_tree_item *next = eb_tree_find(publication->wanted, item->path);
		struct eb_name name = name_in(&live->tree, i);

		if (!next || (next->mode & S_IFMT) != (item->mode & S_IFMT))
			eb_map_put(&going, eb_span_text(key_of(&name).text), item->path);
	}
	for (size_t i = 0; i < live->edges.count; i++) {
		struct eb_hold_edge *edge = &live->edges.items[i];
		const char *path = eb_map_get(&going, eb_span_text(key_of(&edge->name).text));
		int r = path ? eb_plan_holders(mutation, &(struct eb_hold_edges){ edge, 1 },
					       &holders, err)
			     : 0;

		for (size_t k = 0; r == 0 && k < holders.count; k++)
			if (!eb_map_has(&going, eb_span_text(key_of(&holders.items[k].other).text)))
				r = eb_held_error(mutation->ctx, mutation->meta, &holders, NULL,
						  err);
		eb_edges_clear(&holders);
		if (r < 0)
			return eb_error_wrap(err, r, "%s", path);
	}
	return 0;
}

static int check_states(struct eb_mutation *mutation, const struct eb_publication *publication,
			struct eb_error *err)
{
	const struct eb_steps *steps = &publication->steps;

	for (size_t i = 0; publication->guards_states && i < steps->count; i++) {
		struct eb_step_items step = steps->items[i];

		if (step.live == EB_NO_ITEM || step.wanted == EB_NO_ITEM ||
		    !S_ISREG(steps->wanted->items[step.wanted].mode))
			continue;

		const struct eb_tree_item *old = &steps->live->items[step.live];
		const struct eb_tree_item *next = &steps->wanted->items[step.wanted];
		struct eb_generation replaced = { .root = old->root, .state = old->state };
		struct eb_generation arriving = { .root = next->root, .state = next->state };
		struct eb_name_state place = { .name = name_in(steps->live, step.live),
					       .revision = publication->live.revision };
		int r = eb_require_whole(mutation, EB_GUARD_STATES,
					 (struct eb_guarded){ &arriving, NULL },
					 (struct eb_guarded){ &replaced, &place }, err);

		if (r < 0)
			return eb_error_wrap(err, r, "%s", old->path);
	}
	return 0;
}

/* A name that has gone since passes. That removal counts as having come after the publication. */
static void keep_snapshot(struct eb_mutation *mutation, const struct eb_publication *publication)
{
	static const char *const areas[] = { EB_AREA_LOCK, EB_AREA_HOLD, EB_AREA_ENTRY };
	const struct eb_keyspace *keys = &mutation->ns->keys;
	const struct eb_snapshot *live = &publication->live;
	struct eb_txn *txn = &mutation->txn;

	for (size_t i = 0; !publication->is_exact && i < EB_COUNT(areas) - 1; i++)
		eb_txn_if_prefix(txn, eb_key(keys, areas[i]).text, EB_MOD_REVISION, EB_LESS,
				 live->revision + 1);
	for (size_t i = 0; publication->is_exact && i < live->tree.count; i++) {
		uint64_t directory = live->tree.items[i].directory;
		struct eb_key place = eb_key_number(keys, EB_AREA_PLACE, directory);

		if (!directory)
			continue;
		eb_txn_if_exists(txn, place.text);
		eb_txn_if(txn, place.text, EB_MOD_REVISION, EB_LESS, live->revision + 1);
		for (size_t k = 0; k < EB_COUNT(areas); k++)
			eb_txn_if_prefix(txn, eb_key_in_directory(keys, areas[k], directory).text,
					 EB_MOD_REVISION, EB_LESS, live->revision + 1);
	}
}

static int read_live(struct eb_mutation *mutation, struct eb_publication *publication,
		     const struct eb_name_state *state, struct eb_error *err)
{
	struct eb_snapshot *ahead = publication->read_ahead;

	if (!S_ISDIR(state->entry.mode))
		return 0;
	if (!ahead || ahead->revision != state->revision)
		return eb_snapshot_read(mutation->ctx, mutation->meta, state, true,
					&publication->live, err);
	publication->live = *ahead;
	*ahead = (struct eb_snapshot){ 0 };
	return 0;
}

int eb_publication_check(struct eb_mutation *mutation, struct eb_publication *publication,
			 const struct eb_name_state *state, struct eb_error *err)
{
	struct eb_snapshot *live = &publication->live;

	forget_plan(publication);

	int r = read_live(mutation, publication, state, err);

	if (r < 0)
		return r == EB_E_COMPACTED ? EB_E_REPLAN : r;
	publication->steps = eb_steps_between(&live->tree, publication->wanted,
					      eb_namespace_has_damage(mutation->ns));
	publication->has_holds = live->edges.count > 0;
	publication->is_exact = live->directories <= COMPARED_DIRECTORIES_MAX;
	publication->in_steps |=
		!publication->is_exact || publication->steps.count > EB_STEPS_AT_ONCE_MAX;

	/* A new directory may get the id of the one that is being emptied. */
	if (state->publication.revision &&
	    (live->unsettled || publication->in_steps || !live->tree.count)) {
		r = eb_publication_settle(mutation->ctx, mutation->meta, err);
		return r < 0 ? r : EB_E_REPLAN;
	}
	if (publication->steps.count > 0)
		r = check_locks(mutation, publication, err);
	if (r == 0)
		r = check_holds(mutation, publication, err);
	if (r == 0)
		r = check_states(mutation, publication, err);
	keep_snapshot(mutation, publication);
	return r;
}

static int plan_key(struct eb_mutation *mutation, const struct eb_publication *publication,
		    struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf record = { 0 };
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_key key = eb_key(keys, EB_AREA_PUBLICATION);

	eb_entry_encode(&publication->bundle, &record);
	eb_txn_if_revision(&mutation->txn, key.text, 0);
	eb_value_put(keys, &mutation->txn, key.text, eb_buf_span(&record), 0);
	mutation->touches_settings = true; /* P3 */

	/* Once it has begun, it must not run out of space. */
	return eb_space_admit_records(mutation->ctx, mutation->meta->space,
				      publication->steps.count * STEP_BYTES, EB_PRIORITY_CHANGE,
				      err);
}

int eb_publication_plan(struct eb_mutation *mutation, struct eb_publication *publication,
			const struct eb_entry *bundle, uint64_t *freed, struct eb_error *err)
{
	struct eb_steps *steps = &publication->steps;
	EB_CLEANUP(eb_steps_plan_clear)
	struct eb_steps_plan plan = { .mutation = mutation, .steps = steps };
	int r = 0;

	eb_entry_clear(&publication->bundle);
	eb_entry_copy(&publication->bundle, bundle);
	eb_pairs_clear(&publication->bundle.xattrs);
	if (publication->wanted->count == 0)
		eb_generation_clear(&publication->bundle.generation);
	steps->bundle = &publication->bundle;
	steps->directories[0] = bundle->directory;
	if (publication->in_steps)
		return plan_key(mutation, publication, err);
	for (size_t next = 0; r == 0 && next < steps->count;) {
		if (eb_is_nearly_full(&mutation->txn)) {
			publication->in_steps = true;
			return EB_E_REPLAN;
		}
		r = eb_plan_steps(&plan, &next, eb_wave_end(steps, next), err);
	}
	*freed += plan.freed;
	return r;
}

void eb_publication_complete(const struct eb_ctx *ctx, struct eb_meta *meta,
			     struct eb_publication *publication, int64_t revision)
{
	struct eb_error why = { 0 };

	if (!publication->in_steps || !publication->steps.bundle)
		return;

	int r = publication->is_exact
			? eb_finish_steps(ctx, meta, &publication->steps, revision, &why)
			: eb_finish_tree(ctx, meta, &publication->bundle, publication->wanted,
					 revision, &why);

	if (r < 0)
		eb_log(EB_LOG_WARNING,
		       "the change is made, but the next reader has to finish applying it: %s",
		       eb_error_message(&why).text);
}
