#include "backup/picker.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "store/format/protobuf.h"
#include "store/format/record_file.h"
#include "store/read/manifest.h"

struct chunk {
	bool wanted;
	bool is_listed; /* a manifest whose items are wanted too, */
	int depth;	/* and how deep it lies */
	uint64_t offset;
	size_t size; /* 0: it has not come */
};

void eb_picker_clear(struct eb_picker *picker)
{
	eb_map_clear_with(&picker->chunks, free);
	if (picker->kept > 0)
		close(picker->fd);
}

static struct chunk *chunk_of(struct eb_picker *picker, const struct eb_id *id)
{
	struct chunk *chunk = eb_map_get(&picker->chunks, eb_id_span(id));

	if (!chunk) {
		chunk = EB_NEW(struct chunk);
		eb_map_put(&picker->chunks, eb_id_span(id), chunk);
	}
	return chunk;
}

static int refuse_chunk(const struct eb_id *id, const char *fault, struct eb_error *err)
{
	return eb_error_set(err, EB_E_CORRUPT, "chunk %.16s %s", eb_id_text(id).text, fault);
}

static const char *temporary_folder(void)
{
	const char *chosen = getenv("TMPDIR");

	return chosen && *chosen ? chosen : "/var/tmp";
}

static int temporary_failed(int code, struct eb_error *err)
{
	return eb_error_set(err, code == -ENOSPC ? code : -EIO,
			    "cannot keep chunks in %s: %s; set TMPDIR to a folder with room",
			    temporary_folder(), strerror(-code));
}

static int keep(struct eb_picker *picker, struct chunk *chunk, struct eb_span stored,
		struct eb_error *err)
{
	if (picker->kept == 0) {
		EB_AUTO_FREE char *path = eb_format("%s/etcdblob-XXXXXX", temporary_folder());

		picker->fd = mkostemp(path, O_CLOEXEC);
		if (picker->fd < 0)
			return temporary_failed(-errno, err);
		unlink(path);
	}
	picker->kept++;

	int r = eb_write_all(picker->fd, stored.data, stored.size);

	chunk->offset = picker->size;
	chunk->size = stored.size;
	picker->size += stored.size;
	return r < 0 ? temporary_failed(r, err) : 0;
}

static int load(const struct eb_picker *picker, const struct eb_id *id, enum eb_chunk_kind kind,
		struct eb_buf *plain, struct eb_error *err)
{
	const struct chunk *chunk = eb_map_get(&picker->chunks, eb_id_span(id));

	if (!chunk || chunk->size == 0)
		return refuse_chunk(id, "is missing", err);

	EB_AUTO_FREE uint8_t *stored = eb_resize(NULL, chunk->size, 1);
	ssize_t got = eb_pread_all(picker->fd, stored, chunk->size, chunk->offset);

	if (got < 0)
		return temporary_failed((int)got, err);
	return eb_chunk_decode(&picker->coding, kind, id, eb_span_of(stored, (size_t)got), plain,
			       err);
}

static int load_ref(const struct eb_picker *picker, const struct eb_chunk_ref *ref,
		    struct eb_buf *plain, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf base = { 0 };
	EB_CLEANUP(eb_buf_clear) struct eb_buf patch = { 0 };
	enum eb_chunk_kind kind = eb_ref_content_kind(ref);

	if (!eb_ref_is_patch(ref))
		return load(picker, &ref->id, kind, plain, err);

	int r = load(picker, &ref->base, kind, &base, err);

	if (r == 0)
		r = load(picker, &ref->patch, EB_CHUNK_PATCH, &patch, err);
	if (r == 0 && !eb_ref_apply_patch(picker->coding.cipher, ref, eb_buf_span(&base),
					  eb_buf_span(&patch), plain))
		return refuse_chunk(&ref->patch, "does not fit its base", err);
	return r;
}

/* The caller frees *refs. */
static int load_manifest(const struct eb_picker *picker, const struct eb_chunk_ref *ref, int depth,
			 struct eb_chunk_ref **refs, size_t *count, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };
	int r = depth < EB_LAYOUT_DEPTH_MAX ? load_ref(picker, ref, &plain, err)
					    : eb_record_refuse(err, EB_E_CORRUPT, "manifest");

	return r < 0 ? r : eb_manifest_decode(eb_buf_span(&plain), refs, count, err);
}

static int want_ref(struct eb_picker *picker, const struct eb_chunk_ref *ref, int depth,
		    struct eb_error *err);

static int want_children(struct eb_picker *picker, const struct eb_chunk_ref *ref, int depth,
			 struct eb_error *err)
{
	EB_AUTO_FREE struct eb_chunk_ref *refs = NULL;
	size_t count = 0;
	int r = load_manifest(picker, ref, depth, &refs, &count, err);

	for (size_t i = 0; r == 0 && i < count; i++)
		r = want_ref(picker, &refs[i], depth + 1, err);
	return r;
}

