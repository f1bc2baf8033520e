#include "store/tree/retain.h"

#include <string.h>

#include "base/text.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/format/tags.h"
#include "store/namespace/generations.h"
#include "store/tree/run.h"
#include "store/txn/garbage_hint.h"

/* What a commit has room for beside its chunks. The collector does the rest. */
#define MOVES_MAX 2
#define DELETES_MAX 3

#define TEMPORARY_DELETES_MAX 8

static void delete_older(struct eb_mutation *mutation, uint64_t history, uint64_t number)
{
	eb_txn_delete(&mutation->txn, eb_key_generation(&mutation->ns->keys, history, number).text);
}

static void delete_all_older(struct eb_mutation *mutation, uint64_t history)
{
	if (history)
		eb_txn_delete_prefix(
			&mutation->txn,
			eb_key_in_directory(&mutation->ns->keys, EB_AREA_GENERATION, history).text);
}

/* Deletes the oldest keys, so that `room` of them stay. */
static int delete_oldest(struct eb_mutation *mutation, const struct eb_history *history,
			 size_t room, uint64_t *garbage, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_key prefix = eb_key_in_directory(keys, EB_AREA_GENERATION, history->id);
	struct eb_key ours = eb_key_generation(keys, history->id,
					       history->generations[history->count - 1].number);
	struct eb_get oldest = { .key = prefix.text,
				 .prefix = true,
				 .limit = DELETES_MAX + (int64_t)history->tag_count };
	int r = eb_etcd_get(mutation->ctx, mutation->ns->etcd, oldest, &reply, err);

	for (size_t i = 0, deletes = 0;
	     r == 0 && i < reply->results[0].kv_count && deletes < DELETES_MAX; i++) {
		EB_CLEANUP(eb_generation_clear) struct eb_generation dropped = { 0 };
		const struct eb_kv *kv = &reply->results[0].kvs[i];

		/* If others have saved meanwhile, we are about to put some of these keys ourselves.
		 */
		if ((size_t)reply->results[0].count - i <= room || strcmp(kv->key, ours.text) >= 0)
			break;
		eb_open_generation(keys, kv, &dropped, NULL);
		if (eb_is_tagged(history, &dropped))
			continue;
		deletes++;
		*garbage += 1 + eb_generation_garbage(&dropped, history->generations[0].root.size);
		eb_txn_delete(&mutation->txn, kv->key);
	}
	return r;
}

static int keep_exactly(struct eb_mutation *mutation, struct eb_history *history, uint32_t keep,
			uint64_t *garbage, struct eb_error *err)
{
	const struct eb_generation *all = history->generations;

	/* A long series takes the place of its own saves, and so of no other generation. */
	if (keep > EB_SERIES_KEPT && history->series_length > EB_SERIES_KEPT) {
		uint64_t number = all[0].number - EB_SERIES_KEPT;

		if (eb_is_tagged(history, &(struct eb_generation){ .number = number }))
			return 0;
		*garbage += 1 + all[0].added_bytes;
		if (history->count > EB_SERIES_KEPT)
			eb_history_drop(history, EB_SERIES_KEPT);
		else
			delete_older(mutation, history->id, number);
		return 0;
	}
	for (size_t last = history->count - 1; last >= keep; last--) {
		if (eb_is_tagged(history, &all[last]))
			continue;
		*garbage += 1 + eb_generation_garbage(&all[last], all[last - 1].root.size);
		eb_history_drop(history, last);
	}
	if (history->id == 0 || all[0].number <= keep)
		return 0;
	return delete_oldest(mutation, history, keep - history->count, garbage, err);
}

