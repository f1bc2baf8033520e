#include "store/space/mark.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/system.h"
#include "store/format/protobuf.h"
#include "store/format/record_file.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/namespace/fetch.h"
#include "store/namespace/session.h"
#include "store/space/histories.h"

#define ENTRY_PAGE 128 /* one can have 100 KiB of attributes */
#define KEY_PAGE 1024
#define MANIFEST_BATCH 32
#define OWN_JOBS_MS 2000
#define GENERATION_KEY_BYTES 512

/* What the map's values point to. */
static const enum eb_need needs[] = { EB_NEED_CURRENT, EB_NEED_HISTORY, EB_NEED_BUSY,
				      EB_NEED_EXPIRED };

/* Roots are marked in the order of eb_need, so a chunk's first mark is its strongest. */
struct marker {
	const struct eb_ctx *ctx;
	struct eb_space *space;
	struct eb_marks *marks;
	enum eb_need need;
	struct eb_map files; /* a set of the keys of entries that have a generation */

	struct eb_map seen; /* manifests that were read, or are queued */
	struct eb_chunk_ref *queue;
	size_t queued;
	struct eb_chunk_ref *expired; /* roots whose turn comes last */
	size_t expired_count;
};

static void marker_clear(struct marker *marker)
{
	eb_map_clear(&marker->seen);
	eb_map_clear(&marker->files);
	free(marker->queue);
	free(marker->expired);
}

static void note_unreadable(struct marker *marker, const struct eb_error *why)
{
	struct eb_marks *marks = marker->marks;

	if (marks->unreadable++ == 0)
		marks->first_unreadable = *why;
	if (marker->need == EB_NEED_EXPIRED)
		marks->unreadable_expired++;
}

static void note_unreadable_key(const struct eb_kv *kv, struct eb_error *why, void *marker)
{
	eb_error_wrap(why, why->code, "%s", kv->key);
	note_unreadable(marker, why);
}

static void mark_chunk(struct marker *marker, const struct eb_id *id)
{
	if (!eb_map_has(&marker->marks->needs, eb_id_span(id)))
		eb_map_put(&marker->marks->needs, eb_id_span(id), (void *)&needs[marker->need]);
}

static void mark_ref(struct marker *marker, const struct eb_chunk_ref *ref)
{
	struct eb_ref_chunks chunks = eb_ref_chunks(ref);
	const struct eb_id ids[] = { ref->id, ref->base, ref->patch };

	for (size_t i = 0; i < chunks.count; i++)
		mark_chunk(marker, chunks.items[i].id);
	if (!eb_ref_is_manifest(ref) || eb_map_has(&marker->seen, eb_span_of(ids, sizeof(ids))))
		return;
	eb_map_put(&marker->seen, eb_span_of(ids, sizeof(ids)), NULL);
	EB_PUSH(marker->queue, marker->queued, *ref);
}

/* A few manifests and the chunks that store them, each once: many patches share a base. */
struct batch {
	struct queued {
		struct eb_chunk_ref ref;
		const struct eb_wanted *whole;
		const struct eb_wanted *patch; /* or NULL */
	} manifests[MANIFEST_BATCH];
	size_t count;
	struct eb_wanted chunks[2 * MANIFEST_BATCH];
	size_t chunk_count;
};

static const struct eb_wanted *want(struct batch *batch, const struct eb_id *id,
				    enum eb_chunk_kind kind)
{
	for (size_t i = 0; i < batch->chunk_count; i++)
		if (batch->chunks[i].kind == kind && eb_id_equal(&batch->chunks[i].id, id))
			return &batch->chunks[i];
	batch->chunks[batch->chunk_count] = (struct eb_wanted){ .id = *id, .kind = kind };
	return &batch->chunks[batch->chunk_count++];
}

static void add_to_batch(struct batch *batch, const struct eb_chunk_ref *ref)
{
	struct queued *queued = &batch->manifests[batch->count++];

	queued->ref = *ref;
	queued->whole = want(batch, eb_ref_whole_chunk(ref), EB_CHUNK_MANIFEST);
	queued->patch = eb_ref_is_patch(ref) ? want(batch, &ref->patch, EB_CHUNK_PATCH) : NULL;
}

