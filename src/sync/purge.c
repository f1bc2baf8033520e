#include "sync/purge.h"

#include <errno.h>
#include <string.h>

#include "store/format/sealed.h"
#include "store/namespace/generations.h"
#include "store/tree/retain.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

#define DELETES_PER_STEP 64

void eb_purges_clear(struct eb_purges *purges)
{
	free(purges->items);
	*purges = (struct eb_purges){ 0 };
}

static uint64_t forgotten_below(const struct eb_sync_source *source)
{
	return source->state == EB_SOURCE_AWAITED ? 0 : source->presence.forgotten_below;
}

static void add_if_due(struct eb_purges *purges, struct eb_past past,
		       const struct eb_sync_source *source)
{
	uint64_t below = forgotten_below(source);

	if (below <= 1 || below == past.purged_below)
		return;
	past.purged_below = below;
	EB_PUSH(purges->items, purges->count, (struct eb_purge){ .past = past });
}

void eb_purges_add_ruled(struct eb_purges *purges, const struct eb_rules *rules, const char *path,
			 const char *context, const struct eb_sync_source *source)
{
	struct eb_past past = { (char *)path, (char *)context, 0 };

	for (size_t i = 0; forgotten_below(source) > 1 && i < rules->past_count; i++)
		if (strcmp(rules->pasts[i].path, path) == 0 &&
		    strcasecmp(rules->pasts[i].context, context) == 0)
			past = rules->pasts[i];
	add_if_due(purges, past, source);
}

static bool is_ruled(const struct eb_rules *rules, const struct eb_past *past)
{
	for (size_t i = 0; i < rules->count; i++)
		if (strcmp(rules->items[i].path, past->path) == 0)
			return eb_rule_reaches(&rules->items[i], past->context);
	return false;
}

void eb_purges_add_past(const struct eb_ctx *ctx, struct eb_store *from, struct eb_purges *purges,
			const struct eb_rules *rules, const char *context)
{
	for (size_t i = 0; i < rules->past_count; i++) {
		EB_CLEANUP(eb_sync_source_clear) struct eb_sync_source source = { 0 };
		const struct eb_past *past = &rules->pasts[i];

		if ((context && strcasecmp(past->context, context) != 0) ||
		    eb_pause_covers(&rules->pause, past->path) || is_ruled(rules, past))
			continue;
		/* A source that cannot be read has not been purged: the past stays for later. */
		if (eb_sync_source_look(ctx, from, past->path, &source, NULL) == 0)
			add_if_due(purges, *past, &source);
	}
}

void eb_sync_contexts(const struct eb_ctx *ctx, struct eb_store *from, const struct eb_rules *rules,
		      struct eb_context_set *set)
{
	EB_CLEANUP(eb_purges_clear) struct eb_purges purges = { 0 };

	eb_rules_contexts(rules, set);
	eb_purges_add_past(ctx, from, &purges, rules, NULL);
	for (size_t i = 0; i < purges.count; i++)
		eb_context_set_add(set, purges.items[i].past.context);
}

static bool is_copy_below(const struct eb_dropping *dropping,
			  const struct eb_generation *generation, uint64_t below)
{
	const struct eb_origin *origin = &generation->origin;

	return origin->path && origin->generation < below &&
	       origin->cluster_id == dropping->from->ns->cluster_id &&
	       strcmp(origin->namespace_name, eb_store_namespace(dropping->from)) == 0 &&
	       strcmp(origin->path, dropping->path) == 0;
}

static void delete_older(struct eb_mutation *mutation, const struct eb_history *history,
			 const struct eb_generation *generation)
{
	eb_txn_delete(&mutation->txn,
		      eb_key_generation(&mutation->ns->keys, history->id, generation->number).text);
}

/* Those that have keys of their own. Needs no put. */
static void plan_older(struct eb_mutation *mutation, const struct eb_dropping *dropping,
		       const struct eb_history *history, uint64_t below)
{
	uint64_t freed = 0;

	for (size_t i = 0, deletes = 0; i < history->count && deletes < DELETES_PER_STEP; i++) {
		const struct eb_generation *generation = &history->generations[i];

		if (!generation->mod_revision || !is_copy_below(dropping, generation, below))
			continue;
		delete_older(mutation, history, generation);
		freed += 1 + generation->added_bytes;
		deletes++;
	}
	if (freed > 0)
		eb_hint_garbage(mutation, freed);
}

