#include "store/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "store/names.h"
#include "store/read/examine.h"
#include "store/tree/history.h"
#include "store/tree/path.h"
#include "store/tree/purge_generation.h"
#include "store/tree/unlink.h"

int eb_path_check_given(const char *path, struct eb_error *err)
{
	if (!*path)
		return eb_error_set(err, -EINVAL, "the path is empty; the namespace's root is /");
	return eb_path_check(path, err);
}

int eb_path_check_file(const char *path, struct eb_error *err)
{
	int r = eb_path_check_given(path, err);

	if (r == 0 && eb_path_names_directory(path))
		return eb_error_set(err, -EINVAL, "'%s' names a directory; add the file's name",
				    path);
	return r;
}

char *eb_path_tidy(const char *path)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf tidy = { 0 };
	EB_AUTO_FREE char *copy = eb_strdup(path);

	for (char *rest = copy; rest;) {
		const char *part = strsep(&rest, "/");

		if (*part && strcmp(part, ".") != 0)
			eb_buf_printf(&tidy, "%s%s", tidy.size ? "/" : "", part);
	}
	return eb_strdup(eb_buf_text(&tidy));
}

const char *eb_path_last(const char *tidy)
{
	const char *slash = strrchr(tidy, '/');

	return slash ? slash + 1 : tidy;
}

int eb_blame_path(const char *path, int code, struct eb_error *err)
{
	if (code >= 0)
		return code;

	EB_AUTO_FREE char *quoted = eb_format("'%s'", path);
	size_t size = strlen(path);
	bool starts = strncmp(err->cause, path, size) == 0 && err->cause[size] == ':';

	return starts || strstr(err->cause, quoted) ? code : eb_error_wrap(err, code, "%s", path);
}

int eb_path_open(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		 uint64_t generation, struct eb_reader **reader, struct eb_error *err)
{
	struct eb_name name;

	ctx = EB_CTX_READS_ONCE(ctx);
	int r = eb_resolve(ctx, store->meta, path,
			   EB_RESOLVE_FOLLOW | (generation ? EB_RESOLVE_REMOVED : 0), &name, err);

	return r < 0 ? r : eb_reader_open(ctx, store->io, &name, generation, reader, err);
}

int eb_path_history(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		    struct eb_name *name, struct eb_history *history, struct eb_error *err)
{
	struct eb_name found;
	int r = eb_resolve(ctx, store->meta, path, EB_RESOLVE_FOLLOW | EB_RESOLVE_REMOVED, &found,
			   err);

	if (r == 0 && found.text[0])
		r = eb_history_read(ctx, store->meta, &found, history, err);
	if (r == 0 && history->count == 0)
		return eb_error_set(err, -ENOENT, "no file of this name has history");
	if (r == 0 && name)
		*name = found;
	return r;
}

int eb_path_generation(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		       struct eb_generation_ref ref, uint64_t *number, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	const struct eb_generation *found = NULL;

	*number = ref.number;
	if (!ref.tag && !ref.at_ns)
		return 0;

	int r = eb_path_history(ctx, store, path, NULL, &history, err);

	if (r == 0)
		r = eb_history_select(&history, ref, &found, err);
	if (r == 0)
		*number = found->number;
	return r;
}

/* A purge that left the bytes in a bundle's generations would only seem to have worked. */
static int require_outside_bundles(const struct eb_ctx *ctx, struct eb_store *store,
				   const char *path, struct eb_error *err)
{
	EB_AUTO_FREE char *above = eb_path_tidy(path);
	int r = 0;

	for (char *slash = NULL; r == 0 && (slash = strrchr(above, '/'));) {
		EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
		struct eb_name name;

		*slash = '\0';
		r = eb_resolve(ctx, store->meta, above, EB_RESOLVE_FOLLOW | EB_RESOLVE_REMOVED,
			       &name, err);
		if (r == 0)
			r = eb_name_state_read(ctx, store->meta, &name, &state, err);
		if (r == 0 && state.history.count > 0 && eb_is_bundle(state.history.generations))
			r = eb_error_advise(err, EB_E_CONFLICT, EB_REMEDY_PURGE_BUNDLE,
					    "the history of the bundle %s would still have it",
					    above);
	}
	return r;
}

int eb_path_remove(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		   bool recursive, bool purge, struct eb_error *err)
{
	struct eb_name name;
	int r = eb_resolve(ctx, store->meta, path, purge ? EB_RESOLVE_REMOVED : 0, &name, err);

	if (r == 0 && purge)
		r = require_outside_bundles(ctx, store, path, err);
	if (r < 0)
		return r;
	if (recursive)
		return eb_remove_all(ctx, store->meta, &name, purge, NULL, err);
	return eb_remove(ctx, store->meta, &name,
			 EB_REMOVE_FILE | EB_REMOVE_WHEN_FREE | (purge ? EB_REMOVE_PURGE : 0), NULL,
			 NULL, err);
}

int eb_path_purge_damaged(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			  struct eb_generation_ref ref, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	const struct eb_generation *found = NULL;
	struct eb_name name;
	int r = eb_path_history(ctx, store, path, &name, &history, err);

	if (r == 0)
		r = eb_history_select(&history, ref, &found, err);
	if (r != 0)
		return r;
	r = eb_generation_check(ctx, store->io, &name, found, history.revision, err);
	if (r == 0)
		return eb_error_set(err, -EBUSY,
				    "generation %" PRIu64
				    " is not damaged, so it can be purged only with all the others",
				    found->number);
	return r == EB_E_CORRUPT ? eb_purge_generation(ctx, store->meta, &name, found->number, err)
				 : r;
}

int eb_path_not_at(const char *path, uint64_t generation, struct eb_error *err)
{
	return eb_error_set(err, EB_E_CONFLICT,
			    "'%s' is not at generation %" PRIu64 "; nothing was saved", path,
			    generation);
}

int eb_path_save_begin(const struct eb_ctx *ctx, struct eb_store *store, struct eb_path_save *save,
		       struct eb_error *err)
{
	ctx = EB_CTX_READS_ONCE(ctx);
	int r = eb_resolve(ctx, store->meta, save->path, EB_RESOLVE_FOLLOW, &save->save.name, err);

	if (r == 0)
		return eb_save_check(ctx, store->meta, &save->save, err);
	if (r != -ENOENT)
		return r;
	if (save->save.expect != EB_EXPECT_ANYTHING && save->save.expected > 0)
		return eb_path_not_at(save->path, save->save.expected, err);
	save->parents_missing = true;

	EB_AUTO_FREE char *tidy = eb_path_tidy(save->path);

	return eb_name_make(EB_ROOT_DIRECTORY, eb_path_last(tidy), &save->save.name, err);
}

int eb_path_save_make_parents(const struct eb_ctx *ctx, struct eb_store *store,
			      struct eb_path_save *save, struct eb_error *err)
{
	if (!save->parents_missing)
		return 0;
	return eb_resolve(ctx, store->meta, save->path,
			  EB_RESOLVE_FOLLOW | eb_make_parents_for(save->save.attributes.mode),
			  &save->save.name, err);
}
