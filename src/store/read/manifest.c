#include "store/read/manifest.h"

#include "base/map.h"
#include "store/format/protobuf.h"
#include "store/format/record_file.h"

/* A manifest ends after a ref whose id has these bits clear: about 40 refs on average. */
#define GROUP_MASK 31
#define GROUP_MIN 8
#define GROUP_MAX 256
#define ROOT_MAX 64
#define LONG_ROOT_MAX 512

void eb_layout_clear(struct eb_layout *layout)
{
	free(layout->refs);
	free(layout->offsets);
	free(layout->manifests);
	*layout = (struct eb_layout){ 0 };
}

static void add_offsets(struct eb_layout *layout)
{
	layout->offsets = eb_alloc(layout->count + 1, sizeof(*layout->offsets));
	for (size_t i = 0; i < layout->count; i++)
		layout->offsets[i + 1] = layout->offsets[i] + layout->refs[i].size;
}

static int add_children(const struct eb_chunk_ref *parent, struct eb_span manifest,
			struct eb_layout *layout, struct eb_error *err)
{
	EB_AUTO_FREE struct eb_chunk_ref *children = NULL;
	struct eb_ref_chunks own = eb_ref_chunks(parent);
	size_t count = 0;
	uint64_t size = 0;
	int r = eb_manifest_decode(manifest, &children, &count, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++)
		size += children[i].size;
	if (size != parent->size || layout->count + count > EB_LAYOUT_REFS_MAX ||
	    layout->manifest_count >= EB_LAYOUT_REFS_MAX)
		return eb_record_refuse(err, EB_E_CORRUPT, "manifest");
	for (size_t i = 0; i < count; i++)
		EB_PUSH(layout->refs, layout->count, children[i]);
	for (size_t i = 0; i < own.count; i++)
		EB_PUSH(layout->manifests, layout->manifest_count, *own.items[i].id);
	return 0;
}

/* Appends a few chunk refs to the layout, each manifest replaced by what it lists. */
static int expand(const struct eb_ctx *ctx, const struct eb_source *source,
		  const struct eb_chunk_ref *refs, size_t count, struct eb_layout *layout,
		  struct eb_error *err)
{
	struct eb_cached *chunks[EB_CONTENT_BATCH] = { 0 };
	struct eb_chunk_ref manifests[EB_CONTENT_BATCH];
	size_t manifest_count = 0;

	for (size_t i = 0; i < count; i++)
		if (eb_ref_is_manifest(&refs[i]))
			manifests[manifest_count++] = refs[i];

	int r = manifest_count ? eb_content_get(ctx, source, manifests, manifest_count, chunks, err)
			       : 0;

	for (size_t i = 0, next = 0; r == 0 && i < count; i++) {
		if (eb_ref_is_manifest(&refs[i]))
			r = add_children(&refs[i], eb_cached_bytes(chunks[next++]), layout, err);
		else
			EB_PUSH(layout->refs, layout->count, refs[i]);
	}
	eb_content_release(source->io, chunks, manifest_count);
	return r;
}

static bool has_manifest(const struct eb_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++)
		if (eb_ref_is_manifest(&layout->refs[i]))
			return true;
	return false;
}

int eb_layout_load(const struct eb_ctx *ctx, const struct eb_source *source,
		   struct eb_layout *layout, struct eb_error *err)
{
	int r = 0;

	*layout = (struct eb_layout){ 0 };
	if (source->root.kind != EB_REF_NONE)
		EB_PUSH(layout->refs, layout->count, source->root);
	for (int depth = 0; r == 0 && has_manifest(layout); depth++) {
		EB_AUTO_FREE struct eb_chunk_ref *level = EB_TAKE(layout->refs);
		size_t count = layout->count;

		layout->count = 0;
		if (depth == EB_LAYOUT_DEPTH_MAX)
			r = eb_record_refuse(err, EB_E_CORRUPT, "manifest");
		for (size_t i = 0; r == 0 && i < count; i += EB_CONTENT_BATCH)
			r = expand(ctx, source, level + i, EB_MIN(count - i, EB_CONTENT_BATCH),
				   layout, err);
	}
	if (r < 0)
		eb_layout_clear(layout);
	else
		add_offsets(layout);
	return r;
}

