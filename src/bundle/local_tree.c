#include "bundle/local_tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define BLOCK (256 * EB_KIB)

/* NULL unless it is a link. The caller frees it. */
static char *target_of(const char *path)
{
	char target[EB_PATH_MAX];
	ssize_t size = readlink(path, target, sizeof(target) - 1);

	return size < 0 ? NULL : eb_format("%.*s", (int)size, target);
}

/* Where a directory in a kubelet's layout has its files now; NULL for any other. */
static char *data_of(const char *directory)
{
	EB_AUTO_FREE char *link = eb_format("%s/" EB_DATA_LINK, directory);
	EB_AUTO_FREE char *target = target_of(link);

	return target && eb_starts_with(target, "..") && target[2] && !strchr(target, '/')
		       ? eb_format("%s/%s", directory, target)
		       : NULL;
}

static int add_name(struct eb_local_tree *local, size_t parent, const char *directory,
		    const char *name, struct eb_error *err)
{
	EB_AUTO_FREE char *path = eb_format("%s/%s", directory, name);
	struct eb_local_file file = { 0 };

	if (lstat(path, &file.status) < 0)
		return eb_error_errno(err, "cannot read %s", path);

	EB_AUTO_FREE char *target = S_ISLNK(file.status.st_mode) ? target_of(path) : NULL;
	struct eb_tree_item item = {
		.name = name, .parent = parent, .mode = file.status.st_mode, .target = target
	};
	size_t count = local->tree.count;

	if (S_ISLNK(item.mode) && !target)
		return eb_error_errno(err, "cannot read %s", path);

	int r = eb_tree_add(&local->tree, item, err);

	if (r < 0)
		return eb_error_wrap(err, r, "%s", local->top);
	file.path = EB_TAKE(path);
	EB_PUSH(local->files, count, file);
	return 0;
}

/* What the layout itself needs, or a volume's file system. */
static bool is_scaffolding(const char *directory, const char *name)
{
	EB_AUTO_FREE char *path = eb_format("%s/%s", directory, name);
	EB_AUTO_FREE char *target = target_of(path);

	return eb_starts_with(name, "..") || strcmp(name, "lost+found") == 0 ||
	       (target && eb_starts_with(target, EB_DATA_LINK "/"));
}

