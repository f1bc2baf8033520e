#include "bundle/install.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "bundle/links.h"

#define DIGEST_ATTRIBUTE "user.etcdblob.digest"
#define MODES_ATTRIBUTE "user.etcdblob.modes"
#define OLD_TREE_MS 10000
#define LOCK_POLL_MS 20

struct place {
	char *path; /* with no link in its last part */
	char *parent;
	bool exists;
	struct stat status;
};

static void place_clear(struct place *place)
{
	free(place->path);
	free(place->parent);
}

static int find_place(const char *path, struct place *place, struct eb_error *err)
{
	place->exists = stat(path, &place->status) == 0;
	if (!*path)
		return eb_error_set(err, -EINVAL, "the destination's name is empty");
	if (!place->exists && errno != ENOENT)
		return eb_error_errno(err, "cannot write %s", path);
	place->path = place->exists ? realpath(path, NULL) : eb_strdup(path);
	if (!place->path)
		return eb_error_errno(err, "cannot write %s", path);

	EB_AUTO_FREE char *copy = eb_strdup(place->path);

	place->parent = eb_strdup(dirname(copy));
	return 0;
}

static char *beside(const char *path, const char *ending)
{
	EB_AUTO_FREE char *folder = eb_strdup(path);
	EB_AUTO_FREE char *name = eb_strdup(path);

	return eb_format("%s/.%.200s.etcdblob%s", dirname(folder), basename(name), ending);
}

char *eb_pending_path(const char *path, bool is_tree)
{
	return is_tree ? eb_format("%s/" EB_PENDING_FILE, path) : beside(path, ".pending");
}

/* Two installs into one place take turns. Returns a descriptor to close. */
static int lock_directory(const struct eb_ctx *ctx, const char *path, struct eb_error *err)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int r = fd < 0 ? eb_error_errno(err, "cannot open %s", path) : 0;

	while (r == 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		r = eb_ctx_sleep(ctx, LOCK_POLL_MS, err);
	if (r < 0)
		eb_close_auto(&fd);
	return r < 0 ? r : fd;
}

/* Its files are to get a group that only the directory itself can give them. */
static bool lends_group(const struct place *place)
{
	return (place->status.st_mode & S_ISGID) && geteuid() != 0 &&
	       place->status.st_gid != getegid() && !group_member(place->status.st_gid);
}

static bool must_stay(const struct place *place)
{
	struct statx status;
	struct stat here;

	return eb_has_links(place->path) || lends_group(place) || access(place->parent, W_OK) < 0 ||
	       (stat(".", &here) == 0 && here.st_dev == place->status.st_dev &&
		here.st_ino == place->status.st_ino) ||
	       (statx(AT_FDCWD, place->path, 0, 0, &status) == 0 &&
		(status.stx_attributes & STATX_ATTR_MOUNT_ROOT));
}

/* Empty unless it is a plain tree that we wrote. */
static struct eb_id_text written_digest(const struct place *place)
{
	struct eb_id_text written = { "" };

	(void)getxattr(place->path, DIGEST_ATTRIBUTE, written.text, sizeof(written.text) - 1);
	return written;
}

/* A destination never gets more rights than its user gave it, but our own choice is no limit. */
struct modes {
	uint16_t allowed;
	uint16_t given; /* by us */
};

/* Returns false if the directory's mode is its user's choice. */
static bool read_allowed(const struct place *place, mode_t *allowed)
{
	struct modes modes;
	bool is_ours = place->exists &&
		       getxattr(place->path, MODES_ATTRIBUTE, &modes, sizeof(modes)) ==
			       (ssize_t)sizeof(modes) &&
		       modes.given == (place->status.st_mode & ALLPERMS);

	*allowed = place->exists ? place->status.st_mode & ALLPERMS : ACCESSPERMS;
	if (is_ours)
		*allowed = modes.allowed;
	return is_ours;
}

/* Returns the mode for the destination, having noted it on `path`. We keep `own` rights. */
static mode_t choose_mode(const struct eb_tree *tree, const char *path, mode_t allowed, mode_t own)
{
	mode_t mode = (allowed & (tree->items[0].mode | S_ISGID | S_ISVTX)) | own;
	struct modes modes = { (uint16_t)allowed, (uint16_t)mode };

	(void)setxattr(path, MODES_ATTRIBUTE, &modes, sizeof(modes), 0);
	return mode;
}

