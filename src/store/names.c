#include "store/names.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/map.h"
#include "store/bundle/remove.h"
#include "store/hold/reconcile.h"
#include "store/tree/lookup.h"
#include "store/tree/path.h"
#include "store/tree/rename.h"
#include "store/tree/unlink.h"
#include "store/tree/unlink_many.h"

#define MANY 3

static int remove_and_reconcile(const struct eb_ctx *ctx, struct eb_meta *meta,
				struct eb_unlink removal, struct eb_entry *out,
				struct eb_error *err)
{
	unsigned when_free = removal.flags & EB_REMOVE_WHEN_FREE;

	removal.flags &= ~when_free;

	int r = eb_unlink_whole(ctx, meta, &removal, out, err);

	/* Its holders may be gone, with nobody having looked since. */
	if (r == EB_E_HELD) {
		eb_holds_reconcile_around(ctx, meta, removal.name);
		removal.flags |= when_free;
		r = eb_unlink_whole(ctx, meta, &removal, out, err);
		if (r == -ENOENT && when_free)
			return 0;
	}
	if (r == 0 && removal.has_holds)
		eb_holds_reconcile_around(ctx, meta, removal.name);
	return r;
}

int eb_remove(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	      unsigned flags, const struct eb_lock_fence *fence, struct eb_entry *out,
	      struct eb_error *err)
{
	struct eb_unlink removal = { .name = name, .flags = flags, .fence = fence };

	return remove_and_reconcile(ctx, meta, removal, out, err);
}

int eb_remove_generation(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
			 uint64_t id, const struct eb_lock_fence *fence, struct eb_extra_plan extra,
			 struct eb_error *err)
{
	struct eb_unlink removal = { .name = name,
				     .flags = EB_REMOVE_FILE | (id ? EB_REMOVE_BUNDLE : 0U),
				     .fence = fence,
				     .generation_id = id,
				     .extra = extra };

	return remove_and_reconcile(ctx, meta, removal, NULL, err);
}

/* A directory that is being emptied. */
struct level {
	struct eb_name name;
	uint64_t directory; /* 0 once it has been listed */
};

struct sweep {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	unsigned flags;
	const struct eb_lock_fence *fence;
	struct level *levels; /* a stack; the deepest is last */
	size_t depth;
	struct eb_map entered;
	size_t held;		  /* files that were only marked */
	struct eb_error why_held; /* for the last of them */
};

static int enter_level(struct sweep *sweep, const struct eb_name *name, uint64_t directory,
		       struct eb_error *err)
{
	struct eb_span key = eb_span_of(&directory, sizeof(directory));

	if (eb_map_has(&sweep->entered, key))
		return eb_too_deep(err);
	eb_map_put(&sweep->entered, key, NULL);
	EB_PUSH(sweep->levels, sweep->depth, (struct level){ *name, directory });
	return 0;
}

static int sweep_away(struct sweep *sweep, const struct eb_name *name, unsigned flags,
		      struct eb_error *err)
{
	struct eb_error why = { 0 };
	int r = eb_remove(sweep->ctx, sweep->meta, name, flags, sweep->fence, NULL, &why);

	if (r == 0 || r == -ENOENT || (r == -ENOTEMPTY && sweep->held > 0))
		return 0;
	eb_error_wrap(&why, r, "%s", name->text);
	eb_error_copy(r == EB_E_HELD ? &sweep->why_held : err, r, &why);
	sweep->held += r == EB_E_HELD;
	return r == EB_E_HELD ? 0 : r;
}

static int sweep_directory(struct sweep *sweep, const struct eb_name *name,
			   const struct eb_entry *entry, struct eb_error *err)
{
	if (eb_is_bundle(&entry->generation)) {
		int r = sweep_away(sweep, name, sweep->flags | EB_REMOVE_BUNDLE, err);

		/* A purge must work in a full etcd, if only file by file. */
		if (r != -ENOSPC || !(sweep->flags & EB_REMOVE_PURGE))
			return r;
	}
	return enter_level(sweep, name, entry->directory, err);
}

