#include "store/space/mark.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/system.h"
#include "store/format/record_file.h"
#include "store/format/retention.h"
#include "store/format/sealed.h"
#include "store/namespace/fetch.h"
#include "store/namespace/session.h"

/* An entry can be 100 KiB of attributes, and a history 1,000 generations. */
#define RECORD_PAGE 128
#define KEY_PAGE 1024
#define MANIFEST_BATCH 32
#define OWN_JOBS_MS 2000

/* What the map's values point to. */
static const enum eb_need needs[] = { EB_NEED_CURRENT, EB_NEED_HISTORY, EB_NEED_BUSY,
				      EB_NEED_EXPIRED };

/* Roots are marked in the order of eb_need, so a chunk's first mark is its strongest. */
struct marker {
	const struct eb_ctx *ctx;
	struct eb_space *space;
	struct eb_marks *marks;
	enum eb_need need;
	int64_t now_ns;
	int64_t keep_removed_ms;

	struct eb_map seen; /* manifests that were read, or are queued */
	struct eb_id *queue;
	size_t queued;
	struct eb_chunk_ref *expired; /* roots whose turn comes last */
	size_t expired_count;
};

static void marker_clear(struct marker *marker)
{
	eb_map_clear(&marker->seen);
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

static int note_unreadable_key(struct marker *marker, const struct eb_kv *kv, struct eb_error *why)
{
	eb_error_wrap(why, why->code, "%s", kv->key);
	note_unreadable(marker, why);
	return 0;
}

static void mark_chunk(struct marker *marker, const struct eb_id *id)
{
	if (!eb_map_has(&marker->marks->needs, eb_id_span(id)))
		eb_map_put(&marker->marks->needs, eb_id_span(id), (void *)&needs[marker->need]);
}

/* Decoding has refused any other kind. */
static void mark_ref(struct marker *marker, const struct eb_chunk_ref *ref)
{
	switch (ref->kind) {
	case EB_REF_NONE:
		break;
	case EB_REF_DATA:
		mark_chunk(marker, &ref->id);
		break;
	case EB_REF_PATCH:
		mark_chunk(marker, &ref->base);
		mark_chunk(marker, &ref->patch);
		break;
	case EB_REF_MANIFEST:
		mark_chunk(marker, &ref->id);
		if (eb_map_has(&marker->seen, eb_id_span(&ref->id)))
			break;
		eb_map_put(&marker->seen, eb_id_span(&ref->id), NULL);
		EB_PUSH(marker->queue, marker->queued, ref->id);
		break;
	}
}

static void mark_manifest(struct marker *marker, const struct eb_wanted *chunk)
{
	EB_AUTO_FREE struct eb_chunk_ref *refs = NULL;
	struct eb_error why = { 0 };
	size_t count = 0;

	/* The pin came too late, and its reader will find that out for itself. */
	if (chunk->status == -ENOENT && marker->need == EB_NEED_BUSY)
		return;

	int r = chunk->status < 0
			? eb_wanted_error(chunk, &why)
			: eb_manifest_decode(eb_buf_span(&chunk->plain), &refs, &count, &why);

	if (r < 0)
		note_unreadable(marker, &why);
	for (size_t i = 0; i < count; i++)
		mark_ref(marker, &refs[i]);
}

static int read_manifests(struct marker *marker, struct eb_error *err)
{
	int r = 0;

	while (r == 0 && marker->queued > 0) {
		struct eb_wanted batch[MANIFEST_BATCH];
		size_t count = EB_MIN(marker->queued, EB_COUNT(batch));

		for (size_t i = 0; i < count; i++)
			batch[i] = (struct eb_wanted){ .id = marker->queue[--marker->queued],
						       .kind = EB_CHUNK_MANIFEST };
		r = eb_fetch(marker->ctx, marker->space->ns, batch, count, marker->marks->revision,
			     err);
		for (size_t i = 0; i < count; i++) {
			if (r == 0)
				mark_manifest(marker, &batch[i]);
			eb_buf_clear(&batch[i].plain);
		}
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
		return note_unreadable_key(marker, kv, &why);
	marker->marks->directories += S_ISDIR(entry.mode) && entry.directory != EB_ROOT_DIRECTORY;
	marker->marks->files += S_ISREG(entry.mode);
	marker->marks->logical_bytes += entry.generation.root.size;
	mark_ref(marker, &entry.generation.root);
	return 0;
}

static bool has_expired(struct marker *marker, const struct eb_history *history)
{
	int64_t expiry_ns = eb_history_expiry_ns(history, marker->keep_removed_ms);

	if (expiry_ns > marker->now_ns)
		marker->marks->next_expiry_ns = EB_MIN(marker->marks->next_expiry_ns, expiry_ns);
	return expiry_ns <= marker->now_ns;
}

/* Returns how many of the generations stay. */
static size_t note_expiry(struct marker *marker, const struct eb_kv *kv,
			  const struct eb_history *history)
{
	struct eb_marks *marks = marker->marks;
	const char *name = eb_key_within(&marker->space->ns->keys, EB_AREA_HISTORY, kv->key);
	size_t kept = EB_MIN(history->count, marks->keep);
	struct eb_expiry expiry = { .revision = kv->mod_revision,
				    .expired = has_expired(marker, history),
				    .removed_directory = history->removed_directory,
				    .surplus = history->count - kept };

	if ((!expiry.expired && expiry.surplus == 0) ||
	    !eb_key_parse_name(name, &expiry.name, NULL))
		return history->count;
	EB_PUSH(marks->expiries, marks->expiry_count, expiry);
	return expiry.expired ? 0 : kept;
}

static int visit_history(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	struct marker *marker = context;
	struct eb_error why = { 0 };

	(void)err;
	if (eb_open_history(&marker->space->ns->keys, kv, &history, &why) < 0)
		return note_unreadable_key(marker, kv, &why);

	size_t kept = note_expiry(marker, kv, &history);

	marker->marks->generations += kept;
	for (size_t i = 0; i < kept; i++)
		mark_ref(marker, &history.generations[i].root);
	for (size_t i = kept; i < history.count; i++)
		EB_PUSH(marker->expired, marker->expired_count, history.generations[i].root);
	return 0;
}

static int visit_pin(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct marker *marker = context;
	struct eb_error why = { 0 };
	struct eb_chunk_ref root;

	(void)err;
	if (eb_open_pin(&marker->space->ns->keys, kv, &root, &why) < 0)
		return note_unreadable_key(marker, kv, &why);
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

static int mark_roots(struct marker *marker, struct eb_error *err)
{
	static const struct {
		const char *area;
		int64_t page;
		eb_kv_visitor *visit;
		enum eb_need need;
	} areas[] = {
		{ EB_AREA_ENTRY, RECORD_PAGE, visit_entry, EB_NEED_CURRENT },
		{ EB_AREA_HISTORY, RECORD_PAGE, visit_history, EB_NEED_HISTORY },
		{ EB_AREA_PIN, KEY_PAGE, visit_pin, EB_NEED_BUSY },
		{ EB_AREA_WRITER, KEY_PAGE, visit_writer, EB_NEED_BUSY },
	};
	struct eb_space *space = marker->space;

	for (size_t i = 0; i < EB_COUNT(areas); i++) {
		marker->need = areas[i].need;
		int r = eb_etcd_scan(marker->ctx, space->ns->etcd,
				     eb_key(&space->ns->keys, areas[i].area).text, areas[i].page,
				     &marker->marks->revision, areas[i].visit, marker, err);

		if (r == 0)
			r = read_manifests(marker, err);
		if (r < 0)
			return r;
	}

	marker->need = EB_NEED_EXPIRED;
	for (size_t i = 0; i < marker->expired_count; i++)
		mark_ref(marker, &marker->expired[i]);
	return read_manifests(marker, err);
}

int eb_mark(const struct eb_ctx *ctx, struct eb_space *space, struct eb_marks *marks,
	    struct eb_error *err)
{
	EB_CLEANUP(marker_clear)
	struct marker marker = { .ctx = ctx, .space = space, .marks = marks };

	/* Pins and writer keys that we have let go of would keep what we have just discarded. */
	eb_session_drain(ctx, space->ns->session, OWN_JOBS_MS);
	*marks = (struct eb_marks){ .epoch = eb_etcd_epoch(space->ns->etcd),
				    .next_expiry_ns = INT64_MAX };
	int r = eb_revision_now(ctx, space->ns, &marks->revision, err);

	if (r < 0)
		return r;

	struct eb_settings settings = eb_namespace_settings(space->ns);

	marks->settings_revision = settings.revision;
	marks->keep = EB_MAX(settings.keep, 1);

	marks->horizon = marks->revision;
	marker.now_ns = eb_wall_ns();
	marker.keep_removed_ms = settings.keep_removed_ms;
	return mark_roots(&marker, err);
}

void eb_marks_clear(struct eb_marks *marks)
{
	eb_map_clear(&marks->needs);
	free(marks->expiries);
	*marks = (struct eb_marks){ 0 };
}

enum eb_need eb_marks_need(const struct eb_marks *marks, const struct eb_stamp *stamp)
{
	const enum eb_need *marked = eb_map_get(&marks->needs, eb_id_span(&stamp->id));
	enum eb_need need = marked ? *marked : EB_NEED_NONE;

	return need > EB_NEED_BUSY && stamp->revision >= marks->horizon ? EB_NEED_BUSY : need;
}
