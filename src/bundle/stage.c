#include "bundle/stage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"

/* Past this, one flush of the file system is quicker than one of each file. */
#define SYNCED_NAMES_MAX 64

void eb_hashed_tree_clear(struct eb_hashed_tree *hashed)
{
	eb_local_tree_clear(&hashed->local);
	free(EB_TAKE(hashed->digests));
}

static int hash_tree(const struct eb_ctx *ctx, const char *path, struct eb_hashed_tree *hashed,
		     struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf all = { 0 };
	const struct eb_tree *tree = &hashed->local.tree;
	int r = eb_local_tree_read(path, &hashed->local, err);

	hashed->digests = eb_alloc(tree->count + 1, sizeof(*hashed->digests));
	for (size_t i = 0; r == 0 && i < tree->count; i++) {
		r = eb_local_digest(ctx, &hashed->local.files[i], &hashed->digests[i], err);
		eb_buf_append(&all, tree->items[i].path, strlen(tree->items[i].path) + 1);
		eb_buf_append(&all, hashed->digests[i].bytes, EB_ID_SIZE);
	}

	struct eb_id digest = eb_id_of(NULL, EB_CHUNK_DATA, eb_buf_span(&all));

	hashed->digest = eb_id_text(&digest);
	return r;
}

/* The names whose modes shut out their owner, parents first, as they were. */
struct opened {
	struct eb_local_file *items;
	size_t count;
};

static void opened_clear(struct opened *opened)
{
	for (size_t i = 0; i < opened->count; i++)
		free(opened->items[i].path);
	free(opened->items);
}

static void open_name(const char *path, const struct stat *status, mode_t rights,
		      struct opened *opened)
{
	if ((status->st_mode & rights) != rights && chmod(path, status->st_mode | rights) == 0)
		EB_PUSH(opened->items, opened->count,
			(struct eb_local_file){ eb_strdup(path), *status });
}

/* Adds rights for the owner. nftw() would not enter a directory that it had to open first. */
static void open_up(const char *top, mode_t of_directories, mode_t of_files, struct opened *opened)
{
	EB_AUTO_FREE char **pending = NULL;
	size_t count = 0;
	struct stat first;

	if (lstat(top, &first) == 0)
		EB_PUSH(pending, count, eb_strdup(top));
	while (count > 0) {
		EB_AUTO_FREE char *path = pending[--count];
		struct stat status;

		if (lstat(path, &status) < 0)
			continue;
		if (S_ISREG(status.st_mode))
			open_name(path, &status, of_files, opened);
		if (!S_ISDIR(status.st_mode) || status.st_dev != first.st_dev)
			continue;
		open_name(path, &status, of_directories, opened);

		DIR *directory = opendir(path);

		for (const struct dirent *each = NULL; directory && (each = readdir(directory));)
			if (strcmp(each->d_name, ".") != 0 && strcmp(each->d_name, "..") != 0)
				EB_PUSH(pending, count, eb_format("%s/%s", path, each->d_name));
		if (directory)
			closedir(directory);
	}
}

/* For a tree that we wrote, whatever its modes. Returns 1 if it had to be opened, and the modes in
 * `hashed` are therefore not its own. */
static int hash_own_tree(const struct eb_ctx *ctx, const char *path, struct eb_hashed_tree *hashed,
			 struct eb_error *err)
{
	EB_CLEANUP(opened_clear) struct opened opened = { 0 };
	int r = hash_tree(ctx, path, hashed, err);

	if (r != -EACCES)
		return r;
	eb_hashed_tree_clear(hashed);
	open_up(path, S_IRUSR | S_IXUSR, S_IRUSR, &opened);
	r = hash_tree(ctx, path, hashed, err);
	for (size_t i = opened.count; i-- > 0;)
		(void)chmod(opened.items[i].path, opened.items[i].status.st_mode);
	return r < 0 ? r : 1;
}

bool eb_is_as_written(const struct eb_ctx *ctx, const char *path, const char *written)
{
	EB_CLEANUP(eb_hashed_tree_clear) struct eb_hashed_tree hashed = { 0 };

	return hash_own_tree(ctx, path, &hashed, NULL) >= 0 &&
	       strcmp(hashed.digest.text, written) == 0;
}

struct staging {
	const struct eb_ctx *ctx;
	const struct eb_tree *tree;
	int top;
};

static int write_bytes(struct eb_span bytes, void *fd, struct eb_error *err)
{
	int r = eb_write_all(*(const int *)fd, bytes.data, bytes.size);

	return r < 0 ? eb_error_set(err, r, "cannot write it: %s", strerror(-r)) : 0;
}

/* No path passes through a link: see listing.h. Links are made last all the same, for a file system
 * that takes two names for one. */
