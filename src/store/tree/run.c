#include "store/tree/run.h"

#include <stdio.h>
#include <string.h>

#include "base/system.h"
#include "store/txn/fence.h"

struct eb_run eb_run_under(struct eb_namespace *ns, const struct eb_lock_fence *fence,
			   const struct eb_name_state *state)
{
	EB_AUTO_FREE char *inherited = eb_last_inherited_lock(ns);
	const char *id = inherited;
	struct eb_run run = { 0 };

	if (fence && fence->lock_count + fence->other_count > 0)
		id = fence->lock_count > 0 ? fence->lock_ids[0] : fence->others[0].id;

	const struct eb_held_lock *held = id ? eb_find_lock(state, id) : NULL;
	const char *operation = held ? held->lock.operation : "";

	run.lock = id ? eb_lock_digest(id) : 0;
	run.unfinished = held || (fence && fence->lock_count > 0);
	snprintf(run.operation, sizeof(run.operation), "%s",
		 fence && fence->operation ? fence->operation : operation);
	return run;
}

const struct eb_held_lock *eb_running_lock(const struct eb_name_state *state)
{
	if (state->history.count == 0 || !state->history.generations[0].run.unfinished)
		return NULL;
	for (size_t i = 0; i < state->lock_count; i++)
		if (eb_lock_digest(state->locks[i].lock.id) ==
		    state->history.generations[0].run.lock)
			return &state->locks[i];
	return NULL;
}

void eb_run_settle(struct eb_name_state *state)
{
	if (eb_running_lock(state))
		state->history.generations[0].run.unfinished = false;
}

void eb_history_note(struct eb_history *history, enum eb_history_event_kind kind,
		     const char *author)
{
	struct eb_history_event event = { .kind = kind, .time_ns = eb_wall_ns() };

	if (history->count == 0)
		return;

	struct eb_generation *newest = &history->generations[0];

	snprintf(event.author, sizeof(event.author), "%s", author ? author : eb_user_at_host());
	if (newest->event_count == EB_EVENTS_MAX)
		memmove(newest->events, newest->events + 1, --newest->event_count * sizeof(event));
	EB_PUSH(newest->events, newest->event_count, event);
}
