/* holds.c - keep a file for as long as others need it. */
#include "lib/internal.h"
#include "store/hold/hold.h"
#include "store/tree/path.h"

typedef int hold_change(const struct eb_ctx *ctx, struct eb_meta *meta,
			const struct eb_name *secret, const struct eb_name *holder,
			struct eb_error *err);

static int find_name(struct eb_store *store, const char *path, struct eb_name *name,
		     struct eb_error *err)
{
	return eb_resolve(EB_BACKGROUND, store->meta, path, EB_RESOLVE_FOLLOW | EB_RESOLVE_REMOVED,
			  name, err);
}

static int change_hold(struct eb_blob_store *store, const char *secret, const char *holder,
		       hold_change *change)
{
	struct eb_name secret_name;
	struct eb_name holder_name;
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, secret, holder != NULL, &err);

	if (r == 0)
		r = find_name(store->store, secret, &secret_name, &err);
	if (r < 0)
		return eb_lib_leave(r, secret, &err);
	r = eb_path_check_given(holder, &err);
	if (r == 0)
		r = find_name(store->store, holder, &holder_name, &err);
	if (r == 0)
		r = change(EB_BACKGROUND, store->store->meta, &secret_name, &holder_name, &err);
	if (r < 0)
		eb_error_wrap(&err, r, "%s for %s", secret, holder);
	return eb_lib_leave(r, NULL, &err);
}

int eb_blob_hold_add(struct eb_blob_store *store, const char *secret, const char *holder)
{
	return change_hold(store, secret, holder, eb_hold_add);
}

int eb_blob_hold_remove(struct eb_blob_store *store, const char *secret, const char *holder)
{
	return change_hold(store, secret, holder, eb_hold_remove);
}

int eb_blob_hold_keep(struct eb_blob_store *store, const char *secret)
{
	struct eb_error err = { 0 };
	struct eb_name name;
	int r = eb_lib_enter_path(store, secret, true, &err);

	if (r == 0)
		r = find_name(store->store, secret, &name, &err);
	if (r == 0)
		r = eb_hold_keep(EB_BACKGROUND, store->store->meta, &name, &err);
	return eb_lib_leave(r, secret, &err);
}

static int fill_with_holders(struct eb_store *store, const char *path, struct eb_blob_list *list,
			     struct eb_error *err)
{
	EB_CLEANUP(eb_holds_clear) struct eb_holds holds = { 0 };
	struct eb_name name;
	int r = find_name(store, path, &name, err);

	if (r == 0)
		r = eb_holds_read(EB_BACKGROUND, store->meta, &name, &holds, err);
	for (size_t i = 0; r == 0 && i < holds.holder_count; i++) {
		const struct eb_hold *hold = &holds.holders[i];
		struct eb_blob_info info = { .mtime_ns = hold->added.time_ns };

		r = eb_path_of(EB_BACKGROUND, store->meta, &hold->other, &info.name, err);
		info.author = eb_strdup(hold->added.author);
		EB_PUSH(list->items, list->count, info);
	}
	return r;
}

int eb_blob_holders(struct eb_blob_store *store, const char *secret, struct eb_blob_list **list)
{
	return eb_lib_list(store, secret, fill_with_holders, list);
}
