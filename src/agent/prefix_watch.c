#include "agent/prefix_watch.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/scrub.h"
#include "base/log.h"
#include "base/system.h"
#include "etcd/watch.h"

/* Each cut costs a stream, with its thread and its health probes. */
#define CUTS_MAX 8
#define CUT_AFTER_BYTES EB_MIB

/* By then etcd has told both sides of a cut of their progress, so joining them replays no chunk. */
#define QUIET_MS (25 * INT64_C(60000))

/* A namespace that has lately stored chunks. */
struct writer {
	size_t carried_bytes;
	int64_t active_ms;
	bool cut;
};

struct eb_prefix_watch {
	struct eb_site *site;
	eb_prefix_event_handler *handler;
	void *context;
	struct eb_keyspace top;
	struct range **ranges;
	size_t range_count;

	pthread_mutex_t mutex; /* guards all below, and the state of each range */
	struct eb_map writers; /* by namespace */
	size_t starting;       /* ranges */
	size_t broken;
	bool has_gap; /* to be told once no range is starting */
	bool has_begun;
};

enum state {
	STARTING,
	LIVE,
	BROKEN,
};

struct range {
	struct eb_prefix_watch *prefix_watch;
	struct eb_key first;
	struct eb_key end;
	struct eb_watch *watch;
	enum state state;
};

static const struct eb_keyspace relative;

static const struct {
	const char *area;
	enum eb_prefix_event event;
	bool deletions_only;
} meanings[] = {
	{ EB_AREA_SETTINGS, EB_EVENT_SETTINGS, false },
	{ EB_AREA_NOTE, EB_EVENT_NOTES, false },
	{ EB_AREA_HOLD, EB_EVENT_HOLDS, false },
	{ EB_AREA_PUBLICATION, EB_EVENT_HOLDS, false },
	{ EB_AREA_ENTRY, EB_EVENT_HOLDS, true },
	{ EB_AREA_ENTRY, EB_EVENT_NAME, false },
	{ EB_AREA_LOCK, EB_EVENT_NAME, false },
	{ EB_AREA_CLAIM, EB_EVENT_NAME, false },
	{ EB_AREA_NAME_NOTE, EB_EVENT_NAME, false },
	{ EB_AREA_HISTORY, EB_EVENT_NAME, true },
	{ EB_AREA_TICKET, EB_EVENT_GARBAGE, false },
	{ EB_AREA_LAST_PASS, EB_EVENT_GARBAGE, false },
	{ EB_AREA_DAMAGED, EB_EVENT_DAMAGE, false },
	{ EB_AREA_STAMP, EB_EVENT_FIGURES, false },
	{ EB_AREA_LOCK, EB_EVENT_FIGURES, false },
	{ EB_AREA_BACKUP_STATUS, EB_EVENT_FIGURES, false },
	{ EB_AREA_UPKEEP "backup", EB_EVENT_FIGURES, false },
	{ EB_AREA_SCRUB_RESULT, EB_EVENT_FIGURES, false },
};

static void tell(const struct eb_prefix_watch *prefix_watch, enum eb_prefix_event event)
{
	prefix_watch->handler(event, NULL, NULL, prefix_watch->context);
}

/* Hold the mutex. */
static struct writer *active_writer(struct eb_prefix_watch *prefix_watch, const char *name)
{
	struct writer *writer = eb_map_get(&prefix_watch->writers, eb_span_text(name));

	if (!writer) {
		writer = EB_NEW(struct writer);
		eb_map_put(&prefix_watch->writers, eb_span_text(name), writer);
	}
	writer->active_ms = eb_monotonic_ms();
	return writer;
}

/* Returns whether these bytes make it worth a cut. */
static bool count_chunk(struct eb_prefix_watch *prefix_watch, const char *name, size_t bytes)
{
	EB_LOCK_SCOPE(&prefix_watch->mutex);
	struct writer *writer = active_writer(prefix_watch, name);
	bool was_small = writer->carried_bytes < CUT_AFTER_BYTES;

	writer->carried_bytes += bytes;
	return was_small && writer->carried_bytes >= CUT_AFTER_BYTES;
}

static void relay(struct eb_prefix_watch *prefix_watch, const struct eb_event *event)
{
	const char *path = eb_key_within(&prefix_watch->top, "", event->kv.key);
	const char *key = path ? strchr(path, '/') : NULL;
	char namespace_name[EB_NAMESPACE_MAX + 1];

	if (!key || key - path > EB_NAMESPACE_MAX)
		return;
	snprintf(namespace_name, sizeof(namespace_name), "%.*s", (int)(key++ - path), path);
	if (eb_namespace_check_name(namespace_name, NULL) < 0)
		return;

	/* Behind a cut, stamps show that chunks are still being stored. */
	if (!event->deleted &&
	    (eb_starts_with(key, EB_AREA_DATA) || eb_starts_with(key, EB_AREA_STAMP)) &&
	    count_chunk(prefix_watch, namespace_name, event->kv.value.size))
		tell(prefix_watch, EB_EVENT_WATCH);
	for (size_t i = 0; i < EB_COUNT(meanings); i++) {
		const char *rest = eb_key_within(&relative, meanings[i].area, key);
		bool named = meanings[i].event == EB_EVENT_NAME;
		struct eb_name name;

		if (rest && (event->deleted || !meanings[i].deletions_only) &&
		    (!named || eb_key_parse_name(rest, &name, &rest)))
			prefix_watch->handler(meanings[i].event, namespace_name,
					      named ? &name : NULL, prefix_watch->context);
	}
}

