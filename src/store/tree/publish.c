#include "store/tree/publish.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/txn/garbage_hint.h"
#include "store/txn/name_cache.h"

static int check_expectation(const struct eb_slot *slot, const struct eb_save *save,
			     struct eb_error *err)
{
	const struct eb_generation *current = &slot->entry.generation;
	uint64_t actual = save->expect == EB_EXPECT_ID ? current->id : current->number;

	if (save->expect == EB_EXPECT_ANYTHING || actual == save->expected)
		return 0;
	if (!slot->entry_revision)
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

static int check_save(struct eb_mutation *plan, const struct eb_slot *slot,
		      const struct eb_save *save, struct eb_error *err)
{
	int r = eb_slot_require_readable(slot, err);

	if (r < 0)
		return r;
	/* The record could not be read back, and would stop the collector too. */
	if (save->origin && save->origin->path && strlen(save->origin->path) > EB_PATH_MAX)
		return eb_error_set(err, -ENAMETOOLONG,
				    "the path of its source is over %d bytes; move that up",
				    EB_PATH_MAX);
	if (S_ISDIR(slot->entry.mode))
		return eb_error_set(err, -EISDIR, "it is a directory; name a file in it");
	if (slot->entry.mode && !S_ISREG(slot->entry.mode))
		return eb_error_set(err, EB_E_NOT_REGULAR,
				    "it is not a regular file; remove it first");
	r = eb_slot_require_parent(plan, slot, err);
	if (r == 0)
		r = eb_slot_require_guard(plan, slot, NULL, &save->guard, err);
	if (r == 0)
		r = check_expectation(slot, save, err);
	return r < 0 ? r : eb_slot_require_unclaimed(plan, slot, save->claim, err);
}

int eb_save_check(const struct eb_ctx *ctx, struct eb_meta *meta, struct eb_save *save,
		  struct eb_error *err)
{
	EB_CLEANUP(eb_slot_clear) struct eb_slot slot = { 0 };
	struct eb_mutation unsent = eb_mutation_new(ctx, meta);
	int r = eb_namespace_require_writable(meta->ns, err);

	if (r == 0)
		r = eb_slot_read(ctx, meta, &save->name, &slot, err);
	if (r == 0)
		r = check_save(&unsent, &slot, save, err);
	eb_txn_clear(&unsent.txn);
	if (r < 0)
		return r;
	if (save->expect == EB_EXPECT_NUMBER) {
		save->expect = EB_EXPECT_ID;
		save->expected = slot.entry.generation.id;
	}
	eb_recent_remember(meta, &slot);
	return 0;
}

uint64_t eb_slot_add_generation(struct eb_meta *meta, struct eb_slot *slot, struct eb_entry *entry)
{
	struct eb_history *history = &slot->history;

	/* Should a file's history have been deleted behind our back, its numbers still rise. */
	if (history->count == 0 && S_ISREG(slot->entry.mode)) {
		history->generations =
			eb_resize(history->generations, 1, sizeof(entry->generation));
		eb_generation_copy(&history->generations[history->count++],
				   &slot->entry.generation);
	}
	return eb_history_add(history, &entry->generation, eb_namespace_settings(meta->ns).keep);
}

static void describe_generation(struct eb_generation *generation, const struct eb_save *save,
				const struct eb_generation *content, int64_t now_ns)
{
	eb_generation_clear(generation);
	*generation = (struct eb_generation){
		.id = eb_new_number(),
		.series = save->series,
		.root = content->root,
		.time_ns = now_ns,
		.added_bytes = content->added_bytes,
		.sketch = content->sketch,
	};
	snprintf(generation->author, sizeof(generation->author), "%s",
		 save->author ? save->author : eb_user_at_host());
	if (save->origin) {
		generation->origin = *save->origin;
		generation->origin.path = eb_strdup(save->origin->path);
	}
}

int eb_plan_publish(struct eb_mutation *plan, struct eb_slot *slot, const struct eb_save *save,
		    const struct eb_generation *content, struct eb_entry *entry,
		    struct eb_error *err)
{
	struct eb_meta *meta = plan->meta;
	bool is_new = slot->entry.mode == 0;
	int r = check_save(plan, slot, save, err);

	if (r == 0 && save->extra.plan)
		r = save->extra.plan(plan, save->extra.context, err);
	if (r < 0)
		return r;
	eb_entry_clear(entry);
	if (is_new && !save->model)
		*entry = eb_entry_new(S_IFREG);
	else
		eb_entry_copy(entry, is_new ? save->model : &slot->entry);

	int64_t now_ns = eb_wall_ns();

	entry->mode = S_IFREG | (entry->mode & ALLPERMS);
	entry->mtime_ns = now_ns;
	if (is_new)
		entry->born_ns = now_ns;
	r = eb_entry_apply(entry, &save->attributes, err);
	if (r < 0)
		return r;
	describe_generation(&entry->generation, save, content, now_ns);

	uint64_t freed = eb_slot_add_generation(meta, slot, entry);

	eb_put_entry(&meta->ns->keys, &plan->txn, &slot->name, entry);
	eb_put_history(&meta->ns->keys, &plan->txn, &slot->name, &slot->history);
	if (is_new)
		eb_put_touched(&meta->ns->keys, &plan->txn, slot->name.directory);
	if (freed > 0)
		eb_retire(plan, freed);
	return eb_plan_admit(plan, err);
}
