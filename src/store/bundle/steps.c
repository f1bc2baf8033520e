#include "store/bundle/steps.h"

#include "base/system.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/tree/create.h"
#include "store/tree/hold_edges.h"
#include "store/tree/publish.h"
#include "store/tree/run.h"
#include "store/tree/unlink.h"

#define SPARE_OPS 24
#define SPARE_BYTES (384 * EB_KIB)

static bool has_content(const struct eb_steps *steps, const struct eb_tree_item *live,
			const struct eb_tree_item *wanted)
{
	return eb_same_content(live, wanted) && (!steps->repairs || !S_ISREG(live->mode) ||
						 eb_same_chunks(&live->root, &wanted->root));
}

static bool matches(const struct eb_steps *steps, const struct eb_tree_item *live,
		    const struct eb_tree_item *wanted)
{
	return live->mode == wanted->mode && has_content(steps, live, wanted);
}

struct eb_steps eb_steps_between(const struct eb_tree *live, const struct eb_tree *wanted,
				 bool repairs)
{
	struct eb_steps steps = { .live = live, .wanted = wanted, .repairs = repairs };

	steps.directories = eb_alloc(wanted->count + 1, sizeof(*steps.directories));
	for (size_t i = live->count; i-- > 1;)
		if (!eb_tree_find(wanted, live->items[i].path))
			EB_PUSH(steps.items, steps.count, (struct eb_step_items){ i, EB_NO_ITEM });
	for (size_t i = 0; i < wanted->count; i++) {
		size_t old = eb_tree_index(live, wanted->items[i].path);

		steps.directories[i] = old == EB_NO_ITEM ? 0 : live->items[old].directory;
		if (i > 0 &&
		    (old == EB_NO_ITEM || !matches(&steps, &live->items[old], &wanted->items[i])))
			EB_PUSH(steps.items, steps.count, (struct eb_step_items){ old, i });
	}
	return steps;
}

void eb_steps_clear(struct eb_steps *steps)
{
	free(steps->items);
	free(steps->directories);
	*steps = (struct eb_steps){ 0 };
}

static bool removes(const struct eb_steps *steps, size_t index)
{
	return steps->items[index].wanted == EB_NO_ITEM;
}

static const struct eb_tree_item *item_of(const struct eb_steps *steps, size_t index)
{
	return removes(steps, index) ? &steps->live->items[steps->items[index].live]
				     : &steps->wanted->items[steps->items[index].wanted];
}

/* A directory goes only after what is in it, and is filled only once it has an id. */
static bool must_wait(const struct eb_steps *steps, size_t index, size_t first)
{
	struct eb_step_items step = steps->items[index];
	const struct eb_tree_item *item = item_of(steps, index);
	bool ends_directory = step.live != EB_NO_ITEM &&
			      S_ISDIR(steps->live->items[step.live].mode) &&
			      (removes(steps, index) || !S_ISDIR(item->mode));

	if (ends_directory && removes(steps, first) && item_of(steps, first)->depth > item->depth)
		return true;
	return !removes(steps, index) && steps->directories[item->parent] == 0;
}

size_t eb_wave_end(const struct eb_steps *steps, size_t first)
{
	size_t end = first + 1;

	while (end < steps->count && !must_wait(steps, end, first))
		end++;
	return end;
}

static struct eb_name name_of(const struct eb_steps *steps, size_t index)
{
	const struct eb_tree_item *item = item_of(steps, index);
	struct eb_name name = { 0 };

	(void)eb_name_make(removes(steps, index) ? steps->live->items[item->parent].directory
						 : steps->directories[item->parent],
			   item->name, &name, NULL);
	return name;
}

static bool parent_stays(const struct eb_steps *steps, size_t index)
{
	if (!removes(steps, index))
		return true;

	const struct eb_tree_item *parent =
		eb_tree_find(steps->wanted, steps->live->items[item_of(steps, index)->parent].path);

	return parent && S_ISDIR(parent->mode);
}

static const char *author_of(const struct eb_entry *bundle)
{
	return bundle->generation.author[0] ? bundle->generation.author : NULL;
}

/* A synced file in a bundle leaves no history, since no purge of its source would find that. */
static void forget_copy(struct eb_steps_plan *plan, struct eb_name_state *state, bool is_replaced)
{
	struct eb_history *history = &state->history;

	if (!S_ISREG(state->entry.mode) || !state->entry.generation.origin.path ||
	    history->count != 1 || history->tag_count > 0 || (history->id && !is_replaced))
		return;
	plan->freed += 1 + state->entry.generation.root.size;
	state->last_number.value = EB_MAX(state->last_number.value, history->generations[0].number);
	eb_history_drop(history, 0);
	eb_entry_clear(&state->entry);
}

/* Leaves the state as that of an empty name. */
static void vacate(struct eb_steps_plan *plan, struct eb_name_state *state)
{
	struct eb_mutation *mutation = plan->mutation;

	forget_copy(plan, state, false);
	eb_history_vacate(&state->history, &state->entry, eb_wall_ns());
	state->history.may_return = false;
	if (eb_has_generation(&state->entry))
		eb_history_note(&state->history, EB_HISTORY_REMOVED,
				author_of(plan->steps->bundle));
	if (S_ISDIR(state->entry.mode))
		eb_plan_forget_directory(mutation, state->entry.directory);
	eb_txn_delete(&mutation->txn,
		      eb_key_name(&mutation->ns->keys, EB_AREA_NAME_NOTE, &state->name).text);
	eb_entry_clear(&state->entry);
}

