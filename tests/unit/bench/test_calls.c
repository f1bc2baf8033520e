/* Which bytes on a connection make a round trip. */
#include "bench/calls.h"
#include "tests/support/support.h"

enum {
	DATA = 0,
	HEADERS = 1,
	SETTINGS = 4,
	PING = 6
};

typedef void passer(struct eb_conversation *conversation, struct eb_span bytes);

/* A byte at a time, as no frame need come whole. */
static void frame(passer *pass, struct eb_conversation *conversation, uint8_t type, bool ends,
		  uint8_t stream)
{
	const uint8_t bytes[] = { 0, 0, 3, type, ends, 0, 0, 0, stream, 'a', 'b', 'c' };

	for (size_t i = 0; i < sizeof(bytes); i++)
		pass(conversation, eb_span_of(bytes + i, 1));
}

static void ask(struct eb_conversation *conversation, uint8_t stream, bool unary)
{
	frame(eb_conversation_sent, conversation, HEADERS, false, stream);
	frame(eb_conversation_sent, conversation, DATA, unary, stream);
}

static void answer(struct eb_conversation *conversation, uint8_t stream)
{
	frame(eb_conversation_received, conversation, DATA, false, stream);
	frame(eb_conversation_received, conversation, HEADERS, true, stream);
}

START_TEST(only_calls_that_follow_an_answer_add_a_trip)
{
	struct eb_tally tally = { 0 };
	EB_CLEANUP(eb_conversation_clear) struct eb_conversation grpc = { .tally = &tally };

	eb_conversation_sent(&grpc, eb_span_text("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"));
	frame(eb_conversation_received, &grpc, SETTINGS, false, 0);
	ck_assert_uint_eq(tally.depth, 1);

	ask(&grpc, 1, true);
	frame(eb_conversation_received, &grpc, DATA, false, 1); /* not yet the whole answer */
	ask(&grpc, 3, true);
	answer(&grpc, 1);
	answer(&grpc, 3);
	frame(eb_conversation_sent, &grpc, PING, false, 0);
	frame(eb_conversation_received, &grpc, PING, true, 0);
	ck_assert_uint_eq(tally.depth, 2);

	ask(&grpc, 5, false);
	for (int event = 0; event < 2; event++)
		frame(eb_conversation_received, &grpc, DATA, false, 5);
	ask(&grpc, 7, true); /* nobody waits for it */
	ck_assert_uint_eq(tally.depth, 3);
	ck_assert_uint_eq(tally.calls, 5);
	ck_assert_uint_eq(tally.largest_reply, 6);
}
END_TEST

START_TEST(another_protocol_takes_turns)
{
	struct eb_tally tally = { 0 };
	EB_CLEANUP(eb_conversation_clear) struct eb_conversation http = { .tally = &tally };

	for (int turn = 0; turn < 2; turn++) {
		eb_conversation_sent(&http, eb_span_text("POST / "));
		eb_conversation_sent(&http, eb_span_text("HTTP/1.1"));
		eb_conversation_received(&http, eb_span_text("200"));
		eb_conversation_received(&http, eb_span_text(" OK"));
	}
	ck_assert_uint_eq(tally.depth, 2);
	ck_assert_uint_eq(tally.sent, 30);
	ck_assert_uint_eq(tally.received, 12);
}
END_TEST

TEST_SUITE("bench_calls", only_calls_that_follow_an_answer_add_a_trip, another_protocol_takes_turns)
