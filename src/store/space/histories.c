#include "store/space/histories.h"

#include "base/map.h"
#include "store/format/protobuf.h"
#include "store/format/sealed.h"
#include "store/namespace/generations.h"

/* A record of format 1 can hold 1,000 generations. */
#define RECORD_PAGE 128
#define GENERATION_PAGE 1024

struct scan {
	const struct eb_keyspace *keys;
	const struct eb_histories_visitor *visitor;
	struct eb_map waiting; /* histories by id, until their older generations have been read */

	uint64_t id; /* of the history whose generations are being read */
	struct eb_generation *older;
	size_t older_count;
};

static void stored_free(void *stored)
{
	eb_history_clear(&((struct eb_stored_history *)stored)->history);
	free(stored);
}

static void hand_over(const struct scan *scan, struct eb_stored_history *stored)
{
	scan->visitor->visit(stored, scan->visitor->context);
	stored_free(stored);
}

static int take_record(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct eb_stored_history *stored = EB_NEW(struct eb_stored_history);
	struct eb_span id = eb_span_of(&stored->history.id, sizeof(stored->history.id));
	struct scan *scan = context;
	struct eb_error why = { 0 };
	int r = eb_open_history(scan->keys, kv, &stored->history, &why);

	(void)err;
	stored->revision = kv->mod_revision;
	stored->in_record = stored->history.count;
	if (r == 0 && (eb_map_has(&scan->waiting, id) ||
		       !eb_key_parse_name(eb_key_within(scan->keys, EB_AREA_HISTORY, kv->key),
					  &stored->name, NULL)))
		r = eb_record_refuse(&why, EB_E_CORRUPT, "history");
	if (r < 0) {
		scan->visitor->unreadable(kv, &why, scan->visitor->context);
		stored_free(stored);
	} else if (stored->history.id) {
		eb_map_put(&scan->waiting, id, stored);
	} else {
		hand_over(scan, stored);
	}
	return 0;
}

static void end_history(struct scan *scan)
{
	if (scan->older_count == 0)
		return;

	struct eb_stored_history *stored =
		eb_map_remove(&scan->waiting, eb_span_of(&scan->id, sizeof(scan->id)));

	if (!stored)
		stored = EB_NEW(struct eb_stored_history);
	stored->history.id = scan->id;
	eb_generations_append(&stored->history, EB_TAKE(scan->older), scan->older_count);
	scan->older_count = 0;
	hand_over(scan, stored);
}

static int take_generation(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct scan *scan = context;
	struct eb_generation generation;
	struct eb_error why = { 0 };
	uint64_t number = 0;
	uint64_t id = 0;

	(void)err;
	if (eb_open_generation(scan->keys, kv, &generation, &why) < 0) {
		scan->visitor->unreadable(kv, &why, scan->visitor->context);
		return 0;
	}
	eb_key_parse_generation(eb_key_within(scan->keys, EB_AREA_GENERATION, kv->key), &id,
				&number);
	if (id != scan->id)
		end_history(scan);
	scan->id = id;
	EB_PUSH(scan->older, scan->older_count, generation);
	return 0;
}

int eb_histories_each(const struct eb_ctx *ctx, struct eb_namespace *ns, int64_t revision,
		      const struct eb_histories_visitor *visitor, struct eb_error *err)
{
	struct scan scan = { .keys = &ns->keys, .visitor = visitor };
	int r = eb_etcd_scan(ctx, ns->etcd, eb_key(&ns->keys, EB_AREA_HISTORY).text, RECORD_PAGE,
			     &revision, take_record, &scan, err);

	if (r == 0)
		r = eb_etcd_scan(ctx, ns->etcd, eb_key(&ns->keys, EB_AREA_GENERATION).text,
				 GENERATION_PAGE, &revision, take_generation, &scan, err);
	end_history(&scan);
	for (struct eb_map_cursor cursor = { 0 }; r == 0 && eb_map_next(&scan.waiting, &cursor);)
		visitor->visit(cursor.value, visitor->context);
	eb_map_clear_with(&scan.waiting, stored_free);
	return r;
}