static void on_events(const struct eb_event *events, size_t count, void *range)
{
	for (size_t i = 0; i < count; i++)
		relay(((struct range *)range)->prefix_watch, &events[i]);
}

static void enter(struct range *range, enum state state, bool has_gap)
{
	struct eb_prefix_watch *prefix_watch = range->prefix_watch;

	pthread_mutex_lock(&prefix_watch->mutex);
	prefix_watch->starting -= range->state == STARTING;
	prefix_watch->broken -= range->state == BROKEN;
	prefix_watch->broken += state == BROKEN;
	prefix_watch->has_gap |= has_gap;
	range->state = state;

	bool tells_gap = prefix_watch->has_gap && prefix_watch->starting == 0;

	prefix_watch->has_gap &= !tells_gap;
	prefix_watch->has_begun |= tells_gap;
	pthread_mutex_unlock(&prefix_watch->mutex);
	tell(prefix_watch, tells_gap ? EB_EVENT_GAP : EB_EVENT_WATCH);
}

static void on_live(int64_t revision, void *range)
{
	(void)revision;
	enter(range, LIVE, true);
}

static void on_resumed(void *range)
{
	enter(range, LIVE, false);
}

static void on_lost(const struct eb_error *why, void *context)
{
	struct range *range = context;

	if (eb_prefix_watch_is_live(range->prefix_watch) || range->state == STARTING)
		eb_log(EB_LOG_WARNING, "not following changes for now: %s",
		       eb_error_message(why).text);
	enter(range, BROKEN, false);
}

struct eb_prefix_watch *eb_prefix_watch_new(struct eb_site *site, eb_prefix_event_handler *handler,
					    void *context)
{
	struct eb_prefix_watch *prefix_watch = EB_NEW(struct eb_prefix_watch);

	*prefix_watch = (struct eb_prefix_watch){ .site = site,
						  .handler = handler,
						  .context = context,
						  .mutex = PTHREAD_MUTEX_INITIALIZER,
						  .has_gap = true };
	/* A bad prefix fails the listing, and then nothing is watched. */
	(void)eb_keyspace_make(site->prefix, "", &prefix_watch->top, NULL);
	return prefix_watch;
}

bool eb_prefix_watch_is_live(struct eb_prefix_watch *prefix_watch)
{
	EB_LOCK_SCOPE(&prefix_watch->mutex);

	return prefix_watch->has_begun && prefix_watch->broken == 0;
}

static struct eb_key area_of(const struct eb_prefix_watch *prefix_watch, const char *name,
			     const char *area)
{
	EB_AUTO_FREE char *path = eb_format("%s/%s", name, area);

	return eb_key(&prefix_watch->top, path);
}

/* The first key after all that start with `folder`, which ends in a slash. */
static struct eb_key beyond(struct eb_key folder)
{
	folder.text[strlen(folder.text) - 1]++;
	return folder;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(((const struct eb_key *)a)->text, ((const struct eb_key *)b)->text);
}

/* Gives the areas to leave out, in order, and returns how many. */
static size_t choose_cuts(struct eb_prefix_watch *prefix_watch,
			  const struct eb_namespace_list *list, struct eb_key cuts[CUTS_MAX])
{
	EB_LOCK_SCOPE(&prefix_watch->mutex);
	struct eb_map *writers = &prefix_watch->writers;
	size_t count = 0;

	for (size_t i = 0; list->count <= CUTS_MAX && i < list->count; i++)
		active_writer(prefix_watch, list->items[i].name)->carried_bytes = CUT_AFTER_BYTES;
	for (struct eb_map_cursor cursor = { 0 }; eb_map_next(writers, &cursor);) {
		const struct writer *writer = cursor.value;

		if (eb_monotonic_ms() - writer->active_ms > QUIET_MS)
			free(eb_map_remove(writers, cursor.key));
		else if (writer->cut)
			cuts[count++] =
				area_of(prefix_watch, (const char *)cursor.key.data, EB_AREA_DATA);
	}
	for (struct eb_map_cursor cursor = { 0 };
	     count < CUTS_MAX && eb_map_next(writers, &cursor);) {
		struct writer *writer = cursor.value;

		if (writer->cut || writer->carried_bytes < CUT_AFTER_BYTES)
			continue;
		writer->cut = true;
		cuts[count++] = area_of(prefix_watch, (const char *)cursor.key.data, EB_AREA_DATA);
	}
	qsort(cuts, count, sizeof(*cuts), by_text);
	return count;
}

/* The ranges that are to be. */
struct plan {
	struct eb_prefix_watch *prefix_watch;
	struct range **ranges;
	size_t count;
};

