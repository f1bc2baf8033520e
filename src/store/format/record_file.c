/* record_file.c - the records that lead to a file's bytes: entry, history and manifest. */
#include "store/format/record_file.h"

#include <string.h>
#include <sys/stat.h>

#include "store/format/protobuf.h"
#include "store/format/settings.h"
#include "store/format/tags.h"

#define GENERATION_BYTES_MAX (32 * EB_KIB)
#define ENTRY_BYTES_MAX (EB_XATTR_BYTES_MAX + GENERATION_BYTES_MAX)
#define HISTORY_BYTES_MAX EB_MIB
#define MANIFEST_BYTES_MAX (256 * (size_t)EB_MANIFEST_ITEMS_MAX)

struct generation_fields {
	Etcdblob__Generation message;
	Etcdblob__Origin origin;
	struct eb_item_fields root;
	struct eb_item_fields listing;
	Etcdblob__HistoryEvent events[EB_EVENTS_MAX];
	Etcdblob__HistoryEvent *event_list[EB_EVENTS_MAX];
};

static void run_to_fields(const struct eb_generation *generation, struct generation_fields *fields)
{
	Etcdblob__Generation *message = &fields->message;

	message->run = generation->run.number;
	message->lock = generation->run.lock;
	message->unfinished = generation->run.unfinished;
	message->operation = eb_field_of_text(generation->run.operation);
	message->message = eb_field_of_text(generation->message);
	message->events = fields->event_list;
	message->n_events = generation->event_count;
	for (size_t i = 0; i < generation->event_count; i++) {
		Etcdblob__HistoryEvent *event = fields->event_list[i] = &fields->events[i];

		etcdblob__history_event__init(event);
		event->kind = generation->events[i].kind;
		event->time = generation->events[i].time_ns;
		event->author = eb_field_of_text(generation->events[i].author);
	}
}

static Etcdblob__Generation *generation_to_fields(const struct eb_generation *generation,
						  struct generation_fields *fields)
{
	static const struct eb_sketch no_sketch;
	Etcdblob__Generation *message = &fields->message;

	etcdblob__generation__init(message);
	message->number = generation->number;
	if (generation->root.kind != EB_REF_NONE)
		message->root = eb_item_to_fields(&generation->root, &fields->root);
	if (eb_is_bundle(generation))
		message->listing = eb_item_to_fields(&generation->listing, &fields->listing);
	message->time = generation->time_ns;
	message->author = eb_field_of_text(generation->author);
	message->id = generation->id;
	message->series = generation->series;
	message->added_bytes = generation->added_bytes;
	message->first_number = generation->first_number;
	message->replaced = generation->replaced.time_ns;
	message->mode = generation->replaced.mode;
	message->uid = generation->replaced.uid;
	message->gid = generation->replaced.gid;
	message->state_kind = generation->state.kind;
	message->whole = generation->state.whole;
	message->serial = generation->state.serial;
	message->lineage = eb_field_of_text(generation->state.lineage);
	run_to_fields(generation, fields);
	if (memcmp(&generation->sketch, &no_sketch, sizeof(no_sketch)) != 0)
		message->sketch = eb_field_of(generation->sketch.bytes, EB_SKETCH_SIZE);
	if (generation->origin.path) {
		message->origin = &fields->origin;
		etcdblob__origin__init(message->origin);
		fields->origin.cluster_id = generation->origin.cluster_id;
		fields->origin.namespace_name = eb_field_of_text(generation->origin.namespace_name);
		fields->origin.path = eb_field_of_text(generation->origin.path);
		fields->origin.generation = generation->origin.generation;
	}
	return message;
}

static bool origin_from_fields(const Etcdblob__Origin *message, struct eb_origin *origin)
{
	origin->cluster_id = message->cluster_id;
	origin->generation = message->generation;
	return eb_field_to_text(message->namespace_name, origin->namespace_name,
				sizeof(origin->namespace_name)) &&
	       eb_field_to_string(message->path, EB_PATH_MAX, &origin->path);
}

