/* The part of text.h that deals with character encodings. */
#include <errno.h>
#include <iconv.h>
#include <openssl/asn1.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* The length of the character that starts the bytes, or 0 if they are not well-formed UTF-8. */
static size_t decode_utf8(const uint8_t *bytes, size_t size, uint32_t *character)
{
	unsigned long value = 0;
	int length = UTF8_getc(bytes, (int)EB_MIN(size, 4), &value);

	*character = (uint32_t)value;
	return length > 0 && value <= 0x10ffff ? (size_t)length : 0;
}

bool eb_utf8_valid(struct eb_span bytes)
{
	for (size_t at = 0; at < bytes.size;) {
		uint32_t character = 0;
		size_t length = decode_utf8(bytes.data + at, bytes.size - at, &character);

		if (length == 0)
			return false;
		at += length;
	}
	return true;
}

static bool is_unsafe(uint32_t c)
{
	bool control = c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x2028 || c == 0x2029;
	bool bidirectional = c == 0x61c || c == 0x200e || c == 0x200f ||
			     (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);

	return control || bidirectional;
}

char *eb_escape(const char *text)
{
	struct eb_span in = eb_span_text(text);
	struct eb_buf out = { 0 };

	for (size_t at = 0; at < in.size;) {
		uint32_t character = 0;
		size_t length = decode_utf8(in.data + at, in.size - at, &character);

		if (length > 0 && !is_unsafe(character)) {
			eb_buf_append(&out, in.data + at, length);
			at += length;
			continue;
		}
		if (character == '\n')
			eb_buf_printf(&out, "\\n");
		else if (character == '\r')
			eb_buf_printf(&out, "\\r");
		else if (character == '\t')
			eb_buf_printf(&out, "\\t");
		else
			eb_buf_printf(&out, "\\x%02x", in.data[at]);
		at++;
	}
	eb_buf_text(&out);
	return (char *)out.data;
}

char *eb_escape_json(const char *json)
{
	struct eb_span in = eb_span_text(json);
	struct eb_buf out = { 0 };

	for (size_t at = 0; at < in.size;) {
		uint32_t character = 0;
		size_t length = EB_MAX(decode_utf8(in.data + at, in.size - at, &character), 1);

		/* Strings have the lower ones escaped already, so any that is left is layout. */
		if (character >= ' ' && is_unsafe(character))
			eb_buf_printf(&out, "\\u%04X", character);
		else
			eb_buf_append(&out, in.data + at, length);
		at += length;
	}
	eb_buf_text(&out);
	return (char *)out.data;
}

static bool starts_with(const struct eb_buf *text, const char *mark)
{
	return text->size >= strlen(mark) && memcmp(text->data, mark, strlen(mark)) == 0;
}

/* iconv takes the byte order from the mark, and drops it. */
static int convert_utf16(struct eb_buf *text, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf converted = { 0 };
	iconv_t converter = iconv_open("UTF-8", "UTF-16");

	if ((intptr_t)converter == -1)
		return eb_error_set(err, -EINVAL,
				    "cannot read UTF-16 here; save the file as UTF-8");

	char *in = (char *)text->data;
	size_t in_left = text->size;
	size_t room = 2 * text->size;
	char *out = (char *)eb_buf_reserve(&converted, room);
	size_t r = iconv(converter, &in, &in_left, &out, &room);

	iconv_close(converter);
	if (r == (size_t)-1)
		return eb_error_set(err, -EINVAL, "not valid UTF-16; save the file as UTF-8");
	converted.size = 2 * text->size - room;
	eb_buf_wipe(text);
	*text = converted;
	converted = (struct eb_buf){ 0 };
	return 0;
}

int eb_text_normalize(struct eb_buf *text, struct eb_error *err)
{
	int r = starts_with(text, "\xff\xfe") || starts_with(text, "\xfe\xff")
			? convert_utf16(text, err)
			: 0;

	if (r < 0 || text->size == 0)
		return r;
	if (memchr(text->data, '\0', text->size))
		return eb_error_set(err, -EINVAL,
				    "it has a NUL byte, so it is binary, UTF-32, or UTF-16 without "
				    "a byte order mark; save it as text in UTF-8");

	size_t from = starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
	size_t to = 0;

	for (; from < text->size; from++) {
		uint8_t byte = text->data[from];

		if (byte == '\r' && from + 1 < text->size && text->data[from + 1] == '\n')
			continue;
		text->data[to++] = byte == '\r' ? '\n' : byte;
	}
	text->size = to;
	return 0;
}
