/* file.h - files by their paths: the steps that the commands and the library have in common.
 *
 * Paths follow the rules of path.h. Messages do not name the path; eb_blame_path() adds it.
 */
#pragma once
#include "store/format/tags.h"
#include "store/read/reader.h"
#include "store/store.h"
#include "store/tree/publish.h"

/* eb_path_check(), which also refuses an empty path: that is most often an unset variable. */
int eb_path_check_given(const char *path, struct eb_error *err);

/* The same, and refuses a path that can only name a directory. */
int eb_path_check_file(const char *path, struct eb_error *err);

/* Without leading, trailing or doubled slashes and "." parts; the root is "". Free it. */
char *eb_path_tidy(const char *path);

/* The last part of a tidy path. */
const char *eb_path_last(const char *tidy);

/* Puts the path before the store's message, unless that starts with it. Passes on 0. */
int eb_blame_path(const char *path, int code, struct eb_error *err);

/* Follows links. Generation 0 is the current one; any other may be a removed file's. */
int eb_path_open(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		 uint64_t generation, struct eb_reader **reader, struct eb_error *err);

/* Follows links, and finds a removed file. -ENOENT unless there is a generation. `name` may be
 * NULL. */
int eb_path_history(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		    struct eb_name *name, struct eb_history *history, struct eb_error *err);

/* The number that a tag or a time stands for. A number, 0 included, stands for itself. */
int eb_path_generation(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		       struct eb_generation_ref ref, uint64_t *number, struct eb_error *err);

/* Removes a link itself. -EISDIR for a directory, unless `recursive`. */
int eb_path_remove(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		   bool recursive, bool purge, struct eb_error *err);

/* Drops one old generation, but only a damaged one. Bundles and sync copies may share its bytes, so
 * this is no way to be rid of those. */
int eb_path_purge_damaged(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
			  struct eb_generation_ref ref, struct eb_error *err);

/* A save that makes its parent directories only once the content is complete, so that one which
 * fails or is given up leaves nothing behind. The caller sets the path, which is borrowed, and the
 * save's expectation, by number if at all. */
struct eb_path_save {
	const char *path;
	struct eb_save save;
	bool parents_missing; /* then save.name is only a hint */
};

/* Before the upload: refuses what the commit would refuse now. */
int eb_path_save_begin(const struct eb_ctx *ctx, struct eb_store *store, struct eb_path_save *save,
		       struct eb_error *err);

/* After the upload, just before the commit. */
int eb_path_save_make_parents(const struct eb_ctx *ctx, struct eb_store *store,
			      struct eb_path_save *save, struct eb_error *err);

/* EB_E_CONFLICT, for a path that was expected at this generation. */
int eb_path_not_at(const char *path, uint64_t generation, struct eb_error *err);
