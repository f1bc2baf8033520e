#include "store/bundle/content.h"

#include <errno.h>

#include "base/parallel.h"
#include "base/text.h"
#include "store/write/delta_base.h"
#include "store/write/writer.h"

#define THREADS 8

struct storing {
	const struct eb_ctx *ctx;
	struct eb_io *io;
	const struct eb_tree_source *source;
	const struct eb_stored_tree *base;
	struct eb_bundle_content *content;
	struct eb_map borrowable; /* the id of a small file of the base -> its root */
};

/* One file on its way. While it fits one chunk it needs no writer, and no call to etcd. */
struct intake {
	const struct storing *storing;
	struct eb_chunk_ref old; /* what the base has at its path */
	struct eb_buf start;
	struct eb_writer *writer;
};

static void intake_clear(struct intake *intake)
{
	eb_buf_wipe(&intake->start);
	eb_writer_free(intake->writer);
}

static int take_bytes(struct eb_span bytes, void *context, struct eb_error *err)
{
	struct intake *intake = context;
	const struct storing *storing = intake->storing;
	int r = 0;

	if (!intake->writer && intake->start.size + bytes.size <= EB_CHUNK_MIN) {
		eb_buf_append(&intake->start, bytes.data, bytes.size);
		return 0;
	}
	if (!intake->writer) {
		EB_AUTO(eb_reader_close)
		struct eb_reader *old = eb_reader_new(
			storing->io, &storing->base->name,
			&(struct eb_generation){ .root = intake->old }, storing->base->revision);

		intake->writer = eb_writer_new_within(storing->io, storing->content->upload, old);
		r = eb_writer_write(storing->ctx, intake->writer, intake->start.data,
				    intake->start.size, err);
	}
	return r < 0 ? r
		     : eb_writer_write(storing->ctx, intake->writer, bytes.data, bytes.size, err);
}

static int add_chunk(const struct storing *storing, enum eb_chunk_kind kind, const struct eb_id *id,
		     struct eb_span plain, struct eb_error *err)
{
	struct eb_buf stored = { 0 };

	eb_chunk_encode(&storing->io->ns->keys.coding, kind, id, plain, &stored);
	return eb_upload_add(storing->ctx, storing->content->upload, id, &stored, err);
}

static int store_small(const struct intake *intake, struct eb_chunk_ref *root, struct eb_error *err)
{
	const struct storing *storing = intake->storing;
	const struct eb_cipher *cipher = storing->io->ns->keys.coding.cipher;
	struct eb_span plain = eb_buf_span(&intake->start);

	*root = (struct eb_chunk_ref){ .kind = EB_REF_DATA,
				       .size = plain.size,
				       .id = eb_id_of(cipher, EB_CHUNK_DATA, plain),
				       .boundaries = eb_boundary_hashes_of(plain) };

	const struct eb_chunk_ref *known = eb_map_get(&storing->borrowable, eb_id_span(&root->id));

	/* Its id may be from before a rekey. */
	if (!known && intake->old.size == plain.size &&
	    eb_id_matches(cipher, EB_CHUNK_DATA, plain, &intake->old.id))
		known = &intake->old;
	if (!known || known->size != plain.size || eb_ref_is_damaged(storing->io, known))
		return add_chunk(storing, EB_CHUNK_DATA, &root->id, plain, err);
	*root = *known;
	return 0;
}

static int end_intake(struct intake *intake, struct eb_tree_item *item, struct eb_error *err)
{
	struct eb_state_scan scan = { 0 };

	if (intake->writer) {
		int r = eb_writer_finish(intake->storing->ctx, intake->writer, err);

		item->root = eb_writer_content(intake->writer)->root;
		item->state = eb_writer_content(intake->writer)->state;
		return r;
	}
	eb_state_scan_feed(&scan, eb_buf_span(&intake->start));
	item->state = eb_state_scan_result(&scan);
	return intake->start.size ? store_small(intake, &item->root, err) : 0;
}

static int store_file(size_t index, void *context, struct eb_error *err)
{
	const struct storing *storing = context;
	struct eb_tree_item *item = &storing->content->tree.items[index];
	const struct eb_tree_item *old = eb_tree_find(&storing->base->tree, item->path);
	EB_CLEANUP(intake_clear) struct intake intake = { .storing = storing };

	if (!S_ISREG(item->mode))
		return 0;
	if (old)
		intake.old = old->root;

	int r = storing->source->read(storing->ctx, index, take_bytes, &intake,
				      storing->source->context, err);

	return r < 0 ? r : end_intake(&intake, item, err);
}

static int store_listing(const struct storing *storing, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf listing = { 0 };
	EB_CLEANUP(intake_clear)
	struct intake intake = { .storing = storing,
				 .old = storing->base->entry.generation.listing };
	struct eb_tree_item stored = { 0 };

	eb_listing_encode(&storing->content->tree, &listing);
	if (listing.size > EB_LISTING_BYTES_MAX)
		return eb_error_set(err, -E2BIG,
				    "its names and links take over %s; take a part of it",
				    eb_text_size(EB_LISTING_BYTES_MAX).text);

	int r = take_bytes(eb_buf_span(&listing), &intake, err);

	if (r == 0)
		r = end_intake(&intake, &stored, err);
	storing->content->generation.listing = stored.root;
	return r;
}

