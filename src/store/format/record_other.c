/* record_other.c - the records that hold no file's bytes: settings, places, stamps and locks. */
#include "store/format/record_other.h"

#include <string.h>

#include "chunk/cipher.h"
#include "store/format/protobuf.h"

#define SETTINGS_BYTES_MAX (512 * EB_KIB)
#define LOCK_BYTES_MAX (EB_LOCK_INFO_MAX + 32 * (size_t)EB_LOCK_RANGES_MAX)
#define SMALL_BYTES_MAX EB_KIB

void eb_settings_encode(const struct eb_settings *settings, struct eb_buf *out)
{
	EB_AUTO_FREE Etcdblob__Pair **labels = eb_pairs_to_fields(&settings->labels);
	Etcdblob__Settings message = ETCDBLOB__SETTINGS__INIT;

	message.format = EB_FORMAT;
	message.store_id = eb_field_of(settings->store_id, sizeof(settings->store_id));
	message.codec = settings->codec;
	message.keep = settings->keep;
	message.keep_exactly = settings->keep_exactly;
	message.keep_for_ms = settings->keep_for_ms;
	message.keep_removed_ms = settings->keep_removed_ms;
	message.limit_bytes = settings->limit_bytes;
	message.labels = labels;
	message.n_labels = settings->labels.count;
	message.wrapped_key = eb_field_of(settings->wrapped_key.data, settings->wrapped_key.size);
	message.key_fingerprint = (char *)settings->key_fingerprint;
	message.rekeying = settings->rekeying;
	message.created = settings->created_ns;
	message.incomplete = settings->incomplete;
	eb_message_pack(&message.base, out);
}

/* Format 1 does not say whether a value was chosen, so one that equals its default was not. */
static void replace_format_1_defaults(struct eb_settings *settings)
{
	settings->keep_exactly = settings->keep != EB_DEFAULT_KEEP;
	settings->keep_for_ms = EB_DEFAULT_KEEP_FOR_MS;
	if (settings->keep_removed_ms == EB_DAY_MS)
		settings->keep_removed_ms = EB_DEFAULT_KEEP_REMOVED_MS;
}

static int settings_from_fields(const Etcdblob__Settings *message, struct eb_settings *settings)
{
	if (message->codec > EB_CODEC_GZIP)
		return EB_E_TOO_NEW;
	if (message->format == 0 || message->store_id.len != EB_STORE_ID_SIZE ||
	    message->keep == 0 || message->keep > EB_KEEP_MAX ||
	    EB_MIN(message->keep_for_ms, message->keep_removed_ms) < 0 ||
	    EB_MAX(message->keep_for_ms, message->keep_removed_ms) > EB_PERIOD_MAX_MS ||
	    message->wrapped_key.len > EB_WRAPPED_MAX ||
	    !eb_field_to_text(eb_field_of_text(message->key_fingerprint), settings->key_fingerprint,
			      sizeof(settings->key_fingerprint)) ||
	    !eb_pairs_from_fields(message->labels, message->n_labels, &settings->labels))
		return EB_E_CORRUPT;
	memcpy(settings->store_id, message->store_id.data, EB_STORE_ID_SIZE);
	settings->codec = (enum eb_codec)message->codec;
	settings->keep = message->keep;
	settings->keep_exactly = message->keep_exactly;
	settings->keep_for_ms = message->keep_for_ms;
	settings->keep_removed_ms = message->keep_removed_ms;
	settings->limit_bytes = message->limit_bytes;
	eb_buf_append(&settings->wrapped_key, message->wrapped_key.data, message->wrapped_key.len);
	settings->rekeying = message->rekeying;
	settings->created_ns = message->created;
	settings->incomplete = message->incomplete;
	settings->format = message->format;
	if (settings->format == 1)
		replace_format_1_defaults(settings);
	return 0;
}

int eb_settings_decode(struct eb_span bytes, struct eb_settings *settings, struct eb_error *err)
{
	/* The version is read alone, since a later format may give the other fields new types. */
	EB_AUTO_MESSAGE Etcdblob__Format *version =
		eb_message_unpack(&etcdblob__format__descriptor, bytes, SETTINGS_BYTES_MAX);

	*settings = (struct eb_settings){ 0 };
	if (version && version->format > EB_FORMAT)
		return eb_error_set(err, EB_E_TOO_NEW,
				    "it is stored in format %u, newer than this etcdblob's format "
				    "%d; upgrade etcdblob",
				    version->format, EB_FORMAT);

	EB_AUTO_MESSAGE Etcdblob__Settings *message =
		eb_message_unpack(&etcdblob__settings__descriptor, bytes, SETTINGS_BYTES_MAX);
	int r = message ? settings_from_fields(message, settings) : EB_E_CORRUPT;

	if (r == 0)
		return 0;
	eb_settings_clear(settings);
	if (r == EB_E_CORRUPT)
		return eb_error_set(err, r,
				    "its settings are damaged, or the prefix is another program's; "
				    "check --prefix, or restore a backup");
	return eb_record_refuse(err, r, "codec");
}

void eb_place_encode(const struct eb_name *name, struct eb_buf *out)
{
	Etcdblob__Place message = ETCDBLOB__PLACE__INIT;

	message.directory = name->directory;
	message.name = eb_field_of_text(name->text);
	eb_message_pack(&message.base, out);
}

int eb_place_decode(struct eb_span bytes, struct eb_name *name, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Place *message =
		eb_message_unpack(&etcdblob__place__descriptor, bytes, SMALL_BYTES_MAX);
	char text[EB_NAME_MAX + 1];

	*name = (struct eb_name){ 0 };
	if (message && message->directory == 0 && message->name.len == 0)
		return 0;
	if (!message || message->directory == 0 ||
	    !eb_field_to_text(message->name, text, sizeof(text)) ||
	    eb_name_make(message->directory, text, name, NULL) < 0)
		return eb_record_refuse(err, EB_E_CORRUPT, "place of a directory");
	return 0;
}

