/* bundle.c - a tree that is put together in memory, and saved in one step. */
#include "store/bundle.h"

#include <string.h>

#include "lib/internal.h"

struct part {
	char *path;
	size_t depth;
	uint32_t mode;
	bool implied;	       /* a directory that was not added itself */
	struct eb_buf content; /* of a link: its target, with a NUL */
};

struct eb_blob_bundle {
	struct eb_map parts;	 /* by path */
	struct eb_error failure; /* of an addition; it is the answer to every later call */
};

static struct part *ensure_part(struct eb_blob_bundle *bundle, struct eb_span path, size_t depth)
{
	struct part *part = eb_map_get(&bundle->parts, path);

	if (part)
		return part;
	part = EB_NEW(struct part);
	*part = (struct part){ .path = eb_format("%.*s", (int)path.size, (const char *)path.data),
			       .depth = depth,
			       .mode = S_IFDIR | S_IRWXU,
			       .implied = true };
	eb_map_put(&bundle->parts, path, part);
	return part;
}

struct eb_blob_bundle *eb_blob_bundle_new(void)
{
	struct eb_blob_bundle *bundle = EB_NEW(struct eb_blob_bundle);

	ensure_part(bundle, eb_span_text(""), 0);
	return bundle;
}

/* What a directory must allow so that whoever may use a file in it can reach that. */
static uint32_t access_to(uint32_t mode)
{
	if (S_ISLNK(mode))
		return 0;
	return (mode & S_IRWXG ? S_IRGRP | S_IXGRP : 0U) |
	       (mode & S_IRWXO ? S_IROTH | S_IXOTH : 0U);
}

static int place(struct eb_blob_bundle *bundle, const char *path, uint32_t mode,
		 struct eb_span content, struct eb_error *err)
{
	EB_AUTO_FREE char *tidy = eb_path_tidy(path);
	size_t depth = 0;

	for (size_t end = 0; tidy[end]; end += 1 + strcspn(tidy + end + 1, "/")) {
		struct part *above = ensure_part(bundle, eb_span_of(tidy, end), depth++);

		if (!S_ISDIR(above->mode))
			return eb_error_set(err, -ENOTDIR, "%s is not a directory", above->path);
		above->mode |= above->implied ? access_to(mode) : 0;
	}

	bool is_new = !eb_map_has(&bundle->parts, eb_span_text(tidy));
	struct part *part = ensure_part(bundle, eb_span_text(tidy), depth);

	if (!is_new && !(part->implied && S_ISDIR(mode)))
		return eb_error_set(err, -EINVAL, "the bundle has that name already");
	if (bundle->parts.count > EB_TREE_NAMES_MAX + 1)
		return eb_error_set(err, -E2BIG, "a bundle can have %d names", EB_TREE_NAMES_MAX);
	part->mode = mode;
	part->implied = false;
	eb_buf_append(&part->content, content.data, content.size);
	return 0;
}

static int check_part(const char *path, uint32_t type, uint32_t mode, struct eb_span content,
		      struct eb_error *err)
{
	if (mode > ACCESSPERMS)
		return eb_error_set(err, -EINVAL, "the mode %#o is over 0777", mode);
	if (content.size > EB_FILE_MAX)
		return eb_error_set(err, -EFBIG, "it is over the limit for a bundle");
	if (type == S_IFLNK && (content.size < 2 || content.size > EB_PATH_MAX))
		return eb_error_set(err, -EINVAL, "a link's target has 1 to %d bytes",
				    EB_PATH_MAX - 1);
	return type == S_IFDIR ? eb_path_check_given(path, err) : eb_path_check_file(path, err);
}

static int add(struct eb_blob_bundle *bundle, const char *path, uint32_t type, uint32_t mode,
	       struct eb_span content)
{
	struct eb_error err = { 0 };
	int r = eb_lib_check_given(bundle && path && (content.data || content.size == 0), &err);

	if (bundle && bundle->failure.code < 0)
		return eb_lib_leave(eb_error_copy(&err, bundle->failure.code, &bundle->failure),
				    NULL, &err);
	if (r == 0)
		r = check_part(path, type, mode, content, &err);
	if (r == 0)
		r = place(bundle, path, type | mode, content, &err);

	int status = eb_lib_leave(r, path, &err);

	/* A commit would now publish the tree with a part missing. */
	if (r < 0 && bundle)
		eb_error_copy(&bundle->failure, r, &err);
	return status;
}

int eb_blob_bundle_add_file(struct eb_blob_bundle *bundle, const char *path, uint32_t mode,
			    const void *data, size_t size)
{
	return add(bundle, path, S_IFREG, mode, eb_span_of(data, size));
}