static int list_manifest(const struct marker *marker, const struct queued *queued,
			 struct eb_chunk_ref **refs, size_t *count, struct eb_error *why)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf patched = { 0 };
	const struct eb_wanted *patch = queued->patch;
	struct eb_span whole = eb_buf_span(&queued->whole->plain);
	int r = eb_wanted_error(queued->whole, why);

	if (r == 0 && patch)
		r = eb_wanted_error(patch, why);
	if (r < 0)
		return r;
	if (patch && !eb_ref_apply_patch(marker->space->ns->keys.coding.cipher, &queued->ref, whole,
					 eb_buf_span(&patch->plain), &patched))
		return eb_record_refuse(why, EB_E_CORRUPT, "manifest");
	return eb_manifest_decode(patch ? eb_buf_span(&patched) : whole, refs, count, why);
}

static void mark_manifest(struct marker *marker, const struct queued *queued)
{
	EB_AUTO_FREE struct eb_chunk_ref *refs = NULL;
	const struct eb_wanted *patch = queued->patch;
	struct eb_error why = { 0 };
	size_t count = 0;

	/* The pin came too late, and its reader will find that out for itself. */
	if (marker->need == EB_NEED_BUSY &&
	    (queued->whole->status == -ENOENT || (patch && patch->status == -ENOENT)))
		return;
	if (list_manifest(marker, queued, &refs, &count, &why) < 0)
		note_unreadable(marker, &why);
	for (size_t i = 0; i < count; i++)
		mark_ref(marker, &refs[i]);
}

static int read_manifests(struct marker *marker, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && marker->queued > 0) {
		struct batch batch = { .count = 0 };

		while (marker->queued > 0 && batch.count < MANIFEST_BATCH)
			add_to_batch(&batch, &marker->queue[--marker->queued]);
		r = eb_fetch(marker->ctx, marker->space->ns, batch.chunks, batch.chunk_count,
			     marker->marks->revision, err);
		for (size_t i = 0; r == 0 && i < batch.count; i++)
			mark_manifest(marker, &batch.manifests[i]);
		for (size_t i = 0; i < batch.chunk_count; i++)
			eb_buf_clear(&batch.chunks[i].plain);
	}
	return r;
}

static int visit_entry(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct marker *marker = context;
	struct eb_error why = { 0 };

	(void)err;
	if (eb_open_entry(&marker->space->ns->keys, kv, &entry, &why) < 0)
		note_unreadable_key(kv, &why, marker);
	if (eb_has_generation(&entry))
		eb_map_put(&marker->files, eb_span_text(kv->key), NULL);
	marker->marks->directories += S_ISDIR(entry.mode) && entry.directory != EB_ROOT_DIRECTORY;
	marker->marks->files += S_ISREG(entry.mode);
	marker->marks->logical_bytes += S_ISREG(entry.mode) ? entry.generation.root.size : 0;
	mark_ref(marker, &entry.generation.root);
	return 0;
}

static void note_generation(struct marker *marker, const struct eb_history *history, size_t index,
			    enum eb_verdict verdict)
{
	struct eb_expiries *expiries = &marker->marks->expiries;
	const struct eb_generation *generation = &history->generations[index];
	struct eb_found_generation found = { history->id, generation->number,
					     generation->mod_revision, 0, GENERATION_KEY_BYTES };

	if (verdict == EB_DROP) {
		EB_PUSH(marker->expired, marker->expired_count, generation->root);
		if (found.revision)
			EB_PUSH(expiries->dropped, expiries->dropped_count, found);
		else
			expiries->dropped_from_records++;
		return;
	}
	marker->marks->generations++;
	mark_ref(marker, &generation->root);
	if (verdict == EB_KEEP_IF_ROOM && found.revision) {
		found.lifetime_ns = eb_history_lifetime_ns(history, index);
		found.bytes += eb_generation_garbage(generation, generation[-1].root.size);
		EB_PUSH(expiries->sheddable, expiries->sheddable_count, found);
	}
}

static struct eb_found_record record_of(const struct marker *marker,
					const struct eb_stored_history *stored)
{
	const struct eb_history *history = &stored->history;
	struct eb_key entry = eb_key_name(&marker->space->ns->keys, EB_AREA_ENTRY, &stored->name);

	return (struct eb_found_record){
		.name = stored->name,
		.revision = stored->revision,
		.id = history->id,
		.number = history->count > 0 ? history->generations[0].number : 0,
		.removed_directory = history->removed_directory,
		.lacks_removal = history->removed_ns == 0 &&
				 !eb_map_has(&marker->files, eb_span_text(entry.text)),
	};
}

