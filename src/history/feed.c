#include "history/feed.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/map.h"
#include "base/system.h"
#include "store/format/sealed.h"
#include "store/tree/path.h"
#include "store/tree/watch.h"
#include "json/entry.h"

#define PLACES_PER_PAGE 4096
#define STOP_POLL_MS 50

/* The watch's thread has all of it until it sets `result`. */
struct feed {
	const struct eb_ctx *ctx;
	struct eb_store *store;
	const char *path;
	char *target; /* where links lead it now */
	eb_feed_handler *handler;
	void *context;

	struct eb_map places; /* directory -> struct eb_name; a removed one keeps its last */
	bool was_live;
	struct eb_error why;
	atomic_int result;
};

static void set_place(struct feed *feed, uint64_t directory, const struct eb_name *name)
{
	free(eb_map_put(&feed->places, eb_span_of(&directory, sizeof(directory)),
			eb_memdup(name, sizeof(*name))));
}

static int take_place(const struct eb_kv *kv, void *context, struct eb_error *err)
{
	struct feed *feed = context;
	const struct eb_keyspace *keys = &feed->store->ns->keys;
	uint64_t directory = 0;
	struct eb_name name;

	(void)err;
	if (eb_key_parse_number(eb_key_within(keys, EB_AREA_PLACE, kv->key), &directory) &&
	    eb_open_place(keys, kv, &name, NULL) == 0)
		set_place(feed, directory, &name);
	return 0;
}

static char *path_of(const struct feed *feed, const struct eb_name *name)
{
	EB_AUTO_FREE char *path = eb_strdup(name->text);

	for (size_t depth = 0; name->directory > EB_ROOT_DIRECTORY && depth < EB_DEPTH_MAX;
	     depth++) {
		EB_AUTO_FREE char *below = EB_TAKE(path);
		uint64_t directory = name->directory;

		name = eb_map_get(&feed->places, eb_span_of(&directory, sizeof(directory)));
		if (!name)
			return eb_format("(removed %016" PRIx64 ")/%s", directory, below);
		path = eb_format("%s/%s", name->text, below);
	}
	return EB_TAKE(path);
}

static bool is_within(const char *path, const char *top)
{
	size_t size = strlen(top);

	return size == 0 || (strncmp(path, top, size) == 0 && (!path[size] || path[size] == '/'));
}

/* Resolves as much of the path as exists. While etcd is away the last answer stands. */
static void find_target(struct feed *feed)
{
	EB_AUTO_FREE char *start = eb_strdup(feed->path);
	EB_AUTO_FREE char *found = NULL;
	struct eb_meta *meta = feed->store->meta;
	struct eb_name name;
	int r = 0;

	while ((r = eb_resolve(feed->ctx, meta, start, EB_RESOLVE_FOLLOW, &name, NULL)) ==
		       -ENOENT &&
	       strchr(start, '/'))
		*strrchr(start, '/') = '\0';
	if (r == 0)
		r = eb_path_of(feed->ctx, meta, &name, &found, NULL);
	if (eb_unanswered(r))
		return;

	const char *rest = feed->path + strlen(start);

	free(feed->target);
	feed->target = !found ? eb_strdup(feed->path)
			      : eb_format("%s%s", found, *found || !*rest ? rest : rest + 1);
}

static void emit(struct feed *feed, const char *path, const char *what, uint64_t generation,
		 const char *author)
{
	json_auto_t *event = eb_must(json_object());

	eb_json_text(event, "path", path);
	eb_json_text(event, "event", what);
	json_object_set_new(event, "generation",
			    generation ? json_integer((json_int_t)generation) : json_null());
	eb_json_text(event, "author", author);
	if (feed->result == 0)
		feed->result = feed->handler(event, feed->context, &feed->why);
}

/* Who removed it is in the history that the removal wrote. */
static void emit_removal(struct feed *feed, const char *path, const struct eb_change *change)
{
	EB_AUTO(eb_reply_free) struct eb_reply *reply = NULL;
	EB_CLEANUP(eb_history_clear) struct eb_history history = { 0 };
	const struct eb_namespace *ns = feed->store->ns;
	struct eb_key key = eb_key_name(&ns->keys, EB_AREA_HISTORY, &change->name);
	struct eb_get get = { .key = key.text, .revision = change->revision };

	if (eb_etcd_get(feed->ctx, ns->etcd, get, &reply, NULL) == 0 && eb_reply_kv(reply, 0) &&
	    eb_reply_kv(reply, 0)->mod_revision == change->revision)
		(void)eb_open_history(&ns->keys, eb_reply_kv(reply, 0), &history, NULL);

	const struct eb_generation *last = history.count > 0 ? history.generations : NULL;
	const struct eb_history_event *event =
		last && last->event_count ? &last->events[last->event_count - 1] : NULL;

	emit(feed, path, "removed", last ? last->number : 0, event ? event->author : NULL);
}