int eb_blob_bundle_add_directory(struct eb_blob_bundle *bundle, const char *path, uint32_t mode)
{
	return add(bundle, path, S_IFDIR, mode, (struct eb_span){ 0 });
}

int eb_blob_bundle_add_link(struct eb_blob_bundle *bundle, const char *path, const char *target)
{
	return add(bundle, path, S_IFLNK, ACCESSPERMS,
		   eb_span_of(target, target ? strlen(target) + 1 : 1));
}

/* Level by level, then by parent, then by name: as a local directory is read. */
static int in_tree_order(const void *left, const void *right)
{
	const struct part *a = *(const struct part *const *)left;
	const struct part *b = *(const struct part *const *)right;
	size_t same = 0;

	if (a->depth != b->depth)
		return a->depth < b->depth ? -1 : 1;
	while (a->path[same] && a->path[same] == b->path[same])
		same++;
	return (a->path[same] == '/' ? 0 : (uint8_t)a->path[same]) -
	       (b->path[same] == '/' ? 0 : (uint8_t)b->path[same]);
}

/* `parts` gets them by their index in the tree. */
static int build_tree(const struct eb_blob_bundle *bundle, const struct part **parts,
		      struct eb_tree *tree, struct eb_error *err)
{
	size_t count = 0;
	int r = 0;

	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(&bundle->parts, &cursor);)
		parts[count++] = cursor.value;
	qsort(parts, count, sizeof(void *), in_tree_order);
	for (size_t i = 0; r == 0 && i < count; i++) {
		const struct part *part = parts[i];
		const char *name = eb_path_last(part->path);
		EB_AUTO_FREE char *above = eb_format(
			"%.*s", part->depth > 1 ? (int)(name - part->path) - 1 : 0, part->path);

		r = eb_tree_add(
			tree,
			(struct eb_tree_item){
				.name = name,
				.parent = i > 0 ? eb_tree_index(tree, above) : 0,
				.mode = part->mode,
				.target = S_ISLNK(part->mode) ? (char *)part->content.data : NULL },
			err);
	}
	return r;
}

static int read_part(const struct eb_ctx *ctx, size_t index, eb_sink *sink, void *sink_context,
		     void *parts, struct eb_error *err)
{
	const struct eb_buf *content = &((const struct part **)parts)[index]->content;

	(void)ctx;
	return content->size > 0 ? sink(eb_buf_span(content), sink_context, err) : 0;
}

static int commit(struct eb_store *store, struct eb_path_save *to,
		  const struct eb_blob_bundle *bundle, struct eb_entry *entry, struct eb_error *err)
{
	EB_AUTO_FREE const struct part **parts = eb_alloc(bundle->parts.count, sizeof(void *));
	EB_CLEANUP(eb_tree_clear) struct eb_tree tree = { 0 };
	struct eb_tree_source source = { .tree = &tree, .read = read_part, .context = parts };
	int r = bundle->failure.code < 0
			? eb_error_copy(err, bundle->failure.code, &bundle->failure)
			: build_tree(bundle, parts, &tree, err);

	if (r == 0)
		r = eb_path_save_begin(EB_BACKGROUND, store, to, err);
	if (r == 0)
		r = eb_bundle_save(EB_BACKGROUND, store, to, &source, entry, err);
	if (r == 0)
		eb_store_upkeep(EB_BACKGROUND, store);
	return r;
}

int eb_blob_bundle_commit(struct eb_blob_store *store, const char *path,
			  const struct eb_blob_bundle *bundle, uint64_t if_generation,
			  unsigned flags, uint64_t *generation)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct eb_path_save to = { .path = path };
	struct eb_error err = { 0 };
	int r = eb_lib_enter_path(store, path, bundle != NULL, &err);

	if (if_generation != EB_BLOB_ALWAYS)
		to.save = (struct eb_save){ .expect = EB_EXPECT_NUMBER, .expected = if_generation };
	to.save.kind = flags & EB_BLOB_REPLACE_DIRECTORY ? EB_SAVE_OVER_DIRECTORY : EB_SAVE_BUNDLE;
	if (r == 0)
		r = eb_lib_check_flags(flags, EB_BLOB_REPLACE_DIRECTORY, &err);
	if (r == 0)
		r = commit(store->store, &to, bundle, &entry, &err);
	if (r == 0 && generation)
		*generation = entry.generation.number;
	return eb_lib_leave(r, path, &err);
}

static void part_free(void *value)
{
	struct part *part = value;

	eb_buf_wipe(&part->content);
	free(part->path);
	free(part);
}

void eb_blob_bundle_free(struct eb_blob_bundle *bundle)
{
	if (bundle)
		eb_map_clear_with(&bundle->parts, part_free);
	free(bundle);
}
