/* message.h - an encoded request, held as shared pieces that never change.
 *
 * Protocol buffers concatenate: two encodings in a row read as one message with the repeated
 * fields of both. So a transaction is encoded an operation at a time, and that is the only copy
 * of a value between its caller and the socket, however often it is sent.
 */
#pragma once
#include <protobuf-c/protobuf-c.h>
#include <stdatomic.h>

#include "base/buf.h"

struct eb_piece {
	atomic_size_t holders;
	size_t size;
	uint8_t data[];
};

void eb_piece_hold(struct eb_piece *piece);
void eb_piece_release(void *piece);

/* All zeros is an empty message. */
struct eb_message {
	struct eb_piece **pieces;
	size_t count;
	size_t size;
};

void eb_message_add(struct eb_message *message, const ProtobufCMessage *part);
struct eb_message eb_message_share(const struct eb_message *message);
void eb_message_clear(struct eb_message *message);

/* A bytes field that borrows from its argument. */
ProtobufCBinaryData eb_wire_bytes(struct eb_span bytes);

/* Appends the first key after all those that start with the prefix. */
void eb_wire_prefix_end(const char *prefix, struct eb_buf *end);

/* Frees a decoded message: EB_CLEANUP(eb_wire_free_auto) Etcdserverpb__Any *any = NULL; */
void eb_wire_free_auto(void *pointer);