static int set_mode(const char *path, mode_t mode, struct eb_error *err)
{
	return chmod(path, mode) < 0 ? eb_error_errno(err, "cannot write %s", path) : 0;
}

/* With links and a digest too, an earlier adoption was interrupted. */
static bool is_adoptable(const struct eb_ctx *ctx, const struct place *place)
{
	struct eb_id_text written = written_digest(place);

	return written.text[0] &&
	       (eb_has_links(place->path) || eb_is_as_written(ctx, place->path, written.text));
}

static int adopt(const struct eb_tree *tree, const struct place *place, struct eb_error *err)
{
	struct eb_id_text written = written_digest(place);
	mode_t mode = place->status.st_mode;

	if (!written.text[0])
		return 0; /* another was quicker */

	int r = mode & S_IWUSR ? 0 : set_mode(place->path, mode | S_IWUSR, err);

	if (r == 0)
		r = eb_links_adopt(place->path, written.text, tree->items[0].mode & ACCESSPERMS,
				   err);
	if (r == 0 && removexattr(place->path, DIGEST_ATTRIBUTE) < 0)
		r = eb_error_errno(err, "cannot write %s", place->path);
	return r;
}

static int install_within(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			  const struct place *place, const struct eb_install *to, bool adopts,
			  struct eb_error *err)
{
	EB_AUTO_CLOSE int lock = lock_directory(ctx, place->path, err);
	mode_t allowed = 0;
	bool sets_mode = read_allowed(place, &allowed);
	int r = lock >= 0 && adopts ? adopt(&stored->tree, place, err) : EB_MIN(lock, 0);

	if (r == 0)
		r = eb_links_install(ctx, stored, place->path, to->has_hook, to->spare, err);
	if (r < 0)
		return r;
	/* The files are in place, so a directory that is no longer ours to change is no failure. */
	if (sets_mode)
		(void)chmod(place->path, choose_mode(&stored->tree, place->path, allowed, S_IRWXU));
	if (!to->follows)
		(void)eb_links_tidy(place->path, 0);
	return r;
}

static int stage_links(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
		       const char *staging, const struct stat *replaced, bool mark_pending,
		       mode_t allowed, struct eb_error *err)
{
	int r = eb_stage_top(staging, replaced, err);

	if (r == 0)
		r = eb_links_install(ctx, stored, staging, mark_pending, EB_SPARE_NOTHING, err);
	return r < 0 ? r
		     : set_mode(staging, choose_mode(&stored->tree, staging, allowed, S_IRWXU),
				err);
}

static int exchange(const char *staging, const struct place *place, struct eb_error *err)
{
	if (place->exists && chown(staging, place->status.st_uid, place->status.st_gid) < 0 &&
	    errno != EPERM)
		return eb_error_errno(err, "cannot write %s", staging);
	/* A plain rename replaces an empty directory, and no other. */
	if (rename(staging, place->path) < 0 &&
	    (!place->exists ||
	     renameat2(AT_FDCWD, staging, AT_FDCWD, place->path, RENAME_EXCHANGE) < 0))
		return eb_error_errno(err, "cannot replace %s", place->path);
	return eb_sync_directory(place->parent, err);
}

/* An empty one may be watched already. */
static bool is_empty(const char *path)
{
	EB_CLEANUP(eb_local_tree_clear) struct eb_local_tree local = { 0 };

	return eb_local_tree_read(path, &local, NULL) == 0 && local.tree.count == 1;
}

static int replace(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
		   const struct place *place, const struct eb_install *to, const char *staging,
		   struct eb_error *err)
{
	EB_CLEANUP(eb_hashed_tree_clear) struct eb_hashed_tree staged = { 0 };
	const struct stat *replaced = place->exists ? &place->status : NULL;
	const struct eb_tree *tree = &stored->tree;
	const char *digest = staged.digest.text;
	struct eb_id_text written = written_digest(place);
	int difference = EB_OTHER_CONTENT;
	mode_t allowed = 0;
	int r = eb_stage(ctx, stored, staging, replaced, &staged, err);

