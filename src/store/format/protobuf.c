#include "store/format/protobuf.h"

#include <string.h>

#include "chunk/cut.h"

/* A few stored bytes can ask for a much larger message, so unpacking has a budget of its own. */
#define UNPACK_BUDGET (16 * EB_MIB)
#define ALLOCATION_OVERHEAD 16

static void *allocate(void *context, size_t size)
{
	size_t *budget = context;

	if (size > *budget || *budget - size < ALLOCATION_OVERHEAD)
		return NULL;
	*budget -= size + ALLOCATION_OVERHEAD;
	return malloc(size);
}

static void release(void *context, void *pointer)
{
	(void)context;
	free(pointer);
}

void eb_message_pack(const ProtobufCMessage *message, struct eb_buf *out)
{
	size_t size = protobuf_c_message_get_packed_size(message);

	out->size = 0;
	out->size = protobuf_c_message_pack(message, eb_buf_reserve(out, size + 1));
}

void *eb_message_unpack(const ProtobufCMessageDescriptor *descriptor, struct eb_span bytes,
			size_t limit)
{
	size_t budget = UNPACK_BUDGET + limit;
	ProtobufCAllocator allocator = { allocate, release, &budget };

	if (bytes.size > limit)
		return NULL;
	return protobuf_c_message_unpack(descriptor, &allocator, bytes.size, bytes.data);
}

void eb_message_free(void *message)
{
	if (message)
		protobuf_c_message_free_unpacked(message, NULL);
}

ProtobufCBinaryData eb_field_of(const void *data, size_t size)
{
	return (ProtobufCBinaryData){ size, (uint8_t *)data };
}

ProtobufCBinaryData eb_field_of_text(const char *text)
{
	return eb_field_of(text, text ? strlen(text) : 0);
}

bool eb_field_to_text(ProtobufCBinaryData field, char *text, size_t capacity)
{
	if (field.len >= capacity || (field.len > 0 && memchr(field.data, '\0', field.len)))
		return false;
	if (field.len > 0)
		memcpy(text, field.data, field.len);
	text[field.len] = '\0';
	return true;
}

bool eb_field_to_string(ProtobufCBinaryData field, size_t limit, char **string)
{
	if (field.len == 0 || field.len > limit)
		return field.len == 0;
	*string = eb_alloc(field.len + 1, 1);
	return eb_field_to_text(field, *string, field.len + 1);
}

Etcdblob__Pair **eb_pairs_to_fields(const struct eb_pairs *pairs)
{
	Etcdblob__Pair **list =
		eb_alloc(pairs->count + 1, sizeof(Etcdblob__Pair *) + sizeof(Etcdblob__Pair));
	Etcdblob__Pair *fields = (Etcdblob__Pair *)(void *)(list + pairs->count);

	for (size_t i = 0; i < pairs->count; i++) {
		list[i] = &fields[i];
		etcdblob__pair__init(list[i]);
		list[i]->name = eb_field_of_text(pairs->items[i].name);
		list[i]->value = eb_field_of(pairs->items[i].value, pairs->items[i].size);
	}
	return list;
}

bool eb_pairs_from_fields(Etcdblob__Pair *const *fields, size_t count, struct eb_pairs *pairs)
{
	if (count > EB_PAIRS_MAX)
		return false;
	for (size_t i = 0; i < count; i++) {
		char name[2 * EB_NAME_MAX];

		if (fields[i]->name.len == 0 ||
		    !eb_field_to_text(fields[i]->name, name, sizeof(name)))
			return false;
		eb_pairs_set(pairs, name, eb_span_of(fields[i]->value.data, fields[i]->value.len));
	}
	return true;
}

int eb_record_refuse(struct eb_error *err, int status, const char *record)
{
	if (status == EB_E_TOO_NEW)
		return eb_error_set(err, status,
				    "the stored %s is of a kind that only a newer etcdblob knows; "
				    "upgrade",
				    record);
	return eb_error_advise(err, status, EB_REMEDY_VERIFY, "the stored %s is damaged", record);
}

Etcdblob__Item *eb_item_to_fields(const struct eb_chunk_ref *item, struct eb_item_fields *fields)
{
	Etcdblob__Item *message = &fields->message;

	etcdblob__item__init(message);
	message->kind = item->kind;
	message->size = item->size;
	fields->id = eb_id_text(&item->id);
	message->id = fields->id.text;
	if (eb_ref_is_patch(item)) {
		fields->base = eb_id_text(&item->base);
		fields->patch = eb_id_text(&item->patch);
		message->base_id = fields->base.text;
		message->patch = fields->patch.text;
	}
	message->head = item->boundaries.head;
	message->tail = item->boundaries.tail;
	return message;
}

int eb_item_from_fields(const Etcdblob__Item *message, struct eb_chunk_ref *item)
{
	if (message->kind > EB_REF_MANIFEST_PATCH)
		return EB_E_TOO_NEW;
	*item = (struct eb_chunk_ref){
		.kind = (enum eb_ref_kind)message->kind,
		.size = message->size,
		.boundaries = { message->head, message->tail },
	};
	if (item->kind == EB_REF_NONE || item->size == 0 ||
	    item->size > (eb_ref_is_manifest(item) ? EB_FILE_MAX : EB_CHUNK_MAX) ||
	    !eb_id_parse(message->id, &item->id))
		return EB_E_CORRUPT;
	if (eb_ref_is_patch(item) && !(eb_id_parse(message->base_id, &item->base) &&
				       eb_id_parse(message->patch, &item->patch)))
		return EB_E_CORRUPT;
	return 0;
}
