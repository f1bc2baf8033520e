/* manifest.h - a file as a flat list of chunks, and the tree of manifests that stores the list.
 *
 * The tree is cut by content, like the file, so an edit rewrites one short manifest per level. A
 * root that can be stored as a patch may be long, so most files need no other manifest.
 */
#pragma once
#include "store/read/content.h"

/* Twice what the largest file needs. These bound what a stored tree can make a reader allocate. */
#define EB_LAYOUT_REFS_MAX (2 * (EB_FILE_MAX / EB_CHUNK_MIN))
#define EB_LAYOUT_DEPTH_MAX 8

struct eb_layout {
	struct eb_chunk_ref *refs; /* data and patches, in order */
	size_t count;
	uint64_t *offsets;	 /* count + 1 of them */
	struct eb_id *manifests; /* the chunks that store the tree */
	size_t manifest_count;
};

void eb_layout_clear(struct eb_layout *layout);

int eb_layout_load(const struct eb_ctx *ctx, const struct eb_source *source,
		   struct eb_layout *layout, struct eb_error *err);

struct eb_manifest {
	struct eb_id id;
	struct eb_buf plain;
};

/* Completes a layout that has only its chunk refs, and gives its root. Returns one manifest for
 * each of layout->manifests, the root last; the caller clears their buffers and frees the array. */
struct eb_manifest *eb_layout_build(const struct eb_cipher *cipher, struct eb_layout *layout,
				    bool long_root, struct eb_chunk_ref *root);

/* The chunk ref that holds this offset; past the end, the last. The layout must have one. */
size_t eb_layout_find(const struct eb_layout *layout, uint64_t offset);

/* Every chunk that etcd must hold for the file, each once. The caller frees the array. */
struct eb_id *eb_layout_chunks(const struct eb_layout *layout, size_t *count);