/* It can be worked out again from the bytes, so what is not understood counts as not recorded. */
static struct eb_state_info state_from_fields(const Etcdblob__Generation *message)
{
	struct eb_state_info state = { .whole = message->whole, .serial = message->serial };

	if (message->state_kind > EB_STATE_ENCRYPTED ||
	    !eb_field_to_text(message->lineage, state.lineage, sizeof(state.lineage)))
		return (struct eb_state_info){ 0 };
	state.kind = (enum eb_state_kind)message->state_kind;
	return state;
}

static bool run_from_fields(const Etcdblob__Generation *message, struct eb_generation *generation)
{
	struct eb_run *run = &generation->run;

	run->number = message->run ? message->run : message->number;
	run->lock = message->lock;
	run->unfinished = message->unfinished;
	for (size_t i = 0; i < EB_MIN(message->n_events, EB_EVENTS_MAX); i++) {
		const Etcdblob__HistoryEvent *stored = message->events[i];
		struct eb_history_event event = { (enum eb_history_event_kind)stored->kind,
						  stored->time, "" };

		if (stored->kind >= EB_HISTORY_REMOVED && stored->kind <= EB_HISTORY_LOCK_BROKEN &&
		    eb_field_to_text(stored->author, event.author, sizeof(event.author)))
			EB_PUSH(generation->events, generation->event_count, event);
	}
	return run->number <= message->number &&
	       eb_field_to_text(message->operation, run->operation, sizeof(run->operation)) &&
	       eb_field_to_string(message->message, EB_MESSAGE_MAX, &generation->message);
}

static int generation_from_fields(const Etcdblob__Generation *message,
				  struct eb_generation *generation)
{
	generation->number = message->number;
	generation->id = message->id;
	generation->series = message->series;
	generation->time_ns = message->time;
	generation->first_number = message->first_number;
	generation->replaced = (struct eb_replaced){ message->replaced, message->mode, message->uid,
						     message->gid };
	generation->added_bytes = EB_MIN(message->added_bytes, 2 * EB_FILE_MAX);
	generation->state = state_from_fields(message);
	if (message->sketch.len == EB_SKETCH_SIZE)
		memcpy(generation->sketch.bytes, message->sketch.data, EB_SKETCH_SIZE);
	if (message->number == 0 || message->number >= INT64_MAX || message->id == 0 ||
	    message->first_number > message->number || !run_from_fields(message, generation) ||
	    !eb_field_to_text(message->author, generation->author, sizeof(generation->author)) ||
	    (message->origin && !origin_from_fields(message->origin, &generation->origin)))
		return EB_E_CORRUPT;

	int r = message->root ? eb_item_from_fields(message->root, &generation->root) : 0;

	if (r == 0 && message->listing)
		r = eb_item_from_fields(message->listing, &generation->listing);
	return r == 0 && generation->listing.size > generation->root.size ? EB_E_CORRUPT : r;
}

void eb_generation_encode(const struct eb_generation *generation, struct eb_buf *out)
{
	struct generation_fields fields;

	eb_message_pack(&generation_to_fields(generation, &fields)->base, out);
}

int eb_generation_decode(struct eb_span bytes, struct eb_generation *generation,
			 struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Generation *message =
		eb_message_unpack(&etcdblob__generation__descriptor, bytes, GENERATION_BYTES_MAX);

	*generation = (struct eb_generation){ 0 };

	int r = message ? generation_from_fields(message, generation) : EB_E_CORRUPT;

	if (r == 0)
		return 0;
	eb_generation_clear(generation);
	return eb_record_refuse(err, r, "generation");
}

