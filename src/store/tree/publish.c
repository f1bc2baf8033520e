#include "store/tree/publish.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/tree/hold_edges.h"
#include "store/tree/retain.h"
#include "store/tree/run.h"
#include "store/txn/fence.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

static int check_expectation(const struct eb_name_state *state, const struct eb_save *save,
			     struct eb_error *err)
{
	const struct eb_generation *current = &state->entry.generation;
	uint64_t actual = save->expect == EB_EXPECT_ID ? current->id : current->number;

	if (save->expect == EB_EXPECT_ANYTHING)
		return 0;
	if (S_ISDIR(state->entry.mode) && !eb_is_bundle(current))
		return eb_error_set(err, EB_E_CONFLICT, "conflict: it exists, and is no bundle");
	if (actual == save->expected)
		return 0;
	if (!state->entry_revision)
		return eb_error_set(err, EB_E_CONFLICT,
				    "conflict: the file that was to be replaced is not there");
	if (save->expected == 0)
		return eb_error_set(err, EB_E_CONFLICT,
				    "conflict: it exists, at generation %" PRIu64, current->number);
	return eb_error_set(err, EB_E_CONFLICT,
			    "conflict: it is now at generation %" PRIu64
			    ", saved by %s; read that and try again",
			    current->number, current->author);
}

static int check_type(const struct eb_name_state *state, const struct eb_save *save,
		      struct eb_error *err)
{
	uint32_t mode = state->entry.mode;

	if (save->kind != EB_SAVE_FILE && state->name.directory == 0)
		return eb_error_set(err, -EINVAL,
				    "the top directory cannot be a bundle; name one in it");
	if (!mode || (save->kind == EB_SAVE_FILE && S_ISREG(mode)))
		return 0;
	if (save->kind == EB_SAVE_FILE)
		return S_ISDIR(mode)
			       ? eb_error_set(err, -EISDIR, "it is a directory; name a file in it")
			       : eb_error_set(err, EB_E_NOT_REGULAR,
					      "it is not a regular file; remove it first");
	if (!S_ISDIR(mode))
		return eb_error_set(err, -EEXIST, "it is not a directory; remove it first");
	if (save->kind == EB_SAVE_BUNDLE && !eb_is_bundle(&state->entry.generation))
		return eb_error_advise(err, -EEXIST, EB_REMEDY_FORCE_BUNDLE,
				       "it is a directory, but not a bundle");
	return 0;
}

int eb_require_savable(struct eb_mutation *mutation, const struct eb_name_state *state,
		       const struct eb_save *save, struct eb_error *err)
{
	int r = eb_require_readable(state, err);

	if (r < 0)
		return r;
	/* The record could not be read back, and would stop the collector too. */
	if (save->origin && save->origin->path && strlen(save->origin->path) > EB_PATH_MAX)
		return eb_error_set(err, -ENAMETOOLONG,
				    "the path of its source is over %d bytes; move that up",
				    EB_PATH_MAX);
	if (save->message && strlen(save->message) > EB_MESSAGE_MAX)
		return eb_error_set(err, -EINVAL, "the message is over %d bytes; shorten it",
				    EB_MESSAGE_MAX);
	r = check_type(state, save, err);
	if (r == 0)
		r = eb_require_parent(mutation, state, err);
	if (r == 0)
		r = eb_require_fence(mutation, state, NULL, &save->fence, err);
	if (r == 0)
		r = check_expectation(state, save, err);
	return r < 0 ? r : eb_require_unclaimed(mutation, state, save->claim, err);
}

int eb_save_check(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_save *save,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct eb_mutation unsent = eb_mutation_new(ctx, meta);
	int r = eb_namespace_require_writable(meta->ns, err);

	if (r == 0)
		r = eb_name_look(ctx, meta, &save->name, &state, err);
	if (r == 0)
		r = eb_require_savable(&unsent, &state, save, err);
	eb_txn_clear(&unsent.txn);
	if (r < 0)
		return r;
	if (save->expect == EB_EXPECT_NUMBER) {
		save->expect = EB_EXPECT_ID;
		save->expected = state.entry.generation.id;
	}
	return 0;
}

