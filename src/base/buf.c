#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

struct eb_span eb_span_text(const char *text)
{
	return eb_span_of(text, text ? strlen(text) : 0);
}

bool eb_span_equal(struct eb_span a, struct eb_span b)
{
	return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

uint8_t *eb_buf_reserve(struct eb_buf *buf, size_t extra)
{
	if (!buf->data || extra > buf->capacity - buf->size) {
		size_t needed = extra > SIZE_MAX - buf->size ? SIZE_MAX : buf->size + extra;
		size_t grown = buf->capacity + buf->capacity / 2 + 64;

		buf->capacity = EB_MAX(needed, grown);
		buf->data = eb_resize(buf->data, buf->capacity, 1);
	}
	return buf->data + buf->size;
}

uint8_t *eb_buf_reset(struct eb_buf *buf, size_t room)
{
	buf->size = 0;
	if (!buf->data || room > buf->capacity) {
		free(buf->data); /* realloc() would copy what is being thrown away */
		buf->data = eb_resize(NULL, room, 1);
		buf->capacity = room;
	}
	return buf->data;
}

void eb_buf_append(struct eb_buf *buf, const void *data, size_t size)
{
	if (size == 0)
		return;
	memcpy(eb_buf_reserve(buf, size), data, size);
	buf->size += size;
}

void eb_buf_printf(struct eb_buf *buf, const char *format, ...)
{
	for (size_t room = 1;;) {
		char *end = (char *)eb_buf_reserve(buf, room);
		va_list arguments;

		room = buf->capacity - buf->size;
		va_start(arguments, format);
		int length = vsnprintf(end, room, format, arguments);
		va_end(arguments);
		if (length < 0)
			abort();
		if ((size_t)length < room) {
			buf->size += (size_t)length;
			return;
		}
		room = (size_t)length + 1;
	}
}

const char *eb_buf_text(struct eb_buf *buf)
{
	*eb_buf_reserve(buf, 1) = '\0';
	return (const char *)buf->data;
}

void eb_buf_clear(struct eb_buf *buf)
{
	free(buf->data);
	*buf = (struct eb_buf){ 0 };
}

void eb_buf_wipe(struct eb_buf *buf)
{
	if (buf->data)
		explicit_bzero(buf->data, buf->capacity);
	eb_buf_clear(buf);
}

void eb_secret_set(char **slot, const char *text)
{
	char *old = *slot;

	*slot = eb_strdup(text);
	if (old)
		explicit_bzero(old, strlen(old));
	free(old);
}
