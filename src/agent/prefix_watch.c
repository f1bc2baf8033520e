#include "agent/prefix_watch.h"

#include <errno.h>
#include <string.h>

#include "etcd/watch.h"

struct eb_prefix_watch {
	struct eb_site *site;
	eb_prefix_event_handler *handler;
	void *context;
	struct eb_map ranges; /* both ends of a range -> struct range */
};

struct range {
	const struct eb_prefix_watch *prefix_watch;
	struct eb_keyspace keys; /* empty in a gap */
	struct eb_watch *watch;
};

static void tell(const struct range *range, enum eb_prefix_event event, const struct eb_name *name)
{
	range->prefix_watch->handler(event, name, range->prefix_watch->context);
}

static void relay(const struct range *range, const struct eb_event *event)
{
	static const char *const named[] = { EB_AREA_ENTRY, EB_AREA_LOCK, EB_AREA_CLAIM,
					     EB_AREA_NAME_NOTE };
	const struct eb_keyspace *keys = &range->keys;
	const char *key = event->kv.key;
	const char *rest = NULL;
	struct eb_name name;

	if (keys->root_size == 0 || eb_key_within(keys, EB_AREA_SETTINGS, key)) {
		tell(range, EB_EVENT_NAMESPACES, NULL);
		return;
	}
	if (eb_key_within(keys, EB_AREA_NOTE, key))
		tell(range, EB_EVENT_NOTES, NULL);
	if (eb_key_within(keys, EB_AREA_HOLD, key) ||
	    eb_key_within(keys, EB_AREA_PUBLICATION, key) ||
	    (event->deleted && eb_key_within(keys, EB_AREA_ENTRY, key)))
		tell(range, EB_EVENT_HOLDS, NULL);
	for (size_t i = 0; i < EB_COUNT(named); i++)
		if (eb_key_parse_name(eb_key_within(keys, named[i], key), &name, &rest))
			tell(range, EB_EVENT_NAME, &name);
}

static void on_events(const struct eb_event *events, size_t count, void *range)
{
	for (size_t i = 0; i < count; i++)
		relay(range, &events[i]);
}

static void on_live(int64_t revision, void *range)
{
	(void)revision;
	tell(range, EB_EVENT_NAMESPACES, NULL);
}

static void on_lost(const struct eb_error *why, void *range)
{
	(void)why;
	(void)range;
}

struct eb_prefix_watch *eb_prefix_watch_new(struct eb_site *site, eb_prefix_event_handler *handler,
					    void *context)
{
	struct eb_prefix_watch *prefix_watch = EB_NEW(struct eb_prefix_watch);

	*prefix_watch = (struct eb_prefix_watch){ site, handler, context, { 0 } };
	return prefix_watch;
}

static void range_free(void *value)
{
	struct range *range = value;

	eb_watch_stop(range->watch);
	free(range);
}

/* Takes the range's watch over from `old` if it had one. */
static void watch_range(struct eb_prefix_watch *prefix_watch, struct eb_map *old,
			struct eb_keyspace keys, const char *first, const char *end)
{
	static const struct eb_watch_handler handler = { on_live, on_events, on_lost };
	EB_AUTO_FREE char *bounds = eb_format("%s %s", first, end);
	struct range *range = eb_map_remove(old, eb_span_text(bounds));

	if (!range) {
		range = EB_NEW(struct range);
		*range = (struct range){ .prefix_watch = prefix_watch, .keys = keys };
		range->watch =
			eb_watch_range(prefix_watch->site->etcd, first, end, &handler, range);
	}
	eb_map_put(&prefix_watch->ranges, eb_span_text(bounds), range);
}

/* The first key after all that start with `folder`, which ends in a slash. */
static struct eb_key beyond(struct eb_key folder)
{
	folder.text[strlen(folder.text) - 1]++;
	return folder;
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct eb_keyspace *)a)->root, ((const struct eb_keyspace *)b)->root);
}

void eb_prefix_watch_update(const struct eb_ctx *ctx, struct eb_prefix_watch *prefix_watch,
			    const char *const *names, size_t count)
{
	const struct eb_namespace_list *list = NULL;
	int r = eb_site_list(ctx, prefix_watch->site, &list, NULL);
	bool all = r == 0; /* only then are the gaps watched */

	if (!all && r != -EACCES)
		return;
	if (all)
		count = list->count;
	EB_AUTO_FREE struct eb_keyspace *roots = eb_alloc(count + 1, sizeof(*roots));
	const struct eb_keyspace gap = { 0 };
	struct eb_map old = prefix_watch->ranges;
	struct eb_keyspace top;
	size_t known = 0;

	if (eb_keyspace_make(prefix_watch->site->prefix, "", &top, NULL) < 0)
		return;
	for (size_t i = 0; i < count; i++) {
		const char *name = all ? list->items[i].name : names[i];

		known += eb_keyspace_make(prefix_watch->site->prefix, name, &roots[known], NULL) ==
			 0;
	}
	qsort(roots, known, sizeof(*roots), by_key);
	prefix_watch->ranges = (struct eb_map){ 0 };

	struct eb_key from = eb_key(&top, "");

	for (size_t i = 0; i < known; i++) {
		struct eb_key meta = eb_key(&roots[i], EB_AREA_META);

		if (all)
			watch_range(prefix_watch, &old, gap, from.text, roots[i].root);
		watch_range(prefix_watch, &old, roots[i], meta.text, beyond(meta).text);
		from = beyond(eb_key(&roots[i], ""));
	}
	if (all)
		watch_range(prefix_watch, &old, gap, from.text, beyond(eb_key(&top, "")).text);
	eb_map_clear_with(&old, range_free);
}

void eb_prefix_watch_free(struct eb_prefix_watch *prefix_watch)
{
	if (!prefix_watch)
		return;
	eb_map_clear_with(&prefix_watch->ranges, range_free);
	free(prefix_watch);
}
