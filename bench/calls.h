/* calls.h - the calls and answers in the bytes of a connection. No I/O.
 *
 * A call's depth is one more than that of the deepest call answered before it began. So the deepest
 * answer counts sequential round trips, and calls that overlap count once.
 *
 * In HTTP/2 the greeting is a call, and so is each request on a stream. Any other protocol is taken
 * to speak in turns, as HTTP/1 and PostgreSQL do.
 */
#pragma once
#include <stdatomic.h>

#include "base/map.h"

/* Of all connections together. */
struct eb_tally {
	_Atomic uint64_t calls;
	_Atomic uint64_t depth;
	_Atomic uint64_t sent;
	_Atomic uint64_t received;
	_Atomic uint64_t largest_reply;
};

#define EB_FRAME_HEADER_SIZE 9

struct eb_frame_scanner {
	uint8_t header[EB_FRAME_HEADER_SIZE];
	size_t filled;
	size_t left; /* of the payload */
};

/* Set the tally, and zero the rest. */
struct eb_conversation {
	struct eb_tally *tally;
	size_t greeting; /* how much of HTTP/2's has come */
	bool in_turns;
	struct eb_frame_scanner requests;
	struct eb_frame_scanner replies;
	struct eb_map streams;
};

/* Pass the client's bytes when it sends them, and the server's when the client gets them. */
void eb_conversation_sent(struct eb_conversation *conversation, struct eb_span bytes);
void eb_conversation_received(struct eb_conversation *conversation, struct eb_span bytes);
void eb_conversation_clear(struct eb_conversation *conversation);
