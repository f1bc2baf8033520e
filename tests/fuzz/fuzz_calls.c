/* Whatever a client and a server say, no more calls are answered in turn than were made. */
#include <assert.h>

#include "bench/calls.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct eb_tally tally = { 0 };
	struct eb_conversation conversation = { .tally = &tally };

	if (size % 2)
		eb_conversation_sent(&conversation,
				     eb_span_text("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"));
	/* Each piece follows a byte that has its direction and its size. */
	for (size_t at = 0; at < size && at + 1 + data[at] / 2 <= size; at += 1 + data[at] / 2)
		(data[at] % 2 ? eb_conversation_sent : eb_conversation_received)(
			&conversation, eb_span_of(data + at + 1, data[at] / 2));
	assert(tally.depth <= tally.calls);
	eb_conversation_clear(&conversation);
	return 0;
}
