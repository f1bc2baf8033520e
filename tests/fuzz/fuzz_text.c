/* The parsers of sizes, times and encodings. */
#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	EB_CLEANUP(eb_buf_clear) struct eb_buf buf = { 0 };
	struct eb_error err = { 0 };
	uint64_t number = 0;
	int64_t ms = 0;
	int64_t again = 0;
	bool flag = false;

	eb_buf_append(&buf, data, size);

	const char *text = eb_buf_text(&buf);
	EB_AUTO_FREE char *escaped = eb_escape(text);

	assert(eb_utf8_valid(eb_span_text(escaped)) && !strpbrk(escaped, "\n\r\x1b"));
	(void)eb_parse_u64(text, &number, &err);
	(void)eb_parse_size(text, &number, &err);
	(void)eb_parse_bool(text, &flag, &err);
	(void)eb_parse_time(text, 0, &ms, &err);
	(void)eb_hex_decode(text, &number, sizeof(number));
	if (eb_parse_duration(text, &ms, &err) == 0) {
		(void)eb_parse_duration(eb_text_duration(ms).text, &again, &err);
		assert(again == ms);
	}
	if (eb_text_normalize(&buf, &err) == 0)
		assert(strcspn(eb_buf_text(&buf), "\r") == buf.size);
	return 0;
}
