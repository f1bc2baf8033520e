#include "bench/calls.h"

#include <string.h>

#include "base/memory.h"

#define GREETING "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#define GREETING_SIZE (sizeof(GREETING) - 1)

/* From RFC 9113. */
enum {
	FRAME_DATA = 0,
	FRAME_HEADERS = 1,
	FRAME_RESET = 3,
	FRAME_SETTINGS = 4,
	FLAG_END_STREAM = 1,
	CONNECTION_STREAM = 0,
};

struct frame {
	size_t size;
	uint8_t type;
	bool ends;
	uint32_t stream;
};

struct stream {
	uint64_t depth; /* of the call that awaits its answer, or 0 */
	uint64_t reply_size;
	bool unary; /* the client has no more to say, and waits for the end */
};

static struct stream *find(const struct eb_conversation *conversation, uint32_t id)
{
	return eb_map_get(&conversation->streams, eb_span_of(&id, sizeof(id)));
}

static void forget(struct eb_conversation *conversation, uint32_t id)
{
	free(eb_map_remove(&conversation->streams, eb_span_of(&id, sizeof(id))));
}

static struct stream *ask(struct eb_conversation *conversation, uint32_t id)
{
	struct stream *stream = find(conversation, id);

	if (!stream) {
		stream = EB_NEW(struct stream);
		eb_map_put(&conversation->streams, eb_span_of(&id, sizeof(id)), stream);
	}
	if (stream->depth == 0) {
		*stream = (struct stream){ .depth = conversation->tally->depth + 1 };
		conversation->tally->calls++;
	}
	return stream;
}

static void answer(struct eb_tally *tally, struct stream *stream)
{
	if (stream->depth > tally->depth)
		tally->depth = stream->depth;
	if (stream->reply_size > tally->largest_reply)
		tally->largest_reply = stream->reply_size;
	stream->depth = 0;
}

static void skip(struct eb_span *bytes, size_t size)
{
	*bytes = eb_span_of(bytes->data + size, bytes->size - size);
}

/* Takes bytes up to the end of a frame. False if they run out first. */
static bool next_frame(struct eb_frame_scanner *scanner, struct eb_span *bytes, struct frame *frame)
{
	const uint8_t *header = scanner->header;

	while (scanner->filled < EB_FRAME_HEADER_SIZE) {
		if (bytes->size == 0)
			return false;
		scanner->header[scanner->filled++] = bytes->data[0];
		scanner->left = (size_t)header[0] << 16 | (size_t)header[1] << 8 | header[2];
		skip(bytes, 1);
	}

	size_t size = EB_MIN(scanner->left, bytes->size);

	skip(bytes, size);
	scanner->left -= size;
	if (scanner->left > 0)
		return false;
	scanner->filled = 0;
	*frame = (struct frame){
		.size = (size_t)header[0] << 16 | (size_t)header[1] << 8 | header[2],
		.type = header[3],
		.ends = header[4] & FLAG_END_STREAM,
		.stream = (uint32_t)header[5] << 24 | (uint32_t)header[6] << 16 |
			  (uint32_t)header[7] << 8 | header[8],
	};
	return true;
}

static void take_greeting(struct eb_conversation *conversation, struct eb_span *bytes)
{
	size_t size = EB_MIN(GREETING_SIZE - conversation->greeting, bytes->size);

	if (size == 0 || conversation->in_turns)
		return;
	(void)ask(conversation, CONNECTION_STREAM);
	conversation->in_turns = memcmp(&GREETING[conversation->greeting], bytes->data, size) != 0;
	conversation->greeting += size;
	skip(bytes, size);
}

void eb_conversation_sent(struct eb_conversation *conversation, struct eb_span bytes)
{
	struct frame frame;

	conversation->tally->sent += bytes.size;
	take_greeting(conversation, &bytes);
	if (conversation->in_turns) {
		(void)ask(conversation, CONNECTION_STREAM);
		return;
	}
	while (next_frame(&conversation->requests, &bytes, &frame)) {
		bool continues = frame.type == FRAME_DATA && find(conversation, frame.stream);

		if (frame.type == FRAME_RESET)
			forget(conversation, frame.stream);
		else if (frame.type == FRAME_HEADERS || continues)
			ask(conversation, frame.stream)->unary = frame.ends;
	}
}

static void take_reply(struct eb_conversation *conversation, struct frame frame)
{
	struct stream *stream = find(conversation, frame.stream);
	bool ends = frame.type <= FRAME_HEADERS && frame.ends;

	if (!stream)
		return;
	if (frame.type == FRAME_DATA)
		stream->reply_size += frame.size;
	if (ends || frame.type == FRAME_SETTINGS || (frame.type == FRAME_DATA && !stream->unary))
		answer(conversation->tally, stream);
	if (ends || frame.type == FRAME_RESET)
		forget(conversation, frame.stream);
}

void eb_conversation_received(struct eb_conversation *conversation, struct eb_span bytes)
{
	struct frame frame;

	conversation->tally->received += bytes.size;
	if (conversation->in_turns) {
		struct stream *turn = find(conversation, CONNECTION_STREAM);

		if (turn) {
			turn->reply_size += bytes.size;
			answer(conversation->tally, turn);
		}
		return;
	}
	while (next_frame(&conversation->replies, &bytes, &frame))
		take_reply(conversation, frame);
}

void eb_conversation_clear(struct eb_conversation *conversation)
{
	eb_map_clear_with(&conversation->streams, free);
}