static size_t group_size(const struct eb_chunk_ref *refs, size_t remaining)
{
	size_t size = GROUP_MIN;

	if (remaining <= GROUP_MIN)
		return remaining;
	while (size < EB_MIN(remaining, GROUP_MAX) && (refs[size - 1].id.bytes[0] & GROUP_MASK))
		size++;
	return size;
}

static struct eb_chunk_ref make_manifest(const struct eb_cipher *cipher,
					 const struct eb_chunk_ref *refs, size_t count,
					 struct eb_manifest *manifest)
{
	struct eb_chunk_ref parent = { .kind = EB_REF_MANIFEST };

	*manifest = (struct eb_manifest){ 0 };
	eb_manifest_encode(refs, count, &manifest->plain);
	manifest->id = eb_id_of(cipher, EB_CHUNK_MANIFEST, eb_buf_span(&manifest->plain));
	parent.id = manifest->id;
	for (size_t i = 0; i < count; i++)
		parent.size += refs[i].size;
	return parent;
}

struct eb_manifest *eb_layout_build(const struct eb_cipher *cipher, struct eb_layout *layout,
				    bool long_root, struct eb_chunk_ref *root)
{
	EB_AUTO_FREE struct eb_chunk_ref *parents =
		eb_alloc(layout->count / GROUP_MIN + 1, sizeof(*parents));
	const struct eb_chunk_ref *level = layout->refs;
	struct eb_manifest *manifests = NULL;
	size_t count = layout->count;

	while (count > 1) {
		bool is_root = count <= (long_root ? LONG_ROOT_MAX : ROOT_MAX);
		size_t parent_count = 0;

		/* Above the first level, a parent takes the place of a chunk ref already listed. */
		for (size_t first = 0, size = 0; first < count; first += size) {
			size_t index = layout->manifest_count;

			size = is_root ? count : group_size(level + first, count - first);
			manifests = eb_grow(manifests, index, sizeof(*manifests));
			parents[parent_count++] =
				make_manifest(cipher, level + first, size, &manifests[index]);
			EB_PUSH(layout->manifests, layout->manifest_count, manifests[index].id);
		}
		level = parents;
		count = parent_count;
	}
	*root = count > 0 ? level[0] : (struct eb_chunk_ref){ 0 };
	add_offsets(layout);
	return manifests;
}

size_t eb_layout_find(const struct eb_layout *layout, uint64_t offset)
{
	size_t low = 0;
	size_t high = layout->count - 1;

	while (low < high) {
		size_t middle = low + (high - low + 1) / 2;

		if (layout->offsets[middle] <= offset)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

struct eb_id *eb_layout_chunks(const struct eb_layout *layout, size_t *count)
{
	EB_CLEANUP(eb_map_clear) struct eb_map set = { 0 };
	struct eb_map_cursor cursor = { 0 };

	for (size_t i = 0; i < layout->manifest_count; i++)
		eb_map_put(&set, eb_id_span(&layout->manifests[i]), &layout->manifests[i]);
	for (size_t i = 0; i < layout->count; i++) {
		struct eb_ref_chunks chunks = eb_ref_chunks(&layout->refs[i]);

		for (size_t k = 0; k < chunks.count; k++)
			eb_map_put(&set, eb_id_span(chunks.items[k].id),
				   (void *)chunks.items[k].id);
	}

	struct eb_id *ids = eb_alloc(set.count + 1, sizeof(*ids));

	for (*count = 0; eb_map_next(&set, &cursor); (*count)++)
		ids[*count] = *(const struct eb_id *)cursor.value;
	return ids;
}