void eb_last_encode(const struct eb_last *last, struct eb_buf *out)
{
	Etcdblob__Last message = ETCDBLOB__LAST__INIT;

	message.value = last->value;
	message.moved = last->moved_ns;
	message.may_return = last->may_return;
	eb_message_pack(&message.base, out);
}

int eb_last_decode(struct eb_span bytes, struct eb_last *last, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Last *message =
		eb_message_unpack(&etcdblob__last__descriptor, bytes, SMALL_BYTES_MAX);

	*last = (struct eb_last){ 0 };
	if (!message || message->value >= INT64_MAX - 1)
		return eb_record_refuse(err, EB_E_CORRUPT, "last use of a name");
	*last = (struct eb_last){ .value = message->value,
				  .moved_ns = message->moved,
				  .may_return = message->may_return };
	return 0;
}

void eb_touched_encode(int64_t time_ns, struct eb_buf *out)
{
	Etcdblob__Touched message = ETCDBLOB__TOUCHED__INIT;

	message.time = time_ns;
	eb_message_pack(&message.base, out);
}

int eb_touched_decode(struct eb_span bytes, int64_t *time_ns, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Touched *message =
		eb_message_unpack(&etcdblob__touched__descriptor, bytes, SMALL_BYTES_MAX);

	*time_ns = message ? message->time : 0;
	return message ? 0 : eb_record_refuse(err, EB_E_CORRUPT, "time of a directory");
}

void eb_stamp_encode(size_t stored_size, struct eb_buf *out)
{
	Etcdblob__Stamp message = ETCDBLOB__STAMP__INIT;

	message.stored_size = (uint32_t)stored_size;
	eb_message_pack(&message.base, out);
}

int eb_stamp_decode(struct eb_span bytes, size_t *stored_size, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Stamp *message =
		eb_message_unpack(&etcdblob__stamp__descriptor, bytes, SMALL_BYTES_MAX);

	*stored_size = 0;
	if (!message || message->stored_size > EB_CHUNK_STORED_MAX)
		return eb_record_refuse(err, EB_E_CORRUPT, "stamp of a chunk");
	*stored_size = message->stored_size;
	return 0;
}

void eb_lock_encode(const struct eb_lock *lock, struct eb_buf *out)
{
	EB_AUTO_FREE Etcdblob__LockRange *ranges = eb_alloc(lock->range_count + 1, sizeof(*ranges));
	EB_AUTO_FREE Etcdblob__LockRange **list =
		eb_alloc(lock->range_count + 1, sizeof(Etcdblob__LockRange *));
	Etcdblob__Lock message = ETCDBLOB__LOCK__INIT;

	for (size_t i = 0; i < lock->range_count; i++) {
		list[i] = &ranges[i];
		etcdblob__lock_range__init(list[i]);
		ranges[i].first = lock->ranges[i].first;
		ranges[i].last = lock->ranges[i].last;
		ranges[i].exclusive = lock->ranges[i].exclusive;
	}
	message.id = eb_field_of_text(lock->id);
	message.kind = lock->kind;
	message.ranges = list;
	message.n_ranges = lock->range_count;
	message.host = eb_field_of_text(lock->host);
	message.process = eb_field_of_text(lock->process);
	message.pid = lock->pid;
	message.since = lock->since_ns;
	message.info = eb_field_of_text(lock->info);
	message.operation = eb_field_of_text(lock->operation);
	eb_message_pack(&message.base, out);
}

static int lock_from_fields(const Etcdblob__Lock *message, struct eb_lock *lock)
{
	if (message->kind > EB_LOCK_COMMAND)
		return EB_E_TOO_NEW;
	if (message->kind == 0 || message->id.len == 0 || message->n_ranges == 0 ||
	    message->n_ranges > EB_LOCK_RANGES_MAX ||
	    !eb_field_to_text(message->id, lock->id, sizeof(lock->id)) ||
	    !eb_field_to_text(message->host, lock->host, sizeof(lock->host)) ||
	    !eb_field_to_text(message->process, lock->process, sizeof(lock->process)) ||
	    !eb_field_to_text(message->operation, lock->operation, sizeof(lock->operation)) ||
	    !eb_field_to_string(message->info, EB_LOCK_INFO_MAX, &lock->info))
		return EB_E_CORRUPT;
	lock->kind = (enum eb_lock_kind)message->kind;
	lock->pid = message->pid;
	lock->since_ns = EB_MAX(message->since, 0);
	for (size_t i = 0; i < message->n_ranges; i++) {
		const Etcdblob__LockRange *range = message->ranges[i];

		if (range->first > range->last)
			return EB_E_CORRUPT;
		EB_PUSH(lock->ranges, lock->range_count,
			(struct eb_lock_range){ range->first, range->last, range->exclusive });
	}
	return 0;
}

int eb_lock_decode(struct eb_span bytes, struct eb_lock *lock, struct eb_error *err)
{
	EB_AUTO_MESSAGE Etcdblob__Lock *message =
		eb_message_unpack(&etcdblob__lock__descriptor, bytes, LOCK_BYTES_MAX);

	*lock = (struct eb_lock){ 0 };

	int r = message ? lock_from_fields(message, lock) : EB_E_CORRUPT;

	if (r == 0)
		return 0;
	eb_lock_clear(lock);
	return eb_record_refuse(err, r, "lock");
}
