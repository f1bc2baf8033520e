#include "lock/parents.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "store/bundle/snapshot.h"
#include "store/file.h"
#include "store/tree/create.h"
#include "store/tree/path.h"

static int make_one(const struct eb_ctx *ctx, struct eb_meta *meta, const char *path,
		    struct eb_made_parents *made, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_entry model = eb_entry_new(S_IFDIR);
	struct eb_name name;
	int r = eb_resolve(ctx, meta, path, EB_RESOLVE_FOLLOW, &name, err);

	if (r < 0 || name.directory == 0)
		return r;
	model.mode |= S_IXGRP | S_IXOTH;
	r = eb_make(ctx, meta, &name, &model, &entry, err);
	if (r == 0)
		EB_PUSH(made->items, made->count, (struct eb_made_parent){ name, entry.revision });
	return r == -EEXIST || r == EB_E_CLAIMED ? 0 : r;
}

int eb_parents_make(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		    struct eb_name *name, struct eb_made_parents *made, struct eb_error *err)
{
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);
	int r = eb_resolve(ctx, store->meta, path, EB_RESOLVE_FOLLOW, name, err);

	if (r != -ENOENT)
		return r;
	r = 0;
	for (char *slash = tidy; r == 0 && (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		r = make_one(ctx, store->meta, tidy, made, err);
	}
	/* A link may lead to more that is missing. */
	return r < 0 && r != -ENOENT
		       ? r
		       : eb_resolve(ctx, store->meta, path,
				    EB_RESOLVE_FOLLOW | EB_RESOLVE_MAKE_PARENTS, name, err);
}

static void settle(const struct eb_ctx *ctx, struct eb_meta *meta,
		   const struct eb_made_parent *made)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	EB_CLEANUP(eb_snapshot_clear) struct eb_snapshot inside = { 0 };
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_attributes change = { .set = EB_SET_MODE, .mode = S_IRWXU };

	if (eb_name_state_read(ctx, meta, &made->name, &state, NULL) < 0 ||
	    state.entry_revision != made->revision ||
	    eb_snapshot_read(ctx, meta, &state, false, &inside, NULL) < 0 || inside.tree.count == 1)
		return;
	for (size_t i = 1; i < inside.tree.count && inside.tree.items[i].depth == 1; i++) {
		uint32_t mode = S_ISLNK(inside.tree.items[i].mode) ? 0 : inside.tree.items[i].mode;

		change.mode |= mode & S_IRWXG ? S_IRGRP | S_IXGRP : 0;
		change.mode |= mode & S_IRWXO ? S_IROTH | S_IXOTH : 0;
	}
	(void)eb_set_attributes(ctx, meta, &made->name, state.entry.inode, &change, &entry, NULL);
}

void eb_parents_settle(const struct eb_ctx *ctx, struct eb_store *store,
		       struct eb_made_parents *made)
{
	while (made->count > 0)
		settle(ctx, store->meta, &made->items[--made->count]);
	free(EB_TAKE(made->items));
}