static int plan_file(struct eb_steps_plan *plan, struct eb_name_state *state,
		     const struct eb_tree_item *item, struct eb_entry *entry, struct eb_error *err)
{
	const struct eb_entry *bundle = plan->steps->bundle;
	const struct eb_generation *published = &bundle->generation;
	struct eb_generation content = { .root = item->root, .state = item->state };
	struct eb_save save = {
		.fence = { .author = author_of(bundle), .operation = published->run.operation },
		.message = published->message,
		.origin = &published->origin,
	};

	forget_copy(plan, state, true);
	state->history.bundle = bundle->directory;
	return eb_plan_next_generation(plan->mutation, state, &save, &content, entry, &plan->freed,
				       err);
}

static int plan_arrival(struct eb_steps_plan *plan, struct eb_name_state *state, size_t wanted,
			struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	const struct eb_tree_item *item = &plan->steps->wanted->items[wanted];
	struct eb_tree_item present = eb_tree_item_of(&state->entry);
	struct eb_mutation *mutation = plan->mutation;

	if (state->entry.mode) {
		eb_entry_copy(&entry, &state->entry);
	} else {
		entry = eb_entry_new(item->mode & S_IFMT);
		entry.uid = plan->steps->bundle->uid;
		entry.gid = plan->steps->bundle->gid;
		entry.target = eb_strdup(item->target);
		entry.directory = S_ISDIR(item->mode) ? eb_plan_directory(mutation, state) : 0;
	}
	entry.mode = item->mode;
	entry.ctime_ns = eb_wall_ns();
	plan->steps->directories[wanted] = entry.directory;
	if (S_ISREG(item->mode) && !has_content(plan->steps, &present, item))
		return plan_file(plan, state, item, &entry, err);
	eb_put_entry(&mutation->ns->keys, &mutation->txn, &state->name, &entry);
	if (!state->entry.mode)
		eb_put_history(&mutation->ns->keys, &mutation->txn, &state->name, &state->history);
	return 0;
}

/* A file or a directory is changed where it is, and keeps its inode. */
static bool is_kept(const struct eb_tree_item *present, const struct eb_tree_item *wanted)
{
	return wanted &&
	       (S_ISREG(wanted->mode) ? S_ISREG(present->mode) : eb_same_content(present, wanted));
}

static int plan_step(struct eb_steps_plan *plan, size_t index, struct eb_name_state *state,
		     struct eb_error *err)
{
	const struct eb_steps *steps = plan->steps;
	const struct eb_tree_item *wanted = removes(steps, index) ? NULL : item_of(steps, index);
	struct eb_tree_item present = eb_tree_item_of(&state->entry);
	struct eb_mutation *mutation = plan->mutation;
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_span parent = eb_span_of(&state->name.directory, sizeof(state->name.directory));

	if (wanted ? matches(steps, &present, wanted) : !state->entry_revision) {
		if (wanted)
			steps->directories[steps->items[index].wanted] = present.directory;
		return 0;
	}
	eb_keep_name(mutation, state);
	if (!is_kept(&present, wanted)) {
		if (state->entry_revision)
			vacate(plan, state);
		if (parent_stays(steps, index) && !eb_map_put(&plan->touched, parent, plan))
			eb_put_touched(keys, &mutation->txn, state->name.directory);
	}
	if (wanted)
		return plan_arrival(plan, state, steps->items[index].wanted, err);
	eb_plan_end_pending(mutation, state);
	eb_txn_delete(&mutation->txn, eb_key_name(keys, EB_AREA_ENTRY, &state->name).text);
	eb_put_history(keys, &mutation->txn, &state->name, &state->history);
	return 0;
}

bool eb_is_nearly_full(const struct eb_txn *txn)
{
	return eb_txn_ops(txn) + SPARE_OPS > EB_TXN_MAX_OPS ||
	       eb_txn_bytes(txn) + SPARE_BYTES > EB_TXN_MAX_BYTES;
}

int eb_plan_steps(struct eb_steps_plan *plan, size_t *next, size_t end, struct eb_error *err)
{
	EB_AUTO_FREE struct eb_name_state *states = eb_alloc(EB_STATES_PER_READ, sizeof(*states));
	struct eb_mutation *mutation = plan->mutation;
	struct eb_name names[EB_STATES_PER_READ];
	size_t count = EB_MIN(end - *next, EB_STATES_PER_READ);

	for (size_t i = 0; i < count; i++)
		names[i] = name_of(plan->steps, *next + i);

	int r = eb_name_states_read(mutation->ctx, mutation->meta, names, count, states, err);

	plan->publication = states[0].publication;
	for (size_t i = 0; r == 0 && i < count && !eb_is_nearly_full(&mutation->txn); i++)
		r = plan_step(plan, (*next)++, &states[i], err);
	for (size_t i = 0; i < count; i++)
		eb_name_state_clear(&states[i]);
	return r;
}

void eb_steps_plan_clear(struct eb_steps_plan *plan)
{
	eb_map_clear(&plan->touched);
}