void eb_entry_encode(const struct eb_entry *entry, struct eb_buf *out)
{
	EB_AUTO_FREE Etcdblob__Pair **xattrs = eb_pairs_to_fields(&entry->xattrs);
	Etcdblob__Entry message = ETCDBLOB__ENTRY__INIT;
	struct generation_fields generation;

	message.inode = entry->inode;
	message.mode = entry->mode;
	message.uid = entry->uid;
	message.gid = entry->gid;
	message.atime = entry->atime_ns;
	message.mtime = entry->mtime_ns;
	message.ctime = entry->ctime_ns;
	message.born = entry->born_ns;
	if (eb_has_generation(entry))
		message.generation = generation_to_fields(&entry->generation, &generation);
	message.directory = entry->directory;
	message.target = eb_field_of_text(entry->target);
	message.device = entry->device;
	message.xattrs = xattrs;
	message.n_xattrs = entry->xattrs.count;
	eb_message_pack(&message.base, out);
}

static bool has_known_type(uint32_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
	       S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
}

static int entry_from_fields(const Etcdblob__Entry *message, struct eb_entry *entry)
{
	uint32_t mode = message->mode;
	bool is_bundle = message->generation && message->generation->listing;

	*entry = (struct eb_entry){
		.inode = message->inode,
		.mode = mode,
		.uid = message->uid,
		.gid = message->gid,
		.atime_ns = message->atime,
		.mtime_ns = message->mtime,
		.ctime_ns = message->ctime,
		.born_ns = message->born,
		.directory = message->directory,
		.device = message->device,
	};
	if (entry->inode == 0 || !has_known_type(mode) || (mode & ~(uint32_t)(S_IFMT | ALLPERMS)) ||
	    S_ISREG(mode) != (message->generation && !is_bundle) || (is_bundle && !S_ISDIR(mode)) ||
	    S_ISDIR(mode) != (entry->directory != 0) ||
	    S_ISLNK(mode) != (message->target.len > 0) ||
	    !eb_field_to_string(message->target, EB_PATH_MAX, &entry->target) ||
	    !eb_pairs_from_fields(message->xattrs, message->n_xattrs, &entry->xattrs))
		return EB_E_CORRUPT;
	return message->generation ? generation_from_fields(message->generation, &entry->generation)
				   : 0;
}

int eb_entry_decode(struct eb_span bytes, struct eb_entry *entry, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Entry *message =
		eb_message_unpack(&etcdblob__entry__descriptor, bytes, ENTRY_BYTES_MAX);

	*entry = (struct eb_entry){ 0 };

	int r = message ? entry_from_fields(message, entry) : EB_E_CORRUPT;

	if (r == 0)
		return 0;
	eb_entry_clear(entry);
	return eb_record_refuse(err, r, "entry");
}

void eb_history_encode(const struct eb_history *history, struct eb_buf *out)
{
	EB_AUTO_FREE struct generation_fields *fields =
		eb_alloc(history->count + 1, sizeof(*fields));
	EB_AUTO_FREE Etcdblob__Generation **list =
		eb_alloc(history->count + 1, sizeof(Etcdblob__Generation *));
	Etcdblob__History message = ETCDBLOB__HISTORY__INIT;
	Etcdblob__Tag tags[EB_TAGS_MAX];
	Etcdblob__Tag *tag_list[EB_TAGS_MAX];

	for (size_t i = 0; i < history->tag_count; i++) {
		tag_list[i] = &tags[i];
		etcdblob__tag__init(&tags[i]);
		tags[i].name = history->tags[i].name;
		tags[i].number = history->tags[i].number;
	}
	message.tags = tag_list;
	message.n_tags = history->tag_count;
	for (size_t i = 0; i < history->count; i++)
		list[i] = generation_to_fields(&history->generations[i], &fields[i]);
	message.generations = list;
	message.n_generations = history->count;
	message.id = history->id;
	message.began_at = history->began_at;
	message.older_bytes = history->older_bytes;
	message.series_length = history->series_length;
	message.highest_serial = history->highest_serial;
	message.removed = history->removed_ns;
	message.removed_directory = history->removed_directory;
	message.may_return = history->may_return;
	message.mode = history->mode;
	message.uid = history->uid;
	message.gid = history->gid;
	message.bundle = history->bundle;
	eb_message_pack(&message.base, out);
}