static bool has_bounds(const struct range *range, const char *first, const char *end)
{
	return range && strcmp(range->first.text, first) == 0 && strcmp(range->end.text, end) == 0;
}

/* Takes over the range if it is there already. */
static void plan_range(struct plan *plan, const char *first, const char *end)
{
	struct eb_prefix_watch *prefix_watch = plan->prefix_watch;

	for (size_t i = 0; i < prefix_watch->range_count; i++) {
		if (has_bounds(prefix_watch->ranges[i], first, end)) {
			EB_PUSH(plan->ranges, plan->count, EB_TAKE(prefix_watch->ranges[i]));
			return;
		}
	}

	struct range *range = EB_NEW(struct range);
	EB_LOCK_SCOPE(&prefix_watch->mutex);

	*range = (struct range){ .prefix_watch = prefix_watch,
				 .first = eb_key(&relative, first),
				 .end = eb_key(&relative, end) };
	prefix_watch->starting++;
	EB_PUSH(plan->ranges, plan->count, range);
}

static void plan_around(struct plan *plan, struct eb_key folder, const struct eb_key *cuts,
			size_t count)
{
	struct eb_key from = folder;

	for (size_t i = 0; i < count; i++) {
		plan_range(plan, from.text, cuts[i].text);
		from = beyond(cuts[i]);
	}
	plan_range(plan, from.text, beyond(folder).text);
}

/* In another cluster the agent only syncs, for which the small records are enough. */
static void plan_namespace(struct plan *plan, const char *name)
{
	const struct eb_prefix_watch *prefix_watch = plan->prefix_watch;
	struct eb_key chunks = area_of(prefix_watch, name, EB_AREA_DATA);

	if (*prefix_watch->site->context)
		plan_around(plan, area_of(prefix_watch, name, EB_AREA_META), NULL, 0);
	else
		plan_around(plan, area_of(prefix_watch, name, ""), &chunks, 1);
}

/* How far the ranges that it replaces have come; 0 if it has to start afresh. */
static int64_t inherited_revision(const struct eb_prefix_watch *prefix_watch,
				  const struct range *range)
{
	int64_t revision = INT64_MAX;
	bool has_first = false;
	bool has_end = false;

	for (size_t i = 0; i < prefix_watch->range_count; i++) {
		const struct range *old = prefix_watch->ranges[i];

		if (!old || by_text(&old->first, &range->end) >= 0 ||
		    by_text(&range->first, &old->end) >= 0)
			continue;

		int64_t reached = eb_watch_revision(old->watch);

		revision = EB_MIN(revision, reached);
		has_first |= by_text(&old->first, &range->first) <= 0;
		has_end |= by_text(&old->end, &range->end) >= 0;
	}
	return has_first && has_end ? revision : 0;
}

static void drop_ranges(struct eb_prefix_watch *prefix_watch)
{
	for (size_t i = 0; i < prefix_watch->range_count; i++) {
		struct range *range = prefix_watch->ranges[i];

		if (!range)
			continue;
		eb_watch_stop(range->watch);
		if (range->state != LIVE)
			enter(range, LIVE, false);
		free(range);
	}
	free(prefix_watch->ranges);
}

static void follow_plan(const struct plan *plan)
{
	struct eb_prefix_watch *prefix_watch = plan->prefix_watch;

	for (size_t i = 0; i < plan->count; i++) {
		struct range *range = plan->ranges[i];

		if (range->watch)
			continue;
		range->watch =
			eb_watch_resuming(prefix_watch->site->etcd,
					  &(struct eb_resuming_watch){
						  .first = range->first.text,
						  .end = range->end.text,
						  .after = inherited_revision(prefix_watch, range),
						  .handler = { on_live, on_events, on_lost },
						  .resumed = on_resumed,
						  .context = range });
	}
	drop_ranges(prefix_watch);
	prefix_watch->ranges = plan->ranges;
	prefix_watch->range_count = plan->count;
}

int eb_prefix_watch_update(const struct eb_ctx *ctx, struct eb_prefix_watch *prefix_watch,
			   const char *const *names, size_t count, struct eb_error *err)
{
	const struct eb_namespace_list *list = NULL;
	struct plan plan = { .prefix_watch = prefix_watch };
	struct eb_key cuts[CUTS_MAX];
	int r = eb_site_list(ctx, prefix_watch->site, &list, err);

	if (r < 0 && r != -EACCES)
		return r;
	if (r == 0)
		plan_around(&plan, eb_key(&prefix_watch->top, ""), cuts,
			    choose_cuts(prefix_watch, list, cuts));
	for (size_t i = 0; r < 0 && i < count; i++)
		plan_namespace(&plan, names[i]);
	follow_plan(&plan);
	return 0;
}

void eb_prefix_watch_free(struct eb_prefix_watch *prefix_watch)
{
	if (!prefix_watch)
		return;
	drop_ranges(prefix_watch);
	eb_map_clear_with(&prefix_watch->writers, free);
	pthread_mutex_destroy(&prefix_watch->mutex);
	free(prefix_watch);
}
