#include "store/tree/watch.h"

#include "etcd/watch.h"
#include "store/format/record_other.h"
#include "store/format/sealed.h"

struct eb_changes {
	struct eb_meta *meta;
	struct eb_changes_handler handler;
	void (*resumed)(void *context);
	void *context;
	struct eb_watch *watch;
};

static void describe(const struct eb_meta *meta, const struct eb_event *event,
		     struct eb_change *change, struct eb_entry *entry)
{
	const struct eb_keyspace *keys = &meta->ns->keys;
	const char *key = event->kv.key;
	const char *holder = NULL;

	change->revision = event->kv.mod_revision;
	change->deleted = event->deleted;
	change->created = event->kv.create_revision == event->kv.mod_revision;
	if (eb_key_parse_name(eb_key_within(keys, EB_AREA_ENTRY, key), &change->name, NULL)) {
		change->kind = EB_CHANGE_ENTRY;
		if (!event->deleted && eb_open_entry(&meta->ns->keys, &event->kv, entry, NULL) == 0)
			change->entry = entry;
	} else if (eb_key_parse_number(eb_key_within(keys, EB_AREA_TOUCHED, key),
				       &change->name.directory)) {
		change->kind = EB_CHANGE_TOUCHED;
		(void)eb_touched_decode(event->kv.value, &change->touched_ns, NULL);
	} else if (eb_key_parse_name(eb_key_within(keys, EB_AREA_LOCK, key), &change->name,
				     &holder) ||
		   eb_key_parse_name(eb_key_within(keys, EB_AREA_CLAIM, key), &change->name,
				     NULL)) {
		change->kind = EB_CHANGE_LOCKS;
	} else {
		change->kind = eb_key_within(keys, EB_AREA_SETTINGS, key) ? EB_CHANGE_SETTINGS
									  : EB_CHANGE_OTHER;
	}
}

static void on_events(const struct eb_event *events, size_t count, void *context)
{
	const struct eb_changes *changes = context;
	EB_AUTO_FREE struct eb_change *described = eb_alloc(count, sizeof(*described));
	EB_AUTO_FREE struct eb_entry *entries = eb_alloc(count, sizeof(*entries));

	for (size_t i = 0; i < count; i++)
		describe(changes->meta, &events[i], &described[i], &entries[i]);
	changes->handler.changed(described, count, changes->context);
	for (size_t i = 0; i < count; i++)
		eb_entry_clear(&entries[i]);
}

static void on_live(int64_t revision, void *context)
{
	const struct eb_changes *changes = context;

	changes->handler.live(revision, changes->context);
}

static void on_lost(const struct eb_error *why, void *context)
{
	const struct eb_changes *changes = context;

	changes->handler.lost(why, changes->context);
}

static void on_resumed(void *context)
{
	const struct eb_changes *changes = context;

	changes->resumed(changes->context);
}

struct eb_changes *eb_changes_replay(struct eb_meta *meta, const struct eb_changes_handler *handler,
				     void (*resumed)(void *context), void *context)
{
	struct eb_changes *changes = EB_NEW(struct eb_changes);
	struct eb_key area = eb_key(&meta->ns->keys, EB_AREA_META);
	struct eb_resuming_watch what = { .first = area.text,
					  .handler = { on_live, on_events, on_lost },
					  .resumed = resumed ? on_resumed : NULL,
					  .context = changes };

	*changes = (struct eb_changes){
		.meta = meta, .handler = *handler, .resumed = resumed, .context = context
	};
	changes->watch = eb_watch_resuming(meta->ns->etcd, &what);
	return changes;
}

struct eb_changes *eb_changes_watch(struct eb_meta *meta, const struct eb_changes_handler *handler,
				    void *context)
{
	return eb_changes_replay(meta, handler, NULL, context);
}

void eb_changes_stop(struct eb_changes *changes)
{
	if (changes)
		eb_watch_stop(changes->watch);
	free(changes);
}
