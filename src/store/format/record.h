/* record.h - stored records to and from bytes; proto/store.proto has their fields.
 *
 * Decoding distrusts its input: it bounds every length and gives EB_E_CORRUPT, or EB_E_TOO_NEW for
 * a kind from a later format, leaving its output empty. Encoding replaces the contents of `out`.
 */
#pragma once
#include <protobuf-c/protobuf-c.h>

#include "store/namespace/admin.h"
#include "store/tree/lock.h"

#define EB_MANIFEST_ITEMS_MAX 1024

void eb_settings_encode(const struct eb_settings *settings, struct eb_buf *out);
int eb_settings_decode(struct eb_span bytes, struct eb_settings *settings, struct eb_error *err);

void eb_entry_encode(const struct eb_entry *entry, struct eb_buf *out);
int eb_entry_decode(struct eb_span bytes, struct eb_entry *entry, struct eb_error *err);

void eb_history_encode(const struct eb_history *history, struct eb_buf *out);
int eb_history_decode(struct eb_span bytes, struct eb_history *history, struct eb_error *err);

/* A pin holds a manifest of one item. The caller frees *items. */
void eb_manifest_encode(const struct eb_item *items, size_t count, struct eb_buf *out);
int eb_manifest_decode(struct eb_span bytes, struct eb_item **items, size_t *count,
		       struct eb_error *err);

void eb_place_encode(const struct eb_name *name, struct eb_buf *out);
int eb_place_decode(struct eb_span bytes, struct eb_name *name, struct eb_error *err);

void eb_touched_encode(int64_t time_ns, struct eb_buf *out);
int eb_touched_decode(struct eb_span bytes, int64_t *time_ns, struct eb_error *err);

void eb_stamp_encode(size_t stored_size, struct eb_buf *out);
int eb_stamp_decode(struct eb_span bytes, size_t *stored_size, struct eb_error *err);

/* The lock's name is in its key, not in its record. */
void eb_lock_encode(const struct eb_lock *lock, struct eb_buf *out);
int eb_lock_decode(struct eb_span bytes, struct eb_lock *lock, struct eb_error *err);

/* For modules with records of their own. Unpacking gives NULL for bytes that are no such message
 * or are more than `limit`; free the message with eb_message_free(). */
void eb_message_pack(const ProtobufCMessage *message, struct eb_buf *out);
void *eb_message_unpack(const ProtobufCMessageDescriptor *descriptor, struct eb_span bytes,
			size_t limit);
void eb_message_free(void *message);

static inline void eb_message_free_auto(void *pointer)
{
	eb_message_free(*(void **)pointer);
}
#define EB_AUTO_MESSAGE EB_CLEANUP(eb_message_free_auto)