static void report(struct feed *feed, const struct eb_change *change)
{
	EB_AUTO_FREE char *path = path_of(feed, &change->name);
	const struct eb_entry *entry = change->entry;
	bool is_link = entry && S_ISLNK(entry->mode);
	bool is_on_the_way = (change->created || change->deleted || is_link) &&
			     (is_within(feed->path, path) || is_within(feed->target, path));

	if (*feed->path && (is_link || is_on_the_way))
		find_target(feed);
	if (!is_on_the_way && !is_within(path, feed->path) && !is_within(path, feed->target))
		return;
	if (change->deleted)
		emit_removal(feed, path, change);
	else if (entry && entry->generation.number && entry->generation.time_ns == entry->ctime_ns)
		emit(feed, path, "saved", entry->generation.number, entry->generation.author);
	else
		emit(feed, path, change->created ? "created" : "changed",
		     entry ? entry->generation.number : 0, NULL);
}

static void check_namespace(struct feed *feed)
{
	struct eb_error why = { 0 };
	int r = eb_revision_now(feed->ctx, feed->store->ns, &(int64_t){ 0 }, &why);

	if (r < 0 && !eb_unanswered(r) && feed->result == 0)
		feed->result = eb_error_copy(&feed->why, r, &why);
}

static void on_changes(const struct eb_change *changes, size_t count, void *context)
{
	struct feed *feed = context;

	for (size_t i = 0; i < count && feed->result == 0; i++) {
		const struct eb_change *change = &changes[i];

		if (change->entry && change->entry->directory)
			set_place(feed, change->entry->directory, &change->name);
		if (change->kind == EB_CHANGE_ENTRY)
			report(feed, change);
		if (change->kind == EB_CHANGE_SETTINGS)
			check_namespace(feed);
	}
}

/* No path can be told without these, so it waits for etcd. */
static int read_places(struct feed *feed, int64_t revision)
{
	const struct eb_namespace *ns = feed->store->ns;

	for (;;) {
		int r = eb_etcd_scan(feed->ctx, ns->etcd, eb_key(&ns->keys, EB_AREA_PLACE).text,
				     PLACES_PER_PAGE, &revision, take_place, feed, &feed->why);

		if (r == EB_E_COMPACTED)
			revision = 0;
		else if (r != -ETIMEDOUT)
			return r;
	}
}

static void on_resumed(void *context)
{
	const struct feed *feed = context;

	eb_log(EB_LOG_INFO, "watching namespace %s", eb_store_namespace(feed->store));
}

static void on_live(int64_t revision, void *context)
{
	struct feed *feed = context;

	if (feed->result != 0)
		return;
	feed->result = read_places(feed, revision);
	if (*feed->path)
		find_target(feed);
	if (feed->was_live) {
		emit(feed, feed->path, "gap", 0, NULL);
		check_namespace(feed);
	}
	feed->was_live = true;
	on_resumed(feed);
}

static void on_lost(const struct eb_error *why, void *context)
{
	(void)context;
	eb_log(EB_LOG_WARNING, "%s; trying again", eb_error_message(why).text);
}

int eb_feed_run(const struct eb_ctx *ctx, struct eb_store *store, const char *path,
		eb_feed_handler *handler, void *context, struct eb_error *err)
{
	static const struct eb_changes_handler relay = { .live = on_live,
							 .changed = on_changes,
							 .lost = on_lost };
	struct feed feed = { .ctx = ctx,
			     .store = store,
			     .path = path,
			     .target = eb_strdup(path),
			     .handler = handler,
			     .context = context };
	struct eb_changes *changes = eb_changes_replay(store->meta, &relay, on_resumed, &feed);

	while (feed.result == 0 && !eb_ctx_cancelled(ctx))
		eb_sleep_ms(STOP_POLL_MS);
	eb_changes_stop(changes);
	free(feed.target);
	eb_map_clear_with(&feed.places, free);
	return feed.result < 0 && !eb_ctx_cancelled(ctx)
		       ? eb_error_copy(err, feed.result, &feed.why)
		       : 0;
}