	if (r == 0 && replaced)
		r = difference = eb_compare_with_staged(ctx, place->path, written.text, &staged,
							tree, to->spare, err);
	if (r < 0)
		return r;
	/* Another's, with the same content. It stays theirs, so it could not be kept current. */
	if (replaced && !written.text[0] && !is_empty(place->path))
		return to->follows ? eb_not_ours(place->path, "all", err) : EB_SAME_TREE;
	(void)read_allowed(place, &allowed);
	if (to->follows || setxattr(staging, DIGEST_ATTRIBUTE, digest, strlen(digest), 0) < 0)
		r = stage_links(ctx, stored, staging, replaced,
				to->has_hook && difference == EB_OTHER_CONTENT, allowed, err);
	else
		r = eb_stage_seal(tree, staging,
				  choose_mode(tree, staging, allowed, S_IRUSR | S_IXUSR), err);
	if (r == 0)
		r = exchange(staging, place, err);
	return r < 0 ? r : difference;
}

static int install_beside(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
			  const struct place *place, const struct eb_install *to,
			  struct eb_error *err)
{
	EB_AUTO_FREE char *staging = beside(place->path, "");
	int r = replace(ctx, stored, place, to, staging, err);

	eb_discard_tree(staging);
	return r;
}

int eb_install_tree(const struct eb_ctx *ctx, const struct eb_stored_tree *stored,
		    const struct eb_install *to, struct eb_error *err)
{
	EB_CLEANUP(place_clear) struct place place = { 0 };
	int r = find_place(to->path, &place, err);

	if (r < 0)
		return r;
	if (place.exists && !S_ISDIR(place.status.st_mode))
		return eb_error_set(err, -EEXIST, "%s is not a directory; name another place",
				    to->path);

	bool stays = place.exists && must_stay(&place);
	bool adopts = place.exists && (stays || to->follows) && is_adoptable(ctx, &place);

	if (stays || adopts || (place.exists && to->follows && is_empty(place.path))) {
		r = install_within(ctx, stored, &place, to, adopts, err);
	} else {
		EB_AUTO_CLOSE int lock = lock_directory(ctx, place.parent, err);

		place.exists = stat(place.path, &place.status) == 0;
		r = lock < 0 ? lock : install_beside(ctx, stored, &place, to, err);
	}
	return r < 0 ? r : r == EB_OTHER_CONTENT;
}

bool eb_install_tidy(const char *path)
{
	EB_AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return true;
	return eb_links_tidy(path, OLD_TREE_MS);
}

static int write_bytes(struct eb_span bytes, void *context, struct eb_error *err)
{
	const struct eb_new_file *file = context;
	int r = eb_write_all(file->fd, bytes.data, bytes.size);

	return r < 0 ? eb_error_set(err, r, "cannot write %s: %s", file->path, strerror(-r)) : 0;
}

static bool has_same_bytes(const struct eb_ctx *ctx, const struct place *place,
			   const struct eb_new_file *file)
{
	struct eb_local_file old = { place->path, place->status };
	struct eb_local_file next = { .path = file->temporary };
	struct eb_id digests[2];

	return place->exists && fstat(file->fd, &next.status) == 0 &&
	       next.status.st_size == old.status.st_size &&
	       eb_local_digest(ctx, &old, &digests[0], NULL) == 0 &&
	       eb_local_digest(ctx, &next, &digests[1], NULL) == 0 &&
	       eb_id_equal(&digests[0], &digests[1]);
}

int eb_install_file(const struct eb_ctx *ctx, struct eb_reader *reader, const struct eb_install *to,
		    struct eb_error *err)
{
	EB_CLEANUP(place_clear) struct place place = { 0 };
	EB_CLEANUP(eb_new_file_discard) struct eb_new_file file = { 0 };
	EB_AUTO_FREE char *pending = eb_pending_path(to->path, false);
	int r = find_place(to->path, &place, err);

	if (r == 0 && place.exists && !S_ISREG(place.status.st_mode))
		r = eb_error_set(err, -EINVAL, "%s is not a regular file; name one", to->path);
	if (r == 0)
		r = eb_new_file_open(&file, place.path, 0600, err);
	if (r == 0)
		r = eb_reader_stream(ctx, reader, write_bytes, &file, err);
	if (r != 0 || has_same_bytes(ctx, &place, &file))
		return r;
	if (place.exists && eb_inherit_access(file.fd, &place.status) < 0)
		return eb_error_errno(err, "cannot keep the mode of %s", to->path);
	r = to->has_hook ? eb_mark_pending(pending, err) : 0;
	if (r == 0)
		r = eb_new_file_commit(&file, err);
	return r < 0 ? r : 1;
}
