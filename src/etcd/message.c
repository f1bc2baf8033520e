#include "etcd/message.h"

#include <string.h>

#include "base/memory.h"

void eb_piece_hold(struct eb_piece *piece)
{
	atomic_fetch_add(&piece->holders, 1);
}

void eb_piece_release(void *piece)
{
	if (atomic_fetch_sub(&((struct eb_piece *)piece)->holders, 1) == 1)
		free(piece);
}

static void append(struct eb_message *message, struct eb_piece *piece)
{
	message->pieces = eb_grow(message->pieces, message->count, sizeof(struct eb_piece *));
	message->pieces[message->count++] = piece;
	message->size += piece->size;
}

void eb_message_add(struct eb_message *message, const ProtobufCMessage *part)
{
	size_t size = protobuf_c_message_get_packed_size(part);
	struct eb_piece *piece = eb_resize(NULL, 1, sizeof(*piece) + size);

	atomic_init(&piece->holders, 1);
	piece->size = protobuf_c_message_pack(part, piece->data);
	append(message, piece);
}

struct eb_message eb_message_share(const struct eb_message *message)
{
	struct eb_message twin = { 0 };

	for (size_t i = 0; i < message->count; i++) {
		eb_piece_hold(message->pieces[i]);
		append(&twin, message->pieces[i]);
	}
	return twin;
}

void eb_message_clear(struct eb_message *message)
{
	for (size_t i = 0; i < message->count; i++)
		eb_piece_release(message->pieces[i]);
	free(message->pieces);
	*message = (struct eb_message){ 0 };
}

ProtobufCBinaryData eb_wire_bytes(struct eb_span bytes)
{
	return (ProtobufCBinaryData){ .len = bytes.size, .data = (uint8_t *)bytes.data };
}

void eb_wire_prefix_end(const char *prefix, struct eb_buf *end)
{
	size_t size = strlen(prefix);

	while (size > 0 && (uint8_t)prefix[size - 1] == UINT8_MAX)
		size--;
	if (size == 0) {
		eb_buf_append(end, "", 1); /* etcd's spelling of "no end" */
		return;
	}
	eb_buf_append(end, prefix, size);
	end->data[end->size - 1]++;
}

void eb_wire_free_auto(void *pointer)
{
	protobuf_c_message_free_unpacked(*(ProtobufCMessage **)pointer, NULL);
}
