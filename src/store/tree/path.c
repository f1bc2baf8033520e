#include "store/tree/path.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "store/format/sealed.h"
#include "store/tree/create.h"
#include "store/txn/name_cache.h"

#define LINKS_MAX 40

/* A path being resolved. */
struct walk {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	unsigned flags;
	char *path; /* owned; links rewrite it */
	char *rest;
	struct eb_name *trail; /* the directories entered, for a link's ".." */
	size_t depth;
	uint64_t directory;
	unsigned links;
	int64_t *left_ns;
};

static char *next_part(char **rest)
{
	char *part = NULL;

	do
		part = strsep(rest, "/");
	while (part && (part[0] == '\0' || strcmp(part, ".") == 0));
	return part;
}

static bool has_part(const char *rest)
{
	EB_AUTO_FREE char *copy = eb_strdup(rest);
	char *cursor = copy;

	return next_part(&cursor) != NULL;
}

int eb_path_check(const char *path, struct eb_error *err)
{
	EB_AUTO_FREE char *copy = eb_strdup(path);
	char *rest = copy;
	struct eb_name name;

	if (strlen(path) >= EB_PATH_MAX)
		return eb_error_set(err, -ENAMETOOLONG, "the path is too long; use under %d bytes",
				    EB_PATH_MAX);
	for (const char *part = next_part(&rest); part; part = next_part(&rest)) {
		if (strcmp(part, "..") == 0)
			return eb_error_set(err, -EINVAL,
					    "a path may not contain '..'; give it from the top of "
					    "the namespace");

		int r = eb_name_make(EB_ROOT_DIRECTORY, part, &name, err);

		if (r < 0)
			return r;
	}
	return 0;
}

static void walk_clear(struct walk *walk)
{
	free(walk->path);
	free(walk->trail);
}

static int leaves_namespace(struct eb_error *err)
{
	return eb_error_set(err, -ENOENT,
			    "a symbolic link in the path leads out of the namespace; name its "
			    "target instead");
}

static int follow_link(struct walk *walk, const char *target, struct eb_error *err)
{
	if (target[0] == '/')
		return leaves_namespace(err);
	if (++walk->links > LINKS_MAX)
		return eb_error_set(err, -ELOOP, "too many symbolic links in the path");

	char *path = eb_format("%s/%s", target, walk->rest ? walk->rest : "");

	free(walk->path);
	walk->path = walk->rest = path;
	return 0;
}

static int enter(struct walk *walk, const struct eb_name *name, uint64_t directory)
{
	EB_PUSH(walk->trail, walk->depth, *name);
	walk->directory = directory;
	return 0;
}

/* Returns 1 if someone else made the name first. */
static int make_and_enter(struct walk *walk, const struct eb_name *name, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry made = { 0 };
	struct eb_entry model = eb_entry_new(S_IFDIR);

	model.mode |= walk->flags & EB_RESOLVE_FOR_GROUP ? S_IRGRP | S_IXGRP : 0;
	model.mode |= walk->flags & EB_RESOLVE_FOR_OTHERS ? S_IROTH | S_IXOTH : 0;

	int r = eb_make(walk->ctx, walk->meta, name, &model, &made, err);

	if (r == -EEXIST || r == EB_E_CLAIMED)
		return 1;
	return r < 0 ? eb_nothing_changed(walk->ctx, r, err) : enter(walk, name, made.directory);
}

static int not_a_directory(const struct eb_name *name, struct eb_error *err)
{
	return eb_error_set(err, -ENOTDIR, "%s is not a directory", name->text);
}

/* Passes through a part that is not the last. Returns 1 to have it tried again. */
static int step(struct walk *walk, const struct eb_name *name, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	int r = eb_name_look(walk->ctx, walk->meta, name, &state, err);

	if (r == 0 && state.entry_revision)
		r = eb_require_entry(&state, err);
	if (r < 0)
		return r;
	if (state.last_directory.may_return)
		*walk->left_ns = EB_MAX(*walk->left_ns, state.last_directory.moved_ns);
	if (S_ISDIR(state.entry.mode))
		return enter(walk, name, state.entry.directory);
	if (S_ISLNK(state.entry.mode))
		return follow_link(walk, state.entry.target, err);
	if (!state.entry_revision && !state.claim_revision &&
	    (walk->flags & EB_RESOLVE_MAKE_PARENTS))
		return make_and_enter(walk, name, err);
	if (state.history.removed_directory && (walk->flags & EB_RESOLVE_REMOVED))
		return enter(walk, name, state.history.removed_directory);
	if (state.entry_revision || state.claim_revision)
		return not_a_directory(name, err);
	return eb_error_set(err, -ENOENT, "there is no directory %s", name->text);
}

