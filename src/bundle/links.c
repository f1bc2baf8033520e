#include "bundle/links.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/system.h"

#define OURS "..etcdblob"
#define TREE OURS "-"
#define NEW_TREE OURS ".new"
#define NEW_LINK OURS ".link"

EB_DEFINE_AUTO(DIR, closedir)

struct target {
	char text[EB_NAME_MAX + sizeof(EB_DATA_LINK "/")]; /* empty for what is no link */
};

static struct target target_of(int directory, const char *name)
{
	struct target target = { "" };

	if (readlinkat(directory, name, target.text, sizeof(target.text) - 1) < 0)
		target.text[0] = '\0';
	return target;
}

static struct target target_for(const char *name)
{
	struct target target;

	(void)snprintf(target.text, sizeof(target.text), EB_DATA_LINK "/%.*s", EB_NAME_MAX, name);
	return target;
}

/* The name of the tree in use; empty if there is none of ours. */
static struct target current_tree(int directory)
{
	struct target target = target_of(directory, EB_DATA_LINK);

	return eb_starts_with(target.text, TREE) && !strchr(target.text, '/')
		       ? target
		       : (struct target){ "" };
}

bool eb_has_links(const char *directory)
{
	EB_AUTO_CLOSE int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return current_tree(fd).text[0];
}

static bool is_link_of_ours(int directory, const char *name)
{
	return strcmp(target_of(directory, name).text, target_for(name).text) == 0;
}

static bool is_reserved(const char *name)
{
	return eb_starts_with(name, OURS) || strcmp(name, EB_DATA_LINK) == 0;
}

/* What others add beside our links is left alone, unless it is in the way. */
static int check_names(DIR *directory, const char *path, const struct eb_tree *tree,
		       struct eb_error *err)
{
	bool is_ours = current_tree(dirfd(directory)).text[0];

	for (size_t i = 1; i < tree->count && tree->items[i].depth == 1; i++)
		if (is_reserved(tree->items[i].name))
			return eb_error_set(err, -EINVAL,
					    "the name %s is needed for the links in %s",
					    tree->items[i].name, path);
	for (const struct dirent *each = NULL; (each = readdir(directory));) {
		const char *name = each->d_name;

		if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
		    eb_starts_with(name, OURS) || is_link_of_ours(dirfd(directory), name))
			continue;
		if (eb_tree_find(tree, name) || !(is_ours || strcmp(name, "lost+found") == 0))
			return eb_not_ours(path, name, err);
	}
	return 0;
}

static int compare_with_current(const struct eb_ctx *ctx, const char *path, const char *current,
				const struct eb_hashed_tree *staged, const struct eb_tree *tree,
				enum eb_spare spare, struct eb_error *err)
{
	EB_AUTO_FREE char *old = eb_format("%s/%s", path, current);

	if (!*current || access(old, F_OK) < 0)
		return EB_OTHER_CONTENT;

	const char *digest = current + strlen(TREE);
	EB_AUTO_FREE char *written = eb_format("%.*s", (int)strcspn(digest, "-"), digest);

	return eb_compare_with_staged(ctx, old, written, staged, tree, spare, err);
}

/* Until the switch, a new name's link leads nowhere, which is as if it were missing. */
static int add_links(int directory, const char *path, const struct eb_tree *tree,
		     struct eb_error *err)
{
	for (size_t i = 1; i < tree->count && tree->items[i].depth == 1; i++) {
		const char *name = tree->items[i].name;

		if (symlinkat(target_for(name).text, directory, name) < 0 && errno != EEXIST)
			return eb_error_errno(err, "cannot create %s/%s", path, name);
	}
	return 0;
}

static void remove_links(DIR *directory, const struct eb_tree *tree)
{
	rewinddir(directory);
	for (const struct dirent *each = NULL; (each = readdir(directory));)
		if (!eb_tree_find(tree, each->d_name) &&
		    is_link_of_ours(dirfd(directory), each->d_name))
			(void)unlinkat(dirfd(directory), each->d_name, 0);
}

static char *new_tree_name(const char *digest)
{
	return eb_format(TREE "%s-%08" PRIx32, digest, (uint32_t)eb_random_u64());
}

static int switch_to(int directory, const char *path, const struct eb_hashed_tree *staged,
		     struct eb_error *err)
{
	EB_AUTO_FREE char *name = new_tree_name(staged->digest.text);
	struct target old = current_tree(directory);

	(void)unlinkat(directory, NEW_LINK, 0);
	if (old.text[0])
		(void)utimensat(directory, old.text, NULL, AT_SYMLINK_NOFOLLOW); /* for tidying */
	if (renameat(directory, NEW_TREE, directory, name) < 0 ||
	    symlinkat(name, directory, NEW_LINK) < 0 ||
	    renameat(directory, NEW_LINK, directory, EB_DATA_LINK) < 0)
		return eb_error_errno(err, "cannot write in %s", path);
	return 0;
}

