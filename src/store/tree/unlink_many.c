#include "store/tree/unlink_many.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/parallel.h"
#include "store/tree/hold_edges.h"

#define BATCH EB_STATES_PER_READ
#define THREADS 4

struct removals {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	const struct eb_name *names;
	size_t count;
	bool purge;
	bool *removed;
};

static bool is_plain(const struct eb_name_state *state)
{
	return state->entry_revision && eb_require_readable(state, NULL) == 0 &&
	       !S_ISDIR(state->entry.mode) && !S_ISLNK(state->entry.mode) && !state->lock_count &&
	       !state->has_holds && !state->history.bundle && !state->history.removed_directory &&
	       !state->publication.revision;
}

static int plan_batch(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	const struct removals *batch = context;
	EB_AUTO_FREE struct eb_name_state *states = eb_alloc(batch->count, sizeof(*states));
	int r = eb_name_states_read(mutation->ctx, mutation->meta, batch->names, batch->count,
				    states, err);

	mutation->removes = true;
	for (size_t i = 0; i < batch->count; i++) {
		batch->removed[i] = r == 0 && !mutation->full && is_plain(&states[i]);
		if (batch->removed[i]) {
			eb_keep_name(mutation, &states[i]);
			eb_keep_locks(mutation, &states[i]);
			eb_keep_unheld(mutation, &states[i]);
			eb_plan_vacate(mutation, &states[i], batch->purge, NULL);
		}
		eb_name_state_clear(&states[i]);
	}
	if (!eb_txn_has_writes(&mutation->txn))
		return r;
	return eb_plan_announce_removal(mutation, batch->names[0].directory, batch->purge, err);
}

static int remove_batch(size_t index, void *context, struct eb_error *err)
{
	struct removals batch = *(const struct removals *)context;

	batch.names += index * BATCH;
	batch.removed += index * BATCH;
	batch.count = EB_MIN(batch.count - index * BATCH, BATCH);

	int r = eb_mutate(batch.ctx, batch.meta, plan_batch, &batch, NULL, err);

	if (r < 0)
		memset(batch.removed, 0, batch.count * sizeof(*batch.removed));
	return eb_unanswered(r) ? r : 0;
}

int eb_unlink_many(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *names,
		   size_t count, bool purge, bool *removed, struct eb_error *err)
{
	struct removals all = { ctx, meta, names, count, purge, removed };

	memset(removed, 0, count * sizeof(*removed));
	if (meta->ns->config.inherited_locks)
		return 0;
	return eb_parallel(ctx, (count + BATCH - 1) / BATCH, THREADS, remove_batch, &all, err);
}