static int write_file(size_t index, struct eb_reader *reader, void *context, struct eb_error *err)
{
	const struct staging *staging = context;
	EB_AUTO_CLOSE int fd = openat(staging->top, staging->tree->items[index].path,
				      O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? eb_error_errno(err, "cannot create it")
		      : eb_reader_stream(staging->ctx, reader, write_bytes, &fd, err);
}

static int make_all(const struct staging *staging, uint32_t type, struct eb_error *err)
{
	for (size_t i = 1; i < staging->tree->count; i++) {
		const struct eb_tree_item *item = &staging->tree->items[i];

		if (type == S_IFDIR && !eb_is_listable(item->mode))
			eb_log(EB_LOG_WARNING, "%s is left out: it is no file, directory or link",
			       item->path);
		if ((item->mode & S_IFMT) == type &&
		    (type == S_IFDIR ? mkdirat(staging->top, item->path, 0700)
				     : symlinkat(item->target, staging->top, item->path)) < 0)
			return eb_error_errno(err, "cannot create %s", item->path);
	}
	return 0;
}

int eb_stage_top(const char *path, const struct stat *replaced, struct eb_error *err)
{
	eb_discard_tree(path);
	if (mkdir(path, S_IRWXU) < 0)
		return eb_error_errno(err, "cannot create %s", path);
	if (replaced && (replaced->st_mode & S_ISGID) &&
	    (chown(path, (uid_t)-1, replaced->st_gid) < 0 || chmod(path, S_IRWXU | S_ISGID) < 0))
		return eb_error_errno(err, "cannot give %s the group of what it replaces", path);
	return 0;
}

int eb_stage(const struct eb_ctx *ctx, const struct eb_stored_tree *stored, const char *path,
	     const struct stat *replaced, struct eb_hashed_tree *staged, struct eb_error *err)
{
	int r = eb_stage_top(path, replaced, err);

	if (r < 0)
		return r;

	EB_AUTO_CLOSE int top = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct staging staging = { ctx, &stored->tree, top };

	r = top < 0 ? eb_error_errno(err, "cannot create %s", path)
		    : make_all(&staging, S_IFDIR, err);
	if (r == 0)
		r = eb_stored_tree_each_file(ctx, stored, write_file, &staging, err);
	if (r == 0)
		r = make_all(&staging, S_IFLNK, err);
	return r < 0 ? r : hash_tree(ctx, path, staged, err);
}

int eb_stage_seal(const struct eb_tree *tree, const char *path, mode_t top_mode,
		  struct eb_error *err)
{
	EB_AUTO_CLOSE int top = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	bool is_small = tree->count <= SYNCED_NAMES_MAX;

	/* From the bottom up, so that the top opens last. */
	for (size_t i = tree->count; i-- > 0;) {
		const struct eb_tree_item *item = &tree->items[i];

		if (!S_ISREG(item->mode) && !S_ISDIR(item->mode))
			continue;

		EB_AUTO_CLOSE int fd =
			openat(top, i ? item->path : ".", O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

		if (fd < 0 || fchmod(fd, i ? item->mode & ACCESSPERMS : top_mode) < 0 ||
		    (is_small && fsync(fd) < 0))
			return eb_error_errno(err, "cannot write %s/%s", path, item->path);
	}
	return is_small || syncfs(top) == 0 ? 0 : eb_error_errno(err, "cannot write %s", path);
}

int eb_not_ours(const char *path, const char *name, struct eb_error *err)
{
	return eb_error_set(err, -EEXIST,
			    "%s has files that etcdblob did not write, or that were changed since, "
			    "perhaps %s; move them away, or name another directory",
			    path, name);
}

static bool has_files(const struct eb_tree *tree)
{
	for (size_t i = 0; i < tree->count; i++)
		if (!S_ISDIR(tree->items[i].mode))
			return true;
	return false;
}

int eb_compare_with_staged(const struct eb_ctx *ctx, const char *path, const char *written,
			   const struct eb_hashed_tree *staged, const struct eb_tree *tree,
			   enum eb_spare spare, struct eb_error *err)
{
	EB_CLEANUP(eb_hashed_tree_clear) struct eb_hashed_tree old = { 0 };
	const struct eb_tree *had = &old.local.tree;
	int r = *written ? hash_own_tree(ctx, path, &old, err) : hash_tree(ctx, path, &old, err);
	bool is_as_written = strcmp(old.digest.text, written) == 0;
	bool is_same = strcmp(old.digest.text, staged->digest.text) == 0;
	bool has_other_modes = false;
	size_t kept = 0;

	if (r < 0)
		return r == -E2BIG ? eb_not_ours(path, "all", err) : r;
	for (size_t i = 0; i < had->count; i++) {
		const struct eb_tree_item *item = &had->items[i];
		const struct eb_tree_item *wanted = eb_tree_find(tree, item->path);
		size_t next = eb_tree_index(&staged->local.tree, item->path);

		if (next != EB_NO_ITEM && eb_id_equal(&old.digests[i], &staged->digests[next]))
			kept++;
		else if (!is_as_written)
			return eb_not_ours(path, item->path, err);
		if (wanted && !S_ISLNK(item->mode) && ((wanted->mode ^ item->mode) & ACCESSPERMS))
			has_other_modes = true;
	}
	if (is_same)
		return has_other_modes || r > 0 ? EB_OTHER_MODES : EB_SAME_TREE;
	if (!*written && had->count > 1)
		return eb_not_ours(path, had->items[1].path, err);
	if (spare != EB_SPARE_NOTHING && has_files(had) && !has_files(&staged->local.tree))
		return eb_error_set(err, EB_SPARED, "it has been emptied");
	if (spare == EB_SPARE_NAMES && kept == staged->local.tree.count &&
	    (!has_other_modes || r > 0))
		return eb_error_set(
			err, EB_SPARED,
			"names have been removed from the bundle; to deliver it without "
			"them, publish it with 'etcdblob put -r'");
	return EB_OTHER_CONTENT;
}

void eb_discard_tree(const char *path)
{
	EB_CLEANUP(opened_clear) struct opened opened = { 0 };
	struct eb_error why = { 0 };

	open_up(path, S_IRWXU, 0, &opened);
	if (eb_remove_tree(path, &why) < 0)
		eb_log(EB_LOG_WARNING, "%s", eb_error_message(&why).text);
}

int eb_sync_directory(const char *path, struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? eb_error_errno(err, "cannot write %s", path) : 0;
}