int eb_mark_pending(const char *path, struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	return fd < 0 ? eb_error_errno(err, "cannot create %s", path) : 0;
}

static int install(const struct eb_ctx *ctx, const struct eb_stored_tree *stored, DIR *directory,
		   const char *path, bool mark_pending, enum eb_spare spare, struct eb_error *err)
{
	EB_CLEANUP(eb_hashed_tree_clear) struct eb_hashed_tree staged = { 0 };
	EB_AUTO_FREE char *staging = eb_format("%s/" NEW_TREE, path);
	EB_AUTO_FREE char *pending = eb_format("%s/" EB_PENDING_FILE, path);
	const struct eb_tree *tree = &stored->tree;
	int r = eb_stage(ctx, stored, staging, NULL, &staged, err);
	int difference =
		r < 0 ? r
		      : compare_with_current(ctx, path, current_tree(dirfd(directory)).text,
					     &staged, tree, spare, err);

	r = difference > EB_SAME_TREE
		    ? eb_stage_seal(tree, staging, tree->items[0].mode & ACCESSPERMS, err)
		    : difference;
	if (r == 0 && difference == EB_OTHER_CONTENT && mark_pending)
		r = eb_mark_pending(pending, err);
	if (r == 0)
		r = add_links(dirfd(directory), path, tree, err);
	if (r == 0 && difference != EB_SAME_TREE)
		r = switch_to(dirfd(directory), path, &staged, err);
	eb_discard_tree(staging);
	if (r < 0)
		return r;
	remove_links(directory, tree);
	r = eb_sync_directory(path, err);
	return r < 0 ? r : difference;
}

int eb_links_install(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
		     const char *directory, bool mark_pending, enum eb_spare spare,
		     struct eb_error *err)
{
	EB_AUTO(closedir) DIR *opened = opendir(directory);

	if (!opened)
		return eb_error_errno(err, "cannot open %s", directory);

	int r = check_names(opened, directory, &stored->tree, err);

	return r < 0 ? r : install(ctx, stored, opened, directory, mark_pending, spare, err);
}

/* The link is made where the name is to go, and the two change places. */
static int move_behind_link(int directory, int tree, const char *name)
{
	struct stat status;

	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (!is_link_of_ours(tree, name) && symlinkat(target_for(name).text, tree, name) < 0))
		return -1;

	/* A directory's ".." is written when it moves. */
	bool is_shut = S_ISDIR(status.st_mode) && !(status.st_mode & S_IWUSR);

	if ((is_shut && fchmodat(directory, name, status.st_mode | S_IWUSR, 0) < 0) ||
	    renameat2(directory, name, tree, name, RENAME_EXCHANGE) < 0)
		return -1;
	return is_shut ? fchmodat(tree, name, status.st_mode, 0) : 0;
}

int eb_links_adopt(const char *directory, const char *digest, mode_t top_mode, struct eb_error *err)
{
	EB_AUTO(closedir) DIR *opened = opendir(directory);
	EB_AUTO_FREE char *name = new_tree_name(digest);
	int top = opened ? dirfd(opened) : -1;

	if (!opened || (!current_tree(top).text[0] && symlinkat(name, top, EB_DATA_LINK) < 0) ||
	    (mkdirat(top, current_tree(top).text, S_IRWXU) < 0 && errno != EEXIST))
		return eb_error_errno(err, "cannot write in %s", directory);

	EB_AUTO_CLOSE int tree = openat(top, current_tree(top).text,
					O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	int r = tree < 0 ? -1 : fchmod(tree, top_mode | S_IRWXU);

	for (const struct dirent *each = NULL; r == 0 && (each = readdir(opened));)
		if (strcmp(each->d_name, ".") != 0 && strcmp(each->d_name, "..") != 0 &&
		    !is_reserved(each->d_name) && !is_link_of_ours(top, each->d_name))
			r = move_behind_link(top, tree, each->d_name);
	if (r < 0 || fchmod(tree, top_mode) < 0 || fsync(tree) < 0)
		return eb_error_errno(err, "cannot write in %s", directory);
	return eb_sync_directory(directory, err);
}

bool eb_links_tidy(const char *directory, int64_t age_ms)
{
	EB_AUTO(closedir) DIR *opened = opendir(directory);
	bool left = false;

	for (const struct dirent *each = NULL; opened && (each = readdir(opened));) {
		EB_AUTO_FREE char *path = eb_format("%s/%s", directory, each->d_name);
		struct stat status;

		if (!eb_starts_with(each->d_name, TREE) || lstat(path, &status) < 0 ||
		    strcmp(each->d_name, current_tree(dirfd(opened)).text) == 0)
			continue;
		if (llabs(eb_wall_ns() / EB_NS_PER_SECOND - status.st_mtime) * 1000 >= age_ms)
			eb_discard_tree(path);
		else
			left = true;
	}
	return left;
}