int eb_plan_generation(struct eb_mutation *mutation, struct eb_name_state *state,
		       struct eb_generation *generation, uint64_t *garbage, struct eb_error *err)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;
	struct eb_settings settings = eb_namespace_settings(mutation->ns);
	struct eb_history *history = &state->history;
	bool in_a_row = eb_has_generation(&state->entry) || history->may_return;
	int r = 0;

	/* With no record to compare, the name could have been used and purged since the read. */
	if (history->count == 0)
		eb_txn_if_revision(&mutation->txn,
				   eb_key_name_hash(keys, EB_AREA_LAST_NUMBER, &state->name).text,
				   state->last_number.revision);
	/* Should a file's history have been deleted behind our back, its numbers still rise. */
	if (history->count == 0 && eb_has_generation(&state->entry)) {
		history->generations = eb_resize(history->generations, 1, sizeof(*generation));
		eb_generation_copy(&history->generations[history->count++],
				   &state->entry.generation);
	}
	if (history->count > 0 && history->may_return &&
	    history->removed_ns > generation->time_ns - EB_RETURN_GRACE_MS * EB_NS_PER_MS)
		eb_history_forget_removal(history);
	if (history->count > 0 && history->generations[0].run.lock != generation->run.lock)
		eb_run_settle(state);
	eb_history_add(history, generation, state->last_number.value,
		       in_a_row && !settings.keep_exactly);
	if (settings.keep_exactly)
		r = keep_exactly(mutation, history, settings.keep, garbage, err);
	else if (generation->number > EB_KEEP_MAX || mutation->meta->space->is_short)
		*garbage += 1 + generation->added_bytes; /* a pass is to drop about as much */
	eb_put_older(keys, &mutation->txn, history, MOVES_MAX);

	/* A purge could write this, but it has to work where etcd takes no put. */
	eb_put_last(keys, &mutation->txn, EB_AREA_LAST_NUMBER, &state->name,
		    (struct eb_last){ .value = generation->number });
	return r;
}

int eb_plan_forget_temporary(struct eb_mutation *mutation, struct eb_name_state *state,
			     int64_t now_ns, struct eb_error *err)
{
	struct eb_history *history = &state->history;
	size_t in_record = history->count;
	size_t own = eb_history_of_temporary(history, &state->entry, now_ns);
	int r = 0;

	if (own > 0 && own == in_record) {
		r = eb_generations_load(mutation->ctx, mutation->ns, 0, history, err);
		own = eb_history_of_temporary(history, &state->entry, now_ns);
	}
	if (r == 0 && own > 0 && own == history->count) {
		delete_all_older(mutation, history->id);
		history->id = 0;
	} else if (r < 0 || own > TEMPORARY_DELETES_MAX) {
		own = 0;
	}

	/* The newest that stays moves into the record. */
	size_t taken = EB_MAX(in_record, EB_MIN(own + 1, history->count));

	for (size_t i = in_record; history->id && i < taken; i++) {
		const struct eb_generation *older = &history->generations[i];

		eb_txn_if_revision(
			&mutation->txn,
			eb_key_generation(&mutation->ns->keys, history->id, older->number).text,
			older->mod_revision);
		delete_older(mutation, history->id, older->number);
	}
	while (history->count > taken)
		eb_history_drop(history, history->count - 1);
	for (; own > 0; own--)
		eb_history_drop(history, 0);
	return r;
}

void eb_plan_purge(struct eb_mutation *mutation, const struct eb_name_state *state)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;
	const struct eb_history *history = &state->history;
	uint64_t number = history->count > 0 ? history->generations[0].number : 0;
	uint64_t directory =
		state->entry.directory ? state->entry.directory : history->removed_directory;
	uint64_t freed = history->older_bytes;

	eb_txn_delete(&mutation->txn, eb_key_name(keys, EB_AREA_HISTORY, &state->name).text);
	delete_all_older(mutation, history->id);
	for (size_t i = 0; i < history->count; i++)
		freed += history->generations[i].added_bytes;
	if (number > 0 && !mutation->full)
		eb_put_last(keys, &mutation->txn, EB_AREA_LAST_NUMBER, &state->name,
			    (struct eb_last){ .value = EB_MAX(number, state->last_number.value) });
	if (directory && !mutation->full)
		eb_put_last(keys, &mutation->txn, EB_AREA_LAST_DIRECTORY, &state->name,
			    (struct eb_last){ .value = directory });
	eb_hint_garbage(mutation, EB_MAX(freed, state->entry.generation.root.size));
}