/* Returns 1 if the last part is a link, and the walk goes on. */
static int follow_last(struct walk *walk, const struct eb_name *name, struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };
	int r = eb_name_look(walk->ctx, walk->meta, name, &state, err);

	if (r < 0 || !S_ISLNK(state.entry.mode))
		return r;
	r = follow_link(walk, state.entry.target, err);
	return r < 0 ? r : 1;
}

bool eb_path_names_directory(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *last = slash ? slash + 1 : path;

	return !*last || strcmp(last, ".") == 0;
}

unsigned eb_make_parents_for(uint32_t mode)
{
	return EB_RESOLVE_MAKE_PARENTS | (mode & S_IRWXG ? EB_RESOLVE_FOR_GROUP : 0U) |
	       (mode & S_IRWXO ? EB_RESOLVE_FOR_OTHERS : 0U);
}

unsigned eb_follow_if_directory(const char *path)
{
	return eb_path_names_directory(path) ? EB_RESOLVE_FOLLOW : 0;
}

/* A damaged entry has no type, and passes, so that it can be removed. */
static int check_final_slash(const struct walk *walk, const char *path, const struct eb_name *name,
			     struct eb_error *err)
{
	EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };

	if (!eb_path_names_directory(path))
		return 0;

	int r = eb_name_look(walk->ctx, walk->meta, name, &state, err);
	bool is_file = state.entry.mode && !S_ISDIR(state.entry.mode);
	bool was_file = (walk->flags & EB_RESOLVE_REMOVED) && !state.entry_revision &&
			state.history.count > 0 && !state.history.removed_directory;

	return r == 0 && (is_file || was_file) ? not_a_directory(name, err) : r;
}

bool eb_path_first_name(const char *path, struct eb_name *name)
{
	EB_AUTO_FREE char *copy = eb_strdup(path);
	char *rest = copy;
	const char *part = next_part(&rest);

	return part && eb_name_make(EB_ROOT_DIRECTORY, part, name, NULL) == 0;
}

/* The names that the path went through when it was last resolved, less those that have been read
 * since `since_ns`. */
static size_t guess_names(struct eb_meta *meta, const char *path, int64_t since_ns,
			  struct eb_name names[EB_STATES_PER_READ])
{
	EB_AUTO_FREE char *copy = eb_strdup(path);
	uint64_t directory = EB_ROOT_DIRECTORY;
	char *rest = copy;
	size_t count = 0;

	for (const char *part = NULL;
	     directory && count < EB_STATES_PER_READ && (part = next_part(&rest));) {
		EB_CLEANUP(eb_name_state_clear) struct eb_name_state state = { 0 };

		if (eb_name_make(directory, part, &names[count], NULL) < 0)
			break;
		(void)eb_name_cache_peek_since(meta, &names[count], 0, &state);
		directory = state.entry.directory;
		count += state.asked_ns < since_ns;
	}
	return count;
}

bool eb_path_recall(struct eb_meta *meta, const char *path, struct eb_name_state *state)
{
	EB_AUTO_FREE char *copy = eb_strdup(path);
	uint64_t directory = EB_ROOT_DIRECTORY;
	char *rest = copy;

	for (const char *part = NULL; (part = next_part(&rest));) {
		struct eb_name name;

		eb_name_state_clear(state);
		if (!directory || eb_name_make(directory, part, &name, NULL) < 0 ||
		    !eb_name_cache_peek_since(meta, &name, 0, state))
			return false;
		directory = state->entry.directory;
	}
	return true;
}

int eb_path_read_ahead(const struct eb_ctx *ctx, struct eb_meta *meta, const char *path,
		       struct eb_error *err)
{
	struct eb_name names[EB_STATES_PER_READ];
	size_t count = guess_names(meta, path, eb_ctx_began_ns(ctx), names);
	EB_AUTO_FREE struct eb_name_state *states = eb_alloc(count + 1, sizeof(*states));
	int r = count > 0 ? eb_name_states_read(ctx, meta, names, count, states, err) : 0;

