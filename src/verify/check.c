#include "verify/check.h"

#include <inttypes.h>
#include <string.h>

#include "store/format/record_file.h"
#include "store/namespace/fetch.h"
#include "store/read/manifest.h"

#define BATCH 16 /* chunks, of up to 1 MiB each */
#define TOO_DEEP "its manifests are nested too deeply"

/* Two chunk refs with one key are the same bytes made the same way. */
struct ref_key {
	uint64_t kind;
	uint64_t size;
	struct eb_id ids[3];
};

static struct ref_key key_of(const struct eb_chunk_ref *ref)
{
	return (struct ref_key){ ref->kind, ref->size, { ref->id, ref->base, ref->patch } };
}

struct result {
	uint64_t pieces;
	unsigned height; /* of the manifests from here down */
	char reason[];	 /* empty: it is whole */
};

/* NULL if the chunk ref has not been checked. */
static const struct result *result_of(const struct eb_checker *checker,
				      const struct eb_chunk_ref *ref)
{
	struct ref_key key = key_of(ref);

	return eb_map_get(&checker->refs, eb_span_of(&key, sizeof(key)));
}

/* The first result stands, since callers hold on to its reason. */
static void set_result(struct eb_checker *checker, const struct eb_chunk_ref *ref, uint64_t pieces,
		       unsigned height, const char *reason)
{
	struct ref_key key = key_of(ref);

	if (result_of(checker, ref))
		return;

	struct result *result = eb_alloc(1, sizeof(*result) + strlen(reason) + 1);

	result->pieces = pieces;
	result->height = height;
	memcpy(result->reason, reason, strlen(reason) + 1);
	eb_map_put(&checker->refs, eb_span_of(&key, sizeof(key)), result);
}

void eb_checker_clear(struct eb_checker *checker)
{
	eb_map_clear_with(&checker->refs, free);
	eb_map_clear(&checker->whole);
	eb_map_clear(&checker->damaged);
}

static void note_damaged(struct eb_checker *checker, const struct eb_id *id)
{
	eb_map_remove(&checker->whole, eb_id_span(id));
	eb_map_put(&checker->damaged, eb_id_span(id), NULL);
}

static int fetch(struct eb_checker *checker, struct eb_wanted *chunks, size_t count,
		 struct eb_error *err)
{
	int r = eb_fetch(checker->ctx, checker->meta->ns, chunks, count, checker->revision, err);

	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++) {
		struct eb_span id = eb_id_span(&chunks[i].id);

		if (eb_map_has(&checker->whole, id) || eb_map_has(&checker->damaged, id))
			continue;
		checker->bytes += chunks[i].stored_size;
		/* A chunk of a newer format is not ours to overwrite. */
		if (chunks[i].status == 0 || chunks[i].status == EB_E_TOO_NEW)
			eb_map_put(&checker->whole, id, NULL);
		else
			note_damaged(checker, &chunks[i].id);
	}
	if (checker->options->progress)
		checker->options->progress(checker->bytes, checker->options->context);
	return 0;
}

/* Fills in the chunks that a chunk ref names, and returns how many. */
static size_t want(const struct eb_chunk_ref *ref, struct eb_wanted *chunks)
{
	struct eb_ref_chunks named = eb_ref_chunks(ref);

	for (size_t i = 0; i < named.count; i++)
		chunks[i] =
			(struct eb_wanted){ .id = *named.items[i].id, .kind = named.items[i].kind };
	return named.count;
}

/* Leaves the chunk ref's plain bytes in the first of its chunks. */
static int assemble(struct eb_checker *checker, const struct eb_chunk_ref *ref,
		    struct eb_wanted *chunks, struct eb_error *why)
{
	int r = eb_wanted_error(&chunks[0], why);

	if (r < 0 || !eb_ref_is_patch(ref))
		return r;
	if (chunks[1].status < 0)
		return eb_wanted_error(&chunks[1], why);

	EB_CLEANUP(eb_buf_clear) struct eb_buf base = chunks[0].plain;

	chunks[0].plain = (struct eb_buf){ 0 };
	if (eb_ref_apply_patch(checker->meta->ns->keys.coding.cipher, ref, eb_buf_span(&base),
			       eb_buf_span(&chunks[1].plain), &chunks[0].plain))
		return 0;
	note_damaged(checker, &ref->patch);
	return eb_error_set(why, EB_E_CORRUPT, "patch %s does not give the bytes that it should",
			    eb_id_text(&ref->patch).text);
}

static int check_leaf(struct eb_checker *checker, const struct eb_chunk_ref *ref,
		      struct eb_wanted *chunks, struct eb_error *why)
{
	int r = assemble(checker, ref, chunks, why);

	if (r < 0)
		return r;
	if (chunks[0].plain.size != ref->size)
		return eb_error_set(why, EB_E_CORRUPT, "chunk %s has %zu bytes, not %" PRIu64,
				    eb_id_text(&ref->id).text, chunks[0].plain.size, ref->size);
	return 0;
}

struct batch {
	const struct eb_chunk_ref *refs[BATCH];
	size_t first_chunk[BATCH];
	size_t ref_count;
	struct eb_wanted chunks[BATCH];
	size_t chunk_count;
};