/* The manifests above a listing and its files. */
struct manifests {
	struct eb_chunk_ref root;
	struct eb_manifest *items;
	size_t count;
};

static struct manifests manifests_above(const struct eb_io *io, const struct eb_chunk_ref *listing,
					const struct eb_tree *tree)
{
	EB_CLEANUP(eb_layout_clear) struct eb_layout layout = { 0 };
	struct manifests built = { 0 };

	EB_PUSH(layout.refs, layout.count, *listing);
	for (size_t i = 0; i < tree->count; i++)
		if (tree->items[i].root.size > 0)
			EB_PUSH(layout.refs, layout.count, tree->items[i].root);
	built.items = eb_layout_build(io->ns->keys.coding.cipher, &layout, false, &built.root);
	built.count = layout.manifest_count;
	return built;
}

static void manifests_clear(struct manifests *built)
{
	for (size_t i = 0; i < built->count; i++)
		eb_buf_clear(&built->items[i].plain);
	free(built->items);
}

/* The base's manifests are built again from its listing, which spares reading them. */
static int store_manifests(const struct storing *storing, struct eb_error *err)
{
	struct eb_generation *next = &storing->content->generation;
	const struct eb_generation *base = &storing->base->entry.generation;
	EB_CLEANUP(manifests_clear)
	struct manifests old = manifests_above(storing->io, &base->listing, &storing->base->tree);
	EB_CLEANUP(manifests_clear)
	struct manifests built =
		manifests_above(storing->io, &next->listing, &storing->content->tree);
	EB_CLEANUP(eb_map_clear) struct eb_map stored = { 0 };
	int r = 0;

	next->root = built.root;
	if (built.root.size > EB_FILE_MAX)
		return eb_error_set(err, -EFBIG, "a bundle can have %s; take a part of it",
				    eb_text_size(EB_FILE_MAX).text);
	for (size_t i = 0; eb_same_bytes(&old.root, &base->root) && i < old.count; i++)
		if (!eb_namespace_is_damaged(storing->io->ns, &old.items[i].id))
			eb_map_put(&stored, eb_id_span(&old.items[i].id), NULL);
	for (size_t i = 0; r == 0 && i < built.count; i++)
		if (!eb_map_has(&stored, eb_id_span(&built.items[i].id)))
			r = add_chunk(storing, EB_CHUNK_MANIFEST, &built.items[i].id,
				      eb_buf_span(&built.items[i].plain), err);
	return r;
}

static void take_shape(struct eb_tree *tree, const struct eb_tree *source)
{
	tree->object = source->object;
	for (size_t i = 0; i < source->count; i++) {
		const struct eb_tree_item *item = &source->items[i];

		(void)eb_tree_add(
			tree,
			(struct eb_tree_item){ .name = item->name,
					       .parent = item->parent,
					       .mode = item->mode & (S_IFMT | ACCESSPERMS),
					       .target = item->target },
			NULL);
	}
}

int eb_bundle_content_store(const struct eb_ctx *ctx, struct eb_io *io,
			    const struct eb_tree_source *source, const struct eb_stored_tree *base,
			    struct eb_bundle_content *content, struct eb_error *err)
{
	struct storing storing = {
		.ctx = ctx, .io = io, .source = source, .base = base, .content = content
	};

	*content = (struct eb_bundle_content){ .upload = eb_upload_new(io) };
	for (size_t i = 0; i < source->tree->count; i++)
		if (!eb_is_listable(source->tree->items[i].mode))
			return eb_error_set(
				err, -EINVAL,
				"%s is no file, directory or link, so a bundle cannot have it",
				source->tree->items[i].path);
	take_shape(&content->tree, source->tree);
	for (size_t i = 0; i < base->tree.count; i++)
		eb_map_put(&storing.borrowable, eb_id_span(&base->tree.items[i].root.id),
			   &base->tree.items[i].root);

	int r = eb_namespace_read_damage(ctx, io->ns, err);

	if (r == 0)
		r = eb_parallel(ctx, content->tree.count, THREADS, store_file, &storing, err);
	if (r == 0 && source->check)
		r = source->check(source->context, err);
	if (r == 0)
		r = store_listing(&storing, err);
	if (r == 0)
		r = store_manifests(&storing, err);
	content->generation.added_bytes = eb_upload_added_bytes(content->upload);
	eb_map_clear(&storing.borrowable);
	return r;
}

int eb_bundle_content_secure(const struct eb_ctx *ctx, struct eb_io *io,
			     struct eb_bundle_content *content, struct eb_error *err)
{
	EB_CLEANUP(eb_layout_clear) struct eb_layout layout = { 0 };
	struct eb_source source = { .io = io, .root = content->generation.root };
	size_t count = 0;
	int r = eb_upload_flush(ctx, content->upload, 0, err);

	if (r == 0)
		r = eb_layout_load(ctx, &source, &layout, err);
	if (r < 0)
		return r == EB_E_CORRUPT ? eb_error_wrap(err, EB_E_CHUNKS_LOST, "nothing was saved")
					 : r;

	EB_AUTO_FREE struct eb_id *ids = eb_layout_chunks(&layout, &count);

	return eb_upload_secure(ctx, content->upload, ids, count, err);
}

void eb_bundle_content_clear(struct eb_bundle_content *content)
{
	if (content->upload)
		eb_upload_free(content->upload);
	eb_tree_clear(&content->tree);
	*content = (struct eb_bundle_content){ 0 };
}
