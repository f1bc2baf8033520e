#include "bundle/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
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

int eb_stage(const struct eb_ctx *ctx, const struct eb_stored_tree *stored, const char *path,
	     struct eb_hashed_tree *staged, struct eb_error *err)
{
	eb_discard_tree(path);

	EB_AUTO_CLOSE int top =
		mkdir(path, 0700) < 0 ? -1
				      : open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct staging staging = { ctx, &stored->tree, top };
	int r = top < 0 ? eb_error_errno(err, "cannot create %s", path)
			: make_all(&staging, S_IFDIR, err);

	if (r == 0)
		r = eb_stored_tree_each_file(ctx, stored, write_file, &staging, err);
	if (r == 0)
		r = make_all(&staging, S_IFLNK, err);
	return r < 0 ? r : hash_tree(ctx, path, staged, err);
}

int eb_stage_seal(const struct eb_tree *tree, const char *path, mode_t allowed,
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

		if (fd < 0 ||
		    fchmod(fd, item->mode & (i ? ACCESSPERMS : allowed & ACCESSPERMS)) < 0 ||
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

int eb_compare_with_staged(const struct eb_ctx *ctx, const char *path, const char *written,
			   const struct eb_hashed_tree *staged, const struct eb_tree *tree,
			   struct eb_error *err)
{
	EB_CLEANUP(eb_hashed_tree_clear) struct eb_hashed_tree old = { 0 };
	enum eb_difference_kind difference = EB_SAME_TREE;
	int r = hash_tree(ctx, path, &old, err);
	bool is_ours = strcmp(old.digest.text, written) == 0;

	for (size_t i = 0; r == 0 && i < old.local.tree.count; i++) {
		const struct eb_tree_item *item = &old.local.tree.items[i];
		const struct eb_tree_item *wanted = eb_tree_find(tree, item->path);
		size_t next = eb_tree_index(&staged->local.tree, item->path);

		if (!is_ours &&
		    (next == EB_NO_ITEM || !eb_id_equal(&old.digests[i], &staged->digests[next])))
			return eb_not_ours(path, item->path, err);
		if (wanted && (wanted->mode & ACCESSPERMS) != (item->mode & ACCESSPERMS))
			difference = EB_OTHER_MODES;
	}
	if (r < 0)
		return r == -E2BIG ? eb_not_ours(path, "all", err) : r;
	return strcmp(old.digest.text, staged->digest.text) == 0 ? (int)difference
								 : EB_OTHER_CONTENT;
}

static int open_up(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)place;
	if ((type == FTW_D || type == FTW_DNR) && (status->st_mode & S_IRWXU) != S_IRWXU)
		(void)chmod(path, status->st_mode | S_IRWXU);
	return 0;
}

void eb_discard_tree(const char *path)
{
	struct eb_error why = { 0 };

	(void)nftw(path, open_up, 16, FTW_PHYS | FTW_MOUNT);
	if (eb_remove_tree(path, &why) < 0)
		eb_log(EB_LOG_WARNING, "%s", eb_error_message(&why).text);
}

int eb_sync_directory(const char *path, struct eb_error *err)
{
	EB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? eb_error_errno(err, "cannot write %s", path) : 0;
}
