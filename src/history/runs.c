#include "history/runs.h"

#include <inttypes.h>
#include <stdio.h>

#include "store/rollback.h"

static const struct {
	const char *name;
	const char *words;
} event_kinds[] = {
	[EB_HISTORY_REMOVED] = { "removed", "removed" },
	[EB_HISTORY_RENAMED] = { "renamed", "renamed away" },
	[EB_HISTORY_LOCK_BROKEN] = { "lock-broken", "lock broken" },
};

/* What one run began on is most often what the next older one left, so that is read once. */
struct counter {
	const struct eb_file_history *file;
	const struct eb_generation *loaded;
	struct eb_loaded_state state;
	uint64_t bytes;
};

static int load(struct counter *counter, const struct eb_generation *generation,
		struct eb_error *err)
{
	if (generation && generation == counter->loaded)
		return 0;
	eb_loaded_state_clear(&counter->state);
	counter->loaded = generation;
	counter->bytes += eb_size_of(generation);

	int r = eb_state_load(counter->file, generation, &counter->state, err);

	return eb_unanswered(r) ? r : 0;
}

static int count_run(struct counter *counter, struct eb_run_summary *run, struct eb_error *err)
{
	const struct eb_history *history = &counter->file->history;
	const struct eb_generation *before = NULL;
	int r = load(counter, run->last, err);

	run->has_resources = counter->state.usable;
	run->resources = counter->state.instances.managed;
	if (r < 0 || !run->has_resources ||
	    eb_before_run(history, (size_t)(run->last - history->generations), &before, NULL) < 0)
		return r;

	EB_CLEANUP(eb_loaded_state_clear) struct eb_loaded_state after = counter->state;

	counter->state = (struct eb_loaded_state){ 0 };
	r = load(counter, before, err);
	run->counted = counter->state.usable;
	if (run->counted)
		run->changes = eb_states_count(&counter->state.instances, &after.instances);
	return r;
}

static void group(const struct eb_history *history, struct eb_runs *runs)
{
	for (size_t i = 0; i < history->count; i++) {
		const struct eb_generation *each = &history->generations[i];

		if (i == 0 || each->run.number != each[-1].run.number)
			EB_PUSH(runs->items, runs->count, (struct eb_run_summary){ .last = each });
		runs->items[runs->count - 1].generations++;
		runs->items[runs->count - 1].added_bytes += each->added_bytes;
	}
}

int eb_runs_summarize(const struct eb_file_history *file, bool count_all, struct eb_runs *runs,
		      struct eb_error *err)
{
	struct counter counter = { .file = file };
	int r = 0;

	*runs = (struct eb_runs){ 0 };
	group(&file->history, runs);
	for (size_t i = 0; r == 0 && i < runs->count && !runs->stopped_counting; i++) {
		if (runs->items[i].last->state.kind != EB_STATE_PLAIN)
			continue;
		runs->stopped_counting =
			!count_all && (i >= EB_COUNTED_RUNS || counter.bytes >= EB_COUNTED_BYTES);
		if (!runs->stopped_counting)
			r = count_run(&counter, &runs->items[i], err);
	}
	eb_loaded_state_clear(&counter.state);
	return r;
}

void eb_runs_clear(struct eb_runs *runs)
{
	free(runs->items);
	*runs = (struct eb_runs){ 0 };
}

struct eb_short_text eb_run_numbers(const struct eb_run_summary *run)
{
	struct eb_short_text out;
	int size = run->generations > 1 ? snprintf(out.text, sizeof(out.text), "%" PRIu64 "-",
						   run->last[run->generations - 1].number)
					: 0;

	(void)snprintf(out.text + size, sizeof(out.text) - (size_t)size, "%" PRIu64,
		       run->last->number);
	return out;
}

struct eb_short_text eb_changes_text(struct eb_change_counts changes)
{
	struct eb_short_text out;

	(void)snprintf(out.text, sizeof(out.text), "+%u ~%u -%u", (unsigned)changes.added,
		       (unsigned)changes.changed, (unsigned)changes.removed);
	return out;
}

const char *eb_run_status(const struct eb_history *history, const struct eb_generation *generation)
{
	if (!generation->run.unfinished)
		return NULL;
	return generation == history->generations && history->running ? "running" : "interrupted";
}

char *eb_history_event_text(const struct eb_history_event *event)
{
	return eb_format("%s by %s at %s", event_kinds[event->kind].words, event->author,
			 eb_text_time(event->time_ns).text);
}

static void add_notes(json_t *object, const struct eb_history *history,
		      const struct eb_generation *generation)
{
	json_t *tags = eb_json_array(object, "tags");
	json_t *events = eb_json_array(object, "events");

	for (size_t i = 0; i < history->tag_count; i++)
		if (eb_generation_has_number(generation, history->tags[i].number))
			json_array_append_new(tags, json_string(history->tags[i].name));
	for (size_t i = 0; i < generation->event_count; i++) {
		json_t *event = eb_json_append(events);

		eb_json_text(event, "event", event_kinds[generation->events[i].kind].name);
		eb_json_time(event, "time", generation->events[i].time_ns);
		eb_json_text(event, "author", generation->events[i].author);
	}
}

json_t *eb_history_json(const struct eb_history *history)
{
	json_t *list = eb_must(json_array());
	const struct eb_generation *last_of_run = history->generations;

	for (size_t i = 0; i < history->count; i++) {
		const struct eb_generation *each = &history->generations[i];
		json_t *object = eb_json_append(list);

		if (each->run.number != last_of_run->run.number)
			last_of_run = each;

		const char *status = eb_run_status(history, last_of_run);

		eb_json_number(object, "generation", each->number);
		eb_json_number(object, "size", eb_generation_size(each));
		eb_json_time(object, "time", each->time_ns);
		eb_json_text(object, "author", each->author);
		eb_json_number(object, "added_size", each->added_bytes);
		eb_json_bool(object, "current", i == 0 && !history->removed_ns);
		eb_json_number(object, "run", each->run.number);
		eb_json_text(object, "run_status", status ? status : "finished");
		eb_json_text(object, "operation",
			     each->run.operation[0] ? each->run.operation : NULL);
		json_object_set_new(object, "serial", json_null());
		if (eb_is_state(&each->state))
			eb_json_number(object, "serial", each->state.serial);
		eb_json_text(object, "message", each->message);
		add_notes(object, history, each);
	}
	return list;
}