/* Those in the name's record, once plan_older() has none left. */
static void plan_record(struct eb_mutation *mutation, const struct eb_dropping *dropping,
			struct eb_name_state *state, uint64_t below)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_history *history = &state->history;
	struct eb_history kept = *history;
	EB_AUTO_FREE struct eb_generation *borrowed =
		eb_alloc(history->count + 1, sizeof(*borrowed));
	size_t in_record = 0;

	kept.generations = borrowed;
	kept.count = 0;
	for (; in_record < history->count && !history->generations[in_record].mod_revision;
	     in_record++)
		if ((in_record == 0 && eb_has_generation(&state->entry)) ||
		    !is_copy_below(dropping, &history->generations[in_record], below))
			borrowed[kept.count++] = history->generations[in_record];
	if (kept.count == in_record)
		return;
	if (kept.count == 0 && in_record < history->count) {
		/* The newest that stays moves into the record. */
		borrowed[kept.count++] = history->generations[in_record];
		eb_txn_if_revision(&mutation->txn,
				   eb_key_generation(keys, history->id, borrowed->number).text,
				   borrowed->mod_revision);
		delete_older(mutation, history, borrowed);
	}
	if (kept.count == 0 && !kept.removed_directory) {
		mutation->removes = true;
		eb_plan_purge(mutation, state);
		return;
	}
	kept.id = kept.count ? kept.id : 0;
	eb_put_history(keys, &mutation->txn, &state->name, &kept);
	eb_hint_garbage(mutation, history->generations[0].added_bytes);
}

/* -ENOENT: no step is left. */
static int plan_step(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_sync_source_clear) struct eb_sync_source source = { 0 };
	struct eb_dropping *dropping = context;

	mutation->fresh = true;

	int r = eb_plan_name(mutation, &dropping->name, &state, err);

	if (r == 0)
		r = eb_require_readable(&state, err);
	if (r == 0 && state.history.count == 0)
		return -ENOENT;
	if (r == 0)
		r = eb_generations_load(mutation->ctx, mutation->ns, 0, &state.history, err);
	if (r == 0 && !dropping->all)
		r = eb_sync_source_look(mutation->ctx, dropping->from, dropping->path, &source,
					err);
	if (r < 0)
		return r;

	uint64_t below = dropping->all ? UINT64_MAX : forgotten_below(&source);

	dropping->current_stays = S_ISREG(state.entry.mode) &&
				  is_copy_below(dropping, &state.entry.generation, below);
	plan_older(mutation, dropping, &state.history, below);
	if (!eb_txn_has_writes(&mutation->txn))
		plan_record(mutation, dropping, &state, below);
	dropping->found |= eb_txn_has_writes(&mutation->txn);
	return eb_txn_has_writes(&mutation->txn) ? 0 : -ENOENT;
}

int eb_purge_copies(const struct eb_ctx *ctx, struct eb_store *target, struct eb_dropping *dropping,
		    struct eb_error *err)
{
	int r = 0;

	if (dropping->dry_run) {
		struct eb_mutation unsent = eb_mutation_new(ctx, target->meta);

		r = plan_step(&unsent, dropping, err);
		eb_txn_clear(&unsent.txn);
	}
	while (r == 0 && !dropping->dry_run)
		r = eb_mutate(ctx, target->meta, plan_step, dropping, NULL, err);
	return r == -ENOENT ? 0 : r;
}

int eb_purge_finish(const struct eb_ctx *ctx, struct eb_store *from, const struct eb_purge *purge,
		    struct eb_error *err)
{
	if (purge->past.purged_below != UINT64_MAX)
		return eb_past_write(ctx, from, &purge->past, err);
	/* A rule keeps it due, since the file could come, be copied and be purged again. */
	return eb_past_delete(ctx, from, &purge->past, err);
}