static int by_bytes(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static int add_names(struct eb_local_tree *local, size_t parent, const char *directory,
		     bool in_layout, struct eb_error *err)
{
	EB_AUTO_FREE struct dirent **names = NULL;
	int count = scandir(directory, &names, NULL, by_bytes);
	int r = count < 0 ? eb_error_errno(err, "cannot read %s", directory) : 0;

	for (int i = 0; i < count; i++) {
		const char *name = names[i]->d_name;

		if (r == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    !(in_layout && is_scaffolding(directory, name)))
			r = add_name(local, parent, directory, name, err);
		free(names[i]);
	}
	return r;
}

static int add_directory(struct eb_local_tree *local, size_t index, struct eb_error *err)
{
	const char *path = local->files[index].path;
	EB_AUTO_FREE char *data = data_of(path);
	struct stat status;

	if (!data)
		return add_names(local, index, path, false, err);
	if (lstat(data, &status) < 0)
		return eb_error_errno(err, "cannot read %s", data);
	if (!S_ISDIR(status.st_mode))
		return eb_error_set(err, -EINVAL, "%s/" EB_DATA_LINK " leads to no directory",
				    path);
	local->tree.items[index].mode = status.st_mode; /* a volume's own is open to all */

	int r = add_names(local, index, data, false, err);

	return r < 0 ? r : add_names(local, index, path, true, err);
}

int eb_local_tree_read(const char *path, struct eb_local_tree *local, struct eb_error *err)
{
	struct stat status;

	*local = (struct eb_local_tree){ .top = eb_strdup(path) };
	if (stat(path, &status) < 0)
		return eb_error_errno(err, "cannot read %s", path);
	if (!S_ISDIR(status.st_mode))
		return eb_error_set(err, -EINVAL, "%s is not a directory", path);
	local->files = eb_grow(NULL, 0, sizeof(*local->files));
	local->files[0] = (struct eb_local_file){ eb_strdup(path), status };

	int r = eb_tree_add(&local->tree, (struct eb_tree_item){ .mode = status.st_mode }, err);

	for (size_t i = 0; r == 0 && i < local->tree.count; i++)
		if (S_ISDIR(local->tree.items[i].mode))
			r = add_directory(local, i, err);
	return r;
}

void eb_local_tree_clear(struct eb_local_tree *local)
{
	for (size_t i = 0; i < local->tree.count; i++)
		free(local->files[i].path);
	free(local->files);
	free(local->top);
	eb_tree_clear(&local->tree);
	*local = (struct eb_local_tree){ 0 };
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_mode == b->st_mode &&
	       (S_ISDIR(a->st_mode) ||
		(a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
		 a->st_mtim.tv_nsec == b->st_mtim.tv_nsec));
}

static int changed(const char *path, struct eb_error *err)
{
	return eb_error_set(err, -EIO,
			    "%s changed while it was read; try again when it is complete", path);
}

static int read_file(const struct eb_ctx *ctx, const struct eb_local_file *file, eb_sink *sink,
		     void *context, struct eb_error *err)
{
	EB_AUTO_CLOSE int fd =
		open(file->path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	EB_CLEANUP(eb_buf_wipe) struct eb_buf block = { 0 };
	size_t room = EB_MIN((size_t)file->status.st_size + 1, BLOCK);
	struct stat status;
	int r = 0;

	if (fd < 0 || fstat(fd, &status) < 0)
		return eb_error_errno(err, "cannot read %s", file->path);
	if (!is_unchanged(&status, &file->status))
		return changed(file->path, err);
	for (ssize_t size = (ssize_t)room; r == 0 && size == (ssize_t)room;) {
		size = eb_read_all(fd, eb_buf_reset(&block, room), room);
		if (size < 0)
			return eb_error_set(err, (int)size, "cannot read %s: %s", file->path,
					    strerror((int)-size));
		r = eb_ctx_check(ctx, err);
		if (r == 0)
			r = sink(eb_span_of(block.data, (size_t)size), context, err);
	}
	return r;
}

static int read_item(const struct eb_ctx *ctx, size_t index, eb_sink *sink, void *sink_context,
		     void *context, struct eb_error *err)
{
	return read_file(ctx, &((const struct eb_local_tree *)context)->files[index], sink,
			 sink_context, err);
}

static int check_unchanged(void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_local_tree_clear) struct eb_local_tree now = { 0 };
	const struct eb_local_tree *before = context;
	int r = eb_local_tree_read(before->top, &now, err);

	if (r == 0 && now.tree.count != before->tree.count)
		return changed(before->top, err);
	for (size_t i = 0; r == 0 && i < now.tree.count; i++)
		if (strcmp(now.files[i].path, before->files[i].path) != 0 ||
		    !is_unchanged(&now.files[i].status, &before->files[i].status))
			r = changed(before->files[i].path, err);
	return r;
}

struct eb_tree_source eb_local_tree_source(struct eb_local_tree *local)
{
	return (struct eb_tree_source){
		.tree = &local->tree, .read = read_item, .check = check_unchanged, .context = local
	};
}

static int hash_bytes(struct eb_span bytes, void *hash, struct eb_error *err)
{
	(void)err;
	EVP_DigestUpdate(hash, bytes.data, bytes.size);
	return 0;
}

int eb_local_digest(const struct eb_ctx *ctx, const struct eb_local_file *file,
		    struct eb_id *digest, struct eb_error *err)
{
	EB_AUTO_FREE char *target = target_of(file->path);
	EB_AUTO_FREE char *kind =
		eb_format("%o %s\n", file->status.st_mode & S_IFMT, target ? target : "");
	EVP_MD_CTX *hash = eb_must(EVP_MD_CTX_new());

	EVP_DigestInit(hash, EVP_sha256());
	EVP_DigestUpdate(hash, kind, strlen(kind));

	int r = S_ISREG(file->status.st_mode) ? read_file(ctx, file, hash_bytes, hash, err) : 0;

	EVP_DigestFinal(hash, digest->bytes, NULL);
	EVP_MD_CTX_free(hash);
	return r;
}