/* Removes a page of children, and stacks those that are directories. */
static int sweep_page(struct sweep *sweep, uint64_t directory, const struct eb_page *page,
		      struct eb_error *err)
{
	EB_AUTO_FREE struct eb_name *names = eb_alloc(page->count + 1, sizeof(*names));
	EB_AUTO_FREE bool *removed = eb_alloc(page->count + 1, sizeof(*removed));
	int r = 0;

	for (size_t i = 0; r == 0 && i < page->count; i++)
		r = eb_name_make(directory, page->items[i].name, &names[i], err);
	if (r == 0 && !sweep->fence && page->count >= MANY)
		r = eb_unlink_many(sweep->ctx, sweep->meta, names, page->count,
				   sweep->flags & EB_REMOVE_PURGE, removed, err);
	for (size_t i = 0; r == 0 && i < page->count; i++) {
		const struct eb_entry *entry = &page->items[i].entry;

		if (S_ISDIR(entry->mode) && !removed[i])
			r = sweep_directory(sweep, &names[i], entry, err);
		else if (!removed[i])
			r = sweep_away(sweep, &names[i], sweep->flags, err);
	}
	return r;
}

static int sweep_children(struct sweep *sweep, uint64_t directory, struct eb_error *err)
{
	EB_CLEANUP(eb_page_clear) struct eb_page page = { 0 };
	int r = 0;

	do {
		r = eb_list_next(sweep->ctx, sweep->meta, directory, &page, err);
		if (r == 0)
			r = sweep_page(sweep, directory, &page, err);
	} while (r == 0 && page.more);
	return r;
}

static int run_sweep(struct sweep *sweep, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && sweep->depth > 0) {
		struct level *level = &sweep->levels[sweep->depth - 1];

		if (level->directory) {
			uint64_t directory = level->directory;

			level->directory = 0;
			r = sweep_children(sweep, directory, err);
			continue;
		}
		sweep->depth--;
		if (level->name.directory)
			r = sweep_away(sweep, &level->name, sweep->flags, err);
	}
	return r;
}

/* A holder that is swept after its secret frees it, and then the secret's directory can go too. */
static int sweep_tree(struct sweep *sweep, const struct eb_name *name, const struct eb_entry *entry,
		      struct eb_error *err)
{
	size_t held_before = 0;
	int r = 0;

	do {
		held_before = sweep->held ? sweep->held : SIZE_MAX;
		sweep->held = 0;
		r = sweep_directory(sweep, name, entry, err);
		if (r == 0)
			r = run_sweep(sweep, err);
		eb_map_clear(&sweep->entered);
	} while (r == 0 && sweep->held > 0 && sweep->held < held_before);
	free(sweep->levels);
	if (r < 0 || sweep->held == 0)
		return r;
	eb_error_copy(err, EB_E_HELD, &sweep->why_held);
	return sweep->held == 1
		       ? EB_E_HELD
		       : eb_error_wrap(err, EB_E_HELD, "%zu files stay, among them", sweep->held);
}

int eb_remove_all(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
		  bool purge, const struct eb_lock_fence *fence, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	unsigned flags = EB_REMOVE_FILE | EB_REMOVE_DIRECTORY | EB_REMOVE_WHEN_FREE |
			 (purge ? EB_REMOVE_PURGE : 0);
	struct sweep sweep = { .ctx = ctx, .meta = meta, .flags = flags, .fence = fence };
	int r = eb_lookup(ctx, meta, name, &entry, err);

	if (r < 0 && r != -ENOENT && r != EB_E_CORRUPT)
		return r;
	if (!S_ISDIR(entry.mode))
		return eb_remove(ctx, meta, name, flags, fence, NULL, err);
	r = sweep_tree(&sweep, name, &entry, err);
	return r < 0 || !purge || name->directory != 0
		       ? r
		       : eb_purge_removed(ctx, meta, entry.directory, err);
}

int eb_rename(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *from,
	      const struct eb_name *to, unsigned flags, const struct eb_lock_fence *fence,
	      struct eb_entry *moved, struct eb_entry *returned, struct eb_error *err)
{
	bool has_holds = false;
	int r = eb_rename_entries(ctx, meta, from, to, flags, fence, moved, returned, &has_holds,
				  err);

	if (r == 0 && has_holds && !(flags & EB_RENAME_MAY_RETURN))
		eb_holds_reconcile_around(ctx, meta, from);
	return r;
}