static void add_leaf(struct batch *batch, const struct eb_chunk_ref *ref)
{
	batch->first_chunk[batch->ref_count] = batch->chunk_count;
	batch->refs[batch->ref_count++] = ref;
	batch->chunk_count += want(ref, &batch->chunks[batch->chunk_count]);
}

static int check_batch(struct eb_checker *checker, struct batch *batch, struct eb_error *err)
{
	int r = batch->chunk_count ? fetch(checker, batch->chunks, batch->chunk_count, err) : 0;

	for (size_t i = 0; r == 0 && i < batch->ref_count; i++) {
		struct eb_error why = { 0 };

		(void)check_leaf(checker, batch->refs[i], &batch->chunks[batch->first_chunk[i]],
				 &why);
		set_result(checker, batch->refs[i], 1, 0, why.cause);
	}
	for (size_t i = 0; i < batch->chunk_count; i++)
		eb_buf_clear(&batch->chunks[i].plain);
	batch->ref_count = batch->chunk_count = 0;
	return r;
}

static int check_refs(struct eb_checker *checker, const struct eb_chunk_ref *refs, size_t count,
		      unsigned depth, struct eb_error *err);

static int list_manifest(const struct eb_chunk_ref *ref, const struct eb_wanted *chunk,
			 struct eb_chunk_ref **refs, size_t *count, struct eb_error *why)
{
	int r = eb_manifest_decode(eb_buf_span(&chunk->plain), refs, count, why);
	uint64_t size = 0;

	for (size_t i = 0; i < *count; i++)
		size += (*refs)[i].size;
	if (r == 0 && size != ref->size)
		return eb_error_set(why, EB_E_CORRUPT,
				    "manifest %s lists %" PRIu64 " bytes, not %" PRIu64,
				    eb_id_text(&ref->id).text, size, ref->size);
	return r;
}

/* A tree that readers would refuse is damaged, even if each of its chunks is whole. */
static void sum_manifest(struct eb_checker *checker, const struct eb_chunk_ref *ref,
			 const struct eb_chunk_ref *refs, size_t count, const char *reason)
{
	uint64_t pieces = 0;
	unsigned height = 0;

	for (size_t i = 0; i < count && !*reason; i++) {
		const struct result *result = result_of(checker, &refs[i]);

		pieces += result->pieces;
		height = EB_MAX(height, result->height);
		reason = result->reason;
	}
	if (!*reason && height >= EB_LAYOUT_DEPTH_MAX)
		reason = TOO_DEEP;
	if (!*reason && pieces > EB_LAYOUT_REFS_MAX)
		reason = "its manifests list too many pieces";
	set_result(checker, ref, pieces, height + 1, reason);
}

static int check_manifest(struct eb_checker *checker, const struct eb_chunk_ref *ref,
			  unsigned depth, struct eb_error *err)
{
	struct eb_wanted chunks[2] = { 0 };
	EB_AUTO_FREE struct eb_chunk_ref *refs = NULL;
	struct eb_error why = { 0 };
	size_t count = 0;

	if (depth >= EB_LAYOUT_DEPTH_MAX) {
		set_result(checker, ref, 0, 0, TOO_DEEP);
		return 0;
	}

	int r = fetch(checker, chunks, want(ref, chunks), err);

	if (r == 0 && assemble(checker, ref, chunks, &why) == 0)
		(void)list_manifest(ref, chunks, &refs, &count, &why);
	for (size_t i = 0; i < EB_COUNT(chunks); i++)
		eb_buf_clear(&chunks[i].plain);
	if (r == 0)
		r = check_refs(checker, refs, count, depth + 1, err);
	if (r == 0)
		sum_manifest(checker, ref, refs, count, why.cause);
	return r;
}

/* Goes on past damage, so that every damaged chunk is found and can be marked. */
static int check_refs(struct eb_checker *checker, const struct eb_chunk_ref *refs, size_t count,
		      unsigned depth, struct eb_error *err)
{
	struct batch batch = { 0 };
	int r = 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		if (refs[i].kind == EB_REF_NONE || result_of(checker, &refs[i]))
			continue;
		if (eb_ref_is_manifest(&refs[i]))
			r = check_manifest(checker, &refs[i], depth, err);
		else
			add_leaf(&batch, &refs[i]);
		if (r == 0 && batch.chunk_count + 2 > BATCH)
			r = check_batch(checker, &batch, err);
	}
	return r < 0 ? r : check_batch(checker, &batch, err);
}

int eb_check_refs(struct eb_checker *checker, const struct eb_chunk_ref *refs, size_t count,
		  bool *damaged, struct eb_error *err)
{
	int r = check_refs(checker, refs, count, 0, err);

	for (size_t i = 0; r == 0 && i < count; i++)
		*damaged |= refs[i].kind != EB_REF_NONE && *result_of(checker, &refs[i])->reason;
	return r;
}

int eb_check_ref(struct eb_checker *checker, const struct eb_chunk_ref *ref, const char **reason,
		 struct eb_error *err)
{
	int r = check_refs(checker, ref, 1, 0, err);
	const struct result *result = result_of(checker, ref);

	*reason = result && *result->reason ? result->reason : NULL;
	return r;
}
