#include "store/tree/inherit.h"

#include <string.h>

#include "base/log.h"
#include "base/map.h"
#include "base/system.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/tree/retain.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

#define NAMES_PER_PAGE 128

struct pair {
	uint64_t predecessor;
	uint64_t heir;
};

struct inheriting {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	bool exchange;
	struct pair *waiting;
	size_t waiting_count;
	struct eb_map entered; /* a set of directories; no two pairs may share one */

	struct pair pair;    /* being read */
	struct eb_map texts; /* a set of the names in either directory */
	const char *text;
	struct pair inside; /* the directories that have that name, or had it */
};

static void enqueue(struct inheriting *inheriting, struct pair pair)
{
	const uint64_t directories[] = { pair.predecessor, pair.heir };

	for (size_t i = 0; i < EB_COUNT(directories); i++) {
		struct eb_span key = eb_span_of(&directories[i], sizeof(directories[i]));

		if (directories[i] == 0 || eb_map_has(&inheriting->entered, key))
			return;
		eb_map_put(&inheriting->entered, key, NULL);
	}
	EB_PUSH(inheriting->waiting, inheriting->waiting_count, pair);
}

static uint64_t directory_of(const struct eb_name_state *state)
{
	return state->entry.directory ? state->entry.directory : state->history.removed_directory;
}

/* Removed directories stay where they are, since the pair inside deals with those. */
static void swap_histories(struct eb_name_state *a, struct eb_name_state *b, int64_t now_ns)
{
	struct eb_name_state *const states[] = { a, b };
	const struct eb_history histories[] = { a->history, b->history };
	const uint64_t numbers[] = { a->last_number.value, b->last_number.value };

	for (size_t i = 0; i < EB_COUNT(states); i++) {
		states[i]->history = histories[1 - i];
		states[i]->history.removed_directory = histories[i].removed_directory;
		if (states[i]->history.removed_ns == 0)
			states[i]->history.removed_ns = now_ns;
		states[i]->last_number.value = numbers[1 - i];
	}
}

/* Puts the state's file, if it has one, on top of the history that it has been given. */
static int plan_name(struct eb_mutation *mutation, struct eb_name_state *state, uint64_t *freed,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = state->entry;
	const struct eb_keyspace *keys = &mutation->ns->keys;
	int r = 0;

	state->entry = (struct eb_entry){ 0 };
	if (eb_has_generation(&entry)) {
		state->history.may_return = true; /* so that an unchanged file counts once */
		entry.generation.series = 0;
		entry.generation.run = (struct eb_run){ 0 };
		entry.generation.time_ns = eb_wall_ns();
		r = eb_plan_generation(mutation, state, &entry.generation, freed, err);
		eb_put_entry(keys, &mutation->txn, &state->name, &entry);
	} else if (state->last_number.value) {
		eb_put_last(keys, &mutation->txn, EB_AREA_LAST_NUMBER, &state->name,
			    state->last_number);
	}
	eb_put_history(keys, &mutation->txn, &state->name, &state->history);
	return r;
}

static int read_state(struct eb_mutation *mutation, uint64_t directory, const char *text,
		      struct eb_name_state *state, struct eb_error *err)
{
	struct eb_name name;
	int r = eb_name_make(directory, text, &name, err);

	if (r == 0)
		r = eb_plan_name(mutation, &name, state, err);
	return r < 0 ? r : eb_require_readable(state, err);
}

static int plan_pair(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state old = { 0 };
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state heir = { 0 };
	struct inheriting *inheriting = context;
	int64_t now_ns = eb_wall_ns();
	uint64_t freed = 0;
	int r = read_state(mutation, inheriting->pair.predecessor, inheriting->text, &old, err);

	if (r == 0)
		r = read_state(mutation, inheriting->pair.heir, inheriting->text, &heir, err);
	if (r < 0)
		return r;
	inheriting->inside = (struct pair){ directory_of(&old), directory_of(&heir) };

	bool heir_has_own = heir.history.id || heir.history.tag_count ||
			    heir.history.count > (eb_has_generation(&heir.entry) ? 1 : 0);
	bool old_was_used = old.history.count > 0 || old.last_number.value > 0;

	if (inheriting->exchange ? !old_was_used && heir.history.count == 0
				 : !old_was_used || heir_has_own)
		return 0;
	eb_history_end_generation(&old.history, &old.entry, now_ns);
	eb_history_end_generation(&heir.history, &heir.entry, now_ns);
	if (!inheriting->exchange && heir.history.count > 0)
		eb_history_drop(&heir.history, 0);
	swap_histories(&old, &heir, now_ns);
	/* What was only moved aside keeps its number. */
	if (!inheriting->exchange && old.entry.generation.number > 0)
		old.last_number.value = old.entry.generation.number - 1;
	r = plan_name(mutation, &heir, &freed, err);
	if (r == 0)
		r = plan_name(mutation, &old, &freed, err);
	if (freed > 0)
		eb_hint_garbage(mutation, freed);
	return r < 0 ? r : eb_plan_admit(mutation, err);
}

static int note_name(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct inheriting *inheriting = context;

	(void)err;
	eb_map_put(&inheriting->texts, eb_span_text(strrchr(kv->key, '/') + 1), NULL);
	return 0;
}

static int note_names(struct inheriting *inheriting, const char *area, uint64_t directory,
		      struct eb_error *err)
{
	struct eb_namespace *ns = inheriting->meta->ns;
	int64_t revision = 0;

	return eb_etcd_scan(inheriting->ctx, ns->etcd,
			    eb_key_in_directory(&ns->keys, area, directory).text, NAMES_PER_PAGE,
			    &revision, note_name, inheriting, err);
}

static int inherit_directory(struct inheriting *inheriting, struct eb_error *err)
{
	struct pair pair = inheriting->pair;
	int r = note_names(inheriting, EB_AREA_HISTORY, pair.predecessor, err);

	if (r == 0)
		r = note_names(inheriting, EB_AREA_HISTORY, pair.heir, err);
	if (r == 0)
		r = note_names(inheriting, EB_AREA_ENTRY, pair.heir, err);
	if (r == 0)
		r = note_names(inheriting, EB_AREA_ENTRY, pair.predecessor, err);
	for (struct eb_map_cursor cursor = { 0 };
	     r == 0 && eb_map_next(&inheriting->texts, &cursor);) {
		inheriting->text = (const char *)cursor.key.data;
		r = eb_mutate(inheriting->ctx, inheriting->meta, plan_pair, inheriting, NULL, err);
		if (r == 0)
			enqueue(inheriting, inheriting->inside);
	}
	eb_map_clear(&inheriting->texts);
	return r;
}

void eb_inherit_histories(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t predecessor,
			  uint64_t heir, bool exchange)
{
	struct inheriting inheriting = { .ctx = ctx, .meta = meta, .exchange = exchange };
	struct eb_error why = { 0 };
	int r = 0;

	enqueue(&inheriting, (struct pair){ predecessor, heir });
	while (r == 0 && inheriting.waiting_count > 0) {
		inheriting.pair = inheriting.waiting[--inheriting.waiting_count];
		r = inherit_directory(&inheriting, &why);
	}
	if (r < 0)
		eb_log(EB_LOG_WARNING,
		       "a directory was replaced, but some history left with the old one: %s",
		       eb_error_message(&why).text);
	free(inheriting.waiting);
	eb_map_clear(&inheriting.entered);
}