	for (size_t i = 0; i < count; i++)
		eb_name_cache_offer(meta, &states[i]);
	return r;
}

int eb_resolve(const struct eb_ctx *ctx, struct eb_meta *meta, const char *path, unsigned flags,
	       struct eb_name *name, struct eb_error *err)
{
	return eb_resolve_moved(ctx, meta, path, flags, name, &(int64_t){ 0 }, err);
}

int eb_resolve_moved(const struct eb_ctx *ctx, struct eb_meta *meta, const char *path,
		     unsigned flags, struct eb_name *name, int64_t *left_ns, struct eb_error *err)
{
	EB_CLEANUP(walk_clear)
	struct walk walk = { .ctx = ctx,
			     .meta = meta,
			     .flags = flags,
			     .directory = EB_ROOT_DIRECTORY,
			     .left_ns = left_ns };
	int r = eb_path_check(path, err);

	*left_ns = 0;
	if (r == 0 && ctx->reads_since_ns && (flags & EB_RESOLVE_FOLLOW))
		r = eb_path_read_ahead(ctx, meta, path, err);
	walk.rest = walk.path = eb_strdup(path);
	for (const char *part = NULL; r >= 0 && (part = next_part(&walk.rest));) {
		if (strcmp(part, "..") == 0) {
			if (walk.depth == 0)
				return leaves_namespace(err);
			walk.directory = walk.trail[--walk.depth].directory;
			continue;
		}
		r = eb_name_make(walk.directory, part, name, err);
		if (r == 0 && !has_part(walk.rest)) {
			r = flags & EB_RESOLVE_FOLLOW ? follow_last(&walk, name, err) : 0;
			if (r == 0)
				return check_final_slash(&walk, path, name, err);
		} else if (r == 0) {
			while ((r = step(&walk, name, err)) > 0)
				continue;
		}
	}
	if (r < 0)
		return r;
	*name = walk.depth > 0 ? walk.trail[walk.depth - 1] : (struct eb_name){ 0 };
	return 0;
}

int eb_place_read(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		  struct eb_name *place, struct eb_error *err)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	struct eb_key key = eb_key_number(&meta->ns->keys, EB_AREA_PLACE, directory);
	int r = eb_etcd_get(ctx, meta->ns->etcd, (struct eb_get){ .key = key.text }, &reply, err);

	if (r < 0)
		return r;

	const struct eb_kv *kv = eb_reply_kv(reply, 0);

	if (!kv)
		return eb_error_set(err, -ENOENT, "its directory does not exist");
	return eb_open_place(&meta->ns->keys, kv, place, err);
}

int eb_too_deep(struct eb_error *err)
{
	return eb_error_advise(err, EB_E_CORRUPT, EB_REMEDY_VERIFY,
			       "directories lie over %d deep, or in a cycle", EB_DEPTH_MAX);
}

int eb_lies_within(const struct eb_ctx *ctx, struct eb_meta *meta, uint64_t directory,
		   uint64_t ancestor, struct eb_error *err)
{
	struct eb_name place = { .directory = directory };

	for (size_t depth = 0; place.directory > EB_ROOT_DIRECTORY; depth++) {
		if (place.directory == ancestor)
			return 1;

		int r = depth < EB_DEPTH_MAX
				? eb_place_read(ctx, meta, place.directory, &place, err)
				: eb_too_deep(err);

		if (r < 0)
			return r;
	}
	return 0;
}

int eb_path_of(const struct eb_ctx *ctx, struct eb_meta *meta, const struct eb_name *name,
	       char **path, struct eb_error *err)
{
	EB_AUTO_FREE char *built = eb_strdup(name->text);
	struct eb_name place = *name;

	for (size_t depth = 0; place.directory > EB_ROOT_DIRECTORY; depth++) {
		EB_AUTO_FREE char *below = EB_TAKE(built);
		uint64_t directory = place.directory;
		int r = depth < EB_DEPTH_MAX ? eb_place_read(ctx, meta, directory, &place, err)
					     : eb_too_deep(err);

		if (r == -ENOENT) {
			built = eb_format("(removed %016" PRIx64 ")/%s", directory, below);
			break;
		}
		if (r < 0)
			return r;
		built = eb_format("%s/%s", place.text, below);
	}
	*path = EB_TAKE(built);
	return 0;
}