static int history_from_fields(const Etcdblob__History *message, struct eb_history *history)
{
	/* A record with neither is never stored, so it is what truncation left of one. */
	if (message->n_generations > EB_KEEP_MAX || message->n_tags > EB_TAGS_MAX ||
	    (message->n_generations == 0 && (message->removed_directory == 0 || message->id != 0)))
		return EB_E_CORRUPT;
	*history = (struct eb_history){
		.generations = eb_alloc(message->n_generations + 1, sizeof(struct eb_generation)),
		.id = message->id,
		.began_at = message->began_at,
		.older_bytes = EB_MIN(message->older_bytes, EB_FILE_MAX),
		.series_length = message->series_length,
		.highest_serial = message->highest_serial,
		.count = message->n_generations,
		.removed_ns = message->removed,
		.removed_directory = message->removed_directory,
		.may_return = message->may_return,
		.bundle = message->bundle,
		.mode = message->mode,
		.uid = message->uid,
		.gid = message->gid,
	};
	for (size_t i = 0; i < message->n_tags; i++) {
		struct eb_tag tag = { .number = message->tags[i]->number };

		if (tag.number == 0 || eb_tag_check(message->tags[i]->name, NULL) < 0)
			return EB_E_CORRUPT;
		memcpy(tag.name, message->tags[i]->name, strlen(message->tags[i]->name));
		EB_PUSH(history->tags, history->tag_count, tag);
	}
	for (size_t i = 0; i < history->count; i++) {
		int r = generation_from_fields(message->generations[i], &history->generations[i]);

		if (r < 0)
			return r;
		if (i > 0 && history->generations[i].number >= history->generations[i - 1].number)
			return EB_E_CORRUPT;
	}
	return 0;
}

int eb_history_decode(struct eb_span bytes, struct eb_history *history, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__History *message =
		eb_message_unpack(&etcdblob__history__descriptor, bytes, HISTORY_BYTES_MAX);

	*history = (struct eb_history){ 0 };

	int r = message ? history_from_fields(message, history) : EB_E_CORRUPT;

	if (r == 0)
		return 0;
	eb_history_clear(history);
	return eb_record_refuse(err, r, "history");
}

void eb_manifest_encode(const struct eb_chunk_ref *items, size_t count, struct eb_buf *out)
{
	EB_AUTO_FREE struct eb_item_fields *fields = eb_alloc(count + 1, sizeof(*fields));
	EB_AUTO_FREE Etcdblob__Item **list = eb_alloc(count + 1, sizeof(Etcdblob__Item *));
	Etcdblob__Manifest message = ETCDBLOB__MANIFEST__INIT;

	for (size_t i = 0; i < count; i++)
		list[i] = eb_item_to_fields(&items[i], &fields[i]);
	message.items = list;
	message.n_items = count;
	eb_message_pack(&message.base, out);
}

int eb_manifest_decode(struct eb_span bytes, struct eb_chunk_ref **items, size_t *count,
		       struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Manifest *message =
		eb_message_unpack(&etcdblob__manifest__descriptor, bytes, MANIFEST_BYTES_MAX);

	*items = NULL;
	*count = 0;
	if (!message || message->n_items == 0 || message->n_items > EB_MANIFEST_ITEMS_MAX)
		return eb_record_refuse(err, EB_E_CORRUPT, "manifest");

	EB_AUTO_FREE struct eb_chunk_ref *decoded = eb_alloc(message->n_items, sizeof(*decoded));

	for (size_t i = 0; i < message->n_items; i++) {
		int r = eb_item_from_fields(message->items[i], &decoded[i]);

		if (r < 0)
			return eb_record_refuse(err, r, "manifest");
	}
	*items = EB_TAKE(decoded);
	*count = message->n_items;
	return 0;
}