bool eb_save_is_needless(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_save *save)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };

	return !save->message && eb_save_check(ctx, meta, save, NULL) == 0 &&
	       eb_name_cache_peek(meta, &save->name, &state) && !state.has_holds;
}

static void describe_generation(struct eb_generation *generation, const struct eb_save *save,
				const struct eb_generation *content, int64_t now_ns)
{
	eb_generation_clear(generation);
	*generation = (struct eb_generation){
		.id = eb_new_number(),
		.series = save->series,
		.root = content->root,
		.listing = content->listing,
		.time_ns = now_ns,
		.added_bytes = content->added_bytes,
		.sketch = content->sketch,
		.state = content->state,
		.message = eb_strdup(save->message),
	};
	snprintf(generation->author, sizeof(generation->author), "%s",
		 save->fence.author ? save->fence.author : eb_user_at_host());
	if (save->origin) {
		generation->origin = *save->origin;
		generation->origin.path = eb_strdup(save->origin->path);
	}
}

int eb_plan_next_generation(struct eb_mutation *mutation, struct eb_name_state *state,
			    const struct eb_save *save, const struct eb_generation *content,
			    struct eb_entry *entry, uint64_t *freed, struct eb_error *err)
{
	const struct eb_keyspace *keys = &mutation->ns->keys;
	int64_t now_ns = eb_wall_ns();

	entry->mtime_ns = now_ns;
	if (!state->entry.mode)
		entry->born_ns = now_ns;

	int r = eb_entry_apply(entry, &save->attributes, err);

	if (r < 0)
		return r;
	entry->ctime_ns = now_ns; /* which tells a watcher that this is a save */
	describe_generation(&entry->generation, save, content, now_ns);
	entry->generation.run = eb_run_under(mutation->ns, &save->fence, state);
	eb_history_end_generation(&state->history, &state->entry, now_ns);
	r = eb_plan_generation(mutation, state, &entry->generation, freed, err);
	if (r < 0)
		return r;
	eb_plan_end_pending(mutation, state);
	eb_put_entry(keys, &mutation->txn, &state->name, entry);
	eb_put_history(keys, &mutation->txn, &state->name, &state->history);
	return 0;
}

int eb_plan_publish(struct eb_mutation *mutation, struct eb_name_state *state,
		    const struct eb_save *save, const struct eb_generation *content,
		    struct eb_entry *entry, struct eb_error *err)
{
	bool is_new = state->entry.mode == 0;
	const struct eb_generation *replaced =
		is_new && save->unlinked ? save->unlinked : &state->entry.generation;
	uint64_t freed = 0;
	int r = eb_require_savable(mutation, state, save, err);

	if (r == 0)
		r = eb_require_whole(mutation, save->guard, (struct eb_guarded){ content, NULL },
				     (struct eb_guarded){ replaced, state }, err);
	if (r == 0 && save->extra.plan)
		r = save->extra.plan(mutation, save->extra.context, err);
	if (r < 0)
		return r;
	eb_entry_clear(entry);
	if (is_new && !save->model)
		*entry = eb_entry_new(S_IFREG);
	else
		eb_entry_copy(entry, is_new ? save->model : &state->entry);
	entry->mode = S_IFREG | (entry->mode & ALLPERMS);
	r = eb_plan_next_generation(mutation, state, save, content, entry, &freed, err);
	if (r < 0)
		return r;
	if (is_new)
		eb_put_touched(&mutation->ns->keys, &mutation->txn, state->name.directory);
	if (freed > 0)
		eb_hint_garbage(mutation, freed);
	return eb_plan_admit(mutation, err);
}
