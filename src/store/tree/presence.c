#include "store/tree/presence.h"

#include "base/system.h"
#include "base/text.h"
#include "store/format/retention.h"
#include "store/txn/name_cache.h"

#define CLAIM_POLL_MS 1000

int64_t eb_awaited_ms(const struct eb_name_state *state, int64_t left_ns)
{
	int64_t absent_ms = eb_wall_ns() / EB_NS_PER_MS - left_ns / EB_NS_PER_MS;

	/* The clock of the host that removed it may be ahead of ours. */
	if (left_ns != 0 && absent_ms < EB_RETURN_GRACE_MS)
		return EB_RETURN_GRACE_MS - EB_MAX(absent_ms, 0);
	return state->claim_revision ? CLAIM_POLL_MS : 0;
}

int eb_presence_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		     struct eb_presence *presence, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	int r = eb_name_state_read(ctx, meta, name, &state, err);

	*presence = (struct eb_presence){ 0 };
	if (r == 0)
		r = state.entry_revision ? eb_require_entry(&state, err)
					 : eb_require_readable(&state, err);
	if (r < 0)
		return r;
	eb_entry_copy(&presence->entry, &state.entry);
	if (!state.entry_revision)
		presence->awaited_ms = eb_awaited_ms(
			&state, state.history.may_return ? state.history.removed_ns : 0);
	presence->makes_way =
		state.last_directory.may_return &&
		eb_awaited_ms(&(struct eb_name_state){ 0 }, state.last_directory.moved_ns) > 0;
	if (state.history.count > 0)
		presence->forgotten_below = state.history.began_at;
	else if (!S_ISREG(state.entry.mode) && !S_ISDIR(state.entry.mode) &&
		 !state.history.removed_directory && state.history_status == 0)
		presence->forgotten_below = UINT64_MAX;
	eb_name_cache_remember(meta, &state);
	return 0;
}

void eb_presence_clear(struct eb_presence *presence)
{
	eb_entry_clear(&presence->entry);
	*presence = (struct eb_presence){ 0 };
}

int64_t eb_sooner_wait(int64_t a_ms, int64_t b_ms)
{
	return a_ms && b_ms ? EB_MIN(a_ms, b_ms) : EB_MAX(a_ms, b_ms);
}
