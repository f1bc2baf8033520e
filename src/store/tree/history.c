#include "store/tree/history.h"

#include <errno.h>
#include <sys/stat.h>

#include "store/format/permissions.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/namespace/generations.h"
#include "store/tree/publish.h"
#include "store/tree/run.h"
#include "store/txn/name_cache.h"

#define HISTORIES_PER_PAGE 64

/* Between two passes of the collector, a history can grow past its limit. */
static void leave_out_surplus(struct eb_history *history, uint32_t keep)
{
	const struct eb_retention retention = { .keep = keep };
	EB_AUTO_FREE enum eb_verdict *verdicts = eb_retention_judge(&retention, history);
	size_t kept = 0;

	for (size_t i = 0; i < history->count; i++) {
		if (verdicts[i] == EB_DROP)
			eb_generation_clear(&history->generations[i]);
		else
			history->generations[kept++] = history->generations[i];
	}
	history->count = kept;
}

int eb_history_read(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		    struct eb_history *history, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	int r = eb_name_state_read(ctx, meta, name, &state, err);

	*history = (struct eb_history){ 0 };
	if (r == 0)
		r = eb_require_history(&state, err);
	if (r == 0)
		r = eb_generations_load(ctx, meta->ns, 0, &state.history, err);
	if (r < 0)
		return r;
	leave_out_surplus(&state.history, eb_namespace_settings(meta->ns).keep);
	eb_history_copy(history, &state.history);
	history->running = eb_running_lock(&state) != NULL;
	history->revision = state.revision;
	return 0;
}

struct visit {
	struct eb_meta *meta;
	eb_history_visitor *visitor;
	void *context;
};

static int visit_history(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	const struct visit *visit = context;
	struct eb_name name;

	if (!eb_key_parse_name(eb_key_within(&visit->meta->ns->keys, EB_AREA_HISTORY, kv->key),
			       &name, NULL))
		return 0;
	eb_open_history(&visit->meta->ns->keys, kv, &history, NULL);
	return visit->visitor(&name, &history, visit->context, err);
}

int eb_history_each(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		    eb_history_visitor *visit, void *context, struct eb_error *err)
{
	struct visit relay = { meta, visit, context };
	int64_t revision = 0;

	return eb_etcd_scan(ctx, meta->ns->etcd,
			    eb_key_in_directory(&meta->ns->keys, EB_AREA_HISTORY, directory).text,
			    HISTORIES_PER_PAGE, &revision, visit_history, &relay, err);
}

struct rollback {
	struct eb_save save;
	uint64_t number;
	struct eb_entry entry;
};

struct eb_attributes eb_rollback_attributes(const struct eb_name_state *state,
					    const struct eb_generation *old)
{
	struct eb_permissions file = eb_permissions_of_file(&state->entry, &state->history);

	if (!file.mode) {
		struct eb_entry fresh = eb_entry_new(S_IFREG);

		file = eb_permissions_of_file(&fresh, &state->history);
	}
	file = eb_permissions_for_rollback(
		file, eb_permissions_of_generation(&state->entry, &state->history, old));
	return (struct eb_attributes){ .set = EB_SET_MODE | EB_SET_UID | EB_SET_GID,
				       .mode = file.mode & ALLPERMS,
				       .uid = file.uid,
				       .gid = file.gid };
}

static int plan_rollback(struct eb_mutation *mutation, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	struct rollback *rollback = context;
	struct eb_save save = rollback->save;
	EB_CLEANUP(eb_generation_clear) struct eb_generation old = { 0 };
	int64_t revision = 0;
	int r = eb_plan_name(mutation, &save.name, &state, err);

	if (r == 0)
		r = eb_find_generation(mutation->ctx, mutation->meta, &state, rollback->number,
				       &old, &revision, err);
	if (r != 0)
		return r;
	if (eb_is_bundle(&old))
		return eb_error_set(err, -EISDIR, "that generation is a bundle's");

	struct eb_generation content = { .root = old.root, .sketch = old.sketch };

	r = eb_state_info_of(mutation, (struct eb_guarded){ &old, &state }, &content.state, err);
	if (r < 0)
		return r;

	eb_keep_generation(mutation, &state, &old);

	/* This is also how a damaged entry is replaced from a sound history. */
	if (state.entry_status == EB_E_CORRUPT) {
		state.entry_status = 0;
		save.expect = EB_EXPECT_ANYTHING;
	}
	save.attributes = eb_rollback_attributes(&state, &old);
	return eb_plan_publish(mutation, &state, &save, &content, &rollback->entry, err);
}

int eb_rollback_exactly(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_save *save,
			uint64_t number, struct eb_entry *out, struct eb_error *err)
{
	struct rollback rollback = { .save = *save, .number = number };

	return eb_mutate_entry(ctx, meta, plan_rollback, &rollback, &rollback.entry, out, err);
}
