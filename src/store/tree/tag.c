#include "store/tree/tag.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "store/format/sealed.h"
#include "store/format/tags.h"
#include "store/txn/fence.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

struct tagging {
	const struct eb_name *name;
	const char *tag;
	uint64_t wanted;
	bool move;
};

static int plan_history(struct eb_mutation *mutation, const struct tagging *tagging,
			struct eb_name_state *state, struct eb_error *err)
{
	int r = eb_plan_name(mutation, tagging->name, state, err);

	if (r == 0)
		r = eb_require_fence(mutation, state, NULL,
				     &(struct eb_lock_fence){ .advisory = true }, err);
	return r < 0 ? r : eb_require_history(state, err);
}

static void drop_tag(struct eb_history *history, const struct eb_tag *tag)
{
	history->tags[tag - history->tags] = history->tags[history->tag_count - 1];
	history->tag_count--;
}

static int plan_adding(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_generation_clear) struct eb_generation generation = { 0 };
	struct eb_history *history = &state.history;
	struct tagging *tagging = context;
	int r = plan_history(mutation, tagging, &state, err);

	if (r != 0)
		return r;

	const struct eb_tag *earlier = eb_tag_find(history, tagging->tag);
	struct eb_tag tag = { .number = tagging->wanted ? tagging->wanted
							: history->generations[0].number };

	r = eb_find_generation(mutation->ctx, mutation->meta, &state, tag.number, &generation,
			       &(int64_t){ 0 }, err);
	if (r < 0 || (earlier && eb_generation_has_number(&generation, earlier->number)))
		return r;
	if (earlier && !tagging->move)
		return eb_error_advise(err, -EEXIST, EB_REMEDY_MOVE_TAG,
				       "generation %" PRIu64 " has the tag '%s'", earlier->number,
				       tagging->tag);
	if (earlier)
		drop_tag(history, earlier);
	if (history->tag_count == EB_TAGS_MAX)
		return eb_error_set(err, -E2BIG, "a file may have %d tags; remove some",
				    EB_TAGS_MAX);
	memcpy(tag.name, tagging->tag, strlen(tagging->tag));
	EB_PUSH(history->tags, history->tag_count, tag);

	/* A collector that has already chosen to drop the generation compares its key. */
	if (generation.mod_revision) {
		struct eb_key key =
			eb_key_generation(&mutation->ns->keys, history->id, generation.number);

		eb_txn_if_revision(&mutation->txn, key.text, generation.mod_revision);
		eb_txn_touch(&mutation->txn, key.text);
	}
	eb_put_history(&mutation->ns->keys, &mutation->txn, tagging->name, history);
	return eb_plan_admit(mutation, err);
}

int eb_tag_add(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	       const char *tag, uint64_t number, bool move, struct eb_error *err)
{
	struct tagging tagging = { .name = name, .tag = tag, .wanted = number, .move = move };
	int r = eb_tag_check(tag, err);

	return r < 0 ? r : eb_mutate(ctx, meta, plan_adding, &tagging, NULL, err);
}

static int plan_removal(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	const struct tagging *tagging = context;
	int r = plan_history(mutation, tagging, &state, err);
	const struct eb_tag *tag = eb_tag_find(&state.history, tagging->tag);

	if (r != 0)
		return r;
	if (!tag)
		return eb_error_advise(err, -ENOENT, EB_REMEDY_FIND_TAG, "it has no tag '%s'",
				       tagging->tag);
	drop_tag(&state.history, tag);
	eb_put_history(&mutation->ns->keys, &mutation->txn, tagging->name, &state.history);
	eb_hint_garbage(mutation, 1);
	return 0;
}

int eb_tag_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  const char *tag, struct eb_error *err)
{
	struct tagging tagging = { .name = name, .tag = tag };

	return eb_mutate(ctx, meta, plan_removal, &tagging, NULL, err);
}