static int want_patched_children(struct eb_picker *picker, struct eb_error *err)
{
	struct eb_chunk_ref root = picker->patched;

	if (root.kind == EB_REF_NONE || chunk_of(picker, &root.base)->size == 0 ||
	    chunk_of(picker, &root.patch)->size == 0)
		return 0;
	picker->patched = (struct eb_chunk_ref){ 0 };
	picker->missing_manifests--;
	return want_children(picker, &root, 0, err);
}

static int want_manifest(struct eb_picker *picker, const struct eb_chunk_ref *ref, int depth,
			 struct eb_error *err)
{
	if (eb_ref_is_patch(ref)) {
		if (depth > 0 || picker->patched.kind != EB_REF_NONE)
			return eb_record_refuse(err, EB_E_CORRUPT, "manifest");
		picker->patched = *ref;
		picker->missing_manifests++;
		return want_patched_children(picker, err);
	}

	struct chunk *chunk = chunk_of(picker, &ref->id);

	if (chunk->is_listed)
		return 0;
	chunk->is_listed = true;
	chunk->depth = depth;
	picker->missing_manifests += chunk->size == 0;
	return chunk->size > 0 ? want_children(picker, ref, depth, err) : 0;
}

static int want_ref(struct eb_picker *picker, const struct eb_chunk_ref *ref, int depth,
		    struct eb_error *err)
{
	struct eb_ref_chunks chunks = eb_ref_chunks(ref);

	for (size_t i = 0; i < chunks.count; i++) {
		struct chunk *chunk = chunk_of(picker, chunks.items[i].id);

		picker->missing += !chunk->wanted && chunk->size == 0;
		chunk->wanted = true;
	}
	if (picker->missing > 2 * EB_LAYOUT_REFS_MAX)
		return eb_record_refuse(err, EB_E_CORRUPT, "manifest");
	return eb_ref_is_manifest(ref) ? want_manifest(picker, ref, depth, err) : 0;
}

int eb_picker_want(struct eb_picker *picker, const struct eb_chunk_ref *root, struct eb_error *err)
{
	return want_ref(picker, root, 0, err);
}

int eb_picker_offer(struct eb_picker *picker, const struct eb_id *id, struct eb_span stored,
		    struct eb_error *err)
{
	struct chunk *chunk = picker->one_pass && picker->missing_manifests > 0
				      ? chunk_of(picker, id)
				      : eb_map_get(&picker->chunks, eb_id_span(id));

	if (!chunk || chunk->size > 0)
		return 0;
	if (stored.size == 0)
		return refuse_chunk(id, "has an impossible size", err);

	int r = keep(picker, chunk, stored, err);

	if (r < 0 || !chunk->wanted)
		return r;
	if (chunk->is_listed) {
		picker->missing_manifests--;
		r = want_children(picker,
				  &(struct eb_chunk_ref){ .kind = EB_REF_MANIFEST, .id = *id },
				  chunk->depth, err);
	}
	if (r == 0)
		r = want_patched_children(picker, err);
	if (r == 0)
		picker->missing--;
	return r;
}

struct stream {
	const struct eb_picker *picker;
	eb_sink *sink;
	void *context;
	size_t refs; /* so far */
};

static int stream_chunk(const struct stream *stream, const struct eb_chunk_ref *ref,
			struct eb_error *err)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf plain = { 0 };
	int r = load_ref(stream->picker, ref, &plain, err);

	if (r == 0 && plain.size != ref->size)
		return refuse_chunk(&ref->id, "has the wrong size", err);
	return r < 0 ? r : stream->sink(eb_buf_span(&plain), stream->context, err);
}

static int stream_ref(struct stream *stream, const struct eb_chunk_ref *ref, int depth,
		      struct eb_error *err)
{
	EB_AUTO_FREE struct eb_chunk_ref *children = NULL;
	size_t count = 0;
	uint64_t size = 0;

	if (!eb_ref_is_manifest(ref))
		return ref->kind == EB_REF_NONE ? 0 : stream_chunk(stream, ref, err);

	int r = load_manifest(stream->picker, ref, depth, &children, &count, err);

	for (size_t i = 0; i < count; i++)
		size += children[i].size;
	stream->refs += count;
	if (r == 0 && (size != ref->size || stream->refs > 2 * EB_LAYOUT_REFS_MAX))
		return eb_record_refuse(err, EB_E_CORRUPT, "manifest");
	for (size_t i = 0; r == 0 && i < count; i++)
		r = stream_ref(stream, &children[i], depth + 1, err);
	return r;
}

int eb_picker_stream(const struct eb_picker *picker, const struct eb_chunk_ref *root, eb_sink *sink,
		     void *context, struct eb_error *err)
{
	return stream_ref(&(struct stream){ picker, sink, context, 0 }, root, 0, err);
}
