#include "fuse/model/save_policy.h"

void eb_draft_state_wrote(struct eb_draft_state *state)
{
	state->written = true;
	state->closed = false;
	state->killed = false;
}

void eb_draft_state_resized(struct eb_draft_state *state, bool to_zero)
{
	if (to_zero)
		*state = (struct eb_draft_state){ 0 };
	state->closed = false;
}

void eb_draft_state_killed(struct eb_draft_state *state, bool responsible)
{
	if (responsible || !state->written)
		state->killed = true;
}

bool eb_trigger_needs_writers(enum eb_save_trigger trigger)
{
	return trigger == EB_AT_CLOSE || trigger == EB_AT_UNMOUNT || trigger == EB_AT_STOP;
}

static bool cut_off(const struct eb_save_inputs *inputs)
{
	if (inputs->trigger == EB_AT_UNMOUNT)
		return !inputs->state.closed || inputs->writers == EB_WRITERS_SOME;
	if (inputs->trigger == EB_AT_STOP)
		return !inputs->state.closed || inputs->writers != EB_WRITERS_NONE;
	return false;
}

enum eb_save_decision eb_save_decide(const struct eb_save_inputs *inputs)
{
	if (inputs->trigger == EB_AT_CLOSE && inputs->writers != EB_WRITERS_NONE)
		return EB_DRAFT_WAIT;
	if (!inputs->rewrite || inputs->publish_partial)
		return EB_DRAFT_PUBLISH;
	if (inputs->state.killed || inputs->state.write_failed || cut_off(inputs))
		return EB_DRAFT_ABANDON;
	return EB_DRAFT_PUBLISH;
}
