/* protobuf.h - what the record coders share: packing, and fields that several records have. */
#pragma once
#include "proto/store.pb-c.h"
#include "store/format/types.h"

/* Unpacking gives NULL for bytes that are no such message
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

/* These borrow. */
ProtobufCBinaryData eb_field_of(const void *data, size_t size);
ProtobufCBinaryData eb_field_of_text(const char *text);

/* False if the field holds a NUL or does not fit. An empty field gives a NULL string. */
bool eb_field_to_text(ProtobufCBinaryData field, char *text, size_t capacity);
bool eb_field_to_string(ProtobufCBinaryData field, size_t limit, char **string);

/* One allocation, which borrows from `pairs`; free() it. */
Etcdblob__Pair **eb_pairs_to_fields(const struct eb_pairs *pairs);
bool eb_pairs_from_fields(Etcdblob__Pair *const *fields, size_t count, struct eb_pairs *pairs);

/* A message together with what it points to. */
struct eb_item_fields {
	Etcdblob__Item message;
	struct eb_id_text id;
	struct eb_id_text base;
	struct eb_id_text patch;
};

Etcdblob__Item *eb_item_to_fields(const struct eb_chunk_ref *item, struct eb_item_fields *fields);

/* 0, EB_E_CORRUPT or EB_E_TOO_NEW. */
int eb_item_from_fields(const Etcdblob__Item *message, struct eb_chunk_ref *item);

/* The error for a status of EB_E_CORRUPT or EB_E_TOO_NEW. */
int eb_record_refuse(struct eb_error *err, int status, const char *record);
