#include "store/write/manifests.h"

#include "chunk/patch.h"
#include "store/read/stored.h"

/* A patch costs each record of its generation two more ids, which a short manifest is not worth. */
#define PATCH_MANIFEST_FROM (2 * EB_KIB)

static int store_manifest(const struct eb_ctx *ctx, struct eb_encoder *encoder,
			  const struct eb_manifest *manifest, struct eb_error *err)
{
	struct eb_buf stored = { 0 };
	bool adopted = false;
	int r = 0;

	if (encoder->delta_base && eb_delta_base_stores(encoder->delta_base, &manifest->id)) {
		atomic_store(&encoder->borrowed, true);
		return 0;
	}
	/* Only a file whose chunks etcd had is likely to find its manifests there too. */
	if (eb_upload_has_adopted(encoder->upload))
		r = eb_upload_adopt(ctx, encoder->upload, &manifest->id, 1, &adopted, err);
	if (r < 0 || adopted)
		return r;
	eb_chunk_encode(&encoder->io->ns->keys.coding, EB_CHUNK_MANIFEST, &manifest->id,
			eb_buf_span(&manifest->plain), &stored);
	eb_stored_offer(encoder->io, &manifest->id, eb_buf_span(&stored), manifest->plain.size);
	return eb_upload_add(ctx, encoder->upload, &manifest->id, &stored, err);
}

/* Only against a base that is at hand, and only if the patch is small. */
static bool make_root_patch(const struct eb_ctx *ctx, struct eb_encoder *encoder,
			    const struct eb_manifest *manifest, const struct eb_id *base_id,
			    struct eb_buf *patch)
{
	const struct eb_chunk_ref whole = { .kind = EB_REF_MANIFEST, .id = *base_id };
	struct eb_span plain = eb_buf_span(&manifest->plain);
	struct eb_cached *base = NULL;

	if (plain.size < PATCH_MANIFEST_FROM || !eb_chunk_is_cached(encoder->io, base_id) ||
	    eb_namespace_is_damaged(encoder->io->ns, &manifest->id) ||
	    eb_content_get(ctx, eb_delta_base_source(encoder->delta_base), &whole, 1, &base, NULL) <
		    0)
		return false;

	/* Its ids are hex digits, so the whole manifest would shrink by half. */
	bool made =
		eb_patch_make(eb_cached_bytes(base), plain, plain.size / 2 / EB_PATCH_GAIN, patch);

	eb_content_release(encoder->io, &base, 1);
	return made;
}

/* Returns 1 if the root is now a patch. A bundle's manifests list its files' roots, so those stay
 * whole. */
static int patch_root(const struct eb_ctx *ctx, struct eb_encoder *encoder,
		      const struct eb_manifest *manifest, struct eb_chunk_ref *root,
		      struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf patch = { 0 };
	const struct eb_coding *coding = &encoder->io->ns->keys.coding;
	struct eb_buf stored = { 0 };

	if (!encoder->delta_base || encoder->shares_upload || coding->codec != EB_CODEC_ZSTD ||
	    eb_delta_base_stores(encoder->delta_base, &root->id))
		return 0;

	const struct eb_chunk_ref *old = &eb_delta_base_source(encoder->delta_base)->root;
	const struct eb_id *base = eb_ref_whole_chunk(old);

	if (!eb_ref_is_manifest(old) || eb_ref_is_damaged(encoder->io, old))
		return 0;
	if (eb_same_bytes(old, root)) {
		*root = *old;
		return 1;
	}
	if (!make_root_patch(ctx, encoder, manifest, base, &patch))
		return 0;
	root->kind = EB_REF_MANIFEST_PATCH;
	root->base = *base;
	root->patch = eb_id_of(coding->cipher, EB_CHUNK_PATCH, eb_buf_span(&patch));
	eb_chunk_encode(coding, EB_CHUNK_PATCH, &root->patch, eb_buf_span(&patch), &stored);

	int r = eb_upload_add(ctx, encoder->upload, &root->patch, &stored, err);

	return r < 0 ? r : 1;
}

static int store_root(const struct eb_ctx *ctx, struct eb_encoder *encoder,
		      const struct eb_manifest *manifest, struct eb_chunk_ref *root,
		      struct eb_error *err)
{
	struct eb_layout *layout = &encoder->layout;
	int r = patch_root(ctx, encoder, manifest, root, err);

	if (r <= 0)
		return r < 0 ? r : store_manifest(ctx, encoder, manifest, err);
	atomic_store(&encoder->borrowed, true);
	layout->manifests[layout->manifest_count - 1] = root->base;
	EB_PUSH(layout->manifests, layout->manifest_count, root->patch);
	return 0;
}

int eb_manifests_store(const struct eb_ctx *ctx, struct eb_encoder *encoder,
		       struct eb_chunk_ref *root, struct eb_error *err)
{
	const struct eb_coding *coding = &encoder->io->ns->keys.coding;
	EB_AUTO_FREE struct eb_manifest *manifests = eb_layout_build(
		coding->cipher, &encoder->layout, coding->codec == EB_CODEC_ZSTD, root);
	size_t count = encoder->layout.manifest_count;
	int r = 0;

	for (size_t i = 0; i < count; i++) {
		struct eb_manifest *manifest = &manifests[i];

		eb_cache_offer(encoder->io->cache, &manifest->id, eb_buf_span(&manifest->plain));
		if (r == 0)
			r = i + 1 < count ? store_manifest(ctx, encoder, manifest, err)
					  : store_root(ctx, encoder, manifest, root, err);
		eb_buf_clear(&manifest->plain);
	}
	return r;
}
