/* The part of text.h that deals with character encodings. */
#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

/* The length of the character that starts the bytes, or 0 if they are not well-formed UTF-8. */
static size_t decode_utf8(const uint8_t *bytes, size_t size, uint32_t *character)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };

	*character = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;

	size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
	uint32_t value = bytes[0] & (0x7fU >> length);

	if (length > size)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (bytes[i] & 0x3fU);
	}
	if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
		return 0;
	*character = value;
	return length;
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

/* By the byte order mark, or else by the NUL that is half of a first ASCII character. */
static const char *utf16_encoding(struct eb_span text)
{
	if (text.size < 2)
		return NULL;

	unsigned first = (unsigned)text.data[0] << 8 | text.data[1];

	if (first == 0xfffe || (first != 0 && text.data[1] == 0))
		return "UTF-16LE";
	if (first == 0xfeff || (first != 0 && text.data[0] == 0))
		return "UTF-16BE";
	return NULL;
}

static int convert_to_utf8(struct eb_buf *text, const char *encoding, struct eb_error *err)
{
	EB_CLEANUP(eb_buf_wipe) struct eb_buf converted = { 0 };
	iconv_t converter = iconv_open("UTF-8", encoding);

	if ((intptr_t)converter == -1)
		return eb_error_set(err, -EINVAL, "cannot read %s here; save the file as UTF-8",
				    encoding);

	char *in = (char *)text->data;
	size_t in_left = text->size;
	size_t room = 2 * text->size;
	char *out = (char *)eb_buf_reserve(&converted, room);
	size_t r = iconv(converter, &in, &in_left, &out, &room);

	iconv_close(converter);
	if (r == (size_t)-1)
		return eb_error_set(err, -EINVAL, "not valid %s; save the file as UTF-8", encoding);
	converted.size = 2 * text->size - room;
	eb_buf_wipe(text);
	*text = converted;
	converted = (struct eb_buf){ 0 };
	return 0;
}

int eb_text_normalize(struct eb_buf *text, struct eb_error *err)
{
	const char *encoding = utf16_encoding(eb_buf_span(text));
	int r = encoding ? convert_to_utf8(text, encoding, err) : 0;

	if (r < 0 || text->size == 0)
		return r;
	if (memchr(text->data, '\0', text->size))
		return eb_error_set(err, -EINVAL, "not a text file: it holds a NUL byte");

	size_t from = text->size >= 3 && memcmp(text->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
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