static void visit_history(const struct eb_stored_history *stored, void *context)
{
	struct marker *marker = context;
	struct eb_expiries *expiries = &marker->marks->expiries;
	const struct eb_history *history = &stored->history;
	struct eb_found_record record = record_of(marker, stored);

	if (eb_retention_expired(&expiries->retention, history, stored->revision)) {
		EB_PUSH(expiries->expired, expiries->expired_count, record);
		for (size_t i = 0; i < history->count; i++)
			EB_PUSH(marker->expired, marker->expired_count,
				history->generations[i].root);
		return;
	}

	EB_AUTO_FREE enum eb_verdict *verdicts = eb_retention_judge(&expiries->retention, history);
	bool may_split = eb_namespace_settings(marker->space->ns).format == EB_FORMAT;

	for (size_t i = 0; i < history->count; i++)
		note_generation(marker, history, i, stored->revision ? verdicts[i] : EB_DROP);
	if (stored->in_record > 0 &&
	    (record.lacks_removal || (may_split && stored->in_record > 1) ||
	     verdicts[stored->in_record - 1] == EB_DROP))
		EB_PUSH(expiries->outdated, expiries->outdated_count, record);
}

static int visit_pin(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct marker *marker = context;
	struct eb_error why = { 0 };
	struct eb_chunk_ref root;

	(void)err;
	if (eb_open_pin(&marker->space->ns->keys, kv, &root, &why) < 0)
		note_unreadable_key(kv, &why, marker);
	else
		mark_ref(marker, &root);
	return 0;
}

static int visit_writer(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct eb_marks *marks = ((struct marker *)context)->marks;

	(void)err;
	marks->horizon = EB_MIN(marks->horizon, kv->create_revision);
	return 0;
}

static int mark_area(struct marker *marker, const char *area, int64_t page, eb_kv_visitor *visit,
		     struct eb_error *err)
{
	struct eb_namespace *ns = marker->space->ns;
	int r = eb_etcd_scan(marker->ctx, ns->etcd, eb_key(&ns->keys, area).text, page,
			     &marker->marks->revision, visit, marker, err);

	return r < 0 ? r : read_manifests(marker, err);
}

static int mark_roots(struct marker *marker, struct eb_error *err)
{
	const struct eb_histories_visitor visitor = { visit_history, note_unreadable_key, marker };
	int r = mark_area(marker, EB_AREA_ENTRY, ENTRY_PAGE, visit_entry, err);

	marker->need = EB_NEED_HISTORY;
	if (r == 0)
		r = eb_histories_each(marker->ctx, marker->space->ns, marker->marks->revision,
				      &visitor, err);
	if (r == 0)
		r = read_manifests(marker, err);

	marker->need = EB_NEED_BUSY;
	if (r == 0)
		r = mark_area(marker, EB_AREA_PIN, KEY_PAGE, visit_pin, err);
	if (r == 0)
		r = mark_area(marker, EB_AREA_WRITER, KEY_PAGE, visit_writer, err);
	if (r < 0)
		return r;

	marker->need = EB_NEED_EXPIRED;
	for (size_t i = 0; i < marker->expired_count; i++)
		mark_ref(marker, &marker->expired[i]);
	return read_manifests(marker, err);
}

int eb_mark(const struct eb_ctx *ctx, struct eb_space *space, const struct eb_clock *clock,
	    struct eb_marks *marks, struct eb_error *err)
{
	EB_CLEANUP(marker_clear)
	struct marker marker = { .ctx = ctx, .space = space, .marks = marks };

	/* Pins and writer keys that we have let go of would keep what we have just discarded. */
	eb_session_drain(ctx, space->ns->session, OWN_JOBS_MS);
	*marks = (struct eb_marks){ .epoch = eb_etcd_epoch(space->ns->etcd) };
	int r = eb_revision_now(ctx, space->ns, &marks->revision, err);

	if (r < 0)
		return r;

	struct eb_settings settings = eb_namespace_settings(space->ns);

	marks->expiries.settings_revision = settings.revision;
	marks->expiries.retention = eb_retention_at(&settings, clock);
	marks->horizon = marks->revision;
	return mark_roots(&marker, err);
}

void eb_marks_clear(struct eb_marks *marks)
{
	eb_map_clear(&marks->needs);
	eb_expiries_clear(&marks->expiries);
	*marks = (struct eb_marks){ 0 };
}

enum eb_need eb_marks_need(const struct eb_marks *marks, const struct eb_stamp *stamp)
{
	const enum eb_need *marked = eb_map_get(&marks->needs, eb_id_span(&stamp->id));
	enum eb_need need = marked ? *marked : EB_NEED_NONE;

	return need > EB_NEED_BUSY && stamp->revision >= marks->horizon ? EB_NEED_BUSY : need;
}
