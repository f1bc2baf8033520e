#include "store/bundle/snapshot.h"

#include "store/format/sealed.h"
#include "store/tree/path.h"

/* An entry can have 100 KiB of attributes, so a call reads only so many. */
#define DIRECTORIES_PER_CALL 32
#define KEYS_PER_CALL 1024

struct reading {
	const struct eb_ctx *ctx;
	struct eb_meta *meta;
	struct eb_snapshot *snapshot;
	size_t area_count;
	struct eb_map seen; /* a set of directories */
	size_t parent;
};

static int take_entry(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	EB_CLEANUP(eb_entry_clear) struct eb_entry entry = { 0 };
	struct reading *reading = context;
	const struct eb_keyspace *keys = &reading->meta->ns->keys;
	struct eb_name name;

	if (!eb_key_parse_name(eb_key_within(keys, EB_AREA_ENTRY, kv->key), &name, NULL))
		return 0;

	int r = eb_open_entry(keys, kv, &entry, err);
	struct eb_tree_item item = eb_tree_item_of(&entry);

	item.name = name.text;
	item.parent = reading->parent;
	return r < 0 && r != EB_E_CORRUPT ? r : eb_tree_add(&reading->snapshot->tree, item, err);
}

static int take_lock(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	const struct reading *reading = context;
	struct eb_locks *locks = &reading->snapshot->locks;
	struct eb_held_lock held;

	(void)err;
	if (eb_held_lock_read(reading->meta, kv, &held))
		EB_PUSH(locks->items, locks->count, held.lock);
	return 0;
}

static int take_edge(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	const struct reading *reading = context;
	struct eb_hold_edges *edges = &reading->snapshot->edges;
	struct eb_hold_edge edge;

	(void)err;
	if (eb_edge_open(reading->meta, kv, &edge))
		EB_PUSH(edges->items, edges->count, edge);
	return 0;
}

static const struct {
	const char *name;
	eb_kv_visitor *take;
} areas[] = { { EB_AREA_ENTRY, take_entry },
	      { EB_AREA_LOCK, take_lock },
	      { EB_AREA_HOLD, take_edge } };

static struct eb_key prefix_of(const struct reading *reading, size_t area, size_t index)
{
	return eb_key_in_directory(&reading->meta->ns->keys, areas[area].name,
				   reading->snapshot->tree.items[index].directory);
}

static int take_area(struct reading *reading, size_t area, const struct eb_result *result,
		     struct eb_error *err)
{
	int r = 0;

	if (result->more)
		return eb_etcd_scan(reading->ctx, reading->meta->ns->etcd,
				    prefix_of(reading, area, reading->parent).text, KEYS_PER_CALL,
				    &reading->snapshot->revision, areas[area].take, reading, err);
	for (size_t i = 0; r == 0 && i < result->kv_count; i++)
		r = areas[area].take(&result->kvs[i], reading, err);
	return r;
}

static int read_directories(struct reading *reading, const size_t *indexes, size_t count,
			    struct eb_error *err)
{
	EB_CLEANUP(eb_txn_clear) struct eb_txn txn = { 0 };
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	size_t reads = count * reading->area_count;

	for (size_t i = 0; i < reads; i++) {
		struct eb_key prefix = prefix_of(reading, i % reading->area_count,
						 indexes[i / reading->area_count]);

		eb_txn_get(&txn, (struct eb_get){ .key = prefix.text,
						  .prefix = true,
						  .limit = KEYS_PER_CALL / (int64_t)count,
						  .revision = reading->snapshot->revision });
	}

	int r = eb_etcd_txn(reading->ctx, reading->meta->ns->etcd, &txn, &reply, err);

	for (size_t i = 0; r == 0 && i < reads; i++) {
		reading->parent = indexes[i / reading->area_count];
		r = take_area(reading, i % reading->area_count, &reply->results[i], err);
	}
	return r;
}

static int read_levels(struct reading *reading, struct eb_error *err)
{
	const struct eb_tree *tree = &reading->snapshot->tree;
	int r = 0;

	for (size_t next = 0; r == 0 && next < tree->count;) {
		size_t indexes[DIRECTORIES_PER_CALL];
		size_t count = 0;

		for (; next < tree->count && count < DIRECTORIES_PER_CALL; next++) {
			const uint64_t *directory = &tree->items[next].directory;

			if (!*directory)
				continue;
			if (eb_map_put(&reading->seen, eb_span_of(directory, sizeof(*directory)),
				       reading))
				return eb_too_deep(err);
			indexes[count++] = next;
		}
		r = count ? read_directories(reading, indexes, count, err) : 0;
	}
	return r;
}

int eb_snapshot_read(const struct eb_ctx *ctx, struct eb_meta *meta,
		     const struct eb_name_state *top, bool with_locks_and_holds,
		     struct eb_snapshot *snapshot, struct eb_error *err)
{
	struct reading reading = { .ctx = ctx,
				   .meta = meta,
				   .snapshot = snapshot,
				   .area_count = with_locks_and_holds ? EB_COUNT(areas) : 1 };

	*snapshot = (struct eb_snapshot){ .revision = top->revision };

	int r = eb_tree_add(&snapshot->tree, eb_tree_item_of(&top->entry), err);

	if (r == 0)
		r = read_levels(&reading, err);
	snapshot->directories = reading.seen.count;
	snapshot->unsettled =
		eb_map_has(&reading.seen,
			   eb_span_of(&top->publication.bundle, sizeof(top->publication.bundle)));
	eb_map_clear(&reading.seen);
	return r;
}

void eb_snapshot_clear(struct eb_snapshot *snapshot)
{
	eb_tree_clear(&snapshot->tree);
	eb_locks_clear(&snapshot->locks);
	eb_edges_clear(&snapshot->edges);
	*snapshot = (struct eb_snapshot){ 0 };
}
